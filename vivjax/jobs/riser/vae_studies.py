"""`python -m experiments.vae`: generated records judged as physics, and as data to train on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.files import write_table
from vivjax.jobs.finish import Run
from vivjax.jobs.riser.generator import RiserGenerator
from vivjax.jobs.riser.reading import check_whole
from vivjax.jobs.riser.study import Study, Trial, begin
from vivjax.report import viv as report
from vivjax.report.page import Section
from vivjax.training import loop, runs
from vivjax.viv import evaluation, examples, generator, vae
from vivjax.viv.gauge import Gauge

LIKENESS_FILE = "likeness.csv"


def train_vae(values: dict[str, Any], progress_bar: bool) -> Run:
    options, lengths = values["studies"], (values["history"], values["horizon"])
    settings = values["generator"] | {"architecture": vae.Architecture(**values["generator"]["architecture"])}
    recipe = generator.Recipe(**settings | {"train": loop.TrainSettings(**settings["train"])})
    check_whole("generator.window", recipe.window, 1000, 2)
    check_whole("studies.generated_count", options["generated_count"], 1000)
    check_whole("studies.generated_length", options["generated_length"], 10_000, 2)
    if not 0 <= options["scarce_share"] < 1:
        raise InputError(f"Cannot use studies.scarce_share = {options['scarce_share']}. Give 0, or a share below 1.")
    study = begin(values, progress_bar, [LIKENESS_FILE])
    fitted = study.corpus.forecasters(*lengths, study.recipe, study.trainer)
    lines = study.corpus.generators(None if recipe.architecture.dense else fitted, recipe, study.trainer.within("vae"))
    RiserGenerator(study.corpus.layout, study.corpus.gauges, [line for line, _ in lines]).save(
        study.folder / runs.WEIGHTS_FILE
    )
    (model, trained), real = lines[0], study.trial_of(study.gauge, fitted[0])
    runs.save_metrics(study.folder / runs.METRICS_FILE, trained.history, values["seeds"])
    study.curves("VAE", trained)
    models = {recipe.physics_weight: model}
    for weight in set(options["physics_weights"]) - set(models):
        models[weight] = _generator(
            study, f"physics_{weight}", real, study.training, replace(recipe, physics_weight=weight)
        )
    _likeness(study, models, recipe.window)
    study.score("trained on generated data", "real data", real)
    if alone := study.trial("generated data alone", _drawn(study, model, study.gauge), *lengths):
        study.score("trained on generated data", "generated data alone", alone)
    if options["scarce_share"]:
        _scarce(study, recipe, options["scarce_share"], lengths)
    return study.finish("VAE")


def _generator(
    study: Study, name: str, trial: Trial, training: list[np.ndarray], recipe: generator.Recipe
) -> generator.Generator:
    fitted, ready = None if recipe.architecture.dense else trial.fitted, [*map(trial.gauge.centred, training)]
    return generator.fit(ready, trial.gauge.live, fitted, recipe, study.trainer.within(name))[0]


def _standard(study: Study, model: generator.Generator, seed: int = 0) -> np.ndarray:
    options = study.values["studies"]
    length = options["generated_length"] if model.ahead else model.network.steps
    return generator.generate(model, options["generated_count"], length, seed)


def _drawn(study: Study, model: generator.Generator, gauge: Gauge) -> list[np.ndarray]:
    """Runs in SI. Those of the published VAE come from its first seed."""
    return list(gauge.restored(_standard(study, model if model.ahead else model.of_seed(0))))


def _likeness(study: Study, models: dict[float, generator.Generator], window: int) -> None:
    gauge, training = study.gauge, study.corpus.runs[0]
    # A test run may open with a history that was trained on.
    unseen = [gauge.centred(run)[study.values["history"] :] for run in study.test]
    rows = [
        {"seed": seed, "loss": f"physics weight {weight:g}"}
        | evaluation.likeness(_standard(study, model.of_seed(index), seed), training, unseen, gauge, window)
        for weight, model in sorted(models.items())
        for index, seed in enumerate(study.trainer.seeds)
    ]
    write_table(study.folder / LIKENESS_FILE, pd.DataFrame(rows))
    table = Run(study.folder, [], pd.DataFrame(rows)).mean_scores()
    study.sections.append(Section("Generated records as physics", report.LIKENESS, [], table))
    made = {
        f"generated, physics weight {weight:g}": _standard(study, model.of_seed(0)) for weight, model in models.items()
    }
    shown = {name: evaluation.alike(each, training)[0] for name, each in made.items()}
    shown = {"real": evaluation.alike(next(iter(made.values())), training)[1]} | shown
    figures = report.comparison_figures(shown, study.corpus.layout.fs, study.positions_m, gauge.period)
    study.sections.append(Section("Real beside generated", [report.STANDARD_UNITS], figures))


def _scarce(study: Study, recipe: generator.Recipe, share: float, lengths: tuple[int, int]) -> None:
    """The generator too learns from the scarce data alone."""
    few = [run[-max(round(share * len(run)), 1) :] for run in study.training]
    name = f"{sum(map(len, few))} real rows"
    if not (real := study.trial(name, few, *lengths)):
        return
    study.score("scarce data", name, real)
    if recipe.architecture.dense and not examples.enough(few, 1, recipe.window - 1):
        return
    added = _drawn(study, _generator(study, "scarce_vae", real, few, recipe), real.gauge)
    if both := study.trial(f"{name} and generated ones", [*added, *few], *lengths):
        study.score("scarce data", f"{name} and generated ones", both)
