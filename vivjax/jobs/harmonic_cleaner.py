"""Train the harmonic cleaner for several seeds at once, compare it on held-out pairs, and write a run folder."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from vivjax.errors import InputError
from vivjax.jobs import pairs, simulated
from vivjax.jobs.cleaners import CLEANER, architecture_of
from vivjax.jobs.finish import Run, finish, save, training_count
from vivjax.modal import twins
from vivjax.modal.cleaner import Architecture, Cleaner, HarmonicCleaner, log_gains
from vivjax.modal.twins import Example, Pair
from vivjax.report.cleaner import cleaner_sections
from vivjax.training import loop, revisions, runs

PARTS = {"comb": "no comb", "film": "no FiLM"}  # What a network can go without, and its name in the scores.
SHOWN_PAIRS = 2
Held = dict[str, list[Pair]]  # By source.


def train_cleaner(values: dict[str, Any], progress_bar: bool = True) -> Run:
    """Run a config's values. Called again after an interruption, it resumes."""
    workdir = values.pop("workdir")
    values = revisions.as_started(workdir, values)
    data, settings = values["data"], loop.TrainSettings(**values["train"])
    architecture = architecture_of(values["model"])
    _check(values)
    files = (
        [pairs.read_records(path, data["blades"]) for path in pairs.pair_files(data["path"])] if data["path"] else []
    )
    folder = runs.start_run(workdir, values)
    examples, held, facts = _data(data, files, progress_bar)

    def fit(shape: Architecture, checkpoints: str) -> loop.Trained:
        first = jax.tree.map(lambda leaf: leaf[0], examples.inputs)
        init, loss = HarmonicCleaner(shape).init, partial(twins.batch_loss, shape, values["loss"]["caution"])
        return loop.train(
            lambda key: init(key, first), loss, examples, settings, values["seeds"], folder / checkpoints,
            progress_bar=progress_bar,
        )  # fmt: skip

    trained = fit(architecture, "checkpoints")
    save(folder, trained, {"kind": CLEANER, "architecture": asdict(architecture)})
    methods = {"cleaner": _cleaners(architecture, trained)}
    for part in (each for each in values["without"] if getattr(architecture, each)):
        shape = replace(architecture, **dict[str, Any]({part: False}))
        methods[PARTS[part]] = _cleaners(shape, fit(shape, f"checkpoints_no_{part}"))
    best = methods["cleaner"][trained.seeds[trained.best]]
    shown = {}
    for source, members in held.items():
        gains = log_gains(best, [each.spectrum for each in members[:SHOWN_PAIRS]])
        shown[source] = list(zip(members, gains, strict=False))
    return finish(folder, trained, facts, pd.DataFrame(_evaluate(methods, held)), cleaner_sections(shown))


def _check(values: dict[str, Any]) -> None:
    simulated.check(values["data"])
    loop.check_seeds(values["seeds"])
    for name in ("views", "views_of_file", "blades"):
        if values["data"][name] < 1:
            raise InputError(f"--config.data.{name} must be 1 or more.")
    if not set(values["without"]) <= set(PARTS):
        raise InputError(f"Cannot train without {values['without']!r}. Give --config.without any of {tuple(PARTS)}.")


def _data(data: dict[str, Any], files: list[pairs.Records], progress_bar: bool) -> tuple[Example, Held, list[str]]:
    """Training examples, held-out pairs, and what to say of them. The last files are the ones held out."""
    cut = training_count(len(files))
    indices = tqdm(range(data["windows"]), "simulating", disable=not progress_bar)
    drawn = (pairs.simulated_records(data, simulated.TRAIN, index) for index in indices)
    rng = np.random.default_rng(data["seed"])
    examples = [
        *pairs.examples(drawn, data["views"], data["blurred_share"], rng),
        *pairs.examples(files[:cut], data["views_of_file"], data["blurred_share"], rng),
    ]
    tests = (pairs.simulated_records(data, simulated.TEST, index) for index in range(data["test_windows"]))
    held = {"simulator": [pairs.pair_of(each, rng, each.rotor) for each in tests]}
    facts = [f"Trained on {data['windows']} SIMULATED pairs, and scored on {data['test_windows']} others."]
    if files:
        held["files"] = [pairs.pair_of(each, rng, each.rotor) for each in files[cut:]]
        facts.append(f"Also trained on the first {cut} files of pairs, and scored on the last {len(files) - cut}.")
    else:
        facts.append("Our simulator alone was used. To add rotating/standstill pairs, give --config.data.path.")
    return simulated.stack(examples), held, facts


def _cleaners(architecture: Architecture, trained: loop.Trained) -> dict[int, Cleaner]:
    return {seed: Cleaner(architecture, trained.of_seed(index)) for index, seed in enumerate(trained.seeds)}


def _evaluate(methods: dict[str, dict[int, Cleaner]], held: Held) -> Iterator[dict[str, Any]]:
    for source, members in held.items():
        told = {
            "samples": [each.spectrum for each in members],
            "mean, spread": [replace(each.spectrum, rotor=pairs.blurred(each.rotor, 1)) for each in members],
        }
        for speed, spectra in told.items():
            gains: dict[tuple[str, int | None], list[np.ndarray]] = {
                (method, seed): log_gains(cleaner, spectra)
                for method, cleaners in methods.items()
                for seed, cleaner in cleaners.items()
            }
            gains["fixed notch", None] = [twins.fixed_notch(each) for each in spectra]
            for (method, seed), each in gains.items():
                row = {"source": source, "speed": speed, "method": method, "seed": seed}
                yield row | twins.score(zip(members, each, strict=True))
