"""Shapes in the nacelle's frame, where a turbine's modes stand still as it yaws."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float

from vivjax.monitoring.poles import Poles, paired_mac, unit_rows

CLEARLY_BETTER = 1.15  # Another frame must make shapes this much more alike before the stated one is doubted.
NAMED_LEAN = 0.5  # Three quarters of the energy along one axis.


class Level(NamedTuple):
    """Horizontal channels at one place, which point in at least two directions."""

    channels: tuple[int, ...]
    headings_deg: tuple[float, ...]  # Clockwise from north, or from the nacelle's heading if they turn with it.
    turning: bool


class Frame(NamedTuple):
    shape: Complex[np.ndarray, "pole channel"]
    axis: Float[np.ndarray, " channel"]  # 1 along the rotor's axis, -1 across it, 0 where that is not known.
    note: str = ""


def to_nacelle(shape: np.ndarray, levels: Sequence[Level], yaw_deg: Float[np.ndarray, " pole"]) -> Frame:
    """Replace each level's channels with the motion along and across the rotor's axis."""
    others = np.delete(shape, [channel for level in levels for channel in level.channels], axis=1)
    columns = []
    for level in levels:
        heading, yaw = np.radians(level.headings_deg), 0.0 if level.turning else np.radians(yaw_deg)
        north, east = np.linalg.pinv(np.c_[np.cos(heading), np.sin(heading)]) @ shape[:, level.channels].T
        columns += [north * np.cos(yaw) + east * np.sin(yaw), east * np.cos(yaw) - north * np.sin(yaw)]
    return Frame(np.column_stack([*columns, others]), np.r_[[1, -1] * len(levels), np.zeros(others.shape[1])])


def choose_frame(poles: Poles, levels: Sequence[Level], yaw_deg: Float[np.ndarray, " pole"], learn: int) -> Frame:
    """The nacelle's frame, unless the first `learn` windows show that shapes do not turn with the stated yaw."""
    early = poles.window < learn
    if np.isfinite(yaw_deg[early]).mean() < 0.5:
        return to_nacelle(poles.shape, [level for level in levels if level.turning], yaw_deg)
    stated = to_nacelle(poles.shape, levels, yaw_deg)
    rows = np.flatnonzero(early & np.isfinite(yaw_deg))
    rows = rows[np.argsort(poles.log_hz[rows], kind="stable")]
    unnamed = ", so no track is named fore-aft or side-side. Check the channels' headings in the site file."
    rivals = [
        (poles.shape, "Shapes do not turn with the yaw" + unnamed),
        (to_nacelle(poles.shape, levels, -yaw_deg).shape, "Shapes turn against the yaw" + unnamed),
    ]
    shape, note = max(rivals, key=lambda rival: _likeness(rival[0][rows]))
    if _likeness(shape[rows]) > CLEARLY_BETTER * _likeness(stated.shape[rows]) + 2 / np.sqrt(len(rows)):
        return Frame(shape, np.zeros(shape.shape[1]), note)
    return stated


def _likeness(shape: np.ndarray) -> float:
    """How alike neighbours in frequency are. They mostly come from different windows, at different yaws."""
    unit = unit_rows(shape)
    return float(np.sum(paired_mac(unit[1:], unit[:-1]) ** 4) / len(unit))


def direction(shape: Complex[np.ndarray, "pole channel"], axis: Float[np.ndarray, " channel"]) -> str:
    """What to call a track that has these shapes."""
    energy = (np.abs(unit_rows(shape)) ** 2).sum(0)
    horizontal = energy @ np.abs(axis)
    if horizontal <= 0.5 * energy.sum() or abs(energy @ axis) < NAMED_LEAN * horizontal:
        return "mode"
    return "fore-aft" if energy @ axis > 0 else "side-side"
