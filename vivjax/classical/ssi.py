"""Automatic SSI. The band is cut into stages, each with its own rate, so that few block rows serve any frequency."""

from typing import NamedTuple

import numpy as np

from vivjax.classical import stabilisation, subspace
from vivjax.classical.results import GROWING, OUTSIDE, UNRESOLVED, UNSTABLE, Poles, Result, Settings, Stage
from vivjax.classical.signals import Signals
from vivjax.classical.verdicts import Judge, Peak

STAGE_RATIO = 4.0  # Of a stage's highest frequency to its lowest.
OVERLAP = 1.12  # Stages look this far past each end, so that the cut between two can avoid the modes.
SAMPLES_PER_CYCLE = 2.6  # At a stage's highest frequency.
FEWEST_SAMPLES = 200
MOST_DIRECTIONS, MOST_ORDER = 8, 100
ROWS, EXTRA = 24, 16
CANON = True


class _Run(NamedTuple):
    stage: Stage
    poles: Poles
    clusters: list[np.ndarray]
    centres: list[tuple[float, float, np.ndarray]]


def ssi(signals: Signals, method: str, settings: Settings) -> Result:
    runs = [_run(signals, band_hz, method, settings) for band_hz in _bands(signals)]
    cuts = [signals.band_hz[0], *map(_cut, runs, runs[1:]), signals.band_hz[1]]
    stages = tuple(run.stage._replace(band_hz=band) for run, *band in zip(runs, cuts, cuts[1:], strict=False))
    held = []
    for run, low, high in zip(runs, cuts, cuts[1:], strict=False):
        run.poles.reason[(run.poles.frequency_hz < low) | (run.poles.frequency_hz >= high)] = OUTSIDE
        for members, centre in zip(run.clusters, run.centres, strict=True):
            run.poles.reason[members] = OUTSIDE
            if low <= centre[0] < high:
                held.append((run.poles.reason, members, centre))
    peaks = [Peak(hz * signals.duration_s, damping, shape) for *_, (hz, damping, shape) in held]
    reasons = Judge(signals, settings).reasons(peaks)
    for (of_poles, members, _), reason in zip(held, reasons, strict=True):
        of_poles[members] = reason
    rows = [(*centre, reason) for (*_, centre), reason in zip(held, reasons, strict=True)]
    return Result(Poles.of(rows, len(signals.unit)), Poles.joined([run.poles for run in runs]), stages)


def _bands(signals: Signals) -> list[tuple[float, float]]:
    """From the lowest up. They are counted from the top, and the lowest may be a little wider than the others."""
    low, high = signals.band_hz
    edges = [high]
    while edges[-1] > 3 * STAGE_RATIO * low and edges[-1] * signals.duration_s > FEWEST_SAMPLES:
        edges.append(edges[-1] / STAGE_RATIO)
    return list(zip([low, *edges[:0:-1]], edges[::-1], strict=True))


def _cut(lower: _Run, upper: _Run) -> float:
    """The frequency in the overlap that is furthest from any cluster, so that no mode is lost or counted twice."""
    options = lower.stage.band_hz[1] * OVERLAP ** np.linspace(-0.9, 0.9, 19)
    taken = np.array([np.inf, *(centre[0] for centre in lower.centres + upper.centres)])
    return float(options[np.abs(options[:, None] - taken).min(1).argmax()])


def _run(signals: Signals, band_hz: tuple[float, float], method: str, settings: Settings) -> _Run:
    samples = signals.resampled(max(round(SAMPLES_PER_CYCLE * band_hz[1] * signals.duration_s), FEWEST_SAMPLES))
    count, fs = len(samples), len(samples) / signals.duration_s
    projected = samples @ _directions(samples)
    directions = projected.shape[1]
    rows = min(settings.block_rows or ROWS, max(count // (6 * directions), 3))
    space = subspace.decompose(projected, rows, method, canonical=CANON)
    # Between two sets of unrelated series, no canonical correlation exceeds this (Wachter's law).
    part = rows * directions / count
    rank = int((space.singular_values > 2 * np.sqrt(part * (1 - part))).sum())
    top = min(settings.max_order or min(rank + EXTRA, MOST_ORDER), (rows - 1) * directions)
    orders = np.arange(top, 1, -settings.order_step)[::-1]
    # Shapes come from regressing every channel on the states, so they are not confined to the directions.
    output = np.hstack(subspace.correlations(samples, projected, rows + 1)[1:]) @ space.states[:, :top]
    poles = subspace.solve(space.observability, directions, output, list(orders), fs)
    near = (poles.frequency_hz > band_hz[0] / OVERLAP) & (poles.frequency_hz < band_hz[1] * OVERLAP)
    # A tone's damping scatters round zero, by a part of a bin.
    growing = poles.damping_ratio * poles.frequency_hz * signals.duration_s < -0.5
    poles.reason[:] = np.select(
        [~near, growing, poles.damping_ratio > settings.most_damping], [OUTSIDE, GROWING, UNRESOLVED], UNSTABLE
    )
    counted = orders[orders >= min(rank, top - 8)]
    usable = (poles.reason == UNSTABLE) & (poles.order >= counted[0])
    clusters = stabilisation.clusters(poles, usable, len(counted), settings, signals.duration_s)
    centres = [stabilisation.centre_of(poles.take(members)) for members in clusters]
    return _Run(Stage(band_hz, fs, directions, rows, top), poles, clusters, centres)


def _directions(samples: np.ndarray) -> np.ndarray:
    """The mixtures of channels [channel, direction] that have a memory. White ones would only add to H's noise."""
    variance, axes = np.linalg.eigh(samples.T @ samples / len(samples))
    live = variance > 1e-11 * variance[-1]
    whitener = axes[:, live] / np.sqrt(variance[live])
    white, lags = samples @ whitener, 16
    lagged = np.hstack(subspace.correlations(white, white, lags + 1)[1:])
    memory, mixtures = np.linalg.eigh(lagged @ lagged.T / len(samples))
    noise = (np.sqrt(lagged.shape[0]) + np.sqrt(lagged.shape[1])) ** 2
    count = np.clip((memory > noise).sum() + SPARE, 2, MOST_DIRECTIONS)
    return whitener @ mixtures[:, -count:]


SPARE = 0
