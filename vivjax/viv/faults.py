"""Samples that no riser gave, told from their own row and the cycle before it."""

import numpy as np
import scipy.ndimage
from jaxtyping import Bool

from vivjax.viv.examples import Run

FEWEST_STEPS = 8
SPIKE, LEAP = 8.0, 4.0  # A spike is over both: times the RMS, and times the usual peak of the last cycle.
STUCK = 0.03  # Of the usual range in the last cycle.
FEWEST_TO_COMPARE = 3  # With fewer sensors, "usual" is the sensor's own.


def steps_of(period: float) -> int:
    return max(round(period), FEWEST_STEPS)


def faulty(values: Run, live: Bool[np.ndarray, " sensor"], period: float) -> Bool[np.ndarray, "time sensor"]:
    """Missing samples, spikes, and sensors that have stood still for a cycle. `values` have about unit RMS."""
    steps, missing = steps_of(period), ~np.isfinite(values)

    def highest(series: np.ndarray, before: float) -> np.ndarray:
        return scipy.ndimage.maximum_filter1d(series, steps, 0, mode="constant", cval=before, origin=(steps - 1) // 2)

    def usual(each: np.ndarray) -> np.ndarray:
        return np.median(each[:, live], axis=1, keepdims=True) if live.sum() >= FEWEST_TO_COMPARE else each

    # A cycle that lacks samples may have had any range.
    extent = np.minimum(sum(highest(np.where(missing, np.inf, each), np.inf) for each in (values, -values)), SPIKE)
    found, size = missing | (extent <= STUCK * usual(extent)), np.where(missing, 0, abs(values))
    if size.max(initial=0) > SPIKE:
        peak = highest(np.vstack([np.zeros_like(size[:1]), size[:-1]]), 0.0)
        found |= size > np.maximum(SPIKE, LEAP * usual(peak))
    return found
