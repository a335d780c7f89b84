"""Turn a time column, however it is written, into seconds."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records import limits, units
from vivjax.records.columns import words
from vivjax.records.table import Column, Table, Undecided
from vivjax.records.zones import in_utc, parse_zone

_Result = TypeVar("_Result")
_DAY_S = 86400.0
_UNIX_SECONDS = (3e8, 4.2e9)  # 1979 to 2103
_UNIX_EPOCH_IN_DAYS = (25569, 719529)  # as spreadsheets and MATLAB count them
_USUAL_MINUTES = (15, 20, 30, 60, 120)
_CLOCK = r"\d{1,2}:\d\d:\d\d(?:[.,]\d+)?"
_MINUTES = r"\d\d:\d\d[.,]\d+"  # All that a spreadsheet shows, and saves, of a date with fractions of a second.
_COMPACT = r"20\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d[0-5]\d([0-5]\d)?"
_NUMERIC_DATE = re.compile(r"\d{1,2}([./-])\d{1,2}\1(\d{4}|\d\d)\b")
_NAMED_DATES = ("%Y/%m/%d", "%Y.%m.%d", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


@dataclass(frozen=True)
class Stamps:
    """Each row's time as `origin + seconds`; NaN where it is unreadable."""

    seconds: np.ndarray
    origin: pd.Timestamp | None = None
    unit_known: bool = True
    is_utc: bool = False  # Stated by the column, where other dates are only taken for UTC.


def first_usable(table: Table, indices: Sequence[int], use: Callable[[np.ndarray, Column], _Result]) -> _Result:
    """What `use` makes of the first time column that it accepts. A date and a time of day count as one column."""
    limits.check_stamps(table.row_count)
    values = table.read(indices, 0, table.row_count)
    options = [(array, table.columns[index]) for array, index in zip(values, indices, strict=True)]
    if len(values) > 1 and all(array.dtype.kind in "OU" for array in values[:2]):
        date, time = sorted(values[:2], key=lambda array: ":" in str(array[0]))
        if ":" not in str(date[0]):
            options = [(np.array([f"{d} {t}" for d, t in zip(date, time, strict=True)]), options[0][1]), *options[2:]]
    errors = []
    for array, column in options:
        try:
            return use(array, column)
        except InputError as error:
            errors.append(type(error)(f"in column {column.name!r}, {error}"))
    raise errors[0]


def to_stamps(values: np.ndarray, column: Column, slow: bool = False, day_first: bool | None = None) -> Stamps:
    """`slow` is for a table whose rows may be minutes apart."""
    stamps = _from_any(values, column, slow, day_first)
    labelled_utc = re.search(r"(utc|gmt)(?! ?[-+]\d)", f"{column.name} {column.unit}", re.IGNORECASE)
    return replace(stamps, is_utc=True) if labelled_utc else stamps


def in_zone(stamps: Stamps, zone: str | None) -> Stamps:
    """Take dates that state no zone of their own for readings of a clock in `zone`."""
    if not zone or stamps.origin is None or stamps.is_utc:
        return stamps
    seconds = in_utc(stamps.seconds, stamps.origin, parse_zone(zone))
    if np.isnan(seconds).all() and not np.isnan(stamps.seconds).all():
        raise Undecided(
            f"all times lie in an hour that {zone} repeats or skips when its clocks change. "
            'For this file, set time_zone in the site file to a fixed offset such as "UTC+01:00".'
        )
    return Stamps(seconds, stamps.origin, is_utc=True)


def _from_any(values: np.ndarray, column: Column, slow: bool, day_first: bool | None) -> Stamps:
    if values.dtype.kind in "iuf":
        return _from_numbers(np.asarray(values, float), column, slow)
    if values.dtype.kind == "m":
        return Stamps(values / np.timedelta64(1, "s"))
    if values.dtype.kind == "M":
        return _from_dates(values)
    if values.dtype.kind == "S":
        values = values.astype(str)
    return _from_text(pd.Series(values, dtype="string").str.strip(), column, slow, day_first)


def _from_dates(dates: np.ndarray) -> Stamps:
    first = dates[np.argmax(~np.isnat(dates))]
    return Stamps((dates - first) / np.timedelta64(1, "s"), pd.Timestamp(first, tz="UTC"))


def _from_numbers(values: np.ndarray, column: Column, slow: bool) -> Stamps:
    finite = values[np.isfinite(values)]
    head = np.unique(finite) if slow else finite[:101]
    if not len(head):
        return Stamps(values)
    typical, step = float(np.median(head)), float(np.median(np.abs(np.diff(head)))) if len(head) > 1 else 0.0
    stated = units.SECONDS.get(units.spell(column.unit or "".join(words(column.name)[-1:])))
    if not stated and re.fullmatch(_COMPACT, f"{head[0]:.0f}"):
        return _from_compact(values * 100 if head[0] < 1e12 else values)
    for tick_s in [stated] if stated else [1.0, 1e-3, 1e-6, 1e-9]:
        # Milliseconds since a logger was switched on can be as large as seconds since 1970, but take larger steps.
        if _UNIX_SECONDS[0] < typical * tick_s < _UNIX_SECONDS[1] and (stated or slow or step * tick_s <= 1.001):
            return replace(_since_1970(values, head[0], tick_s), is_utc=True)
    for epoch in _UNIX_EPOCH_IN_DAYS:
        if _UNIX_SECONDS[0] < (typical - epoch) * _DAY_S < _UNIX_SECONDS[1] and _in_days(column, stated, step, slow):
            days = values - epoch
            if step * _DAY_S > 30:  # The digits of a saved day number put 23:00 a moment before or after it.
                return _since_1970(np.round(days * _DAY_S), round((head[0] - epoch) * _DAY_S), 1.0)
            return _since_1970(days, head[0] - epoch, _DAY_S)
    return Stamps(values * (stated or 1.0), unit_known=stated is not None or step < 1)


def _in_days(column: Column, stated: float | None, step: float, slow: bool) -> bool:
    """Read as seconds, such steps would mean over 50 kHz or, for a slow table, over 140 Hz or a rate that none has."""
    if stated not in (None, _DAY_S):
        return False
    if not slow:
        return step < 2e-5
    is_named = stated is not None or any(word.startswith("date") for word in words(column.name))
    return step < 7e-3 or is_named or bool(np.isclose(step * 1440, _USUAL_MINUTES, rtol=0.01).any())


def _from_compact(values: np.ndarray) -> Stamps:
    """Dates written as one number: 20240131120000.05."""
    values = np.where(np.abs(values) < 1e15, values, 0)
    minutes, rows = np.unique((values // 100).astype(np.int64), return_inverse=True)
    stamps = _from_dates(pd.to_datetime(minutes.astype(str), format="%Y%m%d%H%M", errors="coerce").to_numpy()[rows])
    return replace(stamps, seconds=stamps.seconds + values % 100)


def _since_1970(values: np.ndarray, first: float, tick_s: float) -> Stamps:
    digits = 3 if tick_s == _DAY_S else 6  # What float64 resolves.
    origin = pd.Timestamp(round(round(first * tick_s, digits) * 1e6), unit="us", tz="UTC")
    return Stamps((values - first) * tick_s, origin)


def _from_text(text: pd.Series, column: Column, slow: bool, day_first: bool | None) -> Stamps:
    text = text.mask(text == "")
    example = str(text.dropna().iloc[0]) if text.notna().any() else ""
    if re.fullmatch(_CLOCK, example) or re.fullmatch(_MINUTES, example):
        has_hours = example.count(":") == 2
        text = ("" if has_hours else "0:") + text.str.replace(",", ".")
        seconds = pd.to_timedelta(text, errors="coerce").dt.total_seconds().to_numpy(copy=True)
        known = np.isfinite(seconds)
        seconds[known] = np.unwrap(seconds[known], period=_DAY_S if has_hours else 3600)  # Midnight, or the hour
        return Stamps(seconds)
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", example, re.IGNORECASE):
        return _from_numbers(pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan), column, slow)
    stamps = _from_dates(_parse_dates(text, example, day_first).dt.tz_localize(None).to_numpy())
    return replace(stamps, is_utc=bool(re.search(r":\d\d.*([-+]\d|Z$|UTC|GMT)", example)))


def _parse_dates(text: pd.Series, example: str, day_first: bool | None) -> pd.Series:
    if not re.match(r"\d{4}-?\d\d-?\d\d", example):  # Spreadsheets leave the time off at midnight.
        text = text.str.replace(r"^([^:]+)$", r"\1 00:00:00", regex=True)
    if not re.search(r"\d:\d\d:\d\d", example):
        text = text.str.replace(r"([ T]\d?\d:\d\d)($|[^:])", r"\1:00\2", regex=True)
    # Writers leave the fraction off whole seconds, and one format must fit every row.
    text = text.str.replace(r"(:\d\d:\d\d)[,:](\d)", r"\1.\2", regex=True)
    text = text.str.replace(r"(\d:\d\d:\d\d)($|[^.\d])", r"\1.0\2", regex=True)
    text = text.str.replace(r",?\s+", " ", regex=True).str.replace(r" ?(UTC|GMT)$", "Z", regex=True)
    readings = []
    for form in _formats(example, day_first):
        if pd.to_datetime(text.dropna().iloc[:5], format=form, errors="coerce", utc=True).notna().any():
            readings.append(pd.to_datetime(text, format=form, errors="coerce", utc=True))
    if not readings:
        raise InputError(f"the time {example!r} is not understood. Write seconds, or dates as 2024-01-31 12:00:00.05.")
    # Of day first and month first, the wrong one fails on some rows, or leaps a month where the other passes midnight.
    ranks = [(dates.isna().sum(), not _passes_midnight(dates)) for dates in readings]
    best = [dates for dates, rank in zip(readings, ranks, strict=True) if rank == min(ranks)]
    if not best[0].equals(best[-1]):
        raise Undecided(
            f"the date in {example!r} may have the day or the month first. "
            "Set day_first = true or false in the site file, or write dates as 2024-01-31."
        )
    return best[0]


def _passes_midnight(dates: pd.Series) -> bool:
    """Whether rows follow closely across a change of date. The first days of months read as days of January too."""
    times = np.sort(dates.dropna().dt.tz_localize(None).to_numpy())
    return bool((np.diff(times)[np.diff(times.astype("M8[D]")).astype(bool)] <= np.timedelta64(6, "h")).any())


def _formats(example: str, day_first: bool | None) -> list[str]:
    clock = "%I:%M:%S.%f %p" if re.search(r"[AP]M\b", example, re.IGNORECASE) else "%H:%M:%S.%f"
    if match := _NUMERIC_DATE.match(example):
        year = "%Y" if len(match[2]) == 4 else "%y"
        orders = [("%d", "%m"), ("%m", "%d")]
        if day_first is not None or match[1] == ".":
            orders = [orders[day_first is False]]
        dates = [match[1].join([*order, year]) for order in orders]
    else:
        dates = [*_NAMED_DATES, "%Y-%m-%d"]
    formats = [f"{date} {clock}{zone}" for date in dates for zone in ("", "%z", " %z")]
    return ["ISO8601"] if re.match(r"\d{4}-?\d\d-?\d\d", example) and "%p" not in clock else formats
