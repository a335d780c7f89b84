"""The measures of a validation, against closed forms and cases made to fail them."""

import numpy as np
import pytest
from scipy import signal

from vivjax.modal.metrics import ModeSet, mac
from vivjax.modal.spectra import fourier
from vivjax.simulate import TowerSpec, draw_tower
from vivjax.simulate.days import draw_hours
from vivjax.validation import shapes
from vivjax.validation.bound import cramer_rao, median_error
from vivjax.validation.families import allocation, find_families, members, trend
from vivjax.validation.fingerprints import SAME, fingerprint

FAMILIES = np.array([1.72, 2.13, 2.48])


def test_without_noise_the_bound_is_the_closed_form():
    cycles, zeta = 192, 0.01
    expected = np.sqrt(zeta / (2 * np.pi * cycles)), 1 / np.sqrt(2 * np.pi * zeta * cycles)
    # The closed form is for a band without end and a load of known level.
    np.testing.assert_allclose(cramer_rao(cycles, zeta, 100), expected, rtol=0.06)


def test_in_noise_the_bound_is_that_of_finite_differences():
    cycles, zeta, height = 1400, 0.012, 2.0
    bins = np.arange(700, 2101)

    def log_density(logs):
        frequency, damping, peak, noise = np.exp(logs)
        damped = (2 * damping * bins / frequency) ** 2
        return np.log(noise * (1 + peak * damped / ((1 - (bins / frequency) ** 2) ** 2 + damped)))

    at = np.log([cycles, zeta, height, 1])
    jacobian = np.array([(log_density(at + step) - log_density(at - step)) / 2e-6 for step in 1e-6 * np.eye(4)])
    expected = np.sqrt(np.diag(np.linalg.inv(jacobian @ jacobian.T))[:2])
    np.testing.assert_allclose(cramer_rao(cycles, zeta, 10 * np.log10(height)), expected, rtol=1e-3)


def test_the_median_error_is_that_of_a_sample():
    std = np.array([0.1, 1.0, 3.0])
    sampled = np.median(np.abs(std * np.random.default_rng(0).standard_normal((100_000, 3))))
    assert median_error(std) == pytest.approx(sampled, rel=0.01)


def test_families_are_found_among_strays_and_a_pair_is_one():
    rng, true = np.random.default_rng(0), np.array([0.32, 0.325, *FAMILIES])
    windows = [
        np.r_[(true * (1 + 0.005 * rng.standard_normal(5)))[rng.random(5) < 0.6], np.exp(rng.uniform(-2.3, 1.4))]
        for _ in range(100)
    ]
    np.testing.assert_allclose(find_families(windows, 0.2), [0.3225, *FAMILIES], rtol=0.01)
    assert not len(find_families([np.zeros(0)] * 3, 0.2))


def test_an_order_that_recurs_follows_the_rotor_and_a_mode_is_flat():
    rng = np.random.default_rng(1)
    rpm = rng.uniform(11.5, 12.5, 40)
    windows = list(np.c_[np.full(40, 0.33), rpm / 20] * (1 + 0.003 * rng.standard_normal((40, 2))))
    mode, order = members(windows, find_families(windows, 0.2)).T
    assert (trend(mode, rpm).verdict, trend(order, rpm).verdict) == ("flat", "follows the rotor")
    assert trend(mode, 12 + 0.001 * rng.random(40)).verdict == "undecided"
    assert trend(mode, np.zeros(40)).verdict == "too few turning windows"


def test_allocation_tells_stuck_slots_from_too_few():
    present = np.array([[1, 1, 1], [1, 0, 1], [0, 1, 1], [0, 0, 1]], bool)
    stuck = allocation(present, [FAMILIES[:2]] * 4, FAMILIES, 2)
    few = allocation(present, [FAMILIES[each][-2:] for each in present], FAMILIES, 2)
    keys = "served_roomy_pct", "served_crowded_pct", "worst_family_pct", "on_absent_family_pct"
    np.testing.assert_allclose([stuck[key] for key in keys], [40, 200 / 3, 0, 100])
    np.testing.assert_allclose([few[key] for key in keys], [100, 200 / 3, 50, 0])


@pytest.mark.parametrize(("second_hz", "expected"), [(0.321, (True, 1.0)), (0.36, (False, 0.75))])
def test_mixed_shapes_agree_only_where_the_pair_is_too_close_to_split(second_hz, expected):
    pair = ModeSet(np.array([0.32, second_hz]), np.full(2, 0.01), np.eye(4)[:2])
    turned = pair._replace(shapes=np.array([[3**0.5, 1], [-1, 3**0.5]]) @ pair.shapes)
    assert shapes.agreement(pair, turned) == pytest.approx(expected)
    assert shapes.agreement(pair, pair._replace(shapes=np.eye(4)[1:3]))[1] == pytest.approx(0)


def test_singular_vectors_keep_the_phase_of_a_complex_shape():
    shape, time = np.array([1, 0.5j, -0.3]), np.arange(2000) / 20
    samples = np.outer(np.exp(2j * np.pi * time), shape).real
    mode = ModeSet(np.ones(1), np.full(1, 0.01), np.ones((1, 3)))
    assert mac(shapes.svd_modes(fourier(samples, 20), 100, mode).shapes, shape[None]) > 0.999


def test_a_fingerprint_survives_conversion_and_tells_records_apart():
    rng, spec = np.random.default_rng(2), TowerSpec(nuisance=0.0, first_snr_db=(45, 55))
    one, other = (draw_tower(rng, spec).samples for _ in range(2))
    copy = 1000 * signal.decimate(one + 0.01 * one.std() * rng.standard_normal(one.shape), 2, axis=0)
    assert fingerprint(one) @ fingerprint(copy) > SAME > 0.6 > fingerprint(one) @ fingerprint(other)


def test_a_simulated_family_shows_in_the_windows_where_it_is_excited():
    spec = TowerSpec(high_snr_db=(25, 30), nuisance=0.0, rotor_probability=0.0, duration_s=300)
    hour, excited = next(draw_hours(np.random.default_rng(3), spec, 6))
    coefficients = fourier(hour.samples.reshape(6, -1, 8), hour.fs)
    near = np.round(hour.frequency_hz[2:] * 300).astype(int)[:, None] + np.arange(-3, 4)
    power, excited = (np.abs(coefficients[:, near]) ** 2).sum(-1).mean(-1), excited[:, 2:]
    assert 0 < excited.sum() < excited.size
    assert power[excited].min() > 2 * power[~excited].max()
