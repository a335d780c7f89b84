"""Time zones, and local clock readings as UTC."""

import re
import zoneinfo
from collections.abc import Sequence
from datetime import timedelta, timezone, tzinfo

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records.table import Column

_ZONE_COMMENT = re.compile(r"\W*time[ _]?zone[\s\"]*[:=,;\t][\s\",;]*(.*?)[\s\",;|]*", re.IGNORECASE)
_ZONE_LABEL = re.compile(r".*[(\[ _]((?:UTC|GMT) ?[-+][\d:]+|[A-Z]{1,3}[SDE]T|[A-Z][a-z]+/[A-Z]\w+)[)\]]?")


def stated_zone(column: Column, preamble: Sequence[str] = ()) -> str | None:
    """The zone in a time column's name, or in a comment above the table."""
    stated = [_ZONE_LABEL.fullmatch(column.name), *map(_ZONE_COMMENT.fullmatch, preamble)]
    return next((match[1] for match in stated if match), None)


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
        f"the time zone {name!r} is unknown, or leaves daylight saving open. In the site file, set time_zone (or "
        '[rotor] scada_time_zone) to a region such as "Europe/Berlin", or to a fixed offset such as "UTC+01:00".'
    )


def in_utc(seconds: np.ndarray, origin: pd.Timestamp, zone: tzinfo) -> np.ndarray:
    """The true seconds from `origin`, where `origin + seconds` are readings of a clock in `zone`.

    The hour that autumn repeats is told apart by the order of the rows, or by the rows next to it. Else it is NaN.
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
        zoned = _by_neighbours(local, zone)
    seconds = seconds.copy()
    seconds[known] += (zoned.tz_convert(None) - local).total_seconds().to_numpy()[np.cumsum(first) - 1]
    return seconds


def _by_neighbours(local: pd.DatetimeIndex, zone: tzinfo) -> pd.DatetimeIndex:
    """Rows that end in the repeated hour have its first pass, and rows that start in it have its second."""
    passes = [
        local.tz_localize(zone, ambiguous=np.full(len(local), first), nonexistent="NaT") for first in (True, False)
    ]
    spans = [each.max() - each.min() for each in passes]
    if local.is_monotonic_increasing and spans[0] != spans[1]:
        return passes[spans[1] < spans[0]]
    return local.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
