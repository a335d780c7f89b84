"""From a store to the three tables, a few hundred windows at a time."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from vivjax.jobs import tables
from vivjax.jobs.archive import Archive
from vivjax.jobs.joining import Unit
from vivjax.jobs.sources import refusal
from vivjax.jobs.stream import JOINED
from vivjax.records import Channel, Window
from vivjax.report.summary import KEY, readable_modes

PART_WINDOWS = 500
Frames = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]


@dataclass
class Tally:
    """What the summary says of all the windows."""

    modes: int = 0
    candidates: int = 0
    windows: int = 0
    analysed: int = 0
    joined: int = 0
    turning: int = 0
    rpm: tuple[float, float] = (math.inf, 0.0)
    origins: dict[str, None] = field(default_factory=dict)
    remarks: dict[str, tuple[str, int]] = field(default_factory=dict)  # The first of each kind, and their number.
    refused: list[str] = field(default_factory=list)
    first_modes: list[tables.Row] = field(default_factory=list)

    def add(self, rows: tables.Rows) -> None:
        (window,) = rows.windows
        self.modes, self.candidates = self.modes + len(rows.modes), self.candidates + len(rows.candidates)
        self.windows, self.analysed = self.windows + 1, self.analysed + (window["status"] == "ok")
        self.first_modes = self.first_modes or rows.modes
        if window.get("rpm", 0) > 0:
            self.turning += 1
            self.rpm = min(self.rpm[0], window["rpm"]), max(self.rpm[1], window["rpm"])
            self.origins[window["rpm_from"]] = None
        notes = window["notes"]
        if notes.startswith(JOINED):
            self.joined, notes = self.joined + 1, notes.partition("; ")[2]
        for heading, text, usual in ("Not analysed", window["status"], "ok"), ("Note", notes, ""):
            if text != usual:
                place = f"{window['source']} at {window['window_start'] or 'its start'}"
                first, count = self.remarks.get(heading, (f"{heading}: {place}: {text}", 0))
                self.remarks[heading] = first, count + 1


@dataclass(frozen=True)
class Identification:
    """The tables that `identify` writes; docs/identify.md describes their columns."""

    modes: pd.DataFrame
    candidates: pd.DataFrame
    windows: pd.DataFrame
    channels: tuple[str, ...]
    ignored: tuple[str, ...]  # Columns that were not taken for vibration.
    refused: tuple[str, ...]  # Why each record that could not be used was left out.
    sensors: tuple[Channel, ...]  # Each of `channels`, with its place and heading.
    tally: Tally = field(repr=False)
    reused: int = 0  # Windows that an earlier run had analysed.
    notes: tuple[str, ...] = ()  # On this run, not on the records.

    def facts(self) -> list[str]:
        """What was analysed and what was not, a sentence each."""
        tally = self.tally
        facts = [
            f"Found {tally.modes} modes in {tally.analysed} of {tally.windows} windows; "
            f"left out {tally.candidates} candidates.",
            f"Channels: {', '.join(self.channels)}.",
        ]
        if tally.joined:
            facts.append(f"Consecutive files were joined for {tally.joined} of the windows.")
        if tally.turning:
            speeds = " to ".join(dict.fromkeys(f"{rpm:.2f}" for rpm in tally.rpm))
            origins = ", ".join(tally.origins)
            facts.append(f"A rotor turns in {tally.turning} of the windows, at {speeds} rpm (from: {origins}).")
        if self.ignored:
            facts.append(f"Not taken for vibration: {', '.join(self.ignored)}.")
        for _, (first, count) in sorted(tally.remarks.items()):
            facts.append(first + (f" ({count - 1} more in windows.csv)" if count > 1 else ""))
        return facts

    def summary(self) -> str:
        """The facts, and the modes of the first window that has any."""
        lines = [*self.facts(), *self.notes]
        if self.tally.first_modes:
            modes = pd.DataFrame(self.tally.first_modes)
            (source, start), table = modes[KEY].iloc[0], readable_modes(modes).iloc[:, 2:]
            lines += [f"\n{source} at {start}:", table.to_string(index=False), ""]
        return "\n".join(lines)


class Results:
    """Iterate once for the parts of the tables. `kept` then holds every `stride`-th window."""

    def __init__(self, archive: Archive, most_windows: int | None) -> None:
        self.archive, self.tally, self._kept = archive, Tally(), list[Frames]()
        self.sensors: dict[str, Channel] = {}
        self.ignored: dict[str, None] = {}
        for channels, ignored, _ in map(json.loads, dict.fromkeys(scan.columns for scan in archive.scans)):
            self.sensors |= {each["name"]: Channel(**each) for each in channels}
            self.ignored |= dict.fromkeys(ignored)
        units = (each for each in archive.order if isinstance(each, Unit))
        known = list(filter(None, (archive.store.known.get(unit.key) for unit in units)))
        self.count, self._yaw = sum(each.windows for each in known), any(each.has_yaw for each in known)
        self.stride = max(math.ceil(self.count / most_windows), 1) if most_windows else 1
        self.first_ok: list[tuple[Unit, str]] = []  # Of the first windows that can be read again: unit and start.

    def __iter__(self) -> Iterator[Frames]:
        part: list[tables.Rows] = []
        for rows in self._windows():
            if len(part) == PART_WINDOWS:
                yield self._frames(part)
                part = []
            self.tally.add(rows)
            part.append(rows)
        yield self._frames(part)

    def kept(self) -> Frames:
        modes, candidates, windows = (
            pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True).infer_objects()
            for parts in zip(*self._kept, strict=True)
        )
        return modes, candidates, windows

    def _frames(self, part: list[tables.Rows]) -> Frames:
        def frames(windows: list[tables.Rows]) -> Frames:
            rows = tables.Rows(*([row for each in windows for row in each[table]] for table in range(3)))
            return tables.frames(rows, list(self.sensors), self._yaw)

        whole, before = frames(part), self.tally.windows - len(part)
        self._kept.append(whole if self.stride == 1 else frames(part[-before % self.stride :: self.stride]))
        return whole

    def _windows(self) -> Iterator[tables.Rows]:
        store, listed = self.archive.store, set()
        for each in self.archive.order:
            if not isinstance(each, Unit):
                name, refused = each.file.name, each.refused
            elif known := store.known.get(each.key):
                name, refused = each.name, known.refused
                for rows in store.rows(each):
                    window = rows.windows[0]
                    if len(self.first_ok) < 2 and window["status"] == "ok" and self.archive.is_readable(each):
                        self.first_ok.append((each, window["window_start"]))
                    yield rows
            else:
                status = "not analysed: a file that it needs no longer exists"
                yield tables.unanalysed(Window(each.name, "", math.nan, status=status))
                continue
            if refused and (name, refused) not in listed:
                listed.add((name, refused))
                self.tally.refused.append(refused)
                yield tables.unanalysed(refusal(name, refused))
