"""Fourier coefficients and cross-spectral densities (CSD).

Densities are one-sided and per Hz, with G[i, j] = E[y_i conj(y_j)]: where channel j lags channel i, the phase of
G[i, j] is positive. That is `scipy.signal.csd(x_j, x_i)`.

These run in NumPy because their sizes follow the file. What they hand to JAX has a fixed size, so files of
another length or rate compile nothing new. Inside `modal`, frequency is counted in bins (cycles per window).
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np
import scipy.fft
from jaxtyping import Complex, Float, Int

TAPER_FRACTION = 0.05  # Enough to stop far leakage from a red spectrum; it costs 2% of the information.
CELL_WIDTH = 0.01  # Of its frequency. This is the half-power width of a mode with 0.5% damping.
FIRST_BIN = 6  # Detrending and the taper distort the bins below.


@lru_cache(maxsize=8)
def tukey(count: int, fraction: float) -> Float[np.ndarray, " time"]:
    """The periodic tapered-cosine window; `fraction` 1 gives Hann. Importing scipy.signal for it takes a second."""
    position = np.arange(count) / count
    ramp = np.minimum(2 * np.minimum(position, 1 - position) / fraction, 1.0)
    return 0.5 - 0.5 * np.cos(np.pi * ramp)


def phasor(turns: np.ndarray) -> np.ndarray:
    """exp(-2 pi i turns) in single precision."""
    angle, values = (turns - np.rint(turns)).astype(np.float32) * np.float32(-2 * np.pi), np.empty(turns.shape, "c8")
    values.real, values.imag = np.cos(angle), np.sin(angle)
    return values


def power_of(values: np.ndarray) -> np.ndarray:
    """The squared magnitude, without the square root that `abs` takes."""
    return values.real**2 + values.imag**2


def total_power(coefficients: Complex[np.ndarray, "bin channel"]) -> Float[np.ndarray, " bin"]:
    """`power_of`, summed over the channels. NumPy's own sums are slow along a short axis, and its products are not."""
    power = power_of(coefficients)
    return power @ np.ones(power.shape[1], power.dtype)


def fourier(
    samples: Float[np.ndarray, "*segment time channel"], fs: float, taper_fraction: float = TAPER_FRACTION
) -> Complex[np.ndarray, "*segment bin channel"]:
    """Coefficients y of the detrended, tapered samples, scaled so that E[y y^H] is the CSD."""
    series = np.swapaxes(samples, -1, -2)
    trends, taper = _trends(series.shape[-1]), tukey(series.shape[-1], taper_fraction)
    detrended = -(series @ trends.T) @ trends
    detrended += series
    detrended *= taper * np.sqrt(2 / (fs * (taper @ taper)))
    return np.swapaxes(scipy.fft.rfft(detrended, overwrite_x=True), -1, -2)


@lru_cache(maxsize=2)
def _trends(count: int) -> Float[np.ndarray, "2 time"]:
    ramp = np.arange(count) - (count - 1) / 2
    return np.stack([np.full(count, count**-0.5), ramp / np.linalg.norm(ramp)])


def csd(
    samples: Float[np.ndarray, "time channel"], fs: float, segment: int
) -> tuple[Float[np.ndarray, " freq"], Complex[np.ndarray, "freq channel channel"]]:
    """Welch's CSD and its frequencies in Hz: Hann segments of `segment` samples, half overlapped and detrended."""
    segments = np.lib.stride_tricks.sliding_window_view(samples, segment, axis=0)[:: segment - segment // 2]
    coefficients = fourier(np.swapaxes(segments, 1, 2), fs, taper_fraction=1.0).transpose(1, 2, 0)
    density = coefficients @ coefficients.conj().swapaxes(1, 2) / len(segments)
    density[[0, -1] if segment % 2 == 0 else 0] /= 2  # These bins have no negative twin.
    return np.fft.rfftfreq(segment, 1 / fs), density


def psd(
    samples: Float[np.ndarray, "time channel"], fs: float, segment: int
) -> tuple[Float[np.ndarray, " freq"], Float[np.ndarray, "freq channel"]]:
    """Welch's power spectral density of each channel: the diagonal of `csd`."""
    frequency_hz, density = csd(samples, fs, segment)
    return frequency_hz, np.einsum("fii->fi", density).real


@lru_cache(maxsize=64)
def cell_edges(stop: int) -> Int[np.ndarray, " edge"]:
    """Split the bins below `stop` into cells of even width in log frequency, but never under one bin."""
    edges = [FIRST_BIN]
    while (edge := edges[-1] + max(1, round(CELL_WIDTH * edges[-1]))) <= stop:
        edges.append(edge)
    return np.array(edges)


def cell_csd(
    coefficients: Complex[np.ndarray, "bin channel"], edges: Int[np.ndarray, " edge"], size: int = 0
) -> Float[np.ndarray, "cell channel channel"]:
    """The mean of y y^H over the bins of each cell, packed (see `decoder.pack`). The last repeats up to `size` cells.

    For y = a + ib that is the mean of (a + b) a^T + (b - a) b^T. Each run of equally wide cells is one batched product.
    """
    widths, channels = np.diff(edges), coefficients.shape[1]
    real, imaginary = coefficients[: edges[-1]].real, coefficients[: edges[-1]].imag
    left, right = np.stack([real + imaginary, imaginary - real], axis=1), np.stack([real, imaginary], axis=1)
    density = np.empty((max(size, len(widths)), channels, channels), real.dtype)
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(widths)) + 1), len(widths)]):
        bins, shape = slice(edges[first], edges[last]), (last - first, -1, channels)
        np.matmul(left[bins].reshape(shape).mT, right[bins].reshape(shape), out=density[first:last])
    density[: len(widths)] *= (1 / widths[:, None, None]).astype(real.dtype)
    density[len(widths) :] = density[len(widths) - 1]
    return density
