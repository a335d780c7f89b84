"""Files and units in, rows out: the work that one process does, in batches that run across files."""

import hashlib
import json
import os
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from vivjax.errors import InputError
from vivjax.jobs import tables
from vivjax.jobs.analysis import Analysed, Analysis
from vivjax.jobs.joining import File, Scan, Unit, is_whole, plan, scan_of
from vivjax.jobs.prepare import Pending
from vivjax.jobs.sources import Reader
from vivjax.modal.batching import on_cpu
from vivjax.records import Record
from vivjax.records.joined import join
from vivjax.report.summary import Detail

BATCH_WINDOWS, ACCELERATOR_BATCH_WINDOWS, BATCH_BYTES, AHEAD_BYTES = 16, 128, 2**25, 2**28
JOINED = "joined from"  # Begins the first note of a window that spans files.


class Opened(NamedTuple):
    """A file's scan, or why it has none."""

    file: File
    scan: Scan | None
    refused: str = ""


class Finished(NamedTuple):
    """A unit's rows."""

    unit: Unit
    windows: int = 0
    has_yaw: bool = False
    packed: bytes = b""
    refused: str = ""  # Why the rest of its windows are missing.
    final: bool = False  # Otherwise the cause may pass, and the next run tries again.


Item = File | Unit
Done = Opened | Finished
Entry = Pending | Done  # A unit's windows come before its `Finished`, which has no rows yet.


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs besides its items."""

    reader: Reader
    analysis: Analysis
    join: bool
    tolerant: bool  # Of errors that are not the input's. One of them should not end a run over many files.

    def __call__(self, items: Sequence[Item]) -> list[Done]:
        return list(self.stream(items))

    def stream(
        self, items: Iterable[Item], threads: int = 1, seen: Callable[[Detail | None], None] = lambda _: None
    ) -> Iterator[Done]:
        """Results in order. A file is scanned and, if no other file can change its windows, analysed too."""
        rows: list[tables.Rows] = []
        failure = ""
        with threadpool_limits(1):
            for entry in (
                each for batch in _in_threads(self._analyse, self._batches(items), threads) for each in batch
            ):
                if isinstance(entry, Opened):
                    yield entry
                elif isinstance(entry, Finished):
                    yield _with_rows(entry, rows, failure)
                    rows, failure = [], ""
                elif isinstance(entry, str):
                    failure = failure or entry
                else:
                    rows.append(entry[0])
                    seen(entry[1])

    def pending(self, unit: Unit, held: dict[str, Record]) -> Iterator[Pending]:
        """The unit's windows. `held` keeps open the last file, with which the next unit may begin."""
        records = [held.get(file.path) or self._reopen(file, scan) for file, scan in unit.files]
        held.clear()
        held[unit.files[-1][0].path] = records[-1]
        joined = join(records, unit.offsets, unit.fs, unit.stop)
        note = [f"{JOINED} {len(records)} files, up to {os.path.basename(records[-1].source)}"] * (len(records) > 1)
        for each in self.reader.pending(joined, unit.first):
            yield each._replace(window=replace(each.window, notes=(*note, *each.window.notes))) if note else each

    def _open(self, file: File) -> tuple[Record, Scan]:
        """By the absolute path, as a worker has another working directory."""
        path = file.moved_to or file.path
        try:
            record = replace(self.reader.open(path if file.data is None else file.data), source=file.name)
        except InputError as error:
            raise InputError(str(error).replace(path, file.name)) from error
        return record, scan_of(record, _sampled(path) if file.data is None else "")

    def _reopen(self, file: File, scan: Scan) -> Record:
        record, now = self._open(file)
        if now != scan:
            raise InputError(f"{file.name}: it changed while it was being read. Run the command again.")
        return record

    def _cause(self, name: str, error: Exception) -> str:
        if isinstance(error, InputError):
            return str(error)
        if not self.tolerant:
            raise error
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        return f"{name}: vivjax failed on it ({cause}). Run it alone to see where."

    def _entries(self, items: Iterable[Item]) -> Iterator[Entry]:
        held: dict[str, Record] = {}
        for item in items:
            units = [item] if isinstance(item, Unit) else []
            if isinstance(item, File):
                try:
                    held.clear()
                    held[item.path], scan = self._open(item)
                except Exception as error:
                    yield Opened(item, None, self._cause(item.name, error))
                    continue
                begins = not scan.dated and scan.start_s == 0  # It may be continued, but that seldom happens.
                if begins or not self.join or item.data is not None or is_whole(scan, self.reader.window_s):
                    units = plan([(item, scan)], self.reader.window_s)
            for unit in units:
                try:
                    yield from self.pending(unit, held)
                    yield Finished(unit)
                except Exception as error:
                    yield Finished(unit, refused=self._cause(unit.name, error))
            if isinstance(item, File):
                yield Opened(item, scan)

    def _batches(self, items: Iterable[Item]) -> Iterator[list[Entry]]:
        most = BATCH_WINDOWS if on_cpu() else ACCELERATOR_BATCH_WINDOWS
        batch: list[Entry] = []
        count = size = 0
        for entry in self._entries(items):
            is_full = isinstance(entry, Pending) and (count == most or size > BATCH_BYTES)
            if is_full or len(batch) > 8 * most:
                yield batch
                batch, count, size = [], 0, 0
            batch.append(entry)
            count, size = count + isinstance(entry, Pending), size + _size(entry)
        yield batch

    def _analyse(self, batch: list[Entry]) -> list[Analysed | Done | str]:
        """The batch with each window's result in its place, or the reason why it has none."""
        windows = [each for each in batch if isinstance(each, Pending)]
        try:
            results = iter(self.analysis(windows) if windows else [])
        except Exception as error:
            if len(batch) > 1:
                return [result for each in batch for result in self._analyse([each])]
            return [self._cause(windows[0].window.source, error)]
        return [next(results) if isinstance(each, Pending) else each for each in batch]


def _sampled(path: str) -> str:
    total = hashlib.sha256()
    with open(path, "rb") as file:
        for place in np.linspace(0, max(file.seek(0, os.SEEK_END) - 4096, 0), 8):
            file.seek(int(place))
            total.update(file.read(4096))
    return total.hexdigest()[:16]


def _with_rows(finished: Finished, rows: list[tables.Rows], failure: str) -> Finished:
    refused, own = finished.refused or failure, [each.windows[0] for each in rows]
    return Finished(
        finished.unit,
        len(rows),
        any(np.isfinite(row["yaw_deg"]) for row in own),
        zlib.compress(json.dumps(rows, default=float).encode(), 1),
        refused,
        final=not refused and not any(row["status"].startswith("unreadable") for row in own),
    )


def unpacked(packed: bytes, name: str) -> list[tables.Rows]:
    """A unit's rows, window by window, under the name by which its file is now given."""
    windows = [tables.Rows(*each) for each in json.loads(zlib.decompress(packed))] if packed else []
    for row in (row for rows in windows for table in rows for row in table):
        row["source"] = name
    return windows


def _size(entry: Entry) -> int:
    return entry.window.samples.nbytes if isinstance(entry, Pending) and entry.window.samples is not None else 0


def _in_threads(function: Callable[[list], list], batches: Iterable[list], threads: int) -> Iterator[list]:
    """Map in order. Unlike `Executor.map`, this reads only a little ahead, so memory does not grow with the input."""
    if threads == 1:
        yield from map(function, batches)
        return
    running: deque[tuple[Future, int]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            running.append((pool.submit(function, batch), sum(map(_size, batch))))
            while len(running) > threads or sum(size for _, size in running) > AHEAD_BYTES:
                yield running.popleft()[0].result()
        while running:
            yield running.popleft()[0].result()
