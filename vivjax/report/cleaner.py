"""The harmonic cleaner's part of a training report."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from vivjax.modal.cleaner import channel_power
from vivjax.modal.twins import LEVEL_DB, PEAK_DB, WANTED_DB, Pair, within_reach
from vivjax.report import figures
from vivjax.report.page import Section

NOTES = (
    "The speed is given to the cleaner sample by sample, or as its mean and spread over the window.",
    f"A comb peak is an order that stands {PEAK_DB:g} dB or more over the reference in a channel. It is removed when "
    f"cut by {WANTED_DB:g} dB or to within {LEVEL_DB:g} dB of the reference. The cut and what is left are medians.",
    f"Resonances away from the comb should change by under 1 dB. One under the comb is standing when it ends no more "
    f"than {LEVEL_DB:g} dB below the reference.",
)


def pair_figure(pair: Pair, log_gain: np.ndarray) -> Figure:
    """Power summed over the channels: raw, cleaned, and as it would be without the orders."""
    spectrum = pair.spectrum
    frequency_hz, raw = spectrum.cells.centre / spectrum.duration_s, channel_power(spectrum)
    shown = (frequency_hz > spectrum.band_hz[0]) & (frequency_hz < spectrum.band_hz[1])
    figure = Figure(figsize=(10.8, 3.4), label="Raw, cleaned and reference spectra")
    axes = figure.add_axes((0.07, 0.14, 0.92, 0.76), xscale="log", xlabel="Frequency (Hz)", ylabel="Total PSD (dB)")
    curves = {"raw": raw, "reference": pair.reference, "cleaned": raw * np.exp(log_gain)}
    for (label, power), colour in zip(curves.items(), (figures.GREYS[1], figures.MODE, figures.FIT), strict=True):
        level_db = 10 * np.log10(power @ spectrum.unit**2)
        axes.plot(frequency_hz[shown], level_db[shown], color=colour, linewidth=0.8, label=label)
    reach = within_reach(spectrum, pair.rotor) & shown
    axes.fill_between(
        frequency_hz, 0, 1, reach, color=figures.GREYS[2], alpha=0.3, lw=0, label="comb",
        transform=axes.get_xaxis_transform(),
    )  # fmt: skip
    axes.set_xlim(spectrum.band_hz)
    figures._frequency_axis(axes.xaxis)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=4, frameon=False)
    return figure


def cleaner_sections(shown: Mapping[str, Sequence[tuple[Pair, np.ndarray]]]) -> list[Section]:
    """What the scores mean, and a few held-out pairs of each source with their log gains."""
    drawn = [
        Section(f"Held-out pairs: {source}", [], [pair_figure(*each) for each in results])
        for source, results in shown.items()
    ]
    return [Section("How to read the scores", NOTES), *drawn]
