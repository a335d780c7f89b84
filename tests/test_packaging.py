"""Build a wheel from a git URL of the working tree, install it elsewhere, and run its command."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PIP = sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-cache-dir"


def run(*command, cwd, **variables):
    # Inside a git hook, GIT_DIR and its like would point these commands at the checkout.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env = inherited | {"PYTHONUTF8": "1"} | variables
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if not shutil.which("git"):
        pytest.skip("needs git")
    folder = tmp_path_factory.mktemp("wheel")
    source = folder / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "runs"))
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for command in ["init"], ["add", "."], ["commit", "--no-verify", "-m", "Snapshot"]:
        run(*git, *command, cwd=source)
    run(*PIP, "wheel", "--no-deps", "--no-index", "--no-build-isolation", f"git+{source.as_uri()}", cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def installed(wheel):
    """Runs the installed command, with this environment's dependencies."""
    target = wheel.parent / "installed"
    run(*PIP, "install", "--no-deps", "--no-index", "--target", target, wheel, cwd=wheel.parent)
    where = run(sys.executable, "-c", "import vivjax; print(vivjax.__file__)", cwd=wheel.parent, PYTHONPATH=str(target))
    assert Path(where.strip()).is_relative_to(target)
    script = shutil.which("vivjax", path=target / "bin")
    return lambda *arguments, cwd: run(script, *arguments, cwd=cwd, PYTHONPATH=str(target))


def test_wheel_holds_only_the_package_and_its_data(wheel):
    with zipfile.ZipFile(wheel) as archive:
        sizes = {each.filename: each.file_size for each in archive.infolist()}
    assert {name.partition("/")[0] for name in sizes if ".dist-info/" not in name} == {"vivjax"}
    configs = {f"vivjax/_configs/{path.name}" for path in (ROOT / "configs").glob("*.py")}
    assert configs | {"vivjax/report/page.html.jinja", "vivjax/weights/estimator.npz"} <= set(sizes)
    assert sum(size for name, size in sizes.items() if name.startswith("vivjax/weights/")) < 3e6


def test_installed_copy_identifies_a_simulated_tower(installed, tmp_path):
    installed("simulate", "tower", "--seed", 1, "--out", "tower", cwd=tmp_path)
    installed("identify", "tower/record_0000.csv", "--site", "tower/site.toml", "--out", "out", cwd=tmp_path)
    found, truth = pd.read_csv(tmp_path / "out/modes.csv"), pd.read_csv(tmp_path / "tower/truth.csv")
    np.testing.assert_allclose(found.frequency_hz, truth.frequency_hz, rtol=0.01)  # Three deviations of the lowest.
    assert "data:image/png" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_installed_copy_trains_a_model_that_identify_loads(installed, towers, tmp_path):
    assert "SIMULATED" in installed("train", "--config=cape_scott:smoke", cwd=tmp_path)
    folder = tmp_path / "runs/cape_scott_smoke"
    written = {"config.json", "versions.json", "metrics.csv", "scores.csv", "weights.npz", "checkpoints", "report.html"}
    assert written <= {path.name for path in folder.iterdir()}
    loss = pd.read_csv(folder / "metrics.csv").pivot(index="step", columns="seed", values="loss")
    assert loss.shape == (5, 2)
    assert np.isfinite(loss).all(axis=None)
    assert (loss[0] != loss[1]).all()
    arguments = towers / "record_0000.csv", "--site", towers / "site.toml", "--method", "network"
    proposed = {}
    for model in folder, "shipped":
        installed("identify", *arguments, "--model", model, "--out", "out", cwd=tmp_path)
        assert list(pd.read_csv(tmp_path / "out/windows.csv").status) == ["ok"]
        proposed[model] = list(pd.read_csv(tmp_path / "out/modes.csv").frequency_hz)
    assert proposed[folder] != proposed["shipped"]
