"""What the trained models of a whole riser share: its lines and gauges, and their file."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float

from vivjax.errors import InputError
from vivjax.jobs.riser.reading import Layout, Measured
from vivjax.records.table import listing
from vivjax.training import runs
from vivjax.viv.gauge import Gauge

MOST_MISMATCH = 100.0  # Between the size of a record's motion and the model's.
PathLike = str | os.PathLike[str]
T = TypeVar("T")


class NoHistory(InputError):
    """The rows before an origin are too few, or hold a gap."""


@dataclass(frozen=True)
class RiserModel:
    layout: Layout
    gauges: Sequence[Gauge]

    @property
    def channels(self) -> list[str]:
        return self.layout.names

    @property
    def fs(self) -> float:
        return self.layout.fs

    @property
    def live(self) -> np.ndarray:
        return self.joined([gauge.live for gauge in self.gauges])

    def joined(self, by_line: Sequence[np.ndarray]) -> np.ndarray:
        """Values [..., sensor] of each line, as [..., channel]."""
        return np.concatenate(by_line, axis=-1)[..., self._places]

    @cached_property
    def _places(self) -> np.ndarray:
        return np.argsort(np.concatenate([line.columns for line in self.layout.lines]))

    def latest(self, samples: np.ndarray, history: int) -> list[Float[np.ndarray, "1 sensor history"]]:
        """Each line's last history, from SI to standard units."""
        found = [
            gauge.standardised(samples[-history - gauge.memory :, line.columns])[-history:].T[None].astype(np.float32)
            for line, gauge in zip(self.layout.lines, self.gauges, strict=True)
        ]
        if len(samples) < history or not all(np.isfinite(each).all() for each in found):
            cause = f"there are only {len(samples)}" if len(samples) < history else "they hold a gap"
            raise NoHistory(
                f"a forecast starts from the last {history} rows, and {cause}. End on that many whole rows."
            )
        return found

    def shift(self, samples: np.ndarray) -> np.ndarray:
        """How far a whole run's static offsets are from the model's, in SI."""
        pairs = zip(self.layout.lines, self.gauges, strict=True)
        return self.joined([gauge.shift(samples[:, line.columns]) for line, gauge in pairs])

    def check_size(self, run: Measured) -> None:
        """A model gives nonsense for a record in other units."""
        for line, gauge in zip(self.layout.lines, self.gauges, strict=True):
            motion = np.ma.masked_invalid(run.samples[:, line.columns] / gauge.scale)[:, gauge.live]
            size = np.ma.median(motion.std(0)) if motion.count() else 0.0
            if not 1 / MOST_MISMATCH < size < MOST_MISMATCH:
                raise InputError(
                    f"{run.record.source}: its motion is {size:.2g} times that which the model learnt from. "
                    "Check its units, and state them in the header or the site file."
                )

    def facts(self) -> list[str]:
        """How the channels were understood."""
        found = []
        for line, gauge in zip(self.layout.lines, self.gauges, strict=True):
            names = np.array(self.channels)[line.columns]
            ends = (
                f"{line.positions[0]:g} to {line.positions[-1]:g} m" if self.layout.placed else "taken as evenly spaced"
            )
            found.append(
                f"{'Sensors' if line.label == 'all' else line.label + ' sensors'}: {len(names)}, from {names[0]} to "
                f"{names[-1]}, {ends}. Dominant motion: {self.fs / gauge.period:.3g} Hz."
                + (f" Dead and masked: {listing(names[~gauge.live].tolist())}." if not gauge.live.all() else "")
            )
        return found

    def write(self, path: PathLike, kind: str, networks: Any, described: dict[str, Any]) -> None:
        arrays = {"gauges": [gauge._asdict() for gauge in self.gauges], "lines": networks}
        runs.save_weights(Path(path), arrays, {"kind": kind, "layout": self.layout.to_json(), **described})


def load(run: PathLike, kind: str, model: Callable[..., T], line_of: Callable[[Any, dict[str, Any]], Any]) -> T:
    arrays, metadata = runs.load_weights(Path(run))
    if metadata.get("kind") != kind:
        raise InputError(f"{run} holds the weights of the {metadata.get('kind')}. Give a run that trained the {kind}.")
    try:
        gauges = [Gauge(**each | {"period": float(each["period"])}) for each in arrays["gauges"]]
        return model(
            Layout.from_json(metadata["layout"]), gauges, [line_of(each, metadata) for each in arrays["lines"]]
        )
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{run} is damaged ({error!r}). Copy it again, or train again.") from error
