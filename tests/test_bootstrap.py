"""When bootstrap.py installs. A stand-in takes pip's place; CI runs the real one."""

import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def bootstrap(tmp_path, monkeypatch):
    for name in "bootstrap.py", "pyproject.toml", "constraints.txt":
        shutil.copy(Path(__file__).parents[1] / name, tmp_path)
    monkeypatch.delenv("VIVJAX_VENV", raising=False)
    spec = importlib.util.spec_from_file_location("bootstrap", tmp_path / "bootstrap.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.statuses = []  # What each install to come exits with.
    monkeypatch.setattr(subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 0))
    monkeypatch.setattr(subprocess, "call", lambda *_, **__: module.statuses.pop(0))
    return module


def test_it_installs_again_only_after_a_failure_or_a_change(bootstrap):
    bootstrap.statuses += [1, 0, 0]
    with pytest.raises(SystemExit, match="install failed"):
        bootstrap.install()
    bootstrap.install()
    bootstrap.install()
    assert bootstrap.statuses == [0]
    (bootstrap.ROOT / "constraints.txt").write_text("numpy==2.0.0\n")
    bootstrap.install()
    assert bootstrap.statuses == []


def test_a_folder_that_it_did_not_make_is_never_emptied(bootstrap):
    bootstrap.VENV.mkdir()
    (bootstrap.VENV / "mine.txt").write_text("kept")
    bootstrap.statuses += [1, 0]
    with pytest.raises(SystemExit):
        bootstrap.install()
    bootstrap.install()
    assert (bootstrap.VENV / "mine.txt").read_text() == "kept"


def test_failing_tests_fail_the_command(bootstrap):
    bootstrap.statuses += [0, 5]
    with pytest.raises(SystemExit, match="5"):
        bootstrap.main(["test"])
