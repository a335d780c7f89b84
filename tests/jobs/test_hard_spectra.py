"""Spectra that are crowded, free of noise or not stationary. All share one size, so that it compiles once."""

import numpy as np
import pytest

import vivjax

FS, COUNT, CHANNELS = 20, 12000, 8
TIME = np.arange(COUNT)[:, None] / FS


def record(frequency_hz, height, damping_ratio=0.005):
    """Modes of random shapes, `height` times the noise in amplitude at resonance."""
    rng, hz = np.random.default_rng(0), np.fft.rfftfreq(2 * COUNT, 1 / FS)[:, None]
    ratio = hz / np.asarray(frequency_hz)
    gain = height * 2 * damping_ratio * ratio**2 / (1 - ratio**2 + 2j * damping_ratio * ratio)
    modal = np.fft.irfft(gain * np.fft.rfft(rng.standard_normal((2 * COUNT, ratio.shape[1])), axis=0), axis=0)[:COUNT]
    return modal @ rng.standard_normal((ratio.shape[1], CHANNELS)) + rng.standard_normal((COUNT, CHANNELS))


def found(samples, band_hz):
    return vivjax.identify(samples, fs=FS, band_hz=band_hz, seek_rotor=False)


def assert_each_found(modes, frequency_hz):
    # Frequency scatters by under 0.3% here.
    assert (abs(modes.frequency_hz.to_numpy() / np.array(frequency_hz)[:, None] - 1).min(1) < 0.01).all()


def test_more_modes_than_the_network_has_peaks_are_all_found():
    frequency_hz = np.geomspace(0.7, 3.8, 24)
    modes = found(record(frequency_hz, 10), (0.1, 4)).modes
    assert_each_found(modes, frequency_hz)
    assert len(modes) <= 25


def test_strong_modes_below_the_band_do_not_crowd_out_weak_ones_inside_it():
    frequency_hz = [*np.geomspace(0.2, 2.2, 30), 3.3, 3.8]
    assert_each_found(found(record(frequency_hz, np.array([20] * 30 + [1.5] * 2)), (3, 4)).modes, [3.3, 3.8])


def test_the_sidelobes_of_a_loud_tone_are_no_modes():
    samples = record([0.5, 1.7], 10) + 300 * np.sin(2 * np.pi * 3.0137 * TIME) * np.linspace(-1, 2, CHANNELS)
    result = found(samples, (0.1, 4))
    np.testing.assert_allclose(result.modes.frequency_hz, [0.5, 1.7], rtol=0.01)
    tones = result.candidates[result.candidates.reason == "steady tone"]
    assert abs(tones.frequency_hz - 3.0137).min() < 2 / 600


def test_a_free_decay_is_refused_and_not_split_into_modes():
    decay = np.exp(-0.01 * np.pi * TIME) * np.sin(np.pi * TIME) * np.linspace(1, 2, CHANNELS)
    result = found(decay + 1e-3 * np.random.default_rng(0).standard_normal(decay.shape), (0.1, 4))
    assert result.modes.empty
    assert result.windows.status[0].startswith("a transient")


@pytest.mark.parametrize("band_hz", [(0.1, 4), (1.2, 4)])
def test_the_band_does_not_move_the_modes_inside_it(band_hz):
    samples = record([0.5, 1.0, 1.7, 2.9], 10)
    whole, part = (found(samples, each).modes.query("frequency_hz > 1.2") for each in ((0.05, 4), band_hz))
    # A tenth of the standard deviation.
    np.testing.assert_allclose(part.frequency_hz, whole.frequency_hz, atol=0.1 * whole.frequency_std_hz.min())


def test_a_record_sampled_once_a_minute_is_analysed():
    samples = np.random.default_rng(0).standard_normal((COUNT // 2, CHANNELS))
    result = vivjax.identify(samples, fs=1 / 60, window_s=1e6)
    assert (result.windows.status[0], len(result.modes)) == ("ok", 0)
