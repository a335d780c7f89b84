"""Consecutive records, read as one."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from vivjax.records.record import Record, Stretch


@dataclass(frozen=True, eq=False, kw_only=True)
class Joined(Record):
    """Made by `join`. Part i begins at sample `offsets[i]`, which rises and may be negative."""

    parts: Sequence[Record]
    offsets: Sequence[int]
    rate: float
    count: int

    @property
    def fs(self) -> float:
        return self.rate

    @property
    def sample_count(self) -> int:
        return self.count

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note for part in self.parts for note in part.notes))

    def time_of(self, sample: int) -> pd.Timestamp | float:
        """By the clock of the part that holds the sample, so that a drifting rate does not add up."""
        index = max(int(np.searchsorted(self.offsets, sample, side="right")) - 1, 0)
        return self.parts[index].time_of(sample - self.offsets[index])

    def next_present(self, sample: int) -> int:
        for part, offset in zip(self.parts, self.offsets, strict=True):
            if sample < offset + part.sample_count:
                return min(offset + part.next_present(max(sample - offset, 0)), self.count)
        return self.count

    def stretch(self, start: int = 0, stop: int | None = None) -> Stretch:
        """Samples between two parts are missing, and so are those that two parts both hold and disagree on."""
        start, stop, _ = slice(start, stop).indices(self.count)
        if self.offsets[0] <= start and stop <= self.offsets[0] + self.parts[0].sample_count:
            return self.parts[0].stretch(start - self.offsets[0], stop - self.offsets[0])
        length, width = max(stop - start, 0), len(self.channels)
        grid, held = np.full((width + 2, length), np.nan), np.zeros(length, bool)
        total = Stretch(grid[:width].T, self.rotor_column and grid[-2], self.yaw_column and grid[-1])  # type: ignore[arg-type]
        for part, offset in zip(self.parts, self.offsets, strict=True):
            first, last = max(start, offset), min(stop, offset + part.sample_count)
            if first >= last:
                continue
            read, place = part.stretch(first - offset, last - offset), slice(first - start, last - start)
            names, twice = [channel.name for channel in part.channels], np.flatnonzero(held[place])
            values = read.samples.T[[names.index(channel.name) for channel in self.channels]]
            same = np.isclose(values[:, twice], grid[:width, place][:, twice], rtol=1e-6, atol=0, equal_nan=True)
            values[:, twice[~same.all(axis=0)]] = np.nan
            for row, series in (slice(width), values), (-2, read.rpm), (-1, read.yaw_deg):
                grid[row, place] = np.nan if series is None else series  # type: ignore[index]
            held[place] = True
            total = replace(
                total,
                absent=total.absent + read.absent,
                repeated=total.repeated + read.repeated + len(twice),
                conflicting=total.conflicting + read.conflicting + int((~same.all(axis=0)).sum()),
                reordered=total.reordered or read.reordered,
            )
        return replace(total, absent=total.absent + int((~held).sum()))


def join(parts: Sequence[Record], offsets: Sequence[int], fs: float, count: int) -> Record:
    """Samples 0 to `count` of records with the same channels, in any order. It is named after the first."""
    shared = {field.name: getattr(parts[0], field.name) for field in fields(Record)}
    return Joined(**shared, parts=parts, offsets=offsets, rate=fs, count=count)
