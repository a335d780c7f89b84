"""The real OpenFAST, TurbSim and ROSCO, on the NREL 5 MW deck."""

import os
import shutil
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax.cli import main
from vivjax.simulate.openfast import wind
from vivjax.simulate.openfast.deck import load_deck
from vivjax.simulate.openfast.programs import find_programs


@pytest.fixture(scope="module")
def corpus(shared):
    if not (shutil.which("openfast") and find_spec("rosco") and (shared / "openfast/deck").is_dir()):
        lacking = pytest.fail if os.environ.get("CI") else pytest.skip
        lacking("needs OpenFAST 4.1 on PATH, the rosco package and ../shared/openfast/deck: see docs/openfast.md")
    return shared / "openfast"


@pytest.fixture(scope="module")
def out(corpus, tmp_path_factory):
    """From a folder with a space in its name, which some of OpenFAST's modules cannot read."""
    folder = tmp_path_factory.mktemp("openfast")
    deck = shutil.copytree(corpus / "deck", folder / "my deck", copy_function=shutil.copyfile)
    options = ["--wind", "9", "--duration", "20", "--transient", "10", "--out", str(folder / "out")]
    assert main(["simulate", "openfast", str(deck), *options]) == 0
    return folder / "out"


def test_references_match_an_independent_linearisation(corpus, out):
    ours, theirs = pd.read_csv(out / "truth.csv"), pd.read_csv(corpus / "benchmark/truth.csv")
    assert list(ours) == list(theirs)
    theirs = theirs[theirs.source == "wind09_1.parquet"].reset_index()
    assert list(ours.group) == list(theirs.group)
    tower = ours.group != "other"
    # Theirs are closed loop, and 20 s of wind give a mean speed up to 1.5 rpm from theirs, which moves the whirl.
    np.testing.assert_allclose(ours.frequency_hz[tower], theirs.frequency_hz[tower], rtol=0.01)
    np.testing.assert_allclose(ours.damping_ratio[tower], theirs.damping_ratio[tower], rtol=0.2)
    np.testing.assert_allclose(ours.filter(like="shape_"), theirs.filter(like="shape_"), atol=0.03)
    np.testing.assert_allclose(ours.frequency_hz, theirs.frequency_hz, atol=0.03)


def test_the_record_is_like_the_benchmarks(corpus, out):
    site = vivjax.load_site(out / "site.toml")
    assert site.channels == vivjax.load_site(corpus / "benchmark/site.toml").channels
    ours, theirs = (vivjax.open_record(each / "wind09_1.parquet", site=site) for each in (out, corpus / "benchmark"))
    assert (ours.fs, ours.sample_count) == (20, 400)
    rpm = ours.stretch().rpm
    assert 8 < rpm.mean() < 12.2 and rpm.std() > 0.01
    np.testing.assert_allclose(np.log(ours.read().std(axis=0)), np.log(theirs.read().std(axis=0)), atol=np.log(3))
    assert "data:image/png" in (out / "report.html").read_text(encoding="utf-8")


def test_the_pair_has_the_layout_of_the_corpus(corpus, out):
    with np.load(out / "pairs/pair_000.npz") as ours, np.load(corpus / "pairs/pair_000.npz") as theirs:
        assert {name: (ours[name].dtype, ours[name].shape[1:]) for name in ours} == {
            name: (theirs[name].dtype, theirs[name].shape[1:]) for name in theirs
        }
        assert ours["fs"] == theirs["fs"] and list(ours["heights_m"]) == list(theirs["heights_m"])
        assert 0 < ours["standstill"][:, 2, 0].std() < ours["rotating"][:, 2, 0].std()


def test_turbsim_takes_the_usual_input_for_a_deck_without_one(corpus, tmp_path):
    shutil.copytree(corpus / "deck", tmp_path / "deck", ignore=shutil.ignore_patterns("*.inp"))
    turbsim = wind.for_case(wind.turbsim_input(load_deck(tmp_path / "deck"), None), 12.0, 1, 2.0)
    assert wind.generate(find_programs(None, None), turbsim, tmp_path).is_file()
