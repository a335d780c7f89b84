"""Convolutions along log frequency."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float


class Convolution(nn.Module):
    """Three taps, `dilation` cells apart, as one matrix product: XLA's own is slow to differentiate in a loop."""

    features: int
    dilation: int = 1

    @nn.compact
    def __call__(self, values: Float[Array, "*batch cell feature"]) -> Float[Array, "*batch cell feature"]:
        size, step = values.shape[-2], self.dilation
        padded = jnp.pad(values, [(0, 0)] * (values.ndim - 2) + [(step, step), (0, 0)])
        taps = [padded[..., shift : shift + size, :] for shift in (0, step, 2 * step)]
        return nn.Dense(self.features)(jnp.concatenate(taps, axis=-1))


class SpectralEncoder(nn.Module):
    """Encodes each channel's spectrum with the same weights, at one feature vector for every `STRIDE` cells."""

    STRIDE = 4
    width: int

    @nn.compact
    def __call__(self, spectra: Float[Array, "channel cell feature"]) -> Float[Array, "channel patch width"]:
        patches = spectra.reshape(len(spectra), -1, self.STRIDE * spectra.shape[-1])
        hidden = nn.relu(nn.Dense(self.width)(patches))
        return hidden + nn.relu(Convolution(self.width)(hidden))


class EvidencePathway(nn.Module):
    """Keeps full frequency resolution, so that a slot's frequency is read where the evidence is and not regressed."""

    width: int

    @nn.compact
    def __call__(self, features: Float[Array, "cell feature"]) -> Float[Array, "cell width"]:
        hidden = nn.Dense(self.width)(nn.relu(nn.Dense(self.width)(features)))
        for dilation in (1, 2, 4, 8, 16, 1):
            hidden += 0.5 * Convolution(self.width, dilation)(nn.relu(hidden))
        return nn.LayerNorm()(hidden)
