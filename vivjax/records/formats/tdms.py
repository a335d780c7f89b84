"""National Instruments TDMS files."""

import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records.table import SMALL_FILE_VALUES, Column, Table, kind_of, listing


def read(path: Path, variable: str | None) -> Table:
    from nptdms import TdmsFile

    file = TdmsFile.read(path) if path.stat().st_size <= 4 * SMALL_FILE_VALUES else TdmsFile.open(path)
    lock = threading.Lock()

    def read_rows(indices: Sequence[int], start: int, stop: int) -> list[np.ndarray]:
        with lock:
            return [_padded(channels[index][start:stop], stop - start) for index in indices]

    weakref.finalize(read_rows, file.close)
    everything = [channel for group in file.groups() for channel in group.channels() if len(channel)]
    channels = _choose(everything, variable)
    step_s = _step_s(channels[0])
    return Table(
        _columns(channels),
        max(map(len, channels)),
        read_rows,
        fs=1 / step_s if step_s else None,
        start=_start(channels, step_s),
        left_out=tuple(channel.name for channel in everything if not any(channel is kept for kept in channels)),
    )


def _choose(channels: list[Any], group: str | None) -> list[Any]:
    """The longest channels. Those with a tenth of their samples are weather and the like."""
    if not channels:
        raise InputError("it holds no samples. Copy or export it again.")
    groups = listing(list(dict.fromkeys(channel.group_name for channel in channels)))
    channels = [channel for channel in channels if group in (None, channel.group_name)]
    if not channels:
        raise InputError(f"it has no group {group!r}. Choose with --variable from: {groups}.")
    longest = max(map(len, channels))
    channels = [channel for channel in channels if len(channel) > longest / 10]
    if len({_step_s(channel) for channel in channels} - {None}) > 1:
        rates = dict.fromkeys(f"{c.group_name} at {1 / step:g} Hz" for c in channels if (step := _step_s(c)))
        raise InputError(
            f"its channels have different rates ({listing(list(rates))}). "
            "Choose a group of one rate with --variable, or export one."
        )
    return sorted(channels, key=lambda channel: _step_s(channel) is None)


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


def _start(channels: list[Any], step_s: float | None) -> pd.Timestamp | None:
    starts = [
        pd.Timestamp(channel.properties["wf_start_time"], tz="UTC")
        + pd.Timedelta(seconds=channel.properties.get("wf_start_offset", 0.0))
        for channel in channels
        if "wf_start_time" in channel.properties
    ]
    if not starts:
        return None
    spread_s = (max(starts) - min(starts)).total_seconds()
    if step_s and spread_s > step_s / 2:
        raise InputError(
            f"its channels start up to {spread_s:g} s apart. Choose one group with --variable, or export them aligned."
        )
    return starts[0] if starts[0].year > 1904 else None  # Relative time counts from LabVIEW's epoch.


def _padded(values: np.ndarray, count: int) -> np.ndarray:
    """A file that was cut off ends earlier in some channels than in others."""
    if len(values) == count:
        return values
    if values.dtype.kind == "M":
        return np.concatenate([values, np.full(count - len(values), "NaT", values.dtype)])
    return np.concatenate([values, np.full(count - len(values), np.nan)])
