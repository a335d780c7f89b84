"""Damping pooled over the windows of one operating state.

One window's estimate is log-normal, and its stated std grows with the estimate itself. Weighting by it would favour
low values, so logarithms are averaged without weights.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

from vivjax.monitoring.poles import robust_std

LEAST_POLES, BATCHES = 5, 16


class Pooled(NamedTuple):
    windows: int
    damping_ratio: float
    damping_low: float  # The ends of a 95% interval.
    damping_high: float
    single_window_scatter_pct: float


def pool(log_damping: Float[np.ndarray, " pole"]) -> Pooled | None:
    """Pool estimates that are in order of time.

    The interval comes from the means of consecutive batches, which carry any correlation between windows.
    """
    values = log_damping[np.isfinite(log_damping)]
    if len(values) < LEAST_POLES:
        return None
    centre = np.median(values)
    scatter = robust_std(values - centre)
    values = np.clip(values, centre - 3 * scatter, centre + 3 * scatter)
    batches = [batch.mean() for batch in np.array_split(values, min(BATCHES, len(values)))]
    half = stdtrit(len(batches) - 1, 0.975) * np.std(batches, ddof=1) / np.sqrt(len(batches))
    mean, low, high = np.exp(values.mean() + np.array([0, -half, half]))
    return Pooled(len(values), mean, low, high, 100 * scatter)
