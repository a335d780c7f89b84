"""Frequency domain decomposition: peaks of the CSD's singular values, each followed by a fit of its bell."""

import numpy as np
from jaxtyping import Float

from vivjax.classical.results import PART, TONE, Poles, Result, Settings
from vivjax.classical.signals import Signals
from vivjax.classical.verdicts import Judge, Peak, Verdict
from vivjax.modal.spectra import FIRST_BIN

LEAST_REACH = 3  # Bins averaged either side, so that a second singular value exists.
PROMINENCE = 2.5  # Of a peak, in standard deviations of the averaged spectrum.
ANGLES = np.linspace(0, np.pi, 90, endpoint=False)
ORTHO = 6.0


def fdd(signals: Signals, settings: Settings) -> Result:
    judge, verdicts = Judge(signals, settings), []
    for centre in _peaks(signals, settings.smoothing):
        for peak in _split(signals, centre, settings.smoothing):
            verdicts.append(judge.consider(peak, free=True))
    # Each bell was fitted before its weaker neighbours were known, and over a band of guessed width.
    for _ in range(2):
        for index, verdict in enumerate(verdicts):
            if verdict.reason in ("", TONE):
                judge.known = [each for each in judge.known if each is not verdict]
                verdicts[index] = judge.consider(verdict.peak, free=True)
    rows = [
        (peak.frequency / signals.duration_s, peak.damping_ratio, peak.shape, reason) for peak, _, reason, _ in verdicts
    ]
    return Result(Poles.of(rows, len(signals.unit)), Poles.of([], len(signals.unit)))


def _real_csd(signals: Signals, low: float, high: float) -> Float[np.ndarray, "channel channel"]:
    block = signals.coefficients[max(round(low), 1) : round(high) + 1]
    return (block.T @ block.conj()).real / len(block)


def _peaks(signals: Signals, smoothing: float) -> list[float]:
    """Prominent peaks of the first two singular values, the highest first."""
    from scipy.signal import find_peaks

    low, high = np.multiply(signals.band_hz, signals.duration_s)
    centres = [max(0.7 * low, FIRST_BIN)]
    while centres[-1] < min(1.2 * high, len(signals.coefficients) - 2):
        centres.append(centres[-1] + max(smoothing * centres[-1], LEAST_REACH) / 2)
    grid = np.array(centres[:-1])
    reach = np.maximum(smoothing * grid, LEAST_REACH)
    values = np.linalg.eigvalsh([_real_csd(signals, *ends) for ends in zip(grid - reach, grid + reach, strict=True)])
    found = []
    for level in np.log(np.maximum(values[:, :-3:-1], 1e-12)).T:
        index, about = find_peaks(level, prominence=0)
        index = index[about["prominences"] > PROMINENCE / np.sqrt(2 * reach[index] + 1)]
        found += [(level[each], grid[each], reach[each]) for each in index]
    kept: list[float] = []
    for _, centre, width in sorted(found, reverse=True):
        if all(abs(centre - other) > 1.5 * width for other in kept):
            kept.append(centre)
    return kept


def _split(signals: Signals, centre: float, smoothing: float) -> list[Peak]:
    reach = max(3 * smoothing * centre, 4 * LEAST_REACH)
    values, vectors = np.linalg.eigh(_real_csd(signals, centre - reach, centre + reach))
    if len(values) < 2:
        return [Peak(centre, smoothing, vectors[:, -1])]
    plane = vectors[:, -2:]
    low, high = max(round(centre - 2 * reach), 1), round(centre + 2 * reach)
    inplane = signals.coefficients[low:high] @ plane
    beams = np.stack([np.cos(ANGLES), np.sin(ANGLES)])
    size = max(round(reach / 6), 4)
    cells = len(inplane) // size
    power = (np.abs(inplane[: cells * size] @ beams) ** 2).reshape(cells, size, -1).mean(1) + 1e-12
    alone = size * np.log(power).sum(0)
    sine = np.abs(np.sin(np.subtract.outer(ANGLES, ANGLES))) + 1e-9
    cost = np.add.outer(alone, alone) - 2 * (cells * size + ORTHO) * np.log(sine)
    chosen = list(np.unravel_index(cost.argmin(), cost.shape))
    shapes = np.linalg.inv(beams[:, chosen]) @ plane.T
    peaks = []
    for angle, shape in zip(chosen, shapes, strict=True):
        at = low + size * (np.arange(cells) + 0.5)
        level = power[:, angle] * (shape @ shape) * (np.abs(at - centre) < 1.3 * reach)
        peaks.append(
            (level.max(), Peak(at[level.argmax()], smoothing, shape / np.linalg.norm(shape), plane @ beams[:, angle]))
        )
    return [peak for _, peak in sorted(peaks, key=lambda each: -each[0])]
