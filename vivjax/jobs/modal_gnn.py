"""Train the estimator for several seeds at once, and evaluate each."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.jobs import corpus, simulated, tables
from vivjax.jobs.corpus import Example
from vivjax.jobs.finish import Run, finish, save, training_count
from vivjax.jobs.models import ESTIMATOR, architecture_of, load_model
from vivjax.jobs.prepare import Prepared, prepare
from vivjax.jobs.sources import open_sources
from vivjax.modal import objective
from vivjax.modal.cleaner import Cleaner
from vivjax.modal.identification import METHODS, Identified, find_modes
from vivjax.modal.losses import LossWeights
from vivjax.modal.metrics import ModeSet, score
from vivjax.modal.propose import Model
from vivjax.records import Window
from vivjax.report.identify import window_section
from vivjax.report.page import Section
from vivjax.training import loop, revisions, runs


class Held(NamedTuple):
    """A window that training never sees."""

    group: str
    window: Window
    prepared: Prepared
    truth: Any  # A ModeSet, once there is one to score against.


def train_estimator(values: dict[str, Any], progress_bar: bool) -> Run:
    workdir = values.pop("workdir")
    values = revisions.as_started(workdir, values)
    data, settings = values["data"], loop.TrainSettings(**values["train"])
    simulated.check(data)
    loop.check_seeds(values["seeds"])
    start = None if values["init"] == "scratch" else load_model(values["init"])
    architecture, weights = architecture_of(values["model"]), LossWeights(**values["loss"])
    if start and architecture.messages == "none":  # The default: weights that were trained with messages keep them.
        architecture = replace(architecture, messages=start.architecture.messages)
    if start and start.architecture != architecture:
        raise InputError(
            f"The weights {values['init']} are of another model than this config's. Use --config.init=scratch."
        )
    refine = bool(weights.agreement) and not architecture.slot_bands_hz
    if not (refine or weights.reconstruction):
        raise InputError(
            "No loss fits the modes to the data: reconstruction is 0, and agreement is 0 or the slots are global. "
            "Give --config.loss.reconstruction=1, or start from the :baseline variant for global slots."
        )
    corpus.cleaner_of(data)
    own = _own_windows(data) if data["path"] else None
    folder = runs.start_run(workdir, values)
    examples, held, facts = (
        _own_data(*own, start, refine) if own else _simulated_data(data, start, refine, progress_bar)
    )

    if own and len(own[0]) >= data["windows"]:
        facts.append(f"Only the first {data['windows']} windows were read; --config.data.windows takes more.")

    first = jax.tree.map(lambda leaf: leaf[0], next(iter(examples.values())).inputs)
    init = partial(objective.initial_params, architecture, first) if start is None else lambda _: start.params
    loss = partial(objective.batch_loss, architecture, weights)
    trained = loop.train(
        init, loss, examples, settings, values["seeds"], folder / "checkpoints", progress_bar=progress_bar
    )
    save(folder, trained, {"kind": ESTIMATOR, "architecture": asdict(architecture)})

    models = [Model(architecture, trained.of_seed(index)) for index in range(len(trained.seeds))]
    rows = [
        {"seed": seed} | row for seed, model in zip(trained.seeds, models, strict=True) for row in evaluate(model, held)
    ]
    return finish(folder, trained, facts, pd.DataFrame(rows), [_example(models[trained.best], held[0])])


Data = tuple[dict[str, Example], list[Held], list[str]]


def held_out(data: dict[str, Any], group: str, indices: range, cleaner: Cleaner | None) -> list[Held]:
    """Test windows of a simulated group, with their truth."""
    held = []
    for index in indices:
        drawn = simulated.draw(data, group, simulated.TEST, index)
        pending = corpus.pending_of(drawn, f"Simulated {group} {index}")
        (prepared,) = prepare([pending], cleaner)
        truth = ModeSet(drawn.frequency_hz * prepared.spectrum.duration_s, drawn.damping_ratio, drawn.shapes)
        held.append(Held(group, replace(pending.window, samples=None), prepared, truth))
    return held


def _simulated_data(data: dict[str, Any], teacher: Model | None, refine: bool, progress_bar: bool) -> Data:
    cleaner = corpus.cleaner_of(data)
    held = [each for group in data["simulated"] for each in held_out(data, group, range(data["test_windows"]), cleaner)]
    count = data["windows"] * len(data["simulated"])
    facts = [
        f"All data are SIMULATED: {count} windows to train on and {len(held)} others to score against their truth. "
        "To train on measured records, give --config.data.path."
    ]
    return corpus.simulated_corpus(data, teacher, refine, progress_bar), held, facts


def _own_windows(data: dict[str, Any]) -> tuple[list[Held], int]:
    """The first `data["windows"]` usable windows that are alike enough to stack, and how many were passed over."""
    path = data["path"]
    sources = open_sources(path, data["site"], data["fs"], window_s=data["window_s"], scada=data["scada"])
    found, seen, cleaner = [], 0, corpus.cleaner_of(data)
    for pending in sources:
        seen += 1
        if pending.window.status == "ok":
            found.append(Held("own", replace(pending.window, samples=None), prepare([pending], cleaner)[0], None))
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
    cut = training_count(len(found))
    examples = simulated.stack(list(corpus.examples((each.prepared for each in found[:cut]), teacher, refine)))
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


def _identify(model: Model | None, held: list[Held], method: str) -> list[Identified]:
    return find_modes(model, [each.prepared.spectrum for each in held], [each.prepared.inputs for each in held], method)


def _mode_set(held: Held, found: Identified) -> ModeSet:
    spectrum = held.prepared.spectrum
    modes = [each for each in tables.in_band(found, spectrum) if not each.reason]
    shapes = np.reshape([each.shape * spectrum.unit for each in modes], (len(modes), len(spectrum.unit)))
    return ModeSet(
        np.array([each.frequency for each in modes]), np.array([each.damping_ratio for each in modes]), shapes
    )


def evaluate(model: Model | None, held: list[Held], methods: Sequence[str] = METHODS[::-1]) -> Iterator[dict[str, Any]]:
    """The scores of each group and method. With no model, peaks are picked."""
    for group in dict.fromkeys(each.group for each in held):
        members = [each for each in held if each.group == group]
        for method in methods:
            found = zip(members, _identify(model, members, method), strict=True)
            yield {"group": group, "method": method} | score((each.truth, _mode_set(each, fit)) for each, fit in found)


def _example(model: Model, example: Held) -> Section:
    window = example.window
    found = _identify(model, [example], "refined")[0]
    modes, candidates, _ = tables.frames(
        tables.analysed(window, example.prepared, found), [each.name for each in window.channels]
    )
    return window_section(tables.detail(window, example.prepared, found), modes, candidates)
