"""Runs whose config.json is as version 0.1.0 wrote it."""

import json
from pathlib import Path

import pytest

import vivjax
from vivjax.errors import InputError
from vivjax.training import runs
from vivjax.training.config import load_config

STORED = json.loads((Path(__file__).parent / "configs_0.1.0.json").read_text())


class Entered(Exception):
    """The folder was accepted, with these values."""


@pytest.fixture
def enter(tmp_path, monkeypatch):
    start_run = runs.start_run

    def stop_there(folder, values):
        start_run(folder, values)
        raise Entered(json.loads(json.dumps(values)))

    def enter(stored, name, *overrides):
        start_run(tmp_path, stored)
        with pytest.raises(Entered) as entered:
            vivjax.train(load_config(name, [f"--config.workdir={tmp_path}", *overrides]))
        return entered.value.args[0]

    monkeypatch.setattr(runs, "start_run", stop_there)
    return enter


@pytest.mark.parametrize("name", STORED)
def test_the_command_that_started_a_run_resumes_it_with_its_own_settings(enter, name):
    assert enter(STORED[name], name) == STORED[name]


def test_an_override_of_then_still_holds_and_a_new_one_is_refused(enter):
    name = "cape_scott:baseline"
    stored = STORED[name] | {"loss": STORED[name]["loss"] | {"anchor": 0.5}}
    assert enter(stored, name, "--config.loss.anchor=0.5") == stored
    for overrides in [], ["--config.loss.anchor=0.5", "--config.loss.shape_prior=1"]:
        with pytest.raises(InputError, match="another config"):
            enter(stored, name, *overrides)


def test_a_run_of_today_never_takes_the_former_defaults(enter):
    stored = load_config("harmonic_cleaner:smoke", ["--config.model.film=True"]).to_dict()
    del stored["workdir"]
    with pytest.raises(InputError, match=r"model\.film was True"):
        enter(stored, "harmonic_cleaner:smoke")
