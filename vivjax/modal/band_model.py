"""The decoder's parameters for one band, and their priors.

A band holds one cluster of modes, projected on as many directions as it has room for modes, in coordinates where
the background is near the identity. Parameters are scaled so that a change of 1 is a large step for each.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from vivjax.arrays import AnyArray
from vivjax.modal.decoder import Loads, Modes, correlated_csd, responses, with_leakage
from vivjax.modal.rotor import BROADENING

TYPICAL_DAMPING = 0.015
# Standard deviations of the priors. They only decide where the window says little.
LOG_DAMPING_SPREAD = 1.3
IMAGINARY_SPREAD = 0.15  # Lightly damped structures have nearly real shapes.
OVERLAP_SPREAD = 0.2  # Of the cosine between the shapes of two close modes.
COHERENCE_SPREAD = 0.25  # Between the modal forces of the broadband load.
DIRECT_SPREAD = 0.12
ORDER_SPREAD = 1.5  # Of the log of an order's amplitude over the broadband load's.
ORDER_COHERENCE_SPREAD = 0.7
ORDER_DIRECT_SPREAD = 2.0
BROADENING_SPREAD = 1.5
USUAL_BROADENING = np.array([0, 0, -1, -1], np.float32)  # Log weights of an order's copies.
BACKGROUND_SCALE = 0.4
NOISE_FLOOR = 1e-3  # Added to the data and the model alike, so that noise-free records stay positive definite.


class Band(NamedTuple):
    """Everything that a fit reads. Frequencies are in bins; padding cells have no bins."""

    csd: Float[AnyArray, "direction direction cell"]
    bins: Float[AnyArray, " cell"]
    frequency: Float[AnyArray, " cell"]
    middle: Float[AnyArray, ""]
    half_span: Float[AnyArray, ""]
    step: Float[AnyArray, ""]  # The change of frequency that a parameter change of 1 makes.
    slope: Float[AnyArray, ""]  # The expected power of frequency in the load spectrum.
    metric: Float[AnyArray, "direction direction"]  # Inner product of two shapes over the channels.
    quiet: Float[AnyArray, " direction"]  # The log amplitude that the background is expected to have.
    combs: Float[AnyArray, "order width cell"]  # The rotor orders in the band; all zero for an empty place.


class Spectral(NamedTuple):
    """Parameters of the decoder's spectra."""

    frequency: Float[AnyArray, " mode"]
    log_damping: Float[AnyArray, " mode"]
    slope: Float[AnyArray, ""]
    background_trend: Float[AnyArray, "5"]
    broadening: Float[AnyArray, "order width"]  # Log weights of each order's copies.


class Spatial(NamedTuple):
    """Parameters of the decoder's matrices. Triangles are stored as in `triangle`."""

    shapes: Float[AnyArray, "2 mode direction"]  # Real and imaginary parts.
    forces: Float[AnyArray, "load mode mode"]
    direct: Float[AnyArray, "direction mode"]
    background: Float[AnyArray, "2+order direction direction"]


class Parameters(NamedTuple):
    spectral: Spectral
    spatial: Spatial


def blank(modes: int, directions: int, orders: int) -> Parameters:
    """Parameters for a band with nothing in it but background."""

    def zeros(*shape: int) -> Any:
        return np.zeros(shape, np.float32)

    shapes = zeros(2, modes, directions)
    shapes[0, :, 0] = 1
    spectral = Spectral(zeros(modes), zeros(modes), zeros(), zeros(5), zeros(orders, len(BROADENING)))
    return Parameters(
        spectral,
        Spatial(
            shapes, zeros(1 + orders, modes, modes), zeros(directions, modes), zeros(2 + orders, directions, directions)
        ),
    )


class Decoded(NamedTuple):
    """The decoder's arguments, its factors and its CSD, in the band's directions."""

    modes: Modes
    loads: Loads
    responses: Complex[Array, "load source direction cell"]
    background_spectra: Float[Array, "2+order cell"]
    background: Complex[Array, "2+order source direction 1"]  # The columns of each matrix's Cholesky factor.
    csd: Float[Array, "direction direction cell"]


def unit_length(shapes: Float[Array, "2 mode direction"]) -> Complex[Array, "mode direction"]:
    shapes = shapes / jnp.sqrt((shapes**2).sum((0, 2)))[:, None]
    return shapes[0] + 1j * shapes[1]


def modes_of(parameters: Parameters, band: Band) -> Modes:
    """The modes, with shapes in the band's directions."""
    spectral = parameters.spectral
    frequency = jnp.maximum(band.middle + band.step * spectral.frequency, 1.0)
    return Modes(frequency, TYPICAL_DAMPING * jnp.exp(spectral.log_damping), unit_length(parameters.spatial.shapes))


def triangle(stored: Array) -> Array:
    """A Cholesky factor: log row lengths on the diagonal, real parts below it and imaginary parts above."""
    size = stored.shape[-1]
    below = np.tri(size, k=-1, dtype=np.float32)
    real, imaginary = stored * below + np.eye(size, dtype=np.float32), stored.swapaxes(-1, -2) * below
    length = jnp.exp((stored * np.eye(size, dtype=np.float32)).sum(-1)) / jnp.sqrt((real**2 + imaginary**2).sum(-1))
    return real * length[..., None] + 1j * (imaginary * length[..., None])


def stored(matrices: np.ndarray) -> np.ndarray:
    """The parameters of background matrices."""
    factor = np.linalg.cholesky(matrices / BACKGROUND_SCALE)
    size = matrices.shape[1]
    below = factor / factor.diagonal(0, 1, 2)[:, :, None] - np.eye(size)
    below /= np.maximum(np.sqrt(np.vecdot(below, below).real)[:, :, None] / 3, 1)
    log_length = 0.5 * np.log(matrices.diagonal(0, 1, 2).real / BACKGROUND_SCALE)
    return (below.real + below.imag.swapaxes(1, 2) + log_length[:, None] * np.eye(size)).astype(np.float32)


def spectra_of(spectral: Spectral, band: Band) -> Float[Array, "3+order cell"]:
    """The spectra of the wind, of two smooth backgrounds, and of the orders.

    One background fades upwards and one downwards, like the tails of the modes to each side, under a common bend such
    as a filter's roll-off gives.
    """
    falling, rising, *curvature = spectral.background_trend
    log_ratio, position = jnp.log(band.frequency / band.middle), (band.frequency - band.middle) / band.half_span
    bend = position**2 * (curvature[0] + position * (curvature[1] + position * curvature[2]))
    tilt = (band.slope + 2 * spectral.slope) * log_ratio
    smooth = jnp.stack([tilt, bend - (0.7 + falling) * position, bend + (0.7 + rising) * position])
    combs = (jax.nn.softmax(spectral.broadening + USUAL_BROADENING)[:, :, None] * band.combs).sum(1)
    return jnp.concatenate([jnp.exp(smooth), combs * jnp.exp(band.slope * log_ratio)])


def triangles_of(spatial: Spatial, band: Band) -> tuple[Array, Array]:
    """The stored triangles of the forces and the backgrounds. An order's force on a mode is relative to the wind's."""
    forces, background = spatial.forces, spatial.background
    is_order = (np.arange(len(forces)) > 0)[:, None, None] * np.eye(forces.shape[1], dtype=np.float32)
    is_smooth = (np.arange(len(background)) < 2)[:, None, None]
    return forces + forces[0] * is_order, background + is_smooth * jnp.diag(band.quiet)


def decode(parameters: Parameters, band: Band, active: Float[Array, " mode"]) -> Decoded:
    """The active modes under all loads, and the backgrounds: two, and one for each order's path through other modes."""
    modes, spectra = modes_of(parameters, band), spectra_of(parameters.spectral, band)
    forces, background = triangles_of(parameters.spatial, band)
    is_wind = (np.arange(len(forces)) == 0)[:, None, None]
    loads = Loads(
        jnp.concatenate([spectra[:1], spectra[3:]]),
        triangle(forces) * active[:, None],
        is_wind * parameters.spatial.direct,
    )
    columns = responses(band.frequency, with_leakage(modes), loads)
    factors = BACKGROUND_SCALE**0.5 * triangle(background).swapaxes(1, 2)[..., None]
    floor = NOISE_FLOOR * np.eye(len(band.csd), dtype=np.float32)[:, :, None]
    csd = correlated_csd(columns, loads.spectra) + correlated_csd(factors, spectra[1:]) + floor
    return Decoded(modes, loads, columns, spectra[1:], factors, csd)


def prior_precision(parameters: Parameters, band: Band, active: Float[Array, " mode"]) -> Parameters:
    """1 / variance of each parameter's zero-mean Gaussian prior. Those of inactive modes are free and unused."""
    modes, directions = parameters.spatial.shapes.shape[1:]
    spectral = Spectral(
        active * (band.step / band.half_span) ** 2,
        active / LOG_DAMPING_SPREAD**2,
        jnp.array(1.0),
        jnp.array([0.5, 0.5, 11.0, 25.0, 25.0]),
        jnp.full_like(parameters.spectral.broadening, 1 / BROADENING_SPREAD**2),
    )
    orders = len(band.combs)
    forces = [np.where(np.eye(modes), 4, COHERENCE_SPREAD)] + orders * [
        np.where(np.eye(modes), ORDER_SPREAD, ORDER_COHERENCE_SPREAD)
    ]
    background = 2 * [1 - 0.3 * jnp.diag(band.quiet)] + orders * [
        np.full((directions, directions), ORDER_DIRECT_SPREAD)
    ]
    spatial = Spatial(
        jnp.array([0.0, 1 / IMAGINARY_SPREAD**2])[:, None, None] * active[:, None] * jnp.ones(directions),
        active[:, None] * active / np.array(forces) ** 2,
        jnp.full((directions, modes), 1 / DIRECT_SPREAD**2),
        1 / jnp.stack(background) ** 2,
    )
    return Parameters(spectral, spatial)


def shape_residuals(parameters: Parameters, band: Band, active: Float[Array, " mode"]) -> Float[Array, " residual"]:
    """The priors that tie parameters together, in standard deviations.

    Any mix of two modes of one frequency and damping is itself a mode, so the data cannot fix their shapes: take
    the pair that is closest to orthogonal.
    """
    real = parameters.spatial.shapes[0]
    gram = (real[:, None, :, None] * band.metric * real[None, :, None, :]).sum((2, 3))
    length = jnp.sqrt(jnp.diagonal(gram))
    first, second = np.triu_indices(len(real), 1)
    gap = jnp.diff(parameters.spectral.frequency[np.stack([first, second])], axis=0)[0] * band.step / band.middle
    close = jnp.exp(-0.5 * (jnp.asarray(gap) / 0.05) ** 2) * active[first] * active[second] * (len(band.csd) > 1)
    overlap = (gram / (length[:, None] * length))[first, second]
    gauge = 3 * ((parameters.spatial.shapes**2).sum((0, 2)) - 1)
    return jnp.concatenate([jax.lax.stop_gradient(close) * overlap / OVERLAP_SPREAD, gauge])
