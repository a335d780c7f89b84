import numpy as np
import pytest

import vivjax
from vivjax.cli import main
from vivjax.jobs.simulate_riser import summary
from vivjax.report import riser as figures
from vivjax.report.page import Section, render


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("quantity", ["displacement", "strain", "acceleration"])
def test_the_command_writes_what_the_library_returns(tmp_path, capsys, quantity):
    options = f"--positions 30 2.5 11 --directions xy --quantity {quantity} --fs 77.7 --duration 3 --count 2 --seed 5"
    assert main(["simulate", "riser", "--out", str(tmp_path), *options.split()]) == 0
    assert "in-line" in capsys.readouterr().out
    runs = vivjax.simulate_riser(
        sensors=[30, 2.5, 11], directions="xy", quantity=quantity, fs=77.7, duration_s=3, count=3, seed=5
    )
    record = vivjax.open_record(tmp_path / "record_0001.csv", site=vivjax.load_site(tmp_path / "site.toml"))
    assert (record.quantity, record.fs) == (quantity, pytest.approx(77.7))
    layout = [(channel.position_m, channel.direction) for channel in record.channels]
    assert layout == [(place, direction) for direction in "yx" for place in (30, 2.5, 11)]
    np.testing.assert_allclose(record.read(), runs[1].samples, rtol=1e-6)
    assert (tmp_path / "report.html").read_text().count("<img") == 3


def test_writing_again_replaces_only_the_earlier_simulation(tmp_path):
    vivjax.simulate_riser(tmp_path, count=2, duration_s=1, sensors=1)
    (tmp_path / "record_0007.csv").write_text("mine")
    vivjax.simulate_riser(tmp_path, preset="towing-tank", duration_s=np.float32(1), noise=np.float32(0.1))
    assert sorted(path.name for path in tmp_path.glob("*.csv")) == ["record_0000.csv", "record_0007.csv"]


@pytest.mark.parametrize("name", ["record_0000.csv", "site.toml", "report.html"])
def test_a_file_of_the_user_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(vivjax.InputError, match=name):
        vivjax.simulate_riser(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--preset tank", "towing-tank"),
        ("--duration 1e9", "fewer runs"),
        ("--count 0", "count = 0"),
        ("--seed -1", "seed = -1"),
        ("--fs 1", "sheds vortices"),
        ("--shear 2", "from -1 to 1"),
    ],
)
def test_bad_options_exit_2_and_write_nothing(tmp_path, capsys, options, message):
    assert main(["simulate", "riser", "--out", str(tmp_path / "new"), *options.split()]) == 2
    assert message in capsys.readouterr().err
    assert not contents(tmp_path)


def test_the_wave_direction_is_stated_only_where_the_sensors_resolve_the_waves():
    sparse, dense = (summary(vivjax.simulate_riser(shear=0.6, sensors=count)).split()[-1] for count in (4, 24))
    assert sparse == "-"
    assert float(dense) > 0.6


def test_an_unknown_setting_is_named():
    with pytest.raises(vivjax.InputError, match="no setting 'speed'"):
        vivjax.simulate_riser(speed=1)


def test_figures_take_dead_sensors_unequal_lengths_and_any_label():
    rng, odd = np.random.default_rng(0), r"_$\nonsense$"
    records = {odd: rng.standard_normal((2, 40, 3)) * [1, np.nan, 2], "still": np.zeros((1, 25, 3))}
    places_m = np.array([5.0, 1.0, 2.0])
    rms = figures.rms_figure(records, places_m, odd)
    drawn = [figures.span_time_figure(records, 10, places_m, odd), rms, figures.spectrum_figure(records, 10, odd)]
    assert render("", [Section("", [], drawn)]).count("<img") == 3
    assert [text.get_text() for text in rms.axes[0].get_legend().get_texts()] == list(records)
    np.testing.assert_allclose(rms.axes[0].lines[0].get_xydata(), [[1, np.nan], [2, 2], [5, 1]], rtol=0.2)
