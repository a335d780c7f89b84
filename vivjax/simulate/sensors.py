"""What a measurement adds to the motion: noise, and the nuisances of field records.

Amplitudes are in units of a typical channel's noise, which has a PSD of 1 per Hz. `nuisance` runs from 0 (white
noise alone) to 1 (each nuisance is present in most records).
"""

import numpy as np
from jaxtyping import Float
from scipy import fft, signal

from vivjax.simulate.draws import Range, complex_normal, log_uniform, wander, white_noise
from vivjax.simulate.response import Colour

# Samples that `measure` drops from the start while its anti-alias filter settles.
SETTLING = 256


def occurs(rng: np.random.Generator, nuisance: float) -> bool:
    """Whether one nuisance is present in this record."""
    return rng.random() < 0.8 * nuisance


def draw_gustiness(rng: np.random.Generator, nuisance: float) -> float:
    return rng.uniform(0.1, 0.6) if occurs(rng, nuisance) else 0.0


def measure(
    rng: np.random.Generator,
    motion: Float[np.ndarray, "channel settling_and_time"],
    fs: float,
    band_hz: Range,
    noise_spread_db: float,
    nuisance: float,
) -> Float[np.ndarray, "time channel"]:
    """The samples that a logger would store."""
    channels, length = motion.shape
    noise_level = 10 ** (rng.uniform(-noise_spread_db, noise_spread_db, (channels, 1)) / 20)
    samples = motion + noise_level * white_noise(rng, channels, length, fs)
    if occurs(rng, nuisance):
        samples += background(rng, channels, length, fs, band_hz)
    if occurs(rng, nuisance):
        samples += tones(rng, channels, length, fs, band_hz)
    if occurs(rng, nuisance):
        samples = roll_off(rng, samples, fs, band_hz)
    if occurs(rng, nuisance):
        samples += drift(rng, channels, length) * np.sqrt(fs / 2)
    return samples[:, SETTLING:].T


def background(rng: np.random.Generator, channels: int, length: int, fs: float, band_hz: Range) -> np.ndarray:
    """One to three coloured sources, each seen by all channels. Their spectra have no peak."""
    count, size = int(rng.integers(1, 4)), fft.next_fast_len(length, real=True)
    frequency_hz = fft.rfftfreq(size, 1 / fs)
    centre_hz = np.sqrt(band_hz[0] * band_hz[1])
    spectra = complex_normal(rng, count, len(frequency_hz)) * np.sqrt(size * fs / 2)
    for spectrum in spectra:
        colour = Colour(float(log_uniform(rng, (band_hz[0] / 2, band_hz[1]))), rng.uniform(-1, 3))
        spectrum *= 10 ** (rng.uniform(-5, 12) / 20) * colour.amplitude(frequency_hz) / colour.amplitude(centre_hz)
    return rng.standard_normal((channels, count)) / np.sqrt(channels) @ fft.irfft(spectra, size)[:, :length]


def tones(rng: np.random.Generator, channels: int, length: int, fs: float, band_hz: Range) -> np.ndarray:
    """One to three steady tones, as from machinery, 15 to 45 dB above the noise in one Fourier bin."""
    count = int(rng.integers(1, 4))
    frequency_hz = rng.uniform(band_hz[0], band_hz[1], (count, 1))
    phase = 2 * np.pi * frequency_hz * np.arange(length) / fs
    phase += rng.uniform(0, 0.3, (count, 1)) * wander(rng, length, fs, corner_hz=2 * fs / length)
    amplitude = 10 ** (rng.uniform(15, 45, count) / 20) * np.sqrt(2 * fs / length / channels)
    shapes = amplitude * complex_normal(rng, channels, count)
    return np.hstack([shapes.real, -shapes.imag]) @ np.vstack([np.cos(phase), np.sin(phase)])


def roll_off(rng: np.random.Generator, samples: np.ndarray, fs: float, band_hz: Range) -> np.ndarray:
    """A Butterworth low-pass above the band, then the converter's own noise, 20 to 50 dB below the sensor's."""
    cutoff_hz = rng.uniform(min(max(1.1 * band_hz[1], 0.15 * fs), 0.45 * fs), 0.45 * fs)
    filtered = signal.sosfilt(signal.butter(rng.choice([4, 6, 8]), cutoff_hz, fs=fs, output="sos"), samples)
    step = 10 ** (rng.uniform(-50, -20) / 20) * np.sqrt(12 * fs / 2)
    return step * np.round(filtered / step)


def drift(rng: np.random.Generator, channels: int, length: int) -> np.ndarray:
    """An offset and a slow cubic trend in each channel, in standard deviations of the noise."""
    time = np.linspace(-1, 1, length)
    size = log_uniform(rng, (0.3, 30)) * np.array([30, 1, 0.5, 0.3])
    return size * rng.standard_normal((channels, 4)) @ np.polynomial.polynomial.polyvander(time, 3).T
