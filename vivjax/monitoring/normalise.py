"""Learn how each mode's frequency follows the conditions, and leave what they do not explain.

The model is additive: a broken line in each condition, so that frost or rated speed can put a kink in it, and two
harmonics in each bearing. How much it bends is chosen by holding out whole stretches of time, since neighbouring
windows share their errors.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from vivjax.monitoring.poles import relative_variance, robust_std

FOLDS = 8
PENALTIES = 10.0 ** np.arange(-4, 4)
LEAST_POLES = 24  # In the baseline, for a track to be watched.
LEAST_STD = 1e-5  # Keeps a table without noise from dividing by zero.
NEARBY = 0.05  # Of a condition's range. A value is familiar if the baseline had enough others this near it.


class Conditions(NamedTuple):
    values: Float[np.ndarray, "window condition"]
    is_bearing: Bool[np.ndarray, " condition"]  # In degrees.


class Normalised(NamedTuple):
    """NaN where a track has no pole, or cannot be judged."""

    expected: Float[np.ndarray, "window track"]
    residual: Float[np.ndarray, "window track"]  # In the baseline, from a fit that did not see that stretch.
    doubt: Float[np.ndarray, "window track"]  # The fit's own variance, where it is more than the baseline's usual.


def normalise(log_hz: np.ndarray, relative_std: np.ndarray, conditions: Conditions, learn: int) -> Normalised:
    """Fit each column of `log_hz[window, track]` on the first `learn` windows."""
    result = Normalised(*np.full((3, *log_hz.shape), np.nan))
    known = np.isfinite(conditions.values).all(axis=1)
    plain = conditions.values[:, ~conditions.is_bearing]
    for track in range(log_hz.shape[1]):
        rows = np.flatnonzero(known & np.isfinite(log_hz[:, track]))
        rows = rows[familiar(plain[rows], plain[rows[rows < learn]])]
        if (count := int(np.sum(rows < learn))) >= LEAST_POLES:
            basis, stiffness = _basis(conditions.values[rows], conditions.is_bearing, count)
            weight = 2 / (1 + stated_variance(relative_std[rows, track], count))
            fitted = _fit(basis, stiffness, log_hz[rows, track], weight[:count], plain[rows[:count]])
            for table, values in zip(result, fitted, strict=True):
                table[rows, track] = values
    return result


def stated_variance(relative_std: np.ndarray, count: int) -> np.ndarray:
    """Each pole's stated variance over the usual one of the first `count`."""
    stated = relative_std[:count][relative_std[:count] > 0]
    return relative_variance(relative_std, float(np.median(stated)) if len(stated) else np.nan)


def familiar(values: Float[np.ndarray, "window condition"], seen: np.ndarray) -> Bool[np.ndarray, " window"]:
    """Whether each condition is near enough of the values seen. A gap, as between two rotor speeds, is not."""
    inside = np.full(len(values), len(seen) > 0)
    for new, old in zip(values.T, np.sort(seen, axis=0).T, strict=True):
        if len(old):
            low, high = np.quantile(old, [0.005, 0.995])
            reach = max(max(NEARBY, 5 / len(old)) * (high - low), 0.005 * abs(high))
            near = np.searchsorted(old, new + reach, "right") - np.searchsorted(old, new - reach)
            inside &= near >= max(3, 0.001 * len(old))
    return inside


def _basis(values: np.ndarray, is_bearing: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The model's columns, and how hard each is held to zero."""
    columns, stiffness = [np.ones((len(values), 1))], [0.0]
    for value, bearing in zip(values.T, is_bearing, strict=True):
        low, high = np.quantile(value[:count], [0.005, 0.995])
        if bearing:
            angles = np.radians(value)[:, None] * [1, 2]
            columns += [np.cos(angles), np.sin(angles)]
            stiffness += [1e3] * 4
        elif high > low:
            scaled = (value - low) / (high - low)
            # Even knots find a kink in a rare state, and knots at quantiles one in a crowded range.
            knots = np.r_[np.arange(1, 16) / 16, np.quantile(scaled[:count], np.arange(1, 8) / 8).round(2)]
            knots = np.unique(knots[(knots > 0) & (knots < 1)])
            columns += [scaled[:, None], np.maximum(scaled[:, None] - knots, 0)]
            stiffness += [0.003] + [1.0] * len(knots)
    return np.hstack(columns), np.diag(stiffness)


def _fit(
    basis: np.ndarray, stiffness: np.ndarray, log_hz: np.ndarray, weight: np.ndarray, plain: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Normalised`. `weight` and `plain` cover the baseline's rows, which come first."""
    count = len(weight)
    level = np.median(log_hz[:count])
    rows, target = basis[:count], log_hz[:count] - level
    weight, std = _robust_weights(rows, stiffness, target, weight)
    folds = [slice(*ends) for ends in pairwise(np.linspace(0, count, FOLDS + 1).astype(int))]
    grams = np.array([(rows[fold].T * weight[fold]) @ rows[fold] for fold in folds])
    moments = np.array([(rows[fold].T * weight[fold]) @ target[fold] for fold in folds])
    errors = np.empty((count, len(PENALTIES)))
    for fold, gram, moment in zip(folds, grams.sum(0) - grams, moments.sum(0) - moments, strict=True):
        solutions = np.linalg.solve(gram + PENALTIES[:, None, None] * stiffness, moment[:, None])[..., 0]
        errors[fold] = target[fold, None] - rows[fold] @ solutions.T
        errors[fold][~familiar(plain[fold], np.delete(plain, fold, axis=0))] = np.nan
    best = int(np.nansum(np.sqrt(errors**2 + std**2), axis=0).argmin())
    inverse = np.linalg.inv(grams.sum(0) + PENALTIES[best] * stiffness)
    expected = level + basis @ (inverse @ moments.sum(0))
    variance = std**2 * np.einsum("wb,wb->w", basis @ inverse, basis)
    residual = np.r_[errors[:, best], (log_hz - expected)[count:]]
    return expected, residual, np.maximum(variance - 2 * variance[:count].mean(), 0)


def _robust_weights(
    rows: np.ndarray, stiffness: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, float]:
    """Huber's weights, so that a mislabelled pole cannot bend the fit; and the scatter of a pole of weight 1."""
    robust = weight
    for _ in range(3):
        solution = np.linalg.solve((rows.T * robust) @ rows + 1e-2 * stiffness, (rows.T * robust) @ target)
        error = np.abs(target - rows @ solution) * np.sqrt(weight)
        std = max(robust_std(error), LEAST_STD)
        robust = weight / np.maximum(error / (2 * std), 1)
    return robust, std
