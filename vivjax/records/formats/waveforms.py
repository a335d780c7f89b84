"""Channels that each have their own rate and start, put on one grid of samples without shifting their phase."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from vivjax.records import quality
from vivjax.records.columns import is_operating
from vivjax.records.table import Column, Table, listing

_SLOWEST_SHARE = 0.1  # Of the highest rate. Slower channels are weather and the like, not worth the band they cost.
_ON_GRID = 0.005  # Of a sample: under a degree of phase at the highest frequency.
# A Kaiser-windowed sinc that is flat up to 0.45 of the new rate, and lets aliases in only above that, 80 dB down.
_HALF_WIDTH, _KAISER_BETA = 26, 7.86
_PHASES = 4096


@dataclass(frozen=True)
class Piece:
    """Evenly spaced samples with no gap. `read(start, stop)` gives some of them."""

    start_s: float
    fs: float
    count: int
    read: Callable[[int, int], np.ndarray]

    @classmethod
    def of(cls, start_s: float, fs: float, values: np.ndarray) -> "Piece":
        return cls(start_s, fs, len(values), lambda start, stop: values[start:stop])

    @property
    def end_s(self) -> float:
        return self.start_s + (self.count - 1) / self.fs


@dataclass(frozen=True)
class Waveform:
    column: Column
    pieces: Sequence[Piece]

    @property
    def fs(self) -> float:
        return max(self.pieces, key=lambda piece: piece.count).fs

    @property
    def start_s(self) -> float:
        return min(piece.start_s for piece in self.pieces)


def aligned(
    waveforms: Sequence[Waveform], origin: pd.Timestamp | None, left_out: Sequence[str] = (), notes: Sequence[str] = ()
) -> Table:
    """The waveforms as one table. `origin` is what their times count from, where there is a calendar."""
    fastest = max(each.fs for each in [each for each in waveforms if not is_operating(each.column)] or waveforms)
    slow = [each for each in waveforms if each.fs <= _SLOWEST_SHARE * fastest and not is_operating(each.column)]
    kept = [each for each in waveforms if each not in slow]
    vibration = [index for index, each in enumerate(kept) if not is_operating(each.column)]
    left_out = (*left_out, *(each.column.name for each in slow))
    return on_grid(kept, origin, left_out, tuple(notes), vibration or range(len(kept)))


def on_grid(
    waveforms: Sequence[Waveform],
    origin: pd.Timestamp | None,
    left_out: tuple[str, ...],
    notes: tuple[str, ...],
    channels: Sequence[int],
) -> Table:
    """The grid has the lowest rate among `channels`, and runs from the first of their samples to the last."""
    chosen = [waveforms[index] for index in channels]
    anchor = min(chosen, key=lambda each: (round(math.log(each.fs), 6), each.start_s))
    fs, first_s = anchor.fs, min(each.start_s for each in chosen)
    start_s = anchor.start_s - math.floor((anchor.start_s - first_s) * fs + _ON_GRID) / fs
    count = math.floor((max(piece.end_s for each in chosen for piece in each.pieces) - start_s) * fs + _ON_GRID) + 1

    def read(indices: Sequence[int], start: int, stop: int) -> list[np.ndarray]:
        return [_sampled(waveforms[i], start_s + start / fs, fs, stop - start, i in channels) for i in indices]

    faster = [each.column.name for each in chosen if not math.isclose(each.fs, fs, rel_tol=1e-9)]
    between = [each.column.name for each in chosen if abs(math.remainder((each.start_s - start_s) * fs, 1)) > _ON_GRID]
    actions = [f"{listing(faster)}: resampled to the {fs:g} Hz of {anchor.column.name}"] if faster else []
    if between := [name for name in between if name not in faster]:
        actions.append(f"{listing(between)}: resampled to the instants of {anchor.column.name}")
    return Table(
        [each.column for each in waveforms],
        count,
        read,
        fs=fs,
        start=start_s if origin is None else origin + pd.Timedelta(microseconds=round(1e6 * start_s)),
        left_out=left_out,
        notes=(*notes, *actions),
        gaps=_gaps([piece for each in chosen for piece in each.pieces], start_s, fs),
        for_channels=partial(on_grid, waveforms, origin, left_out, notes),
    )


def _gaps(pieces: Sequence[Piece], start_s: float, fs: float) -> list[tuple[int, int]]:
    """The runs of the grid's samples that no piece reaches."""
    spans_s = np.array(sorted((piece.start_s, piece.end_s) for piece in pieces)) - start_s
    firsts = np.floor(np.maximum.accumulate(spans_s[:-1, 1]) * fs + _ON_GRID) + 1
    stops = np.ceil(spans_s[1:, 0] * fs - _ON_GRID)
    return [(int(first), int(stop)) for first, stop in zip(firsts, stops, strict=True) if first < stop]


def _sampled(waveform: Waveform, start_s: float, fs: float, count: int, is_vibration: bool) -> np.ndarray:
    """The waveform at `count` instants; NaN outside its pieces, and where pieces overlap with different values."""
    values, clashes = np.full(count, np.nan), np.zeros(count, bool)
    for piece in waveform.pieces:
        stride, offset = piece.fs / fs, (start_s - piece.start_s) * piece.fs
        reach = _ON_GRID if is_vibration else 0.999  # An operating value holds until the next one is due.
        first = max(math.ceil((-_ON_GRID - offset) / stride), 0)
        stop = min(math.floor((piece.count - 1 + reach - offset) / stride) + 1, count)
        if first < stop:
            new, old = _at(piece, offset + stride * np.arange(first, stop), stride, is_vibration), values[first:stop]
            clashes[first:stop] |= (old != new) & ~np.isnan(old)
            values[first:stop] = new
    values[clashes] = np.nan
    return values


def _at(piece: Piece, positions: np.ndarray, stride: float, is_vibration: bool) -> np.ndarray:
    """The piece at evenly spaced positions, which count its own samples."""
    first, last = round(positions[0]), round(positions[-1])
    if last - first + 1 == len(positions) and max(abs(positions[0] - first), abs(positions[-1] - last)) <= _ON_GRID:
        return piece.read(first, last + 1)
    if is_vibration:
        return _interpolated(piece, positions.clip(0, piece.count - 1), stride)
    held = np.floor(positions + _ON_GRID).astype(int).clip(0, piece.count - 1)  # Angles cannot be interpolated.
    return piece.read(int(held[0]), int(held[-1]) + 1)[held - held[0]]


def _interpolated(piece: Piece, positions: np.ndarray, stride: float) -> np.ndarray:
    kernel = _kernel(round(max(stride, 1.0), 6))
    half = kernel.shape[1] // 2
    first, stop = max(int(positions[0]) - half, 0), min(int(positions[-1]) + half + 1, piece.count)
    series = np.array(piece.read(first, stop), float)
    missing = quality.bridge(series)  # The filter would smear one bad value over its whole length.
    whole, phase = np.divmod(np.rint((positions - first) * _PHASES).astype(np.int64), _PHASES)
    frames = sliding_window_view(np.pad(series, half, mode="reflect"), kernel.shape[1])
    values = series[whole]
    for part in range(0, len(values), 1024):
        rows = slice(part, part + 1024)
        # Filtering differences from the middle sample leaves a dead or stuck channel exactly constant.
        values[rows] += np.einsum("ij,ij->i", frames[whole[rows]] - values[rows, None], kernel[phase[rows]])
    values[missing[whole]] = np.nan
    return values


@lru_cache(maxsize=8)
def _kernel(stride: float) -> np.ndarray:
    """Weights [phase, tap] for a position `phase / _PHASES` of a sample past the middle tap."""
    half = math.ceil(_HALF_WIDTH * stride)
    lag = np.arange(-half, half + 1) - np.arange(_PHASES)[:, None] / _PHASES
    weights = np.sinc(lag / stride) * np.i0(_KAISER_BETA * np.sqrt(1 - (lag / (half + 1)) ** 2))
    return weights / weights.sum(axis=1, keepdims=True)
