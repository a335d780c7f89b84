"""Ridge filters from a history to the whole horizon, tuned on held-out time.

A VAR sees every sensor, through the strongest orthogonal modes, and suits a long record. A stencil sees a sensor's
neighbours, and learns from all sensors at once, which suits a short one. A local stencil lets the near ones count
for more, as wave speed and sensor faults differ along the span. The filters apply to NumPy and JAX arrays alike.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Bool, Float

from vivjax.arrays import AnyArray
from vivjax.viv.examples import Fold, span_modes

Filter = dict[str, Any]  # "weights", and for a VAR "modes".
Inputs = Float[np.ndarray, "example sensor part"]
Targets = Float[np.ndarray, "example sensor horizon"]
Solver = Callable[[Any, np.ndarray], Filter]  # From a shape, and a ridge for each step.

RIDGES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # For data of unit variance.
RANKS, MOST_INPUTS = (4, 8, 12, 16, 24, 36), 1000
REACHES, LOCALITIES = (0, 2, 6, 12), (1.0, 1.5, 2.0)
LONG_LINE = 80  # Of more sensors, neighbours share a local filter.
MOST_STENCIL_ROWS, MOST_TRIAL_ROWS = 100_000, 20_000  # Examples times sensors, to fit a stencil to and to tune on.


class Tuned(NamedTuple):
    filter: Filter  # Fitted to all examples.
    held_out: Targets  # Each example's forecast by the filter that did not see its fold.


def apply(filter: Filter, inputs: Float[AnyArray, "example sensor part"]) -> Float[AnyArray, "example sensor horizon"]:
    weights, (count, sensors, _) = filter["weights"], inputs.shape
    if "modes" in filter:
        modal = (filter["modes"].T @ inputs).reshape(count, -1) @ weights.reshape(len(weights), -1)
        return filter["modes"] @ modal.reshape(count, *weights.shape[1:])
    reach = weights.shape[1] // 2
    padded = inputs.__array_namespace__().pad(inputs.swapaxes(0, 1), ((reach, reach), (0, 0), (0, 0)))
    total: Any = sum(padded[shift : shift + sensors] @ weights[:, shift] for shift in range(2 * reach + 1))
    return total.swapaxes(0, 1)


def tuned_var(
    inputs: Inputs, targets: Targets, live: Bool[np.ndarray, " sensor"], folds: Sequence[Fold], reduced: bool
) -> Tuned:
    """With `reduced`, the number of modes is tuned too."""
    modes = span_modes(inputs, live)[:, : MOST_INPUTS // inputs.shape[-1]]
    ranks = [rank for rank in RANKS if reduced and rank < modes.shape[1]] + [modes.shape[1]]
    return _tuned(
        lambda rows: var_solver(inputs[rows], targets[rows], modes), [lambda _: ranks], inputs, targets, live, folds
    )


def tuned_stencil(
    inputs: Inputs, targets: Targets, live: Bool[np.ndarray, " sensor"], folds: Sequence[Fold], local: bool
) -> Tuned:
    """With `local`, how much more the near sensors count is tuned too."""
    reaches = sorted({min(reach, len(live) - 1) for reach in REACHES})
    rounds: list[Callable[[Any], Sequence[Any]]] = [lambda _: [(reach, 0.0) for reach in reaches]]
    if local:
        rounds.append(lambda best: [(best[0], locality) for locality in LOCALITIES])
    return _tuned(
        lambda rows: _stencil_solver(inputs[rows], targets[rows], live, reaches[-1]),
        rounds,
        inputs,
        targets,
        live,
        folds,
    )


def _tuned(
    solver: Callable[[Any], Solver],
    rounds: Sequence[Callable[[Any], Sequence[Any]]],
    inputs: Inputs,
    targets: Targets,
    live: np.ndarray,
    folds: Sequence[Fold],
) -> Tuned:
    """Each round offers shapes, given the best so far. The first and last folds choose, and each step has its ridge."""
    trials = [
        (solver(fold.train), fold.held[:: 1 + len(fold.held) * len(live) // MOST_TRIAL_ROWS])
        for fold in (folds[0], folds[-1])
    ]

    def error(shape: Any, ridge: float) -> np.ndarray:
        ridges = np.full(targets.shape[-1], ridge)
        misses = [apply(solve(shape, ridges), inputs[held]) - targets[held] for solve, held in trials]
        return np.mean(np.concatenate(misses)[:, live] ** 2, axis=(0, 1)) + 1e-12

    errors: dict[Any, np.ndarray] = {}
    best = None
    for shapes in rounds:
        errors |= {shape: np.array([error(shape, ridge) for ridge in RIDGES]) for shape in shapes(best)}
        best = min(errors, key=lambda shape: np.log(errors[shape].min(0)).mean())
    ridges, held_out = np.array(RIDGES)[errors[best].argmin(0)], np.zeros(targets.shape, np.float32)
    trials.clear()
    for fold in folds:
        held_out[fold.held] = apply(solver(fold.train)(best, ridges), inputs[fold.held])
    return Tuned(solver(slice(None))(best, ridges), held_out * live[:, None])


def _solve(gram: np.ndarray, moments: Float[np.ndarray, "input ... horizon"], ridges: np.ndarray) -> np.ndarray:
    weights = np.empty(moments.shape, np.float32)
    for ridge in np.unique(ridges):
        factor = scipy.linalg.cho_factor(gram + ridge * np.eye(len(gram)), overwrite_a=True, check_finite=False)
        part = moments[..., ridges == ridge]
        solved = scipy.linalg.cho_solve(factor, part.reshape(len(part), -1), check_finite=False)
        weights[..., ridges == ridge] = solved.reshape(part.shape)
    return weights


def var_solver(inputs: Inputs, targets: Targets, modes: Float[np.ndarray, "sensor mode"]) -> Solver:
    count, parts = len(inputs), inputs.shape[-1]
    x, y = ((modes.T @ each).reshape(count, -1).astype(float) for each in (inputs, targets))
    gram, moments = x.T @ x / count, (x.T @ y / count).reshape(x.shape[1], modes.shape[1], -1)

    def solve(rank: int, ridges: np.ndarray) -> Filter:
        size = rank * parts
        return {"modes": modes[:, :rank], "weights": _solve(gram[:size, :size], moments[:size, :rank], ridges)}

    return solve


def _stencil_solver(inputs: Inputs, targets: Targets, live: np.ndarray, widest: int) -> Solver:
    stride = 1 + len(inputs) * len(live) // MOST_STENCIL_ROWS
    inputs, targets = inputs[::stride], targets[::stride]
    (count, sensors, parts), places = inputs.shape, np.flatnonzero(live)
    x = np.pad(inputs, ((0, 0), (widest, widest), (0, 0))).reshape(count, -1).astype(float)
    width = (2 * widest + 1) * parts
    band = np.zeros((x.shape[1], x.shape[1]), np.float32)
    for first in range(widest * parts, (widest + sensors) * parts, width):  # Only near sensors are ever paired.
        rows, columns = slice(first, first + width), slice(first, first + 2 * width)
        band[rows, columns] = x[:, rows].T @ x[:, columns] / count
        band[columns, rows] = band[rows, columns].T
    moments = np.stack([x[:, at * parts : at * parts + width].T @ targets[:, at] / count for at in places])

    @functools.lru_cache(1)  # Each shape is solved with several ridges in turn.
    def pooled(reach: int, locality: float) -> tuple[np.ndarray, np.ndarray, int]:
        first, size = (widest - reach) * parts, (2 * reach + 1) * parts
        stride = (1 if sensors <= LONG_LINE else 8) if locality else sensors
        shares = (1.0 + abs(np.arange(0, sensors, stride)[:, None] + (stride - 1) / 2 - places)) ** -locality
        shares = (shares / shares.sum(1, keepdims=True)).astype(np.float32)
        grams = np.stack([band[at : at + size, at : at + size] for at in first + places * parts])
        return np.tensordot(shares, grams, 1), np.tensordot(shares, moments[:, first : first + size], 1), stride

    def solve(shape: tuple[int, float], ridges: np.ndarray) -> Filter:
        grams, sums, stride = pooled(*shape)
        weights = np.stack([_solve(gram, each, ridges) for gram, each in zip(grams, sums, strict=True)])
        weights = weights.reshape(len(grams), 2 * shape[0] + 1, parts, -1)
        return {"weights": np.repeat(weights, stride, axis=0)[:sensors] if shape[1] else weights}

    return solve
