"""The VIVformer: residual blocks of self-attention and a feed-forward net.

As published, a token is a time step and its features are the sensors. By default a token is a sensor, so the weights
are shared along the span, and the network corrects a forecast that it is given and says how sure it is.
"""

from dataclasses import dataclass
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from vivjax.errors import InputError

PLACE_WAVES = 6  # Cosines that encode position along the span.
OFFSETS = 8  # Attention has a learned bias for each offset up to this, in sensors.


@dataclass(frozen=True)
class Architecture:
    tokens: str = "sensor"  # Or "time".
    blocks: int = 2
    heads: int = 2
    head_width: int = 16
    width: int = 32  # Of a sensor's token. That of a time step is the number of sensors.
    hidden: int = 64

    def __post_init__(self) -> None:
        sizes = self.blocks, self.heads, self.head_width, self.width, self.hidden
        if self.tokens not in ("sensor", "time") or min(sizes) < 1:
            raise InputError(f"Cannot build {self}. Tokens are 'sensor' or 'time', and every size is 1 or more.")


PUBLISHED = Architecture(tokens="time", blocks=4, heads=3, head_width=32, hidden=128)
# PyTorch's first weights. With Flax's larger ones, the published schedule ends at several times the error.
_published_dense = partial(nn.Dense, kernel_init=nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform"))


class Block(nn.Module):
    architecture: Architecture

    @nn.compact
    def __call__(self, x: Float[Array, "example token width"], bias: Array | float, training: bool) -> Array:
        shape, (count, tokens, width) = self.architecture, x.shape
        published = shape.tokens == "time"
        dense = _published_dense if published else nn.Dense
        mixed = dense(3 * shape.heads * shape.head_width)((x if published else nn.RMSNorm()(x)).reshape(-1, width))
        query, key, value = mixed.reshape(count, tokens, 3, shape.heads, -1).transpose(2, 0, 3, 1, 4)
        attention = jax.nn.softmax(query @ key.swapaxes(-1, -2) / np.sqrt(shape.head_width) + bias)
        x = x.reshape(-1, width) + dense(width)((attention @ value).swapaxes(1, 2).reshape(count * tokens, -1))
        # With no momentum, one pass in training mode over the training set leaves that set's statistics.
        normal = nn.BatchNorm(not training, momentum=0.0)(x) if published else nn.RMSNorm()(x)
        return (x + dense(width)(nn.gelu(dense(shape.hidden)(normal)))).reshape(count, tokens, width)


class VIVformer(nn.Module):
    architecture: Architecture
    horizon: int

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "example sensor feature"],
        place: Float[Array, " sensor"],
        live: Bool[Array, " sensor"],
        training: bool = False,
    ) -> tuple[Float[Array, "example sensor horizon"], Float[Array, "example sensor horizon"]]:
        """A mean, and the log of a scale for its error. `place` runs from 0 to 1 along the span."""
        shape, (count, sensors, _) = self.architecture, features.shape
        if shape.tokens == "time":
            x = features.swapaxes(1, 2)
            for _ in range(shape.blocks):
                x = Block(shape)(x, 0.0, training)
            mean = _published_dense(self.horizon)(x.swapaxes(1, 2))
            return mean, jnp.zeros_like(mean)
        x = nn.Dense(shape.width)(features)
        x += nn.Dense(shape.width, use_bias=False)(0.3 * jnp.cos(np.pi * place[:, None] * np.arange(PLACE_WAVES)))
        offset = np.clip(np.arange(sensors) - np.arange(sensors)[:, None], -OFFSETS, OFFSETS)
        for index in range(shape.blocks):
            learned = self.param(f"offsets_{index}", nn.initializers.normal(0.3), (shape.heads, 2 * OFFSETS + 1))
            bias = 3 * learned @ np.eye(2 * OFFSETS + 1, dtype=np.float32)[offset.ravel() + OFFSETS].T
            x = Block(shape)(x, bias.reshape(-1, sensors, sensors) - 0.5 * abs(offset) - 30.0 * ~live, training)
        out = nn.Dense(2 * self.horizon, kernel_init=nn.initializers.zeros)(nn.RMSNorm()(x))
        mean, log_scale = out.reshape(count, sensors, 2, -1).transpose(2, 0, 1, 3)
        return mean, log_scale
