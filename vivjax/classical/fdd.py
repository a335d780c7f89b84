"""Frequency domain decomposition: peaks of the CSD's singular values, each fitted along its own shape.

Shapes come from the real part of the CSD, so a complex mode is first found as two. Frequencies are in bins.
"""

from itertools import combinations

import numpy as np
import scipy.linalg

from vivjax.classical.results import PART, WEAK, Result, Settings
from vivjax.classical.signals import Signals, real_csd
from vivjax.classical.verdicts import (
    TALL,
    Peak,
    Verdict,
    as_poles,
    beam_of,
    judge,
    least_gain,
    unless_forced,
    unless_unsure,
)
from vivjax.modal.spectra import FIRST_BIN

LEAST_REACH = 3  # Bins averaged either side, so that a second singular value exists.
PROMINENCE = 2.5  # Of a peak, in standard deviations of the averaged spectrum.
PAIR_GAP = 0.08
IDENTICAL = 0.95  # The MAC from which only the spectrum can tell two modes apart.
FAINT, COHERENT = (
    0.15,
    0.75,
)  # The most height of a peak's copy, and the least share of its power that follows the peak.
ANGLES = np.linspace(0, np.pi, 90, endpoint=False)
BEAMS = np.stack([np.cos(ANGLES), np.sin(ANGLES)])
ORTHOGONAL = 20  # The weight, in bins of data, of the belief that two close modes have orthogonal shapes.


def fdd(signals: Signals, settings: Settings) -> Result:
    verdicts: list[Verdict] = []
    for centre in _peaks(signals, settings.smoothing):
        for rank, peak in enumerate(_split(signals, centre, settings.smoothing)):
            verdict = judge(signals, peak, verdicts, settings, free=True)
            if rank == 0 or verdict.reason != WEAK or _promises(signals, verdict, settings):
                verdicts.append(verdict)
    # Each bell was fitted before its weaker neighbours were known, over a band of guessed width, along a rough shape.
    for _ in range(2):
        for i, j in combinations([index for index, each in enumerate(verdicts) if not each.reason], 2):
            verdicts[i], verdicts[j] = _turned(signals, verdicts[i], verdicts[j])
        for index, verdict in enumerate(verdicts):
            if verdict.is_real or _promises(signals, verdict, settings):
                others = verdicts[:index] + verdicts[index + 1 :]
                verdicts[index] = judge(signals, _sharpened(signals, verdict, others), others, settings, free=True)
    tallest_first = sorted(range(len(verdicts)), key=lambda index: -verdicts[index].bell.height)
    for i, j in combinations(tallest_first, 2):
        verdicts[i], verdicts[j] = _rejoined(signals, verdicts[i], verdicts[j], verdicts, settings)
        verdicts[i], verdicts[j] = _merged(signals, verdicts[i], verdicts[j], verdicts)
    verdicts = unless_unsure(signals, unless_forced(signals, verdicts), settings)
    return Result(as_poles(signals, verdicts), as_poles(signals, []))


def _promises(signals: Signals, verdict: Verdict, settings: Settings) -> bool:
    """Whether a better shape or band could yet make a mode of it."""
    inside = FIRST_BIN < verdict.peak.frequency < len(signals.coefficients) - 1
    return inside and verdict.peak.damping_ratio < 0.3 and verdict.gain > 0.35 * least_gain(signals, settings.chance)


def _peaks(signals: Signals, smoothing: float) -> list[float]:
    """Prominent peaks of the first two singular values, the highest first."""
    from scipy.signal import find_peaks  # Its import takes a second, which the other methods need not pay.

    low, high = np.multiply(signals.band_hz, signals.duration_s)
    centres = [max(0.7 * low, FIRST_BIN)]
    while centres[-1] < min(1.2 * high, len(signals.coefficients) - 2):
        centres.append(centres[-1] + max(smoothing * centres[-1], LEAST_REACH) / 2)
    grid = np.array(centres[:-1])
    reach = np.maximum(smoothing * grid, LEAST_REACH)
    averaged = (real_csd(signals.between(*ends)) for ends in zip(grid - reach, grid + reach, strict=True))
    values = np.array([np.linalg.eigvalsh(each)[:-3:-1] for each in averaged])
    found = []
    for level in np.log(np.maximum(values, 1e-6)).T:
        index, about = find_peaks(level, prominence=0)
        index = index[about["prominences"] > PROMINENCE / np.sqrt(2 * reach[index] + 1)]
        found += [(level[each], grid[each], reach[each]) for each in index]
    kept: list[float] = []
    for _, centre, width in sorted(found, reverse=True):
        if all(abs(centre - other) > 1.5 * width for other in kept):
            kept.append(centre)
    return kept


def _unmixing(first: np.ndarray, second: np.ndarray, bins: int) -> np.ndarray:
    """The likeliest two beams [direction, 2] in a plane, given each one's cost at every angle."""
    sine = np.abs(np.sin(np.subtract.outer(ANGLES, ANGLES))) + 1e-9
    cost = np.add.outer(first, second) - 2 * (bins + ORTHOGONAL) * np.log(sine)
    return BEAMS[:, np.array(np.unravel_index(cost.argmin(), cost.shape))]


def _shapes(beams: np.ndarray, plane: np.ndarray) -> np.ndarray:
    shapes = np.linalg.inv(beams) @ plane.T
    return shapes / np.linalg.norm(shapes, axis=1, keepdims=True)


def _split(signals: Signals, centre: float, smoothing: float) -> list[Peak]:
    """Two possible modes in the plane of the first two singular vectors, the higher first.

    Those vectors are orthogonal whatever the shapes are, and turn from bin to bin. The shapes are the two fixed
    directions in which the CSD stays nearest to diagonal across the peak.
    """
    if len(signals.unit) < 2:
        return [Peak(centre, smoothing, np.ones(1))]
    reach, background = max(3 * smoothing * centre, 4 * LEAST_REACH), signals.background(centre)
    density = sum(real_csd(signals.between(centre - each, centre + each)) for each in (reach / 3, reach))
    dual = scipy.linalg.eigh(density, background)[1][:, -2:]
    plane, triangle = np.linalg.qr(background @ dual)
    low, size = max(round(centre - 2 * reach), 1), max(round(reach / 6), 4)
    within = signals.between(low, centre + 2 * reach) @ dual @ triangle.T
    cells = within[: len(within) // size * size].reshape(-1, size, 2)
    cost = size * np.log((np.abs(cells @ BEAMS) ** 2).mean(1) + 1e-12).sum(0)
    beams = _unmixing(cost, cost, len(cells) * size)
    at = low + size * (np.arange(len(cells)) + 0.5)
    power = (np.abs(cells @ beams) ** 2).mean(1) * (np.abs(at - centre) < 1.3 * reach)[:, None]
    shapes = _shapes(beams, plane)
    return [Peak(at[power[:, k].argmax()], smoothing, shapes[k]) for k in np.argsort(-power.max(0))]


def _turned(signals: Signals, one: Verdict, other: Verdict) -> tuple[Verdict, Verdict]:
    """Separate a close pair of tall modes again, now that each one's bell is known."""
    pair, peaks = (one, other), (one.peak, other.peak)
    apart = abs(one.peak.frequency / other.peak.frequency - 1) > PAIR_GAP
    if apart or (one.peak.shape @ other.peak.shape) ** 2 > 0.8 or min(one.bell.height, other.bell.height) < TALL:
        return pair
    plane = np.linalg.qr(np.stack([each.shape for each in peaks], axis=1))[0]
    low = max(round(min(each.frequency - 4 * each.half_width for each in peaks)) - 8, 1)
    high = max(each.frequency + 4 * each.half_width for each in peaks) + 8
    power = np.abs(signals.between(low, high) @ plane @ BEAMS) ** 2
    bins = low + np.arange(len(power))
    first, second = (len(bins) * np.log(1 / (each.bell.power(bins) + 1) @ power) for each in pair)
    shapes = _shapes(_unmixing(first, second, len(bins)), plane)
    return one.with_shape(shapes[0]), other.with_shape(shapes[1])


def _rejoined(
    signals: Signals, tall: Verdict, low: Verdict, verdicts: list[Verdict], settings: Settings
) -> tuple[Verdict, Verdict]:
    """Two bells of one shape can share out a ragged peak, and each then seems needed. Try one for the whole."""
    one, other = tall.peak, low.peak
    overlap = abs(one.frequency - other.frequency) < 4 * (one.half_width + other.half_width + 1)
    if tall.reason or low.reason or not overlap or abs(np.vdot(one.shape, other.shape)) ** 2 < IDENTICAL:
        return tall, low
    rest = [each for each in verdicts if each is not tall and each is not low]
    whole = judge(signals, one, rest, settings, free=True)
    left = judge(signals, other._replace(shape=one.shape), [*rest, whole], settings, free=True)
    return (whole, left._replace(reason=PART)) if left.reason and not whole.reason else (tall, low)


def _merged(signals: Signals, tall: Verdict, low: Verdict, verdicts: list[Verdict]) -> tuple[Verdict, Verdict]:
    """A faint copy of a peak that moves with it, at any phase, is the rest of that mode's shape."""
    peak, width = tall.peak, tall.peak.half_width + 1
    copy = abs(peak.frequency - low.peak.frequency) < width and 0.5 < (low.peak.half_width + 1) / width < 2
    if tall.reason or low.reason or not copy or low.bell.height > FAINT * tall.bell.height:
        return tall, low
    first = max(round(peak.frequency - 4 * width), 1)
    near = signals.between(first, peak.frequency + 4 * width)
    beams = [beam_of(signals, one.peak, [each for each in verdicts if each is not one]) for one in (tall, low)]
    # Each bin weighs about the same, or a few loud ones would make any two series look coherent.
    weighted = (near @ beams[0]).conj() / (low.bell.power(first + np.arange(len(near))) + 1)
    shape = weighted @ near / (weighted @ near @ beams[0])
    if abs(beams[1] @ (shape - peak.shape)) ** 2 * tall.bell.height < COHERENT * low.bell.height:
        return tall, low
    return tall.with_shape(shape / np.linalg.norm(shape)), low._replace(reason=PART)


def _sharpened(signals: Signals, verdict: Verdict, others: list[Verdict]) -> Peak:
    """A low peak with its shape read again: the channels regressed on its coordinate, where its bell stands out."""
    peak = verdict.peak
    if verdict.bell.height > TALL:
        return peak
    low = max(round(peak.frequency - 4 * peak.half_width) - 2, 1)
    near = signals.between(low, peak.frequency + 4 * peak.half_width + 2)
    own = verdict.bell.power(low + np.arange(len(near)))
    for _ in range(2):
        shape = ((own / (1 + own) * (near @ beam_of(signals, peak, others)).conj()) @ near).real
        peak = peak._replace(shape=shape / np.linalg.norm(shape))
    return peak
