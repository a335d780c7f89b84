"""Modes of a three-bladed turbine from linear models at several azimuths: the multi-blade coordinate transform."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float


class Snapshot(NamedTuple):
    """x' = A x and y = C x at one azimuth. Blade states turn with the rotor; the outputs do not."""

    azimuth_rad: float
    speed_rad_s: float
    a: Float[np.ndarray, "state state"]
    c: Float[np.ndarray, "output state"]


class Modes(NamedTuple):
    """The oscillating modes, in order of rising frequency."""

    frequency_hz: Float[np.ndarray, " mode"]  # Undamped, as seen from the ground.
    damping_ratio: Float[np.ndarray, " mode"]
    vectors: Complex[np.ndarray, "mode state"]
    shapes: Complex[np.ndarray, "mode output"]
    participation: Float[np.ndarray, "mode state"]  # Each row sums to 1, whatever the states' units.


def to_fixed_frame(snapshot: Snapshot, triplets: Sequence[Sequence[int]]) -> tuple[np.ndarray, np.ndarray]:
    """A and C with each triplet (one state on blades 1, 2, 3) replaced by its collective, cosine and sine parts.

    With x = T z and x_b = z_0 + z_c cos(psi_b) + z_s sin(psi_b), A becomes T^-1 (A T - dT/dt) and C becomes C T.
    Velocities are transformed like displacements. The usual second-order form differs from this by a constant change
    of basis, so it has the same eigenvalues and shapes.
    """
    azimuth = snapshot.azimuth_rad + 2 * np.pi / 3 * np.arange(3)
    transform, slope = np.eye(len(snapshot.a)), np.zeros_like(snapshot.a)
    for triplet in triplets:
        block = np.ix_(triplet, triplet)
        transform[block] = np.column_stack([np.ones(3), np.cos(azimuth), np.sin(azimuth)])
        slope[block] = np.column_stack([np.zeros(3), -np.sin(azimuth), np.cos(azimuth)])
    return np.linalg.solve(transform, snapshot.a @ transform - snapshot.speed_rad_s * slope), snapshot.c @ transform


def modes_of(snapshots: Sequence[Snapshot], triplets: Sequence[Sequence[int]]) -> Modes:
    """Average over azimuth what gravity and shear leave periodic, and solve the eigenproblem."""
    fixed = [to_fixed_frame(snapshot, triplets) for snapshot in snapshots]
    a, c = (np.mean(matrices, axis=0) for matrices in zip(*fixed, strict=True))
    poles, right = np.linalg.eig(a)
    kept = [index for index in np.argsort(np.abs(poles)) if poles[index].imag > 0]
    participation = np.abs(right.T * np.linalg.pinv(right))[kept]
    poles, vectors = poles[kept], right.T[kept]
    return Modes(
        frequency_hz=np.abs(poles) / (2 * np.pi),
        damping_ratio=-poles.real / np.abs(poles),
        vectors=vectors,
        shapes=vectors @ c.T,
        participation=participation / participation.sum(axis=1, keepdims=True),
    )


def whirl(modes: Modes, mode: int, triplet: Sequence[int]) -> str:
    """How a blade state moves in a mode: `collective`, or round the rotor `forward` or `backward`."""
    collective, cosine, sine = modes.vectors[mode, list(triplet)]
    if abs(collective) ** 2 > (abs(cosine) ** 2 + abs(sine) ** 2) / 2:
        return "collective"
    return "forward" if (sine * cosine.conjugate()).imag < 0 else "backward"
