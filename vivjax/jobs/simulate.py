"""`vivjax simulate`: records with known modes, and a report that shows them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from vivjax import simulate
from vivjax.files import begins_with, check_folder, claim_folder, is_report, write_atomically
from vivjax.jobs.simulated import window_of
from vivjax.modal.spectrum import transform
from vivjax.report import figures
from vivjax.report.identify import measured_curves
from vivjax.report.page import Section, render
from vivjax.simulate import Simulation
from vivjax.simulate.files import SIGNATURE

COMMAND, TITLE = "simulate tower", "Simulated towers"
OUTPUTS = ("site.toml", "truth.csv", "report.html")  # And the records, which truth.csv lists.


def simulate_tower(out: str | os.PathLike[str] | None = None, **options: Any) -> Sequence[Simulation]:
    """Simulate towers; with `out`, also write their records, site file, truth and report there.

    The options are those of `vivjax.simulate.simulate_tower`.
    """
    if out is None:
        return simulate.simulate_tower(None, **options)
    check_folder(out, COMMAND, OUTPUTS, recognise=_is_ours)
    towers = simulate.simulate_tower(Path(out), **options)
    folder = claim_folder(out, COMMAND, OUTPUTS, recognise=_is_ours)
    write_atomically(folder / "report.html", _report(towers).encode())
    return towers


def _is_ours(path: Path) -> bool:
    return is_report(path, TITLE) if path.suffix == ".html" else begins_with(path.with_name("site.toml"), SIGNATURE)


def summary(towers: Sequence[Simulation]) -> str:
    table = _truth(towers[0]).to_string(index=False, float_format="%.4g")
    return f"{_count(towers)} The true modes of the first:\n{table}\n"


def _count(towers: Sequence[Simulation]) -> str:
    return f"Simulated {len(towers)} tower{'s' * (len(towers) > 1)}."


def _truth(tower: Simulation) -> pd.DataFrame:
    columns = {
        "frequency (Hz)": tower.frequency_hz,
        "damping (%)": 100 * tower.damping_ratio,
        "over noise (dB)": tower.snr_db.round(),
    }
    return pd.DataFrame({"mode": range(1, len(tower.groups) + 1), **columns})


def _report(towers: Sequence[Simulation]) -> str:
    tower = towers[0]
    frequency_hz, curves = list(tower.frequency_hz), measured_curves(transform(tower.samples, tower.fs, tower.band_hz))
    drawn = [
        figures.spectrum_figure(curves, tower.band_hz, frequency_hz),
        figures.shapes_figure(frequency_hz, tower.shapes.real, window_of(tower, "").channels),
    ]
    return render(
        TITLE,
        [Section("", [_count(towers)]), Section("The first, with its true modes", [], drawn, _truth(tower))],
    )
