"""When each window was: by date, by seconds, or only by its place in the table."""

import re
from datetime import date
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records import Site, columns, parse_times
from vivjax.records.stamps import first_usable
from vivjax.records.table import Column, Table, Undecided

Moment: TypeAlias = str | int | float | date | np.datetime64 | np.number
Kind = Literal["date", "seconds", "row"]
EPOCH = pd.Timestamp(0, tz="UTC")
HOUR_S, DAY_S, YEAR_S = 3600.0, 86400.0, 365.25 * 86400
_START = re.compile(r"(window|record|interval|period)?(start|begin)(time|date)?(utc|s)?")
_ROW = re.compile(r"(?P<said>row\s*)?(?P<number>\d+(\.\d*)?)", re.IGNORECASE)


class Stamped(NamedTuple):
    """A table's clock."""

    kind: Kind
    seconds: np.ndarray  # Since 1970 for dates. NaN where a stamp is unreadable.
    columns: list[int]


class Timeline(NamedTuple):
    """The windows of a table of modes, in order."""

    kind: Kind
    place: np.ndarray  # [window]: seconds, or else the number of the window's last row, counted from 1.
    of_row: np.ndarray  # [row]: its window, or -1.

    @property
    def dates(self) -> np.ndarray:
        return np.round(self.place * 1e6).astype(np.int64).astype("M8[us]")

    def labels(self, windows: np.ndarray) -> pd.Index:
        """Windows as the tables name them."""
        place = self.place[windows]
        if self.kind != "date":
            return pd.Index(place.astype(int) if self.kind == "row" else place)
        dates = self.dates[windows]
        unit: Literal["s", "us"] = "s" if (dates == dates.astype("M8[s]")).all() else "us"
        return pd.Index(np.datetime_as_string(dates, unit, timezone="UTC"), dtype="str")

    def say(self, window: int) -> str:
        return self.spell(self.labels(np.array([window]))[0])

    def spell(self, label: object) -> str:
        return {"date": f"{label}", "seconds": f"{label} s", "row": f"row {label}"}[self.kind]

    def step_s(self, count: int) -> float:
        """The usual time between the first `count` windows. Those with no clock are taken to be hourly."""
        steps = np.diff(self.place[:count])
        return HOUR_S if self.kind == "row" or not len(steps) else float(np.median(steps))

    def cut(self, moment: Moment, site: Site, option: str) -> tuple[int, float | None]:
        """How many windows begin before a time, or up to and with a row; and the time, if it is one."""
        text = str(moment).strip()
        number = _ROW.fullmatch(text)
        if number and not (self.kind == "date" and not number["said"] and float(number["number"]) > 1e7):
            value = float(number["number"])
            if self.kind == "seconds" and not number["said"]:
                return int(np.searchsorted(self.place, value)), value
            return int(self.of_row[: int(value)].max(initial=-1)) + 1, None
        if self.kind != "date":
            wanted = "seconds" if self.kind == "seconds" else "a row number, counted from 1"
            raise InputError(f"{option} is {text!r}, but the table of modes has no dates. Give {wanted}.")
        text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
        try:
            kind, (seconds,) = seconds_of(pd.Series([text]), site)
        except Undecided as error:
            raise InputError(f"{option}: {error}") from error
        except InputError:
            kind = "row"
        if kind != "date" or np.isnan(seconds):
            raise InputError(f"{option} is {text!r}. Write a time as 2026-07-30 or 2026-07-30T12:00, or a row number.")
        return int(np.searchsorted(self.place, seconds)), seconds


def plain(label: str) -> str:
    """A label without letter case and separators."""
    return re.sub(r"[\W_]", "", label.casefold())


def seconds_of(values: pd.Series, site: Site) -> tuple[Kind, np.ndarray]:
    # A window's stamp stands once for each mode. Only neighbours are merged, as autumn repeats an hour of local time.
    is_new = np.diff(pd.factorize(values)[0], prepend=-2) != 0
    times = parse_times(values[is_new], site)
    dated = times.dtype.kind == "M"
    seconds = ((times - EPOCH).dt.total_seconds() if dated else times).to_numpy(float)
    return "date" if dated else "seconds", seconds[np.cumsum(is_new) - 1]


def read_clock(table: Table, site: Site) -> Stamped | None:
    """None if the table has no time column."""
    starts = [index for index, column in enumerate(table.columns) if _START.fullmatch(plain(column.name))]
    found = starts or [index for index in columns.time_columns(table, site) if _may_be_time(table, index)]
    if not found or not table.row_count:
        return None

    def use(values: np.ndarray, column: Column) -> Stamped:
        series = pd.Series(values, name=column.label or column.name)
        if values.dtype.kind == "M" and column.unit == "UTC":
            series = series.dt.tz_localize("UTC")
        kind, seconds = seconds_of(series, site)
        if 2 * np.isfinite(seconds).sum() <= len(seconds):
            raise InputError("most time stamps are missing or unreadable. Write them all as 2024-01-31 12:00:00.")
        return Stamped(kind, seconds, found)

    return first_usable(table, found, use)


def _may_be_time(table: Table, index: int) -> bool:
    """In tables of slow things, a column named T is a temperature unless it never falls."""
    column = table.columns[index]
    if column.kind != "number" or plain(column.name) != "t":
        return True
    return not (np.diff(table.read([index], 0, table.row_count)[0]) < 0).any()


def timeline_of(clock: Stamped | None, group: np.ndarray | None, rows: int) -> Timeline:
    """Rows of one time share a window. Without a clock, or where it restarts with each record, those of one `group`."""
    if clock is not None:
        known = np.isfinite(clock.seconds)
        place, inverse = np.unique(clock.seconds[known], return_inverse=True)
        of_row = np.full(rows, -1)
        of_row[known] = inverse
        pairs = len(place) if group is None else len(np.unique(inverse * (group.max() + 2) + group[known]))
        if pairs == len(place) or (clock.kind == "date" and pairs < 1.25 * len(place)):
            return Timeline(clock.kind, place, of_row)
        if clock.kind == "date":
            raise InputError(
                "many of its times occur under several sources, as when structures are mixed. Track each by itself."
            )
        assert group is not None
        group = group * (len(place) + 1) + of_row
    of_row = np.arange(rows) if group is None else pd.factorize(group)[0]
    return Timeline("row", pd.Series(np.arange(1.0, rows + 1)).groupby(of_row).max().to_numpy(), of_row)
