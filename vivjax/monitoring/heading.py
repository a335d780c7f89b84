"""The nacelle's heading, read from the shapes where nothing logs it.

Each shape's direction of motion gives the heading up to a right angle, since a pole may be either mode of a pair.
Frequency and damping tell the two apart only most of the time, so the right angle is settled by a vote of recent
windows.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Complex, Float

from vivjax.monitoring.discovery import discover
from vivjax.monitoring.nacelle import Level, to_nacelle
from vivjax.monitoring.poles import Poles
from vivjax.monitoring.tracking import follow

TURNING = 0.25  # How much better directions must agree between neighbouring windows than between any two.
LEAST_WINDOWS, VOTE_SPAN = 24, 72


def infer_yaw(poles: Poles, levels: Sequence[Level], learn: int) -> Float[np.ndarray, " pole"] | None:
    """Degrees from an arbitrary zero. None unless shapes turn together in the first `learn` windows."""
    levels = [level for level in levels if not level.turning]
    if not levels or learn < LEAST_WINDOWS:
        return None
    doubled, early = _doubled_direction(poles.shape, levels), poles.window < learn
    square = _by_window(poles.window[early], doubled[early] ** 2)
    neighbours = np.vdot(square[1:], square[:-1]).real / max(np.abs(square[1:] * square[:-1]).sum(), 1e-12)
    if neighbours - (np.abs(square.sum()) / max(np.abs(square).sum(), 1e-12)) ** 2 < TURNING + 1 / np.sqrt(learn):
        return None
    blind = poles._replace(shape=to_nacelle(poles.shape, levels, np.angle(doubled, deg=True) / 2).shape)
    label = follow(blind, discover(blind.take(early), learn), learn)
    if label.max() < 0:
        return None
    each = np.array([_by_window(poles.window, doubled * (label == mode)) for mode in range(label.max() + 1)])
    seen = np.flatnonzero(each.any(axis=0))
    coarse, square = _shared(each, learn)[seen], _shared(each**2, learn)[seen]
    square *= np.exp(-1j * np.angle(np.vdot(coarse[seen < learn] ** 2, square[seen < learn])))
    fine = np.unwrap(np.angle(square)) / 2
    votes = pd.Series((coarse * np.exp(-1j * fine)).real).ewm(span=VOTE_SPAN).mean()
    yaw_deg = np.degrees(fine + np.pi * (votes.to_numpy() < 0)) / 2
    return yaw_deg[np.maximum(np.searchsorted(seen, poles.window, "right") - 1, 0)]


def _shared(each: Complex[np.ndarray, "mode window"], learn: int) -> Complex[np.ndarray, " window"]:
    """The first principal component, in which a mode that does not turn with the others has no weight."""
    return np.linalg.eigh(each[:, :learn] @ each[:, :learn].conj().T)[1][:, -1].conj() @ each


def _doubled_direction(shape: np.ndarray, levels: Sequence[Level]) -> Complex[np.ndarray, " pole"]:
    """exp(2i * the bearing of the motion): shorter the less it keeps to one line, and zero where it is unknown."""
    horizontal = to_nacelle(shape, levels, np.zeros(len(shape))).shape[:, : 2 * len(levels)]
    horizontal = np.where(np.isnan(horizontal), 0, horizontal)
    north, east = horizontal[:, 0::2], horizontal[:, 1::2]
    doubled = (np.abs(north) ** 2 - np.abs(east) ** 2 + 2j * (north * east.conj()).real).sum(axis=1)
    return doubled / np.maximum((np.abs(horizontal) ** 2).sum(axis=1), 1e-300)


def _by_window(window: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(window, values.real) + 1j * np.bincount(window, values.imag)
