"""How good forecasts are, and how like the real thing generated records are."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from vivjax.viv import examples, forecaster, physics
from vivjax.viv.baselines import Forecast
from vivjax.viv.examples import Run
from vivjax.viv.forecaster import Forecaster
from vivjax.viv.gauge import Gauge
from vivjax.viv.trainer import in_chunks

Futures = Float[np.ndarray, "example sensor horizon"]
MOST_CASES, MOST_VALUES = 2000, 1_000_000
COMPARED_WINDOWS, SPECTRUM_DEPTH_DB = 64, 25.0


class Cases(NamedTuple):
    """Forecasts to be made, in standard units."""

    history: Float[np.ndarray, "example sensor history"]
    future: Futures  # NaN where nothing was measured.
    variance: float  # About each sensor's own mean.

    def every(self, stride: int) -> "Cases":
        return Cases(self.history[::stride], self.future[::stride], self.variance)

    def errors(self, mean: Futures) -> Float[np.ndarray, " horizon"]:
        """Mean square error over variance."""
        return self._mean((mean - self.future) ** 2) / self.variance

    def coverage(self, mean: Futures, half_width: Futures) -> Float[np.ndarray, " horizon"]:
        return self._mean(abs(mean - self.future) <= half_width)

    def _mean(self, values: np.ndarray) -> np.ndarray:
        known = np.isfinite(self.future)
        return values.sum((0, 1), float, where=known) / np.where(known.any((0, 1)), known.sum((0, 1)), np.nan)


def cases_of(gauge: Gauge, runs: Sequence[Run], history: int, horizon: int) -> Cases:
    """From every origin in runs as measured, or from evenly spaced ones if there are many."""
    measured, ready = [gauge.measured(run) for run in runs], [gauge.standardised(run) for run in runs]
    start = examples.starts(ready, history + horizon)
    start = examples.thinned(start[:: 1 + len(start) // MOST_CASES], (history + horizon) * len(gauge.live))
    future = examples.windows(measured, start + history, horizon)
    return Cases(examples.windows(ready, start, history).astype(np.float32), future, variance_of(measured))


def variance_of(runs: Sequence[Run]) -> float:
    """About each run's own means."""
    masked = [np.ma.masked_invalid(run) for run in runs]
    return float(np.ma.concatenate([run - run.mean(0) for run in masked]).var(0).mean())


def forecasts(model: Forecaster, history: Float[np.ndarray, "example sensor history"]) -> tuple[Futures, Futures]:
    """`forecaster.predict`, for any number of histories."""
    return in_chunks(partial(forecaster.predict, jax.device_put(model)), history)


def mean_of(model: Forecaster) -> Forecast:
    return lambda history: forecasts(model, history)[0]


def rolled_out(forecast: Forecast, history: Float[np.ndarray, "example sensor history"], steps: int) -> Futures:
    """Each step's forecast, fed back as if it had been measured."""
    for step in range(steps):
        history = np.concatenate([history, forecast(history[..., step:])[..., :1]], axis=-1)
    return history[..., -steps:]


def pieces(runs: Sequence[Run], length: int, most: int) -> physics.Records:
    """Up to `most` stretches of the runs, evenly spread. They overlap only as far as it takes to use all rows."""
    start = examples.starts([np.zeros((len(run), 1)) for run in runs], length)
    count = min(most, len(start), sum(-(-len(run) // length) for run in runs if len(run) >= length))
    return examples.windows(runs, start[np.linspace(0, len(start) - 1, count).astype(int)], length).swapaxes(1, 2)


def same_regime(one: Run, other: Run, period: float) -> bool:
    """Whether two runs agree in RMS within a factor of 2, and in spectrum as tones a tenth apart do."""
    segment = min(round(12 * period), len(one), len(other))
    spectra = [physics.mean_spectrum(run[None], 1.0, segment).psd + 1e-30 for run in (one, other)]
    powers = [each.sum() for each in spectra]
    return bool(0.25 < powers[0] / powers[1] < 4 and np.sqrt(spectra[0] * spectra[1] / np.prod(powers)).sum() > 0.7)


def alike(generated: physics.Records, real: Sequence[Run]) -> tuple[physics.Records, physics.Records]:
    """Both as records of one length, on which spectra and rainflow counts can be compared."""
    length = min(generated.shape[1], max(map(len, real)), 4096)
    most = max(MOST_VALUES // (length * generated.shape[2]), 2)
    return pieces(list(generated), length, most), pieces(real, length, most)


def likeness(
    generated: physics.Records,
    training: Sequence[Run],
    unseen: Sequence[Run] | None,
    gauge: Gauge,
    window: int,
) -> dict[str, float]:
    """Generated records against the training runs, all in standard units. Errors are in per cent.

    `novelty` is the median distance of a generated window to the nearest one in training, over that of `unseen` real
    windows. With no unseen runs, the last fifth of the training runs is measured against the rest.
    """
    live: Bool[np.ndarray, " sensor"] = gauge.live
    generated, training = generated[..., live], [run[:, live] for run in training]
    pair = alike(generated, training)
    rms, damage = (
        np.stack([measure(each) for each in pair])
        for measure in (physics.rms_along_span, partial(physics.fatigue_damage_rate, fs=1.0))
    )
    real = physics.dominant_frequency_hz(pair[1], 1.0)
    made = physics.dominant_frequency_hz(pair[0], 1.0, real)
    forward = [physics.wave_direction(each, gauge.positions[live]) for each in pair]
    spectra = 10 * np.log10([physics.mean_spectrum(each, 1.0, 4 * window).psd[1:] + 1e-30 for each in pair])
    strong = spectra[1] > spectra[1].max(initial=-np.inf) - SPECTRUM_DEPTH_DB
    return {
        "frequency_pct": 100 * (made / real - 1),
        "spectrum_db": float(np.sqrt(np.mean((spectra[0] - spectra[1])[strong] ** 2))),
        "rms_pct": 100 * float(np.nanmean(abs(rms[0] / rms[1] - 1))),
        "worst_rms_pct": 100 * float(np.nanmax(abs(rms[0] / rms[1] - 1))),
        "fatigue_pct": 100 * float(np.nansum(damage[0]) / np.nansum(damage[1]) - 1),
        "forward_share": forward[0],
        "real_forward_share": forward[1],
        "novelty": _novelty(generated, training, unseen and [run[:, live] for run in unseen], window),  # type: ignore[arg-type]
    }


def _novelty(generated: physics.Records, training: Sequence[Run], unseen: Sequence[Run] | None, window: int) -> float:
    rest = training
    if not unseen:
        rest, unseen = examples.split(training, 0)
    window = min(window, generated.shape[1], *(max(map(len, runs)) for runs in (rest, unseen)))
    made = physics.nearest_window_distance(pieces(list(generated), window, COMPARED_WINDOWS), training)
    real = physics.nearest_window_distance(pieces(unseen, window, COMPARED_WINDOWS), rest)
    return float(np.median(made) / (np.median(real) + 1e-12))
