"""Bring a store up to date with a list of files: open those that are new, plan the windows, and analyse the rest."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from vivjax.errors import InputError
from vivjax.jobs import workers
from vivjax.jobs.joining import File, Scan, Scanned, Unit, digest, file_of, plan
from vivjax.jobs.listing import natural_order
from vivjax.jobs.store import Store
from vivjax.jobs.stream import Done, Finished, Item, Job, Opened
from vivjax.modal.batching import on_cpu
from vivjax.records import Record, Scada
from vivjax.report.summary import Detail

MOST_THREADS = 4  # Python's share of the work runs on one at a time, so more gain nothing.
WINDOWS_A_PROCESS = 400  # Starting one costs about as much as half of these.
TASK_WINDOWS, FEWEST_TASKS = 32, 16
WINDOW_BYTES = 2**21  # A guess, for files that are yet to be opened.
KEPT_DETAILS = 2


def settings_of(job: Job, join: bool) -> dict[str, Any]:
    """All that a file's rows depend on, but for the file and the SCADA rows of its time. As JSON gives it back."""
    reader, analysis = job.reader, job.analysis
    networks = {
        name: each and digest(repr(each.architecture), [_bytes(leaf) for leaf in jax.tree.leaves(each.params)])
        for name, each in (("model", analysis.model), ("cleaner", analysis.cleaner))
    }
    options = {"window_s": float(reader.window_s), "fs": reader.fs and float(reader.fs), "variable": reader.variable}
    flags = {"seek_rotor": reader.seek_rotor, "scada": reader.scada is not None, "join": join}
    site = asdict(reader.site) | {"channels": digest(repr(reader.site.channels))}
    settings = {"method": analysis.method, **options, **flags, **site, **networks, "vivjax": workers.code_digest()}
    return json.loads(json.dumps(settings, default=float))


def _bytes(array: Any) -> str:
    return np.asarray(array).tobytes().hex()


def scada_digest(scada: Scada | None, unit: Unit) -> str:
    """Of the SCADA rows that bear on a unit, so that a log which has only grown changes no earlier window."""
    if scada is None:
        return ""
    origin_s = 0.0 if scada.origin is None else scada.origin.timestamp()
    span_s, parts = np.subtract(unit.span_s, origin_s), list[Any]()
    for middle_s, *columns in (scada.middle_s, scada.rpm, scada.std_rpm), scada.yaw or (np.empty(0),):
        first, last = np.searchsorted(middle_s, span_s)
        near = slice(max(first - 3, 0), last + 3)
        parts += [_bytes(np.round(middle_s[near] + origin_s, 3)), *(_bytes(column[near]) for column in columns)]
    return digest(parts, round(scada.step_s, 3), scada.notes)


@dataclass
class Archive:
    """`update` leaves the rows of every unit of `order` in the store."""

    job: Job
    store: Store
    jobs: int  # Processes; 0 is as many as the work is worth.
    scheduler: Any
    progress_bar: bool
    order: list[Unit | Opened] = field(default_factory=list)  # With the files that were refused in their places.
    scans: list[Scan] = field(default_factory=list)
    details: list[Detail] = field(default_factory=list)  # The first few that this process came by.
    gone: set[str] = field(default_factory=set)  # Paths of files whose rows are kept though they no longer exist.
    left_out: int = 0  # Files in the store that are not in this run.
    analysed: int = 0  # Windows, in this run.
    _refused: dict[str, Opened] = field(default_factory=dict)
    _map: workers.Map | None = None

    def update(self, files: list[File], append: bool) -> None:
        given = {file.path for file in files}
        earlier = [file for path, (file, _) in self.store.scans.items() if path not in given]
        self.left_out = 0 if append else len(earlier)
        if append:
            files = sorted(self._kept(earlier) + files, key=lambda file: natural_order(file.path))
        with ExitStack() as stack:
            try:
                self._run([file for file in files if not self._is_scanned(file)], "opening", stack)
                units = plan(self._usable(files), self.job.reader.window_s, self.job.join)
                self._run([unit for unit in units if not self._is_done(unit)], "analysing", stack)
            except KeyboardInterrupt:
                self.store.save()
                raise
        place = {file.path: index for index, file in enumerate(files)}
        self.order = sorted([*units, *self._refused.values()], key=lambda each: place[_file(each).path])

    def _kept(self, earlier: list[File]) -> list[File]:
        """The files of earlier runs, as they are now, or as they were if they are gone."""
        self.gone = {file.path for file in earlier if not os.path.exists(file.path)}
        return [
            file if file.path in self.gone else file._replace(stamp=file_of(file.path, 0, False).stamp)
            for file in earlier
        ]

    def _is_scanned(self, file: File) -> bool:
        return file.path in self.store.scans and self.store.scans[file.path][0].stamp == file.stamp

    def _usable(self, files: list[File]) -> list[Scanned]:
        scanned = [(file, self.store.scans[file.path][1]) for file in files if file.path not in self._refused]
        usable, starts = [], set[float]()
        for file, scan in self._once_each(scanned) if self.gone else scanned:
            try:
                if self.job.reader.scada and not scan.dated:
                    self.job.reader.check_start(file.name, scan.start_s, json.loads(scan.columns)[2], starts)
                usable.append((file, scan))
            except InputError as error:
                self._refused[file.path] = Opened(file, None, str(error))
        self.scans = [scan for _, scan in usable]
        return usable

    def _once_each(self, scanned: list[Scanned]) -> Iterator[Scanned]:
        """A file that was moved keeps its first name and its rows, which would otherwise be doubled."""
        gone = (each for each in reversed(self.store.scans.values()) if each[0].path in self.gone)
        first = {scan: file.path for file, scan in gone}
        now = {scan: file.path for file, scan in scanned if file.path not in self.gone and scan in first}
        for file, scan in scanned:
            if first.get(scan, file.path) == file.path:
                yield file._replace(moved_to=now.get(scan, "")), scan

    def is_readable(self, unit: Unit) -> bool:
        return all(file.moved_to or file.path not in self.gone for file, _ in unit.files)

    def _is_done(self, unit: Unit) -> bool:
        known = self.store.known.get(unit.key)
        return not self.is_readable(unit) or (known is not None and known.scada == self._scada(unit))

    def _scada(self, unit: Unit) -> str:
        return scada_digest(self.job.reader.scada, unit)

    def _run(self, items: Sequence[Item], doing: str, stack: ExitStack) -> None:
        if not items:
            return
        counted = Opened if isinstance(items[0], File) else Finished
        unit = " files" if counted is Opened else " parts"
        with tqdm(desc=doing, total=len(items), unit=unit, disable=not self.progress_bar, leave=False) as bar:
            for done in self._results(items, stack, bar):
                if isinstance(done, Finished):
                    self.store.add_unit(done, self._scada(done.unit))
                    self.analysed += done.windows
                elif done.scan is None:
                    unseen = self.scheduler is not None and done.file.stamp and "no such file" in done.refused
                    hint = f" Every worker must see it as {done.file.path}." if unseen else ""
                    self._refused[done.file.path] = done._replace(refused=done.refused + hint)
                else:
                    self.store.add_scan(done.file, done.scan)
                bar.update(isinstance(done, counted))

    def _results(self, items: Sequence[Item], stack: ExitStack, bar: tqdm) -> Iterator[Done]:
        weights = [self._weight(item) for item in items]
        count = self.jobs or on_cpu() * min(workers.affordable_workers(), sum(weights) // WINDOWS_A_PROCESS)
        if any(isinstance(item, File) and isinstance(item.data, Record) for item in items):
            if self.scheduler is not None:
                raise InputError("An open Record cannot be sent to a cluster. Give its path.")
            count = 1
        if self._map is None and self.scheduler is not None:
            self._map = stack.enter_context(workers.cluster(self.job, _lost, self.scheduler))
        elif self._map is None and min(count, len(items)) > 1:
            self._map = stack.enter_context(workers.processes(self.job, _lost, min(count, len(items))))
        if self._map is not None:
            return self._map(_tasks(items, weights))
        windows = iter(range(1, 2**62))

        def seen(detail: Detail | None) -> None:
            self.details += [detail] if detail and len(self.details) < KEPT_DETAILS else []
            bar.set_postfix_str(f"{next(windows)} windows", refresh=False)
            bar.update(0)

        return self.job.stream(items, min(workers.cores(), MOST_THREADS), seen)

    def _weight(self, item: Item) -> int:
        """About how many windows it has."""
        if isinstance(item, File):
            return 1 + sum(item.stamp[:1]) // WINDOW_BYTES
        return math.ceil((item.stop - item.first) / (item.fs * self.job.reader.window_s))


def _file(each: Unit | Opened) -> File:
    return each.files[0][0] if isinstance(each, Unit) else each.file


def _tasks(items: Sequence[Item], weights: list[int]) -> Iterator[Sequence[Item]]:
    """Neighbours stay together, as they share files."""
    most, first, total = min(TASK_WINDOWS, sum(weights) // FEWEST_TASKS), 0, 0
    for stop, weight in enumerate(weights, 1):
        total += weight
        if total >= most or stop == len(items):
            yield items[first:stop]
            first, total = stop, 0


def _lost(item: Item) -> Done:
    message = f"{item.name}: {workers.DIED}. Split it, or give each worker more."
    return Opened(item, None, message) if isinstance(item, File) else Finished(item, refused=message)
