"""What the VIVformer and VAE experiments share: their data, recipes, scores and run folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.files import claim_folder, write_table
from vivjax.jobs.finish import Run
from vivjax.jobs.riser import output, scoring
from vivjax.jobs.riser.reading import Layout, check_whole, read_runs, seen_before, source_of
from vivjax.jobs.riser.training import MOST_HISTORY, MOST_HORIZON, Corpus
from vivjax.records import Channel, Site
from vivjax.report import figures
from vivjax.report import viv as report
from vivjax.report.page import Section
from vivjax.simulate import riser
from vivjax.training import loop, runs
from vivjax.viv import baselines, evaluation, examples, fitting, vivformer
from vivjax.viv.gauge import Gauge, gauge_of
from vivjax.viv.trainer import Trainer

ERRORS_FILE = "errors.csv"
ONE_SEED, ENSEMBLE = f"{scoring.OURS}, one seed", f"{scoring.OURS}, all seeds"
CASE = ["seed", "study", "case"]
SCORES_NOTE = (
    "Mean square error over variance on the test part, by steps ahead, and the range over all steps of the share of "
    "values inside the 90% interval. Where seeds differ: mean ± standard deviation."
)


class Trial(NamedTuple):
    """A forecaster of one line and its rivals, trained on the same runs."""

    gauge: Gauge
    fitted: fitting.Fitted
    rivals: dict[str, baselines.Baseline]


@dataclass
class Study:
    """An experiment under way. Its studies use the first line of sensors, in SI."""

    values: dict[str, Any]
    folder: Path
    corpus: Corpus
    training: list[np.ndarray]
    test: list[np.ndarray]
    recipe: fitting.Recipe
    trainer: Trainer
    facts: list[str]
    rows: list[scoring.Row] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    @property
    def gauge(self) -> Gauge:
        return self.corpus.gauges[0]

    @property
    def positions_m(self) -> np.ndarray | None:
        return self.gauge.positions if self.corpus.layout.placed else None

    def trial_of(self, gauge: Gauge, fitted: fitting.Fitted) -> Trial:
        return Trial(gauge, fitted, baselines.fit(fitted.examples, gauge.live))

    def trial(
        self, name: str, training: Sequence[np.ndarray], history: int, horizon: int, sensors: Any = slice(None)
    ) -> Trial | None:
        """None, with a note, if the runs are too short for it."""
        kept = [run[:, sensors] for run in training]
        gauge = gauge_of(kept, self.gauge.positions[sensors])
        ready = [gauge.centred(run) for run in kept]
        if not examples.enough(ready, history, horizon) or max(map(len, self.test)) < history + horizon:
            self.facts.append(f"Left out, as the records are too short for it: {name}.")
            return None
        trainer = self.trainer.within(name.replace(" ", "_"))
        return self.trial_of(
            gauge, fitting.fit(ready, gauge.positions, gauge.live, history, horizon, self.recipe, trainer)
        )

    def score(self, study: str, case: str, trial: Trial, sensors: Any = slice(None)) -> None:
        model = trial.fitted.model
        cases = evaluation.cases_of(trial.gauge, [run[:, sensors] for run in self.test], model.history, model.horizon)
        for index, seed in enumerate(self.trainer.seeds):
            self.add(study, case, scoring.of_model(cases, model.of_seed(index), ONE_SEED), seed)
        self.add(study, case, scoring.of_model(cases, model, ENSEMBLE) + scoring.of_baselines(cases, trial.rivals))

    def add(self, study: str, case: str, rows: Sequence[scoring.Row], seed: float = np.nan) -> None:
        self.rows += [{"seed": seed, "study": study, "case": case} | row for row in rows]

    def curves(self, title: str, trained: loop.Trained) -> None:
        drawn = {
            name: each for name, each in trained.history.items() if name in ("loss", "validation_loss", "divergence")
        }
        self.sections.append(Section(f"Losses: {title}", [], [figures.losses_figure(drawn, trained.seeds)]))

    def finish(self, title: str) -> Run:
        errors = pd.DataFrame(self.rows).astype({"seed": "Int64"})
        run = Run(self.folder, self.facts, scoring.by_method(errors, CASE))
        write_table(self.folder / ERRORS_FILE, errors)
        write_table(self.folder / "scores.csv", run.scores)
        tables = []
        for study, rows in errors.groupby("study", sort=False):
            table = replace(run, scores=scoring.by_method(rows, CASE)).mean_scores().drop(columns="study")
            cases = [(str(case), each) for case, each in rows.groupby("case", sort=False) if each.step.max() > 1]
            tables.append(
                Section(str(study).capitalize(), [], [report.error_figure(each, case) for case, each in cases], table)
            )
        output.write_report(self.folder, title, [Section("", [*self.facts, SCORES_NOTE]), *self.sections, *tables])
        return run


def begin(values: dict[str, Any], progress_bar: bool, more_files: Sequence[str] = ()) -> Study:
    """Check the config, read or simulate the data, split them in time and make the run folder."""
    workdir, history, horizon = (
        values.pop("workdir").replace("{experiment}", values["experiment"]),
        *map(values.get, ("history", "horizon")),
    )
    check_whole("history", history, MOST_HISTORY)
    check_whole("horizon", horizon, MOST_HORIZON)
    loop.check_seeds(values["seeds"])
    settings = values["forecaster"] | {"architecture": vivformer.Architecture(**values["forecaster"]["architecture"])}
    recipe = fitting.Recipe(**settings | {"train": loop.TrainSettings(**settings["train"])})
    layout, training, test, source = _data(values["data"], values["history"])
    corpus = Corpus.of(layout, training, source)
    corpus.check_enough(values["history"], values["horizon"])
    if max(map(len, test)) < values["history"] + values["horizon"]:
        raise InputError(f"{source}: the test part is shorter than the horizon, {horizon}. Lower --config.horizon.")
    folder = runs.start_run(workdir, values)
    claim_folder(folder, "train", [ERRORS_FILE, *more_files])
    facts = [
        f"Data: {source}. {sum(map(len, training)):,} rows to train on, and {sum(map(len, test)):,} others to test."
    ]
    facts += seen_before(training, test, values["history"])
    if len(layout.lines) > 1:
        facts.append(f"The model has all lines of sensors. The studies use the first: {layout.lines[0].label}.")
    training, test = ([run[:, layout.lines[0].columns] for run in part] for part in (training, test))
    trainer = Trainer(values["seeds"], folder / "checkpoints", progress_bar, curves=True)
    return Study(values, folder, corpus, training, test, recipe, trainer, facts)


def _data(data: dict[str, Any], history: int) -> tuple[Layout, list[np.ndarray], list[np.ndarray], str]:
    if data["path"] is None:
        record = riser.simulate(riser.TOWING_TANK, data["frames"], data["seed"])
        channels = [
            Channel(f"ch{index + 1}", position_m=place) for index, place in enumerate(record.positions_m.tolist())
        ]
        layout, read = read_runs(record.samples / record.riser.diameter_m, Site(channels=tuple(channels)), record.fs)
        return layout, *examples.split([read[0].samples], history), "a SIMULATED towing tank, in diameters"
    layout, read = read_runs(data["path"], data["site"], data["fs"])
    if data["test_path"] is None:
        return layout, *examples.split([run.samples for run in read], history), source_of(read)
    test = read_runs(data["test_path"], data["site"], data["fs"], layout=layout)[1]
    return layout, [run.samples for run in read], [run.samples for run in test], source_of(read)
