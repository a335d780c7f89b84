"""Lower the sample rate without aliasing into the band of interest."""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vivjax.errors import InputError

_SAMPLES_PER_CYCLE = 2.5  # Of the highest frequency kept; fewer would need a much longer filter.
_ATTENUATION_DB = 100.0
_BLOCK = 32  # Outputs from one row of the matrix product.


def decimate(samples: np.ndarray, fs: float, highest_hz: float) -> tuple[np.ndarray, float]:
    """Keep every k-th sample of `samples` [time, ...] after a zero-phase low-pass filter; return them and fs / k.

    k is the largest integer that leaves 2.5 samples a cycle at `highest_hz`; below 2, the input is returned.
    Up to `highest_hz` the gain is 1 within 1e-4 and aliases are 90 dB down. Above it the result is not to be used.
    Offsets and linear drift pass unchanged, right up to the ends.
    """
    if not (fs > 0 and highest_hz > 0):
        raise InputError(f"Cannot decimate from {fs:g} Hz to a band up to {highest_hz:g} Hz. Both must be positive.")
    factor = math.floor(fs / (_SAMPLES_PER_CYCLE * highest_hz) + 1e-9)
    if factor < 2 or len(samples) <= factor:
        return samples, fs
    series = np.asarray(samples, float).reshape(len(samples), -1).T
    ramp = np.arange(len(samples)) - (len(samples) - 1) / 2
    mean, slope = series.mean(axis=1, keepdims=True), (series @ ramp / (ramp @ ramp))[:, None]
    filtered = _filter(series - (mean + slope * ramp), factor) + (mean + slope * ramp[::factor])
    return filtered.T.reshape(-1, *samples.shape[1:]), fs / factor


def _filter(series: np.ndarray, factor: int) -> np.ndarray:
    """Filter [channel, time] by a matrix product, which is several times faster than a convolution."""
    taps = _taps(factor)
    half, count = len(taps) // 2, math.ceil(series.shape[1] / factor)
    matrix = np.zeros(((_BLOCK - 1) * factor + len(taps), _BLOCK))
    for output in range(_BLOCK):
        matrix[output * factor : output * factor + len(taps), output] = taps
    # Mirroring has no jump at the ends. Turning about the end sample would let that sample's noise through unfiltered.
    padded = np.pad(series, ((0, 0), (half, half + _BLOCK * factor)), mode="reflect")
    frames = sliding_window_view(padded, len(matrix), axis=1)[:, :: _BLOCK * factor]
    return np.stack([(np.ascontiguousarray(channel) @ matrix).ravel()[:count] for channel in frames])


@lru_cache(maxsize=16)
def _taps(factor: int) -> np.ndarray:
    """A Kaiser-windowed sinc, cut off at the new Nyquist frequency, with length and shape by Kaiser's formulas."""
    transition_rad = 2 * np.pi * (1 - 2 / _SAMPLES_PER_CYCLE) / factor
    half = math.ceil((_ATTENUATION_DB - 7.95) / (2.285 * transition_rad) / 2)
    taps = np.sinc(np.arange(-half, half + 1) / factor) * np.kaiser(2 * half + 1, 0.1102 * (_ATTENUATION_DB - 8.7))
    return taps / taps.sum()
