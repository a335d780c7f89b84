"""Time zones, and local clock readings as UTC."""

import re
import zoneinfo
from datetime import timedelta, timezone, tzinfo

import numpy as np
import pandas as pd

from vivjax.errors import InputError


def parse_zone(name: str) -> tzinfo:
    """A fixed offset or a region. Abbreviations are refused: people write CET with and without summer time in mind."""
    offset = re.fullmatch(r"(?:UTC|GMT|Z)?(?:([-+])([01]?\d)(?::?([0-5]\d))?)?", name.upper().replace(" ", ""))
    if name and offset:
        shift = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return timezone(-shift if offset[1] == "-" else shift)
    regions = {key.casefold(): key for key in zoneinfo.available_timezones() if "/" in key}
    if region := regions.get(name.casefold().replace(" ", "_")):
        return zoneinfo.ZoneInfo(region)
    raise InputError(
        f"the time zone {name!r} is unknown, or leaves daylight saving open. Set [rotor] scada_time_zone in the site "
        'file to a region such as "Europe/Berlin", or to a fixed offset such as "UTC+01:00".'
    )


def in_utc(seconds: np.ndarray, origin: pd.Timestamp, zone: tzinfo) -> np.ndarray:
    """The true seconds from `origin`, where `origin + seconds` are readings of a clock in `zone`.

    The hour that autumn repeats is told apart by the order of the rows. Where that fails it is NaN.
    """
    # Clocks change on a quarter of an hour, so one look-up serves each run of rows within a quarter.
    quarter = np.floor((seconds + origin.timestamp()) / 900)
    known = np.flatnonzero(np.isfinite(quarter))
    if np.sign(np.diff(seconds[known])).sum() < 0:
        known = known[::-1]
    first = np.diff(quarter[known], prepend=-np.inf) != 0
    local = pd.to_datetime(quarter[known[first]] * 900, unit="s")
    try:
        zoned = local.tz_localize(zone, ambiguous="infer", nonexistent="NaT")
    except Exception:  # Its type depends on the version of pandas.
        zoned = local.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    seconds = seconds.copy()
    seconds[known] += (zoned.tz_convert(None) - local).total_seconds().to_numpy()[np.cumsum(first) - 1]
    return seconds
