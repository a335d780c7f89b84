"""Training a forecaster, stage by stage.

Each seed holds out another fifth of the record. So the ensemble has seen all of it, and yet each window has a forecast
from a member that never saw it. Those forecasts are what the next stage learns from, and they set each stage's weight
and the width of the intervals.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jaxtyping import Array, Bool, Float

from vivjax.training import loop
from vivjax.training.loop import Trained, TrainSettings
from vivjax.viv import forecaster, linear, wake
from vivjax.viv.examples import FOLDS, Examples, Fold, Run, cut, time_basis
from vivjax.viv.forecaster import Forecaster, Futures
from vivjax.viv.trainer import Trainer, in_chunks
from vivjax.viv.vivformer import PUBLISHED, Architecture, VIVformer

COVERAGE = 0.9
FORECAST_COMPONENTS = 12
TOKENS_A_BATCH = 600  # A batch of sensor tokens is cut to about this many.
USUAL_UNROLLING = 22  # A wake network with more steps in its history and horizon trains for fewer, in the same time.
MOST_EPOCHS = 12  # Of the default VIVformer, which would learn a short record by heart.


@dataclass(frozen=True)
class Recipe:
    """How to train. `PUBLISHED_RECIPE` is the baseline."""

    architecture: Architecture = field(default_factory=Architecture)
    train: TrainSettings = field(default_factory=lambda: TrainSettings(600, 16, 3e-3, weight_decay=0.3))
    epochs: int = 0  # If given, it sets the number of steps.
    wake_steps: int = 1200  # 0 leaves the wake network out.
    wake_points: int = 64

    @property
    def published(self) -> bool:
        return self.architecture.tokens == "time"


PUBLISHED_RECIPE = Recipe(PUBLISHED, TrainSettings(1, 32, 1e-4, 0.0, 0.01, np.inf), epochs=50, wake_steps=0)


class Fitted(NamedTuple):
    model: Forecaster
    examples: Examples
    held_out: Futures  # Each example's forecast by members that did not train on it, where there are such.
    held: Bool[np.ndarray, " example"]  # Where there are.
    training: dict[str, Trained]


def fit(
    runs: Sequence[Run],
    positions: Float[np.ndarray, " sensor"],
    live: Bool[np.ndarray, " sensor"],
    history: int,
    horizon: int,
    recipe: Recipe,
    trainer: Trainer,
) -> Fitted:
    """Train on standardised runs whose sensors are in order along the span."""
    loop.check_seeds(trainer.seeds)
    examples = cut(runs, history, horizon)
    folds = [examples.folds[0 if recipe.published else index % FOLDS] for index in range(len(trainer.seeds))]
    held = np.isin(np.arange(len(examples.start)), np.concatenate([fold.held for fold in folds]))
    basis = time_basis(examples.history, history) if recipe.published else time_basis(examples.history)
    place = ((positions - positions[0]) / (np.ptp(positions) or 1.0)).astype(np.float32)
    arrays: dict[str, Any] = {"basis": basis, "live": live, "place": place, "members": {}}
    inputs, future, training = examples.history @ basis, examples.future, {}
    base, tokens = np.zeros_like(future), inputs
    arrays["error"] = np.ones(future.shape[1:], np.float32)
    if not recipe.published:
        arrays |= _level(examples.history, live)
        tuned = [tune(inputs, future, live, examples.folds, True) for tune in (linear.tuned_var, linear.tuned_stencil)]
        forecasts = [each.held_out for each in tuned]
        arrays |= {"filters": [each.filter for each in tuned], "shares": _shares(forecasts, future, slice(None))}
        base, rival = forecaster.blend(arrays["shares"], forecasts), forecasts[0]
        frame = recipe.wake_steps and wake.frame_of(runs, examples, inputs, positions, live, recipe.wake_points)
        if frame:
            arrays["frame"] = frame
            training["wake"], forecast = _fit_wake(arrays, inputs, future, base, recipe, trainer.within("wake"), folds)
            arrays["wake_shares"] = _shares([base, forecast], future, held)
            base, rival = forecaster.blend(arrays["wake_shares"], [base, forecast]), base
        arrays |= {"error": _typical(future - base, live), "ahead": time_basis(base, FORECAST_COMPONENTS)}
        tokens = forecaster.features(arrays, inputs, base, rival)
    target = (future - base) / arrays["error"]
    training["former"], mean, log_scale = _fit_former(arrays, tokens, target, recipe, trainer.within("former"), folds)
    arrays["trust"] = np.ones(horizon, np.float32) if recipe.published else _trust(mean[held], target[held], live)
    mean = arrays["trust"] * mean * live[:, None]
    misses = (abs(target - mean) * np.exp(-log_scale))[held][:, live]
    arrays["quantile"] = np.quantile(misses, COVERAGE, axis=(0, 1)).astype(np.float32)
    return Fitted(Forecaster(recipe.architecture, arrays), examples, base + arrays["error"] * mean, held, training)


def _level(history: np.ndarray, live: np.ndarray) -> dict[str, np.ndarray]:
    """The weights that read a constant from a sensor's history with the least error, and that error."""
    sample = history[:: 1 + len(history) * len(live) // 50_000]
    rows = sample[:, live].reshape(-1, history.shape[-1]).astype(float)
    weights = np.linalg.solve(rows.T @ rows / len(rows) + 1e-4 * np.eye(rows.shape[1]), np.ones((rows.shape[1], 1)))
    level = (weights / weights.sum()).astype(np.float32)
    return {"level": level, "level_error": _typical(sample @ level, live)}


def _shares(forecasts: list[Futures], future: Futures, rows: Any) -> Float[np.ndarray, "forecast horizon"]:
    """For each step, the weights of least error that are not negative."""
    steps = [
        scipy.optimize.nnls(
            np.stack([each[rows, :, step].ravel() for each in forecasts], 1), future[rows, :, step].ravel()
        )[0]
        for step in range(future.shape[-1])
    ]
    total = np.sum(steps, axis=1)
    return (np.transpose(steps) / np.maximum(total, 1)).astype(np.float32)


def _trust(mean: Futures, target: Futures, live: np.ndarray) -> Float[np.ndarray, " horizon"]:
    agreement, size = (np.mean((mean * each)[:, live], axis=(0, 1)) for each in (target, mean))
    return np.clip(agreement / (size + 1e-9), 0, 1).astype(np.float32)


def _typical(misses: Futures, live: np.ndarray) -> Float[np.ndarray, "sensor horizon"]:
    """The rms error, drawn a little towards that of all sensors."""
    power = np.mean(misses**2, axis=0)
    return np.sqrt(0.8 * power + 0.2 * power[live].mean(0) + 1e-10).astype(np.float32)


def _held_out(apply: Callable[[Any, Any], Any], members: Any, data: np.ndarray, folds: Sequence[Fold]) -> np.ndarray:
    """Each example's mean output from the members that held it out, or else from the first."""
    compiled, count = jax.jit(apply), np.zeros(len(data))
    unseen = np.setdiff1d(np.arange(len(data)), np.concatenate([fold.held for fold in folds]))
    total = None
    for index, rows in [*enumerate(fold.held for fold in folds), *[(0, unseen)][: len(unseen)]]:
        member = jax.device_put(jax.tree.map(lambda leaf, index=index: leaf[index], members))  # type: ignore[misc]
        with jax.default_matmul_precision("highest"):
            output = in_chunks(functools.partial(compiled, member), data[rows])
        total = np.zeros((len(data), *output.shape[1:]), np.float32) if total is None else total
        total[rows] += output
        count[rows] += 1
    assert total is not None
    return (total.T / count.astype(np.float32)).T


def _fit_wake(
    arrays: dict[str, Any],
    inputs: np.ndarray,
    future: Futures,
    plain: Futures,
    recipe: Recipe,
    trainer: Trainer,
    folds: Sequence[Fold],
) -> tuple[Trained, Futures]:
    frame, network = arrays["frame"], wake.WakeNet()
    modes, envelope = frame["smoother"]["modes"], np.asarray(wake.envelopes(frame, inputs))
    # Weak modes and near steps hold as much evidence on the dynamics as the others, so each counts as much.
    weight = 1 / (np.mean((modes.T @ (future - plain)) ** 2, axis=0) + 1e-6)

    def loss(params: Any, batch: Any, key: Array, progress: Array) -> tuple[Array, dict[str, Array]]:
        return jnp.mean(weight * (network.apply(params, frame, batch[0]) - batch[1]) ** 2), {}

    unrolled = envelope.shape[-1] // 2 + frame["carrier"].shape[-1]
    steps = -(-recipe.wake_steps * min(unrolled, USUAL_UNROLLING) // unrolled)
    settings = TrainSettings(steps, 16, 2e-2, weight_decay=0.01, checkpoint_every=steps)
    data = envelope, modes.T @ future
    trained = trainer.train(lambda key: network.init(key, frame, envelope[:1]), loss, data, settings, folds)
    arrays["members"]["wake"] = trained.params
    modal = np.nan_to_num(_held_out(lambda params, x: network.apply(params, frame, x), trained.params, envelope, folds))
    # The envelope is sampled coarsely. A linear filter restores what that loses; half of it, as it is fitted in sample.
    solve = linear.var_solver(inputs, 0.5 * (future - modes @ modal), modes)
    arrays["touch_up"] = solve(modes.shape[1], np.full(future.shape[-1], linear.RIDGES[1]))
    return trained, forecaster.wake_forecast(arrays, modal, inputs, plain)


def _fit_former(
    arrays: dict[str, Any], tokens: np.ndarray, target: Futures, recipe: Recipe, trainer: Trainer, folds: Sequence[Fold]
) -> tuple[Trained, Futures, Futures]:
    network, fixed = VIVformer(recipe.architecture, target.shape[-1]), (arrays["place"], arrays["live"])
    share = arrays["live"][:, None] / arrays["live"].mean()

    def run(params: Any, tokens: Any) -> tuple[Any, Any]:
        return network.apply({"params": params}, tokens, *fixed, True, mutable=["batch_stats"])

    def loss(params: Any, batch: Any, key: Array, progress: Array) -> tuple[Array, dict[str, Array]]:
        (mean, log_scale), _ = run(params, batch[0])
        squares = (mean - batch[1]) ** 2
        error = jnp.mean(share * squares)
        if recipe.published:
            return error, {}
        # The Laplace likelihood, which a few wild errors do not rule.
        spread = log_scale + abs(jax.lax.stop_gradient(mean) - batch[1]) * jnp.exp(-log_scale) * np.sqrt(np.pi / 2)
        return error + jnp.mean(share * (spread - 1)), {"error": error}

    def init(key: Array) -> Any:
        return network.init(key, tokens[:2], *fixed, True)["params"]

    trained = trainer.train(init, loss, (tokens, target), _settings(recipe, folds[0], tokens.shape[1]), folds)
    members = {"params": trained.params}
    if recipe.published:
        sample = tokens[folds[0].train[:: 1 + len(folds[0].train) // 1000]]
        members |= jax.device_get(jax.jit(jax.vmap(lambda params: run(params, sample)[1]))(trained.params))
    arrays["members"]["former"] = members

    def both(variables: Any, tokens: Any) -> Array:
        return jnp.stack(forecaster.corrections(recipe.architecture, arrays, variables, tokens), 1)

    mean, log_scale = _held_out(both, members, tokens, folds).swapaxes(0, 1)
    return trained, mean, log_scale


def _settings(recipe: Recipe, fold: Fold, sensors: int) -> TrainSettings:
    batch = recipe.train.batch_size
    if not recipe.published:
        batch = min(batch, max(TOKENS_A_BATCH // sensors, 2))
    epoch = max(len(fold.train) // batch, 1)
    steps = recipe.epochs * epoch or min(recipe.train.steps, max(MOST_EPOCHS * epoch, 100))
    return replace(recipe.train, steps=steps, batch_size=batch)
