"""Which pole of a window belongs to which mode.

Each mode shows at most once in a window, and any pole may be a stray. A link joins a pole to a mode that it could be.
Its odds against being a stray are presence / (1 - presence) * density / the strays' intensity, where the density is a
product over frequency, shape and damping. Belief propagation then shares each window's poles among the modes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Int

from vivjax.monitoring.poles import Poles, relative_variance, unit_rows

REACH = 0.3  # A mode is followed from 0.74 to 1.35 times its learnt frequency.
GATE, TAIL_DOF = 6.0, 6.0  # In widths; and of the Student distribution of frequencies.
ODD_SHAPE = 5e-4  # The share of a mode's poles whose shape may be anything, as after a sensor's fault.
DAMPING_RANGE = 4.0  # Of the logarithm of strays' damping.


class Template(NamedTuple):
    """What one mode's poles look like."""

    centre: float
    width: float
    typical_std: float
    presence: float
    scatter: Complex[np.ndarray, "channel channel"]  # The mean outer product of its unit shapes.
    log_damping: float
    damping_width: float


class Strays(NamedTuple):
    """Their number in a window for each unit of log frequency."""

    log_hz: Float[np.ndarray, " bin"]
    intensity: Float[np.ndarray, " bin"]


class Links(NamedTuple):
    """Sorted by template, then by pole."""

    pole: Int[np.ndarray, " link"]
    template: Int[np.ndarray, " link"]
    slot: Int[np.ndarray, " link"]  # Equal for links to one mode in one window.
    shape_ratio: Float[np.ndarray, " link"]  # 1 where shapes say nothing, and at most 4.
    prior_odds: Float[np.ndarray, " link"]  # All but the density of the frequency.
    stretch: Float[np.ndarray, " link"]  # Of the template's width, by the pole's own uncertainty.

    def take(self, kept: np.ndarray) -> "Links":
        return Links(*(field[kept] for field in self))


def student(deviation: np.ndarray, width: np.ndarray | float) -> np.ndarray:
    """The density, cut off at the gate."""
    square = (deviation / width) ** 2
    return 0.3827 * (square < GATE**2) * (1 + square / TAIL_DOF) ** (-(TAIL_DOF + 1) / 2) / width


def shape_density(shape: Complex[np.ndarray, "pole channel"], scatter: np.ndarray) -> Float[np.ndarray, " pole"]:
    """The complex angular central Gaussian over the uniform: 1 / (det(S) (z^H S^-1 z)^d), blind to phase.

    It learns along which directions a shape wobbles, as those of a close pair do. Missing channels are left out.
    """
    known, unit, density = ~np.isnan(shape), unit_rows(shape), np.ones(len(shape))
    partial = ~known.all(axis=1)
    groups = [(~partial, np.ones(shape.shape[1], bool))]
    groups += [((known == used).all(axis=1), used) for used in np.unique(known[partial], axis=0)]
    for rows, used in groups:
        if used.sum() > 1:
            values, vectors = np.linalg.eigh(scatter[np.ix_(used, used)])
            distance = np.abs(unit[rows][:, used] @ vectors.conj()) ** 2 @ (1 / values)
            density[rows] = np.exp(-np.log(values).sum() - used.sum() * np.log(np.maximum(distance, 1e-3)))
    return density


def link(poles: Poles, templates: Sequence[Template], strays: Strays, widths: float = np.inf) -> Links:
    """Link each template to the poles within its reach, and within `widths` of its widths."""
    near = [np.flatnonzero(np.abs(poles.log_hz - each.centre) < min(REACH, widths * each.width)) for each in templates]
    pole, template = np.concatenate(near), np.repeat(np.arange(len(templates)), list(map(len, near)))
    table = {name: np.array(values)[template] for name, values in _numbers(templates).items()}
    density = np.concatenate(
        [shape_density(poles.shape[rows], each.scatter) for rows, each in zip(near, templates, strict=True)]
    )
    # A stray often has a mode's shape, since a hump in the load moves the structure. So shape alone never decides.
    shape_ratio = (density + ODD_SHAPE) / (0.5 + 0.25 * np.bincount(pole, density)[pole])
    damping = student(poles.log_damping[pole] - table["log_damping"], table["damping_width"])
    odds = table["presence"] / (1 - table["presence"]) / np.interp(poles.log_hz[pole], *strays)
    odds *= shape_ratio * np.nan_to_num(0.15 + 0.85 * DAMPING_RANGE * damping, nan=1.0)
    stretch = np.sqrt((1 + relative_variance(poles.relative_std[pole], table["typical_std"])) / 2)
    return Links(pole, template, poles.window[pole] * len(templates) + template, shape_ratio, odds, stretch)


def _numbers(templates: Sequence[Template]) -> dict[str, list[float]]:
    return {name: [getattr(each, name) for each in templates] for name in Template._fields if name != "scatter"}


def frequency_density(poles: Poles, templates: Sequence[Template], links: Links) -> Float[np.ndarray, " link"]:
    centre, width = np.array([(each.centre, each.width) for each in templates]).T[:, links.template]
    return student(poles.log_hz[links.pole] - centre, width * links.stretch)


def share(links: Links, odds: Float[np.ndarray, " link"], rounds: int = 12) -> Float[np.ndarray, " link"]:
    """Each link's probability, given that a pole has at most one mode and a mode at most one pole in a window."""
    claim = odds
    for _ in range(rounds):
        bid = odds / (1 + _of_others(links.pole, claim))
        claim = odds / (1 + _of_others(links.slot, bid))
    return claim / (1 + np.bincount(links.pole, claim)[links.pole])


def _of_others(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.maximum(np.bincount(group, values)[group] - values, 0)


def decide(links: Links, odds: Float[np.ndarray, " link"], pole_count: int) -> Int[np.ndarray, " pole"]:
    """The template of each pole, or -1. The likeliest links are taken first."""
    links, odds = links.take(odds > 1), odds[odds > 1]
    links = links.take(np.argsort(-share(links, odds), kind="stable"))
    label = np.full(pole_count, -1)
    while len(links.pole):
        taken = links.take(np.intersect1d(firsts(links.pole), firsts(links.slot), assume_unique=True))
        label[taken.pole] = taken.template
        links = links.take((label[links.pole] < 0) & ~np.isin(links.slot, taken.slot))
    return label


def firsts(group: np.ndarray) -> np.ndarray:
    """Where each value first stands, in the order of the values."""
    return np.unique(group, return_index=True)[1]
