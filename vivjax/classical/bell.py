"""One resonance fitted to the periodogram of one modal coordinate. Frequencies are in bins.

With r = f / f_n, the expected periodogram is

    S = (known + background + height (2 zeta)^2 r^slope / ((1 - r^2)^2 + (2 zeta r)^2)) (1 + sum_j c_j comb_j),

and each raw bin is exponential with mean S. Nothing is smoothed or lag-windowed, which would inflate light damping.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg.lapack import dposv

LEAKAGE = 1 / (2 * np.pi)  # The half-width, in bins, that a window's own length adds to every peak.
SLOPE = 2.0  # Between displacement's 0 and acceleration's 4.
MOST_STEPS, TOLERANCE = 25, 0.03


class Bell(NamedTuple):
    frequency: float
    half_width: float  # Damping ratio times frequency.
    height: float
    slope: float = SLOPE

    def power(self, bins: np.ndarray) -> np.ndarray:
        ratio, twice_zeta = bins / self.frequency, 2 * (self.half_width + LEAKAGE) / self.frequency
        return self.height * twice_zeta**2 * ratio**self.slope / ((1 - ratio**2) ** 2 + (twice_zeta * ratio) ** 2)


class Slice(NamedTuple):
    """A periodogram round one peak, averaged over cells of `pooled` bins."""

    bins: Float[np.ndarray, " cell"]
    power: Float[np.ndarray, " cell"]
    known: Float[np.ndarray, " cell"]  # What other peaks put there.
    combs: Float[np.ndarray, "comb cell"]
    pooled: int


class Fitted(NamedTuple):
    bell: Bell
    cost: float  # Negative log likelihood, with the priors.
    lifts: Float[np.ndarray, "comb cell"]  # c_j comb_j
    background: Float[np.ndarray, " cell"]


def fit(data: Slice, start: Bell, *, resonance: bool = True, free: bool = False) -> Fitted:
    """Fit the levels and, if `free`, the frequency and width too. Without `resonance`, fit the rest alone."""
    scale = start.half_width + 1
    along = np.log(data.bins / start.frequency)
    floor = np.quantile(data.power, 0.25) + 1e-12
    # Frequency, log half-width, log height, slope; the background's log level and slope; log c_j.
    origin = np.r_[0, np.log(start.half_width + 0.02), np.log(start.height + 1e-12), start.slope]
    origin = np.r_[origin, np.log(floor), 0, np.zeros(len(data.combs))]
    precision = np.r_[0.02, 0.15, 0.01, 0.5, 0.05, 0.25, np.full(len(data.combs), 0.15)]
    moving = np.r_[free, free, resonance, resonance, np.ones(len(origin) - 4)]

    def evaluate(offset: np.ndarray) -> tuple[Fitted, np.ndarray, np.ndarray]:
        x = origin + offset
        bell = Bell(
            start.frequency * np.exp(x[0] * scale / start.frequency), np.exp(x[1]), resonance * np.exp(x[2]), x[3]
        )
        own, background, lifts = bell.power(data.bins), np.exp(x[4] + x[5] * along), np.exp(x[6:, None]) * data.combs
        plain, lift = data.known + background + own, 1 + lifts.sum(0)
        share, rest, ratio = own / plain, background / plain, data.power / (plain * lift)
        jacobian = np.zeros((len(x), len(ratio)))
        if free:
            jacobian[:2] = share * _sensitivities(bell, data.bins) * [[scale / start.frequency], [1]]
        jacobian[2], jacobian[3], jacobian[4], jacobian[5] = share, share * along, rest, rest * along
        jacobian[6:] = lifts / lift
        cost = data.pooled * (np.log(plain * lift) + ratio).sum() + 0.5 * precision @ offset**2
        return Fitted(bell, cost, lifts, background), jacobian, ratio

    offset = np.zeros(len(origin))
    (best, jacobian, ratio), damping = evaluate(offset), 0.3
    for _ in range(MOST_STEPS):
        gradient = (data.pooled * jacobian @ (ratio - 1) - precision * offset) * moving
        step = dposv(data.pooled * jacobian @ jacobian.T + np.diag(precision + damping), gradient)[1] * moving
        if step @ gradient < TOLERANCE:
            break
        step /= max(np.abs(step).max() / 1.5, 1)
        trial = evaluate(offset + step)
        if trial[0].cost < best.cost:
            (best, jacobian, ratio), offset, damping = trial, offset + step, damping / 3
        else:
            damping = 5 * damping + 1
    return best


def _sensitivities(bell: Bell, bins: np.ndarray) -> Float[np.ndarray, "2 cell"]:
    """Of the bell's log power to its log frequency and its log half-width."""
    square, width = (bins / bell.frequency) ** 2, bell.half_width + LEAKAGE
    damped = (2 * width / bell.frequency) ** 2 * square
    denominator = (1 - square) ** 2 + damped
    by_frequency = 4 * (damped - square * (1 - square)) / denominator - 2 - bell.slope
    return np.array([by_frequency, 2 * (1 - damped / denominator) * bell.half_width / width])
