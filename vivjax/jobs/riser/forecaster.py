"""A riser's trained forecaster, for arrays and live streams."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from vivjax.errors import InputError
from vivjax.jobs.riser.model import NoHistory, PathLike, RiserModel, load
from vivjax.jobs.riser.reading import name_key
from vivjax.records import Channel
from vivjax.records.quality import blank_sentinels
from vivjax.records.table import listing
from vivjax.viv.forecaster import Forecaster, predict
from vivjax.viv.vivformer import Architecture

KIND = "forecaster"


class Prediction(NamedTuple):
    """A forecast and its 90% interval. A dead sensor keeps its usual reading, and has NaN for an interval."""

    mean: Float[np.ndarray, "horizon channel"]
    low: Float[np.ndarray, "horizon channel"]
    high: Float[np.ndarray, "horizon channel"]


@dataclass(frozen=True)
class RiserForecaster(RiserModel):
    """Its arrays are [time, channel], with the channels and units of the first record that it learnt from."""

    lines: Sequence[Forecaster]

    @property
    def history(self) -> int:
        return self.lines[0].history

    @property
    def horizon(self) -> int:
        return self.lines[0].horizon

    @property
    def memory(self) -> int:
        """The rows that can matter to a forecast: its history, and those that tell a stuck or missing sample there."""
        return self.history + max(gauge.memory for gauge in self.gauges)

    def predict(self, samples: Float[np.ndarray, "time channel"]) -> Prediction:
        """The `horizon` steps that follow the last row. NaN marks a missing sample."""
        values, factors = _rows(samples, self.layout.channels)[-self.memory :].copy(), np.array(self.layout.factors)
        blank_sentinels(values.T)
        mean, half_width = self.restored(self.ahead_of(self.latest(values * factors, self.history)))
        mean, half_width = mean[0] / factors, half_width[0] / abs(factors)
        return Prediction(mean, mean - half_width, mean + half_width)

    def stream(self) -> "Stream":
        self.ahead_of([np.zeros((1, len(gauge.live), self.history), np.float32) for gauge in self.gauges])  # Compiles.
        return Stream(self)

    def save(self, path: PathLike) -> None:
        self.write(
            path, KIND, [line.arrays for line in self.lines], {"architecture": asdict(self.lines[0].architecture)}
        )

    def ahead_of(self, histories: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each line's means and half-widths, in standard units."""
        parts = [predict(line, each) for line, each in zip(self._on_device, histories, strict=True)]
        return [(np.asarray(mean), np.asarray(half_width)) for mean, half_width in parts]

    def restored(self, by_line: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
        """What `ahead_of` gives, as [example, horizon, channel] in SI."""
        means, widths = [], []
        for gauge, (mean, half_width) in zip(self.gauges, by_line, strict=True):
            means.append(gauge.restored(mean.swapaxes(1, 2)))
            widths.append(half_width.swapaxes(1, 2) * np.where(gauge.live, gauge.scale, np.nan))
        return self.joined(means), self.joined(widths)

    @cached_property
    def _on_device(self) -> Any:
        return jax.device_put(self.lines)


class Stream:
    """Forecasts of a live signal. Made by `RiserForecaster.stream`."""

    def __init__(self, model: RiserForecaster) -> None:
        self._model, self._rows = model, np.empty((0, len(model.channels)))

    def push(self, frames: Float[np.ndarray, "*time channel"]) -> Prediction | None:
        """Add one frame or several. None until a history has gathered, and again after a gap."""
        self._rows = np.concatenate([self._rows, _rows(frames, self._model.layout.channels)])[-self._model.memory :]
        try:
            return self._model.predict(self._rows)
        except NoHistory:
            return None


def _rows(samples: Any, channels: Sequence[Channel]) -> np.ndarray:
    """Labelled samples are matched by name, with or without the model's unit. Other columns are passed over."""
    if hasattr(samples, "keys") and any(isinstance(key, str) for key in samples.keys()):  # noqa: SIM118
        keys = {name_key(key): key for key in samples.keys()}  # noqa: SIM118
        found = []
        for each in channels:
            forms = each.name, f"{each.name}({each.unit})", f"{each.name}[{each.unit}]"
            found += [keys[form] for form in map(name_key, forms) if form in keys][:1]
        if len(found) < len(channels):
            names = listing([each.name for each in channels])
            raise InputError(f"The labels are not the model's channels ({names}). Rename them, or give an array.")
        samples = np.stack([samples[key] for key in found], axis=-1)
    values = np.asarray(samples, float)
    values = values.reshape(-1, 1) if values.ndim < 2 and len(channels) == 1 else np.atleast_2d(values)
    if values.shape[1:] != (len(channels),) or not len(values):
        raise InputError(f"The model takes rows of {len(channels)} channels. It cannot take the shape {values.shape}.")
    return values


def line_of(arrays: dict[str, Any], metadata: dict[str, Any]) -> Forecaster:
    return Forecaster(Architecture(**metadata["architecture"]), arrays)


def load_forecaster(run: PathLike) -> RiserForecaster:
    """The model in the folder of `vivjax forecast` or of a VIVformer experiment, or in its weights file."""
    return load(run, KIND, RiserForecaster, line_of)
