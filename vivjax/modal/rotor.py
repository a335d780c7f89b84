"""A turning rotor, and the spectra of the forces at its orders.

Order n pushes with a(t) exp(2 pi i n turns(t)). The steady part of a(t) gives the periodogram of that phasor, however
the speed wanders; turbulence in a(t) gives broadened copies of it.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.fft
from jaxtyping import Float

from vivjax.modal.spectra import TAPER_FRACTION, phasor, power_of, tukey

# Half-widths of the broadened copies, over 1P. Any broader, and high orders would swallow modes.
BROADENING = np.array([0.0, 0.025, 0.08, 0.25])
LEAST_TURNS = 15  # In a window. Orders closer than this many bins cannot be told from a smooth load.
POINTS = 1024
MOST_ORDERS = 120


@dataclass(frozen=True)
class Rotor:
    """`turns` counts revolutions at even times, from the window's start to its end.

    `doubt` is the standard deviation, in bins at 1P, of the speed changes that `turns` does not follow.
    """

    turns: Float[np.ndarray, " point"]
    blades: int = 3
    doubt: float = 0.0
    _lines: dict[int, tuple[int, np.ndarray]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def from_rpm(
        cls, rpm: Float[np.ndarray, " time"], duration_s: float, blades: int = 3, doubt_rpm: float = 0.0
    ) -> "Rotor | None":
        """The rotor of evenly sampled speeds, or None if it barely turns."""
        turns = np.concatenate([[0], np.cumsum(np.abs(rpm))]) * (duration_s / 60 / len(rpm))
        if turns[-1] < LEAST_TURNS:
            return None
        return cls.from_turns(turns, blades, min(doubt_rpm * duration_s / 60, 0.3 * turns[-1]))

    @classmethod
    def from_turns(cls, turns: Float[np.ndarray, " time"], blades: int = 3, doubt: float = 0.0) -> "Rotor":
        """The rotor of revolutions counted at any number of even times."""
        resampled = np.interp(np.linspace(0, len(turns) - 1, POINTS + 1), np.arange(len(turns)), turns)
        return cls(resampled - resampled[0], blades, doubt)

    @cached_property
    def rate(self) -> float:
        """The mean of 1P, in bins."""
        return float(self.turns[-1] - self.turns[0])

    @cached_property
    def speed(self) -> Float[np.ndarray, " point"]:
        """1P in bins, through the window."""
        return np.diff(self.turns) * (len(self.turns) - 1)

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The least and the greatest 1P, in bins."""
        return float(max(self.speed.min() - 2 * self.doubt, 0.3 * self.rate)), float(self.speed.max() + 2 * self.doubt)

    def is_main(self, order: int) -> bool:
        """Whether every rotor has this order: imbalance gives 1P and 2P, the passing blades their multiples."""
        return order <= 2 or order % self.blades == 0

    def sweeps(self, frequency: float) -> bool:
        """Whether the nearest order is a main one, and passes over this bin."""
        order, (slowest, fastest) = round(frequency / self.rate), self.extent
        return self.is_main(order) and order * slowest - 2 < frequency < order * fastest + 2

    def orders_near(self, low: float, high: float) -> range:
        """The orders whose humps reach the bins from `low` to `high`."""
        slowest, fastest = self.extent
        # An order that sweeps over many of its neighbours is just more broadband load.
        smeared = 8 * self.blades * self.rate / (fastest - slowest + 1e-9)
        last = min((high + 1.2 * self.rate) / slowest, smeared, MOST_ORDERS)
        return range(max(int(np.ceil((low - 1.2 * self.rate) / fastest)), 1), int(last) + 1)

    def mask(self, edges: Float[np.ndarray, " edge"]) -> Float[np.ndarray, "cell 3"]:
        """The share of the window that orders spend in each cell: main ones, the same over their order, others."""
        order = np.arange(1, min(edges[-1] / self.extent[0], MOST_ORDERS) + 1)
        speed = np.sort((self.speed[::16, None] + (self.doubt + 1e-3) * np.linspace(-1.5, 1.5, 5)).ravel())
        share = np.diff(np.interp((edges - 0.5) / order[:, None], speed, np.linspace(0, 1, len(speed))))
        main = np.array([self.is_main(each) for each in order])
        return share.T @ np.stack([main, main / order, ~main], axis=1)

    def comb(self, order: int, low: int, high: int) -> Float[np.ndarray, "width bin"]:
        """The order's spectrum at each `BROADENING` on the bins from `low` to `high`. Over all bins each sums to 1."""
        return self.combs([order], low, high)[0]

    def combs(self, orders: Sequence[int], low: int, high: int) -> Float[np.ndarray, "order width bin"]:
        """`comb` for several orders, which are quicker to transform together."""
        slowest, fastest = self.extent
        alike = defaultdict(list)
        for order in (each for each in orders if each not in self._lines):
            alike[2 ** math.ceil(math.log2(order * (fastest - slowest) + 6 * self.rate))].append(order)
        for size, new in alike.items():
            self._lines.update(zip(new, zip(*self._transform(np.array(new), size), strict=True), strict=True))
        combs = np.zeros((len(orders), len(BROADENING), high - low), np.float32)
        for comb, order in zip(combs, orders, strict=True):
            first, line = self._lines[order]
            start, stop = max(low, first), min(high, first + line.shape[1])
            if start < stop:
                comb[:, start - low : stop - low] = line[:, start - first : stop - first]
        return combs

    def _transform(self, orders: np.ndarray, size: int) -> tuple[list[int], Float[np.ndarray, "order width bin"]]:
        """The first bin of each order's spectra, and `size` bins of them."""
        first = np.rint(orders * sum(self.extent) / 2).astype(int) - size // 2
        time, lag = np.arange(size) / size, np.arange(size // 2 + 1, dtype=np.float32) * np.float32(2 * np.pi / size)
        turns = np.interp(time * (len(self.turns) - 1), np.arange(len(self.turns)), self.turns)
        taper = tukey(size, TAPER_FRACTION)
        taper = (taper / np.sqrt(size * (taper @ taper))).astype(np.float32)  # So that the power sums to 1.
        lines = scipy.fft.fft(taper * phasor(first[:, None] * time - orders[:, None] * turns), overwrite_x=True)
        correlation = scipy.fft.rfft(power_of(lines))
        if self.doubt:
            correlation *= np.exp(-0.5 * ((self.doubt * orders[:, None]).astype(np.float32) * lag) ** 2)
        # The narrow copies are broadened by 1 / (1 + x^2)^2, and the broadest by 1 / (1 + x^2), as turbulence is.
        decay = (self.rate * BROADENING[:, None] * [[1.5], [1.5], [1.5], [1]]).astype(np.float32) * lag
        lag_window = np.exp(-np.minimum(decay, 40))
        lag_window[:-1] *= 1 + decay[:-1]
        # Equal blades cancel the turbulence at all other orders.
        copies = np.where(orders[:, None] % self.blades, [0, 1, 1, 2], [0, 1, 2, 3])
        spectra = scipy.fft.irfft(correlation[:, None] * lag_window[copies], overwrite_x=True)
        return first.tolist(), np.maximum(spectra, 0, out=spectra)
