"""Physical measures of riser motion, by which simulated and generated records are judged.

Each takes records [count, length, sensor] of one quantity and one direction. A sensor's static offset is its mean
over all records. NaN marks a missing sample, and a sensor with no samples is left out or gets NaN.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import rainflow
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal

Records = Float[np.ndarray, "count length sensor"]

SN_SLOPE = 3
PEAK_WIDTH = 0.08  # Of the Gaussian that gathers a peak's power, over the peak's frequency.
TIE = 0.8  # A band with this share of the strongest one's power ties with it.
_BLOCK_VALUES = 2**22  # The size of the largest intermediate array.


class Spectrum(NamedTuple):
    frequency_hz: Float[np.ndarray, " freq"]
    psd: Float[np.ndarray, " freq"]


def mean_spectrum(records: Records, fs: float, segment: int = 1024) -> Spectrum:
    """Welch's one-sided PSD per Hz, averaged over records and sensors. Shorter records are one segment each."""
    motion, present = _motion(records)
    frequency_hz, psd = signal.welch(motion, fs, nperseg=min(segment, motion.shape[1]), axis=1)
    return Spectrum(frequency_hz, _ratio(psd.mean(axis=(0, 2)), present.mean()))


def dominant_frequency_hz(records: Records, fs: float, near_hz: float | None = None) -> float:
    """The centre of the band, about 8% to either side, that holds the most power above the noise floor.

    A tone gives its own frequency, between bins too. A broad or ragged peak gives its centre, where the highest bin
    would jump about. NaN if nothing moves. With `near_hz`, it is the nearest band that ties with the strongest, so
    that two records whose peaks merely swap places in height still compare.
    """
    frequency_hz, psd = mean_spectrum(records, fs)
    power = np.maximum(psd - np.median(psd), 0)
    if len(power) < 3 or not power[1:].any() or np.isnan(power).any():
        return np.nan

    def band(centre_hz: np.ndarray) -> np.ndarray:
        width_hz = np.maximum(PEAK_WIDTH * centre_hz, frequency_hz[1])
        return power * np.exp(-0.5 * ((frequency_hz - centre_hz) / width_hz) ** 2)

    held = band(frequency_hz[1:, None]).sum(axis=1)
    tied_hz = frequency_hz[1:][held >= TIE * held.max()]
    centre_hz = frequency_hz[1 + held.argmax()] if near_hz is None else tied_hz[abs(tied_hz - near_hz).argmin()]
    for _ in range(30):
        centre_hz = np.average(frequency_hz, weights=band(centre_hz))
    return float(centre_hz)


def rms_along_span(records: Records) -> Float[np.ndarray, " sensor"]:
    """The RMS of each sensor about its static offset."""
    motion, present = _motion(records)
    return np.sqrt(_ratio(np.sum(motion**2, axis=(0, 1)), present.sum(axis=(0, 1))))


def wave_direction(records: Records, positions_m: Float[np.ndarray, " sensor"] | None = None) -> float:
    """The share of power that travels towards higher positions: 1 or 0 for a travelling wave, 0.5 for a standing one.

    Each frequency of each record is fitted with two opposite waves of the wavenumber that fits best, so sensors may be
    uneven (even by default). Most gaps must be under half a wavelength. NaN with under 3 moving sensors.
    """
    motion, _ = _motion(records)
    moving = np.ptp(motion, axis=(0, 1)) > 0
    places = (np.arange(len(moving)) if positions_m is None else np.asarray(positions_m, float))[moving]
    if len(np.unique(places)) < 3:
        return np.nan
    taper = signal.get_window(("tukey", 0.25), motion.shape[1])[:, None]
    rows = fft.rfft(taper * signal.detrend(motion[..., moving], axis=1, type="constant"), axis=1)
    rows = rows[:, 1 : (motion.shape[1] + 1) // 2].reshape(-1, len(places))  # The end bins have no direction.
    basis, to_waves = _wave_pairs(places)
    power, block = np.zeros(2), max(_BLOCK_VALUES // (2 * len(to_waves)), 1)
    for start in range(0, len(rows), block):
        parts = (rows[start : start + block] @ basis).reshape(-1, len(to_waves), 2)
        best = np.sum(parts.real**2 + parts.imag**2, axis=2).argmax(axis=1)
        waves = np.einsum("rwp,rp->rw", to_waves[best], parts[np.arange(len(best)), best])
        power += np.sum(np.abs(waves) ** 2, axis=0)
    return float(_ratio(power[0], power.sum()))


def _wave_pairs(places: Float[np.ndarray, " sensor"]) -> tuple[np.ndarray, np.ndarray]:
    """For each wavenumber k, an orthonormal basis of its two waves, and the map from there to their amplitudes.

    With time as exp(i omega t), the first wave, exp(-i k z), travels towards higher z. The two look alike at k = 0 and
    at the sensors' Nyquist wavenumber, so the search stays clear of both.
    """
    gaps = np.diff(np.unique(places))
    margin = np.pi / gaps.sum() / 2
    wavenumbers = np.arange(margin, np.pi / max(np.median(gaps), gaps.mean() / 2) - margin, margin / 4)
    basis, triangle = np.linalg.qr(np.exp(1j * np.multiply.outer(np.outer(wavenumbers, places), [-1, 1])))
    return basis.conj().transpose(1, 0, 2).reshape(len(places), -1), np.linalg.pinv(triangle, rtol=0.05)


def fatigue_damage_rate(records: Records, fs: float, slope: float = SN_SLOPE) -> Float[np.ndarray, " sensor"]:
    """Miner's sum of range^slope over rainflow cycles, per second.

    It lacks the S-N curve's constant, so use it in ratios. Compare records of one length: a short one cuts off cycles.
    """
    values = np.asarray(records, float)
    present = np.isfinite(values)
    damage = np.zeros(values.shape[2])
    for index, sensor in np.ndindex(len(values), len(damage)):
        series = values[index, present[index, :, sensor], sensor].tolist()
        damage[sensor] += sum(count * size**slope for size, _, count, _, _ in rainflow.extract_cycles(series))
    return _ratio(damage, np.maximum(present.sum(axis=1) - 1, 0).sum(axis=0) / fs)


def nearest_window_distance(
    queries: Records, training: Iterable[Float[np.ndarray, "time sensor"]]
) -> Float[np.ndarray, " count"]:
    """The RMS difference between each query and the nearest stretch of a training run, at any shift in time.

    Runs may differ in length. Sensors that either side lacks are left out; other missing samples count as the offset.
    """
    queries, runs = np.asarray(queries, float), [np.asarray(run, float) for run in training]
    length = queries.shape[1]
    if not any(len(run) >= length for run in runs):
        raise ValueError(f"No training run is as long as the queries ({length} samples). Cut the queries shorter.")
    joined = np.concatenate(runs)
    shared = np.isfinite(joined).any(axis=0) & np.isfinite(queries).any(axis=(0, 1))
    offsets = np.nanmean(joined[:, shared], axis=0)
    joined, queries = (np.nan_to_num(values[..., shared] - offsets) for values in (joined, queries))
    starts = np.concatenate([np.arange(len(run)) <= len(run) - length for run in runs])
    running = np.concatenate([[0], np.cumsum(np.sum(joined**2, axis=1))])
    energy = np.where(starts[: len(joined) - length + 1], running[length:] - running[:-length], np.inf)
    nearest = np.concatenate([np.argmin(energy - 2 * dots, axis=1) for dots in _sliding_products(queries, joined)])
    # Measured again directly, as the search loses the digits that tell a copy from a near copy.
    return np.sqrt(np.mean((queries - joined[nearest[:, None] + np.arange(length)]) ** 2, axis=(1, 2)))


def _sliding_products(queries: Records, series: Float[np.ndarray, "time sensor"]) -> Iterable[np.ndarray]:
    """Inner products [query, shift] for a few queries at a time, by overlap-save correlation."""
    length = queries.shape[1]
    size, shifts = fft.next_fast_len(3 * length, real=True), len(series) - length + 1
    hop = size - length + 1
    padded = np.pad(series, ((0, -shifts % hop), (0, 0)))
    pieces = fft.rfft(sliding_window_view(padded, size, axis=0)[::hop]).transpose(2, 1, 0).copy()
    block = max(_BLOCK_VALUES // max(2 * len(padded), size * series.shape[1]), 1)
    for start in range(0, len(queries), block):
        spectra = fft.rfft(queries[start : start + block], size, axis=1).conj().transpose(1, 0, 2).copy()
        products = fft.irfft((spectra @ pieces).transpose(1, 2, 0), size)[..., :hop]
        yield products.reshape(len(products), -1)[:, :shifts]


def _motion(records: Records) -> tuple[Records, np.ndarray]:
    """The records about their static offsets, with 0 for missing samples, and where the samples are present."""
    values = np.asarray(records, float)
    if values.ndim != 3:
        raise ValueError(f"Records have the axes [count, length, sensor], not the shape {values.shape}.")
    present = np.isfinite(values)
    offsets = _ratio(values.sum(axis=(0, 1), where=present), present.sum(axis=(0, 1)))
    return np.where(present, values - offsets, 0), present


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)
