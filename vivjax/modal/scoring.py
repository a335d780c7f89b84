"""Damped Fisher scoring of one band, compiled and batched."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Complex, Float

from vivjax.arrays import AnyArray
from vivjax.modal import band_model
from vivjax.modal.band_model import Band, Parameters
from vivjax.modal.batching import batched
from vivjax.modal.decoder import HIGHEST, Modes, decode_csd, transfer, with_leakage
from vivjax.modal.likelihood import congruence_operator, whitened_whittle, whitener

MOST_STEPS = 30
TOLERANCE = 0.02  # Stop when a step promises less log likelihood than this.


class Task(NamedTuple):
    band: Band
    start: Parameters
    active: Float[AnyArray, " mode"]  # 1 for each mode in the model.
    aim: Float[AnyArray, ""]  # Give up once the cost plainly cannot fall to this.


class Fit(NamedTuple):
    parameters: Parameters
    cost: Float[AnyArray, ""]  # Negative log posterior; infinite if the fit failed.
    modes: Modes
    frequency_std: Float[AnyArray, " mode"]
    log_damping_std: Float[AnyArray, " mode"]
    peak: Float[AnyArray, " mode"]  # Each mode's own PSD at resonance.
    driven: Float[AnyArray, " mode"]  # The part of each mode's power that rotor orders drive.
    share: Float[AnyArray, "mode cell"]  # The part of the CSD along each mode's shape that is the mode's own.
    filter: Complex[AnyArray, "mode direction cell"]  # Wiener's estimate of the modal coordinates from the data.
    csd: Float[AnyArray, "direction direction cell"]
    residual: Float[AnyArray, "direction direction cell"]  # W P W^H - I
    whitener: Complex[AnyArray, "direction direction cell"]


class _Point(NamedTuple):
    vector: Array
    cost: Array
    gradient: Array
    fisher: Array
    csd: Array
    residual: Array
    whitener: Array


def _evaluate(vector: Array, task: Task) -> _Point:
    """Cost, gradient and Fisher matrix: with J the whitened Jacobian of G, the last two are -J^T E and J^T J."""
    band, active = task.band, task.active
    parameters = ravel_pytree(task.start)[1](vector)
    spectral, unravel_spectral = ravel_pytree(parameters.spectral)
    spatial, unravel_spatial = ravel_pytree(parameters.spatial)

    def decode(spectral: Array, spatial: Array) -> Array:
        both = Parameters(unravel_spectral(spectral), unravel_spatial(spatial))
        return decode_csd(*band_model.terms_of(both, band, active))

    def priors(spatial: Array) -> Array:
        return band_model.shape_residuals(Parameters(parameters.spectral, unravel_spatial(spatial)), band, active)

    # Two Jacobians, so that most parameters never touch the spectra.
    csd, by_spectral = _push(lambda part: decode(part, spatial), spectral)
    jacobian = jnp.concatenate([by_spectral, _push(lambda part: decode(spectral, part), spatial)[1]])
    matrix, log_det = whitener(csd)
    operator = congruence_operator(matrix)
    columns = jnp.concatenate([jacobian, band.csd[None]]).reshape(len(vector) + 1, *operator.shape[1:])
    columns = reduce(jnp.add, (operator[:, entry] * columns[:, None, entry] for entry in range(len(operator))))
    white = columns[-1].reshape(csd.shape)
    residual = white - jnp.eye(len(csd))[:, :, None]
    columns = (columns.at[-1].set(-residual.reshape(columns.shape[1:])) * jnp.sqrt(band.bins)).reshape(len(columns), -1)
    tied, by_tied = _push(priors, spatial)
    columns = jnp.concatenate(
        [columns, jnp.pad(jnp.concatenate([by_tied, tied[None]]), ((len(spectral), 0), (0, 0)))], axis=1
    )
    gram = jnp.matmul(columns, columns.T, precision=HIGHEST)
    precision = ravel_pytree(band_model.prior_precision(parameters, band, active))[0]
    cost = whitened_whittle(white, log_det, band.bins) + 0.5 * (precision * vector**2).sum() + 0.5 * (tied**2).sum()
    gradient, fisher = gram[-1, :-1] + precision * vector, gram[:-1, :-1] + jnp.diag(precision)
    return _Point(vector, cost, gradient, fisher, csd, residual, matrix)


def _push(function: Callable[[Array], Array], vector: Array) -> tuple[Array, Array]:
    """A function's value and its Jacobian, with the parameter as first axis."""
    return jax.vmap(lambda tangent: jax.jvp(function, (vector,), (tangent,)), out_axes=(None, 0))(jnp.eye(len(vector)))


def _solve(fisher: Array, damping: Array | float, right: Array) -> Array:
    ridge = damping + 1e-5 * jnp.diagonal(fisher)
    return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(fisher + jnp.diag(ridge)), True), right)


def fit_band(task: Task) -> Fit:
    """Maximise the posterior of one band from `task.start`."""
    start, unravel = ravel_pytree(task.start)

    def advance(state: tuple) -> tuple:
        best, step, damping, taken, _ = state
        trial = _evaluate(best.vector + step, task)
        better = trial.cost < best.cost
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), trial, best)
        damping = jnp.where(better, jnp.maximum(damping / 4, 0.1), 8 * jnp.maximum(damping, 1))
        step = -_solve(best.fisher, damping, best.gradient)
        promise = -0.5 * (step * best.gradient).sum()
        hopeless = (taken > 1) & better & (best.cost - 8 * promise > task.aim)
        step /= jnp.maximum(jnp.abs(step).max(), 1)
        return best, step, damping, taken + 1, (promise > TOLERANCE) & ~hopeless & (taken + 1 < MOST_STEPS)

    nothing = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), jax.eval_shape(_evaluate, start, task))
    state = nothing._replace(vector=start, cost=jnp.array(jnp.inf, jnp.float32)), 0 * start, 8.0, 0.0, True
    best, *_ = jax.lax.while_loop(lambda state: state[-1], advance, state)
    return _describe(task, unravel(best.vector), best)


def _describe(task: Task, parameters: Parameters, best: _Point) -> Fit:
    band, count = task.band, len(task.active)
    std = jnp.sqrt(jnp.diagonal(_solve(best.fisher, 1e-3, jnp.eye(len(best.vector), 2 * count))))
    modes, loads = band_model.modes_of(parameters, band), band_model.loads_of(parameters, band, task.active)
    gain = transfer(band.frequency, with_leakage(modes))
    # For each load and source: the modal coordinates q, and the whitened response W z.
    modal = loads.to_modes[..., None] * gain[:, None] * jnp.sqrt(loads.spectra)[:, None, None]
    response = (modes.shapes[:, :, None, None] * modal[:, :, None]).sum(1)
    response += loads.direct[..., None] * jnp.sqrt(loads.spectra)[:, None, None]
    white = (best.whitener[:, :, None] * response[:, None]).sum(2)
    cross = (modal[:, :, None] * white.conj()[:, None]).sum((0, 3))
    power = (jnp.abs(modal) ** 2).sum((0, 2))
    driven = 1 - ((jnp.abs(modal[0]) ** 2).sum(1) * band.bins).sum(1) / ((power * band.bins).sum(1) + 1e-20)
    share = power * (jnp.abs((best.whitener * modes.shapes[:, None, :, None]).sum(2)) ** 2).sum(1)
    wiener = (cross[:, :, None] * best.whitener).sum(1)
    return Fit(
        parameters, best.cost, modes, band.step * std[:count], std[count:],
        power.max(1), driven, share, wiener, best.csd, best.residual, best.whitener,
    )  # fmt: skip


@jax.jit
def fit_bands(tasks: Task, count: Array) -> Fit:
    """`fit_band` for the first `count` tasks along a leading axis."""
    return batched(fit_band, tasks, count)
