"""Run the five directions, and write their tables and report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from vivjax.classical import METHODS as CLASSICAL
from vivjax.errors import InputError
from vivjax.files import claim_folder, write_atomically, write_table
from vivjax.jobs.analysis import Analysis
from vivjax.jobs.cleaners import load_cleaner
from vivjax.jobs.finish import Run
from vivjax.jobs.listing import list_records
from vivjax.jobs.models import load_model
from vivjax.jobs.validation import field, folds, known
from vivjax.jobs.validation.corpus import Corpus, load_corpus
from vivjax.jobs.validation.field import Found, Reference
from vivjax.jobs.validation.folds import OutOfFold, Recipe
from vivjax.jobs.validation.methods import Identify, frequencies, preprocessed
from vivjax.modal.identification import METHODS
from vivjax.report import validation as report
from vivjax.report.page import Section, render
from vivjax.training import loop, runs
from vivjax.validation.shapes import profile

TABLES = ("scores", "openfast", "families", "audit", "shapes", "allocation", "persistence")


@dataclass(frozen=True)
class Validation(Run):
    """`facts` are the findings, and `scores` is direction 1. A direction that could not run has no table."""

    tables: dict[str, pd.DataFrame]

    def summary(self) -> str:
        return "\n".join([*self.facts, f"The tables and report.html are in {self.folder}"])


class _Study(NamedTuple):
    """What the directions share."""

    corpus: Corpus
    reference: Reference
    name: str  # Of the network under test,
    subject: OutOfFold  # its method,
    found: Found  # and its modes.
    alone: dict[tuple[str, int], Found]  # Those of each network and seed that was trained here, unrefined.

    @property
    def analysis(self) -> Analysis:
        """For records outside the corpus, any fold's network will do."""
        return next(iter(self.subject.analyses.values()))

    @property
    def title(self) -> str:
        return f"{self.name}, {self.analysis.method}"


def validate(values: dict[str, Any], progress_bar: bool = True) -> Validation:
    """Run a config's values. Called again after an interruption, its training resumes."""
    workdir, name = values.pop("workdir"), values["model"]
    _check(values)
    recipes = {key: Recipe.of(each) for key, each in values["networks"].items()}
    cleaner, model = load_cleaner(values["cleaner"]), None if name in recipes else load_model(name)
    corpus = load_corpus(values["data"])
    cases, leaks = _openfast_cases(values, corpus)
    with threadpool_limits(1):
        reference = _reference(values, corpus)
    folder = runs.start_run(workdir, values)
    claim_folder(folder, "train", [f"{each}.csv" for each in TABLES])

    bands, as_given = folds.slot_bands(list(recipes.values()), reference.families_hz)
    trained = {
        key: folds.train_folds(
            recipe if as_given else recipe.with_bands(bands), corpus, cleaner, values["seeds"],
            folder / "checkpoints" / key, progress_bar,
        )
        for key, recipe in recipes.items()
    }  # fmt: skip
    if name in trained:
        subject = trained[name][values["seeds"][0]].changed(method=values["method"])
    else:
        subject = OutOfFold(dict.fromkeys(corpus.dates, Analysis(values["method"], model, cleaner)), corpus.dates)

    with threadpool_limits(1):
        alone = {(key, seed): one(corpus.windows) for key, each in trained.items() for seed, one in each.items()}
        label = "default" if name == "shipped" else Path(name).name
        study = _Study(corpus, reference, label, subject, subject(corpus.windows), alone)
        methods = {study.title: Identify(study.analysis)} | {each: Identify(Analysis(each)) for each in CLASSICAL}
        directions = (
            lambda: report.synthetic(known.synthetic(values["synthetic"], values["data"]["seed"], methods)),
            lambda: report.openfast(pd.DataFrame(known.scores(cases, methods)) if cases else None, leaks),
            lambda: _independent(study, values["least_share"]),
            lambda: _slots(study, bands),
            lambda: _persistence(study),
        )
        parts = [each() for each in tqdm(directions, "directions", disable=not progress_bar, leave=False)]
    return _write(folder, corpus.facts, parts)


def _check(values: dict[str, Any]) -> None:
    loop.check_seeds(values["seeds"])
    if values["method"] not in METHODS:
        raise InputError(f"--config.method={values['method']} is unknown. Use one of: {', '.join(METHODS)}.")
    if not 0 < values["least_share"] <= 1:
        raise InputError(f"--config.least_share={values['least_share']} is impossible. Give above 0 and up to 1.")
    if values["synthetic"]["count"] < 1:
        raise InputError(f"--config.synthetic.count={values['synthetic']['count']} is impossible. Give 1 or more.")


def _openfast_cases(values: dict[str, Any], corpus: Corpus) -> tuple[list[known.Case], list[str]]:
    path, named = values["openfast"]["path"], values["openfast"]["training"]
    if not path:
        return [], []
    paths = known.training_paths(
        [values["model"], values["cleaner"], *(each["init"] for each in values["networks"].values())]
    )
    if named:
        list_records([named])  # A mistyped path is an error; a run's own may have moved.
    return known.unshared(known.read_openfast(path), [*paths, named] if named else paths, corpus.windows)


def _reference(values: dict[str, Any], corpus: Corpus) -> Reference:
    reference = field.reference_of(corpus, values["least_share"])
    if not len(reference.families_hz):
        raise InputError(
            f"{values['data']['path'] or 'The corpus'}: SSI finds no frequency that recurs in "
            f"{values['least_share']:.0%} of the windows, so there is nothing to validate. Check the band and the "
            "channels with `vivjax identify`, or lower --config.least_share."
        )
    return reference


def _independent(study: _Study, least_share: float) -> report.Part:
    corpus, reference = study.corpus, study.reference
    audit, survives = field.audit(corpus, reference, least_share)
    heights = np.array([each.height_m for each in corpus.windows[0].window.channels], float)
    profiles: dict[str, np.ndarray] = {}
    if np.isfinite(heights).all() and np.ptp(heights) > 0:
        for name, modes in (study.title, study.found), ("ssi-cov", reference.found):
            first = np.concatenate([each.shapes for each in field.first_family(modes, reference)])
            profiles |= {name: profile(first, heights)} if len(first) else {}
    figures = [report.families_figure(reference.rpm, frequencies(reference.found), reference.families_hz)]
    drawn = [report.profile_figure(np.unique(heights), profiles)] if profiles else []
    families, shapes = (
        field.family_table(corpus, reference, survives),
        field.shape_table(corpus, reference, study.found),
    )
    return report.independent(families, audit, shapes, figures, drawn, study.title)


def _slots(study: _Study, bands: folds.Bands) -> report.Part:
    corpus, contest = study.corpus, folds.Contest.of(bands, study.reference)
    methods: dict[tuple[str, int | None], list[np.ndarray]] = {
        (f"{name}, network", seed): frequencies(each) for (name, seed), each in study.alone.items()
    }
    for method in ("network", study.analysis.method):
        if all(name != f"{study.name}, {method}" for name, _ in methods):
            found = (
                study.found if method == study.analysis.method else study.subject.changed(method=method)(corpus.windows)
            )
            methods[f"{study.name}, {method}", None] = frequencies(found)
    drawn: dict[str, list[np.ndarray]] = {}
    for (name, _), each in methods.items():
        drawn.setdefault(name, contest.inside(each))
    if corpus.truth_hz:
        methods["simulator's truth", None] = corpus.truth_hz
    figure = report.slots_figure(drawn, contest.present, contest.families_hz, contest.band_hz, corpus.dates)
    crowded = int((contest.present.sum(1) > contest.slots).sum())
    return report.slots(contest.table(methods), figure, contest.band_hz, contest.slots, crowded)


def _persistence(study: _Study) -> report.Part:
    windows, subject = study.corpus.windows, study.subject
    networks = {f"{name} network, seed {seed}": each for (name, seed), each in study.alone.items()}
    networks["peak picking, refined"] = subject.changed(method="refined", model=None)(windows)
    forms = {name: subject(each) for name, each in preprocessed(windows)}
    forms["no cleaner"] = subject.changed(cleaner=None)(windows)
    variants = {"seeds and architectures": networks, "preprocessing": forms}
    return report.persistence(field.persistence(study.corpus, study.reference, study.found, variants))


def _write(folder: Path, facts: Sequence[str], parts: Sequence[report.Part]) -> Validation:
    facts = [*facts, *(f"{number}. {part.finding}" for number, part in enumerate(parts, 1))]
    tables = {name: table for part in parts for name, table in part.tables.items()}
    for name, table in tables.items():
        write_table(folder / f"{name}.csv", table)
    sections = [Section("", facts), *(each for part in parts for each in part.sections), report.LIMITS]
    write_atomically(folder / "report.html", render(f"Validation {folder.name}", sections).encode())
    return Validation(folder, facts, tables["scores"], tables)
