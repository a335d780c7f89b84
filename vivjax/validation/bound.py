"""The Cramer-Rao bound: the least scatter of any unbiased estimate from one window."""

import numpy as np
from jaxtyping import Float
from scipy.optimize import brentq
from scipy.special import erf

REACH = 0.5  # The bins within this part of the frequency are counted, either side.


def cramer_rao(cycles: float, damping_ratio: float, snr_db: float) -> tuple[float, float]:
    """The relative standard deviations of frequency and damping, for one mode alone in white noise.

    Along the mode's shape, each Fourier bin is exponential with mean S = N (1 + h (2 zeta r)^2 / D), where r = f / f_n,
    D = (1 - r^2)^2 + (2 zeta r)^2, and h is the peak over the noise. The Fisher matrix sums the products of the
    derivatives of log S by the logs of f_n, zeta, h and N. Without noise the result tends to sqrt(zeta / (2 pi cycles))
    and 1 / sqrt(2 pi zeta cycles).
    """
    ratio, step = np.linspace(1 - REACH, 1 + REACH, 4001, retstep=True)
    damped = (2 * damping_ratio * ratio) ** 2
    denominator = (1 - ratio**2) ** 2 + damped
    own = 10 ** (snr_db / 10) * damped / denominator
    share = own / (1 + own)
    by_frequency = -2 * (1 - ratio**4) / denominator
    jacobian = np.array([share * by_frequency, share * 2 * (1 - damped / denominator), share, np.ones_like(share)])
    variance = np.diag(np.linalg.inv(jacobian @ jacobian.T * step * cycles))
    return float(np.sqrt(variance[0])), float(np.sqrt(variance[1]))


def median_error(std: Float[np.ndarray, " mode"]) -> float:
    """The median size of normal errors that have these standard deviations."""
    return float(brentq(lambda error: erf(error / std / np.sqrt(2)).mean() - 0.5, 0, std.max()))
