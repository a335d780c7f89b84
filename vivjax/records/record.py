"""A record: evenly sampled vibration channels in SI units, read on demand."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records import columns, formats, units
from vivjax.records.clock import Clock, find_clock
from vivjax.records.own_clocks import with_own_clocks, with_sparse_channels
from vivjax.records.quality import blank_sentinels
from vivjax.records.row_patterns import repeats_rows, with_joined_date
from vivjax.records.site import Channel, Site
from vivjax.records.table import Table, naming, source_name
from vivjax.records.yaw import yaw_column


@dataclass(frozen=True)
class Stretch:
    """Consecutive samples of a record, NaN where the file has no value."""

    samples: np.ndarray  # [time, channel]
    rpm: np.ndarray | None
    yaw_deg: np.ndarray | None = None
    absent: int = 0  # samples with no row
    repeated: int = 0  # rows whose time an earlier row has
    conflicting: int = 0  # of those, the ones with other values
    reordered: bool = False


@dataclass(frozen=True, eq=False)
class Record:
    """Made by `open_record`. Its methods may be called from several threads."""

    source: str
    channels: tuple[Channel, ...]
    quantity: str | None  # The site's, or else the one that all the channels' units measure.
    rotor_column: str | None
    ignored: tuple[str, ...]  # Columns that are neither time, channel, rotor speed nor yaw.
    _table: Table = field(repr=False)
    _clock: Clock = field(repr=False)
    _indices: Sequence[int] = field(repr=False)  # The channels' columns, then the rotor's, then the yaw's.
    _factors: np.ndarray = field(repr=False)
    yaw_column: str | None = None

    @property
    def time_column(self) -> str | None:
        """The column that gave the rate and the start, if one did."""
        return self._clock.column

    @property
    def notes(self) -> tuple[str, ...]:
        """What reading did to the whole record, such as resampling a channel, and what it assumed."""
        return self._table.notes

    @property
    def gaps(self) -> np.ndarray:
        """The first sample of each run of missing rows, and the sample after it: [gap, 2]."""
        if (slots := self._clock.slots) is None:
            return np.array(self._table.gaps, int).reshape(-1, 2)
        before = np.flatnonzero(np.diff(slots) > 1)
        return np.column_stack([slots[before] + 1, slots[before + 1]])

    @property
    def gap_hint(self) -> str:
        """A likely cause of gaps and repeated times, if one is known."""
        return self._clock.hint

    @property
    def factors(self) -> np.ndarray:
        """For each channel, what the file's numbers were multiplied by: `read() / factors` is in the file's units."""
        return self._factors[: len(self.channels)].copy()

    @property
    def positions(self) -> tuple[int, ...]:
        """Each channel's column number in the file: `read()[:, np.argsort(positions)]` is in the file's order."""
        return tuple(self._indices[: len(self.channels)])

    @property
    def fs(self) -> float:
        return self._clock.fs

    @property
    def sample_count(self) -> int:
        """Samples from the first to the last, counting those lost in gaps."""
        return self._clock.sample_count

    @property
    def start(self) -> pd.Timestamp | float:
        """The first sample's time: UTC, or seconds where the record has no clock."""
        return self.time_of(0)

    def time_of(self, sample: int) -> pd.Timestamp | float:
        return self._clock.time_of(sample)

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Samples `start:stop` as float64 [time, channel], with NaN for gaps and sentinels. Nothing is repaired."""
        return self.stretch(start, stop).samples

    def stretch(self, start: int = 0, stop: int | None = None) -> Stretch:
        """As `read`, with the rotor speed and what was wrong with the time stamps."""
        start, stop, _ = slice(start, stop).indices(self.sample_count)
        stop = max(start, stop)
        if self._clock.slots is None or self._clock.rows is None:
            return Stretch(*self._split(self._read_rows(start, stop)))
        first, last = np.searchsorted(self._clock.slots, [start, stop])
        rows, slots = self._clock.rows[first:last], self._clock.slots[first:last] - start
        values = self._gather(rows)
        repeats = np.flatnonzero(np.diff(slots) == 0) + 1
        same = np.isclose(values[:, repeats], values[:, repeats - 1], rtol=0, atol=0, equal_nan=True).all(axis=0)
        grid = np.full((len(values), stop - start), np.nan)
        grid[:, slots] = values
        grid[:, slots[repeats[~same]]] = np.nan
        return Stretch(
            *self._split(grid),
            absent=stop - start - len(rows) + len(repeats),
            repeated=len(repeats),
            conflicting=int((~same).sum()),
            reordered=bool((np.diff(rows[np.diff(slots, prepend=-1) > 0]) < 0).any()),
        )

    def next_present(self, sample: int) -> int:
        """The first sample from `sample` on that is not lost in a gap."""
        slots = self._clock.slots
        return sample if slots is None else int(slots[np.searchsorted(slots, sample)])

    def _gather(self, rows: np.ndarray) -> np.ndarray:
        """Any rows, as [column, row], without reading the long stretches between them."""
        values, order = np.empty((len(self._indices), len(rows))), np.argsort(rows)
        for part in np.split(order, np.flatnonzero(np.diff(rows[order]) > len(rows)) + 1):
            if len(part):
                first = int(rows[part[0]])
                values[:, part] = self._read_rows(first, int(rows[part[-1]]) + 1)[:, rows[part] - first]
        return values

    def _read_rows(self, start: int, stop: int) -> np.ndarray:
        if start == stop:
            return np.empty((len(self._indices), 0))
        with naming(self.source):
            values = np.array(self._table.read(self._indices, start, stop), dtype=float)
        blank_sentinels(values)
        values *= self._factors[:, None]
        return values

    def _split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
        count = len(self.channels)
        rpm = None if self.rotor_column is None else values[count]
        return values[:count].T, rpm, None if self.yaw_column is None else values[-1]


def open_record(
    source: str | os.PathLike[str] | np.ndarray | pd.DataFrame,
    *,
    site: Site | None = None,
    fs: float | None = None,
    variable: str | None = None,
    require_rotor: bool = True,
) -> Record:
    """Open a file, an array [time, channel] or a DataFrame.

    `fs` is the sample rate in Hz, for a source that states none. `variable` chooses among a file's arrays, groups,
    sheets or channels. With `require_rotor=False` the source may lack the site's rotor and yaw columns, as when those
    are columns of a SCADA file.
    """
    name = source_name(source)
    with naming(name):
        table = formats.read_table(source, variable)
        if table.row_count < 2:
            raise InputError(f"it holds {table.row_count} rows of data. Give a record of many samples.")
        return _interpret(name, table, site or Site(), fs, require_rotor)


def _time_notes(table: Table, time: Sequence[int], clock: Clock, fs: float | None) -> list[str]:
    """A column that is not named as time is may as well count minutes, or metres."""
    column = next((table.columns[index] for index in time if table.columns[index].name == clock.column), None)
    if column is None or fs or table.fs or clock.origin is not None or column.kind != "number" or column.unit:
        return []
    is_plain = columns.is_time_name(column.name) or re.fullmatch(r"ch\d+|Unnamed: \d+|__index_level_\d+__", column.name)
    return [] if is_plain else [f"{column.name} rises evenly, and is taken for the time in seconds: --fs checks that"]


def _interpret(name: str, table: Table, site: Site, fs: float | None, require_rotor: bool) -> Record:
    table = with_joined_date(with_own_clocks(table, site))
    time = [] if table.for_channels else columns.time_columns(table, site)
    rotor = columns.rotor_column(table.columns, site, require_rotor)
    yaw = yaw_column(table.columns, site, require_rotor)
    channels = columns.channel_columns(table.columns, site, [*time, rotor, yaw])
    table = table.for_channels(list(channels)) if table.for_channels else table
    clock = find_clock(table, time, fs, site, repeats_rows(table, time, list(channels)))
    if slower := with_sparse_channels(table, clock, list(channels)):
        table, clock = slower, find_clock(slower, [], None, site)
    notes = [*_time_notes(table, time, clock, fs), *columns.unit_notes(list(channels.values()))]
    table = replace(table, notes=(*table.notes, *notes))
    factors = [channel.scale * units.si_factor(channel.unit) for channel in channels.values()]
    indices = list(channels)
    if rotor is not None:
        indices.append(rotor)
        speed = table.columns[rotor]
        factors.append(units.rpm_factor(speed.name, speed.unit) / columns.gear_ratio(table.columns, rotor, site))
    if yaw is not None:
        indices.append(yaw)
        factors.append(units.degree_factor(table.columns[yaw].name, table.columns[yaw].unit))
    measured = {units.quantity_of(channel.unit) or table.columns[i].quantity for i, channel in channels.items()}
    unused = [column.name for index, column in enumerate(table.columns) if index not in indices and index not in time]
    return Record(
        source=name,
        channels=tuple(channels.values()),
        quantity=site.quantity or (measured.pop() if len(measured) == 1 else None),
        rotor_column=None if rotor is None else table.columns[rotor].name,
        ignored=(*filter(None, unused), *table.left_out),
        _table=table,
        _clock=clock,
        _indices=indices,
        _factors=np.array(factors),
        yaw_column=None if yaw is None else table.columns[yaw].name,
    )
