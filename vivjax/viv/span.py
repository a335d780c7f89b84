"""Motion where nothing was measured: between sensors, and in a sensor's missing samples.

The motion is taken as a Gaussian field of travelling waves, alike all along the span. Its spectrum in wavenumber and
frequency is fitted to the record by maximum likelihood, which allows uneven sensors. That gives the covariance of any
two points in space and time, and so the best linear estimate of one from its neighbours (kriging).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.linalg
import scipy.signal
from jaxtyping import Bool, Float
from numpy.lib.stride_tricks import sliding_window_view

from vivjax.viv import examples
from vivjax.viv.examples import Run

Field = dict[str, Any]  # "wavenumbers", the covariance of each at each lag ("waves"), and that of "noise".
Positions = Float[np.ndarray, " sensor"]

NEIGHBOURS, MOST_LAGS, MOST_SEGMENTS, ROUNDS = 6, 48, 400, 20
MOST_SENSORS = 64  # Of a longer line, the middle ones give the spectrum.
FILL_STEPS = 10  # The rows that a missing sample is estimated from, ending with its own.
MOST_MISSING = 0.7  # A row that lacks more of its live sensors counts as empty.
LONGEST_DROPOUT = 2  # Of empty rows. The rest of a longer gap stays a gap.
NUGGET = 1e-4


def field_of(runs: Sequence[Run], positions: Positions, live: Bool[np.ndarray, " sensor"]) -> Field:
    used = np.flatnonzero(live)[max((live.sum() - MOST_SENSORS) // 2, 0) :][:MOST_SENSORS]
    lags, series = min(MOST_LAGS, max(map(len, runs))), [np.nan_to_num(run[:, used]) for run in runs]
    start = examples.starts(series, lags)[:: max(lags // 4, 1)]
    taper = scipy.signal.get_window("hann", lags + 1, fftbins=False)[:-1] + 1e-3
    segments = examples.windows(series, start[:: 1 + len(start) // MOST_SEGMENTS], lags)
    spectra = np.fft.rfft(segments * taper / np.linalg.norm(taper), 2 * lags).transpose(2, 1, 0)
    wavenumbers = _wavenumbers(positions[used])
    waves, noise = _powers(spectra @ spectra.conj().mT / len(segments), np.outer(positions[used], wavenumbers))
    share = np.r_[0.5, np.ones(lags - 1), 0.5] / lags
    # A window that is itself a covariance ends the lags without making a variance negative.
    arch = np.sin(np.pi * (np.arange(lags) + 0.5) / lags)
    window = np.correlate(arch, arch, "full")[lags - 1 :] * 2 / lags
    to_lags = window[:, None] * share * np.exp(1j * np.pi * np.outer(np.arange(lags), np.arange(lags + 1)) / lags)
    return {"wavenumbers": wavenumbers, "waves": to_lags @ waves, "noise": (to_lags @ noise).real}


def _wavenumbers(positions: Positions) -> np.ndarray:
    gaps = np.diff(np.unique(positions))
    if not len(gaps):
        return np.zeros(1)
    count = 3 * len(positions)
    return np.pi / max(np.median(gaps), gaps.mean() / 2) * (2 * np.arange(0.5, count) / count - 1)


def _powers(
    cross: Float[np.ndarray, "freq sensor sensor"], phases: Float[np.ndarray, "sensor wave"]
) -> tuple[Float[np.ndarray, "freq wave"], Float[np.ndarray, " freq"]]:
    """The powers p and n in cross = sum_k p_k a_k a_k^H + n I, by multiplicative updates that keep them positive."""
    steering, eye = np.exp(1j * phases), np.eye(len(phases))
    level = np.trace(cross, axis1=1, axis2=2).real / len(eye) + 1e-9
    waves, noise = np.outer(level, np.full(phases.shape[1], 0.5 / phases.shape[1])), 0.5 * level
    for _ in range(ROUNDS):
        inverse = np.linalg.inv((steering * waves[:, None]) @ steering.conj().T + noise[:, None, None] * eye)
        pair = inverse @ cross @ inverse, inverse
        seen, expected = (np.sum(steering.conj() * (each @ steering), axis=1).real for each in pair)
        waves *= np.maximum(seen, 0) / expected
        seen, expected = (np.trace(each, axis1=1, axis2=2).real for each in pair)
        noise = np.maximum(noise * seen / expected, 1e-6 * level)
    return waves, noise


def _covariance(field: Field, places: np.ndarray, steps: int) -> Float[np.ndarray, "place*step place*step"]:
    """Of what sensors at these places would read in consecutive steps."""
    turns = np.exp(1j * (places[:, None] - places)[..., None] * field["wavenumbers"])
    ahead = (turns @ field["waves"].T).real + np.eye(len(places))[..., None] * field["noise"]
    ahead = np.pad(ahead, ((0, 0), (0, 0), (0, steps)))[..., :steps]
    both = np.concatenate([ahead.swapaxes(0, 1)[..., :0:-1], ahead], axis=-1)
    joint = both[..., np.arange(steps)[:, None] - np.arange(steps) + steps - 1].swapaxes(1, 2)
    return joint.reshape(len(places) * steps, -1) + NUGGET * np.eye(len(places) * steps)


def _nearest(positions: Positions, live: np.ndarray, place: float) -> np.ndarray:
    return np.flatnonzero(live)[np.argsort(abs(positions[live] - place), kind="stable")[:NEIGHBOURS]]


def shares(positions: Positions, places: Any) -> Float[np.ndarray, "*place sensor"]:
    """The weights of interpolation along straight lines."""
    return np.stack([np.interp(places, positions, row) for row in np.eye(len(positions))], axis=-1)


def between(
    field: Field,
    positions: Positions,
    live: Bool[np.ndarray, " sensor"],
    place: float,
    motion: Float[np.ndarray, "example sensor time"],
) -> tuple[Float[np.ndarray, "example time"], Float[np.ndarray, " time"]]:
    """The motion at a place with no sensor, and the standard deviation of that estimate."""
    near, steps = _nearest(positions, live, place), motion.shape[-1]
    joint = _covariance(field, np.r_[place, positions[near]], steps)
    weights = scipy.linalg.solve(joint[steps:, steps:], joint[steps:, :steps], assume_a="pos")
    variance = np.diag(joint)[:steps] - np.sum(weights * joint[steps:, :steps], axis=0)
    return motion[:, near].reshape(len(motion), -1) @ weights, np.sqrt(np.maximum(variance, 0))


def filled(field: Field, positions: Positions, live: Bool[np.ndarray, " sensor"], run: Run) -> Run:
    """The run with missing samples estimated from their own and earlier rows, never later ones. Dead sensors read 0."""
    result = np.where(live, run, 0)
    missing = np.isnan(result)
    if not missing.any():
        return result
    empty = np.r_[np.ones(LONGEST_DROPOUT, bool), missing[:, live].mean(1) > MOST_MISSING]
    gap = sliding_window_view(empty, LONGEST_DROPOUT + 1).all(1)
    past = sliding_window_view(np.pad(result, ((FILL_STEPS - 1, 0), (0, 0)), constant_values=np.nan), FILL_STEPS, 0)
    for sensor in np.flatnonzero(missing[~gap].any(0)):
        others = live & (np.arange(len(live)) != sensor)
        near = np.r_[sensor, _nearest(positions, others, positions[sensor])]
        joint, rows = _covariance(field, positions[near], FILL_STEPS), np.flatnonzero(missing[:, sensor] & ~gap)
        known = past[rows[:, None], near].reshape(len(rows), -1)
        patterns, kinds, counts = np.unique(np.isfinite(known), axis=0, return_inverse=True, return_counts=True)
        for seen, alike in zip(patterns, np.split(np.argsort(kinds), np.cumsum(counts)[:-1]), strict=True):
            weights = np.linalg.solve(joint[np.ix_(seen, seen)], joint[seen, FILL_STEPS - 1])
            result[rows[alike], sensor] = known[np.ix_(alike, seen)] @ weights
    return result
