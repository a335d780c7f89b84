"""The likelihood decides: fit the proposed modes, drop those with no support, and add what the residual shows.

Each cluster's search is a generator that yields the fits it needs, so that its logic reads in order while `_drive`
packs the fits of all clusters and windows into compiled batches.
"""

from collections import defaultdict
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex

from vivjax.modal import bands, readout
from vivjax.modal.bands import MOST_MODES, Guess, Projection
from vivjax.modal.batching import run_batched
from vivjax.modal.evidence import FIRST_CHANCE, MOST_CHANCE, PAIR_GAP, chance
from vivjax.modal.scoring import Fit, Task, fit_bands
from vivjax.modal.spectrum import Spectrum

MOST_ATTEMPTS = 3
WEAK = 'weak evidence'
MOST_DAMPING = 0.2


class Candidate(NamedTuple):
    """A mode, or with a `reason` something that is not one. Frequencies are in bins."""

    frequency: float
    frequency_std: float
    damping_ratio: float
    damping_std: float
    shape: Complex[np.ndarray, " channel"]
    height: float
    chance: float
    reason: str = ""


class Outcome(NamedTuple):
    """One band's result."""

    candidates: list[Candidate]
    projection: Projection
    fit: Fit


Search = Generator[Task, Fit, Outcome]


def refine(spectra: Sequence[Spectrum], guesses: Sequence[list[Guess]]) -> list[list[Outcome]]:
    """Refine each window's guesses."""
    searches, owners = [], []
    for window, (spectrum, each) in enumerate(zip(spectra, guesses, strict=True)):
        groups = bands.clusters(each)
        for group in groups:
            searches.append(_search(spectrum, group, [guess for other in groups if other is not group for guess in other]))
            owners.append(window)
    outcomes: list[list[Outcome]] = [[] for _ in spectra]
    for window, outcome in zip(owners, _drive(searches), strict=True):
        outcomes[window].append(outcome)
    return [_doubt_lone_peaks(each) for each in outcomes]


def _doubt_lone_peaks(outcomes: list[Outcome]) -> list[Outcome]:
    """In a window with no sure mode, the best peaks are likely to be the best that noise can do."""
    if any(not each.reason and each.chance < FIRST_CHANCE for outcome in outcomes for each in outcome.candidates):
        return outcomes
    return [outcome._replace(candidates=[each._replace(reason=each.reason or WEAK) for each in outcome.candidates]) for outcome in outcomes]

STATS = defaultdict(int)

def _search(spectrum: Spectrum, cluster: list[Guess], others: list[Guess]) -> Search:
    """Fit and prune; then again if the residual shows another mode, or the modes need another band."""
    rejected = []
    for attempt in range(MOST_ATTEMPTS):
        low, high = bands.limits(cluster, others, spectrum.edges[-1])
        projection = bands.project(spectrum, cluster, low, high)
        active = (np.arange(len(projection.start.spectral.frequency)) < len(cluster)).astype(np.float32)
        fit = yield Task(projection.band, projection.start, active, np.float32(np.inf))
        fit, evidence, dropped = yield from _prune(spectrum, projection, fit, active)
        rejected += dropped if attempt == 0 else []
        kept = _candidates(spectrum, projection, fit, evidence)
        if not kept:
            break
        may_grow = len(kept) < MOST_MODES and (attempt == 0 or len(kept) >= len(cluster))
        cluster = [Guess(each.frequency, min(each.damping_ratio, MOST_DAMPING), each.shape.real, each.height, 1.0) for each in kept]
        wanted_low, wanted_high = bands.limits(cluster, others, spectrum.edges[-1])
        gain, extra = readout.strongest_residual(projection, fit)
        partner = _neighbours(extra.frequency, [each.frequency for each in kept]).sum() == 1
        if may_grow and chance(spectrum, ADD * gain / _misfit(projection, fit), extra.half_width, high - low, partner=partner) < MOST_CHANCE:
            cluster.append(extra)
            STATS['add'] += 1
        elif wanted_high - wanted_low < 1.5 * (min(high, wanted_high) - max(low, wanted_low)):
            break
        else:
            STATS['widen'] += 1
    return Outcome(kept + rejected, projection, fit)

ADD = 1.4

def _misfit(projection: Projection, fit: Fit) -> float:
    """The factor by which misfit inflates a likelihood ratio. Up to 1.2, dispersion is sampling scatter."""
    return max(readout.dispersion(projection, fit) - 0.2, 1)


def _neighbours(frequency: float, others: Sequence[float] | np.ndarray) -> np.ndarray:
    return np.abs(np.asarray(others) / frequency - 1) < PAIR_GAP


def _prune(spectrum: Spectrum, projection: Projection, fit: Fit, active: np.ndarray) -> Generator[Task, Fit, tuple[Fit, dict[int, float], list[Candidate]]]:
    """Drop the least supported mode, by a likelihood-ratio test, until all pass. Returns their evidence by index."""
    dropped, bins = [], len(projection.projected)
    while True:
        evidence, misfit = {}, _misfit(projection, fit)
        frequency, damping = fit.modes.frequency, fit.modes.damping_ratio
        for mode in np.argsort(fit.share**2 @ projection.band.count):
            if not active[mode]:
                continue
            if _is_plain(projection, fit, mode):
                evidence[mode] = np.inf
                continue
            without = active * (np.arange(len(active)) != mode)
            ample = fit.cost + misfit * (25 + 1.5 * spectrum.coefficients.shape[1])
            reduced = yield Task(projection.band, fit.parameters, without, np.float32(ample))
            evidence[mode] = float(reduced.cost - fit.cost) / misfit
            partner = _neighbours(frequency[mode], frequency) @ without == 1
            odds = chance(spectrum, evidence[mode], frequency[mode] * damping[mode], bins, partner=partner)
            if not odds < MOST_CHANCE:
                shape = projection.lift @ fit.modes.shapes[mode]
                dropped.append(Candidate(frequency[mode], np.nan, damping[mode], np.nan, shape, fit.peak[mode], odds, WEAK))
                fit, active = reduced, without
                break
        else:
            return fit, evidence, dropped


def _is_plain(projection: Projection, fit: Fit, mode: int) -> bool:
    """Whether a mode so clearly owns a resolved peak that the test would be a waste."""
    width = fit.modes.frequency[mode] * fit.modes.damping_ratio[mode]
    owned = projection.band.count @ (fit.share[mode] > 0.85)
    return bool(owned >= 10 and fit.peak[mode] > 15 and fit.log_damping_std[mode] < 0.5 and width < 0.2 * projection.band.half_span)


def _candidates(spectrum: Spectrum, projection: Projection, fit: Fit, evidence: dict[int, float]) -> list[Candidate]:
    if not evidence:
        return []
    held, bins = np.array(sorted(evidence)), len(projection.projected)
    widen = np.sqrt(readout.TAPER_REDUNDANCY * max(readout.dispersion(projection, fit), 1))
    coordinates = readout.modal_coordinates(projection, fit)
    candidates = []
    for mode, shape in zip(held, readout.full_shapes(spectrum, projection, fit, held), strict=True):
        frequency, damping = float(fit.modes.frequency[mode]), float(fit.modes.damping_ratio[mode])
        width = frequency * damping
        odds = chance(spectrum, evidence[mode], width, bins)
        near = [other for other in held[_neighbours(frequency, fit.modes.frequency[held])] if other != mode]
        if len(near) == 1:
            together = chance(spectrum, evidence[mode] + evidence[near[0]], width, bins, modes=2)
            odds = min(odds, max(together, chance(spectrum, evidence[mode], width, bins, partner=True)))
        reason = ""
        if not projection.edges[0] + 0.7 * width < frequency < projection.edges[-1] - 0.7 * width or damping > MOST_DAMPING:
            reason = "no resolved peak"
        elif damping < LEAST_DAMPING or (width < 1.5 and readout.unsteadiness(coordinates[mode]) < TONE):
            reason = "steady tone"
        elif odds > MOST_CHANCE:
            reason = WEAK
        # Damping is fitted as its logarithm; this is the standard deviation of the log-normal.
        spread = np.exp(min(widen * fit.log_damping_std[mode], 1.5) ** 2)
        candidates.append(Candidate(frequency, widen * fit.frequency_std[mode], damping, damping * np.sqrt(spread * (spread - 1)),
                                    shape, float(fit.peak[mode]), odds, reason))
    return candidates

TONE=0.1
LEAST_DAMPING=0.0008

def _drive(searches: list[Search]) -> list[Outcome]:
    """Run all searches to their ends, a fit of each at a time."""
    waiting = {index: next(search) for index, search in enumerate(searches)}
    outcomes = {}
    while waiting:
        for index, fit in zip(list(waiting), run_batched(fit_bands, list(waiting.values())), strict=True):
            STATS['fits', len(fit.peak)] += 1; STATS['steps', len(fit.peak)] += fit.steps
            try:
                waiting[index] = searches[index].send(fit)
            except StopIteration as end:
                outcomes[index] = end.value
                del waiting[index]
    return [outcomes[index] for index in range(len(searches))]
