from itertools import pairwise

import numpy as np
import pytest
import scipy.signal

from vivjax.modal.decoder import pack
from vivjax.modal.spectra import cell_csd, cell_edges, csd, fourier, psd
from vivjax.modal.spectrum import transform

FS = 20.0


@pytest.fixture(scope="module")
def samples():
    """Correlated noise on an offset and a drift. All comparisons are in float64 unless they say otherwise."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(4000, 3)) @ rng.normal(size=(3, 3)) + 5 + np.linspace(0, 2, 4000)[:, None]


@pytest.mark.parametrize("segment", [256, 255])
def test_welch_densities_agree_with_scipy(samples, segment):
    options = {"fs": FS, "nperseg": segment, "detrend": "linear", "axis": 0}
    expected_hz, expected = scipy.signal.csd(samples[:, None, :], samples[:, :, None], **options)
    frequency_hz, density = csd(samples, FS, segment)
    np.testing.assert_allclose(frequency_hz, expected_hz)
    np.testing.assert_allclose(density, expected, atol=1e-12)
    np.testing.assert_allclose(psd(samples, FS, segment)[1], scipy.signal.welch(samples, **options)[1], atol=1e-12)


def test_phase_is_positive_where_the_second_channel_lags():
    noise, lag = np.random.default_rng(1).normal(size=20_001), 1
    frequency_hz, density = csd(np.column_stack([noise[lag:], noise[:-lag]]), FS, 256)
    # The shifted segments share all but one sample, which leaves a few milliradians of scatter.
    np.testing.assert_allclose(np.angle(density[2:-1, 0, 1]), 2 * np.pi * frequency_hz[2:-1] * lag / FS, atol=0.02)


def test_fourier_power_integrates_to_the_tapered_variance(samples):
    power = np.abs(fourier(samples, FS)) ** 2
    power[[0, -1]] /= 2
    taper = scipy.signal.get_window(("tukey", 0.05), len(samples))
    variance = taper**2 @ scipy.signal.detrend(samples, axis=0) ** 2 / (taper @ taper)
    np.testing.assert_allclose(power.sum(0) * FS / len(samples), variance, rtol=1e-10)


def test_cell_csd_equals_a_loop_over_cells(samples):
    coefficients, edges = fourier(samples, FS), cell_edges(1500)
    expected = [np.mean([np.outer(y, y.conj()) for y in coefficients[a:b]], axis=0) for a, b in pairwise(edges)]
    np.testing.assert_allclose(cell_csd(coefficients, edges), pack(np.array(expected)), atol=1e-12)


def test_cells_and_units_give_back_the_csd(samples):
    mixed = samples * [1, 1e3, 1]
    spectrum = transform(mixed, FS)
    used = spectrum.cells.bins > 0
    density = spectrum.cells.csd[used]
    expected = cell_csd(fourier(mixed, FS) / spectrum.unit, spectrum.edges)
    np.testing.assert_allclose(density, expected, atol=1e-6 * np.abs(expected).max())  # Cells are float32.
    np.testing.assert_array_equal(spectrum.cells.bins[used], np.diff(spectrum.edges))
    assert spectrum.unit[1] / spectrum.unit[0] == pytest.approx(1e3)
