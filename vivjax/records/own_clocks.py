"""Tables whose channels do not share their instants: each has its own time column, or fills only every k-th row."""

import contextlib
import math
import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records import columns
from vivjax.records.clock import Clock, find_clock
from vivjax.records.formats.waveforms import Piece, Waveform, aligned, on_grid
from vivjax.records.quality import SPARSEST
from vivjax.records.site import Site
from vivjax.records.table import Column, Table, in_memory, listing

_HEAD_ROWS = 2000


def with_own_clocks(table: Table, site: Site) -> Table:
    """The table on one grid if a time column of its own stands before, or after, each set of channels."""
    claimed = {index for channel in site.channels for index in columns.matching(table.columns, channel.name)}
    times = [index for index in range(len(table.columns)) if index not in claimed and _is_own_time(table, index)]
    others = [index for index, column in enumerate(table.columns) if index not in times and column.kind == "number"]
    signals = [index for index in others if not columns.is_operating(table.columns[index])]
    if len(times) < 2 or not signals:
        return table
    place = np.searchsorted(times, others) - (times[0] < signals[0])
    owner = {index: times[at] for index, at in zip(others, place.clip(0, len(times) - 1), strict=True)}
    used = list(dict.fromkeys(owner[index] for index in signals))
    if len(used) < 2:
        return table
    stamps = table.read(used, 0, table.row_count)
    if all(pd.Series(each).equals(pd.Series(stamps[0])) for each in stamps):
        return table
    clocks = {index: _clock(table.columns[index], each, site) for index, each in zip(used, stamps, strict=True)}
    dates = [clock.origin for clock in clocks.values() if clock.origin is not None]
    if 0 < len(dates) < len(clocks):
        return table  # A date and the seconds since it are one clock.
    if any(clock.slots is not None for clock in clocks.values()):
        names = listing([table.columns[index].name for index in used])
        raise InputError(
            f"its channels have their own time columns ({names}), with gaps. Save them with one time column."
        )
    for index in set(owner.values()) - set(used):  # Those of operating variables alone, such as the rotor speed
        with contextlib.suppress(InputError):
            own = _clock(table.columns[index], table.read([index], 0, table.row_count)[0], site)
            if own.slots is None and (own.origin is not None) == bool(dates):
                clocks[index] = own
    left_out = (*table.left_out, *(table.columns[index].name for index in others if owner[index] not in clocks))
    waveforms = []
    for index in others:
        if clock := clocks.get(owner[index]):
            start_s = clock.start_s + ((clock.origin - min(dates)) / pd.Timedelta(seconds=1) if dates else 0)
            piece = Piece(start_s, clock.fs, clock.sample_count, partial(_every, table, index, 0, 1))
            waveforms.append(Waveform(table.columns[index], [piece]))
    return aligned(waveforms, min(dates, default=None), left_out, table.notes)


def _is_own_time(table: Table, index: int) -> bool:
    """Named as time is, perhaps with a number or a channel's name, and rising."""
    column = table.columns[index]
    if column.kind == "time" or (columns.is_time_name(column.name) and column.name != "T"):
        return True
    if not any(re.fullmatch("t|time|timestamp|zeit", word) for word in columns.words(column.name)):
        return False
    (head,) = table.read([index], 0, min(table.row_count, _HEAD_ROWS))
    return ":" in str(head[0]) if column.kind == "text" else bool(np.mean(np.diff(head[~np.isnan(head)]) > 0) > 0.98)


def _clock(column: Column, stamps: np.ndarray, site: Site) -> Clock:
    count = len(stamps) - int(np.argmax(pd.notna(stamps[::-1])))  # A shorter channel ends in blank cells.
    return find_clock(in_memory([column], [stamps[:count]]), [0], None, site)


def _every(table: Table, index: int, first: int, stride: int, start: int, stop: int) -> np.ndarray:
    return table.read([index], first + start * stride, first + (stop - 1) * stride + 1)[0][::stride]


def with_sparse_channels(table: Table, clock: Clock, channels: Sequence[int]) -> Table | None:
    """The table on a slower grid, with the same columns, if a channel has a new value only in every k-th row."""
    if clock.slots is not None or table.for_channels is not None:
        return None
    heads = dict(zip(channels, table.read(channels, 0, min(table.row_count, _HEAD_ROWS)), strict=True))
    rhythms = {index: _rhythm(head) for index, head in heads.items()}
    for index, (first, stride) in rhythms.items():
        last = max(table.row_count - _HEAD_ROWS, 0) // stride * stride
        if stride > 1 and _rhythm(table.read([index], last, table.row_count)[0]) != (first, stride):
            return None  # A fault of the first rows, which their window will report.
    if all(stride == 1 for _, stride in rhythms.values()):
        return None
    waveforms = []
    for index, column in enumerate(table.columns):
        first, stride = rhythms.get(index, (0, 1))
        count = (table.row_count - first - 1) // stride + 1
        piece = Piece(
            clock.start_s + first / clock.fs, clock.fs / stride, count, partial(_every, table, index, first, stride)
        )
        waveforms.append(Waveform(column, [piece]))
    return on_grid(waveforms, clock.origin, table.left_out, table.notes, channels)


def _rhythm(head: np.ndarray) -> tuple[int, int]:
    """The first row with a new value, and the rows from one to the next. Those between are blank, or repeat it."""
    if len(first := set(head[:4].tolist())) == 4 and not math.isnan(sum(first)):  # Nearly every channel
        return 0, 1
    head = np.asarray(head, float)
    filled = np.flatnonzero(~np.isnan(head[1:]) & (head[1:] != head[:-1])) + 1
    if len(filled) < 16 or len(filled) > 0.51 * len(head):
        return 0, 1
    stride = int(np.gcd.reduce(np.diff(filled)))
    vibrates = len(filled) > 0.8 * len(head) / stride and 0.25 < np.mean(np.diff(head[filled]) > 0) < 0.75
    is_slower = stride <= SPARSEST and (vibrates or np.isnan(head).mean() > 0.4)
    return (int(filled[0]) % stride, stride) if is_slower else (0, 1)
