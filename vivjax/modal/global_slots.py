"""What the published design's slots read: their own fixed band, and the CSD at the place that they choose in it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float

from vivjax.arrays import AnyArray
from vivjax.modal.decoder import HIGHEST, unpack
from vivjax.modal.metrics import mac
from vivjax.modal.spectrum import Cells
from vivjax.modal.survey import Survey, product

Bands = tuple[tuple[float, float], ...]
FLANK = 6  # Cells this near belong to the same peak.


class Columns(NamedTuple):
    """The CSD at each slot: its column at the strongest channel, then the same of what that column leaves."""

    vectors: Complex[Array, "slot 2 channel"]  # Unit length.
    log_power: Float[Array, "slot 2"]


def in_band(bands_hz: Bands, frequency: Float[AnyArray, " place"], duration_s: AnyArray) -> Bool[Array, "slot place"]:
    """Whether each frequency, in bins, lies in each slot's band."""
    low, high = np.array(bands_hz).T[:, :, None] * duration_s
    return (frequency >= low) & (frequency <= high)


def band_features(allowed: Bool[Array, "slot cell"], prominence: Array) -> Float[Array, "slot cell 4"]:
    """A cell's place in the band, and how it compares with the band's highest peak: overall, below it and above it."""
    place = 2 * allowed.cumsum(1) / (allowed.sum(1, keepdims=True) + 1) - 1
    level = jnp.where(allowed, prominence, 0)
    below = jnp.pad(jax.lax.cummax(level, 1), ((0, 0), (FLANK, 0)))[:, :-FLANK]
    above = jnp.pad(jax.lax.cummax(level, 1, reverse=True), ((0, 0), (0, FLANK)))[:, FLANK:]
    return jnp.stack([place, level - level.max(1, keepdims=True), below, above], axis=-1)


def columns_at(cells: Cells, view: Survey, position: Float[Array, " slot"]) -> Columns:
    """Two steps of a pivoted Cholesky factorisation of the CSD round each position.

    The strongest channel is chosen after whitening: the tail of a loud low mode can outweigh a high mode's peak.
    """
    weight = jax.nn.softmax(-0.5 * (jnp.arange(len(cells.bins)) - position[:, None]) ** 2)
    colour, uncolour = view.colour[weight.argmax(1)], view.uncolour[weight.argmax(1)]
    pooled = jnp.einsum("sf,fij->sij", weight, cells.csd, precision=HIGHEST)
    rest = jax.vmap(unpack)(product(product(uncolour, pooled), uncolour.swapaxes(1, 2)))
    columns = []
    for _ in range(2):
        power = jnp.einsum("sii->si", rest).real
        column = jnp.take_along_axis(rest, power.argmax(1)[:, None, None], axis=2)[..., 0]
        columns.append(column * jax.lax.rsqrt(jnp.maximum(power.max(1, keepdims=True), 1e-3)))
        rest -= columns[-1][:, :, None] * columns[-1].conj()[:, None]
    vectors = product(jnp.stack(columns, axis=1), colour.swapaxes(1, 2))
    power = (vectors.real**2 + vectors.imag**2).sum(2) + 1e-20
    return Columns(vectors * jax.lax.rsqrt(power)[..., None], jnp.log(power))


def relations(bands_hz: Bands, position: Float[Array, " slot"], columns: Columns) -> Float[Array, "slot 5"]:
    """How each slot stands to the others of its band. One global state would know this of all its modes.

    The first feature is near 1 where a slot only repeats the leading column of a louder one.
    """
    siblings = np.array([[one == other for other in bands_hz] for one in bands_hz]) & ~np.eye(len(bands_hz), dtype=bool)
    alike, level = mac(columns.vectors[:, 0], columns.vectors[:, 0]), columns.log_power[:, 0]
    gap, rank = position[:, None] - position, jnp.argsort(jnp.argsort(-level))
    close = jnp.exp(-0.5 * (gap / FLANK) ** 2)
    pairs = jnp.stack([alike * close * (rank < rank[:, None]), alike * close, close, jnp.tanh(gap / FLANK)], axis=-1)
    second = (columns.log_power[:, 1:] - columns.log_power[:, :1]) / 5
    return jnp.concatenate([(pairs * siblings[..., None]).sum(1), second], axis=1)
