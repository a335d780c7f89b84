"""A forecaster's errors beside those of the baselines, as rows of a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from vivjax.viv import baselines, evaluation
from vivjax.viv.evaluation import Cases
from vivjax.viv.fitting import Fitted
from vivjax.viv.forecaster import Forecaster

OURS = "VIVformer"
SHOWN_STEPS = (1, 5, 20, 50, 100)
Row = dict[str, Any]


def of_forecast(method: str, cases: Cases, mean: np.ndarray, half_width: np.ndarray | None = None) -> list[Row]:
    errors = cases.errors(mean)
    covered = errors * np.nan if half_width is None else cases.coverage(mean, half_width)
    pairs = enumerate(zip(errors, covered, strict=True), 1)
    return [{"method": method, "step": step, "error": error, "coverage": share} for step, (error, share) in pairs]


def of_forecasts(cases: Cases, forecasts: Mapping[str, np.ndarray]) -> list[Row]:
    return [row for method, mean in forecasts.items() for row in of_forecast(method, cases, mean)]


def of_model(cases: Cases, model: Forecaster, method: str = OURS) -> list[Row]:
    horizon = cases.future.shape[-1]
    return of_forecast(method, cases, *(each[..., :horizon] for each in evaluation.forecasts(model, cases.history)))


def of_baselines(cases: Cases, rivals: Mapping[str, baselines.Baseline]) -> list[Row]:
    return of_forecasts(cases, {name: each.forecast(cases.history) for name, each in rivals.items()})


def of_validation(fitted: Fitted, rivals: Mapping[str, baselines.Baseline], live: np.ndarray) -> list[Row]:
    """On the last fifth of the training record, from the fits that left it out."""
    held = fitted.examples.folds[0].held
    future = np.where(live[:, None], fitted.examples.future[held], np.nan)
    cases = Cases(fitted.examples.history[held], future, float(future[:, live].var(axis=(0, 2)).mean()))
    return of_forecasts(cases, {OURS: fitted.held_out[held]} | {name: each.validation for name, each in rivals.items()})


def by_method(scores: pd.DataFrame, cases: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each case and method: the error at a few steps, and the range of the coverage over all."""
    last, keys = scores.step.max(), [*cases, "method"]
    steps = sorted({step for step in SHOWN_STEPS if step < last} | {last})
    groups = scores.groupby(keys, sort=False, dropna=False)
    columns = {
        f"step_{step}": scores.error.where(scores.step == step).groupby(groups.ngroup()).first() for step in steps
    }
    table = groups.coverage.agg(least_coverage="min", most_coverage="max").reset_index()
    table = pd.concat([table[keys], pd.DataFrame(columns), table.drop(columns=keys)], axis=1)
    return table.dropna(axis=1, how="all")
