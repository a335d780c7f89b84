"""`vivjax identify`: records in, modes out."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from vivjax.errors import InputError
from vivjax.files import begins_with, check_folder, claim_folder, is_report, write_atomically, write_table
from vivjax.jobs import tables
from vivjax.jobs.analysis import load_analysis
from vivjax.jobs.classical import CLASSICAL, classical_sections
from vivjax.jobs.prepare import Pending
from vivjax.jobs.sources import Source, open_sources
from vivjax.modal.propose import Model
from vivjax.records import Channel, Site
from vivjax.report.summary import KEY, Detail, readable_modes

OUTPUTS = ("modes.csv", "candidates.csv", "windows.csv", "report.html")
CHUNK_WINDOWS, CHUNK_BYTES, AHEAD_BYTES = 16, 2**25, 2**28
MOST_THREADS = 4  # Python's share of the work runs on one at a time, so more gain nothing.
DETAILED_WINDOWS = 2  # Drawn in the report.


@dataclass(frozen=True)
class Identification:
    """The tables that `identify` writes; docs/identify.md describes their columns."""

    modes: pd.DataFrame
    candidates: pd.DataFrame
    windows: pd.DataFrame
    channels: tuple[str, ...]
    ignored: tuple[str, ...]  # Columns that were not taken for vibration.
    refused: tuple[str, ...]  # Why each record that could not be used was left out.
    sensors: tuple[Channel, ...] = ()  # Each of `channels`, with its place and heading.

    def facts(self) -> list[str]:
        """What was analysed and what was not, a sentence each."""
        windows = self.windows
        skipped, noted = windows[windows.status != "ok"], windows[windows.notes != ""]
        facts = [
            f"Found {len(self.modes)} modes in {len(windows) - len(skipped)} of {len(windows)} windows; "
            f"left out {len(self.candidates)} candidates.",
            f"Channels: {', '.join(self.channels)}.",
        ]
        turning = windows[windows.rpm > 0]
        if len(turning):
            speeds = " to ".join(dict.fromkeys(f"{rpm:.2f}" for rpm in (turning.rpm.min(), turning.rpm.max())))
            origins = ", ".join(turning.rpm_from.unique())
            facts.append(f"A rotor turns in {len(turning)} of the windows, at {speeds} rpm (from: {origins}).")
        if self.ignored:
            facts.append(f"Not taken for vibration: {', '.join(self.ignored)}.")
        for rows, column, heading in (skipped, "status", "Not analysed"), (noted, "notes", "Note"):
            if len(rows):
                first, more = rows.iloc[0], f" ({len(rows) - 1} more in windows.csv)" if len(rows) > 1 else ""
                facts.append(f"{heading}: {first.source} at {first.window_start or 'its start'}: {first[column]}{more}")
        return facts

    def summary(self) -> str:
        """The facts, and the modes of the first window that has any."""
        if self.modes.empty:
            return "\n".join(self.facts())
        key = self.modes[KEY].iloc[0]
        table = readable_modes(self.modes[(self.modes[KEY] == key).all(axis=1)]).iloc[:, 2:]
        return "\n".join([*self.facts(), f"\n{key.source} at {key.window_start}:", table.to_string(index=False), ""])


def identify(
    records: Source | Sequence[Source],
    out: str | os.PathLike[str] | None = None,
    *,
    site: Site | str | os.PathLike[str] | None = None,
    scada: str | os.PathLike[str] | pd.DataFrame | None = None,
    seek_rotor: bool = True,
    fs: float | None = None,
    band_hz: Sequence[float] | None = None,
    quantity: str | None = None,
    window_s: float = 600.0,
    method: str = "refined",
    model: Model | str | os.PathLike[str] | None = None,
    cleaner: str | os.PathLike[str] | None = None,
    variable: str | None = None,
    progress_bar: bool = False,
) -> Identification:
    """Identify the modes in each window of each record, and write tables and a report to `out` if it is given.

    A record is a path, a `Record`, an array [time, channel] or a DataFrame. One that cannot be used is listed in
    `windows` and `refused` while the others go on; `InputError` is raised if none can.
    """
    analyse = load_analysis(method, model, cleaner)
    sources = open_sources(records, site, fs, band_hz, quantity, window_s, variable, scada, seek_rotor)
    if out is not None:
        check_folder(out, "identify", OUTPUTS, [*sources.records, site, scada], _is_ours)
    rows = tables.Rows([], [], [])
    details: list[Detail] = []
    with threadpool_limits(1), tqdm(unit=" windows", disable=not progress_bar, leave=False) as bar:
        for added, detail in (result for chunk in _in_threads(analyse, _chunks(sources)) for result in chunk):
            for table, new in zip(rows, added, strict=True):
                table += new
            if detail and len(details) < DETAILED_WINDOWS:
                details.append(detail)
            bar.update()
    if len(sources.refused) == len(sources.records):
        raise InputError(sources.refused[0])
    channels, sensors = tuple(sources.channels), tuple(sources.channels.values())
    frames = tables.frames(rows, channels)
    result = Identification(*frames, channels, tuple(sources.ignored), tuple(sources.refused), sensors)
    if out is not None:
        from vivjax.report.identify import identify_report

        facts = {"name": sources.site.name, "channels": [asdict(each) for each in sensors]}
        claim_folder(out, "identify", OUTPUTS, recognise=_is_ours, **facts)
        first = sources.first if method in CLASSICAL else None
        details += [analyse.detail(first)] if first else []
        more = classical_sections(first, method) if first else []
        written = result.modes, result.candidates, result.windows
        for name, frame in zip(OUTPUTS, written, strict=False):
            write_table(Path(out) / name, frame)
        page = identify_report(sources.site.name, method, result.facts(), details, *written, more)
        write_atomically(Path(out) / OUTPUTS[-1], page.encode())
    return result


def _is_ours(path: Path) -> bool:
    return is_report(path, "Modes") if path.suffix == ".html" else begins_with(path, "source,window_start,")


def _size(pending: Pending) -> int:
    return 0 if pending.window.samples is None else pending.window.samples.nbytes


def _chunks(pending: Iterable[Pending]) -> Iterator[list[Pending]]:
    chunk: list[Pending] = []
    size = 0
    for each in pending:
        chunk.append(each)
        size += _size(each)
        if len(chunk) == CHUNK_WINDOWS or size > CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _in_threads(function: Callable[[list[Pending]], list], chunks: Iterable[list[Pending]]) -> Iterator[list]:
    """Map in order. Unlike `Executor.map`, this reads only a little ahead, so memory does not grow with the input."""
    threads = min(os.cpu_count() or 1, MOST_THREADS)
    running: deque[tuple[Future, int]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for chunk in chunks:
            running.append((pool.submit(function, chunk), sum(map(_size, chunk))))
            while len(running) > threads or sum(size for _, size in running) > AHEAD_BYTES:
                yield running.popleft()[0].result()
        while running:
            yield running.popleft()[0].result()
