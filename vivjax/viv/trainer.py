"""Running the training loop on folds, and evaluating in pieces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from vivjax.training import loop
from vivjax.viv.examples import FOLDS, Fold

CHUNK = 128  # Examples evaluated at once.


@dataclass(frozen=True)
class Trainer:
    """With which seeds, where and how visibly training runs."""

    seeds: Sequence[int] = tuple(range(FOLDS))
    checkpoints: Path | None = None
    progress_bar: bool = False
    curves: bool = False  # Whether to follow the validation loss.

    def within(self, name: str) -> "Trainer":
        return replace(self, checkpoints=self.checkpoints and self.checkpoints / name)

    def train(
        self,
        init: loop.Init,
        loss: loop.Loss,
        data: Any,
        settings: loop.TrainSettings,
        folds: Sequence[Fold],
        schedule: loop.Schedule | None = None,
    ) -> loop.Trained:
        """Each seed has its own fold."""
        split = loop.Split([fold.train for fold in folds], [fold.held for fold in folds] if self.curves else None)
        options: dict[str, Any] = {"split": split, "schedule": schedule, "progress_bar": self.progress_bar}
        return loop.train(init, loss, data, settings, self.seeds, self.checkpoints, **options)


def in_chunks(function: Callable[[Any], Any], data: np.ndarray, size: int = CHUNK) -> Any:
    """Map over the first axis in pieces of one size, which need one compilation and little memory."""
    size = 1 if len(data) == 1 else size
    pieces = [
        jax.device_get(function(data[np.arange(first, first + size).clip(max=len(data) - 1)]))
        for first in range(0, len(data), size)
    ]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(data)], *pieces)
