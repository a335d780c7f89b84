"""What all training runs share: the held-out part, weights, metrics, scores and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vivjax.files import write_atomically, write_table
from vivjax.report import figures
from vivjax.report.page import Section, render
from vivjax.training import runs
from vivjax.training.loop import Trained

NOT_DRAWN = ("grad_norm", "learning_rate", "skipped")
SPREAD_NOTE = "Mean ± standard deviation over seeds. A dash is a median error where over half were missed."


@dataclass(frozen=True)
class Run:
    folder: Path
    facts: list[str]
    scores: pd.DataFrame  # On held-out data: the seed, columns of text that name the case, and numbers.

    def mean_scores(self) -> pd.DataFrame:
        """Mean and standard deviation over seeds."""
        cases = list(self.scores.select_dtypes(exclude="number"))
        return self.scores.drop(columns="seed").groupby(cases, sort=False).agg(_mean_and_spread).reset_index()

    def summary(self) -> str:
        table = self.mean_scores().to_string(index=False)
        return "\n".join([*self.facts, table, f"The run and report.html are in {self.folder}"])


def _mean_and_spread(values: pd.Series) -> str:
    if not np.isfinite(values).all():
        return "-"
    return f"{values.mean():.3g}" + (f" ± {values.std():.2g}" if len(values) > 1 else "")


def training_count(count: int) -> int:
    """How many of the user's windows or files to train on. The last fifth is held out."""
    return count - max(round(0.2 * count), 1)


def save(folder: Path, trained: Trained, metadata: dict[str, Any]) -> None:
    """Store the weights and metrics of all seeds. Do this before evaluating, so that nothing can lose them."""
    runs.save_weights(
        folder / runs.WEIGHTS_FILE, trained.params, metadata | {"seeds": trained.seeds, "chosen": trained.best}
    )
    runs.save_metrics(folder / runs.METRICS_FILE, trained.history, trained.seeds)


def finish(
    folder: Path, trained: Trained, facts: Sequence[str], scores: pd.DataFrame, examples: Sequence[Section] = ()
) -> Run:
    """Write scores.csv and report.html."""
    facts = [
        *facts,
        f"Seed {trained.seeds[trained.best]} ended with the lowest training loss, and is the one that loads.",
    ]
    if trained.skipped.any():
        facts.append(f"Steps skipped for a loss that was not finite, by seed: {trained.skipped.tolist()}.")
    run = Run(folder, facts, scores)
    write_table(folder / "scores.csv", scores)
    drawn = {name: values for name, values in trained.history.items() if name not in NOT_DRAWN and "/" not in name}
    sections = [
        Section("", facts),
        Section("Scores on held-out data", [SPREAD_NOTE], [], run.mean_scores()),
        Section("Training", [], [figures.losses_figure(drawn, trained.seeds)]),
        *examples,
        Section("Each seed", [], [], scores),
    ]
    write_atomically(folder / "report.html", render(f"Training run {folder.name}", sections).encode())
    return run
