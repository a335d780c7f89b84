"""What users have on disk must keep opening. tests/stored/README.md says how each example was made."""

import contextlib
import json
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax import files
from vivjax.errors import InputError
from vivjax.jobs.joining import digest, plan
from vivjax.jobs.models import load_model
from vivjax.jobs.store import STORE, Store
from vivjax.training import runs

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def stored(tmp_path):
    def unpacked(name):
        with zipfile.ZipFile(STORED / f"{name}.zip") as archive:
            archive.extractall(tmp_path / name)
        return tmp_path / name

    return unpacked


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("name", ["results_0.1.0", "results_format_1"])
def test_identify_runs_again_into_a_stored_folder_with_the_same_columns(stored, towers, name):
    out = stored(name)
    before = {path.name: list(pd.read_csv(path)) for path in out.glob("*.csv")}
    (out / "notes.txt").write_text("mine")
    vivjax.identify(towers / "record_0001.csv", out, site=towers / "site.toml")
    assert {path.name: list(pd.read_csv(path)) for path in out.glob("*.csv")} == before
    assert set(pd.read_csv(out / "modes.csv").source) == {str(towers / "record_0001.csv")}
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["results_0.1.0", "results_format_1"])
def test_append_never_replaces_the_rows_of_another_build(stored, towers, name):
    out = stored(name)
    before = contents(out)
    with pytest.raises(InputError, match="cannot be appended"):
        vivjax.identify(towers / "record_0001.csv", out, site=towers / "site.toml", append=True)
    assert contents(out) == before


def test_a_stored_database_gives_back_its_table(stored):
    out = stored("results_format_1")
    with Store(out, digest(files.read_manifest(out)["identify"]["settings"]), lambda: None) as store:
        store.load()
        modes = [row for unit in plan([*store.scans.values()], 600) for rows in store.rows(unit) for row in rows.modes]
    table = pd.read_csv(out / "modes.csv", dtype={"window_start": str})
    pd.testing.assert_frame_equal(pd.DataFrame(modes)[list(table)], table, check_dtype=False, rtol=1e-6)


@pytest.mark.parametrize("name", ["run_0.1.0", "run_format_1"])
def test_a_stored_run_loads_and_can_be_entered_again(stored, name):
    run = stored(name)
    before, model = contents(run), load_model(run)  # Loading checks each array against today's network.
    assert (model.architecture.features, model.architecture.width) == (8, 4)
    runs.start_run(run, json.loads((run / "config.json").read_text()))
    assert contents(run).items() >= before.items()


def test_the_weights_of_a_stored_run_propose_what_they_did(stored, towers):
    run, then = stored("run_0.1.0"), pd.read_csv(STORED / "proposals_0.1.0.csv")
    found = vivjax.identify(towers / "record_0000.csv", site=towers / "site.toml", model=run, method="network")
    np.testing.assert_allclose(found.candidates.frequency_hz, then.frequency_hz, rtol=1e-3)  # Float32, other hardware.


def set_version(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        (files.MANIFEST, lambda path: path.write_text('{"format_version": 99}'), "format 99.*Upgrade"),
        (files.MANIFEST, lambda path: path.write_bytes(path.read_bytes()[:50]), "vivjax.json is damaged"),
        (STORE, set_version, "format 99.*Upgrade"),
        (STORE, lambda path: path.write_bytes(path.read_bytes()[:5000]), "sqlite is damaged"),
        (STORE, lambda path: path.write_text("text" * 500), "sqlite is damaged"),
        ("modes.csv", lambda path: path.write_text("my,own\n"), "modes.csv is not from"),
        ("report.html", lambda path: path.write_text("<p>My own"), "report.html is not from"),
    ],
)
def test_newer_damaged_and_foreign_files_get_a_message_and_stay(stored, towers, name, spoil, message):
    out = stored("results_format_1")
    spoil(out / name)
    before = contents(out)
    with pytest.raises(InputError, match=message):
        vivjax.identify(towers / "record_0000.csv", out, site=towers / "site.toml")
    assert contents(out) == before


def test_a_newer_run_is_neither_read_nor_entered(stored):
    run = stored("run_format_1")
    (run / files.MANIFEST).write_text('{"format_version": 99}')
    for use in load_model, lambda folder: runs.start_run(folder, {}):
        with pytest.raises(InputError, match=r"format 99.*Upgrade"):
            use(run)


def test_stored_riser_models_give_what_they_gave(stored):
    folder = stored("riser_format_1")
    then, model = np.load(folder / "outputs.npz"), vivjax.load_forecaster(folder / "forecaster.npz")
    assert set(model.lines[0].arrays["members"]) == {"wake", "former"}
    tolerance = 1e-3 * then["record"].std()
    np.testing.assert_allclose(model.predict(then["record"]), then["forecast"], atol=tolerance)
    drawn = vivjax.generate(then["record"], fs=30.0, model=folder / "generator.npz", count=2, length=6, continued=True)
    np.testing.assert_allclose(drawn.records, then["generated"], atol=tolerance)
