"""When a fitted resonance is believed to be a mode, and the reason where it is not.

A mode's gain is the log likelihood that it adds. Noise alone gives a peak whose 2 * gain is near chi-square, with a
degree of freedom for each channel's part of the shape and one for the damping. That tail, times the number of places
searched, is the expected number of such peaks in a window: the mode's `chance`. The constants were set on simulated
white noise of 1 to 64 channels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex
from scipy.special import gammaincc

from vivjax.modal import readout
from vivjax.modal.bands import PLAIN_PEAK, Guess, Projection
from vivjax.modal.rotor import Rotor
from vivjax.modal.scoring import Fit
from vivjax.modal.spectra import TAPER_FRACTION, power_of
from vivjax.modal.spectrum import Spectrum

FIRST_CHANCE = 0.005  # A window yields nothing unless one of its modes is this unlikely to be noise.
MOST_CHANCE = 0.1  # Once a window is known to hold a structure, the others may be this likely.
PAIR_GAP = 0.06  # A symmetric structure's modes come in pairs, so a mode's partner is sought within this much.
LEAST_DAMPING, MOST_DAMPING = 0.0008, 0.2
# For each bin of half-width: a bump about 30% high. Over thousands of bins, less is the background's own error.
LEAST_GAIN = 0.06
HUMP_DAMPING = 0.045
STEADY = 0.1  # A narrow peak whose `unsteadiness` is under this is a tone.
WEAK, TONE, SIDELOBE = "weak evidence", "steady tone", "sidelobe of a tone"
UNRESOLVED, CROWDED, FAILED = "no resolved peak", "too crowded", "the fit failed"


class Candidate(NamedTuple):
    """A mode or, with a `reason`, something that is not one. Frequencies are in bins."""

    frequency: float
    frequency_std: float
    damping_ratio: float
    damping_std: float
    shape: Complex[np.ndarray, " channel"]
    height: float  # Peak over background.
    chance: float
    reason: str = ""


def order_reason(order: int) -> str:
    return f"rotor order {order}P"


def has_partner(frequency: float, others: Sequence[float] | np.ndarray) -> bool:
    """Whether a mode would complete a pair."""
    return sum(abs(float(other) / float(frequency) - 1) < PAIR_GAP for other in others) == 1


def ample_gain(spectrum: Spectrum) -> float:
    """A gain that passes every test, so that it need not be known exactly."""
    return 25 + 1.5 * spectrum.coefficients.shape[1]


def noise_chance(
    spectrum: Spectrum, projection: Projection, gain: float, half_width: float, *, partner: bool = False, modes: int = 1
) -> float:
    """The expected number of noise peaks with this gain. With `modes` 2 it is the gain of a close pair together.

    Peaks a few bins wide get less of the allowance: noise makes many of them, and a weak one says little.
    """
    channels = spectrum.coefficients.shape[1]
    nearby, anywhere = 2 * PAIR_GAP, np.log(spectrum.band_hz[1] / spectrum.band_hz[0]) + 1
    places = 20 * (1 + 6 / half_width) * (1.4 * nearby if partner else anywhere) * (20 * nearby) ** (modes - 1)
    overfit = 1 + 0.4 * channels / projection.projected.shape[1]  # The background comes from the same bins.
    return float(places * gammaincc(modes * (channels + 1) / 2, max(gain, 0) / overfit))


def rotor_chance(gain: float, *, partner: bool) -> float:
    """The same for a plain peak on a rotor order. Nothing was searched: the question is only whose peak it is."""
    return float((0.3 if partner else 10) * gammaincc(2, max(gain, 0)))


def untested(guess: Guess, reason: str) -> Candidate:
    return Candidate(guess.frequency, np.nan, guess.damping_ratio, np.nan, guess.shape, guess.height, np.nan, reason)


def unsupported(projection: Projection, fit: Fit, mode: int, chance: float, on_order: np.ndarray) -> Candidate:
    """A mode that the fit does as well without."""
    reason = order_reason(projection.orders[on_order.argmax()]) if on_order.any() else WEAK
    frequency, damping, shape = (part[mode] for part in fit.modes)
    return Candidate(
        float(frequency), np.nan, float(damping), np.nan, projection.lift @ shape, float(fit.peak[mode]), chance, reason
    )


def judge(spectrum: Spectrum, projection: Projection, fit: Fit, gains: dict[int, float]) -> list[Candidate]:
    """The modes that survived pruning, with their standard deviations, and a reason for any that is no mode."""
    if not gains:
        return []
    held, coordinates = np.array(sorted(gains)), readout.modal_coordinates(projection, fit)
    frequency_std, damping_std = readout.standard_deviations(projection, fit)
    candidates = []
    for mode, shape in zip(held, readout.full_shapes(spectrum, projection, fit, held), strict=True):
        frequency, damping = float(fit.modes.frequency[mode]), float(fit.modes.damping_ratio[mode])
        half_width, chance = frequency * damping, _chance(spectrum, projection, fit, gains, mode)
        room = min(frequency - projection.edges[0], projection.edges[-1] - frequency)
        if room < 0.7 * half_width or damping > MOST_DAMPING or gains[mode] < LEAST_GAIN * half_width:
            reason = UNRESOLVED
        elif _is_tone(damping, half_width, coordinates[mode]):
            reason = _tone_reason(spectrum, frequency)
        elif _is_sidelobe(spectrum, frequency, shape):
            reason = SIDELOBE
        else:
            reason = WEAK if chance > MOST_CHANCE else ""
        values = frequency, float(frequency_std[mode]), damping, float(damping_std[mode])
        candidates.append(Candidate(*values, shape, float(fit.peak[mode]), chance, reason))
    return candidates


def _is_tone(damping: float, half_width: float, coordinate: np.ndarray) -> bool:
    """A tone keeps its amplitude. A machine's may wander over a few bins, but is still narrower than any mode."""
    if damping < LEAST_DAMPING:
        return half_width < 8 or readout.unsteadiness(coordinate) < 3 * STEADY
    return half_width < 1.5 and readout.unsteadiness(coordinate) < STEADY


def _is_sidelobe(spectrum: Spectrum, frequency: float, shape: np.ndarray) -> bool:
    """Whether the power along a mode's shape is no more than the taper lets leak there from some other bin."""
    power = power_of(spectrum.coefficients @ shape.conj().astype(np.complex64))
    here = power[max(round(frequency) - 2, 0) : round(frequency) + 3].mean()
    if not len(loud := np.flatnonzero(power > 300 * here)):
        return False
    distance = np.maximum(np.abs(loud - frequency), 1)
    return bool((power[loud] / (np.pi * distance) ** 2 / (1 + (TAPER_FRACTION * distance / 2) ** 4) > here / 2).any())


def _tone_reason(spectrum: Spectrum, frequency: float) -> str:
    """A steady rotor's orders are tones too."""
    rotor = spectrum.rotor
    order = round(frequency / rotor.rate) if rotor else 0
    if rotor and order and abs(frequency - order * rotor.rate) < 1.5 and order * rotor.speed.std() < 6:
        return order_reason(order)
    return TONE


def reconsider(spectrum: Spectrum, candidates: list[Candidate]) -> list[Candidate]:
    """The tests that need all of a window's candidates."""
    if spectrum.rotor:
        modes = [each for each in candidates if not each.reason]
        humps = _humps(spectrum.rotor, modes)
        candidates = [each._replace(reason=humps.get(id(each), each.reason)) for each in candidates]
    if any(not each.reason and each.chance < FIRST_CHANCE for each in candidates):
        return candidates
    # With no sure mode, the best peaks are likely to be the best that noise can do.
    return [each._replace(reason=each.reason or WEAK) for each in candidates]


def _humps(rotor: Rotor, modes: list[Candidate]) -> dict[int, str]:
    """The reasons, by identity, of the modes that are turbulent humps round blade-passing orders.

    Real humps are lopsided and move in several directions, so the comb leaves a part that fits as a mode. It gives
    itself away by recurring round several orders or, at the lowest two, by its damping. A sharp partner vouches for
    the first fore-aft mode, which is as damped and often lies at the first of those orders.
    """
    slow, fast = np.quantile(rotor.speed, [0.05, 0.95]) + np.array([-1, 1]) * rotor.doubt
    centred = []
    for mode in modes:
        order = rotor.blades * round(mode.frequency / rotor.rate / rotor.blades)
        half_width, offset = mode.frequency * mode.damping_ratio, abs(mode.frequency - order * rotor.rate)
        swept = order * slow - half_width < mode.frequency < order * fast + half_width and offset < rotor.rate
        sharp = [each.frequency for each in modes if each is not mode and each.damping_ratio < HUMP_DAMPING]
        first = not any(each.frequency < 0.8 * mode.frequency and each.height > PLAIN_PEAK for each in modes)
        vouched = first and has_partner(mode.frequency, sharp)
        if swept and half_width > 0.08 * rotor.rate and order <= 6 * rotor.blades and not vouched:
            centred.append((order, mode))
    recur = len({order for order, _ in centred}) >= 3
    return {
        id(mode): order_reason(order)
        for order, mode in centred
        if (recur and (mode.height < 2 * PLAIN_PEAK or len(centred) >= 5))
        or (order <= 2 * rotor.blades and mode.damping_ratio >= HUMP_DAMPING)
    }


def _chance(spectrum: Spectrum, projection: Projection, fit: Fit, gains: dict[int, float], mode: int) -> float:
    """A mode stands alone, or as a partner in a pair that stands together."""
    frequency = fit.modes.frequency
    half_width = frequency[mode] * fit.modes.damping_ratio[mode]
    alone = noise_chance(spectrum, projection, gains[mode], half_width)
    others = [other for other in gains if other != mode]
    if not has_partner(frequency[mode], frequency[others]):
        return alone
    partner = others[np.abs(frequency[others] - frequency[mode]).argmin()]
    together = noise_chance(spectrum, projection, gains[mode] + gains[partner], half_width, modes=2)
    return min(alone, max(together, noise_chance(spectrum, projection, gains[mode], half_width, partner=True)))
