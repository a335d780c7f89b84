"""The report of `identify`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from vivjax.modal.decoder import unpack
from vivjax.modal.refine import Outcome
from vivjax.modal.spectra import cell_csd
from vivjax.modal.spectrum import Spectrum
from vivjax.records import Channel
from vivjax.report.page import Section, render

SHOWN_RANKS = 3
METHOD_NOTES = {
    "refined": "Modes were proposed by the network and refined by maximum likelihood. ± gives 95% intervals.",
    "network": "Modes are the network's proposals, unrefined. They have no intervals.",
}


class Detail(NamedTuple):
    """A window to draw."""

    source: str
    start: str
    channels: tuple[Channel, ...]
    spectrum: Spectrum
    outcomes: list[Outcome]


def readable_modes(modes: pd.DataFrame) -> pd.DataFrame:
    """Modes as people read them: numbered, with damping in percent and 95% intervals."""
    key = modes[["source", "window_start"]]
    return key.assign(**{
        "mode": key.groupby(list(key), sort=False).cumcount() + 1,
        "frequency (Hz)": list(map(_interval, modes.frequency_hz, modes.frequency_std_hz)),
        "damping (%)": list(map(_interval, 100 * modes.damping_ratio, 100 * modes.damping_std)),
    })  # fmt: skip


def _interval(value: float, std: float) -> str:
    if not std > 0:
        return f"{value:.4g}"
    places = max(1 - int(np.floor(np.log10(1.96 * std))), 0)
    return f"{value:.{places}f} ± {1.96 * std:.{places}f}"


def measured_curves(spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
    """The leading singular values, over cells of at least four bins so that the second and third exist."""
    edges = [spectrum.edges[0]]
    for edge in spectrum.edges:
        if edge - edges[-1] >= 4:
            edges.append(edge)
    values = np.linalg.eigvalsh(cell_csd(spectrum.coefficients * spectrum.unit, np.array(edges)))
    return (np.add(edges[:-1], edges[1:]) - 1) / 2 / spectrum.duration_s, values[:, ::-1][:, :SHOWN_RANKS]


def _fitted_curves(spectrum: Spectrum, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    band, lift = outcome.projection.band, outcome.projection.lift * spectrum.unit[:, None]
    used = band.bins > 0
    values = np.linalg.eigvalsh(lift @ unpack(outcome.fit.csd).transpose(2, 0, 1)[used] @ lift.T)
    return band.frequency[used] / spectrum.duration_s, values[:, ::-1][:, : min(lift.shape[1], SHOWN_RANKS)]


def window_section(detail: Detail, modes: pd.DataFrame, candidates: pd.DataFrame) -> Section:
    from vivjax.report import figures

    spectrum = detail.spectrum
    modes, candidates = (
        each[(each.source == detail.source) & (each.window_start == detail.start)] for each in (modes, candidates)
    )
    fits = [
        _fitted_curves(spectrum, each) for each in detail.outcomes if any(not one.reason for one in each.candidates)
    ]
    frequency_hz = list(modes.frequency_hz)
    drawn = [
        figures.spectrum_figure(
            measured_curves(spectrum), spectrum.band_hz, frequency_hz, fits, list(candidates.frequency_hz)
        )
    ]
    if len(modes):
        shapes = modes[[f"shape_re_{channel.name}" for channel in detail.channels]].to_numpy()
        drawn.append(figures.shapes_figure(frequency_hz, shapes, detail.channels))
    text = [] if len(modes) else ["No mode stands out from the noise in this window."]
    return Section(f"{detail.source} at {detail.start}", text, drawn, readable_modes(modes).iloc[:, 2:])


def identify_report(
    name: str,
    method: str,
    facts: Sequence[str],
    details: Sequence[Detail],
    modes: pd.DataFrame,
    candidates: pd.DataFrame,
    windows: pd.DataFrame,
) -> str:
    from vivjax.report import figures  # Matplotlib is slow to import, and only a report needs it.

    sections = [Section("", [*facts, METHOD_NOTES[method]])]
    sections += [window_section(detail, modes, candidates) for detail in details]
    if len(windows) > 1 and len(modes):
        key = ["source", "window_start"]
        place = modes[key].merge(windows[key].drop_duplicates().reset_index(), how="left")["index"].to_numpy() + 1
        sections.append(Section("All modes", [], [figures.overview_figure(place, modes)], readable_modes(modes)))
    if len(candidates):
        sections.append(
            Section("Left out", ["Peaks that were considered and are not reported as modes."], [], candidates)
        )
    note = "Dispersion is the residual's power over what a correct model leaves: near 1 for a good fit."
    sections.append(Section("Windows", [note], [], windows.astype({"modes": float})))
    return render(f"Modes of {name}" if name else "Modes", sections)
