"""Random numbers and random processes that the simulators share."""

import numpy as np
from jaxtyping import Complex, Float
from scipy import fft

Range = tuple[float, float]


def log_uniform(rng: np.random.Generator, bounds: Range, size: int | tuple[int, ...] = ()) -> np.ndarray:
    """Values whose logarithm is uniform between the bounds."""
    return bounds[0] * (bounds[1] / bounds[0]) ** rng.random(size)


def log_uniform_count(rng: np.random.Generator, bounds: tuple[int, int]) -> int:
    """A whole number between the bounds, both included, with small values the most likely."""
    return int(log_uniform(rng, (bounds[0], bounds[1] + 1)))


def complex_normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Circular Gaussian values of unit variance."""
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / np.sqrt(2)


def white_noise(rng: np.random.Generator, rows: int, length: int, fs: float) -> Float[np.ndarray, "row time"]:
    """Independent series with a one-sided PSD of 1 per Hz."""
    return rng.standard_normal((rows, length)) * np.sqrt(fs / 2)


def slow_noise(
    rng: np.random.Generator, rows: int, length: int, fs: float, corner_hz: float
) -> Complex[np.ndarray, "row time"]:
    """Circular Gaussian series of unit variance, with a PSD proportional to (1 + (f / corner)^2)^-2."""
    size = fft.next_fast_len(length)
    last = min(int(np.ceil(20 * corner_hz * size / fs)), (size - 1) // 2)  # The PSD is 52 dB down by then.
    bins = np.arange(-last, last + 1)
    gain = 1 / (1 + (bins * fs / size / corner_hz) ** 2)
    spectrum = np.zeros((rows, size), np.complex64)
    spectrum[:, bins] = complex_normal(rng, rows, len(bins)) * gain / np.linalg.norm(gain)
    return fft.ifft(spectrum, norm="forward", overwrite_x=True)[:, :length]


def wander(rng: np.random.Generator, length: int, fs: float, corner_hz: float) -> Float[np.ndarray, " time"]:
    """One real series of unit variance that varies more slowly than the corner frequency."""
    return np.sqrt(2) * slow_noise(rng, 1, length, fs, corner_hz)[0].real.astype(float)
