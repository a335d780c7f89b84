"""The harmonic cleaner: a CNN that turns rotor orders down and leaves resonances standing.

It gives a log power gain g <= 0 for each cell and channel. The cleaned CSD is D P D with D = diag(exp(g / 2)), so it
stays positive semidefinite, keeps every phase and coherence, and has no more power than P in any channel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vivjax.arrays import AnyArray
from vivjax.modal.batching import batched, run_batched
from vivjax.modal.layers import Convolution
from vivjax.modal.spectrum import Cells, Spectrum
from vivjax.modal.survey import local_mean
from vivjax.programs import kept_jit

DEEPEST = 14.0  # The least log gain: 61 dB down, which leaves the CSD within reach of single precision.
WIDTHS = (1.5, 5.0, 16.0)  # Of the running means, in cells. The last gives the level.
TYPICAL_TURNS = 120  # 12 rpm for 10 minutes.


@dataclass(frozen=True)
class Architecture:
    channel_width: int = 8  # Of the layers that run once for each channel,
    width: int = 24  # and of those that run once, on what the channels pool.
    comb: bool = True
    film: bool = True  # As published and as shipped. It brings no gain, so the default config leaves it out.
    orders: tuple[int, ...] = ()  # The orders that the comb marks; none means all.


@dataclass(frozen=True, eq=False)
class Cleaner:
    """A trained cleaner."""

    architecture: Architecture
    params: Any


class Inputs(NamedTuple):
    """One window with a turning rotor, as the network takes it. Frequencies are in bins."""

    power: Float[AnyArray, "cell channel"]
    bins: Float[AnyArray, " cell"]
    centre: Float[AnyArray, " cell"]
    comb: Float[AnyArray, "cell kind"]
    speed: Float[AnyArray, " 3"]  # 1P: its mean, its standard deviation through the window, and `Rotor.doubt`.


def channel_power(spectrum: Spectrum) -> Float[np.ndarray, "cell channel"]:
    return np.einsum("fii->fi", spectrum.cells.csd)


def inputs_of(spectrum: Spectrum) -> Inputs:
    cells, rotor = spectrum.cells, spectrum.rotor
    assert rotor is not None
    speed = np.array([rotor.rate, rotor.speed.std(), rotor.doubt], np.float32)
    return Inputs(channel_power(spectrum), cells.bins, cells.centre, spectrum.comb, speed)


class HarmonicCleaner(nn.Module):
    """Maps one window's `Inputs` to log power gains [cell, channel], for any number of channels and cells."""

    architecture: Architecture = Architecture()

    @nn.compact
    def __call__(self, inputs: Inputs) -> Float[Array, "cell channel"]:
        shape, valid = self.architecture, jnp.asarray(inputs.bins > 0, jnp.float32)
        heights = _heights(inputs, valid)
        state = nn.tanh(nn.Dense(16, name="state")(_operating_state(inputs, heights[..., 0])))

        def film(hidden: Array) -> Array:
            if not shape.film:
                return hidden
            scale, shift = jnp.split(nn.Dense(2 * hidden.shape[-1], kernel_init=nn.initializers.zeros)(state), 2)
            return hidden * (1 + scale) + shift

        own = nn.relu(Convolution(shape.channel_width)(heights / 2))
        grid = jnp.stack([jnp.ones_like(valid), 1 / jnp.sqrt(jnp.maximum(inputs.bins, 1))], axis=1)
        parts = [own.mean(0), own.max(0), grid, *([_comb_features(inputs, shape.orders)] if shape.comb else [])]
        shared = nn.Dense(shape.width)(jnp.concatenate(parts, axis=1))
        for dilation in (1, 3, 9, 18):
            # Padding cells are zeroed, so that a window reads the same however far it is padded.
            shared += 0.7 * Convolution(shape.width, dilation)(nn.relu(film(shared)) * valid[:, None])
        shared = nn.relu(shared)
        own = film(nn.Dense(shape.channel_width)(own) + nn.Dense(shape.channel_width)(shared))
        own = nn.relu(Convolution(shape.channel_width, 3)(nn.relu(own) * valid[:, None]))
        small = nn.initializers.normal(0.05)
        head = nn.Dense(2, kernel_init=small)(own) + nn.Dense(2, kernel_init=small)(shared)
        # A gate, times the height over a predicted level: neither factor can be negative, whatever the weights.
        cut = nn.sigmoid(2 * head[..., 0] - 1) * nn.softplus(heights[..., 0] - 2 * head[..., 1])
        return -(jnp.minimum(jnp.nan_to_num(cut), DEEPEST) * valid).T


def _heights(inputs: Inputs, valid: Array) -> Float[Array, "channel cell scale"]:
    """Each channel's log PSD over its running level: as it is, then smoothed."""
    # The logarithm of a mean of few bins comes out low by about this much. The floor follows each channel's scale.
    bias = np.euler_gamma / jnp.maximum(inputs.bins, 1)[:, None]
    log_power = jnp.log(inputs.power / (inputs.power.max(0) + 1e-30) + 1e-14) + bias
    *smoothed, level = (local_mean(log_power, valid, width) for width in WIDTHS)
    return jnp.stack([((each - level) * valid[:, None]).T for each in (log_power, *smoothed)], axis=-1)


def _operating_state(inputs: Inputs, height: Float[Array, "channel cell"]) -> Float[Array, " 4"]:
    """Mean speed, its spread, the share of that which is doubt, and the amplitude near 1P.

    Speed is counted in turns a window and amplitude against the level, so a scale model reads like a turbine.
    """
    rate, wander, doubt = inputs.speed
    spread = jnp.hypot(wander, doubt) + 1e-3 * rate
    near = inputs.bins * jnp.exp(-0.5 * ((inputs.centre - rate) / (spread + 1 + 0.01 * rate)) ** 2)
    amplitude = (height * near).sum(1).max() / (near.sum() + 1e-6)
    turns = jnp.clip(jnp.log(rate / TYPICAL_TURNS), -1.5, 1.5)
    return jnp.stack([turns, jnp.log(spread / rate / 0.02) / 1.5, doubt / spread, amplitude / 2])


def _comb_features(inputs: Inputs, orders: tuple[int, ...]) -> Float[Array, "cell feature"]:
    """The mask, broadened copies that reach the humps, and the order that a cell lies at."""
    comb, order = jnp.asarray(inputs.comb), inputs.centre / inputs.speed[0]
    if orders:
        comb *= (jnp.abs(order[:, None] / np.array(orders) - 1) < 0.25).any(1, keepdims=True)
    valid = jnp.asarray(inputs.bins > 0, jnp.float32)
    broad = [width * local_mean(comb, valid, width) for width in WIDTHS[:2]]
    features = [2 * jnp.sqrt(jnp.minimum(each, 2) + 1e-8) for each in (comb, *broad)]
    return jnp.concatenate([*features, jnp.clip(jnp.log(order / 3), -2, 2.5)[:, None]], axis=1)


def log_gain(architecture: Architecture, params: Any, inputs: Inputs) -> Float[Array, "cell channel"]:
    """Apply the `HarmonicCleaner` to one window."""
    return cast(Array, HarmonicCleaner(architecture).apply(params, inputs))


def log_gains(cleaner: Cleaner, spectra: Sequence[Spectrum]) -> list[np.ndarray]:
    """Each window's log power gains, on its `cells`. They are zero where no rotor turns."""
    turning = [inputs_of(each) for each in spectra if each.rotor]
    gains = iter(run_batched(partial(_log_gains, cleaner.architecture, cleaner.params), turning))
    return cast(list, [next(gains) if each.rotor else np.zeros(each.cells.csd.shape[:2], "f4") for each in spectra])


@kept_jit(static=1)
def _log_gains(architecture: Architecture, params: Any, inputs: Inputs, count: Array) -> Array:
    return batched(partial(log_gain, architecture, params), inputs, count)


def cleaned(cells: Cells, log_gain: Float[AnyArray, "cell channel"]) -> Cells:
    """D P D. A real diagonal D scales a packed matrix entry by entry, just as it does a complex one."""
    amplitude = (np if isinstance(log_gain, np.ndarray) else jnp).exp(log_gain / 2)
    return cells._replace(csd=amplitude[:, :, None] * amplitude[:, None, :] * cells.csd)
