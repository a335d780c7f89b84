"""Sweeps of a toy experiment that uses the real training loop, with its checkpoints."""

import pandas as pd
import pytest

from vivjax.cli import main
from vivjax.errors import InputError
from vivjax.jobs import train
from vivjax.jobs.sweep import sweep

CONFIG = """
from vivjax.training.config import base_config

def get_config(variant):
    config = base_config("toy", "toy", variant)
    config.seeds, config.slope, config.note = (0, 1), 1.0, ""
    config.train.update(steps=300, learning_rate=0.1, weight_decay=0.0, checkpoint_every=150)
    return config
"""
TOY = """
import jax, numpy as np, pandas as pd
from vivjax.files import write_table
from vivjax.jobs.train import EXPERIMENTS
from vivjax.training import loop, runs

def toy(values, progress_bar):
    folder, x = runs.start_run(values.pop("workdir"), values), np.linspace(-1, 1, 9, dtype=np.float32)
    trained = loop.train(
        jax.random.normal, lambda w, x, *_: (((w - values["slope"]) * x).var(), {}), x,
        loop.TrainSettings(**values["train"]), values["seeds"], folder / "checkpoints", progress_bar=False,
    )
    die_once()
    write_table(folder / "scores.csv", pd.DataFrame({"seed": trained.seeds, "case": "line", "found": trained.params}))

EXPERIMENTS["toy"] = toy
"""


@pytest.fixture(autouse=True)
def toy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(train.EXPERIMENTS, "toy", None)
    (tmp_path / "toy.py").write_text(CONFIG)
    exec(TOY, {"die_once": lambda: None})


def test_each_combination_runs_once_and_a_failure_stops_no_other(tmp_path, monkeypatch, capsys):
    arguments = ["train", "--config=toy.py", "--sweep", "slope", "2", "-3", "--sweep", "train.batch_size", "0", "8"]
    assert main([*arguments, "--config.seeds=(5,)", "--out", "out"]) == 2
    printed, table = capsys.readouterr(), pd.read_csv("out/sweep.csv")
    assert "Finished 2 of 4 runs" in printed.out and "batch_size = 0" in printed.err.splitlines()[-1]
    assert list(table.seed) == [5, 5] and list(table.found) == pytest.approx([2, -3], abs=0.01)
    assert list(table.slope) == [2, -3]
    assert all((tmp_path / "out" / run / "config.json").exists() for run in table.run)
    monkeypatch.setitem(train.EXPERIMENTS, "toy", lambda *_: 1 / 0)
    again = sweep("toy.py", "out", grid={"slope": [2, -3, 4], "train.batch_size": [8]}, overrides=["--config.seeds=5"])
    assert list(again.scores.found) == list(table.found)
    assert ["ZeroDivisionError" in cause for cause in again.failures.values()] == [True]


def test_values_cannot_leave_the_folder_or_share_one(tmp_path, monkeypatch):
    folders = []
    monkeypatch.setitem(train.EXPERIMENTS, "toy", lambda values, _: folders.append(values["workdir"]) or 1 / 0)
    sweep("toy.py", "out", grid={"note": ["/../../x", "a b", "a_b", "A_B", "<script>"]})
    assert {(tmp_path / each).resolve().parent for each in folders} == {tmp_path / "out"}
    assert len({each.lower() for each in folders}) == 5
    assert "<script>" not in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"grid": {"slop": [1]}}, "no 'slop'"),
        ({"grid": {"slope": []}}, "no list of values"),
        ({"overrides": ["--config.workdir=x"]}, "--out"),
        ({"scheduler": "absent.json"}, "no such scheduler file|not installed"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(tmp_path, options, named):
    with pytest.raises(InputError, match=named):
        sweep("toy.py", "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_cluster_that_loses_a_worker_gives_the_same_table(tmp_path, dask_cluster):
    grid = {"slope": [2, 3]}
    sweep("toy.py", "here", grid=grid)
    dask_cluster.prepare(TOY)
    assert not sweep("toy.py", "there", grid=grid, scheduler=dask_cluster.address).failures
    assert dask_cluster.killed() == 1
    assert (tmp_path / "there/sweep.csv").read_text() == (tmp_path / "here/sweep.csv").read_text()
