"""What the cleaner is trained towards and scored against: a window's power as it would be without the rotor's orders.

That reference differs from the window only within reach of an order. So whatever else separates a twin from its
window, such as damping or the broadband load, is never something to learn.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import ndimage, signal

from vivjax.modal.cleaner import Architecture, Inputs, channel_power, log_gain
from vivjax.modal.rotor import Rotor
from vivjax.modal.spectrum import Spectrum

DECIBEL = np.log(10) / 10
LINE_REACH, HUMP_REACH = 0.25, 0.7  # Past the speeds that an order covers, over 1P. Only passing blades make humps.
CORE_REACH = 0.03
TWIN_SHIFT = 0.05  # How far a standstill peak may lie from the turning one: 3%, and the scatter of both.
PEAK_DB, LEVEL_DB, WANTED_DB = 6.0, 3.0, 15.0  # A comb peak's least height; what counts as level; the cut that will do.
NOTCH_DB, NOTCH_WIDTH = 20.0, 0.05  # Of the fixed notch. Its half-width is over the order's frequency.


class Pair(NamedTuple):
    spectrum: Spectrum  # With the rotor speed as the cleaner is told it.
    rotor: Rotor  # As it really turned.
    reference: Float[np.ndarray, "cell channel"]
    resonances: Int[np.ndarray, " mode"]  # Cells.


class Example(NamedTuple):
    inputs: Inputs
    target: Float[Any, "cell channel"]  # A log gain. Chance lifts some over 0; clipping them would bias the rest.
    resonant: Float[Any, " cell"]


def spans(spectrum: Spectrum, rotor: Rotor, line: float, hump: float) -> Iterator[Bool[np.ndarray, " cell"]]:
    """The cells of 1P and of each blade-passing order, widened by `line` or `hump` times 1P."""
    centre, bins = np.asarray(spectrum.cells.centre), np.asarray(spectrum.cells.bins)
    slow, fast = np.percentile(rotor.speed, (5, 95))
    for order in sorted({1, *range(rotor.blades, int(centre[-1] / rotor.rate) + 1, rotor.blades)}):
        reach = (line if order == 1 else hump) * rotor.rate + 1
        most = max(rotor.blades, 2) / 2 * rotor.rate  # Half way to the next order.
        low, high = np.clip(
            [order * slow - reach, order * fast + reach], *(order * rotor.rate + np.array([-most, most]))
        )
        span = (centre + bins / 2 > low) & (centre - bins / 2 < high) & (bins > 0)
        if span.any():
            yield span


def within_reach(spectrum: Spectrum, rotor: Rotor) -> Bool[np.ndarray, " cell"]:
    return np.any([spectrum.cells.bins < 0, *spans(spectrum, rotor, LINE_REACH, HUMP_REACH)], axis=0)


def exact_pair(spectrum: Spectrum, rotor: Rotor, twin: Spectrum, modes_hz: Float[np.ndarray, " mode"]) -> Pair:
    """From a twin with the same structure, wind and noise, and no load at the orders."""
    quiet = channel_power(twin) * (twin.unit / spectrum.unit) ** 2
    reference = np.where(within_reach(spectrum, rotor)[:, None], quiet, channel_power(spectrum))
    cells = np.searchsorted(spectrum.edges, modes_hz * spectrum.duration_s + 0.5) - 1
    return Pair(spectrum, rotor, reference, cells[(cells >= 0) & (cells < len(spectrum.edges) - 1)])


def standstill_pair(spectrum: Spectrum, rotor: Rotor, twin: Spectrum) -> Pair:
    """From a twin at standstill, whose level, damping and frequencies are all somewhat off.

    The broadband level under an order is a straight line between the window's own levels on either side. The twin
    only says where resonances are: their skirts rise above that line as they do in the twin, and their summits, whose
    height depends on damping, are left as they are.
    """
    power, centre = channel_power(spectrum), np.asarray(spectrum.cells.centre)
    turning, still = (_log_smoothed(channel_power(each), 2.0) for each in (spectrum, twin))
    widened = ndimage.maximum_filter1d(still, 7, axis=0)
    gain, peaks = np.zeros(power.shape), _log_smoothed(power, 0.7)
    for span in spans(spectrum, rotor, LINE_REACH, HUMP_REACH):
        # Widening, which covers the shift of the twin's peaks, lifts mere scatter by about a decibel.
        rise = np.maximum(widened[span] - _bridge(still, span) - DECIBEL, 0)
        gain[span] = np.minimum(_bridge(turning, span) + rise - peaks[span], 0)
    share = np.exp(turning) * spectrum.unit**2
    share /= share.sum(1, keepdims=True)
    resonances: list[int] = []
    for channel in range(power.shape[1]):
        for cell in _shared_peaks(turning[:, channel], still[:, channel], centre):
            gain[:, channel] *= 1 - np.exp(-((np.log(centre / centre[cell]) / (1.5 * TWIN_SHIFT)) ** 4))
            # A channel that holds only noise has chance peaks, and a mode shows in several channels.
            if share[cell, channel] > 0.2 and all(abs(cell - each) > 2 for each in resonances):
                resonances.append(cell)
    return Pair(spectrum, rotor, power * np.exp(gain), np.array(resonances, int))


def _log_smoothed(power: np.ndarray, width: float) -> np.ndarray:
    return np.log(ndimage.gaussian_filter1d(power, width, axis=0, mode="nearest") + 1e-30)


def _bridge(level: np.ndarray, span: np.ndarray) -> np.ndarray:
    return np.linspace(level[span][0], level[span][-1], np.count_nonzero(span))


def _shared_peaks(turning: np.ndarray, still: np.ndarray, centre: np.ndarray) -> Int[np.ndarray, " mode"]:
    """The peaks of one channel's log power that its twin has too: no orders, and no modes of locked blades."""
    own, others = (
        signal.find_peaks(level, prominence=least_db * DECIBEL)[0]
        for level, least_db in ((turning, PEAK_DB), (still, 1.5 * PEAK_DB))
    )
    return own[(np.abs(centre[own, None] / centre[others] - 1) < TWIN_SHIFT).any(1)]


def round_resonance(pair: Pair, cell: int) -> Bool[np.ndarray, " cell"]:
    bins = np.asarray(pair.spectrum.cells.bins)
    return (np.abs(np.arange(len(bins)) - cell) <= 2) & (bins > 0)


def batch_loss(
    architecture: Architecture, caution: float, params: Any, batch: Example, key: Array, progress: Array
) -> tuple[Array, dict[str, Array]]:
    """The mean absolute error of the log gain. Cutting a resonance too deep costs `caution` times more on top."""
    error = jax.vmap(lambda inputs: log_gain(architecture, params, inputs))(batch.inputs) - batch.target
    size = (jnp.sqrt(error**2 + 0.1**2) - 0.1) * (batch.inputs.bins > 0)[..., None]
    # Peaks are few cells, and what is left of one stands out however well the rest is fitted.
    left = (size * (error > 0) * (1 + jnp.clip(-batch.target / 2, 0, 1))).mean()
    lost = (size * (error < 0) * (1 + caution * batch.resonant[..., None])).mean()
    return left + lost, {"left": left, "lost": lost}


def fixed_notch(spectrum: Spectrum) -> Float[np.ndarray, "cell channel"]:
    """The log gains of a notch of one depth and relative width at 1P and each blade-passing order."""
    assert spectrum.rotor is not None
    blades, order = spectrum.rotor.blades, np.asarray(spectrum.cells.centre) / spectrum.rotor.rate
    nearest = np.where(order < (1 + blades) / 2, 1, blades * np.maximum(np.round(order / blades), 1))
    notch = -NOTCH_DB * DECIBEL * (np.abs(order / nearest - 1) < NOTCH_WIDTH)
    return np.broadcast_to(notch[:, None], spectrum.cells.csd.shape[:2])


def score(results: Iterable[tuple[Pair, np.ndarray]]) -> dict[str, float]:
    """Scores of log gains, over all pairs. docs/cleaner.md defines each."""
    peaks, away, under = [], [], []
    for pair, gain in results:
        spectrum, near = pair.spectrum, within_reach(pair.spectrum, pair.rotor)
        raw = channel_power(spectrum)
        energy = np.stack([raw, raw * np.exp(gain), pair.reference]) * spectrum.cells.bins[:, None] * spectrum.unit**2
        for core in spans(spectrum, pair.rotor, CORE_REACH, CORE_REACH):
            before, after, level = 10 * np.log10(energy[:, core].sum(1))
            peaks += list(np.stack([before - after, after - level], axis=1)[before - level > PEAK_DB])
        for cell in pair.resonances:
            before, after, level = 10 * np.log10(energy[:, round_resonance(pair, cell)].sum((1, 2)))
            if near[cell]:
                under.append(level - after)
            else:
                away.append(before - after)
    cut, left = np.reshape(peaks, (-1, 2)).T
    return {
        "peaks": len(cut),
        "peaks_removed_pct": _percent((cut >= WANTED_DB) | (left <= LEVEL_DB)),
        "peak_cut_db": _percentile(cut, 50),
        "peak_left_db": _percentile(left, 50),
        "away": len(away),
        "away_within_1db_pct": _percent(np.less(away, 1)),
        "away_change_db": _percentile(away, 50),
        "away_change_p95_db": _percentile(away, 95),
        "under": len(under),
        "under_standing_pct": _percent(np.less(under, LEVEL_DB)),
    }


def _percent(passed: np.ndarray) -> float:
    return 100 * float(passed.mean()) if len(passed) else np.nan


def _percentile(values: Any, rank: float) -> float:
    return float(np.percentile(values, rank)) if len(values) else np.nan
