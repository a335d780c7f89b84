"""Damped Fisher scoring of one band, compiled and batched."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Complex, Float

from vivjax.arrays import AnyArray
from vivjax.modal import band_model
from vivjax.modal.band_jacobian import tangents, whitened_jacobian
from vivjax.modal.band_model import Band, Decoded, Parameters
from vivjax.modal.batching import batched
from vivjax.modal.decoder import HIGHEST, Modes, transfer, with_leakage
from vivjax.modal.likelihood import congruence, whitened_whittle, whitener
from vivjax.programs import kept_jit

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
    dispersion: Float[AnyArray, ""]  # The mean square of the whitened residual over what the model expects.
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
    decoded: Decoded
    residual: Array
    whitener: Array


def _evaluate(vector: Array, task: Task, precision: Array) -> _Point:
    band, parameters = task.band, ravel_pytree(task.start)[1](vector)
    decoded = band_model.decode(parameters, band, task.active)
    matrix, log_det = whitener(decoded.csd)
    white, tied = congruence(matrix, band.csd), band_model.shape_residuals(parameters, band, task.active)
    cost = whitened_whittle(white, log_det, band.bins) + 0.5 * (precision * vector**2).sum() + 0.5 * (tied**2).sum()
    return _Point(vector, cost, decoded, white - jnp.eye(len(white))[:, :, None], matrix)


def _slope(point: _Point, task: Task, precision: Array) -> tuple[Array, Array]:
    """The gradient and the Fisher matrix: -J^T E and J^T J for the whitened Jacobian J, and those of the priors."""
    band, parameters = task.band, ravel_pytree(task.start)[1](point.vector)
    root = jnp.sqrt(band.bins)
    blocks = whitened_jacobian(parameters, band, task.active, point.decoded, point.whitener * jnp.sqrt(root))
    # Joining first and flattening after keeps XLA from computing an index for each entry.
    rows = jnp.concatenate([*blocks, -(point.residual * root)[None]]).reshape(len(point.vector) + 1, -1)
    gram = jnp.matmul(rows, rows.T, precision=HIGHEST)

    def priors(shapes: Array) -> Array:
        moved = parameters._replace(spatial=parameters.spatial._replace(shapes=shapes))
        return band_model.shape_residuals(moved, band, task.active)

    shapes, first = parameters.spatial.shapes, sum(leaf.size for leaf in parameters.spectral)
    by_shape, rest = tangents(priors, shapes), (first, len(point.vector) - first - shapes.size)
    gradient = gram[-1, :-1] + precision * point.vector + jnp.pad((by_shape * priors(shapes)).sum(1), rest)
    tied = jnp.pad(jnp.matmul(by_shape, by_shape.T, precision=HIGHEST), rest)
    return gradient, gram[:-1, :-1] + jnp.diag(precision) + tied


def _solve(fisher: Array, damping: Array | float, right: Array) -> Array:
    ridged = fisher + jnp.diag(damping + 1e-5 * jnp.diagonal(fisher))
    factor = jax.lax.linalg.cholesky(ridged.T, symmetrize_input=False)  # Transposed, it is in LAPACK's order already.
    return jax.scipy.linalg.cho_solve((factor, True), right)


class _State(NamedTuple):
    """The best point so far, and the next step from it."""

    vector: Array
    cost: Array
    gradient: Array
    fisher: Array
    fitted: tuple[Array, Array, Array]  # The CSD, residual and whitener.
    step: Array
    damping: Array | float = 8.0
    taken: Array | int = 0
    going: Array | bool = True


def fit_band(task: Task) -> Fit:
    """Maximise the posterior of one band from `task.start`."""
    start, unravel = ravel_pytree(task.start)
    precision = ravel_pytree(band_model.prior_precision(task.start, task.band, task.active))[0]

    def advance(state: _State) -> _State:
        trial = _evaluate(state.vector + state.step, task, precision)
        better = trial.cost < state.cost

        def accept() -> tuple:
            fitted = trial.decoded.csd, trial.residual, trial.whitener
            return trial.vector, trial.cost, *_slope(trial, task, precision), fitted

        vector, cost, gradient, fisher, fitted = jax.lax.cond(better, accept, lambda: state[:5])
        damping = jnp.where(better, jnp.maximum(state.damping / 4, 0.1), 8 * jnp.maximum(state.damping, 1))
        step = -_solve(fisher, damping, gradient)
        promise = -0.5 * (step * gradient).sum()
        hopeless = (state.taken > 1) & better & (cost - 8 * promise > task.aim)
        going = (promise > TOLERANCE) & ~hopeless & (state.taken + 1 < MOST_STEPS)
        step /= jnp.maximum(jnp.abs(step).max(), 1)
        return _State(vector, cost, gradient, fisher, fitted, step, damping, state.taken + 1, going)

    zero, blank = jnp.zeros_like(start), jnp.zeros_like(task.band.csd)
    state = _State(start, jnp.float32(jnp.inf), zero, jnp.diag(zero), (blank, blank, blank + 0j), zero)
    best = jax.lax.while_loop(lambda state: state.going, advance, state)
    return _describe(task, unravel(best.vector), best)


def _describe(task: Task, parameters: Parameters, best: _State) -> Fit:
    band, count, (_, residual, matrix) = task.band, len(task.active), best.fitted
    dispersion = (residual**2 * band.bins).sum() / ((band.bins > 0).sum() * len(residual) ** 2)
    std = jnp.sqrt(jnp.diagonal(_solve(best.fisher, 1e-3, jnp.eye(len(best.vector), 2 * count))))
    modes, loads, responses, *_ = band_model.decode(parameters, band, task.active)
    # For each load and source: the modal coordinates q, and the whitened response W z.
    modal = loads.to_modes[..., None] * transfer(band.frequency, with_leakage(modes))[:, None]
    weighted = modal * loads.spectra[:, None, None]
    white = (matrix * responses[:, :, None]).sum(3)
    cross = (weighted[:, :, :, None] * white.conj()[:, None]).sum((0, 2))
    powers = (weighted * modal.conj()).real.sum(2)
    power = powers.sum(0)
    driven = 1 - (powers[0] * band.bins).sum(1) / ((power * band.bins).sum(1) + 1e-20)
    along = (matrix * modes.shapes[:, None, :, None]).sum(2)
    share = power * (along.real**2 + along.imag**2).sum(1)
    wiener = (cross[:, :, None] * matrix).sum(1)
    return Fit(
        parameters, best.cost, dispersion, modes, band.step * std[:count], std[count:], power.max(1), driven, share,
        wiener, *best.fitted,
    )  # fmt: skip


@kept_jit(returns=(Fit, Parameters, band_model.Spectral, band_model.Spatial, Modes))
def fit_bands(tasks: Task, count: Array) -> Fit:
    """`fit_band` for the first `count` tasks along a leading axis."""
    return batched(fit_band, tasks, count)
