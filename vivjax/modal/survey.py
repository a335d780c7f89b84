"""What stands out from the background: the fixed first stage that the network and plain peak picking share.

The CSD is whitened by a smooth full-rank background, so that noise becomes the identity whatever its colour,
correlation or units, and a mode becomes a rank-one excess. Nothing here depends on absolute frequency, amplitude or
the order of the channels, which is what carries a network from simulated to measured records.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vivjax.modal.batching import eigh
from vivjax.modal.decoder import HIGHEST
from vivjax.modal.spectrum import Cells

SCALES = (0.8, 2.2, 6.0)  # Smoothing widths in cells: about 0.5, 1.5 and 5% damping.
BLOCK = 16  # The background is estimated once in this many cells.
LEVEL_WIDTH, BACKGROUND_WIDTH = 14.0, 18.0  # In cells.
MOST_CHANNELS_SEEN = 24  # In training the shipped weights.
TRUSTED_BINS = 40.0  # More bins in a cell count as this many: beyond it, the background's own error dominates.


class Survey(NamedTuple):
    white: Float[Array, "cell channel channel"]  # The real part of the whitened CSD.
    colour: Float[Array, "cell channel channel"]  # Takes a whitened shape back to the channels.
    uncolour: Float[Array, "cell channel channel"]  # Its inverse, nearly.
    evidence: Float[Array, "cell scale"]  # Height of the strongest excess over what noise gives; near 1 for noise.
    features: Float[Array, "cell feature"]
    channel_features: Float[Array, "channel cell feature"]


def gaussian_rows(centres: np.ndarray, size: int, width: float) -> Float[np.ndarray, "row cell"]:
    """Unnormalised Gaussian weights over `size` cells."""
    return np.exp(-0.5 * np.minimum(((np.arange(size) - centres[:, None]) / width) ** 2, 100)).astype(np.float32)


def smooth(values: Float[Array, "cell ..."], width: float) -> Float[Array, "cell ..."]:
    """Gaussian-weighted sums along the cells, with a centre weight of 1."""
    size, reach = len(values), int(np.ceil(2.5 * width))
    span = -(-(BLOCK + 2 * reach) // BLOCK)
    padded = jnp.pad(values.reshape(size, -1), ((reach, (span - 1) * BLOCK - reach), (0, 0)))
    blocks = padded.reshape(-1, BLOCK, padded.shape[1]).swapaxes(0, 1).reshape(BLOCK, -1)
    shifts = padded.shape[1] * np.arange(span)
    tiles = jnp.concatenate([blocks[:, shift : shift + values.size // BLOCK] for shift in shifts])[: BLOCK + 2 * reach]
    kernel = gaussian_rows(reach + np.arange(BLOCK), BLOCK + 2 * reach, width)
    kernel *= np.abs(np.arange(BLOCK + 2 * reach) - reach - np.arange(BLOCK)[:, None]) <= reach
    smoothed = jnp.matmul(kernel, tiles, precision=HIGHEST)
    return smoothed.reshape(BLOCK, size // BLOCK, -1).swapaxes(0, 1).reshape(values.shape)


def diagonal(matrices: Float[Array, "cell channel channel"]) -> Float[Array, "cell channel"]:
    """As a strided slice: `einsum` masks and sums every entry."""
    flat = matrices.reshape(len(matrices), -1)
    return jax.lax.slice_in_dim(flat, 0, None, matrices.shape[1] + 1, axis=1)


def local_mean(values: Float[Array, "cell ..."], weight: Float[Array, " cell"], width: float) -> Array:
    """The weighted running mean; zero where no weight is in reach."""
    weight = weight.reshape(-1, *[1] * (values.ndim - 1))
    return smooth(weight * values, width) / (smooth(weight, width) + 1e-12)


def product(left: Array, right: Array) -> Array:
    """Batched products of square matrices, in full precision."""
    return jnp.matmul(left, right, precision=HIGHEST)


def survey(cells: Cells) -> Survey:
    """Survey one window."""
    count, valid = jnp.minimum(cells.bins, TRUSTED_BINS), jnp.asarray(cells.bins > 0, jnp.float32)
    power = diagonal(cells.csd) + 1e-20
    bins = jnp.maximum(cells.bins, 1)[:, None]
    log_power = jnp.log(power) + jnp.log(bins) - jax.scipy.special.digamma(bins)  # Unbiased for any count.
    log_level = local_mean(log_power, valid, LEVEL_WIDTH)
    log_level = jnp.where(valid[:, None] > 0, log_level, log_power)
    amplitude = jnp.exp(0.5 * log_level)
    flat = cells.csd / (amplitude[:, :, None] * amplitude[:, None, :])
    real = (flat + flat.swapaxes(1, 2)) / 2
    inverse_root, root = _background_roots(real, count)
    white = product(product(inverse_root, real), inverse_root)
    evidence, features = zip(*(_excess(white, count, width) for width in SCALES), strict=True)
    mean_level = log_level.mean(1)
    shape_of_level = mean_level - local_mean(mean_level, valid, 3 * LEVEL_WIDTH)
    relative_width = cells.bins / cells.centre
    context = [valid, jnp.log(jnp.maximum(count, 1)) / 4, 20 * relative_width, shape_of_level / 2,
               jnp.full_like(valid, np.log(min(power.shape[1], MOST_CHANNELS_SEEN)) / 3),
               jnp.log(diagonal(white).sum(1) / power.shape[1] + 1e-3) / 2]  # fmt: skip
    stacked = jnp.concatenate([*features, jnp.stack(context, axis=1)], axis=1) * valid[:, None]
    per_channel = _channel_features(flat, log_level, count) * valid[:, None]
    colour, uncolour = amplitude[:, :, None] * root, inverse_root / amplitude[:, None, :]
    return Survey(white, colour, uncolour, jnp.stack(evidence, 1) * valid[:, None], stacked, per_channel)


def _background_roots(real: Array, count: Array) -> tuple[Array, Array]:
    """B^-1/2 and B^1/2 in every cell, for a running mean B in which peaks have little weight."""
    size, channels = real.shape[:2]
    height = local_mean(diagonal(real), count, 1.0).max(1)
    knots = np.arange(0, size + 1, BLOCK) - 0.5
    weight = gaussian_rows(knots, size, BACKGROUND_WIDTH) * jnp.minimum(count, 8) / jnp.maximum(height / 2.5, 1) ** 2
    total = weight.sum(1) + 1e-20
    background = jnp.einsum("bf,fij->bij", weight / total[:, None], real, precision=HIGHEST)
    values, vectors = eigh(background)
    bins = total**2 / ((weight**2 / jnp.maximum(count, 1)).sum(1) + 1e-30) + 1
    # Few bins cannot estimate many channels: the small eigenvalues come out too small, so lift them.
    values = jnp.abs(values) + (channels / bins * values[:, (channels - 1) // 2])[:, None] + 1e-5 * values[:, -1:]
    between = np.maximum(1 - np.abs(np.arange(size)[:, None] - knots) / BLOCK, 0).astype(np.float32)
    roots = (product(vectors * (values[:, None] + 1e-8) ** power, vectors.swapaxes(1, 2)) for power in (-0.5, 0.5))
    inverse_root, root = (jnp.einsum("fb,bij->fij", between, each, precision=HIGHEST) for each in roots)
    return inverse_root, root


def _excess(white: Array, count: Array, width: float) -> tuple[Array, Array]:
    """Evidence and features at one scale. Traces of powers stand in for eigenvalues, at a tenth of the cost."""
    channels = white.shape[1]
    bins = 1.4 * smooth(count, width) + 1e-3
    excess = local_mean(white, count, width) - jnp.eye(channels)
    square = product(excess, excess)
    first, second, third = diagonal(excess).sum(1), diagonal(square).sum(1), (square * excess).sum((1, 2))
    noise = (1 + np.sqrt(channels)) / jnp.sqrt(2 * bins)  # About the largest eigenvalue that noise gives.
    top = jnp.cbrt(third)
    rest = jnp.sqrt(jnp.maximum(second - top**2, 0))
    features = [top, top / noise, rest / noise, first * jnp.sqrt(bins / channels)]
    return top / noise, jnp.arcsinh(jnp.stack(features, axis=1)) / 2


def _channel_features(flat: Array, log_level: Array, count: Array) -> Array:
    """Each channel's peaks, its share of the power, and its coherency with the strongest channel."""
    local = local_mean(flat, count, SCALES[0])
    power = diagonal(local).T + 1e-3
    level = (log_level * count[:, None]).sum(0)
    reference = jnp.argmax(level)
    forward, backward = local[:, :, reference].T, local[:, reference, :].T
    norm = 2 * jnp.sqrt(power * power[reference])
    share = jax.nn.softmax(log_level.T + jnp.log(power), axis=0)
    features = [jnp.log(power) / 2, jnp.sqrt(share), (forward + backward) / norm, (forward - backward) / norm]
    return jnp.stack(features, axis=-1)
