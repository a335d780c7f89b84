"""`vivjax train`: train the estimator for several seeds at once, evaluate each, and write a run folder."""

import glob
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from vivjax.errors import InputError
from vivjax.files import write_atomically, write_table
from vivjax.jobs import corpus, tables
from vivjax.jobs.corpus import Example
from vivjax.jobs.models import architecture_of, load_model, save_models
from vivjax.jobs.prepare import Prepared, window_of
from vivjax.jobs.sources import open_sources
from vivjax.modal import objective
from vivjax.modal.identification import METHODS, Identified, find_modes
from vivjax.modal.losses import LossWeights
from vivjax.modal.metrics import ModeSet, score
from vivjax.modal.propose import Model
from vivjax.records import Window
from vivjax.report import figures
from vivjax.report.identify import Detail, window_section
from vivjax.report.page import Section, render
from vivjax.training import loop, runs
from vivjax.training.config import load_config

HELD_OUT = 0.2  # Of the user's windows, at the end.


class Held(NamedTuple):
    """A window that training never sees."""

    group: str
    window: Window
    prepared: Prepared
    truth: Any  # A ModeSet, once there is one to score against.


@dataclass(frozen=True)
class Run:
    folder: Path
    facts: list[str]
    scores: pd.DataFrame  # A row for each seed, group and method.
    model: Model  # The seed whose training loss ended lowest.

    def mean_scores(self) -> pd.DataFrame:
        """Mean and standard deviation over seeds."""
        grouped = self.scores.drop(columns="seed").groupby(["group", "method"], sort=False)
        return grouped.agg(_mean_and_spread).reset_index()

    def summary(self) -> str:
        return "\n".join(
            [*self.facts, self.mean_scores().to_string(index=False), f"The run and report.html are in {self.folder}"]
        )


def _mean_and_spread(values: pd.Series) -> str:
    if not np.isfinite(values).all():
        return "-"
    return f"{values.mean():.3g}" + (f" ± {values.std():.2g}" if len(values) > 1 else "")


def train(config: ConfigDict | str, *, progress_bar: bool = True) -> Run:
    """Run a config, or "NAME_OR_FILE[:VARIANT]". Called again after an interruption, it resumes."""
    values = (load_config(config) if isinstance(config, str) else config).to_dict()
    workdir, data, settings = values.pop("workdir"), values["data"], loop.TrainSettings(**values["train"])
    start = None if values["init"] == "scratch" else load_model(values["init"])
    architecture, weights = architecture_of(values["model"]), LossWeights(**values["loss"])
    if start and start.architecture != architecture:
        raise InputError(
            f"The weights {values['init']} are of another model than this config's. Use --config.init=scratch."
        )
    refine = bool(weights.agreement) and not architecture.slot_bands_hz
    own = _own_windows(data) if data["path"] else None
    folder = runs.start_run(workdir, values)
    examples, held, facts = (
        _own_data(*own, start, refine) if own else _simulated_data(data, start, refine, progress_bar)
    )

    first = jax.tree.map(lambda leaf: leaf[0], next(iter(examples.values())).inputs)
    init = partial(objective.initial_params, architecture, first) if start is None else lambda _: start.params
    loss = partial(objective.batch_loss, architecture, weights)
    trained = loop.train(
        init, loss, examples, settings, values["seeds"], folder / "checkpoints", progress_bar=progress_bar
    )
    final = np.nan_to_num(trained.history["loss"][:, -max(settings.steps // 10, 1) :], nan=np.inf)
    chosen = int(np.median(final, axis=1).argmin())
    save_models(folder / runs.WEIGHTS_FILE, architecture, trained.params, trained.seeds, chosen)
    runs.save_metrics(folder / runs.METRICS_FILE, trained.history, trained.seeds)
    facts.append(
        f"Seed {trained.seeds[chosen]} ended with the lowest training loss, and is the one that --model loads."
    )
    if trained.skipped.any():
        facts.append(f"Steps skipped for a loss that was not finite, by seed: {trained.skipped.tolist()}.")

    models = [
        Model(architecture, jax.tree.map(lambda leaf, k=k: leaf[k], trained.params)) for k in range(len(trained.seeds))
    ]
    rows = [
        {"seed": seed} | row
        for seed, model in zip(trained.seeds, models, strict=True)
        for row in _evaluate(model, held)
    ]
    run = Run(folder, facts, pd.DataFrame(rows), models[chosen])
    write_table(folder / "scores.csv", run.scores)
    write_atomically(folder / "report.html", _report(run, trained, held[0]).encode())
    return run


Data = tuple[dict[str, Example], list[Held], list[str]]


def _simulated_data(data: dict[str, Any], teacher: Model | None, refine: bool, progress_bar: bool) -> Data:
    if min(data["windows"], data["test_windows"]) < 1:
        raise InputError("--config.data.windows and --config.data.test_windows must each be 1 or more.")
    held = []
    for group in data["simulated"]:
        for index in range(data["test_windows"]):
            drawn = corpus.draw(data, group, corpus.TEST, index)
            prepared = corpus.prepare_simulation(drawn)
            truth = ModeSet(drawn.frequency_hz * prepared.spectrum.duration_s, drawn.damping_ratio, drawn.shapes)
            held.append(Held(group, window_of(drawn, f"Simulated {group} {index}"), prepared, truth))
    count = data["windows"] * len(data["simulated"])
    facts = [
        f"All data are SIMULATED: {count} windows to train on and {len(held)} others to score against their truth. "
        "To train on measured records, give --config.data.path."
    ]
    return corpus.simulated_corpus(data, teacher, refine, progress_bar), held, facts


def _own_windows(data: dict[str, Any]) -> tuple[list[Held], int]:
    """The first `data["windows"]` usable windows that are alike enough to stack, and how many were passed over."""
    path = data["path"]
    pattern = os.path.join(glob.escape(path), "*") if os.path.isdir(path) else path
    paths = [path] if os.path.isfile(path) else sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)))
    if not paths:
        raise InputError(f"{path}: no such records. Give --config.data.path a file, a folder or a quoted pattern.")
    sources = open_sources(paths, data["site"], data["fs"], window_s=data["window_s"])
    found, seen = [], 0
    for pending in sources:
        seen += 1
        if pending.window.status == "ok":
            found.append(Held("own", replace(pending.window, samples=None), pending.prepared(), None))
        if len(found) >= data["windows"]:
            break
    kinds = [(each.window.channels, each.prepared.spectrum.cells.bins.shape) for each in found]
    usual = Counter(kinds).most_common(1)
    found = [each for each, kind in zip(found, kinds, strict=True) if kind == usual[0][0]]
    if len(found) < 2:
        cause = sources.refused[0] if sources.refused else "Give more records, or a shorter --config.data.window_s."
        raise InputError(f"{path}: training needs 2 or more usable windows and found {len(found)}. {cause}")
    return found, seen - len(found)


def _own_data(found: list[Held], passed_over: int, teacher: Model | None, refine: bool) -> Data:
    cut = len(found) - max(round(HELD_OUT * len(found)), 1)
    examples = corpus.stack(list(corpus.examples((each.prepared for each in found[:cut]), teacher, refine)))
    facts = [
        f"Trained on {cut} of your windows. They have no known modes, so the last {len(found) - cut} "
        "score how well the network alone agrees with refinement started from the shipped weights."
    ]
    if passed_over:
        facts.append(
            f"Passed over {passed_over} windows or files that were unusable, or had other channels or another length."
        )
    held = found[cut:]
    references = [
        _mode_set(each, fit) for each, fit in zip(held, _identify(load_model(), held, "refined"), strict=True)
    ]
    return {"own": examples}, [each._replace(truth=truth) for each, truth in zip(held, references, strict=True)], facts


def _identify(model: Model, held: list[Held], method: str) -> list[Identified]:
    return find_modes(model, [each.prepared.spectrum for each in held], [each.prepared.inputs for each in held], method)


def _mode_set(held: Held, found: Identified) -> ModeSet:
    spectrum = held.prepared.spectrum
    modes = [each for each in tables.in_band(found, spectrum) if not each.reason]
    shapes = np.reshape([each.shape * spectrum.unit for each in modes], (len(modes), len(spectrum.unit)))
    return ModeSet(
        np.array([each.frequency for each in modes]), np.array([each.damping_ratio for each in modes]), shapes
    )


def _evaluate(model: Model, held: list[Held]) -> Iterator[dict[str, Any]]:
    for group in dict.fromkeys(each.group for each in held):
        members = [each for each in held if each.group == group]
        for method in reversed(METHODS):
            found = zip(members, _identify(model, members, method), strict=True)
            yield {"group": group, "method": method} | score((each.truth, _mode_set(each, fit)) for each, fit in found)


def _report(run: Run, trained: loop.Trained, example: Held) -> str:
    window, spectrum = example.window, example.prepared.spectrum
    found = _identify(run.model, [example], "refined")[0]
    modes, candidates, _ = tables.frames(
        tables.analysed(window, spectrum, found), [each.name for each in window.channels]
    )
    terms = ("loss", "reconstruction", "agreement", "anchor", "smoothness", "distinctness")
    curves = figures.losses_figure(
        {name: trained.history[name] for name in terms if name in trained.history}, trained.seeds
    )
    note = "Mean ± standard deviation over seeds. Errors are medians; a dash means that over half were missed."
    sections = [
        Section("", run.facts),
        Section("Scores on held-out windows", [note], [], run.mean_scores()),
        Section("Training", [], [curves]),
        window_section(
            Detail(window.source, window.start, window.channels, spectrum, found.outcomes), modes, candidates
        ),
        Section("Each seed", [], [], run.scores),
    ]
    return render(f"Training run {run.folder.name}", sections)
