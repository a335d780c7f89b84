"""One window in a form that no longer shows its channels' units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.fft
from jaxtyping import Complex, Float

from vivjax.modal.rotor import Rotor
from vivjax.modal.spectra import fourier

FLOOR_BLOCKS = 24  # A channel's noise floor is the lower quartile of its power in this many parts of the spectrum.
MOST_BACKGROUND = 30  # Along any direction, over the median direction.


def real_csd(coefficients: Complex[np.ndarray, "bin channel"]) -> Float[np.ndarray, "channel channel"]:
    return (coefficients.T @ coefficients.conj()).real / max(len(coefficients), 1)


@dataclass(frozen=True)
class Signals:
    """Detrended samples and their Fourier coefficients, each channel divided by `unit`, its noise floor."""

    samples: Float[np.ndarray, "time channel"]
    coefficients: Complex[np.ndarray, "bin channel"]
    unit: Float[np.ndarray, " channel"]
    duration_s: float
    band_hz: tuple[float, float]
    rotor: Rotor | None

    @classmethod
    def of(cls, samples: np.ndarray, fs: float, band_hz: tuple[float, float], rotor: Rotor | None) -> "Signals":
        duration_s, ramp = len(samples) / fs, np.linspace(-1, 1, len(samples))
        samples = samples - samples[0]  # A constant channel becomes exactly zero.
        samples = samples - samples.mean(0) - np.outer(ramp, ramp @ samples / (ramp @ ramp))
        coefficients = fourier(samples, fs)
        power = np.abs(coefficients[1 : max(int(band_hz[1] * duration_s), 2 * FLOOR_BLOCKS)]) ** 2
        blocks = power[: len(power) // FLOOR_BLOCKS * FLOOR_BLOCKS].reshape(FLOOR_BLOCKS, -1, power.shape[1])
        unit = np.sqrt(np.quantile(blocks.mean(1), 0.25, axis=0))
        unit[unit == 0] = unit.max() or 1.0
        return cls(samples / unit, coefficients / unit, unit, duration_s, band_hz, rotor)

    def between(self, low: float, high: float) -> Complex[np.ndarray, "bin channel"]:
        """The coefficients of the bins from `low` to `high`, or of those among them that exist."""
        return self.coefficients[max(round(low), 1) : max(round(high) + 1, 0)]

    def background(self, frequency: float) -> Float[np.ndarray, "channel channel"]:
        """The real CSD either side of this bin. It is capped, as a strong peak's own skirts are in it."""
        near, far = max(0.1 * frequency, 8), max(0.3 * frequency, 8 + 3 * len(self.unit))
        sides = self.between(frequency - far, frequency - near), self.between(frequency + near, frequency + far)
        values, vectors = np.linalg.eigh(real_csd(np.concatenate(sides)))
        floor = max(values[(len(values) - 1) // 2], 1e-9)
        return vectors * np.clip(values, floor, MOST_BACKGROUND * floor) @ vectors.T

    @cached_property
    def _cosines(self) -> np.ndarray:
        return scipy.fft.dct(self.samples, axis=0, norm="ortho")

    def resampled(self, count: int) -> Float[np.ndarray, "time channel"]:
        """The window in `count` samples, by cutting its cosine series.

        A filter's roll-off would need poles of its own, and a Fourier series would ring where the ends do not meet.
        """
        if count >= len(self.samples):
            return self.samples
        return scipy.fft.idct(self._cosines[:count], axis=0, norm="ortho")
