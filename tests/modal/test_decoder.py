"""The decoder and its likelihood run in float32; the references are dense float64 formulas."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from vivjax.modal.decoder import (
    Loads,
    Modes,
    Terms,
    correlated_csd,
    decode_csd,
    pack,
    responses,
    uncorrelated_terms,
    unpack,
)
from vivjax.modal.likelihood import whittle

FREQUENCY = np.linspace(0.5, 2.0, 40)
MODES, CHANNELS, LOADS = 2, 3, 2


def complex_normal(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def draw(seed):
    rng = np.random.default_rng(seed)
    modes = Modes(rng.uniform(0.8, 1.5, MODES), rng.uniform(0.005, 0.1, MODES), complex_normal(rng, MODES, CHANNELS))
    spectra, direct = rng.uniform(0.5, 2, (LOADS, len(FREQUENCY))), 0.1 * rng.normal(size=(LOADS, CHANNELS, MODES))
    return modes, Loads(spectra, complex_normal(rng, LOADS, MODES, MODES), direct)


@jax.jit
def decode(modes, loads):
    return correlated_csd(responses(FREQUENCY, modes, loads), loads.spectra)


def dense(packed):
    """[freq, channel, channel]"""
    return np.moveaxis(unpack(np.asarray(packed, float)), -1, 0)


def positive_definite(rng, count):
    factor = complex_normal(rng, count, CHANNELS, 2 * CHANNELS)
    return np.moveaxis(pack(factor @ factor.conj().swapaxes(1, 2)), 0, -1) / (4 * CHANNELS)


def test_packing_is_undone_and_keeps_traces():
    factor = complex_normal(np.random.default_rng(0), 2, 4, 4)
    first, second = factor + factor.conj().swapaxes(1, 2)
    np.testing.assert_allclose(unpack(pack(first)), first, atol=1e-12)
    assert (pack(first) * pack(second)).sum() == pytest.approx(np.trace(first @ second).real)


def test_decoder_equals_the_dense_formula():
    modes, loads = draw(1)
    expected = np.zeros((len(FREQUENCY), CHANNELS, CHANNELS), complex)
    for index, frequency in enumerate(FREQUENCY):
        ratio, zeta = frequency / modes.frequency, modes.damping_ratio
        response = modes.shapes.T @ np.diag(2 * zeta / (1 - ratio**2 + 2j * zeta * ratio))
        for spectrum, to_modes, direct in zip(*loads, strict=True):
            path = response @ to_modes + direct
            expected[index] += spectrum[index] * path @ path.conj().T
    # Rounding the frequency ratio is magnified by 1 / zeta at resonance.
    np.testing.assert_allclose(dense(decode(modes, loads)), expected, atol=3e-5 * np.abs(expected).max())


@pytest.mark.parametrize("zeta", [0.01, 0.05])
def test_one_mode_integrates_to_its_variance(zeta):
    frequency, peak = np.linspace(0, 40, 40_001), 3.0
    modes = Modes(np.array([2.0]), np.array([zeta]), np.ones((1, 1), complex))
    density = decode_csd(uncorrelated_terms(frequency, modes, np.array([peak])))[0, 0]
    # pi f_n zeta times the peak. The tail beyond 20 f_n holds under 1e-5 of the area; the rest is float32.
    np.testing.assert_allclose(np.trapezoid(density, frequency), np.pi * 2.0 * zeta * peak, rtol=1e-4)


def test_a_diagonal_force_gives_the_rank_one_sum():
    modes, peak = draw(2)[0], np.array([2.0, 0.5])
    loads = Loads(np.ones((1, len(FREQUENCY))), np.diag(np.sqrt(peak))[None] + 0j, np.zeros((1, CHANNELS, MODES)))
    expected = decode_csd(uncorrelated_terms(FREQUENCY, modes, peak))
    chex.assert_trees_all_close(decode(modes, loads), expected, atol=3e-5 * float(expected.max()))


def test_parts_add():
    modes, noise = draw(3)[0], np.diag([1.0, 2.0, 3.0])
    modal = uncorrelated_terms(FREQUENCY, modes, np.ones(MODES))
    both = decode_csd(modal, Terms(FREQUENCY[None], noise[None]))
    np.testing.assert_allclose(both - decode_csd(modal), noise[:, :, None] * FREQUENCY, atol=1e-5)


def test_any_parameters_give_a_positive_semidefinite_csd():
    for seed in range(30):
        values = np.linalg.eigvalsh(dense(decode(*draw(seed))))
        assert (values[:, 0] > -1e-6 * values[:, -1]).all()  # Zero, to float32.


def test_jit_and_vmap_equal_a_loop():
    drawn = [draw(seed) for seed in range(3)]
    together = jax.jit(jax.vmap(decode))(*jax.tree.map(lambda *leaves: np.stack(leaves), *drawn))
    looped = jnp.stack([decode.__wrapped__(*each) for each in drawn])
    chex.assert_trees_all_close(together, looped, atol=3e-5 * float(looped.max()))


def test_whittle_is_the_gaussian_likelihood_of_the_coefficients():
    rng, count = np.random.default_rng(4), np.array([1, 5, 12])
    model, bins = positive_definite(rng, len(count)), [complex_normal(rng, each, CHANNELS) for each in count]
    measured = np.stack([pack(y.T @ y.conj() / len(y)) for y in bins], axis=-1)
    expected = 0.0
    for matrix, y in zip(dense(model), bins, strict=True):
        covariance = np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]) / 2
        expected -= np.sum(scipy.stats.multivariate_normal(cov=covariance).logpdf(np.hstack([y.real, y.imag])))
    constant = count.sum() * CHANNELS * (np.log(np.pi) + 1)
    assert float(jax.jit(whittle)(model, measured, 1.0 * count)) == pytest.approx(expected - constant, rel=1e-5)


def test_whittle_gradient_equals_finite_differences():
    rng, count = np.random.default_rng(5), np.array([1.0, 0.0, 12.0])
    model, measured = positive_definite(rng, 3), positive_definite(rng, 3)

    def cost(packed):
        trace = np.trace(np.linalg.solve(dense(packed), dense(measured)), axis1=1, axis2=2).real
        return count @ (np.linalg.slogdet(dense(packed))[1] + trace)

    steps = 1e-6 * np.eye(model.size).reshape(-1, *model.shape)
    expected = np.reshape([(cost(model + step) - cost(model - step)) / 2e-6 for step in steps], model.shape)
    gradient = jax.jit(jax.grad(lambda packed: 2 * whittle(packed, measured, count)))(model)
    np.testing.assert_allclose(gradient, 2 * expected, atol=1e-4 * np.abs(expected).max())
