"""The report of a validation: each direction's finding, tables and figures."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from vivjax.report.figures import COMB, FIT, GREYS, MODE, frequency_axis
from vivjax.report.page import Section
from vivjax.simulate.beam import Beam, beam_modes
from vivjax.validation.families import FLAT, REACH

SERVED_PCT, PERSISTS_PCT = 80.0, 50.0
SCORES_NOTE = (
    "A mode is found within 5% in frequency and at a MAC over 0.6. Errors are medians in which a miss is infinite, so "
    "an empty error means that half or more were missed. False modes are counted over the whole band."
)
LIMITS = Section(
    "What this does not prove",
    [
        "Directions 1 and 2 are simulations. They show that a method is right where its assumptions hold.",
        "SSI and linearisation give references, not truth. All methods read the same samples, so a narrow hump in the "
        "load or a sensor's own resonance deceives them all alike.",
        "A family is a frequency that recurs. It is not a confirmed mode, and it has no mode number.",
        "Agreement in frequency and shape says nothing of damping, and none of this diagnoses damage.",
    ],
)


class Part(NamedTuple):
    """One direction."""

    finding: str
    tables: dict[str, pd.DataFrame]  # By the name of their file.
    sections: list[Section]


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    finite = table.replace(np.inf, np.nan).astype({"seed": float} if "seed" in table else {})
    return finite.rename(columns=lambda name: name.replace("_pct", " (%)").replace("_hz", " (Hz)").replace("_", " "))


def _found(table: pd.DataFrame) -> str:
    means = table.groupby("method", sort=False)[["found_pct", "false_per_window"]].mean().dropna()
    return "; ".join(f"{name} {found:.0f}% ({false:.2f} false a window)" for name, (found, false) in means.iterrows())


def synthetic(table: pd.DataFrame) -> Part:
    bound = (
        "The bound's row is the median error of an unbiased estimator at the Cramer-Rao bound, for each mode alone in "
        "white noise, with no rotor. A median of 60 modes scatters by about 15%, so a method may fall below it."
    )
    section = Section("1. Simulated towers with known modes", [SCORES_NOTE, bound], [], _shown(table))
    return Part(f"Simulated modes found: {_found(table)}.", {"scores": table}, [section])


def openfast(table: pd.DataFrame | None, leaks: Sequence[str]) -> Part:
    heading = "2. Simulated OpenFAST runs against their linearisations"
    if table is None:
        finding = " ".join(leaks) or "Not run: give --config.openfast.path a folder from `vivjax simulate openfast`."
        return Part(finding, {}, [Section(heading, [finding])])
    others = "A blade or drivetrain mode that the references list is neither sought nor false."
    section = Section(heading, [*leaks, SCORES_NOTE, others], [], _shown(table.sort_values("modes", kind="stable")))
    return Part(f"OpenFAST tower modes found: {_found(table)}. {' '.join(leaks)}", {"openfast": table}, [section])


def independent(
    families: pd.DataFrame,
    audit: pd.DataFrame,
    shapes: pd.DataFrame,
    figures: Sequence[Figure],
    profiles: Sequence[Figure],
    title: str,
) -> Part:
    listed = "; ".join(
        f"{each.family_hz:.3g} Hz ({each.in_rotor_speed}, survives {each.audits_survived} of {each.audits} audits)"
        for each in families.itertuples()
    )
    macs = "; ".join(f"{each.median_mac:.4f} against {each.against}'s {each.compared}" for each in shapes.itertuples())
    finding = f"SSI's families: {listed}. Median MAC of the first family: {macs or 'it was never found'}."
    recurring = (
        f"SSI-COV read each raw window. A family holds the modes within {REACH:.0%} of its frequency. The slope is "
        f"that of log frequency on log rpm, with its 95% interval: 1 for an order, within {FLAT:g} of 0 if flat."
    )
    changes = (
        "The percentage of windows that show each family when one thing is changed. Families are then sought afresh, "
        "and one that is not among them is lost. Boundaries can be moved only where windows follow without a gap."
    )
    compared = [
        f"The shapes of {title} against SSI's, and against the singular vectors of the CSD. The target is a MAC above "
        "0.99. Where two modes lie closer than the sum of their half-power widths, or one method has fewer, the spans "
        "of the shapes are compared, by the squared cosine of their largest angle."
    ]
    if profiles:
        compared.append(
            "The Euler-Bernoulli cantilever is for interpretation only: nothing is trained on or scored by it."
        )
    sections = [
        Section("3. Independent SSI: recurring families", [recurring], figures, _shown(families)),
        Section("3. Audit of the families", [changes], [], _shown(audit)),
        Section("3. Shapes of the first family", compared, profiles, _shown(shapes)),
    ]
    return Part(finding, {"families": families, "audit": audit, "shapes": shapes}, sections)


def slots(table: pd.DataFrame, figure: Figure, band_hz: tuple[float, float], count: int, crowded: int) -> Part:
    def verdict(roomy: float, full: float) -> str:
        if roomy < SERVED_PCT:
            return "FAILS, even where slots suffice"
        return "FAILS where families outnumber slots" if full < SERVED_PCT else "no failure"

    def percent(value: float) -> str:
        return "-" if np.isnan(value) else f"{value:.0f}%"

    means = table.groupby("method", sort=False)[["served_roomy_pct", "served_crowded_pct"]].mean()
    listed = "; ".join(f"{name} {percent(a)} / {percent(b)} ({verdict(a, b)})" for name, (a, b) in means.iterrows())
    finding = f"SSI's families served, in windows with up to {count} / with more ({crowded} windows): {listed}."
    text = [
        "Each network with a seed was trained once for each date, without it, and is scored on that date alone. The "
        "others were not trained on this corpus by this run. The figure shows each first seed.",
        f"The published design has {count} slots for {band_hz[0]:.3g} to {band_hz[1]:.3g} Hz. A family that SSI finds "
        f"there is served if the method has a mode within {REACH:.0%} of it. A window is roomy with up to {count} "
        f"families, and crowded with more. Serving under {SERVED_PCT:.0f}% is a failure of allocation. A slot that "
        "sticks shows as a low worst family, and as modes on an absent family.",
    ]
    return Part(
        finding, {"allocation": table}, [Section("4. Slots against SSI's families", text, [figure], _shown(table))]
    )


def persistence(table: pd.DataFrame) -> Part:
    listed = (f"{name} in {(each >= PERSISTS_PCT).sum()} of {each.count()}" for name, each in table.iloc[:, 2:].items())
    finding = f"Families persist in so many of the dates and variants: {'; '.join(listed)}."
    text = (
        "Of the windows in which SSI has a family, the percentage in which each variant has it too. "
        f"It persists from {PERSISTS_PCT:.0f}%. An empty cell is a date on which SSI never has it."
    )
    return Part(finding, {"persistence": table}, [Section("5. Persistence", [text], [], _shown(table))])


def families_figure(rpm: np.ndarray, windows: Sequence[np.ndarray], families_hz: np.ndarray) -> Figure:
    """SSI's modes against rotor speed, or against the window where no rotor turns."""
    figure = Figure(figsize=(10.8, 4.2), label="SSI's modes and their families")
    turning = bool((rpm > 0).any())
    place = np.nan_to_num(rpm) if turning else np.arange(len(windows)) + 1
    axes = figure.add_axes((0.07, 0.12, 0.92, 0.8), yscale="log", ylabel="Frequency (Hz)")
    axes.set_xlabel("Rotor speed (rpm); 0 if at rest or unknown" if turning else "Window")
    axes.plot(np.repeat(place, list(map(len, windows))), np.concatenate(windows), ".", color=MODE, label="mode")
    for index, hz in enumerate(families_hz):
        axes.axhspan(hz / (1 + REACH), hz * (1 + REACH), color=GREYS[2], alpha=0.5, label=None if index else "family")
    axes.set_ylim(axes.get_ylim())
    if turning:
        speed = np.linspace(rpm[rpm > 0].min(), np.nanmax(rpm))
        for order in 1, 3, 6, 9, 12:
            axes.plot(speed, order * speed / 60, color=COMB, linewidth=1, label="1P, 3P to 12P" if order == 1 else None)
    frequency_axis(axes.yaxis)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=3, frameon=False)
    return figure


def profile_figure(heights_m: np.ndarray, profiles: Mapping[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(6, 3.6), label="The first family's shape, and a cantilever's")
    axes = figure.add_axes((0.12, 0.14, 0.85, 0.83), xlabel="Motion over that at the top", ylabel="Height (m)")
    along = np.linspace(0, 1)
    beam, foot = beam_modes(Beam(), along).deflection[0], min(heights_m[0], 0)
    axes.plot(beam / beam[-1], foot + along * (heights_m[-1] - foot), color=GREYS[1])
    for size, marker, colour in zip(profiles.values(), "ox", (MODE, FIT), strict=False):
        axes.plot(size, heights_m, marker, color=colour)
    legend = axes.legend(axes.lines, ["uniform cantilever", *profiles], frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def slots_figure(
    methods: Mapping[str, Sequence[np.ndarray]],
    present: np.ndarray,
    families_hz: np.ndarray,
    band_hz: tuple[float, float],
    dates: np.ndarray,
) -> Figure:
    """Window by window: grey where SSI has a family, and a dot for each of a method's modes."""
    figure = Figure(
        figsize=(10.8, 0.5 + 1.7 * len(methods)), label="Slots and families in each window", layout="constrained"
    )
    window, family = np.nonzero(present)
    panels = figure.subplots(len(methods), sharex=True, squeeze=False)[:, 0]
    for axes, (name, found) in zip(panels, methods.items(), strict=True):
        hz = families_hz[family]
        axes.vlines(window + 1, hz * (1 - REACH), hz * (1 + REACH), color=GREYS[2], linewidth=min(650 / len(dates), 20))
        axes.plot(np.repeat(np.arange(len(found)) + 1, list(map(len, found))), np.concatenate(found), ".", color=MODE)
        for edge in np.flatnonzero(dates[1:] != dates[:-1]):
            axes.axvline(edge + 1.5, color=GREYS[0], linewidth=0.8)
        axes.set(ylim=band_hz, xlim=(0.5, len(dates) + 0.5), ylabel="Hz")
        axes.set_title(name, loc="left", fontsize=10, parse_math=False)
    panels[-1].set_xlabel("Window. Grey: SSI has the family. Lines part the dates.")
    return figure
