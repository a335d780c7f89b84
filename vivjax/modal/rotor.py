"""A turning rotor, and the spectra of the forces at its orders.

Order n pushes with a(t) exp(2 pi i n turns(t)). The steady part of a(t) gives the periodogram of that phasor, however
the speed wanders; turbulence in a(t) gives broadened copies of it.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy.fft
from jaxtyping import Float

from vivjax.modal.spectra import TAPER_FRACTION, tukey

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

    @property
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
        return max(self.speed.min() - 2 * self.doubt, 0.3 * self.rate), self.speed.max() + 2 * self.doubt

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
        if order not in self._lines:
            self._lines[order] = self._line(order)
        first, line = self._lines[order]
        comb = np.zeros((len(line), high - low), np.float32)
        start, stop = max(low, first), min(high, first + line.shape[1])
        if start < stop:
            comb[:, start - low : stop - low] = line[:, start - first : stop - first]
        return comb

    def _line(self, order: int) -> tuple[int, np.ndarray]:
        slowest, fastest = self.extent
        size = 2 ** int(np.ceil(np.log2(order * (fastest - slowest) + 6 * self.rate)))
        first = round(order * (slowest + fastest) / 2) - size // 2
        time = np.arange(size) / size
        turns = np.interp(time, np.linspace(0, 1, len(self.turns)), self.turns)
        phase = (2 * np.pi * ((order * turns - first * time) % 1)).astype(np.float32)
        power = np.abs(scipy.fft.fft(tukey(size, TAPER_FRACTION) * (np.cos(phase) + 1j * np.sin(phase)))) ** 2
        lag = 2 * np.pi * time[: size // 2 + 1]
        # The narrow copies are broadened by 1 / (1 + x^2)^2, and the broadest by 1 / (1 + x^2), as turbulence is.
        decay = self.rate * BROADENING[:, None] * lag
        lag_window = np.concatenate([(1 + 1.5 * decay[:-1]) * np.exp(-1.5 * decay[:-1]), np.exp(-decay[-1:])])
        if order % self.blades:  # Equal blades cancel the turbulence at all other orders.
            lag_window = lag_window[[0, 1, 1, 2]]
        lag_window *= np.exp(-0.5 * (order * self.doubt * lag) ** 2)
        return first, np.maximum(scipy.fft.irfft(scipy.fft.rfft(power / power.sum()) * lag_window), 0)
