"""Bending modes of an upright Euler-Bernoulli beam with a top mass and a flexible base.

Everything is without dimension: the length, and the base section's stiffness EI and mass per length m, are 1.
An angular frequency w here is w sqrt(EI / (m L^4)) in rad/s.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import linalg

ELEMENTS = 12

# Cubic Hermite elements of unit length, over (deflection, slope) at each end.
_STIFFNESS = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]])
_MASS = np.array([[156, 22, 54, -13], [22, 4, 13, -3], [54, 13, 156, -22], [-13, -3, -22, 4]]) / 420
_CUBIC = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [-3, -2, 3, -1], [2, 1, -2, 1]])


class Beam(NamedTuple):
    top_mass: float = 0.0  # Over m L.
    top_inertia: float = 0.0  # Over m L^3.
    taper: float = 1.0  # Diameter at the top over that at the base; the wall thins in proportion.
    rocking_stiffness: float = 1e9  # Of the base, over EI / L.
    sway_stiffness: float = 1e9  # Of the base, over EI / L^3.


class BeamModes(NamedTuple):
    angular_frequency: Float[np.ndarray, " mode"]
    deflection: Float[np.ndarray, "mode position"]
    slope: Float[np.ndarray, "mode position"]


def beam_modes(beam: Beam, positions: Float[np.ndarray, " position"], count: int = 2) -> BeamModes:
    """The lowest modes, at positions from 0 (the base) to 1 (the top)."""
    stiffness, mass = _assemble(beam)
    # Solving for 1 / w^2 keeps the lowest modes accurate however stiff the base is.
    flexibility, vectors = linalg.eigh(mass, stiffness, subset_by_index=(len(mass) - count, len(mass) - 1))
    element = np.minimum((positions * ELEMENTS).astype(int), ELEMENTS - 1)
    local = positions * ELEMENTS - element
    c0, c1, c2, c3 = np.einsum("cd,pdm->cmp", _CUBIC, vectors[2 * element[:, None] + np.arange(4), ::-1])
    return BeamModes(
        angular_frequency=flexibility[::-1] ** -0.5,
        deflection=c0 + local * (c1 + local * (c2 + local * c3)),
        slope=ELEMENTS * (c1 + local * (2 * c2 + 3 * local * c3)),
    )


def _assemble(beam: Beam) -> tuple[np.ndarray, np.ndarray]:
    """Stiffness and mass over each node's deflection and its slope times the element length."""
    stiffness, mass = np.zeros((2, 2 * ELEMENTS + 2, 2 * ELEMENTS + 2))
    for element in range(ELEMENTS):
        diameter = 1 + (beam.taper - 1) * (element + 0.5) / ELEMENTS
        block = np.s_[2 * element : 2 * element + 4]
        stiffness[block, block] += diameter**4 * ELEMENTS**3 * _STIFFNESS
        mass[block, block] += diameter**2 / ELEMENTS * _MASS
    stiffness[0, 0] += beam.sway_stiffness
    stiffness[1, 1] += beam.rocking_stiffness * ELEMENTS**2
    mass[-2, -2] += beam.top_mass
    mass[-1, -1] += beam.top_inertia * ELEMENTS**2
    return stiffness, mass
