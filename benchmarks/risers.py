"""Forecasts and generated records, on the referee's risers and on measured ones.

    python -m benchmarks.risers --referee DIR --data DIR [--parts risers published field tank generation]

`--referee` holds riser.py, and `--data` holds field_riser and towing_tank. Errors are mean squares over the variance,
at 1, 5 and 20 steps ahead, from 20 steps of history.
"""

import argparse
import runpy
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import vivjax
from vivjax.jobs.riser import scoring
from vivjax.jobs.riser.forecast import Forecast
from vivjax.jobs.riser.generate import standard_records
from vivjax.jobs.riser.output import seeds_from
from vivjax.viv import evaluation, fitting, physics
from vivjax.viv.gauge import gauge_of
from vivjax.viv.trainer import Trainer

STEPS = np.array([1, 5, 20])
SEEDS, CONTINUED_STEPS, CONTINUED_ORIGINS = 5, 200, 8
Row = dict[str, Any]


class Inputs:
    def __init__(self, referee: Path, data: Path, risers: list[int], published_seeds: int) -> None:
        self.published_seeds = published_seeds
        self.referee, self.data, self.risers = runpy.run_path(str(referee / "riser.py")), data, risers
        self.split = cache(self._split)

    def _split(self, name: int | str) -> list[np.ndarray]:
        """The first four fifths and the last, of the field riser or of a referee's seed."""
        if name == "field":
            return np.split(np.loadtxt(self.data / "field_riser/xCF.csv", delimiter=","), [646])
        return np.split(self.referee["simulate"](name, 9000).round(5), [7200])


def _row(name: int | str, method: str, errors: Any, **more: float) -> Row:
    return {"input": name, "method": method} | {f"step_{s}": e for s, e in zip(STEPS, errors, strict=True)} | more


def _of(result: Forecast, method: str = scoring.OURS) -> pd.DataFrame:
    return result.scores[result.scores.method == method].set_index("step")


def _scored(inputs: Inputs, name: int | str, seeds: int) -> Iterator[Row]:
    train, test = inputs.split(name)
    for seed in range(seeds):
        result = vivjax.forecast(train, test=test, fs=1.0, history=20, horizon=20, seed=seed)
        assert result.backtest is not None
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder, "backtest.npz"), **result.backtest._asdict())
            refereed = inputs.referee["score"](train, test, Path(folder, "backtest.npz"))
        coverage = _of(result).coverage
        yield _row(name, "vivjax", refereed["backtest"], least_coverage=coverage.min(), most_coverage=coverage.max())
    yield from (_row(name, f"referee's {method}", refereed[method]) for method in ("var", "stencil"))
    yield from (_row(name, each, _of(result, each).error[STEPS]) for each in result.scores.method.unique()[1:])
    cases, model = evaluation.cases_of(result.model.gauges[0], [test], 20, 20), result.model.lines[0]
    yield from _members(name, "vivjax, one seed", cases, model)


def _members(name: int | str, method: str, cases: evaluation.Cases, model: Any) -> Iterator[Row]:
    for index in range(len(jax.tree.leaves(model.arrays["members"])[0])):
        yield _row(name, method, cases.errors(evaluation.forecasts(model.of_seed(index), cases.history)[0])[STEPS - 1])


def risers(inputs: Inputs) -> Iterator[Row]:
    for name in inputs.risers:
        yield from _scored(inputs, name, 1)


def field(inputs: Inputs) -> Iterator[Row]:
    yield from _scored(inputs, "field", SEEDS)


def published(inputs: Inputs) -> Iterator[Row]:
    """The published transformer, with its last layer giving all 20 steps."""
    names: list[int | str] = [*inputs.risers, "field"]
    for name in names:
        train, test = inputs.split(name)
        gauge = gauge_of([train], np.arange(train.shape[1], dtype=float))
        recipe, trainer = fitting.PUBLISHED_RECIPE, Trainer(range(inputs.published_seeds))
        model = fitting.fit([gauge.centred(train)], gauge.positions, gauge.live, 20, 20, recipe, trainer).model
        yield from _members(name, "published transformer", evaluation.cases_of(gauge, [test], 20, 20), model)


def tank(inputs: Inputs) -> Iterator[Row]:
    """One step ahead on the last 15 rows of one window, in diameters squared, trained on the other four."""
    names = "real_a", "real_b", "real_c", "synthtrained_target", "onestep_target"
    *train, test = (np.loadtxt(inputs.data / f"towing_tank/{name}.csv", delimiter=",") for name in names)
    for seed in range(SEEDS):
        scores = vivjax.forecast(train, test=test, fs=120.0, history=20, horizon=1, seed=seed).scores
        for each in scores.itertuples():
            yield {"input": "tank", "method": each.method, "mse_d2": each.error * test.var(axis=0).mean()}


def generation(inputs: Inputs) -> Iterator[Row]:
    for name in inputs.risers[0], "field":
        train, test = inputs.split(name)
        model = vivjax.generate(train, fs=1.0, count=1).model
        if len(test) > 4 * CONTINUED_STEPS:
            yield from _continued(name, model, test)
        gauge, real = model.gauges[0], _errors([train], test, 0)
        for seed in range(SEEDS):
            records = model.drawn(16, 1024, seed)
            ready = [gauge.centred(train)], [gauge.centred(test)]
            likeness = evaluation.likeness(standard_records(gauge, records), *ready, gauge, 36)
            yield {"input": name, "method": "generated"} | likeness
            yield _row(name, "trained on generated over on real", _errors(list(records), test, seed) / real)


def _errors(runs: list[np.ndarray], test: np.ndarray, seed: int) -> np.ndarray:
    gauge, trainer = gauge_of(runs, np.arange(test.shape[1], dtype=float)), Trainer(seeds_from(seed))
    fitted = fitting.fit([*map(gauge.centred, runs)], gauge.positions, gauge.live, 20, 20, fitting.Recipe(), trainer)
    cases = evaluation.cases_of(gauge, [test], 20, 20)
    return cases.errors(evaluation.forecasts(fitted.model, cases.history)[0])[STEPS - 1]


def _continued(name: int | str, model: Any, test: np.ndarray) -> Iterator[Row]:
    """Against the real continuations of the same origins."""
    origins = np.linspace(model.lines[0].ahead.history, len(test) - CONTINUED_STEPS, CONTINUED_ORIGINS).astype(int)
    real = np.stack([test[origin : origin + CONTINUED_STEPS] for origin in origins])
    for seed in range(SEEDS):
        parts = [model.drawn(16, CONTINUED_STEPS, 100 * seed + index, test[:at]) for index, at in enumerate(origins)]
        drawn = np.concatenate(parts)
        error = 100 * abs(physics.rms_along_span(drawn) / physics.rms_along_span(real) - 1)
        measures = {"rms_pct": error.mean(), "worst_rms_pct": error.max(), "peak": abs(drawn).max() / abs(real).max()}
        yield {"input": name, "method": "continuations"} | measures


PARTS: dict[str, Callable[[Inputs], Iterator[Row]]] = {
    each.__name__: each for each in (risers, published, field, tank, generation)
}


def _logged(row: Row) -> Row:
    print(row, file=sys.stderr)
    return row


def _spread(values: pd.Series) -> str:
    return "" if values.isna().all() else f"{values.mean():.4g}" + f" ± {values.std():.1g}" * (values.nunique() > 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--referee", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--risers", type=int, nargs="+", default=range(100, 105), help="the referee's seeds")
    parser.add_argument("--published-seeds", type=int, default=SEEDS, help="each takes a minute for each riser")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    inputs = Inputs(options.referee, options.data, options.risers, options.published_seeds)
    for part in options.parts:
        table = pd.DataFrame(map(_logged, PARTS[part](inputs))).groupby(["input", "method"], sort=False).agg(_spread)
        print(part, table.to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
