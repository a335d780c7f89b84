"""`identify` on simulated towers. Most cases keep the shared layout, as each other one compiles for seconds."""

import contextlib
import io
from html.parser import HTMLParser

import jax
import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax.cli import main
from vivjax.modal.metrics import mac

CHANNELS = [f"{axis}_{height}m" for height in (0, 17, 47, 78) for axis in "xy"]
VALUES = ["frequency_hz", "frequency_std_hz", "damping_ratio", "damping_std"]


def shapes_of(table, channels=CHANNELS):
    real, imaginary = (table[[f"shape_{part}_{name}" for name in channels]].to_numpy() for part in ("re", "im"))
    return real + 1j * imaginary


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def out(towers, tmp_path_factory):
    out, records = tmp_path_factory.mktemp("out"), sorted(map(str, towers.glob("record_*.csv")))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(["identify", *records, "--site", str(towers / "site.toml"), "--out", str(out)]) == 0
    (out / "printed.txt").write_text(printed.getvalue(), encoding="utf-8")
    return out


@pytest.fixture
def record(towers):
    return pd.read_csv(towers / "record_0000.csv")


@pytest.fixture(scope="module")
def first(out):
    """The four modes of `record`."""
    modes = pd.read_csv(out / "modes.csv")
    return modes[modes.source.str.endswith("0000.csv")]


def test_tables_keep_the_contract(towers, out):
    modes, candidates, windows = (pd.read_csv(out / f"{name}.csv") for name in ("modes", "candidates", "windows"))
    assert list(modes)[:6] == ["source", "window_start", *VALUES]
    assert {"source", "window_start", "frequency_hz", "reason"} <= set(candidates)
    assert candidates.reason.notna().all()
    assert list(windows.source) == sorted(map(str, towers.glob("record_*.csv")))
    assert set(zip(windows.window_start, windows.status, windows.rpm, strict=True)) == {(0, "ok", 0)}
    assert list(windows.modes) == list(modes.groupby("source").size())
    assert windows.dispersion.between(0.7, 1.4).all()  # 1 for a right model.
    shapes = shapes_of(modes)
    largest = shapes[np.arange(len(shapes)), np.abs(shapes).argmax(1)]
    np.testing.assert_allclose(np.linalg.norm(shapes, axis=1), 1, atol=1e-6)  # Seven digits are written.
    np.testing.assert_allclose(largest, np.abs(largest), atol=1e-6)


def test_summary_and_report_show_the_modes(out, first):
    printed, page = (out / "printed.txt").read_text(encoding="utf-8"), Page(out / "report.html")
    rows = [line.split() for line in printed.splitlines() if "±" in line]
    np.testing.assert_allclose([float(row[1]) for row in rows], first.frequency_hz, rtol=1e-3)  # Rounded for reading.
    assert all(" ".join(row[1:4]) in page.text for row in rows)
    assert str(out) in printed.splitlines()[-1]
    assert {link.partition(",")[0] for link in page.links} == {"data:image/png;base64"}


def test_parked_towers_are_found_within_their_intervals(towers, out):
    modes, truth, errors = pd.read_csv(out / "modes.csv"), pd.read_csv(towers / "truth.csv"), []
    for source, known in truth.groupby("source"):
        found = modes[modes.source.str.endswith(source)]
        near = np.abs(found.frequency_hz.to_numpy() / known.frequency_hz.to_numpy()[:, None] - 1) < 0.03
        alike = mac(shapes_of(known), shapes_of(found)) * near
        assert sorted(alike.argmax(1)) == list(range(len(found))), source
        assert alike.max(1).min() > 0.7  # The shapes of a very close pair can turn into each other.
        matched = found.iloc[alike.argmax(1)]
        difference = matched[VALUES[::2]].to_numpy() - known[VALUES[::2]].to_numpy()
        errors.append(np.abs(difference) / matched[VALUES[1::2]].to_numpy())
    errors = np.concatenate(errors)
    # Of 24 honest 95% intervals, 20 or more hold 99.4% of the time. Their median error is 0.67 +- 0.16 deviations.
    assert ((errors < 1.96).sum(0) >= 20).all()
    assert (np.median(errors, axis=0) > 0.25).all()


def test_network_method_gives_the_modes_without_intervals(towers, record, first):
    modes = vivjax.identify(record, site=towers / "site.toml", method="network").modes
    np.testing.assert_allclose(modes.frequency_hz, first.frequency_hz, rtol=0.015)  # A cell is 1% wide.
    assert modes[VALUES[1::2]].isna().all(axis=None)


def test_white_noise_gives_no_mode():
    noise = np.random.default_rng(0).normal(size=(20 * 12_000, 8))
    result = vivjax.identify(noise, fs=20, band_hz=(0.1, 4))
    assert list(result.windows.status) == ["ok"] * 20
    assert (result.windows.modes > 0).sum() <= 1  # The aim is at most 2 windows in 100.


@pytest.mark.parametrize("tone_hz", [1.0, 1.0008], ids=["on a bin", "between bins"])
def test_a_steady_tone_is_a_candidate_and_no_mode(towers, record, first, tone_hz):
    record[CHANNELS] += np.outer(np.sin(2 * np.pi * tone_hz * record.time), 0.3 * record[CHANNELS].std())
    result = vivjax.identify(record, site=towers / "site.toml")
    np.testing.assert_allclose(result.modes.frequency_hz, first.frequency_hz, rtol=2e-3)  # Under one deviation.
    tones = result.candidates[result.candidates.reason == "steady tone"]
    assert list(tones.frequency_hz) == pytest.approx([tone_hz], abs=1 / 600)


def test_units_and_column_order_do_not_change_the_modes(record):
    expected = vivjax.identify(record, band_hz=(0.1, 4)).modes
    shuffled = record.assign(y_47m=1e3 * record.y_47m)[["time", *np.random.default_rng(0).permutation(CHANNELS), "rpm"]]
    modes = vivjax.identify(shuffled, band_hz=(0.1, 4)).modes
    assert len(modes) == len(expected) == 4
    # Fits stop within about a fifth of a standard deviation of their optimum.
    for value, std in VALUES[:2], VALUES[2:]:
        assert (np.abs(modes[value] - expected[value]) < 0.3 * expected[std]).all()
    shapes = shapes_of(modes) / np.where(np.array(CHANNELS) == "y_47m", 1e3, 1)
    assert np.diagonal(mac(shapes, shapes_of(expected))).min() > 0.999


def test_a_faulty_window_does_not_stop_the_others(towers, record, first):
    gap, dead, stuck = record.copy(), record.assign(x_17m=0.0), record.assign(**dict.fromkeys(CHANNELS, 1.0))
    gap.loc[3000:6000, CHANNELS] = np.nan
    joined = pd.concat([gap, dead, stuck, record, record[:500]], ignore_index=True)
    result = vivjax.identify(joined.assign(time=joined.index / 20), site=towers / "site.toml")
    windows, modes = result.windows, dict(list(result.modes.groupby("window_start")))
    statuses = [status.partition(":")[0] for status in windows.status]
    assert statuses == ["gap", "ok", "no usable channel", "ok", "not analysed"]
    assert set(modes) == {"600", "1800"}
    assert "x_17m dropped" in windows.notes[1]
    assert modes["600"].shape_re_x_17m.isna().all()
    np.testing.assert_allclose(modes["600"].frequency_hz, first.frequency_hz, rtol=2e-3)  # Under one deviation.
    np.testing.assert_allclose(modes["1800"][VALUES], first[VALUES], rtol=1e-3)  # The same samples.


def test_a_channel_that_only_drifts_adds_no_mode(towers, record, first):
    modes = vivjax.identify(record.assign(x_17m=-np.arange(12_000.0)), site=towers / "site.toml").modes
    np.testing.assert_allclose(modes.frequency_hz, first.frequency_hz, rtol=2e-3)  # Under one deviation.


def test_one_channel_is_enough():
    rng, ratio = np.random.default_rng(0), np.fft.rfftfreq(12_000, 1 / 20) / 1.5
    response = np.fft.irfft(np.fft.rfft(rng.normal(size=12_000)) * ratio**2 / (1 - ratio**2 + 0.02j * ratio))
    (mode,) = vivjax.identify((response + rng.normal(size=12_000))[:, None], fs=20).modes.itertuples()
    assert abs(mode.frequency_hz - 1.5) < 3 * mode.frequency_std_hz < 0.01
    assert abs(mode.damping_ratio - 0.01) < 3 * mode.damping_std < 0.01


def test_hostile_names_stay_text(record, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    markup, formula, name = "<script>alert(1)</script>", "=1+1", r"=SUM(1)&amp;$x^$.csv"
    renamed = record.assign(y_0m=0.0, extra=record.y_0m).rename(
        columns={"x_0m": markup, "y_0m": formula, "x_17m": r"$\nosuchsymbol$"}
    )
    renamed.to_csv(name, index=False)
    assert main(["identify", name, "--band", "0.1", "4", "--out", "out"]) == 0
    page = Page(tmp_path / "out/report.html")
    assert "script" not in page.tags
    assert markup in page.text
    assert name in page.text
    assert f"shape_re_{markup}" in pd.read_csv("out/modes.csv")
    windows = pd.read_csv("out/windows.csv")
    assert windows.source[0] == f"./{name}"
    assert windows.notes[0].startswith(f"'{formula} dropped")


def test_an_unreadable_file_is_listed_while_the_others_are_analysed(towers, first, tmp_path, capsys):
    (tmp_path / "empty.csv").touch()
    records = [str(tmp_path / "empty.csv"), str(towers / "record_0000.csv")]
    assert main(["identify", *records, "--site", str(towers / "site.toml"), "--out", str(tmp_path)]) == 2
    assert "empty.csv" in capsys.readouterr().err
    assert [status.partition(":")[0] for status in pd.read_csv(tmp_path / "windows.csv").status] == ["refused", "ok"]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "modes.csv")[VALUES], first[VALUES], rtol=1e-3)


def test_too_many_channels_are_refused_before_memory_runs_out():
    with pytest.raises(vivjax.InputError, match="513 channels, and the method refined takes up to 512"):
        vivjax.identify(np.random.default_rng(0).normal(size=(300, 513)), fs=10)


def test_other_lengths_and_rates_compile_nothing_new(record, caplog):
    samples = record.filter(regex="^[xy]_").to_numpy()
    vivjax.identify(samples[:7000], fs=20, seek_rotor=False)
    with jax.log_compiles():
        for count, fs in (6500, 20), (7321, 50), (8000, 13.7):
            assert len(vivjax.identify(samples[:count], fs=fs, seek_rotor=False).modes)
        jax.jit(lambda value: value + 1)(1)  # To show that compiling is heard.
    assert [each.message.split()[1] for each in caplog.records if each.message.startswith("Compiling")] == [
        "jit(<lambda>)"
    ]
