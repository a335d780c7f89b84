"""The Whittle likelihood: Fourier coefficients are independent complex Gaussians with covariance G(f).

The mean P of y y^H over n bins is then complex Wishart, and up to a constant

    -log p = sum over cells of n (log det G + tr(G^-1 P)).

Matrices are packed (see `decoder.pack`) and keep frequency as their last axis, so that the arithmetic of thousands
of tiny matrices runs as plain vector operations.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from vivjax.modal.decoder import pack, unpack

Packed = Float[Array, "channel channel freq"]
Matrices = Complex[Array, "channel channel freq"]


def whitener(model: Packed) -> tuple[Matrices, Float[Array, " freq"]]:
    """W with W G W^H = I, and log det G, by Gaussian elimination. Not finite where G is not positive definite."""
    size = len(model)
    identity = jnp.broadcast_to(jnp.eye(size)[:, :, None], model.shape)
    rest = jnp.concatenate([unpack(model), identity], axis=1)
    rows, log_det = [], jnp.zeros(model.shape[-1])
    for _ in range(size):
        pivot = rest[0, 0].real
        rows.append(rest[0, -size:] * jax.lax.rsqrt(pivot))
        log_det += jnp.log(pivot)
        rest = rest[1:, 1:] - (rest[1:, :1] * (1 / pivot)) * rest[:1, 1:]
    return jnp.stack(rows), log_det


def congruence(matrix: Matrices, packed: Packed) -> Packed:
    """A X A^H."""
    left = (matrix[:, :, None] * unpack(packed)[None]).sum(1)
    return pack((left[:, None] * matrix.conj()[None]).sum(2))


@jax.custom_vjp
def whittle(model: Packed, measured: Packed, count: Float[Array, " freq"]) -> Float[Array, ""]:
    """The negative log likelihood of the `measured` CSD, whose cells each average `count` bins.

    Differentiable in `model` alone.
    """
    return _whittle_forward(model, measured, count)[0]


def whitened_whittle(white: Packed, log_det: Float[Array, " freq"], count: Float[Array, " freq"]) -> Float[Array, ""]:
    """`whittle` from W P W^H and log det G. The expected trace is taken off, to keep the sum small in float32."""
    return jnp.sum(count * (log_det + jnp.trace(white) - len(white)))


def _whittle_forward(model: Packed, measured: Packed, count: Array) -> tuple[Array, tuple[Array, Array]]:
    matrix, log_det = whitener(model)
    white = congruence(matrix, measured)
    return whitened_whittle(white, log_det, count), (matrix, count * (jnp.eye(len(model))[:, :, None] - white))


def _whittle_backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, None, None]:
    # n (G^-1 - G^-1 P G^-1). Differentiating the elimination instead takes many seconds to compile.
    matrix, residual = saved
    return cotangent * congruence(matrix.conj().swapaxes(0, 1), residual), None, None


whittle.defvjp(_whittle_forward, _whittle_backward)
