"""`vivjax generate`: learn a riser's motion from its records, or load a model, and make new records like them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.files import check_folder, claim_folder, write_table
from vivjax.jobs.riser import output
from vivjax.jobs.riser.generator import RiserGenerator, load_generator
from vivjax.jobs.riser.model import PathLike, RiserModel
from vivjax.jobs.riser.reading import Measured, SiteSource, Source, as_list, check_whole, read_runs, source_of
from vivjax.jobs.riser.training import Corpus
from vivjax.records.table import listing, naming
from vivjax.report import viv as report
from vivjax.report.page import Section
from vivjax.training.runs import WEIGHTS_FILE
from vivjax.viv import evaluation, fitting, generator
from vivjax.viv.gauge import Gauge
from vivjax.viv.trainer import Trainer

COMMAND = "generate"
OUTPUTS = ("generated.npz", "likeness.csv", "report.html")
DEFAULT_CYCLES, DEFAULT_LENGTH = 100, (1024, 8192)
MOST_VALUES, MOST_LENGTH = 10**8, 10**6
COMPARED_CYCLES = 7  # In a window that is sought in the training record.


@dataclass(frozen=True)
class Generated:
    records: np.ndarray  # [count, length, channel], in the units and column order of the last record given.
    fs: float
    channels: list[str]
    likeness: pd.DataFrame  # likeness.csv
    model: RiserGenerator
    facts: list[str]

    def summary(self) -> str:
        return "\n".join([*self.facts, *([] if self.likeness.empty else [output.printed(self.likeness)])])


def generate(
    records: Source | Sequence[Source],
    out: PathLike | None = None,
    *,
    site: SiteSource = None,
    fs: float | None = None,
    count: int = generator.RECORDS_AT_ONCE,
    length: int | None = None,
    model: PathLike | RiserGenerator | None = None,
    continued: bool = False,
    seed: int = 0,
    variable: str | None = None,
    progress_bar: bool = False,
) -> Generated:
    """Make `count` records of `length` steps; with `out`, also write them, the model and a report there.

    With `continued`, each is a way in which the last record might go on.
    """
    check_whole("count", count, MOST_VALUES)
    check_whole("length", length, MOST_LENGTH)
    check_whole("seed", seed, output.MOST_SEED, 0)
    inputs, names = [*as_list(records), site, model], [*OUTPUTS, *[WEIGHTS_FILE][: model is None]]
    if out is not None:
        check_folder(out, COMMAND, names, inputs)
    loaded = model if model is None or isinstance(model, RiserGenerator) else load_generator(model)
    layout, runs = read_runs(records, site, fs, variable, loaded.layout if loaded else None)
    corpus = Corpus.of(layout, [run.samples for run in runs], source_of(runs), loaded.gauges if loaded else None)
    like = corpus.like_the_last() if loaded is None else [True] * len(runs)
    others = [run.record.source for run, same in zip(runs, like, strict=True) if not same]
    if others:  # One model would blur the currents, or keep to one of them.
        runs = list(itertools.compress(runs, like))
        corpus = Corpus.of(layout, [run.samples for run in runs], source_of(runs))
    usual = np.clip(round(DEFAULT_CYCLES * max(gauge.period for gauge in corpus.gauges)), *DEFAULT_LENGTH)
    length, last = length or (loaded and loaded.window) or int(usual), runs[-1]
    if max(count, generator.RECORDS_AT_ONCE) * length * len(layout.channels) > MOST_VALUES:
        raise InputError(
            f"{count} records of {length} steps and {len(layout.channels)} channels are over the limit of "
            f"{MOST_VALUES:,} samples, in which fewer than {generator.RECORDS_AT_ONCE} count as that many. "
            "Ask for less, or run again with --model and other seeds."
        )
    RiserModel(layout, corpus.gauges).check_size(last)
    trained = loaded or _trained(
        corpus, last if continued else None, Trainer(output.seeds_from(seed), None, progress_bar)
    )
    shift = trained.shift(last.samples)
    with naming(last.record.source):
        drawn = trained.drawn(count, length, seed, last.samples - shift if continued else None)
    standard = [
        standard_records(gauge, drawn[..., line.columns])
        for line, gauge in zip(layout.lines, corpus.gauges, strict=True)
    ]
    facts = [*output.read_facts(trained, runs, loaded is not None), f"Generated {count} records of {length} steps."]
    if others:
        facts.append(
            f"They are like the last run. Generate the others apart, as they differ from it: {listing(others)}."
        )
    result = Generated(
        last.as_in_record(drawn + shift), layout.fs, last.names, _likeness(corpus, standard), trained, facts
    )
    if out is not None:
        _write(result, corpus, standard, claim_folder(out, COMMAND, names, inputs), loaded is None)
    return result


def _trained(corpus: Corpus, to_continue: Measured | None, trainer: Trainer) -> RiserGenerator:
    history, horizon = corpus.lengths(None, None)
    if to_continue is not None:
        with naming(to_continue.record.source):
            RiserModel(corpus.layout, corpus.gauges).latest(to_continue.samples, history)
    fitted = corpus.forecasters(history, horizon, fitting.Recipe(), trainer)
    lines = corpus.generators(fitted, generator.Recipe(), trainer)
    return RiserGenerator(corpus.layout, corpus.gauges, [line for line, _ in lines])


def standard_records(gauge: Gauge, records: np.ndarray) -> np.ndarray:
    """As many of the records as are needed to judge them, in standard units."""
    part = records[: 1 + evaluation.MOST_VALUES // records[0].size]
    return np.where(gauge.live, (part - gauge.offset) / gauge.scale, np.nan)


def _likeness(corpus: Corpus, standard: Sequence[np.ndarray]) -> pd.DataFrame:
    """Empty where the records are too short to have a spectrum."""
    rows = [
        {"line": line.label} | evaluation.likeness(records, runs, None, gauge, round(COMPARED_CYCLES * gauge.period))
        for line, gauge, runs, records in zip(corpus.layout.lines, corpus.gauges, corpus.runs, standard, strict=True)
        if min(records.shape[1], max(map(len, runs))) >= 2 * gauge.period + 4
    ]
    return pd.DataFrame(rows, columns=None if rows else ["line"])


def _write(result: Generated, corpus: Corpus, standard: Sequence[np.ndarray], folder: Path, trained: bool) -> None:
    if trained:
        result.model.save(folder / WEIGHTS_FILE)
    output.write_arrays(
        folder / "generated.npz", {"records": result.records, "fs": result.fs, "channels": result.channels}
    )
    write_table(folder / "likeness.csv", result.likeness)
    sections = [Section("", result.facts), Section("Beside the real records", report.LIKENESS, [], result.likeness)]
    for line, gauge, runs, records in zip(corpus.layout.lines, corpus.gauges, corpus.runs, standard, strict=True):
        made, real = evaluation.alike(records, [np.where(gauge.live, run, np.nan) for run in runs])
        positions = gauge.positions if corpus.layout.placed else None
        figures = report.comparison_figures({"real": real, "generated": made}, result.fs, positions, gauge.period)
        sections.append(Section(f"Motion: {line.label}", [report.STANDARD_UNITS], figures))
    output.write_report(folder, "Generated records", sections)
