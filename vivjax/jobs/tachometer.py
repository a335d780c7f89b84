"""Train the tachometer's judge. Its labels are the simulators' rotor speeds, never their modes."""

from functools import partial
from typing import Any

import jax
import numpy as np
import optax
import pandas as pd

from vivjax.jobs import simulated
from vivjax.jobs.finish import Run, finish, save
from vivjax.jobs.models import TACHOMETER
from vivjax.modal.spectrum import transform
from vivjax.modal.tachometer import SURE, Judge, probabilities, trials
from vivjax.training import loop, runs

RIGHT = 0.02  # A trial within this of the true mean speed is the rotor's.
Examples = dict[str, np.ndarray]


def _example(data: dict[str, Any], split: int, group: str, index: int) -> Examples | None:
    drawn = simulated.draw(data, group, split, index)
    spectrum = transform(drawn.samples, drawn.fs, drawn.band_hz)
    found = trials(spectrum, drawn.blades or 3)
    if found is None:
        return None
    rate = 0.0 if drawn.rpm is None else drawn.rpm.mean() * spectrum.duration_s / 60
    right = [abs(rotor.rate - rate) < RIGHT * rate for rotor in found.rotors]
    right += right[:1] * (len(found.features) - len(right))
    return {"features": found.features, "right": np.array(right, np.float32), "turning": np.array(rate > 0)}


def _chunk(data: dict[str, Any], split: int, group: str, indices: range) -> list[Examples]:
    return [each for index in indices if (each := _example(data, split, group, index))]


def _loss(params: Any, batch: Examples, key: jax.Array, progress: jax.Array) -> tuple[jax.Array, dict[str, jax.Array]]:
    # The noise keeps the judge from leaning on fine points of the simulator.
    logits = Judge().apply(params, batch["features"] + 0.1 * jax.random.normal(key, batch["features"].shape))
    return optax.sigmoid_binary_cross_entropy(logits, batch["right"]).mean(), {}


def _scores(params: Any, held: Examples) -> dict[str, float]:
    chance = np.asarray(probabilities(params, held["features"]))
    believed, right = chance.max(1) >= SURE, held["right"][np.arange(len(chance)), chance.argmax(1)] > 0
    outcomes = {
        "turning_pct": held["turning"],
        "found_pct": believed & right,
        "invented_or_wrong_pct": believed & ~right,
    }
    return {name: 100 * float(np.mean(each)) for name, each in outcomes.items()}


def train_tachometer(values: dict[str, Any], progress_bar: bool) -> Run:
    workdir, data, settings = values.pop("workdir"), values["data"], loop.TrainSettings(**values["train"])
    simulated.check(data)
    loop.check_seeds(values["seeds"])
    folder = runs.start_run(workdir, values)
    groups, held = (
        simulated.in_groups(partial(_chunk, data, split), data, count, progress_bar)
        for split, count in ((simulated.TRAIN, data["windows"]), (simulated.TEST, data["test_windows"]))
    )
    examples = jax.tree.map(lambda *leaves: np.concatenate(leaves), *groups.values())
    trained = loop.train(
        lambda key: Judge().init(key, examples["features"][0]),
        _loss, examples, settings, values["seeds"], folder / "checkpoints", progress_bar=progress_bar,
    )  # fmt: skip
    save(folder, trained, {"kind": TACHOMETER})
    rows = [
        {"seed": seed, "group": group} | _scores(trained.of_seed(index), members)
        for index, seed in enumerate(trained.seeds)
        for group, members in held.items()
    ]
    facts = [f"All data are SIMULATED: {len(examples['right'])} windows to train on, and others to score."]
    return finish(folder, trained, facts, pd.DataFrame(rows))
