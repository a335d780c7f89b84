"""`vivjax inspect`: what is understood of a file, and what is wrong with it."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.files import write_atomically
from vivjax.records import Record, Site, Window, formats, load_site, open_record, steady_part, units, windows
from vivjax.records.quality import counted
from vivjax.records.table import Undecided, listing, source_name
from vivjax.records.windowing import time_label

_MOST_SHOWN = 20
_SAMPLES_A_WINDOW = 60_000  # Where the rate is unknown.
Source: TypeAlias = str | os.PathLike[str] | np.ndarray | pd.DataFrame


@dataclass(frozen=True)
class Inspection:
    """What `inspect` found. Where `open_questions` is not empty, the fields that depend on them are empty."""

    source: str
    open_questions: tuple[str, ...] = ()  # What an option or the site file must settle before the file can be used.
    channels: pd.DataFrame = field(default_factory=pd.DataFrame)  # name, unit, to_si, mean, std, usable_windows
    quantity: str | None = None
    fs: float | None = None
    sample_count: int = 0
    start: pd.Timestamp | float | None = None
    end: pd.Timestamp | float | None = None
    gaps: pd.DataFrame = field(default_factory=pd.DataFrame)  # start, duration_s
    windows: pd.DataFrame = field(default_factory=pd.DataFrame)  # window_start, status, notes
    problems: tuple[str, ...] = ()
    time_column: str | None = None
    rotor_column: str | None = None
    yaw_column: str | None = None
    ignored: tuple[str, ...] = ()

    def summary(self) -> str:
        lines = [self.source, *self._timing(), *self._columns()]
        lines += [f"To settle: {question}" for question in self.open_questions]
        lines += [f"Problem: {problem}" for problem in self.problems[:_MOST_SHOWN]]
        if len(self.problems) > _MOST_SHOWN:
            lines.append(f"...and {len(self.problems) - _MOST_SHOWN} more problems.")
        if not self.problems and not self.open_questions:
            lines.append("No problem found.")
        return "\n".join(map(_printable, lines))

    def _timing(self) -> Iterator[str]:
        if self.fs is None:
            yield from [f"{self.sample_count} rows."] if self.sample_count else []
            return
        span = f"{time_label(self.start)} to {time_label(self.end)}{' s' if isinstance(self.start, float) else ''}"
        yield f"{self.sample_count} samples at {self.fs:.7g} Hz: {self.sample_count / self.fs:.7g} s, from {span}."
        yield f"Usable: {(self.windows.status == 'ok').sum()} of {counted(len(self.windows), 'window')}."
        gaps = [f"{gap.duration_s:g} s at {gap.start}" for gap in self.gaps.head(5).itertuples()]
        yield (
            f"{counted(len(self.gaps), 'gap')}: {', '.join(gaps)}{'...' * (len(self.gaps) > 5)}" if gaps else "No gaps."
        )

    def _columns(self) -> Iterator[str]:
        if len(self.channels):
            quantity = self.quantity or "no stated quantity"
            yield f"{counted(len(self.channels), 'channel')} of {quantity}, in SI where the unit is known:"
            shown = self.channels.assign(name=self.channels.name.map(_printable), unit=self.channels.unit.fillna("?"))
            yield from shown.to_string(index=False, float_format="{:.4g}".format, na_rep="-").split("\n")
        for role, name in ("Time", self.time_column), ("Rotor speed", self.rotor_column), ("Yaw", self.yaw_column):
            if name:
                yield f"{role}: {name}."
        if self.ignored:
            yield f"{'Not taken for vibration' if len(self.channels) else 'Columns'}: {listing(self.ignored, 40)}."

    def starter_site(self) -> str:
        """A site file that changes nothing until it is edited. Units stay out, as they would outrank other files'."""
        lines = [
            '# name = "T22"           # Results of different structures are never mixed.',
            "# band_hz = [0.1, 4]",
            f'{"" if self.quantity else "# "}quantity = "{self.quantity or "acceleration"}"',
            '# time_zone = "Europe/Berlin"   # Of dates that state none; without it, UTC.',
            "",
            "[rotor]",
            f"column = {_quoted(self.rotor_column)}" if self.rotor_column else '# column = "rpm"',
            f"yaw_column = {_quoted(self.yaw_column)}" if self.yaw_column else '# yaw_column = "yaw"',
            "# blades = 3",
            "",
            "[channels]",
            '# Fill in each as { height_m = 17, direction = "x" }, and delete those that are no vibration.',
            "# Other keys: unit, scale, position_m, heading_deg, turns_with_nacelle.",
        ]
        for channel in self.channels.itertuples():
            known = isinstance(channel.unit, str) and units.quantity_of(channel.unit)
            remark = (
                f"the file states {units.spell(channel.unit)}" if known else 'no known unit: add one, as unit = "g"'
            )
            lines.append(f"{_quoted(channel.name)} = {{}}  # {remark}")
        return "\n".join(lines) + "\n"


def inspect(
    record: Source,
    *,
    site: Site | str | os.PathLike[str] | None = None,
    fs: float | None = None,
    variable: str | None = None,
    window_s: float = 600.0,
    write_site: str | os.PathLike[str] | None = None,
) -> Inspection:
    """Read and check a whole file as the other commands would, and write a starter site file if asked.

    A sound file that leaves something open, such as its rate, raises nothing: see `Inspection.open_questions`.
    """
    if write_site is not None and os.path.lexists(write_site):
        raise InputError(f"{write_site} exists and would be overwritten. Choose another name for --write-site.")
    site = site if isinstance(site, Site) else Site() if site is None else load_site(site)
    try:
        opened = open_record(record, site=site, fs=fs, variable=variable, require_rotor=False)
    except Undecided as question:
        found = _undecided(record, site, variable, str(question))
        if write_site is not None and found.channels.empty:
            raise
    else:
        found = _checked(opened, window_s)
    if write_site is not None:
        write_atomically(Path(write_site), found.starter_site().encode())
    return found


def _undecided(source: Source, site: Site, variable: str | None, question: str) -> Inspection:
    """As much as can be said: the channels if only the rate is open, or else the columns if there is one table."""
    name = source_name(source)
    questions = (question.removeprefix(f"{name}: "),)
    try:
        record = open_record(source, site=site, fs=1.0, variable=variable, require_rotor=False)
    except InputError:
        try:
            table = formats.read_table(source, variable)
        except Undecided:
            return Inspection(name, questions)
        names = tuple(column.label or column.name for column in table.columns if column.name)
        return Inspection(name, questions, sample_count=table.row_count, ignored=names)
    found = _checked(record, _SAMPLES_A_WINDOW, "sample ")
    return replace(found, open_questions=questions, fs=None, start=None, end=None, windows=pd.DataFrame())


def _checked(record: Record, window_s: float, at: str = "") -> Inspection:
    rows, levels = [], []
    for window in windows(record, max(window_s, 16 / record.fs) if window_s > 0 else window_s):
        levels += _levels(window)
        window = window if at else steady_part(window)
        rows.append((window.start, window.status, tuple(note for note in window.notes if note not in record.notes)))
    by_name = pd.DataFrame(levels, columns=["name", "mean", "variance"]).groupby("name")
    names = [channel.name for channel in record.channels]
    means = by_name.mean().reindex(names).astype(float)
    channels = {"name": names, "unit": [channel.unit for channel in record.channels], "to_si": record.factors}
    channels |= {"mean": means["mean"].to_numpy(), "std": np.sqrt(means.variance.to_numpy())}
    gaps = [(time_label(record.time_of(first)), (stop - first) / record.fs) for first, stop in record.gaps]
    return Inspection(
        record.source,
        channels=pd.DataFrame(channels | {"usable_windows": by_name.size().reindex(names, fill_value=0).to_numpy()}),
        quantity=record.quantity,
        fs=record.fs,
        sample_count=record.sample_count,
        start=record.start,
        end=record.time_of(record.sample_count - 1),
        gaps=pd.DataFrame(gaps, columns=["start", "duration_s"]),
        windows=pd.DataFrame(
            [(*row[:2], "; ".join(row[2])) for row in rows], columns=["window_start", "status", "notes"]
        ),
        problems=(*record.notes, *_problems(rows, at)),
        time_column=record.time_column,
        rotor_column=record.rotor_column,
        yaw_column=record.yaw_column,
        ignored=record.ignored,
    )


def _levels(window: Window) -> list[tuple[str, float, float]]:
    if window.samples is None:
        return []
    return [
        (channel.name, series.mean(), series.var())
        for channel, series in zip(window.channels, window.samples.T, strict=True)
    ]


def _problems(rows: list[tuple[str, str, tuple[str, ...]]], at: str) -> list[str]:
    """Each kind of fault once, where it first occurs. Kinds differ in more than their counts."""
    kinds: dict[str, list[str]] = {}
    for start, status, notes in rows:
        for fault in notes if status == "ok" else (status, *notes):
            subject, colon, detail = fault.partition(":")
            kind = subject + re.sub(r"[\d.]+|s\b", "", detail) if colon else re.sub(r"[\d.]+|s\b", "", subject)
            kinds.setdefault(kind, []).append(f"{fault} (window at {at}{start}")
    return [f"{each[0]}{f', and {len(each) - 1} more' if each[1:] else ''})" for each in kinds.values()]


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False).replace("\x7f", "\\u007f")  # JSON's escapes are TOML's too.


def _printable(text: str) -> str:
    """A name in a file must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
