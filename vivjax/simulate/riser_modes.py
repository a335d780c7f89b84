"""The exact modes of a uniform tensioned beam, m y_tt + EI y_zzzz - T y_zz = 0, with pinned or clamped ends.

A mode is a wave of wavenumber k, with m omega^2 = EI k^4 + T k^2. A clamp adds a layer that dies away from
the end at the rate a = sqrt(k^2 + T / EI), and shifts the wave by the angle theta at which the slopes cancel:

    shape = sin(k z - theta) + sin(theta) (exp(-a z) + s exp(-a (L - z))) / (1 + s exp(-a L))
    k L = n pi + 2 theta,    tan(theta) = (k / a) (1 + s exp(-a L)) / (1 - s exp(-a L))

where s is 1 for odd n and -1 for even n. Pinned ends have theta = 0.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from vivjax.simulate.riser_settings import Riser

_ITERATIONS = 30  # Each shrinks the error in k at least fivefold.


class Modes(NamedTuple):
    frequency_hz: Float[np.ndarray, " mode"]  # In still water.
    wavenumber: Float[np.ndarray, " mode"]
    decay: Float[np.ndarray, " mode"]
    angle: Float[np.ndarray, " mode"]
    length_m: float


def natural_modes(riser: Riser, count: int) -> Modes:
    number = np.arange(1, count + 1)
    angle = np.zeros(count)
    for _ in range(_ITERATIONS):
        wavenumber = (number * np.pi + 2 * angle) / riser.length_m
        decay = np.sqrt(wavenumber**2 + riser.tension_n / riser.bending_n_m2)
        if riser.ends == "pinned":
            break
        far = _symmetry(count) * np.exp(-decay * riser.length_m)
        angle = np.arctan(wavenumber / decay * (1 + far) / (1 - far))
    omega = wavenumber * decay * np.sqrt(riser.bending_n_m2 / riser.total_mass_kg_m)
    return Modes(omega / (2 * np.pi), wavenumber, decay, angle, riser.length_m)


def shapes_at(
    modes: Modes, positions_m: Float[np.ndarray, " place"], curvature: bool = False
) -> Float[np.ndarray, "place mode"]:
    """The shapes, or their second derivatives along the span. The wave in each shape has an amplitude of 1."""
    z, sign = positions_m[:, None], _symmetry(len(modes.angle))
    wave = np.sin(modes.wavenumber * z - modes.angle)
    layer = np.exp(-modes.decay * z) + sign * np.exp(-modes.decay * (modes.length_m - z))
    layer *= np.sin(modes.angle) / (1 + sign * np.exp(-modes.decay * modes.length_m))
    return modes.decay**2 * layer - modes.wavenumber**2 * wave if curvature else wave + layer


def _symmetry(count: int) -> Float[np.ndarray, " mode"]:
    return (-1.0) ** np.arange(count)
