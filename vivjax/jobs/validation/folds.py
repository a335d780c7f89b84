"""Direction 4: networks trained with one date left out, and their slots against SSI's families on that date."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from vivjax.jobs import corpus as training
from vivjax.jobs import simulated
from vivjax.jobs.analysis import Analysis
from vivjax.jobs.models import architecture_of, load_model
from vivjax.jobs.prepare import Pending, prepare
from vivjax.jobs.validation.corpus import Corpus
from vivjax.jobs.validation.field import Found, Reference
from vivjax.jobs.validation.methods import Identify
from vivjax.modal import objective
from vivjax.modal.cleaner import Cleaner
from vivjax.modal.estimator import Architecture
from vivjax.modal.losses import LossWeights
from vivjax.modal.metrics import ModeSet
from vivjax.modal.propose import Model
from vivjax.training import loop
from vivjax.validation.families import allocation

Bands = tuple[tuple[float, float], ...]
PUBLISHED_BANDS: Bands = ((0.2, 0.5), (0.2, 0.5), (1.3, 3.0), (1.3, 3.0))


class Recipe(NamedTuple):
    """How to train one network. Making it checks the config."""

    architecture: Architecture
    start: Model | None
    weights: LossWeights
    settings: loop.TrainSettings

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Recipe":
        start = None if values["init"] == "scratch" else load_model(values["init"])
        architecture = start.architecture if start else architecture_of(values["model"])
        return cls(architecture, start, LossWeights(**values["loss"]), loop.TrainSettings(**values["train"]))

    def with_bands(self, bands: Bands) -> "Recipe":
        if self.start or not self.architecture.slot_bands_hz:
            return self
        return self._replace(architecture=replace(self.architecture, slot_bands_hz=bands))


class OutOfFold(NamedTuple):
    """A method for a corpus's windows, in any form: each goes to the network that never saw its date."""

    analyses: Mapping[str, Analysis]
    dates: np.ndarray

    def __call__(self, windows: Sequence[Pending]) -> Found:
        found: dict[int, ModeSet] = {}
        for date, analysis in self.analyses.items():
            held = np.flatnonzero(self.dates == date).tolist()
            found |= dict(zip(held, Identify(analysis)([windows[index] for index in held]), strict=True))
        return [found[index] for index in range(len(windows))]

    def changed(self, **changes: Any) -> "OutOfFold":
        return self._replace(analyses={date: replace(each, **changes) for date, each in self.analyses.items()})


def slot_bands(recipes: Sequence[Recipe], families_hz: np.ndarray) -> tuple[Bands, bool]:
    """The config's bands and True; or, if one holds no family, bands round the lowest family and round the rest."""
    given = next(filter(None, (each.architecture.slot_bands_hz for each in recipes)), PUBLISHED_BANDS)
    if all(((low < families_hz) & (families_hz < high)).any() for low, high in given):
        return given, True
    groups = [each for each in (families_hz[:1], families_hz[1:]) if len(each)]
    return tuple(band for each in groups for band in 2 * [(float(each[0] / 1.2), float(each[-1] * 1.2))]), False


def train_folds(
    recipe: Recipe, corpus: Corpus, cleaner: Cleaner, seeds: Sequence[int], checkpoints: Path, progress_bar: bool
) -> dict[int, OutOfFold]:
    """Each seed's networks, alone and unrefined. All seeds and folds train at once."""
    architecture, start, weights, settings = recipe
    refine = bool(weights.agreement) and not architecture.slot_bands_hz
    prepared = (prepare([each], cleaner)[0] for each in corpus.windows)
    examples = simulated.stack(list(training.examples(prepared, start, refine)))
    first = jax.tree.map(lambda leaf: leaf[0], examples.inputs)
    init = partial(objective.initial_params, architecture, first) if start is None else lambda _: start.params
    dates = list(dict.fromkeys(corpus.dates))
    runs = [(seed, date) for seed in seeds for date in dates]
    trained = loop.train(
        init, partial(objective.batch_loss, architecture, weights), {"corpus": examples}, settings,
        [(seed * len(dates) + dates.index(date)) % 2**32 for seed, date in runs], checkpoints,
        split=loop.Split([np.flatnonzero(corpus.dates != date) for _, date in runs]), progress_bar=progress_bar,
    )  # fmt: skip
    models = {run: Model(architecture, trained.of_seed(index)) for index, run in enumerate(runs)}
    return {
        seed: OutOfFold({date: Analysis("network", models[seed, date], cleaner) for date in dates}, corpus.dates)
        for seed in seeds
    }


class Contest(NamedTuple):
    """The band of the highest slots, and the families that compete for them."""

    band_hz: tuple[float, float]
    slots: int
    families_hz: np.ndarray
    present: np.ndarray  # [window, family], by SSI.

    @classmethod
    def of(cls, bands: Bands, reference: Reference) -> "Contest":
        low, high = band = max(bands)
        inside = (low < reference.families_hz) & (reference.families_hz < high)
        return cls(band, bands.count(band), reference.families_hz[inside], reference.present[:, inside])

    def inside(self, windows: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [each[(each > self.band_hz[0]) & (each < self.band_hz[1])] for each in windows]

    def table(self, methods: Mapping[tuple[str, int | None], Sequence[np.ndarray]]) -> pd.DataFrame:
        """A row for each (method, seed), from its frequencies in each window."""
        rows = [
            {"method": name, "seed": seed} | allocation(self.present, self.inside(each), self.families_hz, self.slots)
            for (name, seed), each in methods.items()
        ]
        return pd.DataFrame(rows).astype({"seed": "Int64"})
