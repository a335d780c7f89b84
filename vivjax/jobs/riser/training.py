"""A riser's training runs, line by line, and the models fitted to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vivjax.jobs.riser.reading import Layout
from vivjax.records.table import naming
from vivjax.training.loop import Trained
from vivjax.viv import evaluation, examples, fitting, generator
from vivjax.viv.gauge import Gauge, gauge_of
from vivjax.viv.trainer import Trainer

CYCLES = (4, 3)  # In the default history and horizon,
DEFAULT_STEPS = ((20, 20), (256, 128))  # which lie between these unless the record is short.
MOST_HISTORY, MOST_HORIZON = 512, 256
ROOM = 9  # Default lengths fit so often into a record, so that most of it can be trained on.


@dataclass(frozen=True)
class Corpus:
    layout: Layout
    gauges: Sequence[Gauge]
    runs: list[list[np.ndarray]]  # For each line, in standard units, each about its own offsets.
    source: str

    @classmethod
    def of(
        cls, layout: Layout, samples: Sequence[np.ndarray], source: str, gauges: Sequence[Gauge] | None = None
    ) -> "Corpus":
        """From runs in SI. The gauges are fitted to them unless given."""
        found, runs = [], []
        for index, line in enumerate(layout.lines):
            own = [run[:, line.columns] for run in samples]
            with naming(source if len(layout.lines) == 1 else f"{source}, {line.label}"):
                found.append(gauges[index] if gauges else gauge_of(own, np.array(line.positions)))
            runs.append([found[-1].centred(run) for run in own])
        return cls(layout, found, runs, source)

    def enough(self, history: int, horizon: int) -> bool:
        return all(examples.enough(runs, history, horizon) for runs in self.runs)

    def check_enough(self, history: int, horizon: int) -> None:
        with naming(self.source):
            for runs in self.runs:
                examples.check_enough(runs, history, horizon)

    def like_the_last(self) -> list[bool]:
        """Which runs have the size and the spectrum of the last, as runs at one current do."""
        return [evaluation.same_regime(run, self.runs[0][-1], self.gauges[0].period) for run in self.runs[0]]

    def lengths(self, history: int | None, horizon: int | None) -> tuple[int, int]:
        """Those not given are set in cycles of the slowest line's dominant motion."""
        wanted = np.clip(max(gauge.period for gauge in self.gauges) * np.array(CYCLES), *DEFAULT_STEPS)
        rows = [len(run) for run in self.runs[0]]
        for share in 0.85 ** np.arange(30):
            chosen = history or max(round(share * wanted[0]), 4), horizon or max(round(share * wanted[1]), 1)
            if sum(rows) >= ROOM * sum(chosen) and self.enough(*chosen):
                break
        return chosen

    def forecasters(self, history: int, horizon: int, recipe: fitting.Recipe, trainer: Trainer) -> list[fitting.Fitted]:
        with naming(self.source):
            return [
                fitting.fit(
                    runs, gauge.positions, gauge.live, history, horizon, recipe, trainer.within(f"line_{index}")
                )
                for index, (gauge, runs) in enumerate(zip(self.gauges, self.runs, strict=True))
            ]

    def generators(
        self, fitted: Sequence[fitting.Fitted] | None, recipe: generator.Recipe, trainer: Trainer
    ) -> list[tuple[generator.Generator, Trained]]:
        with naming(self.source):
            return [
                generator.fit(
                    runs, gauge.live, fitted[index] if fitted else None, recipe, trainer.within(f"line_{index}")
                )
                for index, (gauge, runs) in enumerate(zip(self.gauges, self.runs, strict=True))
            ]
