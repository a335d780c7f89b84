"""Figures and sections for forecasts and generated records."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vivjax.report import riser
from vivjax.report.page import Section

SHOWN_CHANNELS, SHOWN_CYCLES = 5, 20
STANDARD_UNITS = "Motion is shown about each sensor's offset, over the RMS of all sensors."
LIKENESS = [
    "Errors of the generated records against the real ones: of the dominant frequency, the spectrum (RMS, in dB), the "
    "RMS along the span (mean and worst sensor), and rainflow fatigue damage at an S-N slope of 3.",
    "The forward share is that of the power which travels towards higher positions. Novelty is the distance from a "
    "generated window to the nearest one in training, over that of unseen real windows. A copy scores 0.",
]


def forecast_sections(
    facts: Sequence[str], table: pd.DataFrame | None, scores: pd.DataFrame, recent: pd.DataFrame, forecast: pd.DataFrame
) -> list[Section]:
    """`recent` is the end of a record, and `forecast` its rows of forecast.csv."""
    curves = [error_figure(rows, str(line)) for line, rows in scores.groupby("line", sort=False)]
    return [
        Section("", facts, [], table),
        Section("What comes next", [f"After {forecast.source.iloc[0]}."], [traces_figure(recent, forecast)]),
        *[Section("Error by step", [], curves)][: len(curves)],
    ]


def traces_figure(recent: pd.DataFrame, forecast: pd.DataFrame) -> Figure:
    """A few sensors, and a few places that have none."""
    names = forecast.dropna(subset="low").channel.unique()
    groups = [name for name in names if name in recent], [name for name in names if name not in recent]
    shown = [
        group[index]
        for group in groups
        for index in np.unique(np.linspace(0, len(group), SHOWN_CHANNELS + 2)[1:-1].astype(int))[: len(group)]
    ]
    figure = Figure((10.8, 0.7 + 1.3 * len(shown)), label="Forecasts and their intervals", layout="constrained")
    for axes, name in zip(figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0], shown, strict=True):
        rows = forecast[forecast.channel == name]
        if name in recent:
            axes.plot(np.arange(1 - len(recent), 1), recent[name], color="0.25", linewidth=1.1)
        axes.fill_between(rows.step, rows.low, rows.high, alpha=0.25, linewidth=0)
        axes.plot(rows.step, rows.forecast, linewidth=1.1, marker="." if len(rows) < 3 else "")
        axes.set_title(name, loc="left", fontsize=9, parse_math=False)
    figure.axes[-1].set_xlabel("Steps after the last sample")
    return figure


def error_figure(scores: pd.DataFrame, title: str) -> Figure:
    """The mean error of each method by step, and the coverage of those that have intervals."""
    figure = Figure((10.8, 3.4), label="Error and coverage by step", layout="constrained")
    errors, covered = figure.subplots(1, 2, width_ratios=(2, 1))
    for method, rows in scores.groupby("method", sort=False):
        means = rows.groupby("step")[["error", "coverage"]].mean()
        (line,) = errors.semilogy(means.error, marker=".", markersize=3, linewidth=1.1, label=method)
        covered.plot(100 * means.coverage, marker=".", markersize=3, color=line.get_color(), linewidth=1.1)
    errors.set(xlabel="Steps ahead", ylabel="Mean square error over variance")
    errors.set_title(title, loc="left", fontsize=10, parse_math=False)
    errors.legend(frameon=False, fontsize=8, ncols=2)
    covered.axhspan(85, 95, color="0.93")
    covered.set(xlabel="Steps ahead", ylabel="Values in the 90% interval (%)", xlim=errors.get_xlim())
    for axes in errors, covered:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    if scores.coverage.isna().all():
        covered.remove()
    return figure


def comparison_figures(
    records: Mapping[str, np.ndarray], fs: float, positions_m: np.ndarray | None, period: float
) -> list[Figure]:
    opening = {label: each[:, : round(SHOWN_CYCLES * period)] for label, each in records.items()}
    figures = [riser.span_time_figure(opening, fs, positions_m, centred=False), riser.rms_figure(records, positions_m)]
    return figures + [riser.spectrum_figure(records, fs)] * (next(iter(records.values())).shape[1] > 4)
