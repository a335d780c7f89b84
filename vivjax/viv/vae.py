"""The variational autoencoder, and its losses.

As published it is dense, and draws a whole window scaled to [0, 1]. By default it is convolutional along the span, and
draws what a forecast cannot know: the whitened misses of the next block of steps, given that forecast.
"""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from vivjax.errors import InputError

Windows = Float[Array, "example sensor step"]
Context = Float[Array, "example sensor feature"]
LARGEST_LOG_SCALE = 2.0
SPECTRUM_FLOOR = 0.01  # Of the peak. The physics loss weighs weaker frequencies as if they were this strong.


@dataclass(frozen=True)
class Architecture:
    layers: str = "convolutional"  # Or "dense".
    width: int = 32
    latents: int = 3  # For each pair of sensors; if dense, for the window.

    def __post_init__(self) -> None:
        if self.layers not in ("convolutional", "dense") or min(self.width, self.latents) < 1:
            raise InputError(f"Cannot build {self}. Layers are 'convolutional' or 'dense', and sizes are 1 or more.")

    @property
    def dense(self) -> bool:
        return self.layers == "dense"


PUBLISHED = Architecture("dense", 64, 5)


def _with_neighbours(x: Context) -> Context:
    """A dense layer on this is a convolution of three taps, and is quick under vmap, as XLA's own is not."""
    padded = jnp.pad(x, ((0, 0), (1, 1), (0, 0)))
    return jnp.concatenate([padded[:, :-2], x, padded[:, 2:]], axis=-1)


class Encoder(nn.Module):
    architecture: Architecture

    @nn.compact
    def __call__(self, x: Windows, context: Context) -> list[Array]:
        """The posterior's mean and log variance."""
        shape, (count, sensors, _) = self.architecture, x.shape
        if shape.dense:
            hidden = nn.relu(nn.Dense(shape.width)(nn.relu(nn.Dense(shape.width)(x.reshape(count, -1)))))
        else:
            hidden = nn.gelu(nn.Dense(shape.width)(jnp.concatenate([x, abs(x) - 0.8, context], axis=-1)))
            pairs = jnp.pad(hidden, ((0, 0), (0, sensors % 2), (0, 0))).reshape(count, -1, 2 * shape.width)
            hidden = nn.gelu(nn.Dense(shape.width)(_with_neighbours(pairs)))
        return jnp.split(nn.Dense(2 * shape.latents)(hidden), 2, axis=-1)


class Decoder(nn.Module):
    architecture: Architecture
    steps: int

    @nn.compact
    def __call__(self, latent: Array, context: Context) -> tuple[Windows, Windows]:
        """A mean and a log scale. If dense, the mean is a logit and there is no scale."""
        shape, (count, sensors, _) = self.architecture, context.shape
        if shape.dense:
            logits = nn.Dense(sensors * self.steps)(nn.relu(nn.Dense(shape.width)(latent))).reshape(count, sensors, -1)
            return logits, jnp.zeros_like(logits)
        spread = nn.Dense(2 * shape.width)(_with_neighbours(latent)).reshape(count, -1, shape.width)[:, :sensors]
        hidden = nn.gelu(spread + nn.Dense(shape.width)(context))
        hidden += nn.gelu(nn.Dense(shape.width)(_with_neighbours(hidden)))
        mean, log_scale = jnp.split(nn.Dense(2 * self.steps, kernel_init=nn.initializers.zeros)(hidden), 2, axis=-1)
        return mean, LARGEST_LOG_SCALE * jnp.tanh(log_scale / LARGEST_LOG_SCALE)


class VAE(nn.Module):
    architecture: Architecture
    steps: int

    def setup(self) -> None:
        self.encoder, self.decoder = Encoder(self.architecture), Decoder(self.architecture, self.steps)

    def __call__(self, key: Array, x: Windows, context: Context, live: Bool[Array, " sensor"]) -> tuple[Array, Array]:
        """The two parts of the negative ELBO, misfit and divergence, in nats for each live value."""
        mean, log_variance = self.encoder(x, context)
        latent = mean + jnp.exp(0.5 * log_variance) * jax.random.normal(key, mean.shape)
        centre, log_scale = self.decoder(latent, context)
        if self.architecture.dense:
            misfit = optax.sigmoid_binary_cross_entropy(centre, x)
        else:  # Counted from what a standard normal scores on white data.
            misfit = log_scale + 0.5 * ((x - centre) * jnp.exp(-log_scale)) ** 2 - 0.5
        values = len(x) * live.sum() * self.steps
        divergence = 0.5 * jnp.sum(mean**2 + jnp.exp(log_variance) - 1 - log_variance)
        return jnp.sum(misfit * live[:, None]) / values, divergence / values

    def draw(self, key: Array, context: Context) -> Windows:
        shape, (count, sensors, _), keys = self.architecture, context.shape, jax.random.split(key)
        sites = () if shape.dense else ((sensors + 1) // 2,)
        centre, log_scale = self.decoder(jax.random.normal(keys[0], (count, *sites, shape.latents)), context)
        if shape.dense:
            return nn.sigmoid(centre)
        return centre + jnp.exp(log_scale) * jax.random.normal(keys[1], centre.shape)


def powers(motion: Windows) -> tuple[Float[Array, " sensor"], Float[Array, " freq"]]:
    """The mean square along the span, and the spectrum, of a batch."""
    steps = np.arange(motion.shape[-1])
    waves = np.exp(2j * np.pi * np.outer(steps, np.fft.rfftfreq(len(steps)))) * np.hanning(len(steps) + 2)[1:-1, None]
    spectrum = sum((motion @ part.astype(np.float32)) ** 2 for part in (waves.real, waves.imag))
    return (motion**2).mean((0, 2)), spectrum.mean((0, 1))  # type: ignore[union-attr]


def physics_loss(drawn: tuple[Windows, Windows], real: Windows, typical: tuple[Array, Array]) -> Array:
    """The squared relative errors of `powers`, which are `typical` of the whole record.

    The square is the product of the errors of two independent draws. That of one would also punish variety.
    """
    sizes = typical[0] + 1e-3, typical[1] + SPECTRUM_FLOOR * typical[1].max()
    parts = zip(powers(drawn[0]), powers(drawn[1]), powers(real), sizes, strict=True)
    return jnp.mean(jnp.stack([jnp.mean((one - true) * (two - true) / size**2) for one, two, true, size in parts]))
