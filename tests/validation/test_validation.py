"""The validation job: its corpora, its check for shared sources, and the whole of it on the smoke variant."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax.jobs.validation import folds, known
from vivjax.jobs.validation.corpus import load_corpus, recut
from vivjax.modal.metrics import ModeSet
from vivjax.training.config import load_config


def config_of(*overrides, variant="smoke"):
    return load_config(f"validation:{variant}", [f"--config.{each}" for each in overrides])


def corpus_of(*overrides):
    return load_corpus(config_of(*overrides).data.to_dict())


def test_the_launcher_reports_all_five_directions(towers, tmp_path, monkeypatch, capsys):
    options = "--config=validation:smoke", f"--config.workdir={tmp_path}", f"--config.openfast.path={towers}"
    monkeypatch.setattr(sys, "argv", ["validation", *options])
    monkeypatch.setattr("vivjax.cli._configure_process", lambda: None)
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(Path(__file__).parents[2] / "experiments/validation.py"), run_name="__main__")
    assert stopped.value.code == 0
    assert "SIMULATED" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(f"<h2>{number}. " in page for number in range(1, 6))

    table = {path.stem: pd.read_csv(path) for path in tmp_path.glob("*.csv")}
    assert set(table["scores"].method) == {"default, refined", "ssi-cov", "ssi-data", "fdd", known.BOUND}
    assert table["openfast"].found_pct.min() > 80
    np.testing.assert_allclose(table["families"].family_hz, [0.32, 1.72, 2.13, 2.48], rtol=0.04)
    assert set(table["audit"].changed) == {"nothing", "thresholds", "preprocessing", "boundaries"}
    assert table["shapes"].median_mac.min() > 0.98
    served = table["allocation"].set_index("method").worst_family_pct
    assert served["baseline, network"] < served["default, refined"]
    assert set(table["persistence"].across) == {"windows", "seeds and architectures", "preprocessing"}


def test_no_network_trains_on_the_date_that_it_is_scored_on(monkeypatch, tmp_path):
    def train(init, loss, data, settings, seeds, checkpoints, split, progress_bar):
        """A run's "weights" say which windows it was given."""
        return folds.loop.Trained(np.array(split.train), {}, seeds)

    monkeypatch.setattr(folds.loop, "train", train)
    corpus, recipe = (
        corpus_of("data.dates=3", "data.windows=2"),
        folds.Recipe.of(config_of().networks.baseline.to_dict()),
    )
    for method in folds.train_folds(recipe, corpus, None, (0, 1), tmp_path, False).values():
        for date, analysis in method.analyses.items():
            assert set(corpus.dates[analysis.model.params]) == set(corpus.dates) - {date}


def test_slots_move_to_the_families_of_another_structure():
    recipes = [folds.Recipe.of(config_of(variant="baseline").networks.baseline.to_dict())]
    assert folds.slot_bands(recipes, np.array([0.32, 2.1])) == (recipes[0].architecture.slot_bands_hz, True)
    bands, as_given = folds.slot_bands(recipes, np.array([6.0, 12.0, 20.0]))
    assert not as_given
    np.testing.assert_allclose(bands, [(5, 7.2), (5, 7.2), (10, 24), (10, 24)])


def test_dated_records_give_a_fold_a_date_and_are_recut_only_where_unbroken(tmp_path):
    rng, written = np.random.default_rng(0), []
    for index, start in enumerate(["03-01 00:00", "03-01 00:01", "03-01 05:00", "03-02 00:00", "03-03 00:00"]):
        written.append(rng.standard_normal(1200))
        time = pd.date_range(f"2026-{start}", periods=1200, freq="50ms")
        pd.DataFrame({"time": time, "x": written[-1]}).to_csv(tmp_path / f"{index}.csv", index=False)
    corpus = corpus_of(f"data.path={tmp_path}", "data.window_s=60")
    assert list(corpus.dates) == 3 * ["2026-03-01"] + ["2026-03-02"]
    (shifted,) = recut(corpus.windows, 1, 0.5)
    np.testing.assert_allclose(shifted.window.samples[:, 0], np.r_[written[0][600:], written[1][:600]], rtol=1e-6)


def test_undated_records_are_split_into_parts_and_the_report_says_so(towers):
    corpus = corpus_of(f"data.path={towers}")
    assert list(corpus.dates) == 3 * ["part 1"] + 3 * ["part 2"]
    assert "weaker test" in corpus.facts[1]
    assert not list(recut(corpus.windows, 1, 0.5))


def test_runs_that_share_samples_or_a_wind_seed_with_training_are_not_scored(towers, tmp_path):
    runs, training = shutil.copytree(towers, tmp_path / "runs"), tmp_path / "training"
    training.mkdir()
    names = [f"record_{index:04d}.csv" for index in range(6)]
    pd.DataFrame({"source": names, "seed": range(6)}).to_csv(runs / "cases.csv", index=False)
    pd.DataFrame({"source": ["a.npz", "b.npz"], "seed": [70, 4]}).to_csv(training / "cases.csv", index=False)
    cases = known.read_openfast(str(runs))
    for name, samples in (
        ("a", 1000 * cases[1].pending.window.samples),
        ("b", np.random.default_rng(0).random((12000, 8))),
    ):
        np.savez(training / name, rotating=samples, standstill=samples, rpm=np.full(12000, 12.0), fs=20)
    (training / "notes.csv").write_text("no record")
    kept, facts = known.unshared(cases, [str(training)], [cases[5].pending])
    assert [Path(each.pending.window.source).name for each in kept] == [names[0], names[2], names[3]]
    assert "3 OpenFAST runs SHARE A SOURCE" in facts[0]
    assert "NOT COMPARED: 1 " in facts[1]


def test_a_listed_blade_mode_is_neither_sought_nor_false():
    truth = ModeSet(np.array([0.3, 1.0, 1.7]), np.full(3, 0.01), np.array([[1, 0.5], [0, 0], [0, 0]]))
    found = ModeSet(np.array([0.303, 1.01, 2.5]), np.full(3, 0.01), np.array([[1, 0.5]] * 3))
    (row,) = known.scores([known.Case(None, truth, np.array(["FA1", "other", "other"]))], {"any": lambda _: [found]})
    assert (row["found_pct"], row["frequency_error_pct"], row["false_per_window"]) == pytest.approx((100, 1, 1))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.path=nowhere", "nowhere: no such file"),
        ("data.path={towers}/record_0000.csv", "4 or more usable windows and found 1"),
        ("data.path={noise}", "no frequency that recurs"),
        ("data.dates=1", "2 or more"),
        ("method=fdd", "refined, network"),
        ("openfast.path=nowhere", "cannot read the references"),
    ],
)
def test_bad_input_is_named_and_leaves_no_folder(towers, tmp_path, override, message):
    noise = tmp_path / "noise.csv"
    samples = np.random.default_rng(0).standard_normal(4800)
    pd.DataFrame({"time": np.arange(4800) / 2, "x": samples, "rpm": 0}).to_csv(noise, index=False)
    with pytest.raises(vivjax.InputError, match=message):
        vivjax.train(config_of(override.format(towers=towers, noise=noise), f"workdir={tmp_path / 'run'}"))
    assert not (tmp_path / "run").exists()
