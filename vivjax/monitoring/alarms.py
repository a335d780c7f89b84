"""Sequential alarms. The test at a window reads that window and earlier ones, and nothing later.

After each window, the mean residuals over the last 4, 8, 16... windows are tested for a shift of one track, and for an
equal shift of all. Each test is a generalised least-squares estimate over its standard deviation, so whatever the
tracks ordinarily do together is discounted. Its limit comes from the baseline, replayed in stretches that are held out.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

from vivjax.monitoring.normalise import FOLDS
from vivjax.monitoring.scatter import (
    MEDIAN_POLES,
    UNKNOWN,
    Means,
    Series,
    covariance,
    independent_count,
    slow_covariance,
)

LEAST_WINDOWS, SPANS = 30, tuple(2**power for power in range(2, 12))
SPANS_IN_BASELINE = 6  # A span is tested only if the baseline holds this many.
NAMED_SQUARE, RISE_SQUARE = 9.0, 7.0  # A track is named for a fall of 3 standard deviations, or a rise of 4.
# Tracks may keep step less well in another season. Held-out stretches choose the share of their own to allow them.
LOOSENINGS = (0.0, 0.01, 0.03, 0.1, 0.3)
CHUNK = 2048


class Test(NamedTuple):
    """Of one span. The patterns are a shift of each track alone, then of all."""

    span: int
    slow: Float[np.ndarray, "2 track track"]
    scale: Float[np.ndarray, " pattern"]  # Of held-out scores, where they scatter more than they should.
    limit: Float[np.ndarray, "2 pattern"]  # For a fall, and for a rise.


class Alarm(NamedTuple):
    """Windows and tracks are counted as in the caller's arrays."""

    window: int
    onset: int
    track: int
    change: float  # Since the baseline. NaN for a mode that is lost.
    change_std: float
    common: bool  # Whether one size was estimated for all tracks.


class Watch(NamedTuple):
    alarms: list[Alarm]
    evidence: Float[np.ndarray, " window"]  # The highest score over its limit, for each window of the series.
    smallest: Float[np.ndarray, " pattern"]  # The fall that reaches its limit at the best span, in ordinary times.
    pending: bool  # Whether the last windows are over a limit, though not yet for long enough.


class _Reference(NamedTuple):
    """What counts as unchanged since the last alarm."""

    start: int
    offset: Float[np.ndarray, " track"]
    covariance: Float[np.ndarray, "track track"]


def scores(mean: np.ndarray, covariance: np.ndarray) -> tuple[Float[np.ndarray, "span pattern"], np.ndarray]:
    """p^T C^-1 m / sqrt(p^T C^-1 p) for each pattern p, and the standard deviation of the shift."""
    precision = np.linalg.inv(covariance)
    pull = np.einsum("sij,sj->si", precision, mean)
    std = np.c_[np.einsum("sii->si", precision), precision.sum(axis=(1, 2))] ** -0.5
    return np.c_[pull, pull.sum(axis=1)] * std, std


def calibrate(series: Series, false_alarms_per_window: float) -> list[Test]:
    """Each limit is the higher of two: Student's for that test, and one set by the baseline's worst score of any test.

    Real structures have passing upsets far beyond Student's tails, and the next may strike another track. A rise must
    pass the worst score of either sign and a fall only the worst fall, so that frost does not hide a loss of stiffness.
    """
    spans = [span for span in SPANS if SPANS_IN_BASELINE * span <= series.learn]
    replays = [_replay(series, span, false_alarms_per_window / len(spans)) for span in spans]
    tests, worsts, chances = zip(*replays, strict=True)
    # An exponential tail carries the worst of the baseline on to the worst of the time between false alarms.
    longer = max(1 / (false_alarms_per_window * series.learn), 1)
    floor = np.maximum.accumulate(np.max(worsts, axis=0)) * (1 + np.log(longer) / np.log(sum(chances)))
    return [test._replace(limit=np.maximum(test.limit, floor[:, None])) for test in tests]


def _replay(series: Series, span: int, rate: float) -> tuple[Test, np.ndarray, float]:
    """The test with Student's limits, its worst fall and rise in the baseline, and how many chances those had."""
    stride = max(span // 4, 2)
    stop = np.arange(span, series.learn + 1, stride)
    means, folds = series.means(stop - span, stop), np.array_split(np.arange(len(stop)), FOLDS)
    held_out = [
        (means.take(fold), slow_covariance(means.take(np.delete(np.arange(len(stop)), fold)))) for fold in folds
    ]
    loosen = min((1 + each * np.eye(len(series.track)) for each in LOOSENINGS), key=partial(_misfit, held_out))
    score = np.concatenate([scores(own.mean, covariance(own, slow * loosen))[0] for own, slow in held_out])
    known = means.variance < UNKNOWN
    counts = np.maximum(np.c_[known, known.any(axis=1)].sum(axis=0), 1)
    dof = np.maximum(independent_count(score) * counts / len(stop), 3)
    squares = np.array([2 * np.minimum(score, 0) ** 2, score**2]).sum(axis=1) / counts
    scale = np.sqrt(np.maximum(np.minimum(squares, squares[1]), 1))
    # A score gets a fresh chance about twice in each of its correlation times, and may err in either sign.
    chance = np.minimum(rate / score.shape[1] * (stride * counts / dof) / 4, 0.01)
    test = Test(span, slow_covariance(means) * loosen, scale[0], scale * -stdtrit(dof, chance))
    return test, np.array([-score.min(), score.max()]), 2 * dof.sum()


def _misfit(held_out: list[tuple[Means, np.ndarray]], loosen: np.ndarray) -> float:
    """Twice the negative log likelihood of a sample of the held-out spans."""
    total = 0.0
    for means, slow in held_out:
        means = means.take(np.arange(0, len(means.gain), len(means.gain) // 100 + 1))
        spread = covariance(means, slow * loosen)
        total += np.linalg.slogdet(spread)[1].sum() + np.vdot(
            means.mean, np.linalg.solve(spread, means.mean[..., None])
        )
    return total


def cusum(steps: np.ndarray, start: float = 0.0) -> np.ndarray:
    """The running sum, held at zero where it would fall below."""
    total = start + np.cumsum(steps)
    return total - np.minimum.accumulate(np.minimum(total, 0))


def watch(series: Series, tests: list[Test], patience: float) -> Watch:
    """Raise an alarm once the evidence's excess over its limit, summed window by window (a CUSUM), reaches `patience`.

    A large change gets there at once. For a small one the wait weeds out passing upsets, and gathers the windows that
    fix its size.
    """
    count, tracks = series.weight.shape
    reference = _Reference(series.learn, np.zeros(tracks), np.zeros((tracks, tracks)))
    evidence, alarms, position = np.full(count, np.nan), list[Alarm](), series.learn
    excess = 0.0
    while position < count:
        stop = np.arange(position, min(position + CHUNK, count)) + 1
        ratios = np.array([_ratio(series, test, reference, stop) for test in tests])
        evidence[stop - 1] = ratios.max(axis=(0, 2))
        total = cusum(evidence[stop - 1] - 1, excess)
        raised = total >= patience
        excess = 0.0 if raised.any() else total[-1]
        position = int(stop[raised.argmax()] if raised.any() else stop[-1])
        if raised.any():
            test, pattern = np.unravel_index(ratios[:, raised.argmax()].argmax(), (len(tests), tracks + 1))
            onset = _onset(series, tests[test], int(pattern), reference, position)
            found, reference = _explain(series, tests, reference, onset, position)
            alarms += found
    return Watch(alarms, evidence, np.min(list(_smallest(series, tests)), axis=0), excess > 0)


def _ratio(series: Series, test: Test, reference: _Reference, stop: np.ndarray) -> np.ndarray:
    """Each score over its limit. A span that would reach back past the reference's start is not tested."""
    whole = stop - test.span >= reference.start
    ratio = np.zeros((len(stop), len(test.scale)))
    score = _scores(series.means(stop[whole] - test.span, stop[whole]), test, reference)
    ratio[whole] = np.maximum(-score / test.limit[0], score / test.limit[1])
    return ratio


def _scores(means: Means, test: Test, reference: _Reference) -> np.ndarray:
    return scores(means.mean - reference.offset, covariance(means, test.slow) + reference.covariance)[0]


def _onset(series: Series, test: Test, pattern: int, reference: _Reference, stop: int) -> int:
    """The start from which the shift is plainest."""
    first = max(reference.start, stop - 3 * test.span - MEDIAN_POLES)
    start = np.arange(first, stop - SPANS[0] + 1)
    means = series.in_hindsight(first, stop).means(start - first, np.full(len(start), stop - first))
    means = means._replace(gain=np.full(len(start), means.gain[-1]))
    return int(start[np.abs(_scores(means, test, reference)[:, pattern]).argmax()])


def _explain(
    series: Series, tests: list[Test], old: _Reference, onset: int, stop: int
) -> tuple[list[Alarm], _Reference]:
    """Say which tracks moved and by how much, and take their new level for the reference."""
    test = [each for each in tests if each.span <= stop - onset][-1]
    means = series.settled(onset, stop)
    fresh = covariance(means, test.slow)[0] * np.mean(test.scale**2)
    precision, mean = np.linalg.inv(fresh + old.covariance), means.mean[0] - old.offset
    design = _moved(mean, precision, np.flatnonzero(means.variance[0] < UNKNOWN))
    gain = design @ np.linalg.solve(design.T @ precision @ design, design.T @ precision)
    step, rest = gain @ mean, np.eye(len(mean)) - gain
    new = _Reference(stop, old.offset + step, rest @ old.covariance @ rest.T + gain @ fresh @ gain.T)
    std, moved = np.sqrt(np.abs(np.diag(new.covariance))), design.any(axis=1)
    returned = (np.abs(new.offset) < 3 * std) & (np.abs(new.offset) < np.abs(old.offset))
    when, common = (int(series.window[stop - 1]), int(series.window[onset])), bool(moved.sum() > design.shape[1])
    tracks = sorted(np.flatnonzero(moved & ~returned), key=lambda track: -abs(step[track]) / std[track])
    return [Alarm(*when, int(series.track[k]), new.offset[k], std[k], common) for k in tracks], new


def _moved(mean: np.ndarray, precision: np.ndarray, seen: np.ndarray) -> Float[np.ndarray, "track shift"]:
    """The simplest account of the means: one shift for all tracks, or a shift each for those that need one.

    Where two tracks keep step, a fall of one looks like a rise of the other. The fall is preferred.
    """

    def fit(design: np.ndarray) -> tuple[float, np.ndarray]:
        """The account's worth, and that of each of its shifts."""
        inverse, pull = np.linalg.inv(design.T @ precision @ design), design.T @ precision @ mean
        shift = inverse @ pull
        cost = NAMED_SQUARE + RISE_SQUARE * (shift > 0)
        return pull @ shift - cost.sum(), shift**2 / np.diag(inverse) - cost

    each, named = np.eye(len(mean)), list(seen)
    while len(named) > 1 and (worths := fit(each[:, named])[1]).min() < 0:
        del named[worths.argmin()]
    swaps = [[new if track == old else track for track in named] for old in named for new in np.setdiff1d(seen, named)]
    accounts = [each[:, seen].sum(axis=1, keepdims=True), *(each[:, tracks] for tracks in [named, *swaps])]
    return max(accounts, key=lambda design: fit(design)[0])


def _smallest(series: Series, tests: list[Test]) -> Iterator[np.ndarray]:
    for test in tests:
        stop = np.linspace(test.span, series.learn, 50).astype(int)
        means = series.means(stop - test.span, stop)
        yield test.limit[0] * np.median(scores(means.mean, covariance(means, test.slow))[1], axis=0)
