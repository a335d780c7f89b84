"""`python -m experiments.vivformer`: the published studies of the forecaster, and those that were left open."""

from typing import Any

import numpy as np

from vivjax.jobs.finish import Run
from vivjax.jobs.riser import scoring
from vivjax.jobs.riser.forecaster import RiserForecaster
from vivjax.jobs.riser.reading import check_whole
from vivjax.jobs.riser.study import ENSEMBLE, ONE_SEED, Study, Trial, begin
from vivjax.jobs.riser.training import MOST_HISTORY, MOST_HORIZON
from vivjax.report import riser as figures
from vivjax.report.page import Section
from vivjax.report.viv import STANDARD_UNITS
from vivjax.training import runs
from vivjax.viv import evaluation, span

SHOWN_STEPS = 36


def train_vivformer(values: dict[str, Any], progress_bar: bool) -> Run:
    options, history, horizon = values["studies"], values["history"], values["horizon"]
    for name in "rollout", "long_horizon":
        check_whole(f"studies.{name}", options[name], MOST_HORIZON, 0)
    for name in "histories", "sensor_strides":
        for each in options[name]:
            check_whole(f"studies.{name}", each, MOST_HISTORY)
    study = begin(values, progress_bar)
    fitted = study.corpus.forecasters(history, horizon, study.recipe, study.trainer)
    RiserForecaster(study.corpus.layout, study.corpus.gauges, [each.model for each in fitted]).save(
        study.folder / runs.WEIGHTS_FILE
    )
    runs.save_metrics(study.folder / runs.METRICS_FILE, fitted[0].training["former"].history, values["seeds"])
    main = study.trial_of(study.gauge, fitted[0])
    study.score("forecasts", f"{history} steps in, {horizon} out", main)
    for stage, trained in fitted[0].training.items():
        study.curves({"former": "VIVformer", "wake": "wake network"}[stage], trained)
    _one_step(study, main)
    _rollout(study, main, options["rollout"])
    steps = options["long_horizon"]
    if steps and (far := study.trial(f"a horizon of {steps}", study.training, history, steps)):
        study.score("long horizon", f"{steps} steps at once", far)
    for steps in options["histories"]:
        if short := study.trial(f"a history of {steps}", study.training, steps, horizon):
            study.score("shorter history", f"{steps} steps in", short)
    for stride in options["sensor_strides"]:
        _fewer_sensors(study, np.flatnonzero(study.gauge.live)[::stride], history, horizon)
    return study.finish("VIVformer")


def _images(study: Study, title: str, forecast: np.ndarray, target: np.ndarray) -> Any:
    """Both are [time, sensor]."""
    shown = {title: forecast[None], "target": target[None], "error": (forecast - target)[None]}
    return figures.span_time_figure(shown, study.corpus.layout.fs, study.positions_m, centred=False)


def _one_step(study: Study, trial: Trial) -> None:
    model, run = trial.fitted.model, max(study.test, key=len)
    cases = evaluation.cases_of(trial.gauge, [run[: model.history + evaluation.MOST_CASES - 1]], model.history, 1)
    forecast, target = evaluation.forecasts(model, cases.history)[0][..., 0], cases.future[..., 0]
    forecast = np.where(trial.gauge.live, forecast, np.nan)
    drawn = [
        _images(study, "forecast, one step ahead", forecast[:SHOWN_STEPS], target[:SHOWN_STEPS]),
        figures.rms_figure({"target": target[None], "forecast": forecast[None]}, study.positions_m),
    ]
    study.sections.append(Section("One step ahead", [STANDARD_UNITS], drawn))


def _rollout(study: Study, trial: Trial, steps: int) -> None:
    """The first step of each forecast, fed back. The baselines are fed back in the same way."""
    model = trial.fitted.model
    if not 0 < steps <= max(map(len, study.test)) - model.history:
        return
    cases, where = evaluation.cases_of(trial.gauge, study.test, model.history, steps), ("rollout", "one step, fed back")
    cases = cases.every(1 + len(cases.history) // 128)
    for index, seed in enumerate(study.trainer.seeds):
        rolled = evaluation.rolled_out(evaluation.mean_of(model.of_seed(index)), cases.history, steps)
        study.add(*where, scoring.of_forecasts(cases, {ONE_SEED: rolled}), seed)
    methods = {ENSEMBLE: evaluation.mean_of(model)} | {name: each.forecast for name, each in trial.rivals.items()}
    forecasts = {name: evaluation.rolled_out(each, cases.history, steps) for name, each in methods.items()}
    study.add(*where, scoring.of_forecasts(cases, forecasts))
    image = _images(study, "rollout", forecasts[ENSEMBLE][0].T, cases.future[0].T)
    study.sections.append(Section("A rollout", [], [image]))


def _fewer_sensors(study: Study, kept: np.ndarray, history: int, horizon: int) -> None:
    """Score the sensors that are kept, and then the places of those between them that are not."""
    name, gauge = f"{len(kept)} sensors", study.gauge
    if not (trial := study.trial(name, study.training, history, horizon, kept)):
        return
    study.score("fewer sensors", name, trial, kept)
    hidden = [sensor for sensor in range(kept[0], kept[-1]) if gauge.live[sensor] and sensor not in kept]
    if not hidden:
        return
    truth = evaluation.cases_of(gauge, study.test, history, horizon)
    seen, own = truth.history[:, kept] * (gauge.scale[kept] / trial.gauge.scale)[:, None], trial.gauge
    truth, seen = truth._replace(future=truth.future[:, hidden]), seen.astype(np.float32)

    def between(mean: np.ndarray, half_width: np.ndarray) -> list[np.ndarray]:
        parts = [own.at(gauge.positions[sensor], seen, mean, half_width) for sensor in hidden]
        return [np.stack([part[index] for part in parts], 1) / gauge.scale[hidden, None] for index in (0, 1)]

    where, model = ("places with no sensor", f"between {name}"), trial.fitted.model
    for index, seed in enumerate(study.trainer.seeds):
        study.add(
            *where,
            scoring.of_forecast(ONE_SEED, truth, *between(*evaluation.forecasts(model.of_seed(index), seen))),
            seed,
        )
    mean, half_width = evaluation.forecasts(model, seen)
    study.add(*where, scoring.of_forecast(ENSEMBLE, truth, *between(mean, half_width)))
    straight = span.shares(own.positions, gauge.positions[hidden]) @ (mean * own.scale[:, None])
    others = {f"{ENSEMBLE}, straight lines": straight / gauge.scale[hidden, None]}
    others |= {name: between(each.forecast(seen), half_width)[0] for name, each in trial.rivals.items()}
    study.add(*where, scoring.of_forecasts(truth, others))
