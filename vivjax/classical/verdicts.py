"""Whether a pole or a peak is a mode, judged on the periodogram along its shape. Frequencies are in bins.

Stabilisation cannot settle this: a chance bump in the spectrum, a tone and a rotor order are all stable.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex
from scipy.special import gammainccinv

from vivjax.classical.bell import Bell, Slice, fit
from vivjax.classical.results import PART, TONE, UNRESOLVED, WEAK, Settings
from vivjax.classical.signals import Signals
from vivjax.modal.spectra import FIRST_BIN

MOST_COMBS = 3
WIDTHS = 3
ORDER_GAIN = 6
REACH = 10
LEAST_DAMPING = 0.0008


class Peak(NamedTuple):
    frequency: float
    damping_ratio: float
    shape: Complex[np.ndarray, " channel"]
    beam: Complex[np.ndarray, " channel"] | None = None  # The modal coordinate is beam^H y; by default the shape.

    @property
    def half_width(self) -> float:
        return max(self.damping_ratio, 0) * self.frequency

    @property
    def weights(self) -> np.ndarray:
        beam = self.shape if self.beam is None else self.beam
        return beam.conj() / (beam.conj() @ self.shape)


class Verdict(NamedTuple):
    peak: Peak
    bell: Bell
    reason: str
    gain: float = 0


class Judge:
    """Judges one window's peaks in turn. Each has to add to what those accepted before it explain."""

    def __init__(self, signals: Signals, settings: Settings) -> None:
        self.signals, self.settings = signals, settings
        self.known: list[Verdict] = []
        places = 60 * (np.log(signals.band_hz[1] / signals.band_hz[0]) + 1)
        # Twice the gain of a noise peak is near chi-square, with a degree of freedom for each fitted number.
        self.least_gain = gammainccinv(len(signals.unit) / 2 + 1, settings.chance / places)

    def reasons(self, peaks: Sequence[Peak]) -> list[str]:
        reasons = [""] * len(peaks)
        for index in np.argsort([-self.height(peak) for peak in peaks]):
            reasons[index] = self.consider(peaks[index]).reason
        return reasons

    def height(self, peak: Peak) -> float:
        reach = max(peak.half_width, 1)
        near = self.signals.coefficients[max(round(peak.frequency - reach), 0) : round(peak.frequency + reach) + 1]
        return float(np.mean(np.abs(near @ peak.weights) ** 2))

    def consider(self, peak: Peak, free: bool = False) -> Verdict:
        """Judge a peak, and remember it if it is real. With `free`, its frequency and damping are fitted first."""
        data, orders = self._slice(peak)
        found = fit(data, Bell(peak.frequency, peak.half_width, self.height(peak)), free=free)
        inside = True
        if free:
            inside = data.bins[0] < found.bell.frequency < data.bins[-1]
            if inside:
                peak = peak._replace(
                    frequency=found.bell.frequency, damping_ratio=found.bell.half_width / found.bell.frequency
                )
        bell, without = found.bell, fit(data, found.bell, resonance=False)
        gain, at = without.cost - found.cost, np.abs(data.bins - peak.frequency).argmin()
        near = np.abs(data.bins - data.bins[at]) <= max(peak.half_width, 2)
        lift = without.lifts[:, near].mean(1)
        on_order = lift.sum() > 1
        tall = bell.height > 30 * found.background[at]
        if not inside or peak.damping_ratio > self.settings.most_damping:
            reason = UNRESOLVED
        elif gain < (ORDER_GAIN if tall else self.least_gain) or gain < 0.06 * peak.half_width:
            explained = data.known[at] > without.background[at]
            reason = f"rotor order {orders[lift.argmax()]}P" if on_order else PART if explained else WEAK
        elif data.known[at] > 0.1 * bell.height and gain < self.least_gain:
            reason = PART
        elif self._is_tone(peak):
            reason = self._tone_reason(peak.frequency)
        else:
            reason = ""
        verdict = Verdict(peak, bell, reason, gain)
        if reason in ("", TONE):
            self.known.append(verdict)
        return verdict

    def _slice(self, peak: Peak) -> tuple[Slice, list[int]]:
        """The periodogram round a peak, and the rotor order of each of its combs."""
        coefficients, rotor, weights = self.signals.coefficients, self.signals.rotor, peak.weights
        reach = max(min(max(REACH * peak.half_width, 40), 0.4 * peak.frequency), 12)
        low, high = max(round(peak.frequency - reach), FIRST_BIN), min(round(peak.frequency + reach), len(coefficients))
        pooled = max((high - low) // 200, 1)
        high -= (high - low) % pooled

        def pool(values: np.ndarray) -> np.ndarray:
            return values.reshape(*values.shape[:-1], (high - low) // pooled, pooled).mean(-1)

        bins = np.arange(low, high, dtype=float)
        known = sum((abs(weights @ each.peak.shape) ** 2 * each.bell.power(bins) for each in self.known), 0 * bins)
        combs, orders = [np.zeros((0, high - low))], []
        if rotor:
            main = filter(rotor.is_main, rotor.orders_near(low, high))
            for order in sorted(main, key=lambda order: abs(order * rotor.rate - peak.frequency))[:MOST_COMBS]:
                comb = rotor.comb(order, low, high)[:WIDTHS]
                if comb[-1].sum() > 0.01:
                    combs.append(0.05 * rotor.rate * comb)
                    orders += [order] * WIDTHS
        power = np.abs(coefficients[low:high] @ weights) ** 2
        return Slice(pool(bins), pool(power), pool(known), pool(np.concatenate(combs)), pooled), orders

    def _is_tone(self, peak: Peak) -> bool:
        """A mode's envelope is Rayleigh distributed, and a tone's is steady."""
        if peak.half_width > 1.5 and peak.damping_ratio > LEAST_DAMPING:
            return False
        centre = round(peak.frequency)
        near = self.signals.coefficients[max(centre - 8, 0) : centre + 9] @ peak.weights
        envelope = np.abs(np.fft.ifft(near, 64)[4:-4]) ** 2
        return bool(envelope.var() < 0.12 * envelope.mean() ** 2) or (
            peak.damping_ratio < LEAST_DAMPING and peak.frequency > 500 and peak.half_width < 8
        )

    def _tone_reason(self, frequency: float) -> str:
        rotor = self.signals.rotor
        order = round(frequency / rotor.rate) if rotor else 0
        return f"rotor order {order}P" if rotor and order and abs(frequency - order * rotor.rate) < 1.5 else TONE
