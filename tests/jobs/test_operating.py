"""`identify` on towers whose rotor turns, with its speed logged, roughly logged and unknown."""

import numpy as np
import pandas as pd
import pytest

import vivjax
from vivjax.jobs.rotor_speed import rotor_speed
from vivjax.jobs.simulated import window_of
from vivjax.modal.spectrum import transform
from vivjax.simulate import StructureSpec, TowerSpec, draw_structure, draw_tower

BAND = (0.1, 4.0)
CLEAR = {"rotor_probability": 1.0, "nuisance": 0.0, "high_snr_db": (25, 35), "first_snr_db": (40, 50)}
LINES = CLEAR | {"rpm": (12, 13), "rpm_spread": (0.02, 0.03), "line_db": (22, 26), "hump_db": (0, 5)}


def frame(tower, rpm=True):
    table = pd.DataFrame(tower.samples, columns=tower.channels).assign(time_s=np.arange(len(tower.rpm)) / tower.fs)
    return table.assign(rpm=tower.rpm) if rpm else table


def speed_of(simulation):
    window = window_of(simulation, "")
    unlogged = type(window)("", "0", window.fs, window.samples, window.channels)
    return rotor_speed(unlogged, transform(simulation.samples, simulation.fs), 3, seek=True)


def assert_finds_the_structure_alone(result, tower):
    assert len(result.modes) == len(tower.frequency_hz)
    # Three standard deviations, as several modes are checked at once.
    np.testing.assert_array_less(abs(result.modes.frequency_hz - tower.frequency_hz), 3 * result.modes.frequency_std_hz)


@pytest.fixture(scope="module")
def tower():
    return draw_tower(np.random.default_rng(2), TowerSpec(**LINES))


def test_logged_orders_are_no_modes_and_are_named(tower, tmp_path):
    result = vivjax.identify(frame(tower), tmp_path, band_hz=BAND)
    assert_finds_the_structure_alone(result, tower)
    assert result.windows.rpm_from[0] == "log"
    orders = result.candidates.set_index("reason").frequency_hz
    assert orders["rotor order 3P"] == pytest.approx(3 * tower.rpm.mean() / 60, rel=0.03)
    assert "Raw and cleaned spectra" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_with_no_log_the_speed_comes_from_the_vibration(tower):
    result = vivjax.identify(frame(tower, rpm=False), band_hz=BAND)
    assert result.windows.rpm_from[0] == "vibration"
    assert result.windows.rpm[0] == pytest.approx(tower.rpm.mean(), rel=0.003)
    assert_finds_the_structure_alone(result, tower)


def test_without_the_search_the_orders_are_taken_for_modes(tower):
    result = vivjax.identify(frame(tower, rpm=False), band_hz=BAND, seek_rotor=False)
    assert np.isnan(result.windows.rpm[0])
    assert len(result.modes) > len(tower.frequency_hz)


def scada(mean, std):
    return pd.DataFrame({"time_s": [0.0, 600.0], "rpm_mean": mean, "rpm_std": std})


def test_ten_minute_statistics_are_sharpened_by_the_vibration(tower):
    result = vivjax.identify(frame(tower, rpm=False), band_hz=BAND, scada=scada(tower.rpm.mean(), tower.rpm.std()))
    assert result.windows.rpm_from[0] == "log and vibration"
    assert_finds_the_structure_alone(result, tower)


def test_statistics_of_another_time_are_named_and_not_used(tower):
    result = vivjax.identify(frame(tower, rpm=False), band_hz=BAND, scada=scada(0.8 * tower.rpm.mean(), 0.2))
    assert "clock" in result.windows.notes[0]
    assert result.windows.rpm[0] == pytest.approx(tower.rpm.mean(), rel=0.003)


def test_scada_cannot_serve_two_records_that_both_start_at_zero(tower):
    records = [frame(tower, rpm=False), frame(tower, rpm=False)]
    (refused,) = vivjax.identify(records, band_hz=BAND, scada=scada(tower.rpm.mean(), 0.3)).refused
    assert "cannot tell them apart" in refused


def test_a_mode_under_an_order_is_kept_with_a_wider_interval():
    def side_side(seed, **spec):
        fixed = {"first_hz": (0.32, 0.32), "split": (0.01, 0.01), "damping_ratio": (0.015, 0.015)}
        tower = draw_tower(np.random.default_rng(seed), TowerSpec(**LINES | fixed | spec))
        modes = vivjax.identify(frame(tower), band_hz=BAND).modes
        first = modes[modes.frequency_hz.between(0.3, 0.34)]
        assert len(first) == 2
        return first.frequency_std_hz.min()

    under, clear = ([side_side(seed, rpm=(rpm, rpm), line_db=(15, 15)) for seed in range(3)] for rpm in (6.4, 13))
    assert np.mean(under) > np.mean(clear)


@pytest.mark.parametrize("duration_s", [600, 1800])
def test_the_estimate_follows_the_changing_speed(duration_s):
    tower = draw_tower(np.random.default_rng(2), TowerSpec(**LINES, duration_s=duration_s))
    rpm = speed_of(tower).rotor.speed * 60 / duration_s
    true = np.interp(np.linspace(0, 1, len(rpm)), np.linspace(0, 1, len(tower.rpm)), tower.rpm)
    assert np.std(rpm - true) < 0.5 * true.std()  # The mean alone would leave all of it.


def test_no_rotor_is_invented_for_a_taut_cable_and_seldom_for_a_parked_tower():
    rng = np.random.default_rng(0)
    cable = StructureSpec(4, 12, 12000, (20, 20), even_probability=1, damping_ratio=(0.001, 0.005), snr_db=(25, 40))
    for drawn in (draw_structure(rng, cable) for _ in range(20)):
        np.testing.assert_allclose(np.diff(drawn.frequency_hz), drawn.frequency_hz[0])
        assert speed_of(drawn).rotor is None
    parked = [speed_of(draw_tower(rng, TowerSpec(rotor_probability=0))).rotor for _ in range(40)]
    assert sum(map(bool, parked)) <= 1  # With tones and other nuisances, about one in a hundred passes for a rotor.


def test_the_tachometer_trains(tmp_path):
    from vivjax.jobs.models import TACHOMETER, load_params
    from vivjax.training.config import load_config

    run = vivjax.train(load_config("tachometer:smoke", [f"--config.workdir={tmp_path}"]), progress_bar=False)
    assert run.scores.set_index("group").turning_pct[["turning", "cable"]].tolist() == [100, 0]
    assert load_params(TACHOMETER, tmp_path)[0].keys() == load_params(TACHOMETER)[0].keys()
    with pytest.raises(vivjax.InputError, match="trained the estimator"):
        vivjax.identify(np.zeros((1000, 1)), fs=1, model=tmp_path)


@pytest.mark.parametrize("fault", ["stuck at zero", "generator speed", "another time"])
def test_a_log_that_the_vibration_contradicts_is_named_and_not_used(tower, fault):
    rpm = {"stuck at zero": 0 * tower.rpm, "generator speed": 97 * tower.rpm, "another time": 0.85 * tower.rpm[::-1]}
    result = vivjax.identify(frame(tower).assign(rpm=rpm[fault]), band_hz=BAND)
    assert "does not fit the vibration" in result.windows.notes[0]
    assert result.windows.rpm[0] == pytest.approx(tower.rpm.mean(), rel=0.003)
    assert_finds_the_structure_alone(result, tower)


def test_an_error_code_in_the_log_and_its_sign_change_nothing(tower):
    rpm = -tower.rpm
    rpm[5000] = 6553.5
    result = vivjax.identify(frame(tower).assign(rpm=rpm), band_hz=BAND)
    assert result.windows.rpm[0] == pytest.approx(tower.rpm.mean(), rel=1e-4)
    assert_finds_the_structure_alone(result, tower)


def test_a_window_too_short_for_the_rotor_says_so(tower):
    logged, unlogged = (vivjax.identify(frame(tower, rpm)[:1200], method="network").windows for rpm in (True, False))
    assert "too few to tell rotor orders from modes" in logged.notes[0]
    assert "only from 32 to 72 rpm" in unlogged.notes[0]
