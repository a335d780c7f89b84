"""Training from simulated records is run from the installed wheel, in test_packaging.py."""

import json
from dataclasses import replace

import chex
import jax
import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax.cli import main
from vivjax.jobs import corpus, simulated
from vivjax.jobs.models import load_model
from vivjax.training.config import load_config


def test_no_simulator_truth_reaches_a_training_example(monkeypatch):
    data = load_config("cape_scott:smoke", ["--config.data.windows=2"]).data.to_dict()
    honest, draw, calls = corpus.simulated_corpus(data, load_model(), True, False), simulated.draw, []

    def without_truth(*arguments):
        calls.append(arguments)
        truth = "frequency_hz", "damping_ratio", "shapes", "groups", "snr_db"
        return replace(draw(*arguments), **dict.fromkeys(truth))

    monkeypatch.setattr(simulated, "draw", without_truth)
    chex.assert_trees_all_equal(corpus.simulated_corpus(data, load_model(), True, False), honest)
    assert calls
    assert honest["stand_in"].refined.kept.sum() >= 4  # There were targets for truth to leak into.


def test_held_out_windows_are_not_training_windows():
    data = load_config("cape_scott:smoke").data.to_dict()
    train, again, test = (
        simulated.draw(data, "stand_in", split, 0) for split in (simulated.TRAIN, simulated.TRAIN, simulated.TEST)
    )
    np.testing.assert_array_equal(train.samples, again.samples)
    assert not np.isin(train.frequency_hz, test.frequency_hz).any()


def test_own_records_tune_the_shipped_weights(towers, tmp_path, capsys):
    overrides = {
        "data.path": towers / "record_*.csv",
        "data.site": towers / "site.toml",
        "init": "shipped",
        "seeds": "(7,)",
        "train.learning_rate": 1e-4,
        "workdir": tmp_path,
    }
    assert main(["train", "--config=cape_scott:smoke", *(f"--config.{k}={v}" for k, v in overrides.items())]) == 0
    printed = capsys.readouterr().out
    assert "Trained on 3 of your windows" in printed
    assert "SIMULATED" not in printed
    assert json.loads((tmp_path / "config.json").read_text())["init"] == "shipped"
    moved = jax.tree.map(lambda new, old: np.abs(new - old).max(), load_model(tmp_path).params, load_model().params)
    assert 0 < max(jax.tree.leaves(moved)) < 1e-3  # Five Adam steps of about 1e-4 at most.
    assert pd.read_csv(tmp_path / "scores.csv").set_index("method").found_pct["refined"] == 100
    record = towers / "record_0000.csv"
    tuned, shipped = (
        vivjax.identify(record, site=towers / "site.toml", method="network", model=model).modes.frequency_hz
        for model in (tmp_path, None)
    )
    assert 0 < np.abs(tuned / shipped - 1).max() < 0.01


def test_overrides_take_both_spellings_and_keep_types():
    config = load_config("cape_scott", ["--config.train.steps", "1e3", "--config.seeds=4", "--config.data.fs=20"])
    assert (config.train.steps, config.seeds, config.data.fs) == (1000, (4,), 20.0)
    assert isinstance(config.train.steps, int)


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--config=nothing", "cape_scott"),
        ("--config=cape_scott:quick", "smoke"),
        ("--steps=3", "--config.KEY=VALUE"),
        ("--config.train.step=3", "steps"),
        ("--config.train.steps=many", "many"),
        ("--config.train.steps=0", "steps"),
        ("--config.train.steps=1e999", "steps"),
        ("--config.seeds=()", "seed"),
        ("--config.data.windows=0", "windows"),
        ("--config.data.path=nowhere/*.csv", "nowhere"),
        ("--config.data.window_s=0", "window"),
        ("--config.data.workers=-1", "workers"),
        ("--config.model.messages=both", "directional"),
        ("--config.loss.agreement=0", "reconstruction=1"),
        ("--config.model.slot_bands_hz=((1, 2),)", ":baseline"),
        ("--config.init=nowhere", "nowhere"),
    ],
)
def test_a_bad_override_gets_one_message_before_any_run_starts(option, named, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vivjax.training.loop._initial_state", lambda *_: pytest.fail("training began"))
    assert main(["train", "--config=cape_scott:smoke", option]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert named in message
    # A stored config would make the corrected command fail as "a run with another config".
    assert not list(tmp_path.rglob("config.json"))
