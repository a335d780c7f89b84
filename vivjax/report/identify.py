"""The report of `identify`."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from vivjax.modal.cleaner import channel_power
from vivjax.modal.decoder import unpack
from vivjax.modal.evidence import WEAK
from vivjax.modal.refine import Outcome
from vivjax.modal.spectrum import Spectrum
from vivjax.report import figures
from vivjax.report.page import Section, render
from vivjax.report.summary import KEY, Detail, readable_modes

SHOWN_RANKS, MOST_ORDERS = 3, 16


def measured_curves(spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
    """The leading singular values, over cells of at least four bins so that the second and third exist."""
    edges = [spectrum.edges[0]]
    for edge in spectrum.edges:
        if edge - edges[-1] >= 4:
            edges.append(edge)
    cells = (spectrum.coefficients[low:high] * spectrum.unit for low, high in pairwise(edges))
    values = np.array([np.linalg.svdvals(cell)[:SHOWN_RANKS] ** 2 / len(cell) for cell in cells])
    return (np.add(edges[:-1], edges[1:]) - 1) / 2 / spectrum.duration_s, values


def _fitted_curves(spectrum: Spectrum, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    band, lift = outcome.projection.band, np.linalg.qr(outcome.projection.lift * spectrum.unit[:, None]).R
    used = band.bins > 0
    values = np.linalg.eigvalsh(lift @ unpack(outcome.fit.csd).transpose(2, 0, 1)[used] @ lift.T)
    return band.frequency[used] / spectrum.duration_s, values[:, ::-1][:, :SHOWN_RANKS]


def cleaning_figure(
    spectrum: Spectrum, log_gain: np.ndarray, rejected_hz: Sequence[float] = (), reference: np.ndarray | None = None
) -> Figure:
    """What the cleaner did to a window with a rotor. `reference` is each channel's power without the orders."""
    rotor, duration_s, raw, scale = spectrum.rotor, spectrum.duration_s, channel_power(spectrum), spectrum.unit**2
    assert rotor is not None
    swept = np.quantile(rotor.speed, [0.05, 0.95]) + 1.64 * rotor.doubt * np.array([-1, 1])
    main = [n for n in range(1, int(spectrum.band_hz[1] * duration_s / rotor.rate) + 1) if rotor.is_main(n)]
    orders_hz = {order: tuple(order * swept / duration_s) for order in main[:MOST_ORDERS]}
    curves = spectrum.cells.centre / duration_s, raw @ scale, raw * np.exp(log_gain) @ scale
    return figures.rotor_figure(
        *curves, spectrum.band_hz, orders_hz, rejected_hz, None if reference is None else reference @ scale
    )


def window_section(detail: Detail, modes: pd.DataFrame, candidates: pd.DataFrame) -> Section:
    spectrum = detail.spectrum
    modes, candidates = (
        each[(each.source == detail.source) & (each.window_start == detail.start)] for each in (modes, candidates)
    )
    fits = [_fitted_curves(spectrum, each) for each in detail.outcomes if each.has_modes]
    frequency_hz = list(modes.frequency_hz)
    drawn = [
        figures.spectrum_figure(
            measured_curves(spectrum), spectrum.band_hz, frequency_hz, fits, list(candidates.frequency_hz)
        )
    ]
    if spectrum.rotor and detail.log_gain.any():
        drawn.append(
            cleaning_figure(spectrum, detail.log_gain, list(candidates.frequency_hz[candidates.reason != WEAK]))
        )
    if len(modes):
        shapes = modes[[f"shape_re_{channel.name}" for channel in detail.channels]].to_numpy()
        drawn.append(figures.shapes_figure(frequency_hz, shapes, detail.channels))
    text = [] if len(modes) else ["No mode stands out from the noise in this window."]
    return Section(f"{detail.source} at {detail.start}", text, drawn, readable_modes(modes).iloc[:, 2:])


def identify_report(
    name: str,
    facts: Sequence[str],
    drawn: Sequence[Section],
    modes: pd.DataFrame,
    candidates: pd.DataFrame,
    windows: pd.DataFrame,
    refused: Sequence[str] = (),
    stride: int = 1,
) -> str:
    """The tables hold one window in `stride`."""
    thinned = [f"The figure and tables below show one window in {stride}; the CSV files have all."] * (stride > 1)
    sections = [Section("", facts), *drawn]
    if refused:
        sections.append(Section("Files that could not be used", [], [], pd.DataFrame({"cause": refused})))
    if len(windows) > 1 and len(modes):
        place = modes[KEY].merge(windows[KEY].drop_duplicates().reset_index(), how="left")["index"].to_numpy()
        overview = figures.overview_figure(stride * place + 1, modes)
        sections.append(Section("All modes", thinned, [overview], readable_modes(modes)))
    if len(candidates):
        sections.append(
            Section("Left out", ["Peaks that were considered and are not reported as modes."], [], candidates)
        )
    note = "Dispersion is the residual's power over what a correct model leaves: near 1 for a good fit."
    sections.append(Section("Windows", [note], [], windows.astype({"modes": float})))
    return render(f"Modes of {name}" if name else "Modes", sections)
