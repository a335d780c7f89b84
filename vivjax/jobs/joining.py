"""Which files continue each other, and which windows each holds.

The plan depends only on the files' own facts, so every run on the same files makes the same one.
"""

import hashlib
import heapq
import json
import os
import re
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vivjax.records import Record
from vivjax.records.quality import can_fill

SLACK_SAMPLES = 2  # Loggers differ on whether a file includes its end points.
MOST_OVERLAP = 0.1  # Of the shorter file. With more, two files are of the same time, and neither continues the other.
SAME_RATE = 1e-4  # Far below the scatter of a frequency from one window.


class File(NamedTuple):
    """A record that is yet to be opened."""

    name: str  # As given.
    path: str  # Absolute. Of data in memory, a name that no file has.
    stamp: tuple[int, ...] = ()  # Size and times, which tell when it has changed.
    data: Any = None  # An array, DataFrame or Record.
    moved_to: str = ""  # Where it is now, if its rows were stored under another path.


class Scan(NamedTuple):
    """What opening a file showed."""

    start_s: float  # From 1970 if it is dated.
    dated: bool
    fs: float
    count: int  # type: ignore[assignment]
    kind: str  # Equal for records that could be joined.
    columns: str  # JSON: the channels, the names of the ignored columns, and whether one is the rotor's speed.
    content: str = ""  # A digest of some of its bytes, by which it is known after a move.

    @property
    def end_s(self) -> float:
        return self.start_s + self.count / self.fs


Scanned = tuple[File, Scan]


class Unit(NamedTuple):
    """Windows that are analysed and stored together: those inside one file, or one that spans several.

    They run from sample `first` to `stop`, on an axis where file i begins at `offsets[i]`. `first` is 0 only at the
    start of a series. So new files at the end of a series change no unit but its leftover.
    """

    files: tuple[Scanned, ...]
    offsets: tuple[int, ...]
    fs: float
    first: int
    stop: int

    @property
    def name(self) -> str:
        return self.files[0][0].name

    @property
    def key(self) -> str:
        return digest([(file.path, file.stamp) for file, _ in self.files], *self[1:])

    @property
    def span_s(self) -> tuple[float, float]:
        origin_s = self.files[0][1].start_s - self.offsets[0] / self.fs
        return origin_s + self.first / self.fs, origin_s + self.stop / self.fs


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def scan_of(record: Record, content: str = "") -> Scan:
    start, dated = record.start, not isinstance(record.start, float)
    alike = sorted((channel.name, channel.unit or "") for channel in record.channels)
    kind = digest(alike, record.quantity, bool(record.rotor_column), bool(record.yaw_column), dated)
    columns = json.dumps([[asdict(each) for each in record.channels], record.ignored, bool(record.rotor_column)])
    start_s = start if isinstance(start, float) else start.timestamp()
    return shared(Scan(float(start_s), dated, float(record.fs), int(record.sample_count), kind, columns, content))


def shared(scan: Scan) -> Scan:
    """Thousands of files have the same text, and need hold only one copy."""
    return scan._replace(kind=sys.intern(scan.kind), columns=sys.intern(scan.columns))


def is_whole(scan: Scan, window_s: float) -> bool:
    """A file of a whole number of windows is never joined: its windows keep the logger's own intervals."""
    size = _size(scan.fs, window_s)
    return scan.count >= size - SLACK_SAMPLES and (scan.count + SLACK_SAMPLES) % size <= 2 * SLACK_SAMPLES


def plan(files: Sequence[Scanned], window_s: float, join: bool = True) -> list[Unit]:
    """The units of all the files, in the order of the files that they begin in."""
    kinds, chains = defaultdict(list), []
    for file, scan in files:
        if join and file.data is None:
            kinds[scan.kind].append((file, scan))
        else:
            chains.append([(file, scan)])
    for alike in kinds.values():
        for series in _series(sorted(alike, key=lambda each: (each[1].start_s, each[0].path))):
            chains += _chains(series, window_s)
    place = {file.path: index for index, (file, _) in enumerate(files)}
    units = [unit for chain in chains for unit in _units(chain, window_s)]
    return sorted(units, key=lambda unit: place[unit.files[0][0].path])


def _size(fs: float, window_s: float) -> int:
    return max(round(window_s * fs), 1)


def _concurrent(files: Sequence[Scanned]) -> Iterator[tuple[Scanned, Scanned, int]]:
    """Of files in order of their starts: each that is of the same time as an earlier one, that one, and how many."""
    latest, ends = files[0], list[float]()
    for each in files:
        scan = each[1]
        allowed_s = MOST_OVERLAP * min(scan.end_s - scan.start_s, latest[1].end_s - latest[1].start_s)
        while ends and ends[0] <= scan.start_s + allowed_s:
            heapq.heappop(ends)
        heapq.heappush(ends, scan.end_s)
        if len(ends) > 1:
            yield each, latest, len(ends)
        latest = each if scan.end_s >= latest[1].end_s else latest


def _series(files: list[Scanned]) -> Iterable[list[Scanned]]:
    """Keep structures apart that were measured at the same time with the same channels, such as T22 and T23.

    They are told by the words and numbers in which their paths differ, if those take about as many values as there
    are structures. A counter or a time in the name takes far more.
    """

    def words(each: Scanned) -> list[str]:
        return re.findall(r"\d+|[^\W\d_]+", each[0].path)

    differing, most = set[int](), 0
    for one, other, count in _concurrent(files):
        differing |= {place for place, (a, b) in enumerate(zip(words(one), words(other), strict=False)) if a != b}
        most = max(most, count)
    if not differing:
        return [files]
    values = {place: [" ".join(words(each)[place : place + 1]) for each in files] for place in differing}
    naming = [column for column in values.values() if len(set(column)) <= 2 * most]
    series = defaultdict(list)
    for each, *name in zip(files, *naming, strict=True):
        series[tuple(name)].append(each)
    return series.values()


def _chains(series: list[Scanned], window_s: float) -> list[list[Scanned]]:
    """Runs of files that each begin where the last ended. Files of the same time are joined to nothing."""
    doubtful = {file.path for *pair, _ in _concurrent(series) for file, _ in pair}
    chains: list[list[Scanned]] = []
    may_grow = False
    for file, scan in series:
        may_join = file.path not in doubtful and not is_whole(scan, window_s)
        if may_grow and may_join and _continues(chains[-1], scan, window_s):
            chains[-1].append((file, scan))
        else:
            chains.append([(file, scan)])
        may_grow = may_join
    return chains


def _stride(before: Scan, after: Scan) -> int:
    return round((after.start_s - before.start_s) * before.fs)


def _continues(chain: list[Scanned], scan: Scan, window_s: float) -> bool:
    last, fs = chain[-1][1], chain[0][1].fs
    gap, size = _stride(last, scan) - last.count, _size(fs, window_s)
    return abs(scan.fs / fs - 1) <= SAME_RATE and (gap <= SLACK_SAMPLES or _can_bridge(gap, last.count, size))


@lru_cache(256)
def _can_bridge(gap: int, count: int, size: int) -> bool:
    """Whether a window would survive such a gap after every file."""
    period = min(count + gap, size)
    return gap < count and can_fill(np.arange(size) % period >= period - gap)


def _units(chain: list[Scanned], window_s: float) -> Iterator[Unit]:
    scans = [scan for _, scan in chain]
    fs, size = scans[0].fs, _size(scans[0].fs, window_s)
    if len(chain) == 1 and is_whole(scans[0], window_s):
        yield Unit(tuple(chain), (0,), fs, 0, scans[0].count)
        return
    starts = np.cumsum([0, *map(_stride, scans, scans[1:])]).tolist()
    ends = [start + scan.count for start, scan in zip(starts, scans, strict=True)]
    begin = 0
    while not begin or ends[-1] - begin > SLACK_SAMPLES:
        low = bisect_right(starts, begin) - 1
        low += ends[low] <= begin
        inside = (ends[low] - begin) // size * size
        stop = min(begin + max(inside, size), ends[-1])
        high = max(min(bisect_left(ends, stop), bisect_left(starts, stop) - 1), low)
        origin = max(begin - size, 0)
        offsets = tuple(start - origin for start in starts[low : high + 1])
        yield Unit(tuple(chain[low : high + 1]), offsets, fs, begin - origin, stop - origin)
        begin = stop


def file_of(source: Any, index: int, alone: bool) -> File:
    """Take the stamp before the file is read: one that changes meanwhile is then read again by the next run."""
    if not isinstance(source, str | os.PathLike):
        name = source.source if isinstance(source, Record) else f"<{type(source).__name__}>" + f" {index}" * (not alone)
        return File(name, f"<{index}>", data=source)
    name, path = os.fsencode(source).decode(errors="backslashreplace"), os.path.abspath(source)
    try:
        status = os.stat(path)
    except OSError:
        return File(name, path)
    return File(name, path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
