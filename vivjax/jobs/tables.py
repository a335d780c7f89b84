"""The rows of modes.csv, candidates.csv and windows.csv."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vivjax.arrays import unit_shapes
from vivjax.jobs.prepare import Prepared
from vivjax.modal.evidence import Candidate
from vivjax.modal.identification import Identified
from vivjax.modal.spectrum import Spectrum
from vivjax.records import Window
from vivjax.report.summary import KEY, Detail

MODE_COLUMNS = [*KEY, "frequency_hz", "frequency_std_hz", "damping_ratio", "damping_std"]
CANDIDATE_COLUMNS = [*KEY, "frequency_hz", "damping_ratio", "reason"]
WINDOW_COLUMNS = [*KEY, "status", "rpm", "rpm_from", "modes", "dispersion", "notes"]
TEXT_COLUMNS = (*KEY, "reason", "status", "rpm_from", "notes")
Row = dict[str, Any]


class Rows(NamedTuple):
    """What one window adds to each table."""

    modes: list[Row]
    candidates: list[Row]
    windows: list[Row]


def unanalysed(window: Window) -> Rows:
    row = {"source": window.source, "window_start": window.start, "status": window.status}
    return Rows([], [], [row | {"notes": "; ".join(window.notes), "yaw_deg": window.yaw_deg}])


def in_band(found: Identified, spectrum: Spectrum) -> list[Candidate]:
    low, high = np.multiply(spectrum.band_hz, spectrum.duration_s)
    return [each for each in found.candidates if low <= each.frequency <= high]


def mode_row(mode: Candidate, spectrum: Spectrum, channels: Sequence[str]) -> Row:
    shape = unit_shapes((mode.shape * spectrum.unit)[None])[0]
    row = {
        "frequency_hz": mode.frequency / spectrum.duration_s,
        "frequency_std_hz": mode.frequency_std / spectrum.duration_s,
        "damping_ratio": mode.damping_ratio,
        "damping_std": mode.damping_std,
    }
    for part, values in ("re", shape.real), ("im", shape.imag):
        row |= {f"shape_{part}_{name}": value for name, value in zip(channels, values.tolist(), strict=True)}
    return row


def analysed(window: Window, prepared: Prepared, found: Identified) -> Rows:
    key, names = {"source": window.source, "window_start": window.start}, [channel.name for channel in window.channels]
    spectrum, speed = prepared.spectrum, prepared.speed
    rows = unanalysed(replace(window, notes=(*window.notes, speed.note)) if speed.note else window)
    for each in in_band(found, spectrum):
        if each.reason:
            values = {"frequency_hz": each.frequency / spectrum.duration_s, "damping_ratio": each.damping_ratio}
            rows.candidates.append(key | values | {"reason": each.reason})
        else:
            rows.modes.append(key | mode_row(each, spectrum, names) | {"yaw_deg": window.yaw_deg})
    fits = [float(band.fit.dispersion) for band in found.outcomes if band.has_modes]
    rows.windows[0] |= {
        "rpm": speed.rpm,
        "rpm_from": speed.origin,
        "modes": len(rows.modes),
        "dispersion": np.mean(fits) if fits else np.nan,
    }
    return rows


def detail(window: Window, prepared: Prepared, found: Identified) -> Detail:
    """What a report needs to draw the window."""
    return Detail(
        window.source, window.start, window.channels, prepared.spectrum, prepared.inputs.log_gain, found.outcomes
    )


def frames(rows: Rows, channels: Sequence[str], yaw: bool = False) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The three tables. A channel that a window lacks has an empty shape entry."""
    shapes, last = [f"shape_{part}_{name}" for part in ("re", "im") for name in channels], ["yaw_deg"] * yaw
    return (
        _frame(rows.modes, MODE_COLUMNS + shapes + last),
        _frame(rows.candidates, CANDIDATE_COLUMNS),
        _frame(rows.windows, WINDOW_COLUMNS + last).astype({"modes": "Int64"}),
    )


def _frame(rows: list[Row], columns: list[str]) -> pd.DataFrame:
    """Types do not depend on the rows, so that a table can be written in parts."""
    return pd.DataFrame({
        name: np.array([row.get(name) for row in rows], object if name in TEXT_COLUMNS else float) for name in columns
    })  # fmt: skip
