"""Frequencies that recur from window to window. A family is not a confirmed mode, and a close pair is one family."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

REACH = 0.05  # A family takes the frequencies within this part of its own.
FLAT = 0.3  # The most that log frequency may change with log rotor speed. An order changes by 1.
FEWEST_TURNING = 5
Frequencies = Sequence[Float[np.ndarray, " mode"]]  # Of each window.


def find_families(windows: Frequencies, least_share: float) -> Float[np.ndarray, " family"]:
    """Rising frequencies that recur in `least_share` of the windows, and in two at least. The commonest claim first."""
    window = np.repeat(np.arange(len(windows)), [len(each) for each in windows])
    level, found = np.log(np.concatenate([np.zeros(0), *windows])), []
    while len(level):
        grid = np.arange(level.min(), level.max() + REACH, REACH / 10)
        centre = grid[np.maximum(1 - ((level - grid[:, None]) / REACH) ** 2, 0).sum(1).argmax()]
        centre = np.median(level[np.abs(level - centre) < REACH])
        if len(np.unique(window[np.abs(level - centre) < REACH])) >= max(least_share * len(windows), 2):
            found.append(centre)
        free = np.abs(level - centre) >= 1.5 * REACH  # A family's own tails must not found another.
        window, level = window[free], level[free]
    return np.exp(np.sort(found))


def family_of(
    frequency: Float[np.ndarray, " mode"], families: Float[np.ndarray, " family"]
) -> Int[np.ndarray, " mode"]:
    """The nearest family within reach, or -1."""
    distance = np.abs(np.log(frequency[:, None] / families))
    return np.c_[np.full(len(frequency), REACH), distance].argmin(1) - 1


def members(windows: Frequencies, families: Float[np.ndarray, " family"]) -> Float[np.ndarray, "window family"]:
    """The mean frequency of each family's modes in each window; NaN where it has none."""
    table = np.full((len(windows), len(families)), np.nan)
    for row, frequency in zip(table, windows, strict=True):
        family = family_of(frequency, families)
        for index in np.unique(family[family >= 0]):
            row[index] = frequency[family == index].mean()
    return table


class Trend(NamedTuple):
    """The slope of log frequency on log rotor speed, with its 95% interval."""

    slope: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if np.isnan(self.slope):
            return "too few turning windows"
        if self.low > FLAT:
            return "follows the rotor"
        return "flat" if max(-self.low, self.high) < FLAT else "undecided"


def trend(frequency: Float[np.ndarray, " window"], rpm: Float[np.ndarray, " window"]) -> Trend:
    """By Theil and Sen's median of slopes, which stray poles do not move."""
    from scipy.stats import theilslopes

    used = np.isfinite(frequency) & (rpm > 0)
    if len(np.unique(rpm[used])) < FEWEST_TURNING:
        return Trend(np.nan, np.nan, np.nan)
    fitted = theilslopes(np.log(frequency[used]), np.log(rpm[used]))
    return Trend(fitted.slope, fitted.low_slope, fitted.high_slope)


def share_pct(hits: np.ndarray) -> float:
    """The percentage that is true; NaN of nothing."""
    return 100 * float(hits.mean()) if hits.size else np.nan


def allocation(
    present: Sequence[np.ndarray] | np.ndarray, windows: Frequencies, families: Float[np.ndarray, " family"], slots: int
) -> dict[str, float]:
    """How a method's modes in one band serve the families that are `present` [window, family] there.

    A window is roomy if `slots` could hold all its families, so that a miss there is a fault of allocation.
    """
    present, served = np.asarray(present, bool), np.isfinite(members(windows, families))
    roomy = (present.sum(1) <= slots)[:, None]
    each_family = [share_pct(served[mask, index]) for index, mask in enumerate(present.T) if mask.any()]
    return {
        "served_roomy_pct": share_pct(served[present & roomy]),
        "served_crowded_pct": share_pct(served[present & ~roomy]),
        "worst_family_pct": min(each_family, default=np.nan),
        "on_absent_family_pct": share_pct(served[~present]),
        "strays_per_window": float(np.mean([(family_of(each, families) < 0).sum() for each in windows])),
    }
