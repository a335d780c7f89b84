from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import signal

from vivjax.jobs.cleaners import load_cleaner
from vivjax.modal import twins
from vivjax.modal.cleaner import Cleaner, channel_power, cleaned, log_gains
from vivjax.modal.decoder import unpack
from vivjax.modal.rotor import Rotor
from vivjax.modal.spectrum import transform

FS, DURATION_S = 10.0, 600.0
TIME = np.arange(6000) / FS
RPM = 12 + 0.1 * np.sin(2 * np.pi * TIME / 170)
ROTOR = Rotor.from_rpm(RPM, DURATION_S)


def record(mode_hz=0.9, damping=0.01, line=1.0):
    """Four channels of noise, with one resonance and lines at 3P (0.6 Hz) and 6P."""
    rng = np.random.default_rng(0)
    pole = np.exp(2 * np.pi * mode_hz / FS * (1j - damping))
    mode = signal.lfilter([1], np.poly([pole, pole.conjugate()]), rng.standard_normal(len(TIME)))
    azimuth = 2 * np.pi * np.cumsum(RPM) / 60 / FS
    lines = line * (np.cos(3 * azimuth) + np.cos(6 * azimuth))
    noise = 0.3 * rng.standard_normal((len(TIME), 4))
    return np.outer(mode / mode.std(), [1, 0.7, -0.4, 0.2]) + np.outer(lines, [0.5, -1, 0.8, 0.6]) + noise


def spectrum_of(samples):
    return transform(samples, FS, rotor=ROTOR)


def gain_of(samples):
    return log_gains(load_cleaner(), [spectrum_of(samples)])[0]


def band_db(spectrum, power, hz):
    """Each channel's power within 2% of a frequency."""
    near = np.abs(spectrum.cells.centre / DURATION_S / hz - 1) < 0.02
    return 10 * np.log10(spectrum.cells.bins[near] @ power[near] * spectrum.unit**2)


@pytest.mark.parametrize("size", [0.0, 0.1, 1.0, 30.0, 1e20, np.inf, np.nan])
def test_no_weights_add_energy_or_make_the_csd_indefinite(size):
    shipped, spectrum, rng = load_cleaner(), spectrum_of(record()), np.random.default_rng(1)
    for _ in range(4):
        params = jax.tree.map(lambda leaf: np.float32(size * rng.standard_normal(leaf.shape)), shipped.params)
        (gain,) = log_gains(Cleaner(shipped.architecture, params), [spectrum])
        assert gain.dtype == np.float32 and np.isfinite(gain).all() and (gain <= 0).all()
        csd = cleaned(spectrum.cells, gain).csd
        assert (np.einsum("fii->fi", csd) <= channel_power(spectrum)).all()
        values = np.linalg.eigvalsh(unpack(csd.T.astype(float)).T)
        assert (values[:, 0] >= -1e-6 * values[:, -1]).all()  # Single precision, on cells of rank one.


def test_cleaning_is_d_p_d_with_or_without_jit():
    spectrum = spectrum_of(record())
    gain = -np.random.default_rng(2).exponential(size=spectrum.cells.csd.shape[:2]).astype(np.float32)
    cell = 200
    scale = np.diag(np.exp(gain[cell] / 2))
    for clean in cleaned, jax.jit(cleaned):
        found = unpack(np.asarray(clean(spectrum.cells, gain).csd[cell]))
        np.testing.assert_allclose(found, scale @ unpack(spectrum.cells.csd[cell]) @ scale, rtol=1e-4)


def test_channel_order_scale_and_repeats_do_not_matter():
    samples, order = record(), [2, 0, 3, 1]
    gain = gain_of(samples)
    assert gain.min() < -3
    # Sums in another order round differently in single precision.
    np.testing.assert_allclose(gain_of(samples[:, order] * [1e-3, 2, 1, 3e4]), gain[:, order], atol=2e-3)
    np.testing.assert_allclose(gain_of(np.tile(samples, 3)), np.tile(gain, 3), atol=2e-3)


def test_a_window_with_no_rotor_is_left_alone():
    turning = spectrum_of(record())
    parked = replace(turning, rotor=None)
    first, second, third = log_gains(load_cleaner(), [parked, turning, parked])
    assert first.shape == second.shape == turning.cells.csd.shape[:2]
    assert not first.any() and not third.any()
    np.testing.assert_array_equal(second, gain_of(record()))
    assert not second[turning.cells.bins == 0].any()


@pytest.mark.parametrize("channels", [1, 4])
def test_the_shipped_weights_remove_lines_and_keep_a_resonance(channels):
    spectrum = spectrum_of(record()[:, :channels])
    raw = channel_power(spectrum)
    after = raw * np.exp(log_gains(load_cleaner(), [spectrum])[0])
    for hz in 0.6, 1.2:
        assert (band_db(spectrum, raw, hz) - band_db(spectrum, after, hz) > 15).all()
    assert (band_db(spectrum, raw, 0.9) - band_db(spectrum, after, 0.9) < 1).all()


def test_a_standstill_twin_gives_a_target_that_cuts_lines_and_reshapes_no_resonance():
    # The mode lies within reach of 9P. The twin is 14 dB quieter, three times as damped, and 3% higher.
    spectrum = spectrum_of(record(1.7))
    pair = twins.standstill_pair(spectrum, ROTOR, spectrum_of(0.2 * record(1.75, 0.03, line=0)))
    raw = channel_power(spectrum)
    assert twins.within_reach(spectrum, ROTOR)[pair.resonances].tolist() == [True]
    assert (band_db(spectrum, raw, 0.6) - band_db(spectrum, pair.reference, 0.6) > 15).all()
    assert (band_db(spectrum, raw, 1.7) - band_db(spectrum, pair.reference, 1.7))[:2].max() < 0.1
    away = ~twins.within_reach(spectrum, ROTOR)
    np.testing.assert_array_equal(pair.reference[away], raw[away])


def test_scores_tell_too_little_cleaning_from_too_much():
    spectrum = spectrum_of(record())
    pair = twins.exact_pair(spectrum, ROTOR, spectrum_of(record(line=0)), np.array([0.9]))
    exact = np.log(pair.reference / channel_power(spectrum))
    found = [twins.score([(pair, gain)]) for gain in (exact, 0 * exact, 0 * exact - 10)]
    assert [each["peaks"] for each in found] == [8, 8, 8]  # Two lines in four channels.
    assert [(each["peaks_removed_pct"], each["away_within_1db_pct"]) for each in found] == [
        (100, 100),
        (0, 100),
        (100, 0),
    ]
