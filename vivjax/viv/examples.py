"""Runs cut into histories and futures, and the folds in time that keep validation honest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.lib.stride_tricks import sliding_window_view

from vivjax.errors import InputError

Run = Float[np.ndarray, "time sensor"]
FOLDS = 5
FEWEST_EXAMPLES = 8  # To train on, in each fold.
MOST_EXAMPLES, MOST_NUMBERS = 12_000, 2e7  # Of a longer record, evenly spaced windows are taken.
MOST_COMPONENTS = 24  # Of a history.


class Fold(NamedTuple):
    train: Int[np.ndarray, " example"]
    held: Int[np.ndarray, " example"]


class Examples(NamedTuple):
    history: Float[np.ndarray, "example sensor history"]
    future: Float[np.ndarray, "example sensor horizon"]
    start: Int[np.ndarray, " example"]  # The first row of each, in the runs laid end to end.
    folds: list[Fold]  # The latest first.


def starts(runs: Sequence[Run], length: int) -> Int[np.ndarray, " example"]:
    """Where a window can start in the runs laid end to end, so that it spans neither two runs nor a gap."""
    ends = np.cumsum([len(run) for run in runs])
    found = [
        end - len(run) + np.flatnonzero(sliding_window_view(np.isfinite(run).all(1), length).all(1))
        for run, end in zip(runs, ends, strict=True)
        if len(run) >= length
    ]
    return np.concatenate([np.zeros(0, int), *found])


def windows(runs: Sequence[Run], start: np.ndarray, length: int) -> Float[np.ndarray, "example sensor time"]:
    return sliding_window_view(np.concatenate(runs), length, axis=0)[start]


def thinned(start: np.ndarray, numbers_each: int) -> np.ndarray:
    most = min(MOST_EXAMPLES, max(int(MOST_NUMBERS / numbers_each), 200))
    return start if len(start) <= most else start[np.linspace(0, len(start) - 1, most).astype(int)]


def _plan(runs: Sequence[Run], history: int, horizon: int) -> tuple[np.ndarray, list[Fold]]:
    length = history + horizon
    start = thinned(starts(runs, length), length * runs[0].shape[1])
    parts = np.array_split(np.arange(len(start)), FOLDS)[::-1]
    return start, [_fold(start, held, history, length) for held in parts if len(held)]


def enough(runs: Sequence[Run], history: int, horizon: int) -> bool:
    folds = _plan(runs, history, horizon)[1]
    return len(folds) == FOLDS and min(len(fold.train) for fold in folds) >= FEWEST_EXAMPLES


def check_enough(runs: Sequence[Run], history: int, horizon: int) -> None:
    if not enough(runs, history, horizon):
        raise InputError(
            f"{sum(map(len, runs))} rows are too few to train on with a history of {history} steps and a horizon of "
            f"{horizon}. Give at least {4 * (history + horizon) + 10} rows without a gap, or shorten those two."
        )


def cut(runs: Sequence[Run], history: int, horizon: int) -> Examples:
    check_enough(runs, history, horizon)
    start, folds = _plan(runs, history, horizon)
    both = windows(runs, start, history + horizon).astype(np.float32)
    return Examples(both[..., :history], both[..., history:], start, folds)


def _fold(start: np.ndarray, held: np.ndarray, history: int, length: int) -> Fold:
    """No window to train on may touch a row that a held-out window has to forecast."""
    clear = (start + length <= start[held[0]] + history) | (start >= start[held[-1]] + length)
    return Fold(np.flatnonzero(clear), held)


def time_basis(series: Float[np.ndarray, "... time"], most: int = MOST_COMPONENTS) -> Float[np.ndarray, "time part"]:
    """Orthonormal columns that shorten a long series, and keep its end more exactly than its start."""
    length = series.shape[-1]
    if length <= most:
        return np.eye(length, dtype=np.float32)
    weight = np.geomspace(0.03, 1, length)
    rows = series[:: max(len(series) // 500, 1)].reshape(-1, length) * weight
    vectors = np.linalg.eigh(rows.T @ rows)[1][:, -most:]
    return np.linalg.qr(weight[:, None] * vectors)[0].astype(np.float32)


def span_modes(
    history: Float[np.ndarray, "example sensor time"], live: Bool[np.ndarray, " sensor"]
) -> Float[np.ndarray, "sensor mode"]:
    """The proper orthogonal modes of the live sensors, strongest first."""
    frames = history[:, live, -1].astype(float)
    modes = np.zeros((len(live), live.sum()), np.float32)
    modes[live] = np.linalg.eigh(frames.T @ frames)[1][:, ::-1]
    return modes


def split(runs: Sequence[Run], history: int) -> tuple[list[Run], list[Run]]:
    """The last fifth of five or more runs, or else of each. A cut run lends the `history` rows before the cut."""
    if len(runs) >= 5:
        return list(runs[: -round(len(runs) / 5)]), list(runs[-round(len(runs) / 5) :])
    cuts = [(run, len(run) - max(round(len(run) / 5), 1)) for run in runs]
    return [run[:cut] for run, cut in cuts], [run[max(cut - history, 0) :] for run, cut in cuts]
