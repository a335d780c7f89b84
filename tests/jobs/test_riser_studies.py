import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax import InputError
from vivjax.training.config import load_config

METHODS = {"VIVformer, one seed", "VIVformer, all seeds", "persistence", "ridge VAR", "stencil", "Hankel DMD"}


def test_the_vivformer_launcher_has_the_baselines_in_every_study(tmp_path):
    words = ["experiments.vivformer", "--config=configs/towing_tank.py:smoke", f"--config.workdir={tmp_path}"]
    done = subprocess.run([sys.executable, "-m", *words], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "SIMULATED" in done.stdout
    studies = pd.read_csv(tmp_path / "scores.csv").groupby("study")
    assert set(studies.groups) == {"forecasts", "rollout", "fewer sensors", "places with no sensor"}
    for _, rows in studies:
        errors = rows.groupby("method").step_1.mean()
        assert set(errors.index) >= METHODS
        assert errors["VIVformer, all seeds"] < 0.6 * errors["persistence"]
    assert vivjax.load_forecaster(tmp_path).horizon == 3


def test_the_published_models_on_the_tanks_own_windows(tmp_path, shared):
    overrides = {
        "experiment": "vae",
        "workdir": tmp_path,
        "seeds": "(0,)",
        "history": 5,
        "data.path": shared / "data/towing_tank/real_*.csv",
        "data.test_path": shared / "data/towing_tank/onestep_target.csv",
        "data.fs": 120,
        "forecaster.epochs": 1,
        "forecaster.architecture.blocks": 1,
        "generator.window": 8,
        "generator.train.steps": 300,
        "generator.halving_steps": 100,
        "studies.physics_weights": "()",
    }
    run = vivjax.train(
        load_config("towing_tank:baseline", [f"--config.{key}={value}" for key, value in overrides.items()])
    )
    assert set(run.scores.case) == {"real data", "generated data alone"}
    assert any("too short" in fact for fact in run.facts)
    metrics = pd.read_csv(tmp_path / "metrics.csv")
    np.testing.assert_allclose(metrics.learning_rate[[0, 99, 100, 299]], [0.01, 0.01, 0.005, 0.0025], rtol=1e-5)
    assert metrics.validation_loss.dropna().iloc[-1] < metrics.validation_loss.dropna().iloc[0]
    record = shared / "data/towing_tank/real_a.csv"
    assert vivjax.generate(record, fs=120, model=tmp_path, count=3).records.shape == (3, 8, 36)
    with pytest.raises(InputError, match="separate windows of up to 8"):
        vivjax.generate(record, fs=120, model=tmp_path, length=9)
