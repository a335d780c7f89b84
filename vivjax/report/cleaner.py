"""The harmonic cleaner's part of a training report."""

from collections.abc import Mapping, Sequence

import numpy as np

from vivjax.modal.twins import LEVEL_DB, PEAK_DB, WANTED_DB, Pair
from vivjax.report.identify import cleaning_figure
from vivjax.report.page import Section

NOTES = (
    "The speed is given to the cleaner sample by sample, or as its mean and spread over the window.",
    f"A comb peak is an order that stands {PEAK_DB:g} dB or more over the reference in a channel. It is removed when "
    f"cut by {WANTED_DB:g} dB or to within {LEVEL_DB:g} dB of the reference. The cut and what is left are medians.",
    f"Resonances away from the comb should change by under 1 dB. One under the comb is standing when it ends no more "
    f"than {LEVEL_DB:g} dB below the reference.",
)


def cleaner_sections(shown: Mapping[str, Sequence[tuple[Pair, np.ndarray]]]) -> list[Section]:
    """What the scores mean, and a few held-out pairs of each source with their log gains."""
    drawn = [
        Section(
            f"Held-out pairs: {source}",
            [],
            [cleaning_figure(pair.spectrum, gain, reference=pair.reference) for pair, gain in results],
        )
        for source, results in shown.items()
    ]
    return [Section("How to read the scores", NOTES), *drawn]
