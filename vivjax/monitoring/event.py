"""Compare the windows just after an event with those just before, at matched conditions.

Both sides are residuals of one fit, so conditions cancel. The uncertainty is what the same comparison gives at each
moment of the baseline, when nothing happened: it includes whatever drifts.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import stdtrit

from vivjax.monitoring.alarms import SPANS_IN_BASELINE
from vivjax.monitoring.scatter import UNKNOWN, Means, Series, independent_count

CONFIDENCE, POWER = 0.95, 0.8


class Shifts(NamedTuple):
    """For each track of the series and then their weighted mean. NaN where either side has too few poles."""

    change: Float[np.ndarray, " track"]
    std: Float[np.ndarray, " track"]
    half_interval: Float[np.ndarray, " track"]
    smallest: Float[np.ndarray, " track"]  # The shift whose interval would leave out zero four times in five.
    before: Int[np.ndarray, " track"]
    after: Int[np.ndarray, " track"]


def compare(series: Series, before_stop: int, after_start: int, span: int) -> Shifts:
    """Compare up to `span` windows of the series that end at `before_stop` with as many that begin at `after_start`."""
    span = min(span, series.learn // SPANS_IN_BASELINE)
    sides = (before_stop - span, before_stop), (after_start, min(after_start + span, len(series.window)))
    actual = _difference(series.settled(*sides[0]), series.settled(*sides[1]))
    later = sides[1][1] - after_start
    moment = np.arange(span, series.learn - later + 1, max(span // 8, 1))
    placebo = _difference(series.means(moment - span, moment), series.means(moment, moment + later))

    seen = actual.variance[0] < UNKNOWN
    weight = seen / np.where(seen, actual.variance[0] + _slow(placebo) * actual.gain[0] ** 2, 1)
    mix = np.c_[np.eye(len(seen)), weight / max(weight.sum(), 1e-300)]
    actual, placebo = (Means(each.mean @ mix, _mixed(each.variance, mix), each.gain) for each in (actual, placebo))
    known = np.r_[seen, seen.any()]
    std = np.where(known, np.sqrt(actual.variance[0] + _slow(placebo) * actual.gain[0] ** 2), np.nan)
    dof = independent_count(placebo.mean / placebo.gain[:, None])
    half = stdtrit(dof, (1 + CONFIDENCE) / 2) * std
    counts = [(series.weight[start:stop] > 0).sum(axis=0) for start, stop in sides]
    change, smallest = np.where(known, actual.mean[0], np.nan), half + stdtrit(dof, POWER) * std
    return Shifts(change, std, half, smallest, *(np.r_[each, each.sum()] for each in counts))


def _difference(before: Means, after: Means) -> Means:
    variance = np.minimum(before.variance + after.variance, UNKNOWN)
    return Means((variance < UNKNOWN) * (after.mean - before.mean), variance, np.maximum(before.gain, after.gain))


def _mixed(variance: np.ndarray, mix: np.ndarray) -> np.ndarray:
    return np.where((variance >= UNKNOWN) @ (mix > 0), UNKNOWN, variance @ mix**2)


def _slow(placebo: Means) -> np.ndarray:
    """The variance that the comparisons show beyond their independent noise."""
    known = placebo.variance < UNKNOWN
    excess = known * (placebo.mean**2 - placebo.variance) / placebo.gain[:, None] ** 2
    return np.maximum(excess.sum(axis=0) / np.maximum(known.sum(axis=0), 1), 0)
