import numpy as np
import pytest

from vivjax.records import decimate


def tones(frequencies_hz, fs, count=6001):
    return np.sin(2 * np.pi * np.outer(np.arange(count) / fs, frequencies_hz) + 1)


@pytest.mark.parametrize(("fs", "factor"), [(20, 2), (31.25, 3), (250, 25)])
def test_band_is_flat_and_free_of_aliases(fs, factor):
    wanted = tones(np.linspace(0.05, 4, 20), fs)
    kept, new_fs = decimate(wanted, fs, 4)
    assert (new_fs, kept.shape) == (fs / factor, wanted[::factor].shape)
    inner = slice(20, -20)  # The filter reaches 17 output samples each way.
    np.testing.assert_allclose(kept[inner], wanted[::factor][inner], atol=1e-4)
    aliases, _ = decimate(tones(np.linspace(new_fs - 4, fs / 2, 50), fs), fs, 4)
    assert np.abs(aliases[inner]).max() < 10 ** (-90 / 20)


def test_gravity_and_drift_leave_no_transient():
    motion = 1e-3 * tones([0.3], 100)[:, 0]
    samples = 9.81 + np.linspace(0, 1, len(motion)) + motion
    kept, _ = decimate(samples, 100, 4)
    # Mirroring bends the motion itself at the ends, by a few percent of its amplitude.
    np.testing.assert_allclose(kept, samples[::10], rtol=0, atol=5e-5)


def test_input_is_returned_when_no_factor_fits():
    samples = tones([1], 19)
    kept, fs = decimate(samples, 19, 4)
    assert kept is samples and fs == 19
