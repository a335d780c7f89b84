"""What `forecast` and `generate` say and write alike."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vivjax.files import write_atomically
from vivjax.jobs.riser.model import RiserModel
from vivjax.jobs.riser.reading import Measured
from vivjax.records.table import listing
from vivjax.report.page import Section, render
from vivjax.viv.examples import FOLDS

MOST_SEED = 10**8


def seeds_from(seed: int) -> range:
    """Those of an ensemble's members."""
    return range(FOLDS * seed, FOLDS * (seed + 1))


def read_facts(model: RiserModel, runs: Sequence[Measured], loaded: bool) -> list[str]:
    rows = sum(len(run.samples) for run in runs)
    facts = [
        f"{'Read' if loaded else 'Trained on'} {rows:,} rows at {model.fs:.6g} Hz, "
        f"in {len(runs)} run{'s' * (len(runs) > 1)}.",
        *model.facts(),
    ]
    if ignored := list(dict.fromkeys(name for run in runs for name in run.record.ignored)):
        facts.append(f"Not taken for vibration: {listing(ignored)}.")
    facts += [f"{run.record.source}: {note}" for run in runs for note in run.record.notes]
    pairs = list(zip(model.layout.lines, model.gauges, strict=True))
    lost = sum(
        np.isnan(gauge.measured((run.samples - model.shift(run.samples))[:, line.columns])[:, gauge.live]).sum()
        for run in runs
        for line, gauge in pairs
    )
    if lost:
        facts.append(f"{lost:,} samples are missing, stuck or spikes. Those not in gaps were estimated.")
    return facts


def printed(table: pd.DataFrame) -> str:
    """With no column for the line, if there is only one."""
    shown = table.drop(columns="line") if table.line.nunique() == 1 else table
    return shown.to_string(index=False, float_format="%.3g", na_rep="-")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    write_atomically(path, content.getvalue())


def write_report(folder: Path, title: str, sections: Sequence[Section]) -> None:
    write_atomically(folder / "report.html", render(title, sections).encode())
