"""`vivjax train` on several configs or values: one run for each combination, here or on a Dask cluster."""

import contextlib
import itertools
import json
import multiprocessing
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from ml_collections import ConfigDict
from tqdm.auto import tqdm

from vivjax.errors import InputError
from vivjax.files import check_folder, claim_folder, locked, read_manifest, write_atomically, write_table
from vivjax.jobs import workers
from vivjax.jobs.finish import SPREAD_NOTE, Run
from vivjax.jobs.joining import digest
from vivjax.jobs.train import train
from vivjax.report.page import Section, render
from vivjax.training.config import load_config

COMMAND, OUTPUTS = "train --sweep", ("sweep.csv", "report.html")
MOST_RUNS = 10_000
_ONE_AT_A_TIME = threading.Lock()  # A run takes all of a worker's devices, and its working directory.


class Trial(NamedTuple):
    name: str  # Of its folder.
    labels: dict[str, str]  # The config, and the swept values.
    values: dict[str, Any]

    @property
    def key(self) -> str:
        return digest(json.dumps(self.values | {"workdir": ""}, default=repr))


@dataclass(frozen=True)
class Sweep:
    folder: Path
    scores: pd.DataFrame  # The run, its config and its swept values; then the columns of its scores.csv.
    means: pd.DataFrame  # The same over seeds, as text.
    failures: dict[str, str]  # By run.

    def facts(self) -> list[str]:
        done, failed = self.scores.run.nunique(), [f"FAILED: {run}: {cause}" for run, cause in self.failures.items()]
        return [f"Finished {done} of {done + len(failed)} runs.", *failed]

    def summary(self) -> str:
        table = [self.means.to_string(index=False, na_rep="")] if len(self.means) else []
        return "\n".join([*self.facts(), *table, f"The runs, sweep.csv and report.html are in {self.folder}"])


def sweep(
    configs: str | Sequence[str],
    out: str | os.PathLike[str] = "runs/sweep",
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    overrides: Sequence[str] = (),
    scheduler: Any = None,
    progress_bar: bool = True,
) -> Sweep:
    """Train each "NAME_OR_FILE[:VARIANT]" with each combination of the `grid`, such as {"train.steps": [100, 300]}.

    Each run has a folder in `out`. Called again, it skips those that finished and resumes the others. One that fails
    raises nothing: see `failures`. With a Dask `scheduler`, each of its workers takes one run at a time.
    """
    folder = Path(out)
    trials = _trials([configs] if isinstance(configs, str) else configs, grid or {}, overrides, folder)
    check_folder(folder, COMMAND, OUTPUTS)
    with contextlib.ExitStack() as stack:
        work = partial(_train, os.getcwd(), progress_bar and scheduler is None)
        spread = None if scheduler is None else stack.enter_context(workers.cluster(work, _lost, scheduler))
        stack.enter_context(locked(folder, "train"))
        finished = read_manifest(folder).get(COMMAND, {}).get("finished", {})
        waiting = [[each] for each in trials if finished.get(each.name) != each.key or not _scores_of(each).exists()]
        outcomes = spread(waiting) if spread else (outcome for task in waiting for outcome in work(task))
        causes = {}
        for trial, cause in tqdm(outcomes, "runs", len(waiting), disable=not progress_bar):
            causes[trial.name] = cause
            finished |= {} if cause else {trial.name: trial.key}
            claim_folder(folder, COMMAND, [], finished=finished)
        result = _gather(folder, trials, {each.name: causes[each.name] for each in trials if causes.get(each.name)})
        claim_folder(folder, COMMAND, OUTPUTS)
        write_table(folder / OUTPUTS[0], result.scores)
        sections = [Section("", result.facts()), Section("Scores on held-out data", [SPREAD_NOTE], [], result.means)]
        write_atomically(folder / OUTPUTS[1], render(f"Sweep {folder.name}", sections).encode())
    return result


def _trials(
    configs: Sequence[str], grid: Mapping[str, Sequence[Any]], overrides: Sequence[str], folder: Path
) -> list[Trial]:
    """Every config is loaded before any runs, so that a misspelt key costs nothing."""
    if "workdir" in grid or any(word.startswith("--config.workdir") for word in overrides):
        raise InputError("A sweep gives each run its own workdir. Choose the folder of them all with --out.")
    for key, values in grid.items():
        if isinstance(values, str) or not len(values):
            raise InputError(f"The sweep has no list of values for {key}. Write --sweep KEY VALUE VALUE ...")
    combinations = list(itertools.islice(itertools.product(configs, *grid.values()), MOST_RUNS + 1))
    if not 0 < len(combinations) <= MOST_RUNS:
        raise InputError(f"A sweep has 1 to {MOST_RUNS} runs. Give a config, and fewer values.")
    trials = {}
    for config, *chosen in combinations:
        labels = dict(zip(grid, map(str, chosen), strict=True))
        values = load_config(config, [*overrides, *(f"--config.{key}={text}" for key, text in labels.items())])
        name = _folder_name(config, labels)
        trials[name] = Trial(name, {"config": config, **labels}, values.to_dict() | {"workdir": str(folder / name)})
    return list(trials.values())


def _folder_name(config: str, labels: dict[str, str]) -> str:
    """Readable where that loses nothing; else with a digest, so that two runs never share a folder."""
    plain = ",".join([config.replace(":", "-"), *(f"{key}={text}" for key, text in labels.items())])
    safe = re.sub(r"[^a-z0-9_.,=-]+", "_", plain.lower())[-100:].strip("._")
    return plain if safe == plain else f"{safe}-{digest(config, labels)[:8]}"


def _scores_of(trial: Trial) -> Path:
    return Path(trial.values["workdir"], "scores.csv")


def _train(directory: str, progress_bar: bool, trials: Sequence[Trial]) -> list[tuple[Trial, str]]:
    """Each trial, with why it failed if it did."""
    (trial,) = trials
    multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may start no `data.workers`.
    try:
        with _ONE_AT_A_TIME, contextlib.chdir(directory):
            train(ConfigDict(trial.values), progress_bar=progress_bar)
    except InputError as error:
        return [(trial, str(error))]
    except Exception as error:
        return [(trial, " ".join(f"{type(error).__name__}: {error}".split())[:300] + ". Run it alone to see where.")]
    return [(trial, "")]


def _lost(trial: Trial) -> tuple[Trial, str]:
    return trial, f"{workers.DIED}."


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _gather(folder: Path, trials: Sequence[Trial], failures: dict[str, str]) -> Sweep:
    def labelled() -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        for trial in (each for each in trials if each.name not in failures):
            run = Run(folder, [], pd.read_csv(_scores_of(trial)))
            labels = {"run": trial.name} | {
                f"config.{key}" if key in run.scores else key: _number_or_text(text)
                for key, text in trial.labels.items()
            }
            scores, means = (pd.DataFrame(labels | dict(table.items())) for table in (run.scores, run.mean_scores()))
            yield scores, means.drop(columns="run")

    parts = list(zip(*labelled(), strict=True)) or [(pd.DataFrame(columns=["run"]),)] * 2
    scores, means = (pd.concat(each, ignore_index=True) for each in parts)
    return Sweep(folder, scores, means, failures)
