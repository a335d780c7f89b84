"""National Instruments TDMS files."""

import threading
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records.columns import is_operating, is_time_name
from vivjax.records.formats.waveforms import Piece, Waveform, aligned
from vivjax.records.table import SMALL_FILE_VALUES, Column, Table, Undecided, chosen_names, kind_of, listing

_AHEAD_BYTES = 1 << 28


def read(path: Path, variable: str | None) -> Table:
    from nptdms import TdmsFile

    file = TdmsFile.read(path) if path.stat().st_size <= 4 * SMALL_FILE_VALUES else TdmsFile.open(path)
    everything = [channel for group in file.groups() for channel in group.channels() if len(channel)]
    reader = _Reader(everything)
    weakref.finalize(reader, file.close)
    channels = _choose(everything, variable)
    columns = _columns(channels)
    left_out = tuple(channel.name for channel in everything if not any(channel is kept for kept in channels))
    notes = ("the file's last segment is cut short",) if file.file_status.incomplete_final_segment else ()
    origin, starts_s = _starts(channels)
    steps_s = [_step_s(channel) for channel in channels]
    has_stamps = any(column.kind == "time" or is_time_name(column.name) for column in columns)
    if any(steps_s) and not (has_stamps and len({*steps_s} - {None}) == 1 and not any(starts_s)):
        waveforms = [
            Waveform(column, [Piece(start_s, 1 / step_s, len(each), partial(reader.rows, each))])
            for each, column, start_s, step_s in zip(channels, columns, starts_s, _all_steps_s(channels), strict=True)
            if column.kind == "number" and not is_time_name(column.name)
        ]
        return aligned(waveforms, origin, left_out, notes)
    if not has_stamps and not notes:
        _check_lengths(channels)

    def read_rows(indices: Sequence[int], start: int, stop: int) -> list[np.ndarray]:
        return [_padded(reader.rows(channels[index], start, stop), stop - start) for index in indices]

    fs = next((1 / step for step in steps_s if step), None)
    return Table(columns, max(map(len, channels)), read_rows, fs, origin, left_out, notes=notes)


class _Reader:
    """The library reads all that a segment has of a channel, which may be a day of it. So this reads well ahead."""

    def __init__(self, channels: Sequence[Any]) -> None:
        self._ahead = _AHEAD_BYTES // max(sum(channel.dtype.itemsize for channel in channels), 1)
        self._held: dict[str, tuple[int, np.ndarray]] = {}
        self._lock = threading.Lock()

    def rows(self, channel: Any, start: int, stop: int) -> np.ndarray:
        with self._lock:
            if stop - start > self._ahead or not start:
                return channel[start:stop]
            first, values = self._held.get(channel.path, (0, np.empty(0)))
            if start < first or min(stop, len(channel)) > first + len(values):
                first, values = self._held[channel.path] = start, channel[start : start + self._ahead]
            return values[start - first : stop - first]


def _choose(channels: list[Any], variable: str | None) -> list[Any]:
    """The longest channels. Of those with a tenth of their samples, only timed operating variables are of use."""
    if not channels:
        raise InputError("it holds no samples. Copy or export it again.")
    if variable is not None:
        by_name = {f"{channel.group_name}/{channel.name}": channel for channel in channels}
        if not (names := chosen_names(list(by_name), variable)):
            groups = listing(list(dict.fromkeys(channel.group_name for channel in channels)))
            raise InputError(f"it has no group or channel {variable!r}. Choose with --variable from: {groups}.")
        channels = [by_name[name] for name in names]
    longest = max(channels, key=len)
    return [
        channel
        for channel in channels
        if len(channel) > len(longest) / 10
        or (_step_s(longest) and "wf_increment" in channel.properties and is_operating(Column.labelled(channel.name)))
    ]


def _check_lengths(channels: list[Any]) -> None:
    if min(map(len, channels)) < 0.9 * max(map(len, channels)):
        raise Undecided(
            "its channels differ in length and state no rates. Choose some of one rate with --variable from: "
            f"{listing([f'{channel.group_name}/{channel.name} ({len(channel)})' for channel in channels])}."
        )


def _columns(channels: list[Any]) -> list[Column]:
    unique = len({channel.name for channel in channels}) == len(channels)
    return [
        Column.labelled(
            channel.name if unique else f"{channel.group_name}/{channel.name}",
            kind_of(channel.dtype),
            channel.properties.get("unit_string"),
        )
        for channel in channels
    ]


def _step_s(channel: Any) -> float | None:
    step_s = float(channel.properties.get("wf_increment", 0))
    # A step of 1 is what LabVIEW writes when it was given no timing.
    return step_s if step_s > 0 and step_s != 1 else None


def _all_steps_s(channels: list[Any]) -> list[float]:
    """A channel that states no step has that of one as long. A step of 1 s is believed of a much shorter one."""
    timed = {len(channel): step_s for channel in channels if (step_s := _step_s(channel))}
    steps_s = []
    for channel in channels:
        nearest = min(timed, key=lambda length: abs(length - len(channel)))
        if _step_s(channel) or abs(len(channel) / nearest - 1) < 0.1:
            steps_s.append(_step_s(channel) or timed[nearest])
        elif "wf_increment" in channel.properties and len(channel) < max(timed) / 2:
            steps_s.append(1.0)
        else:
            _check_lengths(channels)
            steps_s.append(timed[nearest])
    return steps_s


def _starts(channels: list[Any]) -> tuple[pd.Timestamp | None, list[float]]:
    """The first start, where it is a date, and each channel's seconds after it."""
    starts = [
        pd.Timestamp(each.properties["wf_start_time"], tz="UTC") if "wf_start_time" in each.properties else None
        for each in channels
    ]
    dates = [start for start in starts if start is not None and start.year > 1904]  # Relative time counts from 1904.
    known = dates or [start for start in starts if start is not None]
    seconds = [
        ((start - min(known)) / pd.Timedelta(seconds=1) if start in known else 0.0)
        + float(channel.properties.get("wf_start_offset", 0.0))
        for channel, start in zip(channels, starts, strict=True)
    ]
    origin = min(dates) + pd.Timedelta(seconds=min(seconds)) if dates else None
    return origin, [each - min(seconds) for each in seconds]


def _padded(values: np.ndarray, count: int) -> np.ndarray:
    """A file that was cut off ends earlier in some channels than in others."""
    if len(values) == count:
        return values
    if values.dtype.kind == "M":
        return np.concatenate([values, np.full(count - len(values), "NaT", values.dtype)])
    return np.concatenate([values, np.full(count - len(values), np.nan)])
