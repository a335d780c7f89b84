"""The likelihood decides: fit the proposed modes, drop those with no support, and add what the residual shows.

Each cluster's search is a generator that yields the fits it needs. Its logic thus reads in order, while `_drive` packs
the fits of all clusters and windows into compiled batches.
"""

from collections.abc import Generator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from vivjax.modal import bands, evidence, readout
from vivjax.modal.bands import MOST_MODES, PLAIN_PEAK, Guess, Projection
from vivjax.modal.batching import run_batched
from vivjax.modal.evidence import CROWDED, FAILED, MOST_CHANCE, MOST_DAMPING, Candidate
from vivjax.modal.scoring import Fit, Task, fit_bands
from vivjax.modal.spectrum import Spectrum

MOST_ATTEMPTS = 3
OPTIMISM = 1.4  # A fit finds about this much more evidence than the scan of the residual that prompts it.
PARTNER_OPTIMISM = 2.5  # A partner hides better: the band's directions were chosen without it.


class Outcome(NamedTuple):
    """One band's result."""

    candidates: list[Candidate]
    projection: Projection
    fit: Fit

    @property
    def has_modes(self) -> bool:
        return any(not each.reason for each in self.candidates)


Search = Generator[Task, Fit, Outcome]


def refine(spectra: Sequence[Spectrum], guesses: Sequence[list[Guess]]) -> list[list[Outcome]]:
    """Refine each window's guesses."""
    searches, owners, crowded = [], [], []
    for window, (spectrum, each) in enumerate(zip(spectra, guesses, strict=True)):
        groups = bands.clusters(each)
        placed = {id(guess) for group in groups for guess in group}
        crowded.append([evidence.untested(guess, CROWDED) for guess in each if id(guess) not in placed])
        for group in (one for one in groups if one[-1].frequency > spectrum.lowest_fitted):
            others = [guess for other in groups if other is not group for guess in other]
            searches.append(_search(spectrum, group, others))
            owners.append(window)
    outcomes: list[list[Outcome]] = [[] for _ in spectra]
    for window, outcome in zip(owners, _drive(searches), strict=True):
        outcomes[window].append(outcome._replace(candidates=outcome.candidates + crowded[window]))
        crowded[window] = []
    return list(map(_reconsidered, spectra, outcomes))


def _drive(searches: list[Search]) -> list[Outcome]:
    """Run all searches to their ends, one fit of each at a time."""
    waiting = {index: next(search) for index, search in enumerate(searches)}
    outcomes = {}
    while waiting:
        for index, fit in zip(list(waiting), run_batched(fit_bands, list(waiting.values())), strict=True):
            try:
                waiting[index] = searches[index].send(fit)
            except StopIteration as end:
                outcomes[index] = end.value
                del waiting[index]
    return [outcomes[index] for index in range(len(searches))]


def _reconsidered(spectrum: Spectrum, outcomes: list[Outcome]) -> list[Outcome]:
    judged = iter(evidence.reconsider(spectrum, [each for outcome in outcomes for each in outcome.candidates]))
    return [outcome._replace(candidates=[next(judged) for _ in outcome.candidates]) for outcome in outcomes]


def _search(spectrum: Spectrum, cluster: list[Guess], others: list[Guess]) -> Search:
    """Fit and prune; then again if the residual shows another mode, or if the modes need another band."""
    rejected: list[Candidate] = []
    outcome = None
    for attempt in range(MOST_ATTEMPTS):
        low, high = bands.limits(spectrum, cluster, others)
        projection = bands.project(spectrum, cluster, low, high)
        active = (np.arange(len(projection.start.spectral.frequency)) < len(cluster)).astype(np.float32)
        fit = yield Task(projection.band, projection.start, active, np.float32(np.inf))
        if not np.isfinite(fit.cost):
            return outcome or Outcome([evidence.untested(guess, FAILED) for guess in cluster], projection, fit)
        fit, gains, dropped = yield from _prune(spectrum, projection, fit, active)
        rejected += dropped
        kept = evidence.judge(spectrum, projection, fit, gains)
        outcome = Outcome(kept + rejected, projection, fit)
        if not kept:
            break
        may_grow = len(kept) < MOST_MODES and (not attempt or len(kept) >= len(cluster))
        cluster = [
            Guess(each.frequency, min(each.damping_ratio, MOST_DAMPING), each.shape.real, each.height, 1.0)
            for each in kept
        ]
        wanted_low, wanted_high = bands.limits(spectrum, cluster, others)
        if may_grow and (extra := _missing_mode(spectrum, projection, fit, cluster)):
            cluster.append(extra)
        elif wanted_high - wanted_low < 1.5 * (min(high, wanted_high) - max(low, wanted_low)):
            break
    assert outcome is not None
    return outcome


def _missing_mode(spectrum: Spectrum, projection: Projection, fit: Fit, cluster: list[Guess]) -> Guess | None:
    gain, extra = readout.strongest_residual(projection, fit)
    partner = evidence.has_partner(extra.frequency, [each.frequency for each in cluster])
    gain *= (PARTNER_OPTIMISM if partner else OPTIMISM) / readout.misfit(fit)
    chance = evidence.noise_chance(spectrum, projection, gain, extra.half_width, partner=partner)
    return extra if chance < MOST_CHANCE else readout.hidden_in_background(projection, fit, cluster)


def _prune(
    spectrum: Spectrum, projection: Projection, fit: Fit, active: np.ndarray
) -> Generator[Task, Fit, tuple[Fit, dict[int, float], list[Candidate]]]:
    """Drop the least supported mode, by a likelihood-ratio test, until all pass.

    Returns the last fit, the log likelihood that each of its modes adds (infinite where that is beyond doubt), and
    the modes dropped.
    """
    dropped = []
    while True:
        gains, misfit = {}, readout.misfit(fit)
        frequency, half_width = fit.modes.frequency, fit.modes.frequency * fit.modes.damping_ratio
        on_order = bands.overlapping(projection.band, frequency, half_width)
        for mode in (each for each in np.argsort(fit.share**2 @ projection.band.bins) if active[each]):
            gains[mode] = np.inf
            if _is_plain(projection, fit, mode) and not on_order[mode].any():
                continue
            without = active * (np.arange(len(active)) != mode)
            start = bands.handed_over(projection, fit.parameters, on_order[mode] & ~on_order[without > 0].any(0))
            ample = fit.cost + misfit * evidence.ample_gain(spectrum)
            reduced = yield Task(projection.band, start, without, np.float32(ample))
            gain, partner = (
                float(reduced.cost - fit.cost) / misfit,
                evidence.has_partner(frequency[mode], frequency[without > 0]),
            )
            if on_order[mode].any() and fit.peak[mode] > PLAIN_PEAK:
                chance = evidence.rotor_chance(gain, partner=partner)
            else:
                gains[mode] = gain
                chance = evidence.noise_chance(spectrum, projection, gain, half_width[mode], partner=partner)
            if chance > MOST_CHANCE:
                dropped.append(evidence.unsupported(projection, fit, mode, chance, on_order[mode]))
                fit, active = reduced, without
                break
        else:
            yield from _credit_pair(spectrum, projection, fit, active, gains)
            return fit, gains, dropped


def _credit_pair(
    spectrum: Spectrum, projection: Projection, fit: Fit, active: np.ndarray, gains: dict[int, float]
) -> Generator[Task, Fit, None]:
    """Each of two overlapping modes can stand in for the other, so their own gains miss what they share.

    Where that could decide the matter, fit with neither, and credit the shared part to the stronger.
    """
    doubtful = sorted((mode for mode in gains if gains[mode] < evidence.ample_gain(spectrum)), key=gains.__getitem__)
    for weaker, stronger in combinations(doubtful, 2):
        if evidence.has_partner(fit.modes.frequency[weaker], fit.modes.frequency[[stronger]]):
            neither = active * ~np.isin(np.arange(len(active)), [weaker, stronger])
            reduced = yield Task(projection.band, fit.parameters, neither, np.float32(np.inf))
            together = float(reduced.cost - fit.cost) / readout.misfit(fit)
            gains[stronger] = max(gains[stronger], together - gains[weaker])
            return


def _is_plain(projection: Projection, fit: Fit, mode: int) -> bool:
    """Whether a mode so clearly owns a resolved peak that the test would be a waste."""
    owned = projection.band.bins @ (fit.share[mode] > 0.85)
    narrow = fit.modes.frequency[mode] * fit.modes.damping_ratio[mode] < 0.2 * projection.band.half_span
    return bool(owned >= 10 and narrow and fit.peak[mode] > PLAIN_PEAK and fit.log_damping_std[mode] < 0.5)
