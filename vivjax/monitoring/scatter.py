"""How the residuals of an unchanged structure scatter, from one window to the next and in the mean of many.

A residual is independent noise plus a slow part that tracks may share, as unmeasured weather is. Averaging removes the
first and not the second, so the mean over a span has the covariance diag(1 / sum of weights) + slow(span, gain).
The gain allows for a structure that scatters more when it is stiff, as a frozen one does.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.optimize import nnls

from vivjax.monitoring.normalise import LEAST_STD, Normalised, stated_variance
from vivjax.monitoring.poles import robust_std, trailing

CLIP, MEDIAN_POLES = 3.0, 9  # A residual counts for at most 3 standard deviations from the median of the last 9.
LEAST_POLES = 3  # Of a track in a span.
CALM_POWER = 8  # A gain of 1.3 leaves a window an eighth of its say in what is calm.
UNKNOWN = 1.0  # The variance of a mean of nothing: vast, beside any relative change.


class Means(NamedTuple):
    mean: Float[np.ndarray, "span track"]
    variance: Float[np.ndarray, "span track"]  # Of the independent noise and the fit.
    gain: Float[np.ndarray, " span"]

    def take(self, spans: np.ndarray) -> "Means":
        return Means(*(field[spans] for field in self))


class Series(NamedTuple):
    """The windows in which any track could be judged, and the tracks that can be watched."""

    window: np.ndarray
    track: np.ndarray
    learn: int  # How many of these windows are the baseline's.
    residual: Float[np.ndarray, "window track"]  # Zero where the weight is.
    weight: Float[np.ndarray, "window track"]
    totals: Float[np.ndarray, "quantity window track"]  # Running sums, from zero.

    def means(self, start: np.ndarray, stop: np.ndarray) -> Means:
        weight, moment, doubt, count, gain = self.totals[:, stop] - self.totals[:, start]
        weight = np.where(count >= LEAST_POLES, weight, np.inf)
        variance = np.where(count >= LEAST_POLES, (1 + doubt) / weight, UNKNOWN)
        return Means(moment / weight, variance, gain[:, 0] / np.maximum(stop - start, 1))

    def in_hindsight(self, start: int, stop: int) -> "Series":
        """One stretch, with outliers judged by the windows on both sides, so that a step stays where it was."""
        weight, residual = self.weight[start:stop], self.residual[start:stop]
        seen = pd.DataFrame(np.where(weight > 0, residual, np.nan))
        centre = seen.rolling(MEDIAN_POLES, center=True, min_periods=1).median().fillna(0).to_numpy()
        limit, totals = CLIP * np.where(weight > 0, weight, 1) ** -0.5, self.totals[:, start : stop + 1].copy()
        totals[1, 0], totals[1, 1:] = 0, (weight * np.clip(residual, centre - limit, centre + limit)).cumsum(axis=0)
        return Series(self.window[start:stop], self.track, 0, residual, weight, totals)

    def settled(self, start: int, stop: int) -> Means:
        """The mean of one span, with outliers judged by that span alone, so that the step into it is not clipped."""
        means = self.means(np.array([start]), np.array([stop]))
        for track in np.flatnonzero(means.variance[0] < UNKNOWN):
            rows = start + np.flatnonzero(self.weight[start:stop, track])
            values, weight = self.residual[rows, track], self.weight[rows, track]
            centre = np.median(values)
            limit = CLIP * np.maximum(weight**-0.5, robust_std(values - centre))
            means.mean[0, track] = np.average(np.clip(values, centre - limit, centre + limit), weights=weight)
        return means


def prepare(log_hz: np.ndarray, relative_std: np.ndarray, fit: Normalised, learn: int) -> Series:
    track = np.flatnonzero(np.isfinite(fit.residual[:learn]).sum(axis=0) >= 2 * MEDIAN_POLES)
    window = np.flatnonzero(np.isfinite(fit.residual[:, track]).any(axis=1))
    log_hz, relative_std, residual, doubt = (
        each[np.ix_(window, track)] for each in (log_hz, relative_std, fit.residual, fit.doubt)
    )
    learn = int(np.sum(window < learn))
    gain = _gain(log_hz, residual, learn)
    clipped, weight = np.zeros((2, *residual.shape))
    for column in range(len(track)):
        rows = np.flatnonzero(np.isfinite(residual[:, column]))
        count = int(np.sum(rows < learn))
        stated = stated_variance(relative_std[rows, column], count)
        steps = np.diff(np.unique(log_hz[rows[:count], column]))  # Rounded frequencies may seem to have no noise.
        least = max(steps.min() / 2 if len(steps) else 0, LEAST_STD)
        residual[:, column] -= _calm_level(residual[rows[:count], column], gain[rows[:count]])
        clipped[rows, column], weight[rows, column] = _weighed(residual[rows, column], stated, count, least)
    gain = np.broadcast_to(gain[:, None], weight.shape)
    terms = np.array([weight, weight * clipped, weight * np.nan_to_num(doubt), weight > 0, gain])
    totals = np.pad(terms.cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
    return Series(window, track, learn, np.nan_to_num(residual), weight, totals)


def _calm_level(residual: np.ndarray, gain: np.ndarray) -> float:
    """The level where the gain is low, from which changes are measured. Frost would pull a plain mean up."""
    centre = np.median(residual)
    limit = CLIP * robust_std(residual - centre)
    return float(np.average(np.clip(residual, centre - limit, centre + limit), weights=gain**-CALM_POWER))


def _weighed(residual: np.ndarray, stated: np.ndarray, count: int, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Residuals with outliers clipped, and the inverse of their noise's variance.

    The noise is read from steps between neighbours, as a + b * the stated variance: so far as it proves true.
    """
    step = np.diff(residual[:count]) / np.sqrt(2)
    square = np.minimum(step**2, (4 * max(robust_std(step), least)) ** 2)
    between = (stated[1:count] + stated[: count - 1]) / 2
    floor, slope = nnls(np.c_[np.ones(count - 1), between] / (1 + between[:, None]), square / (1 + between))[0]
    variance = np.maximum(floor + slope * stated, max(0.25 * square.mean(), least**2))
    centre, limit = np.median(trailing(residual, MEDIAN_POLES, 0.0), axis=1), CLIP * np.sqrt(variance)
    return np.clip(residual, centre - limit, centre + limit), 1 / variance


def _gain(log_hz: np.ndarray, residual: np.ndarray, learn: int) -> Float[np.ndarray, " window"]:
    """How much more than usual the residuals' level wanders, as a rising function of how stiff the structure is."""
    if learn < 400:
        return np.ones(len(log_hz))
    stiffness = _level(log_hz - np.nanmedian(log_hz[:learn], axis=0), learn).mean(axis=1)
    tenths = np.array_split(np.argsort(stiffness[:learn], kind="stable"), 10)
    level = _level(residual, learn)[:learn]
    calm = level[np.concatenate(tenths[:6])]
    square = (((level - calm.mean(axis=0)) / np.maximum(calm.std(axis=0), 0.1)) ** 2).mean(axis=1)
    centres, squares = (np.array([each[rows].mean() for rows in tenths]) for each in (stiffness, square))
    ratio = np.r_[np.ones(6), squares[6:] / max(squares[:6].mean(), 1e-12)]
    return np.interp(stiffness, centres, np.sqrt(np.maximum.accumulate(ratio)))


def _level(values: np.ndarray, learn: int) -> np.ndarray:
    """Each track's recent median, in units of its usual size."""
    level = pd.DataFrame(values).rolling(MEDIAN_POLES, min_periods=1).median().ffill().fillna(0).to_numpy()
    return level / np.maximum([robust_std(column) for column in level[:learn].T], LEAST_STD)


def slow_covariance(means: Means) -> Float[np.ndarray, "2 track track"]:
    """What the means of spans show beyond their independent noise: at a gain of 1, and for each unit of gain^2 more."""
    known = (means.variance < UNKNOWN).astype(float)
    stiff = means.gain**2 - 1

    def excess(weight: np.ndarray) -> np.ndarray:
        products = (means.mean.T * weight) @ means.mean - np.diag(weight @ (known * means.variance))
        return products / np.maximum((known.T * weight) @ known, 1e-12)

    calm, weight = _positive(excess(means.gain**-CALM_POWER)), stiff / means.gain**4
    if not weight.any():
        return np.array([calm, calm])
    return np.array([calm, _positive(excess(weight) - calm) / max(np.average(stiff, weights=weight), 1)])


def _positive(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 0)) @ vectors.T


def covariance(means: Means, slow: np.ndarray) -> Float[np.ndarray, "span track track"]:
    stiff = means.gain[:, None, None] ** 2 - 1
    return means.variance[:, :, None] * np.eye(slow.shape[1]) + slow[0] + stiff * slow[1]


def independent_count(values: Float[np.ndarray, "time series"]) -> Float[np.ndarray, " series"]:
    """The degrees of freedom of each series' mean square: its length over the sum of its squared autocorrelations."""
    count = len(values)
    products = np.fft.irfft(np.abs(np.fft.rfft(values, 2 * count, axis=0)) ** 2, axis=0)[: count // 4 + 1]
    correlation = products[1:] / np.maximum(products[0], 1e-300)
    leading = np.minimum.accumulate(correlation > 0, axis=0)  # Beyond its first zero it is mostly noise.
    return np.maximum(count / (1 + 2 * (leading * correlation**2).sum(axis=0)), 3.0)
