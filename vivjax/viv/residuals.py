"""The covariance of what a forecast misses, over the span and the first steps ahead.

A short record cannot fix so many numbers. So the sample covariance is drawn towards one that depends only on the
offset between sensors, and is tapered with distance. Held-out likelihood says how much of each.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import scipy.linalg
from jaxtyping import Bool, Float

from vivjax.viv.examples import Fold

Misses = Float[np.ndarray, "example sensor step"]
Covariance = Float[np.ndarray, "sensor*step sensor*step"]

POOLINGS, REACHES = (0.0, 0.3, 0.7), (2.0, 6.0, np.inf)
FLOOR = 1e-3  # Added to the diagonal, as a share of it.


def colouring(misses: Misses, live: Bool[np.ndarray, " sensor"], folds: Sequence[Fold]) -> Covariance:
    """The symmetric square root of the covariance: it turns white noise into misses, and keeps each in its place."""
    size = np.sqrt(np.mean(misses**2, axis=(0, 2))) * live + ~live + 1e-9
    scaled, rows = misses * (live / size)[:, None], np.repeat(live, misses.shape[-1])
    parts, held = _covariances(scaled[folds[0].train], live), scaled[folds[0].held].reshape(-1, len(rows))[:, rows]

    def surprise(choice: tuple[float, float]) -> float:
        factor = np.linalg.cholesky(_blend(*parts, *choice)[np.ix_(rows, rows)])
        white = scipy.linalg.solve_triangular(factor, held[:: 1 + len(held) // 300].T, lower=True)
        return np.log(np.diag(factor)).sum() + 0.5 * np.mean(np.sum(white**2, axis=0))

    covariance = _blend(*_covariances(scaled, live), *min(itertools.product(POOLINGS, REACHES), key=surprise))
    values, vectors = np.linalg.eigh(covariance * np.outer(rows, rows) + np.diag(~rows))
    return (np.repeat(size, misses.shape[-1])[:, None] * (vectors * np.sqrt(values)) @ vectors.T).astype(np.float32)


def _covariances(misses: Misses, live: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sample covariance, and its mean over pairs of sensors at each offset. Both are [sensor, step] squared."""
    count, sensors, steps = misses.shape
    flat = misses.reshape(count, -1).astype(float)
    sample = (flat.T @ flat / count).reshape(sensors, steps, sensors, steps)
    sums = np.stack([np.trace(sample, offset, 0, 2) for offset in range(1 - sensors, sensors)])
    offsets = np.arange(sensors) - np.arange(sensors)[:, None]
    return sample, (sums / live.sum())[offsets + sensors - 1].swapaxes(1, 2)  # One divisor keeps it positive definite.


def _blend(sample: np.ndarray, pooled: np.ndarray, pooling: float, reach: float) -> Covariance:
    sensors, steps = sample.shape[:2]
    taper = np.exp(-0.5 * ((np.arange(sensors) - np.arange(sensors)[:, None]) / reach) ** 2)[:, None, :, None]
    blend = ((1 - pooling) * taper * sample + pooling * pooled).reshape(sensors * steps, -1)
    return blend + np.diag(FLOOR * np.diag(blend) + 1e-12)
