"""The classical methods' part of a report: the stabilisation diagram, and the sweep of settings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vivjax.classical import Result, Sweep
from vivjax.classical.results import OUTSIDE, TONE, UNSTABLE
from vivjax.report.figures import COMB, FIT, GREYS, MODE, Curves, frequency_axis
from vivjax.report.page import Section

MOST_DRAWN = 10  # Modes in the figure of a sweep: one colour each.
DIAGRAM_NOTE = (
    "Each dot is a pole of one model order, and a mode is a column of them. The band is cut into stages, each with its "
    "own sample rate, block rows and orders. The grey curve is the first singular value of the CSD."
)
SWEEP_NOTE = (
    "The window was analysed {runs} more times, with one setting changed each time. Doubt a mode that some runs lose. "
    "The ranges show the settings' effect alone: they are no confidence intervals, as every run saw the same samples."
)


def classical_report(name: str, swept: Sweep, measured: Curves) -> list[Section]:
    """The sections for the window called `name`."""
    result, sections = swept.result, []
    if result.stages:
        stages = pd.DataFrame(
            [("{:.3g} to {:.3g}".format(*each.band_hz), *each[1:]) for each in result.stages],
            columns=["band (Hz)", "sample rate (Hz)", "mixtures of channels", "block rows", "highest order"],
        )
        counts = pd.Series(result.poles.reason).replace("", "in a mode").value_counts()
        fates = "Poles: " + "; ".join(f"{count} {reason}" for reason, count in counts.items()) + "."
        figure = stabilisation_figure(result, measured)
        sections.append(Section(f"Stabilisation diagram: {name}", [DIAGRAM_NOTE, fates], [figure], stages))
    text = [SWEEP_NOTE.format(runs=len(swept.runs))]
    others = swept.table[swept.table["mode"].isna()]
    if len(others):
        places = ", ".join(dict.fromkeys(f"{hz:.2g}" for hz in sorted(others.frequency_hz)))
        text.append(f"{others.groupby(['setting', 'value']).ngroups} of the runs gave other modes, near {places} Hz.")
    drawn = [sweep_figure(swept)] if len(result.modes.frequency) else []
    return [*sections, Section(f"Dependence on the settings: {name}", text, drawn, _readable(swept.summary()))]


def stabilisation_figure(result: Result, measured: Curves) -> Figure:
    figure = Figure(figsize=(10.8, 4.6), label="Stabilisation diagram")
    band_hz = result.stages[0].band_hz[0], result.stages[-1].band_hz[1]
    axes = figure.add_axes((0.07, 0.11, 0.92, 0.8), xscale="log", xlim=band_hz)
    axes.set(xlabel="Frequency (Hz)", ylabel="Model order")
    top = max(each.max_order for each in result.stages)
    frequency_hz, values = measured
    level = np.log(values[:, 0] + np.finfo(np.float32).tiny)
    axes.plot(frequency_hz, top * (level - level.min()) / (np.ptp(level) or 1), color=GREYS[2], linewidth=0.8)
    poles = result.poles.take(result.poles.reason != OUTSIDE)
    reason = poles.reason.astype(str)
    kinds = {
        "mode": (reason == "", MODE, "o"),
        "rotor order": (np.char.startswith(reason, "rotor order"), COMB, "s"),
        TONE: (reason == TONE, FIT, "D"),
        UNSTABLE: (reason == UNSTABLE, GREYS[0], "x"),
    }
    kinds["other reason"] = ~np.any([chosen for chosen, *_ in kinds.values()], axis=0), GREYS[1], "."
    for label, (chosen, colour, marker) in kinds.items():
        if chosen.any():
            axes.plot(poles.frequency_hz[chosen], poles.order[chosen], marker, color=colour, markersize=3, label=label)
    for hz, why in zip(result.candidates.frequency_hz, result.candidates.reason, strict=True):
        if why.startswith("rotor order"):
            axes.text(hz, top + 1, why.split()[-1], ha="center", fontsize=8)
    for stage in result.stages[1:]:
        axes.axvline(stage.band_hz[0], color=GREYS[1], linewidth=0.8, linestyle=":")
    axes.set_ylim(0, 1.06 * top + 2)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    frequency_axis(axes.xaxis)
    if len(reason):
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=5, frameon=False)
    return figure


def sweep_figure(swept: Sweep) -> Figure:
    """Each mode's change from run to run. A gap is a run that lost it."""
    figure = Figure(figsize=(10.8, 4.8), label="Frequency and damping under other settings")
    grid = {"left": 0.08, "right": 0.99, "top": 0.88, "bottom": 0.25, "hspace": 0.08}
    above, below = figure.subplots(2, sharex=True, gridspec_kw=grid)
    modes, runs = swept.result.modes, pd.MultiIndex.from_tuples(swept.runs)
    for index, (hz, damping) in enumerate(zip(modes.frequency[:MOST_DRAWN], modes.damping_ratio, strict=False)):
        own = swept.table[swept.table["mode"] == index + 1].drop_duplicates(["setting", "value"])
        own = own.set_index(["setting", "value"]).reindex(runs)
        style = {"marker": "o", "markersize": 3, "linewidth": 0.7}
        above.plot(100 * (own.frequency_hz.to_numpy() / hz - 1), label=f"{index + 1}: {hz:.4g} Hz", **style)
        below.plot(100 * (own.damping_ratio.to_numpy() / damping - 1), **style)
    above.set_ylabel("Frequency (%)")
    below.set_ylabel("Damping (%)")
    labels = [f"{name} {value:.3g}" for name, value in swept.runs]
    below.set_xticks(range(len(labels)), labels, rotation=35, ha="right", fontsize=8)
    above.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=5, frameon=False, fontsize=9)
    return figure


def _readable(summary: pd.DataFrame) -> pd.DataFrame:
    def ranges(low: Sequence[float], high: Sequence[float], digits: int) -> list[str]:
        return [f"{a:.{digits}g} to {b:.{digits}g}" if a <= b else "" for a, b in zip(low, high, strict=True)]

    return pd.DataFrame({
        "mode": summary["mode"],
        "frequency (Hz)": summary.frequency_hz,
        "found in (% of runs)": (100 * summary.found).round(),
        "frequency range (Hz)": ranges(summary.lowest_hz, summary.highest_hz, 4),
        "damping range (%)": ranges(100 * summary.least_damping, 100 * summary.most_damping, 2),
        "least MAC": summary.least_mac,
    })  # fmt: skip
