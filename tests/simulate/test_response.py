import numpy as np
import pytest
from scipy import signal

from vivjax.simulate import response, rotor, sensors
from vivjax.simulate.response import Colour, Modes

FS = 20.0


def one_mode(frequency_hz, zeta, shape=(1.0,)):
    return Modes(np.array([frequency_hz]), np.array([zeta]), np.array([shape]), np.array([20.0]))


def ambient(rng, modes, length, quantity="displacement", colour=Colour()):  # noqa: B008
    loads = response.draw_loads(rng, 1, response.load_length(modes, length, FS), FS, 0.0, 0.0)
    return response.respond(rng, modes, loads, colour, quantity, length, FS)


@pytest.mark.parametrize("quantity", ["displacement", "velocity", "acceleration"])
@pytest.mark.parametrize("natural_hz", [0.3, 7.5])
def test_a_sinusoid_gets_the_continuous_gain_and_phase(natural_hz, quantity):
    time, zeta, shape = np.arange(20_000) / FS, 0.03, np.array([1.0, 0.5 * np.exp(0.7j)])
    modes, power = one_mode(natural_hz, zeta, shape), response.DERIVATIVES[quantity]
    for ratio in 0.5, 1.0, 1.2:
        load = np.exp(2j * np.pi * ratio * natural_hz * time)
        motion = response.respond(np.random.default_rng(0), modes, load.real[None], Colour(), quantity, 2000, FS)
        gain = 10 * 2 * zeta * (1j * ratio) ** power / (1 - ratio**2 + 2j * zeta * ratio)
        np.testing.assert_allclose(motion, (gain * shape[:, None] * response.recorded(load, 2000)).real, atol=1e-8)


def test_free_decay_has_the_exact_pole_close_to_nyquist():
    motion = response.respond(
        np.random.default_rng(0), one_mode(8.0, 0.004), np.zeros((1, 300)), Colour(), "velocity", 200, FS
    )[0]
    a1, a2 = np.linalg.lstsq(np.column_stack([motion[1:-1], motion[:-2]]), -motion[2:])[0]
    pole = np.log(np.roots([1, a1, a2])[0]) * FS
    np.testing.assert_allclose([abs(pole) / (2 * np.pi), -pole.real / abs(pole)], [8.0, 0.004], rtol=1e-9)


def test_psd_under_a_coloured_load_has_no_aliased_part():
    motion = ambient(np.random.default_rng(1), one_mode(6.0, 0.05), 400_000, "acceleration", Colour(0.5, 2.0))[0]
    frequency_hz, psd = signal.welch(motion, FS, nperseg=512)
    r = frequency_hz / 6
    expected = 100 * (0.1 * r**2) ** 2 / ((1 - r**2) ** 2 + (0.1 * r) ** 2) * (1 + 12**2) / (1 + (12 * r) ** 2)
    np.testing.assert_allclose(psd[10:-1], expected[10:-1], rtol=0.1)  # 1500 averages scatter by 2.6%.


@pytest.mark.parametrize("shape", [1.0, 1j])
def test_a_mode_that_outlasts_the_record_is_stationary_from_the_start(shape):
    rng = np.random.default_rng(2)
    records = np.array([ambient(rng, one_mode(1.0, 0.002, (shape,)), 400)[0] for _ in range(600)])
    variance = np.pi * 0.002 * 1.0 * 100  # pi zeta f times the peak PSD. The mean of 600 scatters by 4%.
    np.testing.assert_allclose([np.mean(records[:, :20] ** 2), np.mean(records[:, -20:] ** 2)], variance, rtol=0.13)


def test_gusty_correlated_loads_keep_unit_psd():
    loads = response.draw_loads(np.random.default_rng(3), 8, 50_000, FS, correlation=0.8, gustiness=0.5)
    np.testing.assert_allclose(loads.var(axis=1), FS / 2, rtol=0.05)
    assert 0.2 < np.abs(np.corrcoef(loads) - np.eye(8)).max() < 0.8
    assert np.ptp(np.log(loads[0].reshape(50, -1).std(axis=1))) > 1


@pytest.mark.parametrize(("blades", "orders"), [(3, [1, 3, 6, 9, 12, 15, 18]), (5, [1, 5, 10, 15])])
def test_rotor_lines_keep_phase_with_a_varying_rotor(blades, orders):
    rng = np.random.default_rng(4)
    rpm = rotor.draw_speed(rng, 12.0, 0.05, 16_000, FS)
    load = rotor.rotor_loads(rng, rpm, blades, 1, FS, line_db=(20, 20), hump_db=(-200, -200))[0, 1000:]
    angles = np.outer(2 * np.pi * np.cumsum(rpm)[1000:] / (60 * FS), orders)
    basis = np.hstack([np.cos(angles), np.sin(angles)])
    assert np.std(load - basis @ np.linalg.lstsq(basis, load)[0]) < 1e-4 * load.std()  # Single precision.
    assert np.std(np.log(rpm)) == pytest.approx(0.05, rel=0.5)


def test_orders_above_nyquist_are_left_out():
    assert rotor.rotor_orders(3, top_rpm=15.0, fs=5.0).tolist() == [1, 3, 6, 9]


def test_without_nuisances_the_noise_is_white_and_differs_by_channel():
    samples = sensors.measure(np.random.default_rng(5), np.zeros((8, 40_000)), FS, (0.1, 4), 4.0, nuisance=0.0)
    level_db = 10 * np.log10(signal.welch(samples.T, FS, nperseg=32)[1][:, 2:-1])
    assert np.ptp(level_db, axis=1).max() < 0.6
    assert np.abs(level_db.mean(axis=1)).max() < 4.1 and np.ptp(level_db.mean(axis=1)) > 2


def test_roll_off_spares_the_band():
    rng = np.random.default_rng(6)
    noise = np.sqrt(FS / 2) * rng.standard_normal((1, 40_000))
    frequency_hz, psd = signal.welch(sensors.roll_off(rng, noise, FS, (0.1, 4))[0], FS, nperseg=64)
    np.testing.assert_allclose(psd[(frequency_hz > 0.5) & (frequency_hz < 3)], 1, rtol=0.15)
    assert psd[-2] < 0.02
