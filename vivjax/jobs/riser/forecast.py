"""`vivjax forecast`: train on a riser's records, or load a model, and forecast what follows them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.files import check_folder, claim_folder, write_table
from vivjax.jobs.riser import output, scoring
from vivjax.jobs.riser.forecaster import RiserForecaster, load_forecaster
from vivjax.jobs.riser.model import PathLike, RiserModel
from vivjax.jobs.riser.reading import (
    Measured,
    SiteSource,
    Source,
    as_list,
    check_whole,
    read_runs,
    seen_before,
    source_of,
)
from vivjax.jobs.riser.training import MOST_HISTORY, MOST_HORIZON, Corpus
from vivjax.records.table import naming
from vivjax.records.windowing import time_label
from vivjax.report import viv as report
from vivjax.training.runs import WEIGHTS_FILE
from vivjax.viv import baselines, evaluation, examples, fitting
from vivjax.viv.forecaster import shift_of
from vivjax.viv.trainer import Trainer

COMMAND = "forecast"
OUTPUTS = ("forecast.csv", "scores.csv", "backtest.npz", "report.html")
MOST_PLACES, MOST_BACKTEST_VALUES, ORIGINS_AT_ONCE = 1000, 10**8, 1024


class Backtest(NamedTuple):
    """In the test record's units and column order. Each forecast is made from the rows before its origin."""

    origin: np.ndarray
    prediction: np.ndarray  # [origin, horizon, channel]
    half_width: np.ndarray  # Of the 90% interval.
    channels: np.ndarray


@dataclass(frozen=True)
class Forecast:
    table: pd.DataFrame  # forecast.csv
    scores: pd.DataFrame  # scores.csv
    backtest: Backtest | None
    model: RiserForecaster
    facts: list[str]

    def summary(self) -> str:
        table = [] if self.scores.empty else [output.printed(scoring.by_method(self.scores, ["line"]))]
        return "\n".join([*self.facts, *table])


def forecast(
    records: Source | Sequence[Source],
    out: PathLike | None = None,
    *,
    site: SiteSource = None,
    fs: float | None = None,
    history: int | None = None,
    horizon: int | None = None,
    at: Sequence[float] | None = None,
    test: Source | None = None,
    model: PathLike | RiserForecaster | None = None,
    seed: int = 0,
    variable: str | None = None,
    progress_bar: bool = False,
) -> Forecast:
    """Forecast the `horizon` steps after each record; with `out`, also write the tables, model and report there.

    `at` adds places with no sensor. `test` is a record to forecast from every origin, and is never trained on.
    """
    at = [] if at is None else np.ravel(at).tolist()
    check_whole("history", history, MOST_HISTORY)
    check_whole("horizon", horizon, MOST_HORIZON)
    check_whole("seed", seed, output.MOST_SEED, 0)
    inputs, names = [*as_list(records), test, site, model], [*OUTPUTS, *[WEIGHTS_FILE][: model is None]]
    if out is not None:
        check_folder(out, COMMAND, names, inputs)
    loaded = model if model is None or isinstance(model, RiserForecaster) else load_forecaster(model)
    layout, runs = read_runs(records, site, fs, variable, loaded.layout if loaded else None)
    tested, *more = [None] if test is None else read_runs([test], site, fs, variable, layout)[1]
    if more:
        raise InputError(f"{test}: it names {len(more) + 1} records. Give --test one.")
    corpus = Corpus.of(layout, [run.samples for run in runs], source_of(runs), loaded.gauges if loaded else None)
    history, horizon = _fitting_lengths(loaded, history, horizon) if loaded else corpus.lengths(history, horizon)
    gauged = RiserModel(layout, corpus.gauges)
    if loaded is None:
        corpus.check_enough(history, horizon)
    ready, notes = _ready(gauged, runs, history)
    _check_places(gauged, at)
    if tested is not None:
        _check_test(gauged, tested, history, horizon)
        notes += seen_before([run.samples for run in runs], [tested.samples], history) if loaded is None else []
    trainer = Trainer(output.seeds_from(seed), progress_bar=progress_bar)
    fitted = None if loaded else corpus.forecasters(history, horizon, fitting.Recipe(), trainer)
    trained = loaded or RiserForecaster(layout, corpus.gauges, [each.model for each in fitted or ()])
    table = pd.concat([part for run in ready for part in _table(trained, run, horizon, at)], ignore_index=True)
    scores = _scores(trained, corpus, fitted, tested, horizon)
    backtest = None if tested is None else _backtest(trained, tested, horizon)
    result = Forecast(table, scores, backtest, trained, _facts(trained, runs, tested, horizon, fitted is None, notes))
    if out is not None:
        _write(result, ready[-1], claim_folder(out, COMMAND, names, inputs), fitted is not None)
    return result


def _fitting_lengths(model: RiserForecaster, history: int | None, horizon: int | None) -> tuple[int, int]:
    if history not in (None, model.history) or (horizon or 0) > model.horizon:
        raise InputError(
            f"The model takes a history of {model.history} steps and forecasts up to {model.horizon}. "
            "Leave out --history and --horizon, or train a new one by leaving out --model."
        )
    return model.history, horizon or model.horizon


def _ready(model: RiserModel, runs: Sequence[Measured], history: int) -> tuple[list[Measured], list[str]]:
    """The runs that a forecast can follow, and why the others get none."""
    ready, errors = [], []
    for run in runs:
        try:
            with naming(run.record.source):
                model.latest(run.samples, history)
            model.check_size(run)
            ready.append(run)
        except InputError as error:
            errors.append(error)
    if not ready:
        raise errors[0]
    return ready, [f"No forecast follows {error}" for error in errors]


def _check_test(model: RiserModel, test: Measured, history: int, horizon: int) -> None:
    if resampled := [note for note in test.record.notes if "resampled" in note]:
        raise InputError(
            f"{test.record.source}: {resampled[0]}, which mixes later rows into earlier ones. "
            "Give a test record whose channels share their instants."
        )
    count = len(_origins(model, test, history, horizon)[0])
    if not 0 < count * horizon * len(model.channels) <= MOST_BACKTEST_VALUES:
        most = MOST_BACKTEST_VALUES // (horizon * len(model.channels))
        raise InputError(
            f"{test.record.source}: it has {count:,} origins with a history of {history} steps and a horizon of "
            f"{horizon}. Give a test record of {history + horizon} to {most:,} rows."
        )
    model.check_size(test)


def _check_places(model: RiserModel, at: Sequence[float]) -> None:
    if len(at) > MOST_PLACES:
        raise InputError(f"--at has {len(at)} places, and the limit is {MOST_PLACES}. Give fewer.")
    for line, gauge in zip(model.layout.lines, model.gauges, strict=True):
        low, high = gauge.positions[gauge.live][[0, -1]]
        for place in at:
            if not low <= place <= high:
                unit = (
                    "m" if model.layout.placed else "(sensors' numbers; give position_m in a site file to use metres)"
                )
                raise InputError(
                    f"--at {place:g} is not between live sensors ({line.label}). Use {low:g} to {high:g} {unit}."
                )


def _table(model: RiserForecaster, run: Measured, horizon: int, at: Sequence[float]) -> Iterator[pd.DataFrame]:
    histories = model.latest(run.samples, model.history)
    ahead = [(mean[..., :horizon], width[..., :horizon]) for mean, width in model.ahead_of(histories)]
    mean, half_width = (run.as_in_record(each[0]) for each in model.restored(ahead))
    steps = np.arange(1, horizon + 1)
    times = [time_label(run.record.time_of(len(run.samples) - 1 + step)) for step in steps.tolist()]

    def rows(channel: str, position: float, mean: np.ndarray, half_width: np.ndarray) -> pd.DataFrame:
        columns = {"source": run.record.source, "channel": channel, "position": position, "step": steps, "time": times}
        return pd.DataFrame(columns | {"forecast": mean, "low": mean - abs(half_width), "high": mean + abs(half_width)})

    positions = model.joined([gauge.positions for gauge in model.gauges])[run.columns]
    for column, name in enumerate(run.names):
        yield rows(name, positions[column], mean[:, column], half_width[:, column])
    for line, gauge, own, history, (mean, half_width) in zip(
        model.layout.lines, model.gauges, model.lines, histories, ahead, strict=True
    ):
        shift, factors = shift_of(own.arrays, history), run.factors[np.argsort(run.columns)][line.columns]
        factors = factors if (factors < 0).all() else abs(factors)
        for place in at:
            value, width = gauge.at(place, history - shift, mean - shift, half_width)
            value += np.interp(place, gauge.positions[gauge.live], gauge.restored(shift[0, :, 0])[gauge.live])
            factor = factors[gauge.nearest(place)]
            name = f"{line.label} at {'' if model.layout.placed else 'sensor '}{place:g}".removeprefix("all ")
            yield rows(name, place, value[0] / factor, width[0] / factor)


def _origins(model: RiserModel, test: Measured, history: int, horizon: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """The origins whose history has no gap, and each line in standard units."""
    pairs = zip(model.layout.lines, model.gauges, strict=True)
    lines = [gauge.standardised(test.samples[:, line.columns]) for line, gauge in pairs]
    return history + examples.starts([np.hstack(lines)[:-horizon]], history), lines


def _backtest(model: RiserForecaster, test: Measured, horizon: int) -> Backtest:
    origin, lines = _origins(model, test, model.history, horizon)
    shape = len(origin), horizon, len(model.channels)
    prediction, half_width = np.empty(shape), np.empty(shape, np.float32)
    for first in range(0, len(origin), ORIGINS_AT_ONCE):
        rows = slice(first, first + ORIGINS_AT_ONCE)
        steps = origin[rows, None] + np.arange(-model.history, 0)
        ahead = [
            evaluation.forecasts(line, each[steps].swapaxes(1, 2).astype(np.float32))
            for line, each in zip(model.lines, lines, strict=True)
        ]
        mean, width = (test.as_in_record(each[:, :horizon]) for each in model.restored(ahead))
        prediction[rows], half_width[rows] = mean, abs(width)
    return Backtest(origin, prediction, half_width, np.array(test.names))


def _scores(
    model: RiserForecaster, corpus: Corpus, fitted: Sequence[fitting.Fitted] | None, test: Measured | None, horizon: int
) -> pd.DataFrame:
    rows: list[scoring.Row] = []
    for index, (line, gauge) in enumerate(zip(model.layout.lines, model.gauges, strict=True)):
        found: list[scoring.Row] = []
        if fitted and test is None:
            found = scoring.of_validation(fitted[index], baselines.fit(fitted[index].examples, gauge.live), gauge.live)
        elif test is not None:
            cases = evaluation.cases_of(gauge, [test.samples[:, line.columns]], model.history, horizon)
            if len(cases.history):
                found = scoring.of_model(cases, model.lines[index])
            if found and corpus.enough(model.history, horizon):
                cut = examples.cut(corpus.runs[index], model.history, horizon)
                found += scoring.of_baselines(cases, baselines.fit(cut, gauge.live))
        rows += [{"line": line.label} | row for row in found]
    return pd.DataFrame(rows, columns=["line", "method", "step", "error", "coverage"])


def _facts(
    model: RiserForecaster,
    runs: Sequence[Measured],
    test: Measured | None,
    horizon: int,
    loaded: bool,
    notes: list[str],
) -> list[str]:
    facts = [
        *output.read_facts(model, runs, loaded),
        *notes,
        f"A forecast takes {model.history} steps and gives {horizon} ({horizon / model.fs:.3g} s).",
    ]
    if test is not None:
        facts.append(f"Mean square error over variance, on {test.record.source}:")
    elif not loaded:
        facts.append("Mean square error over variance on the last fifth, which tuning saw (--test is stricter):")
    return facts


def _write(result: Forecast, run: Measured, folder: Path, trained: bool) -> None:
    if trained:
        result.model.save(folder / WEIGHTS_FILE)
    write_table(folder / "forecast.csv", result.table)
    write_table(folder / "scores.csv", result.scores)
    if result.backtest is None:
        (folder / "backtest.npz").unlink(missing_ok=True)  # It would be taken for this model's.
    else:
        output.write_arrays(folder / "backtest.npz", result.backtest._asdict())
    recent = pd.DataFrame(run.as_in_record(run.samples[-2 * result.model.history :]), columns=run.names)
    table = None if result.scores.empty else scoring.by_method(result.scores, ["line"])
    latest = result.table[result.table.source == run.record.source]
    sections = report.forecast_sections(result.facts, table, result.scores, recent, latest)
    output.write_report(folder, "Forecast", sections)
