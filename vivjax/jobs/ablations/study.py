"""Run the chosen arms that a folder still lacks, and report on all that it holds."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from tqdm.auto import tqdm

from vivjax.errors import InputError
from vivjax.files import claim_folder, write_atomically, write_table
from vivjax.jobs import corpus, simulated
from vivjax.jobs.ablations.arms import TOPICS, Arm, arms_of, chosen
from vivjax.jobs.ablations.bench import SCORES_FILE, Bench
from vivjax.jobs.finish import Run
from vivjax.report.ablations import NOTES, mistakes_figure
from vivjax.report.page import Section, render
from vivjax.training import loop, runs

COMPARISONS_FILE = "comparisons.csv"
CASE = ["group", "method"]
# Each score's name in a verdict, and its sign where more is worse.
JUDGED = {
    "mistakes_per_window": ("mistakes", 1),
    "frequency_error_pct": ("frequency", 1),
    "damping_error_pct": ("damping", 1),
    "mac": ("MAC", -1),
}


@dataclass(frozen=True)
class Study(Run):
    comparisons: pd.DataFrame  # Each arm against its reference, seed by seed.

    def mean_scores(self) -> pd.DataFrame:
        verdicts = self.comparisons.drop_duplicates(["arm", *CASE], keep="last").drop(columns="topic")
        return super().mean_scores().merge(verdicts, "left", ["arm", *CASE]).astype(object).fillna("")


def run_ablations(values: dict[str, Any], progress_bar: bool = True) -> Study:
    """Called again, with any choice of arms, it keeps those that are finished and resumes the others."""
    workdir, names, workers = values.pop("workdir"), chosen(values.pop("only")), values.pop("workers")
    data, settings, arms = values["data"] | {"workers": workers}, loop.TrainSettings(**values["train"]), arms_of(values)
    if workers < 0:
        raise InputError(f"--config.workers={workers} is impossible. Give 1 or more, or 0 for one a core.")
    simulated.check(data)
    simulated.check(data, "hard")
    loop.check_seeds(values["seeds"])
    corpus.cleaner_of(data)
    folder = claim_folder(runs.start_run(workdir, values), "train", [COMPARISONS_FILE, "arms"])
    bench = Bench(folder, data, settings, tuple(values["seeds"]), progress_bar and workers == 1)
    for name in names:
        runs.start_run(bench.file(name), _described(arms[name]))
    _complete(bench, {name: arms[name] for name in names if not bench.file(name, SCORES_FILE).exists()}, progress_bar)
    return _report(bench, _stored_scores(bench))


def _described(arm: Arm) -> dict[str, Any]:
    network = (
        {"architecture": asdict(arm.architecture), "weights": asdict(arm.weights)}
        if arm.weights and arm.architecture
        else {}
    )
    return arm._asdict() | network


def _complete(bench: Bench, arms: dict[str, Arm], progress_bar: bool) -> None:
    workers = bench.data["workers"]
    untrained = {
        name: arm for name, arm in arms.items() if arm.architecture and not bench.file(name, runs.WEIGHTS_FILE).exists()
    }
    if untrained:
        refine = any(arm.architecture and not arm.architecture.slot_bands_hz for arm in untrained.values())
        examples = corpus.simulated_corpus(bench.data, None, refine, progress_bar)
        trained = simulated.in_workers(
            bench.train, [(*each, examples) for each in untrained.items()], workers, cpu=False
        )
        list(tqdm(trained, "networks", len(untrained), disable=not progress_bar))
    if arms:
        scored = simulated.in_workers(bench.score, list(arms.items()), workers)
        list(tqdm(scored, "scoring", len(arms), disable=not progress_bar))


def _stored_scores(bench: Bench) -> pd.DataFrame:
    tables = []
    for path in (path for name in chosen("all") if (path := bench.file(name, SCORES_FILE)).exists()):
        try:
            tables.append(pd.read_csv(path)[["arm", *CASE, "seed", "found_pct", "false_per_window", *JUDGED]])
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"{path} is damaged ({error}). Delete it, and that arm is scored again.") from error
    return pd.concat(tables, ignore_index=True)


def compare(scores: pd.DataFrame, reference: str, arm: str) -> Iterator[dict[str, Any]]:
    """For each group and method: the change in mistakes, and the scores whose paired 95% interval excludes zero."""
    before, after = (scores[scores.arm == name].set_index([*CASE, "seed"])[list(JUDGED)] for name in (reference, arm))
    shared = after.index.intersection(before.index)
    for case, change in (after.loc[shared] - before.loc[shared]).groupby(level=CASE, sort=False):
        change = change.replace([np.inf, -np.inf], np.nan)  # A median error where over half were missed.
        mean, spread = change.mean(skipna=False), change.std(skipna=False)
        clear = mean.abs() > stats.t.ppf(0.975, len(change) - 1) * spread / np.sqrt(len(change)) + 1e-6
        verdict = {
            column: ", ".join(name for key, (name, sign) in JUDGED.items() if clear[key] and way * sign * mean[key] > 0)
            for column, way in (("better_in", -1), ("worse_in", 1))
        }
        size = {"mistakes_change": mean.mistakes_per_window, "change_std": spread.mistakes_per_window}
        yield {"reference": reference, "arm": arm} | dict(zip(CASE, case, strict=True)) | size | verdict


def _report(bench: Bench, scores: pd.DataFrame) -> Study:
    rows, sections, data, settings = [], [], bench.data, bench.settings
    for key, topic in TOPICS.items():
        compared = [row for first, *rest in topic.comparisons for name in rest for row in compare(scores, first, name)]
        if compared:
            rows += [{"topic": key} | row for row in compared]
            sections += _sections(key, pd.DataFrame(compared), scores, bench)
    facts = [
        f"All data are SIMULATED. Each of {len(bench.seeds)} seeds is scored on its own {data['test_windows']} "
        "windows of each group.",
        f"Networks other than the shipped one train for {settings.steps} steps of {settings.batch_size}, on "
        f"{data['windows']} other windows of {', '.join(data['simulated'])}.",
    ]
    if missing := [name for name in chosen("all") if name not in set(scores.arm)]:
        facts.append(f"{len(missing)} arms are not run yet; --config.only=all adds them.")
    columns = ["topic", "reference", "arm", *CASE, "mistakes_change", "change_std", "better_in", "worse_in"]
    study = Study(bench.folder, facts, scores, pd.DataFrame(rows, columns=columns).round(3))
    write_table(bench.folder / SCORES_FILE, scores)
    write_table(bench.folder / COMPARISONS_FILE, study.comparisons)
    sections = [Section("", [*facts, *NOTES]), *sections, Section("Each seed", [], [], scores)]
    write_atomically(bench.folder / "report.html", render(f"Ablations {bench.folder.name}", sections).encode())
    return study


def _sections(key: str, compared: pd.DataFrame, scores: pd.DataFrame, bench: Bench) -> list[Section]:
    """A topic's arms and their references, on the groups that they share."""
    topic, parts = TOPICS[key], []
    for reference, rows in compared.groupby("reference", sort=False):
        names = [reference, *rows.arm.unique()]
        parts += [scores[(scores.arm == name) & scores.group.isin(rows.group)] for name in names]
    shown = pd.concat(parts)
    table = Run(bench.folder, [], shown).mean_scores()
    table = table.merge(compared.drop(columns="reference").round(3), "left", ["arm", *CASE])
    return [Section(topic.title, [topic.note], [mistakes_figure(shown)], table)]
