"""Automatic SSI. The band is cut into stages, each with its own rate, so that few block rows serve any frequency."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from vivjax.classical import stabilisation, subspace
from vivjax.classical.bell import LEAKAGE
from vivjax.classical.results import GROWING, LOW_ORDER, OUTSIDE, UNRESOLVED, UNSTABLE, Poles, Result, Settings, Stage
from vivjax.classical.signals import Signals
from vivjax.classical.verdicts import Peak, Verdict, as_poles, height, judge, unless_forced, unless_unsure

STAGE_RATIO = 4.0  # Of a stage's highest frequency to its lowest.
OVERLAP = 1.12  # Stages look this far past each end, so that the cut between two can avoid the modes.
SAMPLES_PER_CYCLE = 2.6  # At a stage's highest frequency.
FEWEST_SAMPLES = 200
MOST_DIRECTIONS, MEMORY_LAGS = 8, 32
BLOCK_ROWS, MOST_ROWS = 24, 400  # To start with; and the most rows of H, over all directions, that doubling may give.
EXTRA_ORDERS, TOP_ORDER = 12, 120  # Orders run this far past the rank of H, up to this.
USUAL_OVERLAP = 0.2  # The cosine between the true shapes of two close modes, as sensors see them.


class _Run(NamedTuple):
    stage: Stage
    poles: Poles
    clusters: list[tuple[Peak, np.ndarray]]  # Each centre, and its members' places in `poles`.


def ssi(signals: Signals, method: str, settings: Settings) -> Result:
    runs = [_run(signals, band_hz, method, settings) for band_hz in _bands(signals)]
    cuts = [signals.band_hz[0], *(_cut(*pair, signals.duration_s) for pair in pairwise(runs)), signals.band_hz[1]]
    stages, held = [], []
    for (stage, poles, clusters), (low, high) in zip(runs, pairwise(cuts), strict=True):
        stages.append(stage._replace(band_hz=(low, high)))
        poles.reason[(poles.frequency_hz < low) | (poles.frequency_hz >= high)] = OUTSIDE
        for peak, members in clusters:
            poles.reason[members] = OUTSIDE
            if low <= peak.frequency / signals.duration_s < high:
                held.append((peak, poles, members))
    held.sort(key=lambda each: -height(signals, each[0], each[0].shape.conj()))
    verdicts: list[Verdict] = []
    for peak, *_ in held:
        verdicts.append(judge(signals, peak, verdicts, settings))
    verdicts = _unmixed(unless_unsure(signals, unless_forced(signals, verdicts), settings))
    for (_, poles, members), verdict in zip(held, verdicts, strict=True):
        poles.reason[members] = verdict.reason
    return Result(as_poles(signals, verdicts), Poles.joined([run.poles for run in runs]), tuple(stages))


def _bands(signals: Signals) -> list[tuple[float, float]]:
    """From the lowest up. They are counted from the top, and the lowest may be up to three times as wide."""
    low, high = signals.band_hz
    edges = [high]
    while edges[-1] > 3 * STAGE_RATIO * low and edges[-1] * signals.duration_s > FEWEST_SAMPLES:
        edges.append(edges[-1] / STAGE_RATIO)
    return list(pairwise([low, *edges[::-1]]))


def _cut(lower: _Run, upper: _Run, duration_s: float) -> float:
    """The frequency in the overlap that is furthest from any cluster, so that no mode is lost or counted twice."""
    options = lower.stage.band_hz[1] * OVERLAP ** np.linspace(-0.9, 0.9, 19)
    taken = np.array([np.inf, *(peak.frequency / duration_s for peak, _ in lower.clusters + upper.clusters)])
    return float(options[np.abs(options[:, None] - taken).min(1).argmax()])


def _run(signals: Signals, band_hz: tuple[float, float], method: str, settings: Settings) -> _Run:
    duration_s = signals.duration_s
    samples = signals.resampled(max(round(SAMPLES_PER_CYCLE * band_hz[1] * duration_s), FEWEST_SAMPLES))
    projected = samples @ _directions(samples)
    space, rows, rank = _decomposed(projected, method, settings.block_rows)
    fs, directions = len(samples) / duration_s, projected.shape[1]
    top = min(settings.max_order or min(rank + EXTRA_ORDERS, TOP_ORDER), (rows - 1) * directions) // 2 * 2
    orders = range(2, top + 1, 2)  # Poles come in pairs, so this passes over no model, and leaves no step to choose.
    # Shapes come from regressing every channel on the states, so they are not confined to the directions.
    output = np.hstack(list(subspace.correlations(samples, projected, rows + 1)[1:])) @ space.states[:, :top]
    poles = subspace.solve(space.observability, directions, output, orders, fs)
    hz, damping, lowest = poles.frequency_hz, poles.damping_ratio, min(rank, top - 8)
    faults = {
        OUTSIDE: (hz < band_hz[0] / OVERLAP) | (hz > band_hz[1] * OVERLAP),
        GROWING: damping * hz * duration_s < -0.5,  # A tone's damping scatters round zero, by a part of a bin.
        UNRESOLVED: damping > settings.most_damping,
        LOW_ORDER: poles.order < lowest,
    }
    poles.reason[:] = np.select(list(faults.values()), list(faults), UNSTABLE)
    counted = sum(order >= lowest for order in orders)
    members = stabilisation.clusters(poles, poles.reason == UNSTABLE, counted, settings, duration_s)
    clusters = [(stabilisation.centre_of(poles.take(each), duration_s), each) for each in members]
    return _Run(Stage(band_hz, fs, directions, rows, top), poles, clusters)


def _directions(samples: np.ndarray) -> Float[np.ndarray, "channel direction"]:
    """The mixtures of channels that have a memory, and one more. White ones would only add to the noise in H."""
    variance, axes = np.linalg.eigh(samples.T @ samples / len(samples))
    live = variance > 1e-11 * variance[-1]
    whitener = axes[:, live] / np.sqrt(variance[live])
    white = samples @ whitener
    lagged = np.hstack(list(subspace.correlations(white, white, MEMORY_LAGS + 1)[1:]))
    memory, mixtures = np.linalg.eigh(lagged @ lagged.T / len(samples))
    noise = np.sqrt(lagged.shape).sum() ** 2  # The largest that white series give (Marchenko and Pastur's law).
    return whitener @ mixtures[:, -np.clip((memory > noise).sum() + 1, 2, MOST_DIRECTIONS) :]


def _decomposed(samples: np.ndarray, method: str, block_rows: int | None) -> tuple[subspace.Subspace, int, int]:
    """The subspace, its block rows and its rank. Rows are doubled until they have room for twice the states."""
    count, directions = samples.shape
    most = max(count // (6 * directions), 3)  # With more, unrelated series would look well correlated.
    rows = min(block_rows or BLOCK_ROWS, most)
    while True:
        space, part = subspace.decompose(samples, rows, method, canonical=True), rows * directions / (count - rows)
        # Between two sets of unrelated series, no canonical correlation exceeds this (Wachter's law).
        rank = int((space.singular_values > 2 * np.sqrt(part * (1 - part))).sum())
        if block_rows or 2 * (rank + EXTRA_ORDERS) <= rows * directions or 2 * rows > min(most, MOST_ROWS / directions):
            return space, rows, rank
        rows *= 2


def _unmixed(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Take from each mode's shape the part that it has probably borrowed from a close neighbour's.

    An error e in the state matrix mixes two eigenvectors by e over the gap between their poles, and mixes the louder
    into the quieter. The overlap of the two shapes is shared out between those errors and a true overlap, by variance.
    """
    shapes = [each.peak.shape for each in verdicts]
    for (i, one), (j, other) in combinations(enumerate(verdicts), 2):
        if not (one.reason or other.reason) and abs(one.peak.frequency / other.peak.frequency - 1) < 0.1:
            width = np.array([one.peak.half_width, other.peak.half_width]) + LEAKAGE
            load = np.array([one.bell.height, other.bell.height]) * width**2
            gap = (one.peak.frequency - other.peak.frequency) ** 2 + (width[0] - width[1]) ** 2
            variance = load[::-1] / load * width / (np.pi * gap + 1e-9)
            borrowed = np.vdot(shapes[j], shapes[i]) * variance / (variance.sum() + USUAL_OVERLAP**2)
            pair = shapes[i] - borrowed[0] * shapes[j], shapes[j] - borrowed[1].conj() * shapes[i]
            shapes[i], shapes[j] = (each / np.linalg.norm(each) for each in pair)
    return [each.with_shape(shape) for each, shape in zip(verdicts, shapes, strict=True)]
