"""The modes that were identified, window after window, before anyone knows which is which."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float, Int

MAD_TO_STD = 1.4826


class Poles(NamedTuple):
    """Sorted by window. NaN stands for whatever a table does not give."""

    window: Int[np.ndarray, " pole"]  # Counted from 0, in order of time.
    log_hz: Float[np.ndarray, " pole"]
    relative_std: Float[np.ndarray, " pole"]
    log_damping: Float[np.ndarray, " pole"]
    shape: Complex[np.ndarray, "pole channel"]  # Of any length and phase. There may be no channels.
    on_order: Bool[np.ndarray, " pole"]  # Whether it lies on a main order of the rotor.

    def take(self, rows: np.ndarray) -> "Poles":
        return Poles(*(field[rows] for field in self))


class Grid(NamedTuple):
    """Poles by track, with NaN where a track has none."""

    log_hz: Float[np.ndarray, "window track"]
    relative_std: Float[np.ndarray, "window track"]
    log_damping: Float[np.ndarray, "window track"]


def to_grid(poles: Poles, label: Int[np.ndarray, " pole"], windows: int, tracks: int) -> Grid:
    poles, grid = poles.take(label >= 0), np.full((3, windows, tracks), np.nan)
    grid[:, poles.window, label[label >= 0]] = poles.log_hz, poles.relative_std, poles.log_damping
    return Grid(*grid)


def percent(log_ratio: np.ndarray | float) -> np.ndarray:
    return 100 * np.expm1(log_ratio)


def unit_rows(shape: Complex[np.ndarray, "pole channel"]) -> Complex[np.ndarray, "pole channel"]:
    """Shapes of unit length, with zero for a missing entry."""
    filled = np.where(np.isnan(shape), 0, shape)
    return filled / np.maximum(np.linalg.norm(filled, axis=1, keepdims=True), 1e-300)


def paired_mac(left: Complex[np.ndarray, "pole channel"], right: Complex[np.ndarray, "pole channel"]) -> np.ndarray:
    """The MAC of each unit shape with the one in the same row."""
    return np.abs(np.einsum("pc,pc->p", left.conj(), right)) ** 2


def robust_std(deviation: np.ndarray) -> float:
    """Of values that scatter round zero. NaN if there are none."""
    known = deviation[np.isfinite(deviation)]
    return MAD_TO_STD * float(np.median(np.abs(known))) if len(known) else np.nan


def relative_variance(std: np.ndarray, typical: np.ndarray | float) -> np.ndarray:
    """Each stated variance over the typical one. Only ratios are trusted, as tools differ in what they call a std."""
    return np.clip(np.nan_to_num((std / typical) ** 2, nan=1.0), 0.1, 10.0)


def trailing(values: np.ndarray, count: int, fill: float) -> np.ndarray:
    """For each entry, itself and the `count - 1` before it, as [entry, count]."""
    return np.lib.stride_tricks.sliding_window_view(np.r_[np.full(count, fill), values], count)[1:]
