"""From spectra to modes: the network proposes, and the likelihood decides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vivjax.modal.estimator import Inputs
from vivjax.modal.evidence import WEAK, Candidate
from vivjax.modal.propose import Model, guesses, propose
from vivjax.modal.refine import Outcome, refine
from vivjax.modal.slots import Proposals
from vivjax.modal.spectrum import Spectrum

METHODS = ("refined", "network")
WORTH_TESTING = 0.04  # The presence from which a proposal is refined. A wrong one costs only time.
WORTH_TESTING_PEAK = 0.55  # The same for plain peak picking, whose presence is no probability.
LIKELY = 0.35  # The presence from which the network alone reports a mode.


class Identified(NamedTuple):
    """One window's candidates in order of frequency, and the fitted bands behind them."""

    candidates: list[Candidate]
    outcomes: list[Outcome]

    @property
    def modes(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if not candidate.reason]


def find_modes(
    model: Model | None, spectra: Sequence[Spectrum], inputs: Sequence[Inputs], method: str = "refined"
) -> list[Identified]:
    """Identify each window. With no model, refinement starts from plain peak picking."""
    pairs = list(zip(propose(model, inputs), spectra, strict=True))
    if method == "network":
        return [Identified(_as_proposed(proposals), []) for proposals, _ in pairs]
    least = WORTH_TESTING if model else WORTH_TESTING_PEAK
    refined = refine(spectra, [guesses(proposals, spectrum, least) for proposals, spectrum in pairs])
    return [
        Identified(sorted((each for band in bands for each in band.candidates), key=lambda each: each.frequency), bands)
        for bands in refined
    ]


def _as_proposed(proposals: Proposals) -> list[Candidate]:
    """The network gives no standard deviations."""
    modes, presence = proposals.modes, proposals.presence
    return [
        Candidate(float(modes.frequency[k]), np.nan, float(modes.damping_ratio[k]), np.nan, np.asarray(modes.shapes[k]),
                  float(proposals.height[k]), float(1 - presence[k]), "" if presence[k] > LIKELY else WEAK)
        for k in np.argsort(modes.frequency) if presence[k] > WORTH_TESTING
    ]  # fmt: skip
