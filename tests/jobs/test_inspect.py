from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax.cli import main

VALUES = np.random.default_rng(0).normal(size=(6000, 2))


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = {"time": pd.date_range("2024-01-31 12:00", periods=6000, freq="50ms"), "top [mg]": VALUES[:, 0]}
    return pd.DataFrame(columns | {"mid [g]": VALUES[:, 1], "dead [g]": 1.0, "rpm": 12.0, "Wind speed": 8.0})


def test_what_was_understood(frame, capsys):
    frame.drop(range(3000, 3200)).to_csv("a.csv", index=False)
    assert main(["inspect", "a.csv", "--window", "100"]) == 0
    said = capsys.readouterr().out
    for fact in (
        "6000 samples at 20 Hz: 300 s, from 2024-01-31T12:00:00Z",
        "Usable: 2 of 3 windows",
        "1 gap: 10 s at 2024-01-31T12:02:30Z",
        "3 channels of acceleration",
        "Rotor speed: rpm",
        "Not taken for vibration: Wind speed",
        "dead dropped: it is dead (constant) (window at 2024-01-31T12:00:00Z, and 1 more)",
    ):
        assert fact in said


def test_levels_are_in_si(frame):
    channels = vivjax.inspect(frame).channels
    np.testing.assert_allclose(channels["std"][:2], VALUES.std(axis=0) * [9.80665e-3, 9.80665])
    assert list(channels.usable_windows) == [1, 1, 0]


def test_the_starter_site_changes_nothing_and_odd_names_stay_text(frame, capsys):
    frame.rename(columns={"mid [g]": 'a "b" = {\\} # \x1b[2J [g]'}).to_parquet("a.parquet")
    assert main(["inspect", "a.parquet", "--write-site", "site.toml"]) == 0
    assert "\x1b" not in capsys.readouterr().out
    plain, sited = vivjax.open_record("a.parquet"), vivjax.open_record("a.parquet", site=vivjax.load_site("site.toml"))
    assert (sited.channels, sited.rotor_column) == (plain.channels, "rpm")
    np.testing.assert_array_equal(sited.read(), plain.read())


def test_the_starter_site_overwrites_nothing(frame, capsys):
    frame.to_csv("a.csv")
    before = Path("a.csv").read_bytes()
    assert main(["inspect", "a.csv", "--write-site", "a.csv"]) == 2
    assert "would be overwritten" in capsys.readouterr().err
    assert Path("a.csv").read_bytes() == before


def test_what_is_open_is_asked(frame):
    found = vivjax.inspect(VALUES)
    assert (found.fs, list(found.channels.name)) == (None, ["ch1", "ch2"])
    assert "--fs" in found.open_questions[0]
    np.savez("a.npz", raw=VALUES, filtered=-VALUES)
    assert "--variable from: raw (6000 x 2), filtered" in vivjax.inspect("a.npz").summary()


@pytest.mark.parametrize("options", ["absent.csv", "a.csv --fs 25", "a.csv --window 0", "a.csv --window nan", "."])
def test_bad_input_gets_one_message(frame, capsys, options):
    frame.to_csv("a.csv")
    assert main(["inspect", *options.split()]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith(f"vivjax: {options.split()[0]}: ")


def test_every_public_file_opens(shared, capsys):
    paths = [path for path in sorted((shared / "data").glob("*/*")) if path.suffix != ".md"]
    assert len(paths) > 30
    assert [path.name for path in paths if main(["inspect", str(path)])] == []


@pytest.mark.parametrize(
    ("name", "fs", "count", "start"),
    [
        ("Sample_UFF58b_bin.uff", 65536, 79292, 0),
        ("ut.stn11.a2_c50_bhz.mseed", 100, 180001, pd.Timestamp("2017-05-04 05:30Z")),
    ],
)
def test_public_layouts(shared, name, fs, count, start):
    found = vivjax.inspect(shared / "data/file_layouts" / name)
    assert (found.fs, found.sample_count, found.start) == (fs, count, start)


@pytest.mark.parametrize(
    ("name", "fs", "shape"), [("field_riser/xCF.csv", 50.486, (808, 70)), ("towing_tank/real_a.csv", 120, (36, 36))]
)
def test_risers_keep_every_column(shared, name, fs, shape):
    values = vivjax.open_record(shared / "data" / name, fs=fs).read()
    assert values.shape == shape
    np.testing.assert_array_equal(values, np.loadtxt(shared / "data" / name, delimiter=","))
