"""What turns one line of sensors into the data that the models see, and back. It comes from the training runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.signal
from jaxtyping import Bool, Float

from vivjax.errors import InputError
from vivjax.viv import faults, physics, span
from vivjax.viv.examples import Run

OUTLYING = (0.03, 6.0)  # A sensor whose RMS over the median is outside these has its own scale.
LEAST_PRESENT = 0.5  # Of the rows, for a sensor to count as live.
LONG_RUN_CYCLES, LARGE_SHIFT = 20, 0.4  # The shift is in units of the RMS.
NORMAL_90 = 1.645  # Standard deviations in half a 90% interval.


class Gauge(NamedTuple):
    positions: Float[np.ndarray, " sensor"]  # Rising.
    live: Bool[np.ndarray, " sensor"]
    offset: Float[np.ndarray, " sensor"]
    scale: Float[np.ndarray, " sensor"]  # Mostly one for all, so that a wave keeps its shape.
    loudness: Float[np.ndarray, " sensor"]  # The RMS in standard units, or 1 if that is more.
    period: float  # Of the dominant motion, in steps.
    field: span.Field

    @property
    def memory(self) -> int:
        """How many earlier rows `standardised` can depend on."""
        return faults.steps_of(self.period) + span.FILL_STEPS

    def measured(self, run: Run) -> Run:
        """In standard units, with NaN for whatever is missing, stuck, a spike or dead."""
        values = (run - self.offset) / self.scale
        return np.where(self.live & ~faults.faulty(values / self.loudness, self.live, self.period), values, np.nan)

    def shift(self, run: Run) -> Float[np.ndarray, " sensor"]:
        """How far a run's static offsets are from `offset`. It reads the whole run, so it is not for forecasts."""
        middle = np.nan_to_num(pd.DataFrame(run).median().to_numpy() - self.offset)
        return self.live * _shift(
            self.measured(run - middle) * self.scale + middle, self.scale * self.live, self.period
        )

    def standardised(self, run: Run) -> Run:
        """Ready for a model. No row depends on a later one."""
        return span.filled(self.field, self.positions, self.live, self.measured(run))

    def centred(self, run: Run) -> Run:
        """Ready to train on."""
        return self.standardised(run - self.shift(run))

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
    """The offsets are those of the last run."""
    middles = [pd.DataFrame(run).median().to_numpy() for run in runs]
    rough = [run - middle for run, middle in zip(runs, middles, strict=True)]
    size = pd.DataFrame(np.concatenate(rough)).abs().quantile(0.9).to_numpy() / 1.5  # The RMS, whatever the spikes.
    rough = [run / np.where(size > 0, size, 1) for run in rough]
    period, moving = _period(np.clip(max(rough, key=len), -faults.SPIKE, faults.SPIKE)), size > 0
    kept = [np.where(faults.faulty(each, moving, period), np.nan, run) for each, run in zip(rough, runs, strict=True)]
    usual = _mean(np.concatenate(kept))
    levels = [usual + _shift(run - usual, size, period) for run in kept]
    joined = np.ma.masked_invalid(np.concatenate([run - level for run, level in zip(kept, levels, strict=True)]))
    present, rms = joined.count(0), joined.std(0).filled(0)
    live = moving & (rms > 0) & (present >= LEAST_PRESENT * present[moving].max(initial=0))
    if not live.any():
        raise InputError("no sensor moves. Give a record of vibration, or leave these channels out of the site file.")
    relative = rms / np.median(rms[live])
    live &= (relative > OUTLYING[0]) | ~_is_white(joined.filled(0))
    alike = live & (relative > OUTLYING[0]) & (relative < OUTLYING[1])
    scale = np.where(live & ~alike, rms, np.sqrt(np.mean(rms[alike if alike.any() else live] ** 2)))
    offset = np.where(live, levels[-1], pd.DataFrame(middles).median())
    gauge = Gauge(positions, live, offset, scale, np.maximum(rms / scale, 1), period, {})
    centred = [gauge.measured(run - gauge.shift(run)) for run in runs]
    return gauge._replace(field=span.field_of(centred, positions, live))


def _mean(run: Run) -> Float[np.ndarray, " sensor"]:
    return np.ma.masked_invalid(run).mean(0).filled(0)


def _shift(run: Run, size: np.ndarray, period: float) -> Float[np.ndarray, " sensor"]:
    """The run's mean. That of a short run is mostly chance, and counts only if it is large."""
    mean = _mean(run)
    large = np.sqrt(np.mean((mean[size > 0] / size[size > 0]) ** 2)) > LARGE_SHIFT if (size > 0).any() else False
    return mean * (large or len(run) > LONG_RUN_CYCLES * period)


def _is_white(run: Run) -> Bool[np.ndarray, " sensor"]:
    """A faint sensor that reads only noise is dead. One that reads motion is in other units."""
    return np.hypot(*(np.sum(run[lag:] * run[:-lag], axis=0) for lag in (1, 2))) < 0.25 * np.sum(run**2, axis=0)


def _period(run: Run) -> float:
    """Each sensor counts the same, and drift does not count."""
    # A leaky sum undoes the difference for all but the slowest motion.
    motion = scipy.signal.lfilter([1.0], [1.0, -0.98], np.nan_to_num(np.diff(run[:50_000], axis=0)), axis=0)
    frequency = physics.dominant_frequency_hz(motion[None] / (motion.std(0) + 1e-30), 1.0) if len(motion) > 4 else 0
    return float(1 / frequency) if frequency > 0 else float(faults.FEWEST_STEPS)
