"""Generating motion for one line of sensors, in standard units.

A record grows block by block: the forecast from what came before, plus a miss that the VAE draws. So it can be of any
length, and it obeys the dynamics that the forecaster found. The published VAE has no forecaster, and draws one window.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.ndimage
from jaxtyping import Array, Bool, Float

from vivjax.training.loop import Trained, TrainSettings
from vivjax.viv import examples, forecaster, physics, residuals, vae
from vivjax.viv.examples import Run
from vivjax.viv.fitting import Fitted
from vivjax.viv.forecaster import Forecaster, Histories
from vivjax.viv.trainer import Trainer

Records = Float[np.ndarray, "count length sensor"]
MOST_BLOCK_VALUES = 1200
OPENINGS, RUN_IN_HISTORIES = 16, 15  # Real histories to start from, and how long a record runs before it counts.
RECORDS_AT_ONCE, PILOT_HISTORIES, MOST_PILOT_BLOCKS = 16, 40, 150
TOLERANCE = 0.02  # Amplitudes are corrected only as far as they are further off than this.


@dataclass(frozen=True)
class Recipe:
    """How to train. `PUBLISHED_RECIPE` is the baseline."""

    architecture: vae.Architecture = field(default_factory=vae.Architecture)
    train: TrainSettings = field(default_factory=lambda: TrainSettings(400, 16, 3e-3, weight_decay=0.3))
    physics_weight: float = 0.0
    window: int = 36  # Steps of the dense VAE.
    halving_steps: int = 0  # If given, the learning rate halves so often, and has no cosine decay.


PUBLISHED_RECIPE = Recipe(vae.PUBLISHED, TrainSettings(6000, 32, 0.01, 0.0, 0.0, np.inf, 2000), halving_steps=2000)


@functools.partial(jax.tree_util.register_dataclass, data_fields=["ahead", "arrays"], meta_fields=["network"])
@dataclass(frozen=True)
class Generator:
    network: vae.VAE
    ahead: Forecaster | None
    arrays: dict[str, Any]  # "members" has a leading axis of seeds.

    def of_seed(self, index: int) -> "Generator":
        members = jax.tree.map(lambda leaf: leaf[index : index + 1], self.arrays["members"])
        return replace(self, arrays=self.arrays | {"members": members})


def _context(arrays: dict[str, Any], mean: Any) -> Any:
    """What the VAE knows of each sensor: the block's forecast, its size there and overall, and if the sensor lives."""
    xp, power = mean.__array_namespace__(), (mean**2).mean(-1, keepdims=True)
    sizes = xp.log(power + 0.1), xp.log(power.mean(1, keepdims=True) + 0.1), 1.0 - arrays["live"][:, None]
    return xp.concatenate([mean, *xp.broadcast_arrays(*sizes)], axis=-1).astype(np.float32)


def _motion(arrays: dict[str, Any], drawn: Any, mean: Any) -> Any:
    """From what the VAE draws."""
    if "range" in arrays:
        return (arrays["range"][0] + drawn * (arrays["range"][1] - arrays["range"][0])) * arrays["live"][:, None]
    return mean + (drawn.reshape(len(drawn), -1) @ arrays["colouring"].T).reshape(drawn.shape) * arrays["live"][:, None]


def fit(
    runs: Sequence[Run], live: Bool[np.ndarray, " sensor"], fitted: Fitted | None, recipe: Recipe, trainer: Trainer
) -> tuple[Generator, Trained]:
    """`fitted` is a forecaster of the same runs. The dense VAE needs none."""
    arrays: dict[str, Any] = {"live": live}
    if fitted is None:
        cut = examples.cut(runs, 1, recipe.window - 1)
        real = np.concatenate([cut.history, cut.future], axis=-1)
        arrays["range"] = np.array([real.min(), real.max()])
        x, mean, before = (real - real.min()) / np.ptp(real), np.zeros_like(real[..., :1]), real[..., :0]
    else:
        cut = fitted.examples
        steps = np.clip(min(MOST_BLOCK_VALUES, 1.3 * len(cut.start)) // len(live), 1, cut.future.shape[-1]).astype(int)
        real, mean, before = cut.future[..., :steps], fitted.held_out[..., :steps].astype(np.float32), cut.history
        arrays["colouring"] = residuals.colouring(real - mean, live, cut.folds)
        x = ((real - mean).reshape(len(real), -1) @ np.linalg.inv(arrays["colouring"]).T).reshape(real.shape)
        arrays["openings"] = before[np.linspace(0, len(before) - 1, OPENINGS).astype(int)]
        arrays["loudest"] = np.mean(before**2, axis=(1, 2)).max()
    network = vae.VAE(recipe.architecture, real.shape[-1])
    trained = _train(network, arrays, (x, mean, before[..., -real.shape[-1] :]), cut.folds, recipe, trainer)
    arrays |= {"members": trained.params, "gain": np.ones(len(live), np.float32), "taps": np.ones(1, np.float32)}
    if fitted is None:
        return Generator(network, None, arrays), trained
    # A forecaster that follows offsets would let a record drift.
    ahead = replace(fitted.model, arrays={name: each for name, each in fitted.model.arrays.items() if name != "level"})
    return _calibrated(Generator(network, ahead, arrays), runs), trained


def _train(
    network: vae.VAE, arrays: dict[str, Any], data: Any, folds: list[examples.Fold], recipe: Recipe, trainer: Trainer
) -> Trained:
    def motion(drawn: Any, mean: Any, before: Any) -> Array:
        return jnp.concatenate([before, _motion(arrays, drawn, mean)], axis=-1)

    typical = vae.powers(motion(*(each[:: 1 + len(each) // 1000] for each in data)))

    def loss(params: Any, batch: Any, key: Array, progress: Array) -> tuple[Array, dict[str, Any]]:
        (x, mean, before), keys = batch, jax.random.split(key, 3)
        context = _context(arrays, mean)
        misfit, divergence = network.apply(params, keys[0], x, context, arrays["live"])
        if not recipe.physics_weight:
            return misfit + divergence, {"divergence": divergence}
        one, two = (motion(network.apply(params, each, context, method="draw"), mean, before) for each in keys[1:])
        penalty = vae.physics_loss((one, two), motion(*batch), typical)
        return misfit + divergence + recipe.physics_weight * penalty, {"divergence": divergence, "physics": penalty}

    def init(key: Array) -> Any:
        return network.init(key, key, data[0][:1], _context(arrays, data[1][:1]), arrays["live"])

    halving = optax.exponential_decay(recipe.train.learning_rate, recipe.halving_steps, 0.5, staircase=True)
    chosen = [folds[0 if recipe.architecture.dense else index % len(folds)] for index in range(len(trainer.seeds))]
    return trainer.train(init, loss, data, recipe.train, chosen, halving if recipe.halving_steps else None)


def _calibrated(model: Generator, runs: Sequence[Run]) -> Generator:
    """A forecaster's errors add up in a long record. A filter and gains undo that in its spectrum and RMS."""
    assert model.ahead is not None
    history, real = model.ahead.history, np.concatenate(runs)[None]
    length = max(min(PILOT_HISTORIES * history, MOST_PILOT_BLOCKS * model.network.steps), 4 * history)
    pilot, segment = generate(model, RECORDS_AT_ONCE, length, seed=2**31), min(3 * history, real.shape[1]) // 2 * 2
    wanted, reached = (physics.mean_spectrum(each, 1.0, segment).psd for each in (real, pilot))
    floor = vae.SPECTRUM_FLOOR * wanted.max()
    taps = np.fft.irfft(_correction(np.sqrt((wanted + floor) / (reached + floor))))
    taps = np.r_[taps[segment // 2] / 2, np.fft.fftshift(taps)[1:], taps[segment // 2] / 2].astype(np.float32)
    wanted, reached = (physics.rms_along_span(each) for each in (real, _filtered(pilot, taps)))
    gain = _correction((wanted + 1e-9) / (reached + 1e-9)).astype(np.float32)
    return replace(model, arrays=model.arrays | {"taps": taps, "gain": gain})


def _correction(ratio: np.ndarray) -> np.ndarray:
    return ratio / ratio.clip(1 - TOLERANCE, 1 + TOLERANCE)


def _filtered(records: Records, taps: np.ndarray) -> Records:
    return scipy.ndimage.convolve1d(records, taps, axis=1, mode="nearest")


@jax.jit
@jax.default_matmul_precision("highest")
def _next_block(model: Generator, key: Array, history: Histories) -> Array:
    arrays, members, mean = model.arrays, model.arrays["members"], history[..., :1]
    if model.ahead is not None:
        # Beyond the loudest history that it learnt from, the forecaster gets no more. That bounds the record.
        excess = jnp.maximum(jnp.mean(history**2, axis=(1, 2), keepdims=True) / arrays["loudest"], 1)
        mean = forecaster.predict(model.ahead, history / jnp.sqrt(excess))[0][..., : model.network.steps]
    choice_key, key = jax.random.split(key)
    choice = jax.random.randint(choice_key, (), 0, len(jax.tree.leaves(members)[0]))
    member = jax.tree.map(lambda leaf: leaf[choice], members)
    return _motion(arrays, model.network.apply(member, key, _context(arrays, mean), method="draw"), mean)


def generate(
    model: Generator,
    count: int,
    length: int,
    seed: int,
    history: Float[np.ndarray, "sensor step"] | None = None,
    line: int = 0,
) -> Records:
    """New records, or with `history` its continuations. Record i depends on `seed`, `line` and i, not on `count`."""
    arrays, steps, run_in = model.arrays, model.network.steps, 0
    if model.ahead is None:
        start = np.zeros((RECORDS_AT_ONCE, len(arrays["live"]), 1), np.float32)
    elif history is None:
        start, run_in = arrays["openings"], min(RUN_IN_HISTORIES * model.ahead.history, MOST_PILOT_BLOCKS * steps)
    else:
        start = np.repeat(history[None] / arrays["gain"][:, None], RECORDS_AT_ONCE, axis=0).astype(np.float32)
    placed, records = jax.device_put(model), np.empty((count, length, len(arrays["live"])), np.float32)
    root = jax.random.fold_in(jax.random.key(seed), line)
    for first in range(0, count, RECORDS_AT_ONCE):
        key, latest, blocks = jax.random.fold_in(root, first), start, [start]
        for index in range(-(-(run_in + length + len(arrays["taps"]) // 2) // steps)):
            blocks.append(np.asarray(_next_block(placed, jax.random.fold_in(key, index), latest)))
            if model.ahead is not None:
                latest = np.concatenate([latest, blocks[-1]], axis=-1)[..., steps:]
        joined = _filtered(np.concatenate(blocks, axis=-1)[: count - first].swapaxes(1, 2), arrays["taps"])
        records[first : first + RECORDS_AT_ONCE] = joined[:, start.shape[-1] + run_in :][:, :length] * arrays["gain"]
    return records
