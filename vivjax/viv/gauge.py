"""What turns one line of sensors into the data that the models see, and back. It comes from the training runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.ndimage
import scipy.signal
from jaxtyping import Bool, Float

from vivjax.errors import InputError
from vivjax.viv import physics, span
from vivjax.viv.examples import Run

OUTLYING = (0.03, 6.0)  # A sensor whose RMS over the median is outside these has its own scale.
LEAST_PRESENT = 0.5  # Of the rows, for a sensor to count as live.
FEWEST_REPEATS = 8
SPIKE_SIZE, SPIKE_LEAP = 8.0, 4.0  # A spike is over both: times the RMS, and times the last cycle's peak.
NORMAL_90 = 1.645  # Standard deviations in half a 90% interval.


class Gauge(NamedTuple):
    positions: Float[np.ndarray, " sensor"]  # Rising.
    live: Bool[np.ndarray, " sensor"]
    offset: Float[np.ndarray, " sensor"]
    scale: Float[np.ndarray, " sensor"]  # Mostly one for all, so that a wave keeps its shape.
    period: float  # Of the dominant motion, in steps.
    field: span.Field

    @property
    def memory(self) -> int:
        """How many earlier rows `standardised` can depend on."""
        return _patience(self.period) + span.FILL_STEPS

    def measured(self, run: Run) -> Run:
        """In standard units, with NaN for whatever is missing, stuck, a spike or dead."""
        values = (_unstuck(run, self.period) - self.offset) / self.scale
        return np.where(self.live & ~_spikes(values, self.period), values, np.nan)

    def standardised(self, run: Run) -> Run:
        """Ready for a model. No row depends on a later one."""
        return span.filled(self.field, self.positions, self.live, self.measured(run))

    def restored(self, values: Float[np.ndarray, "... sensor"]) -> Float[np.ndarray, "... sensor"]:
        """A dead sensor keeps its usual reading."""
        return self.offset + self.scale * self.live * values

    def at(
        self, place: float, history: np.ndarray, mean: np.ndarray, half_width: np.ndarray
    ) -> tuple[Float[np.ndarray, "example horizon"], Float[np.ndarray, "example horizon"]]:
        """From a forecast [example, sensor, step] in standard units, that at a place between sensors.

        It has the scale of the nearest live sensor, and no offset.
        """
        motion, horizon = np.concatenate([history[..., -span.MOST_LAGS :], mean], axis=-1), mean.shape[-1]
        value, doubt = span.between(self.field, self.positions, self.live, place, motion)
        width = span.shares(self.positions[self.live], place) @ half_width[:, self.live]
        scale = self.scale[self.nearest(place)]
        return scale * value[:, -horizon:], scale * np.hypot(width, NORMAL_90 * doubt[-horizon:])

    def nearest(self, place: float) -> int:
        return int(np.argmin(np.where(self.live, abs(self.positions - place), np.inf)))


def gauge_of(runs: Sequence[Run], positions: Float[np.ndarray, " sensor"]) -> Gauge:
    raw = pd.DataFrame(np.concatenate(runs))
    middle = raw.median().to_numpy()
    size = abs(raw - middle).quantile(0.98).to_numpy() / 2 + 1e-100  # About the RMS, whatever the spikes.
    period = _period([np.clip(run, middle - SPIKE_SIZE * size, middle + SPIKE_SIZE * size) for run in runs])
    kept = [np.where(_spikes((run - middle) / size, period), np.nan, _unstuck(run, period)) for run in runs]
    joined = np.ma.masked_invalid(np.concatenate(kept))
    present, rms = joined.count(0), joined.std(0).filled(0)
    moving = (raw.max() > raw.min()).to_numpy()
    live = moving & (rms > 0) & (present >= LEAST_PRESENT * present[moving].max(initial=0))
    if not live.any():
        raise InputError("no sensor moves. Give a record of vibration, or leave these channels out of the site file.")
    relative = rms / np.median(rms[live])
    usual = live & (relative > OUTLYING[0]) & (relative < OUTLYING[1])
    common = np.sqrt(np.mean(rms[usual if usual.any() else live] ** 2))
    offset = np.where(live, joined.mean(0).filled(0), middle)
    gauge = Gauge(positions, live, offset, np.where(live & ~usual, rms, common), period, {})
    return gauge._replace(field=span.field_of([gauge.measured(run) for run in runs], positions, live))


def _period(runs: Sequence[Run]) -> float:
    """From the longest run. Each sensor counts the same, and drift does not count."""
    run = np.ma.masked_invalid(max(runs, key=len)[:50_000])
    change = np.ma.diff(run, axis=0)
    motion = (change / np.maximum(change.std(0), 1e-300)).filled(0)
    # A leaky sum undoes the difference for all but the slowest motion.
    motion = scipy.signal.lfilter([1.0], [1.0, -0.98], motion, axis=0)
    frequency = physics.dominant_frequency_hz(motion[None], 1.0) if len(motion) > 4 else np.nan
    return float(1 / frequency) if frequency > 0 else float(FEWEST_REPEATS)


def _patience(period: float) -> int:
    return max(round(period), FEWEST_REPEATS)


def _spikes(values: Run, period: float) -> Bool[np.ndarray, "time sensor"]:
    size, steps = np.nan_to_num(abs(values)), _patience(period)
    if size.max(initial=0) <= SPIKE_SIZE:
        return np.zeros(size.shape, bool)
    earlier = np.vstack([np.zeros_like(size[:1]), size[:-1]])
    peak = scipy.ndimage.maximum_filter1d(earlier, steps, axis=0, mode="constant", origin=(steps - 1) // 2)
    return size > np.maximum(SPIKE_SIZE, SPIKE_LEAP * peak)


def _unstuck(run: Run, period: float) -> Run:
    """NaN from the moment that a sensor has repeated one value for a whole cycle."""
    rows = np.arange(len(run))[:, None]
    changed = np.maximum.accumulate(np.where(np.diff(run, axis=0, prepend=np.nan) == 0, 0, rows))
    return np.where((rows - changed < _patience(period)) & np.isfinite(run), run, np.nan)
