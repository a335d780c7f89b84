"""The derivatives of a band's whitened CSD, W dG W^H, by each parameter.

G is a sum of outer products, so a parameter of a resonance, a shape or a triangle changes it by u v^H + v u^H, and one
of a spectrum by a multiple of a term. Built in that form, the Jacobian costs a tenth of what automatic differentiation
of the whole decoder does. Each small map from parameters to a factor is still differentiated automatically.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Complex, Float

from vivjax.modal import band_model
from vivjax.modal.band_model import BACKGROUND_SCALE, Band, Decoded, Parameters
from vivjax.modal.decoder import outer, transfer, with_leakage

Rows = Float[Array, "parameter direction direction cell"]


def tangents(function: Callable[[Array], Array], at: Array, directions: np.ndarray | None = None) -> Array:
    """The derivatives along `directions`, on a new first axis; by default along each entry of `at`."""
    if directions is None:
        directions = np.eye(at.size, dtype=np.float32).reshape(at.size, *at.shape)
    return jax.vmap(lambda each: jax.jvp(function, (at,), (jnp.broadcast_to(each, at.shape),))[1])(directions)


def whitened_jacobian(
    parameters: Parameters,
    band: Band,
    active: Float[Array, " mode"],
    decoded: Decoded,
    whitener: Complex[Array, "direction direction cell"],
) -> list[Rows]:
    """Blocks of rows, in the order of the flattened `parameters`."""
    axes = whitener.swapaxes(0, 1)  # Each direction, whitened.

    def whiten(vectors: Complex[Array, "*batch direction #cell"]) -> Complex[Array, "*batch direction cell"]:
        return (vectors[..., None, :] * axes).sum(-3)

    loads, modes = decoded.loads, decoded.modes
    responses, background, shapes = map(whiten, (decoded.responses, decoded.background, modes.shapes[..., None]))
    forces = loads.to_modes.swapaxes(1, 2).conj()[..., None, None] * loads.spectra[:, None, None, None]
    # The cross-spectrum of the whitened response with each mode's force.
    cross = (responses[:, :, None] * forces).reshape(-1, *shapes.shape).sum(0)
    gain = transfer(band.frequency, with_leakage(modes))[:, None]
    stored_forces, stored_background = band_model.triangles_of(parameters.spatial, band)

    row, by_force = _by_triangle(stored_forces, responses)
    by_force *= active[row][:, None, None] * loads.spectra[:, None, None]
    scales_all_loads = (np.arange(len(by_force)) == 0)[:, None] & np.eye(len(active), dtype=bool).ravel()
    by_force = jnp.where(scales_all_loads[..., None, None], cross[row], by_force)
    direction, by_background = _by_triangle(stored_background, background)
    return [
        *(_pairs(shapes * change[:, None], cross) for change in _by_resonance(parameters, band)),
        *_by_spectra(parameters, band, responses, background),
        _pairs(whiten(_by_shape(parameters.spatial.shapes)[..., None]), (gain.conj() * cross)[:, None]),
        _pairs((shapes * gain)[row], by_force),
        _pairs(axes[:, None], responses[0] * loads.spectra[0]),
        _pairs(axes[direction], by_background * (BACKGROUND_SCALE**0.5 * decoded.background_spectra[:, None, None])),
    ]


def _pairs(left: Array, right: Array) -> Rows:
    both = outer(left, right) + outer(right, left)
    return both.reshape(-1, *both.shape[-3:])


def _by_resonance(parameters: Parameters, band: Band) -> Complex[Array, "2 mode cell"]:
    """Each mode's transfer function, by its own frequency and by its own damping."""

    def gain(values: Array) -> Array:
        spectral = parameters.spectral._replace(frequency=values[0], log_damping=values[1])
        return transfer(band.frequency, with_leakage(band_model.modes_of(parameters._replace(spectral=spectral), band)))

    return tangents(gain, jnp.stack(parameters.spectral[:2]), np.eye(2, dtype=np.float32)[:, :, None])


def _by_spectra(parameters: Parameters, band: Band, responses: Array, background: Array) -> tuple[Rows, Rows]:
    """An order's spectrum multiplies both its response and its background."""
    spectral = parameters.spectral
    loaded, behind = outer(responses, responses).sum(1), outer(background, background).sum(1)
    trends, unravel = ravel_pytree((spectral.slope, spectral.background_trend))

    def smooth(values: Array) -> Array:
        slope, trend = unravel(values)
        return band_model.spectra_of(spectral._replace(slope=slope, background_trend=trend), band)[:3]

    def orders(broadening: Array) -> Array:
        return band_model.spectra_of(spectral._replace(broadening=broadening), band)[3:]

    wind, falling, rising = tangents(smooth, trends).swapaxes(0, 1)[:, :, None, None]
    by_trend = wind * loaded[0] + falling * behind[0] + rising * behind[1]
    by_width = tangents(orders, spectral.broadening, np.eye(spectral.broadening.shape[1], dtype=np.float32))
    by_width = by_width.swapaxes(0, 1)[:, :, None, None] * (loaded[1:] + behind[2:])[:, None]
    return by_trend, by_width.reshape(-1, *by_trend.shape[1:])


def _by_shape(shapes: Float[Array, "2 mode direction"]) -> Complex[Array, "2 mode direction direction"]:
    """Each unit shape, by each of its own parameters."""
    size = shapes.shape[2]
    change = tangents(band_model.unit_length, shapes, np.eye(2 * size, dtype=np.float32).reshape(-1, 2, 1, size))
    return change.reshape(2, size, *change.shape[1:]).swapaxes(1, 2)


def _by_triangle(
    stored: Float[Array, "matrix size size"], columns: Complex[Array, "matrix size direction cell"]
) -> tuple[np.ndarray, Complex[Array, "matrix entry direction cell"]]:
    """The one row of a triangle that each stored entry changes, and the `columns` combined by that change."""
    size = stored.shape[1]
    change = tangents(band_model.triangle, stored, np.eye(size**2, dtype=np.float32).reshape(-1, size, size)).sum(2)
    combined = (change.swapaxes(0, 1).conj()[..., None, None] * columns[:, None]).sum(2)
    return np.maximum(*np.indices((size, size))).ravel(), combined
