"""Find a record's sample rate and start, and each row's place on an even grid of samples."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records.site import Site
from vivjax.records.stamps import Stamps, first_usable, in_zone, to_stamps
from vivjax.records.table import Column, Table, Undecided, listing
from vivjax.records.zones import parse_zone, stated_zone

_RATE_TOLERANCE = 1e-3  # Below the scatter of a frequency from one window.
_HEAD_ROWS = 2000
_STATED_RATE = re.compile(
    r"\W*(?:fs|sampl(?:e|ing)[ _]?(?:rate|freq\w*))[ _]*(?:[(\[]?hz[)\]]?)?[\s\":=,;]+(\d{1,9}(?:\.\d+|,\d\d?)?)"
    r"[\s\",;]*(k?hz|sps)?[\s\",;]*",
    re.IGNORECASE,
)
_UNEVEN = "Resample the record evenly or, if only the stamps are at fault, delete them and give --fs."


@dataclass(frozen=True)
class Clock:
    """Row `rows[i]` is sample `slots[i]`, and `slots` never falls. Both are None where row i is sample i."""

    fs: float
    start_s: float
    sample_count: int
    rows: np.ndarray | None = None
    slots: np.ndarray | None = None
    origin: pd.Timestamp | None = None  # What `start_s` counts from, where there is a calendar.
    column: str | None = None  # That of the stamps.
    hint: str = ""  # A likely cause of gaps and repeats.

    def time_of(self, sample: int) -> pd.Timestamp | float:
        seconds = self.start_s + sample / self.fs
        return seconds if self.origin is None else self.origin + pd.Timedelta(microseconds=round(seconds * 1e6))


def find_clock(table: Table, time_columns: Sequence[int], fs: float | None, site: Site, copies: bool = False) -> Clock:
    """The clock of the first usable time column, or else of the stated rate; all rates given must agree.

    `copies` says that rows which share a stamp are repeats.
    """

    def clock_of(values: np.ndarray, column: Column) -> Clock:
        stamps = to_stamps(values, column, day_first=site.day_first)
        stamps = in_zone(stamps, site.time_zone or stated_zone(column, table.preamble))
        return replace(_from_stamps(stamps, stated or fs, copies), column=column.name or "the index")

    stated = table.fs or (None if time_columns else _commented_rate(table.preamble))
    if table.rival_rates:
        stated = None if time_columns else table.rival_rates[_chosen(table.rival_rates, fs)]
    if rivals := _rival_times(table, time_columns):
        time_columns = [rivals[_chosen({name: rate for name, (_, rate) in rivals.items()}, fs)][0]]
    for rate in (fs, stated):
        if rate is not None and not (math.isfinite(rate) and rate > 0):
            raise InputError(f"a sample rate of {rate:g} Hz is impossible. Give a positive one with --fs.")
    if time_columns:
        clock = first_usable(table, time_columns, clock_of)
    elif rate := stated or fs:
        clock = Clock(float(rate), 0.0, table.row_count)
    else:
        raise Undecided("the sample rate is unknown, as there is no time column. Give it in Hz with --fs.")
    for rate, origin in ((stated, "its stated rate"), (fs, "--fs")):
        if rate is not None and abs(rate / clock.fs - 1) > _RATE_TOLERANCE:
            raise InputError(
                f"the record is timed at {clock.fs:.6g} Hz, but {origin} says {rate:g} Hz. Remove whichever is wrong."
            )
    if isinstance(table.start, pd.Timestamp) and clock.origin is None:
        zone = parse_zone(site.time_zone or "UTC")
        start = table.start if table.start.tz else table.start.tz_localize(zone, True, "shift_forward")
        return replace(clock, start_s=0.0, origin=start.tz_convert("UTC"))
    return replace(clock, start_s=float(table.start)) if isinstance(table.start, float) and not time_columns else clock


def _chosen(rates: Mapping[str, float], fs: float | None) -> str:
    for name, rate in rates.items():
        if fs is not None and abs(fs / rate - 1) <= _RATE_TOLERANCE:
            return name
    options = listing([f"{rate:.6g} Hz by {name}" for name, rate in rates.items()])
    raise Undecided(f"it gives several sample rates: {options}. Choose one of them with --fs.")


def _rival_times(table: Table, time_columns: Sequence[int]) -> dict[str, tuple[int, float]]:
    """Each time column's number and rate, by name, if they plainly disagree in their first rows."""
    found = {}
    for index in time_columns if len(time_columns) > 1 else ():
        column = table.columns[index]
        if column.kind != "text":
            stamps = to_stamps(table.read([index], 0, min(table.row_count, _HEAD_ROWS))[0], column)
            if stamps.unit_known and (clock := _even(stamps.seconds)):
                found[column.name or "the index"] = index, clock.fs
    rates = [rate for _, rate in found.values()]
    return found if rates and max(rates) > 1.01 * min(rates) else {}


def _commented_rate(preamble: Sequence[str]) -> float | None:
    """The rate in a line such as `# Sample rate: 100 Hz`."""
    match = next(filter(None, (_STATED_RATE.fullmatch(line) for line in preamble if len(line) < 200)), None)
    return match and float(match[1].replace(",", ".")) * (1000 if (match[2] or "").lower() == "khz" else 1)


def _from_stamps(stamps: Stamps, fs: float | None, copies: bool) -> Clock:
    clock = (None if copies else _even(stamps.seconds) or _coarse(stamps.seconds)) or _broken(stamps.seconds)
    if not stamps.unit_known:
        clock = _in_unit_of(clock, fs)
    return replace(clock, origin=stamps.origin, hint="" if clock.slots is None else _summer_time_hint(stamps, clock.fs))


def _summer_time_hint(stamps: Stamps, fs: float) -> str:
    """A lost or doubled hour looks the same as a change of the clocks, so this is for the user to say."""
    if stamps.origin is None or stamps.is_utc:
        return ""
    for row in np.flatnonzero(np.abs(np.abs(np.diff(stamps.seconds) - 1 / fs) - 3600) < 1 / fs)[:10]:
        time = (stamps.origin + pd.Timedelta(seconds=stamps.seconds[row + 1])).round("s")
        if time.minute == 0 and time.hour <= 4:
            jump = f"the clock jumps by an hour to {time:%Y-%m-%d %H:%M}"
            return f"{jump}: if that is daylight saving, set time_zone in the site file"
    return ""


def _in_unit_of(clock: Clock, fs: float | None) -> Clock:
    """Steps of 1 or more, with no unit, may be seconds, milliseconds or a count: only the rate can tell."""
    if fs is None:
        raise Undecided(
            f"time advances by {1 / clock.fs:g} a row, in no stated unit. "
            "Give the sample rate with --fs, or name the column time_s or time_ms."
        )
    ticks_per_s = fs if clock.fs == 1 else 1000.0 ** round(math.log(fs / clock.fs, 1000))
    return replace(clock, fs=clock.fs * ticks_per_s, start_s=clock.start_s / ticks_per_s)


def _line(rows: np.ndarray, seconds: np.ndarray) -> tuple[float, float]:
    """The step of the least-squares line through the stamps, and their range round it."""
    line = rows - rows.mean()
    step = float(np.sum(line * (seconds - seconds[0])) / np.sum(line * line))
    line *= step
    line -= seconds
    return step, float(np.ptp(line))


def _even(seconds: np.ndarray) -> Clock | None:
    """Stamps that keep to a line but for rounding or jitter. One lost row would put them a whole step off it."""
    if not np.isfinite(seconds).all():
        return None
    step, scatter = _line(np.arange(len(seconds)), seconds)
    if not scatter < 0.9 * step * (1 - 2 / len(seconds)):
        return None
    return Clock(_round_rate(step, scatter, len(seconds)), float(seconds[0]), len(seconds))


def _coarse(seconds: np.ndarray) -> Clock | None:
    """Stamps that tick more slowly than the sampling, so that several rows share each."""
    steps = np.diff(seconds)
    shared = np.mean(steps == 0)
    if shared < 0.01 or (steps < 0).any():
        return None
    ticks = np.flatnonzero(steps > 0) + 1
    if len(ticks) > 2:
        step, scatter = _line(ticks, seconds[ticks])
        if scatter < 2 * step:
            start = max(float(seconds[0]), float(seconds[ticks[0]] - ticks[0] * step))
            return Clock(_round_rate(step, scatter, ticks[-1] - ticks[0]), start, len(seconds))
    if shared > 0.2:
        raise InputError(f"many rows share a time stamp, and not evenly, so gaps cannot be placed. {_UNEVEN}")
    return None


def _broken(seconds: np.ndarray) -> Clock:
    """Stamps with gaps, repeats, blanks or rows out of order."""
    rows = np.flatnonzero(np.isfinite(seconds)).astype(np.int32)
    rows = rows[np.argsort(seconds[rows], kind="stable")]
    steps = np.diff(seconds[rows])
    if len(rows) < len(seconds) / 2 or not steps.any():
        raise InputError(
            "most time stamps are missing, unreadable or equal. Correct them, or delete them and give --fs."
        )
    usual = np.quantile(steps[steps > 0], 0.5, method="lower")
    far = np.concatenate([[True], steps > 1000 * usual, [True]])
    rows = rows[~(far[:-1] & far[1:])]  # A lone stamp far from all others is a glitch, not the record's start.
    if len(rows) < 2:
        raise InputError(f"the time steps are uneven. {_UNEVEN}")
    steps = np.diff(seconds[rows])
    typical = steps[(steps > 0.4 * usual) & (steps < 1.6 * usual)].mean()
    gaps = np.flatnonzero(steps > 3.5 * typical)
    gaps_s, steps[gaps] = steps[gaps], 0  # A logger that restarts need not keep its phase, so gaps tell no rate.
    strides = np.rint(steps / typical).astype(np.int8)
    elapsed = np.concatenate([[0], np.cumsum(steps, out=steps)])
    del steps  # A day at 200 Hz has 17 million of them.
    fs = _steady_rate(np.concatenate([np.zeros(1, np.int32), np.cumsum(strides, dtype=np.int32)]), elapsed)
    lead = int(rows.min())  # Leading rows with no usable stamp still mark where the record starts.
    slots = np.concatenate([np.array([lead]), strides])
    slots[gaps + 1] = np.rint(np.minimum(gaps_s * fs, 2.0**40))
    np.cumsum(slots, out=slots)
    return Clock(fs, float(seconds[rows[0]]) - lead / fs, int(slots[-1]) + 1, rows, slots)


def _steady_rate(counted: np.ndarray, elapsed: np.ndarray) -> float:
    step, scatter = _line(counted, elapsed)
    drift, blocks = elapsed - step * counted, np.arange(0, len(counted), round(2 / _RATE_TOLERANCE))
    if (np.maximum.reduceat(drift, blocks) - np.minimum.reduceat(drift, blocks)).max() > 2 * step:
        raise InputError(f"the time steps are uneven, or the rate changes. {_UNEVEN}")
    return _round_rate(step, scatter, int(counted[-1]))


def _round_rate(step: float, scatter: float, count: int) -> float:
    """The roundest rate that the stamps allow: 30 Hz, not the 29.99998 Hz of stamps cut to milliseconds."""
    return roundest(1 / step, scatter / (step * count) + 1e-12)


def roundest(value: float, tolerance: float) -> float:
    """The number with the fewest digits within a relative `tolerance` of `value`."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(each for each in rounded if abs(each / value - 1) <= tolerance)
