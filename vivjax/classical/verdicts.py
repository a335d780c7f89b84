"""Whether a pole or a peak is a mode, judged on the periodogram along its shape. Frequencies are in bins.

Stabilisation cannot settle this: a chance bump in the spectrum, a tone and a rotor order are all stable.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex
from scipy.special import gammainccinv

from vivjax.classical.bell import Bell, Fitted, Slice, fit
from vivjax.classical.results import GROWING, PART, TONE, UNRESOLVED, WEAK, Poles, Settings
from vivjax.classical.signals import Signals
from vivjax.modal.spectra import FIRST_BIN

SURE = 0.01  # A window yields nothing unless one mode passes at this part of `Settings.chance`.
TALL = 30  # Over the background: a peak that is plainly there, so that the question is only whose it is.
ORDER_GAIN = 6  # What such a peak must add to the rotor order that it lies on.
BUMP_GAIN = 0.25  # For each bin of half-width. A lower bump, such as a filter's knee, is the background's own error.
LEAST_DAMPING = 0.0008
REACH, MOST_CELLS = 20, 240  # A fit reads this many half-widths either side, in at most about this many cells.
MOST_ORDERS, WIDTHS = 3, 3  # Rotor orders in one fit, and broadened copies of each.
HUMP_DAMPING = 0.035  # The least that a rotor's turbulence mimics.
SAME_SHAPE = 0.3  # A low MAC, as a hump mixes several modes, and quiet channels weigh as much as loud ones.


class Peak(NamedTuple):
    frequency: float
    damping_ratio: float
    shape: Complex[np.ndarray, " channel"]  # Of unit length.

    @property
    def half_width(self) -> float:
        return max(self.damping_ratio, 0) * self.frequency


class Verdict(NamedTuple):
    peak: Peak
    bell: Bell
    gain: float  # The log likelihood that it adds.
    reason: str

    @property
    def is_real(self) -> bool:
        """Whether later fits must allow for it. Rotor orders are in every fit already."""
        return self.reason in ("", TONE)

    def with_shape(self, shape: np.ndarray) -> "Verdict":
        return self._replace(peak=self.peak._replace(shape=shape))


def as_poles(signals: Signals, verdicts: Sequence[Verdict]) -> Poles:
    return Poles(
        np.array([each.peak.frequency for each in verdicts]) / signals.duration_s,
        np.array([each.peak.damping_ratio for each in verdicts]),
        np.array([each.peak.shape for each in verdicts], complex).reshape(-1, len(signals.unit)),
        np.zeros(len(verdicts), int),
        np.array([each.reason for each in verdicts], object),
    )


def height(signals: Signals, peak: Peak, beam: np.ndarray) -> float:
    """The mean power through a beam, between the peak's half-power points."""
    reach = max(peak.half_width, 1)
    return float(np.mean(np.abs(signals.between(peak.frequency - reach, peak.frequency + reach) @ beam) ** 2))


def least_gain(signals: Signals, chance: float) -> float:
    """Twice the gain of a noise peak is near chi-square, with a degree of freedom for each number fitted."""
    places = 60 * (np.log(signals.band_hz[1] / signals.band_hz[0]) + 1)
    return float(gammainccinv(len(signals.unit) / 2 + 1, chance / places))


def unless_unsure(signals: Signals, verdicts: Sequence[Verdict], settings: Settings) -> list[Verdict]:
    """With no sure mode, the best peaks are likely to be the best that noise can do."""
    sure = least_gain(signals, SURE * settings.chance)
    if any(not each.reason and each.gain > sure for each in verdicts):
        return list(verdicts)
    return [each._replace(reason=each.reason or WEAK) for each in verdicts]


def unless_forced(signals: Signals, verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Label the humps that blades make by cutting through turbulence, which no fit can tell from a damped mode.

    A hump is broad and centred on a multiple of the blade-passing order. It is a load, so it has no shape of its
    own: it borrows that of a lower or a taller mode.
    """
    rotor, modes = signals.rotor, [each for each in verdicts if not each.reason]

    def checked(verdict: Verdict) -> Verdict:
        peak = verdict.peak
        if rotor is None or verdict.reason or peak.damping_ratio < HUMP_DAMPING:
            return verdict
        order = rotor.blades * max(round(peak.frequency / rotor.rate / rotor.blades), 1)
        centred = abs(peak.frequency - order * rotor.rate) < 0.7 * peak.half_width + order * rotor.speed.std()
        lenders = [
            each.peak.shape
            for each in modes
            if abs(each.peak.frequency / peak.frequency - 1) > 0.1
            and (each.peak.frequency < peak.frequency or each.bell.height > verdict.bell.height)
        ]
        borrowed = any(abs(np.vdot(shape, peak.shape)) ** 2 > SAME_SHAPE for shape in lenders)
        return verdict._replace(reason=_order_reason(order)) if centred and borrowed else verdict

    return [checked(each) for each in verdicts]


def _neighbours(peak: Peak, others: Sequence[Verdict]) -> list[Verdict]:
    """Further off, a bell's skirt is too uncertain to use, and as smooth as the background."""
    return [each for each in others if each.is_real and 0.6 < each.peak.frequency / peak.frequency < 1 / 0.6]


def beam_of(signals: Signals, peak: Peak, others: Sequence[Verdict]) -> Complex[np.ndarray, " channel"]:
    """The weights that pass this shape unchanged, with the least of the background and of other peaks."""
    rest = signals.background(peak.frequency).astype(complex)
    near = np.maximum(peak.frequency + (peak.half_width + 1) * np.linspace(-1, 1, 5), 1)
    for each in _neighbours(peak, others):
        rest += each.bell.power(near).mean() * np.outer(each.peak.shape, each.peak.shape.conj())
    beam = np.linalg.solve(rest, peak.shape).conj()
    return beam / (beam @ peak.shape)


def judge(signals: Signals, peak: Peak, others: Sequence[Verdict], settings: Settings, free: bool = False) -> Verdict:
    """What a peak adds to the others. With `free`, its frequency and damping are fitted first."""
    beam = beam_of(signals, peak, others)
    data, orders = _slice(signals, peak, beam, others)
    found = fit(data, Bell(peak.frequency, peak.half_width, height(signals, peak, beam)), free=free)
    bell, without = found.bell, fit(data, found.bell, resonance=False)
    if free:
        peak = Peak(bell.frequency, bell.half_width / bell.frequency, peak.shape)
    if not data.bins[0] < bell.frequency < data.bins[-1] or peak.damping_ratio > settings.most_damping:
        reason = UNRESOLVED
    elif not (reason := _doubt(data, orders, found, without, least_gain(signals, settings.chance))):
        if line := _tone(signals, data, bell, beam):
            bell, reason = line, _tone_reason(signals, line.frequency)
        elif peak.damping_ratio <= 0:
            reason = GROWING
    return Verdict(peak, bell, without.cost - found.cost, reason)


def _doubt(data: Slice, orders: list[int], found: Fitted, without: Fitted, least: float) -> str:
    """What explains the peak about as well as a resonance does, if anything."""
    bell, distance = found.bell, np.abs(data.bins - found.bell.frequency)
    at = distance.argmin()
    lift = without.lifts[:, distance <= max(bell.half_width, 2, distance[at])].mean(1)
    on_order = lift.sum() > 1
    if on_order and bell.height > max(TALL * found.background[at], 10 * data.known[at]):
        least = ORDER_GAIN
    if without.cost - found.cost > max(least, BUMP_GAIN * bell.half_width):
        return ""
    if on_order:
        return _order_reason(orders[lift.argmax()])
    return PART if data.known[at] > without.background[at] else WEAK


def _slice(signals: Signals, peak: Peak, beam: np.ndarray, others: Sequence[Verdict]) -> tuple[Slice, list[int]]:
    """The periodogram round a peak, and the rotor order of each of its combs."""
    reach = max(min(max(REACH * peak.half_width, 80), 0.45 * peak.frequency), 12)
    low = max(round(peak.frequency - reach), FIRST_BIN)
    high = min(round(peak.frequency + reach), len(signals.coefficients))
    pooled = max((high - low) // MOST_CELLS, 1)
    cells = (high - low) // pooled
    bins = low + np.arange(cells * pooled)
    known = np.zeros(len(bins))
    for each in _neighbours(peak, others):
        known += abs(beam @ each.peak.shape) ** 2 * each.bell.power(bins)
    combs, orders = _combs(signals, peak.frequency, low, low + len(bins))
    parts = bins, np.abs(signals.coefficients[bins] @ beam) ** 2, known, combs
    bins, power, known, combs = (part.reshape(*part.shape[:-1], cells, pooled).mean(-1) for part in parts)
    return Slice(bins, power, known, combs, pooled), orders


def _combs(signals: Signals, frequency: float, low: int, high: int) -> tuple[np.ndarray, list[int]]:
    """The spectra of the nearest main orders, each at the size expected of it: less for 2P and for high orders."""
    rotor, combs, orders = signals.rotor, [np.zeros((0, high - low))], []
    if rotor:
        main = filter(rotor.is_main, rotor.orders_near(low, high))
        for order in sorted(main, key=lambda order: abs(order * rotor.rate - frequency))[:MOST_ORDERS]:
            comb = rotor.comb(order, low, high)[:WIDTHS]
            if comb[-1].sum() > 0.01:
                size = rotor.blades / order if order % rotor.blades == 0 else 0.2 ** (order - 1)
                combs.append(0.02 * size * rotor.rate * comb)
                orders += [order] * WIDTHS
    return np.concatenate(combs), orders


def _tone(signals: Signals, data: Slice, bell: Bell, beam: np.ndarray) -> Bell | None:
    """A tone is narrower than any mode or, where the window is too short to show that, has a steady envelope.

    Its width is fitted afresh, as SSI gives a faint tone some tenths of a percent of damping.
    """
    if bell.half_width > np.clip(0.006 * bell.frequency, 1.5, 24):
        return None
    bell = fit(data, bell, free=True).bell
    near = signals.between(bell.frequency - 8, bell.frequency + 8) @ beam
    envelope = np.abs(np.fft.ifft(near, 64)[4:-4]) ** 2
    steady = envelope.var() < 0.12 * envelope.mean() ** 2  # A mode's is exponential, which gives 1.
    return bell if steady or bell.half_width < min(LEAST_DAMPING * bell.frequency, 8) else None


def _tone_reason(signals: Signals, frequency: float) -> str:
    """A steady rotor's orders are tones too."""
    rotor = signals.rotor
    order = round(frequency / rotor.rate) if rotor else 0
    return _order_reason(order) if rotor and order and abs(frequency - order * rotor.rate) < 1.5 else TONE


def _order_reason(order: int) -> str:
    return f"rotor order {order}P"
