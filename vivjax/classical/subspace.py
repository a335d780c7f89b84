"""Stochastic subspace identification at fixed settings: from samples to the poles of each model order.

For x[t+1] = A x[t] + w and y[t] = C x[t] + v, the covariance H of the next block rows of samples with the last ones
is O G, where O = [C; C A; C A^2; ...]. An SVD of H gives O, and the shift between O's block rows gives A.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Float

from vivjax.classical.results import Poles

RIDGE = 1e-10  # Of the mean variance. It lets a record without noise be factored.


class Subspace(NamedTuple):
    singular_values: Float[np.ndarray, " state"]
    observability: Float[np.ndarray, "row state"]
    states: Float[np.ndarray, "row state"]  # O is H times this.


def correlations(later: np.ndarray, earlier: np.ndarray, lags: int) -> Float[np.ndarray, "lag later earlier"]:
    """Sums of later[t + lag] earlier[t]^T over all t, for each lag from 0."""
    return np.stack([later[lag:].T @ earlier[: len(earlier) - lag] for lag in range(lags)])


def _toeplitz(lagged: np.ndarray) -> Float[np.ndarray, "block block channel channel"]:
    lag = np.subtract.outer(*2 * [np.arange(len(lagged))])
    return np.concatenate([lagged, lagged[:0:-1].swapaxes(1, 2)])[lag]


def _covariance(samples: np.ndarray, rows: int, method: str, unbiased: bool) -> np.ndarray:
    """The covariance of 2 * rows successive samples: the past from the latest back, then the future."""
    count, size = len(samples), 2 * rows
    lagged = correlations(samples, samples, size)
    if method == "ssi-cov":
        blocks = _toeplitz(lagged / (count - unbiased * np.arange(size)[:, None, None]))
    else:
        # The product of the data's Hankel matrix with itself, without forming it: the sums over all time, less the
        # columns that hang over either end. Its Cholesky factor is the L of that matrix's LQ decomposition.
        padding = np.zeros((size - 1, samples.shape[1]))
        ends = np.concatenate([samples[1 - size :], padding, samples[: size - 1]])
        hanging = ends[np.add.outer(np.arange(2 * size - 2), np.arange(size))].reshape(2 * size - 2, -1)
        excess = (hanging.T @ hanging).reshape(size, -1, size, samples.shape[1]).swapaxes(1, 2)
        blocks = (_toeplitz(lagged) - excess) / (count - size + 1)
    order = np.r_[rows - 1 : -1 : -1, rows:size]
    return blocks[np.ix_(order, order)].swapaxes(1, 2).reshape(size * samples.shape[1], -1)


def _inverse_root(covariance: np.ndarray) -> np.ndarray:
    ridge = RIDGE * np.trace(covariance) / len(covariance) * np.eye(len(covariance))
    return scipy.linalg.lapack.dtrtri(np.linalg.cholesky(covariance + ridge), lower=1)[0]


def decompose(samples: np.ndarray, block_rows: int, method: str, canonical: bool) -> Subspace:
    """The SVD of the weighted H. With `canonical`, its singular values are correlations of past and future (CVA)."""
    covariance = _covariance(samples, block_rows, method, unbiased=not canonical)
    half = len(covariance) // 2
    hankel, identity = covariance[half:, :half], np.eye(half)
    past = _inverse_root(covariance[:half, :half]) if canonical or method == "ssi-data" else identity
    future = _inverse_root(covariance[half:, half:]) if canonical else identity
    weighted = future @ hankel @ past.T
    if canonical:  # Correlations span no range of sizes, so squaring them loses nothing, and is twice as fast.
        squares, right = np.linalg.eigh(weighted.T @ weighted)
        values, right = np.sqrt(np.maximum(squares[::-1], 0)), right[:, ::-1]
    else:
        _, values, right = np.linalg.svd(weighted)
        right = right.T
    states = past.T @ right
    return Subspace(values, hankel @ states, states)


def solve(observability: np.ndarray, block: int, output: np.ndarray, orders: Sequence[int], fs: float) -> Poles:
    """One of each conjugate pair of poles, at each order. `output` is C. One QR decomposition serves all orders."""
    observability = observability[:, : max(orders)]
    q, r = np.linalg.qr(observability[:-block])
    shifted, inverse = q.T @ observability[block:], scipy.linalg.lapack.dtrtri(r)[0]
    parts = []
    for order in orders:
        values, vectors = np.linalg.eig(inverse[:order, :order] @ shifted[:order, :order])
        upper = values.imag > 0
        parts.append((values[upper], (output[:, :order] @ vectors[:, upper]).T, np.full(upper.sum(), order)))
    discrete, shapes, order_of = map(np.concatenate, zip(*parts, strict=True))
    pole = fs * np.log(discrete.astype(complex))
    reason = np.full(len(pole), "", object)
    return Poles(np.abs(pole) / (2 * np.pi), -pole.real / np.abs(pole), shapes.astype(complex), order_of, reason)


def subspace_poles(
    samples: Float[np.ndarray, "time channel"],
    fs: float,
    block_rows: int,
    orders: Sequence[int],
    method: str = "ssi-cov",
    canonical: bool = False,
) -> Poles:
    """Textbook SSI of the samples as they are, with no pole judged: what other programs give at these settings."""
    channels = samples.shape[1]
    observability = decompose(samples, block_rows, method, canonical).observability
    return solve(observability, channels, observability[:channels], orders, fs)
