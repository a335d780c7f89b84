import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg

from vivjax import InputError
from vivjax.simulate import riser_wake
from vivjax.simulate.riser import DEEPWATER, MODE_COUNTS, NDP, PRESETS, TOWING_TANK, random_riser, simulate
from vivjax.simulate.riser_modes import natural_modes, shapes_at
from vivjax.viv import physics

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/riser_simulator.py"))


def in_diameters(riser, frames=3000, seed=1):
    return simulate(riser, frames, seed).clean[None] / riser.diameter_m


def test_pinned_frequencies_are_those_of_string_and_beam_together():
    n, mass = np.arange(1, 31), 0.933 + 1000 * np.pi * 0.027**2 / 4
    string_hz, beam_hz = n / (2 * 38) * np.sqrt(5000 / mass), n**2 * np.pi / (2 * 38**2) * np.sqrt(598.8 / mass)
    np.testing.assert_allclose(natural_modes(NDP, 30).frequency_hz, np.hypot(string_hz, beam_hz), rtol=1e-12)


def test_slack_clamped_beam_has_the_roots_of_cos_cosh():
    modes = natural_modes(replace(NDP, ends="clamped", tension_n=0), 3)
    np.testing.assert_allclose(modes.wavenumber * 38, [4.73004074, 7.85320462, 10.99560784], rtol=1e-8)


def test_tensioned_clamped_modes_match_finite_differences():
    riser, points = TOWING_TANK, 800
    step_m = riser.length_m / (points + 1)
    second = linalg.toeplitz([-2, 1] + [0] * (points - 2)) / step_m**2
    fourth = second @ second
    fourth[[0, -1], [0, -1]] += 2 / step_m**4  # The mirror point beyond a clamp.
    stiffness = (riser.bending_n_m2 * fourth - riser.tension_n * second) / riser.total_mass_kg_m
    values, vectors = linalg.eigh(stiffness, subset_by_index=(0, 7))
    modes, places_m = natural_modes(riser, 8), step_m * np.arange(1, points + 1)
    shapes, curvatures = shapes_at(modes, places_m), shapes_at(modes, places_m, curvature=True)
    # The tolerances are the differences' own error, with ten points across the layer at a clamp.
    np.testing.assert_allclose(modes.frequency_hz, np.sqrt(values) / (2 * np.pi), rtol=2e-4)
    np.testing.assert_allclose(np.abs(np.sum(shapes * vectors, 0)), np.linalg.norm(shapes, axis=0), rtol=1e-5)
    np.testing.assert_allclose(second @ shapes, curvatures, atol=2e-3 * np.abs(curvatures).max())


@pytest.mark.parametrize("ends", ["pinned", "clamped"])
def test_a_plucked_mode_rings_at_its_natural_frequency_and_damping(ends):
    riser = replace(NDP, ends=ends, lift=0, drag=0, current_m_s=1.0, fs=120)
    modes, plucked = natural_modes(riser, 32), [0, 6, 19]
    system = riser_wake.build_system(riser, modes)._replace(fluid_damping=np.float32(0))
    state = riser_wake.state_at_rest(np.zeros((2, 48)), 32)._replace(modal=np.ones((2, 32), np.float32))
    quiet = np.zeros((256, riser_wake.GUSTS), np.float32)
    _, (modal, _) = riser_wake.advance(system, (state, quiet[0]), quiet, np.zeros((256, 2, 48), np.float32))
    for mode in plucked:
        ring = np.asarray(modal[:, 0, mode], float)
        first, second = np.linalg.lstsq(np.column_stack([ring[1:-1], ring[:-2]]), ring[2:])[0]
        pole = np.log(np.roots([1, -first, -second])[0]) * riser.fs
        assert abs(pole) / (2 * np.pi) == pytest.approx(modes.frequency_hz[mode], rel=1e-4)
        assert -pole.real / abs(pole) == pytest.approx(riser.damping_ratio, rel=0.01)


def test_a_finer_step_gives_the_same_vibration(monkeypatch):
    riser = replace(TOWING_TANK, fluid_damping=0.8, lift=0.4, turbulence=0, wake_noise=0)
    coarse = in_diameters(riser, 1000)
    monkeypatch.setattr(riser_wake, "STEPS_PER_CYCLE", 128)
    fine = in_diameters(riser, 1000)
    assert 0 < abs(coarse.std() / fine.std() - 1) < 0.03
    assert physics.dominant_frequency_hz(coarse, 1) == pytest.approx(physics.dominant_frequency_hz(fine, 1), rel=0.01)


def test_strain_and_acceleration_are_derivatives_of_the_displacement():
    riser = replace(NDP, fs=400, sensors=(9.99, 10.0, 10.01), directions="xy")
    moved, strain, acceleration = (
        simulate(replace(riser, quantity=quantity), 500).clean
        for quantity in ("displacement", "strain", "acceleration")
    )
    curvature = np.diff(moved.reshape(-1, 2, 3), 2)[..., 0] / 0.01**2
    np.testing.assert_allclose(strain[:, [1, 4]], -0.027 / 2 * curvature, atol=1e-3 * strain.std())
    # At this rate a frame is one step, so only float32 rounding parts the two.
    np.testing.assert_allclose(acceleration[1:-1], np.diff(moved, 2, axis=0) * 400**2, atol=0.01 * acceleration.std())


def test_ndp_amplitudes_and_frequencies_are_the_measured_ones(shared):
    table = BENCHMARK["ndp_table"](shared / "data/riser_statistics", seed=1)
    ours, measured = table["simulated"], table["measured"]
    np.testing.assert_allclose(ours[["CF rms", "IL rms"]].mean(), measured[["CF rms", "IL rms"]].mean(), rtol=0.1)
    # At 0.3 m/s the in-line motion was measured at 2.4 times the cross-flow frequency, which the model does not give.
    np.testing.assert_allclose((ours / measured).loc[1.0:, ["CF Hz", "IL Hz"]].dropna(), 1, atol=0.2)
    assert 0.14 < np.median(ours["CF Hz"] * NDP.diameter_m / ours.index) < 0.18
    assert 1.9 < np.median(ours["IL Hz"] / ours["CF Hz"]) < 2.2


def test_the_tank_preset_is_like_the_tank(shared):
    table = BENCHMARK["tank_table"](shared / "data/towing_tank", seed=1, sets=8)
    ratio = table["simulated"] / table["measured"]
    assert ratio["dominant frequency, Hz"] == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose(ratio.filter(like="D^2"), 1, atol=0.1)
    np.testing.assert_allclose(ratio.filter(like="filter"), 1, atol=0.25)
    assert table["simulated"]["lowest forward share"] < 0.4 < 0.6 < table["simulated"]["highest forward share"]


@pytest.mark.parametrize("name", PRESETS)
def test_presets_are_no_single_limit_cycle(name):
    riser = replace(PRESETS[name], sensors=60)
    rows = round(5 * riser.fs / riser.shedding_hz)
    windows = in_diameters(riser, 80 * rows).reshape(80, rows, 60)
    envelopes, power = windows.std(axis=1), linalg.svdvals(windows.reshape(-1, 60)) ** 2
    assert envelopes.std(axis=0).mean() > 0.1 * envelopes.mean()
    assert power[0] < 0.92 * power.sum()  # The tank's is the purest, as are its measured windows.
    assert max(abs(physics.wave_direction(window[None]) - 0.5) for window in windows) > 0.2


@pytest.mark.parametrize("shear", [0.6, -0.6])
def test_waves_run_from_the_fast_current_to_the_slow(shear):
    share = physics.wave_direction(in_diameters(replace(DEEPWATER, shear=shear, sensors=60)))
    assert (share - 0.5) * np.sign(shear) > 0.25


def test_random_risers_vibrate_plausibly_and_share_compilations():
    rng, compiled = np.random.default_rng(1), riser_wake.advance._cache_size()
    for _ in range(25):
        riser = replace(random_riser(rng), quantity="displacement")
        motion = in_diameters(riser, 1000)
        assert 0.08 < motion.std() < 0.8
        assert 3 < riser.fs / physics.dominant_frequency_hz(motion, riser.fs) < 60
    assert riser_wake.advance._cache_size() - compiled <= MODE_COUNTS.index(128) + 1


def test_motion_depends_on_the_seed_but_not_on_length_or_sensors():
    short = simulate(replace(NDP, sensors=(30.0, 4.0), directions="xy"), 300, seed=3)
    assert (short.channels, short.directions) == (("y_01", "y_02", "x_01", "x_02"), ("y", "y", "x", "x"))
    np.testing.assert_array_equal(short.positions_m, [30, 4, 30, 4])
    one = replace(NDP, sensors=(4.0,), noise=1.0)
    np.testing.assert_allclose(simulate(one, 700, seed=3).clean[:300, 0], short.clean[:, 1], atol=1e-12)
    for other in simulate(one, 300, seed=4), simulate(one, 300, seed=3, run=1):
        assert np.std(other.clean[:, 0] - short.clean[:, 1]) > 0.2 * short.clean[:, 1].std()


def test_sensor_errors_have_the_stated_sizes():
    record = simulate(replace(NDP, noise=0.2, offset=0.5), 2000)
    errors = (record.samples - record.clean) / record.clean.std()
    assert np.sqrt(errors.var(axis=0).mean()) == pytest.approx(0.2, rel=0.02)
    assert np.sqrt(np.mean(errors.mean(axis=0) ** 2)) == pytest.approx(0.5, rel=0.02)
    spiky = simulate(replace(NDP, noise=0, spike_probability=0.05), 2000)
    assert np.mean(spiky.samples != spiky.clean) == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("length_m", -1, "length_m = -1"),
        ("tension_n", np.nan, "0 or more"),
        ("ends", "free", "pinned, clamped"),
        ("sensors", 0, "from 1 to"),
        ("sensors", 2.5, "whole number"),
        ("sensors", (1, 39), "38 m"),
        ("sensors", [2, 2.0], "only once"),
        ("fs", 5, "sheds vortices at"),
        ("current_m_s", 0.01, "excites no mode"),
    ],
)
def test_bad_settings_are_refused(name, value, message):
    with pytest.raises(InputError, match=message):
        simulate(replace(NDP, **{name: value}), 10)
