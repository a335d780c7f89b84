"""Trial histories of rotor speed, read from the vibration.

Mean speeds are tried where several orders would lie on raised power. Each is followed through a spectrogram by dynamic
programming, and then locked on in phase. None of this says whether a rotor is there: `tachometer` judges that.
"""

from functools import lru_cache

import numpy as np
import scipy.fft
from jaxtyping import Complex, Float, Int
from numpy.lib.stride_tricks import sliding_window_view

from vivjax.modal.spectra import phasor

DIRECTIONS = 4
RESOLUTION = 16  # Of the spectrogram, in bins: its frames are a sixteenth of the window.
MOST_BINS = 6400
STEP = 0.005  # Between trial speeds, in log speed.
REACH, MOST_JUMP = 44, 12  # In steps: from the mean speed, and between frames.
WIDE, NARROW = 512, 64  # Bins kept round an order before and after it is demodulated.
White = Complex[np.ndarray, "bin direction"]
Orders = Int[np.ndarray, " order"]


def whitened(coefficients: Complex[np.ndarray, "bin channel"]) -> White:
    """The strongest few directions, whitened by a background that follows the flanks of modes but not lines."""
    block = 6 * RESOLUTION
    count = min(len(coefficients), MOST_BINS) // block
    blocks = coefficients[: count * block].reshape(count, block, -1)
    flat = (blocks / np.sqrt((np.abs(blocks) ** 2).mean((1, 2), keepdims=True) + 1e-30)).reshape(count * block, -1)
    blocks = blocks @ np.linalg.eigh((flat.T @ flat.conj()).real)[1][:, -DIRECTIONS:]
    weight, between = np.ones((count, block, 1), np.float32), np.linspace(-0.5, 0.5, block, dtype=np.float32)[:, None]
    for _ in range(2):
        background = (blocks.swapaxes(1, 2) @ (weight * blocks.conj())).real / weight.sum(1, keepdims=True)
        values, vectors = np.linalg.eigh(background)
        root = (vectors / np.sqrt(np.abs(values) + 1e-5 * values[:, -1:] + 1e-30)[:, None]) @ vectors.swapaxes(1, 2)
        padded = np.concatenate([root[:1], root, root[-1:]]).astype(np.complex64)
        white = (1 - np.abs(between)) * (blocks @ padded[1:-1])
        white += np.maximum(-between, 0) * (blocks @ padded[:-2]) + np.maximum(between, 0) * (blocks @ padded[2:])
        weight = 1 / np.maximum((np.abs(white) ** 2).mean(2, keepdims=True), 1) ** 2
    return white.reshape(count * block, -1)


def _weight(orders: Orders) -> Float[np.ndarray, " order"]:
    """1P and the blade-passing order, which come first, count most."""
    return (np.maximum(orders, orders[1]) / orders[1]) ** -0.5


def likely_rates(
    white: White, orders: Orders, lowest: float, highest: float, count: int, least: float
) -> Float[np.ndarray, " trial"]:
    """Up to `count` mean values of 1P, in bins, that score over `least`.

    The best order counts little, so that a lone mode scores low: parked towers score about 2, and rotors 3 or more.
    """
    rates = np.exp(np.arange(np.log(lowest), np.log(highest), STEP))
    power = np.minimum((np.abs(white) ** 2).mean(1), 8)
    total = np.concatenate([[0], np.cumsum(power - 1.12 * np.median(power))])
    centre = orders[:, None] * rates
    half = 1.5 + np.array([0.006, 0.02, 0.06])[:, None, None] * centre
    low, high = (np.clip((centre + side + 1).astype(int), 0, len(power)) for side in (-half, half))
    raised = (total[high] - total[low]) * np.sqrt(white.shape[1] / np.maximum(high - low, 1))
    raised = np.arcsinh(np.maximum(raised / 3, -0.3)) * _weight(orders)[:, None]
    score = (raised.sum(1) - 0.8 * raised.max(1)).max(0)
    best: list[int] = []
    while len(best) < count and score.max() > least:
        best.append(int(score.argmax()))
        score[max(best[-1] - 16, 0) : best[-1] + 17] = -np.inf
    return rates[best]


def _contrast(white: White) -> Float[np.ndarray, "frame place"]:
    """How far a spectrogram stands over its surroundings, in nepers. Places are half a `RESOLUTION` apart."""
    padded = np.pad(white.T, ((0, 0), (RESOLUTION, RESOLUTION)))
    bands = sliding_window_view(padded, 2 * RESOLUTION, axis=1)[:, :: RESOLUTION // 2]
    frames = scipy.fft.ifft(bands * np.hanning(2 * RESOLUTION).astype(np.float32))
    level = np.log((np.abs(frames) ** 2).sum(0).T + 1e-30)
    wide = np.pad(level, ((0, 0), (4, 4)), mode="edge")
    around = 0.7 * (wide[:, :-8] + wide[:, 1:-7] + wide[:, 7:-1] + wide[:, 8:]) / 4 + 0.3 * np.median(level)
    return 2 * np.tanh(np.maximum(level - around - 0.1, 0) / 2)


def follow(
    white: White, orders: Orders, means: Float[np.ndarray, " trial"], spread: float
) -> Float[np.ndarray, "trial frame"]:
    """The path of 1P near each mean along which the orders stand out most. `spread` is its likely relative scatter."""
    lines, offset = _contrast(white), STEP * np.arange(-REACH, REACH + 1)
    rates = means[:, None] * np.exp(offset)
    place = np.minimum(orders[:, None, None] * rates / (RESOLUTION // 2), lines.shape[1] - 1.001)
    below, part = place.astype(int), (place % 1).astype(np.float32)
    weight = (_weight(orders)[:, None, None] * (below < lines.shape[1] - 2)).astype(np.float32)
    gain = (lines[:, below] * ((1 - part) * weight) + lines[:, below + 1] * (part * weight)).sum(1)
    gain -= 0.1 * (offset / spread) ** 2
    jumps = np.arange(-MOST_JUMP, MOST_JUMP + 1)
    cost = (0.24 * (np.hypot(1, jumps / 2) - 1)).astype(np.float32)
    best = np.full((len(means), len(offset) + 2 * MOST_JUMP), -np.inf, np.float32)
    now, reachable, came = best[:, MOST_JUMP:-MOST_JUMP], sliding_window_view(best, len(jumps), axis=1), []
    now[:] = gain[0]
    for frame in gain[1:]:
        came.append((reachable - cost).argmax(2))
        now[:] = frame + np.take_along_axis(best, came[-1] + np.arange(len(offset)), axis=1) - cost[came[-1]]
    path, trial = [now.argmax(1)], np.arange(len(means))
    for step in reversed(came):
        path.append(path[-1] + jumps[step[trial, path[-1]]])
    return np.take_along_axis(rates, np.array(path[::-1]).T, axis=1)


@lru_cache(maxsize=16)
def _smoother(size: int, width: float) -> Float[np.ndarray, "size size"]:
    kernel = np.exp(-0.5 * np.minimum(((np.arange(size)[:, None] - np.arange(size)) / width) ** 2, 60))
    return (kernel / kernel.sum(0)).astype(np.float32)


def low_pass(bins: float) -> Float[np.ndarray, "point point"]:
    return _smoother(NARROW, NARROW / (2 * np.pi * bins))


def rough_turns(speed: Float[np.ndarray, " frame"]) -> Float[np.ndarray, " point"]:
    """Revolutions at `WIDE` + 1 even times, from 1P in each frame."""
    fine = np.interp(np.arange(WIDE) / WIDE, np.arange(len(speed)) / len(speed), speed @ _smoother(len(speed), 0.7))
    return np.concatenate([[0], np.cumsum(fine) / WIDE])


def demodulate(
    white: White, orders: Orders, turns: Float[np.ndarray, " point"]
) -> Complex[np.ndarray, "direction order time"]:
    """Each order's slowly varying amplitude at `NARROW` even times. Noise has unit power."""
    centre = np.round(orders * turns[-1]).astype(int)
    index = centre[:, None] + scipy.fft.ifftshift(np.arange(WIDE) - WIDE // 2)
    bins = white.T[:, np.clip(index, 0, len(white) - 1)] * ((index > 5) & (index < len(white)))
    lines = scipy.fft.fft(
        scipy.fft.ifft(bins) * phasor(orders[:, None] * turns[:-1] - centre[:, None] * np.arange(WIDE) / WIDE)
    )
    return scipy.fft.ifft(
        np.concatenate([lines[..., : NARROW // 2], lines[..., -NARROW // 2 :]], axis=-1), norm="ortho"
    )


def lock(series: Complex[np.ndarray, "direction order time"], orders: Orders) -> Float[np.ndarray, " time"]:
    """The extra revolutions that make the demodulated orders steadiest, by Gauss-Newton steps.

    Each step compares the orders with their own running means, which lengthen until only the steady parts are left.
    """
    series = series / np.sqrt(0.5 + 0.5 * np.maximum((np.abs(series) ** 2).mean(2, keepdims=True), 1))
    extra, order = np.zeros(NARROW), orders[:, None]
    for bins in (4, 4, 3, 3, 2, 1.5, 1, 0.7):
        turned = series * phasor(order * extra)
        envelope = turned @ low_pass(bins)
        power = np.abs(envelope) ** 2
        trust = order * np.maximum(1 - 2.7 * bins / NARROW / (power.mean(2, keepdims=True) + 1e-9), 0)
        pull, information = (trust * (envelope.conj() * turned).imag).sum((0, 1)), (order * trust * power).sum((0, 1))
        extra += pull @ low_pass(10) / (information @ low_pass(10) + 1) / (2 * np.pi)
    return extra
