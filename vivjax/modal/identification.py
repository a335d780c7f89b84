"""From spectra to modes: the network proposes, and the likelihood decides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vivjax.modal.estimator import Inputs
from vivjax.modal.evidence import WEAK, Candidate, order_reason
from vivjax.modal.propose import Model, guesses, lines, propose
from vivjax.modal.refine import Outcome, refine
from vivjax.modal.rotor import MOST_ORDERS, Rotor
from vivjax.modal.slots import Proposals
from vivjax.modal.spectrum import Spectrum

METHODS = ("refined", "network")
WORTH_TESTING = 0.04  # The presence from which a proposal is refined. A wrong one costs only time.
WORTH_TESTING_PEAK = 0.55  # The same for plain peak picking, whose presence is no probability.
SHOWS = 0.7  # The mean cut in log power, 3 dB, from which an order is listed.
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
    proposed = propose(model, inputs)
    if method == "network":
        found = [Identified(_as_proposed(proposals), []) for proposals in proposed]
    else:
        least = WORTH_TESTING if model else WORTH_TESTING_PEAK
        starts = [guesses(proposals, least) for proposals in proposed]
        refined = refine(spectra, [each + lines(one, each) for one, each in zip(spectra, starts, strict=True)])
        found = [Identified([each for band in bands for each in band.candidates], bands) for bands in refined]
    for (candidates, _), spectrum, each in zip(found, spectra, inputs, strict=True):
        candidates += _cleaned_orders(spectrum.rotor, each, candidates)
        candidates.sort(key=lambda candidate: candidate.frequency)
    return found


def _cleaned_orders(rotor: Rotor | None, inputs: Inputs, known: list[Candidate]) -> list[Candidate]:
    """The orders that the cleaner took out: the network never saw them, but a reader of the spectrum does."""
    if rotor is None:
        return []
    cut, centre, orders = -np.ascontiguousarray(inputs.log_gain.T).min(0), inputs.cells.centre, []
    main = np.array(list(filter(rotor.is_main, range(1, min(int(centre[-1] / rotor.rate), MOST_ORDERS) + 1))), int)
    for order in main[np.interp(main[:, None] * rotor.speed[::32], centre, cut).mean(1) > SHOWS].tolist():
        frequency, reason = order * rotor.rate, order_reason(order)
        if not any(each.reason == reason and abs(each.frequency / frequency - 1) < 0.002 for each in known):
            orders.append(Candidate(frequency, np.nan, np.nan, np.nan, np.zeros(0), np.nan, 1.0, reason))
    return orders


def _as_proposed(proposals: Proposals) -> list[Candidate]:
    """The network gives no standard deviations."""
    modes, presence = proposals.modes, proposals.presence
    return [
        Candidate(float(modes.frequency[k]), np.nan, float(modes.damping_ratio[k]), np.nan, np.asarray(modes.shapes[k]),
                  float(proposals.height[k]), float(1 - presence[k]), "" if presence[k] > LIKELY else WEAK)
        for k in np.flatnonzero(presence > WORTH_TESTING)
    ]  # fmt: skip
