"""Train and score one arm. Each has a run folder of its own, so that a study resumes arm by arm."""

from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from vivjax.files import write_table
from vivjax.jobs import corpus, modal_gnn
from vivjax.jobs.ablations.arms import Arm
from vivjax.jobs.corpus import Example
from vivjax.jobs.finish import save
from vivjax.jobs.modal_gnn import Held
from vivjax.jobs.models import ESTIMATOR, load_model
from vivjax.modal import objective
from vivjax.modal.estimator import Architecture, Inputs
from vivjax.modal.losses import LossWeights
from vivjax.modal.propose import Model
from vivjax.modal.rotor import Rotor
from vivjax.training import loop, runs

SCORES_FILE = "scores.csv"


@dataclass
class Bench:
    """What all arms share."""

    folder: Path
    data: dict[str, Any]
    settings: loop.TrainSettings
    seeds: tuple[int, ...]
    progress_bar: bool = False
    _held: dict[tuple[str, int], list[Held]] = field(default_factory=dict)

    def file(self, name: str, file: str = "") -> Path:
        return self.folder / "arms" / name / file

    def train(self, name: str, arm: Arm, examples: dict[str, Example]) -> None:
        assert arm.architecture and arm.weights
        examples = {
            group: Example(
                each.inputs if arm.cleaner else _uncleaned(each.inputs),
                None if arm.architecture.slot_bands_hz else each.refined,
            )
            for group, each in examples.items()
        }
        first = jax.tree.map(lambda leaf: leaf[0], next(iter(examples.values())).inputs)
        # The weights travel with the data, so that arms that differ only in them share one compiled step.
        weights = {key: np.full(self.data["windows"], value, np.float32) for key, value in asdict(arm.weights).items()}
        trained = loop.train(
            partial(objective.initial_params, arm.architecture, first), partial(_loss, arm.architecture),
            (examples, weights), self.settings, self.seeds, self.file(name, "checkpoints"),
            progress_bar=self.progress_bar,
        )  # fmt: skip
        save(self.file(name), trained, {"kind": ESTIMATOR, "architecture": asdict(arm.architecture)})

    def score(self, name: str, arm: Arm) -> None:
        rows, groups = [], [*self.data["simulated"], *(self.data["hard"] if arm.hard else ())]
        for seed, model in zip(self.seeds, self._models(name, arm), strict=True):
            for group in groups:
                held = [as_seen_by(arm, each) for each in self.held(group, seed)]
                modes = np.mean([len(each.truth.frequency) for each in held])
                for row in modal_gnn.evaluate(model, held, arm.methods):
                    mistakes = modes * (1 - row["found_pct"] / 100) + row["false_per_window"]
                    rows.append({"arm": name, "seed": seed} | row | {"mistakes_per_window": mistakes})
        write_table(self.file(name, SCORES_FILE), pd.DataFrame(rows))

    def held(self, group: str, seed: int) -> list[Held]:
        """Each seed is scored on windows of its own, the same for every arm. Spreads thus include their scatter."""
        if (group, seed) not in self._held:
            data, count = (
                self.data | {"simulated": self.data["simulated"] | self.data["hard"]},
                self.data["test_windows"],
            )
            indices = range(seed * count, (seed + 1) * count)
            self._held[group, seed] = modal_gnn.held_out(data, group, indices, corpus.cleaner_of(data))
        return self._held[group, seed]

    def _models(self, name: str, arm: Arm) -> list[Model | None]:
        if arm.architecture is None:
            return [load_model() if arm.network else None] * len(self.seeds)
        params, _ = runs.load_weights(self.file(name))
        each_seed = jax.tree.transpose(jax.tree.structure(params), None, jax.tree.map(list, params))
        return [Model(arm.architecture, jax.device_put(each)) for each in each_seed]


def _loss(architecture: Architecture, params: Any, batch: Any, key: jax.Array, progress: jax.Array) -> Any:
    examples, weights = batch
    weights = LossWeights(**{name: values[0] for name, values in weights.items()})
    return objective.batch_loss(architecture, weights, params, examples, key, progress)


class _Unmodelled(Rotor):
    """A rotor none of whose orders enters a fit."""

    def orders_near(self, low: float, high: float) -> range:
        return range(0)


def _uncleaned(inputs: Inputs) -> Inputs:
    return inputs._replace(log_gain=np.zeros_like(inputs.log_gain))


def as_seen_by(arm: Arm, held: Held) -> Held:
    prepared, rotor = held.prepared, held.prepared.spectrum.rotor
    if not arm.cleaner:
        prepared = prepared._replace(inputs=_uncleaned(prepared.inputs))
    if rotor and not arm.comb:
        unmodelled = _Unmodelled(rotor.turns, rotor.blades, rotor.doubt)
        prepared = prepared._replace(spectrum=replace(prepared.spectrum, rotor=unmodelled))
    return held._replace(prepared=prepared)
