"""A window loses only the part that an earthquake or a rotor's stop spoils."""

import numpy as np
import pytest

from vivjax.records import Window, steady_part

FS, COUNT = 20, 12_000
SECONDS = np.arange(COUNT) / FS


def window(seed, gain=0.0, at_s=400, rpm=None):
    """Two modes in four channels, under a steady load and 15 s of one `gain` times as strong."""
    rng, samples = np.random.default_rng(seed), np.zeros((COUNT, 4))
    for mode_hz in 0.35, 2.5:
        load = rng.normal(size=COUNT) * (1 + gain * (np.abs(SECONDS - at_s) < 7.5))
        ratio = np.fft.rfftfreq(2 * COUNT, 1 / FS) / mode_hz
        motion = np.fft.irfft(np.fft.rfft(load, 2 * COUNT) * ratio**2 / (1 - ratio**2 + 0.04j * ratio))[:COUNT]
        samples += np.outer(motion, rng.normal(size=4))
    return Window("", "0", FS, samples + 0.3 * rng.normal(size=samples.shape), rpm=rpm)


@pytest.mark.parametrize("seed", range(10))
def test_steady_vibration_is_left_whole(seed):
    steady = window(seed, rpm=12 + 2 * np.sin(SECONDS / 20))
    assert steady_part(steady) is steady


@pytest.mark.parametrize("gain", [10, 100])
@pytest.mark.parametrize("at_s", [100, 400])
def test_an_earthquake_is_cut_out(gain, at_s):
    shaken = window(0, gain, at_s)
    kept = steady_part(shaken)
    first, duration_s = round(kept.offset_s * FS), len(kept.samples) / FS
    assert not kept.offset_s - 7.5 < at_s < kept.offset_s + duration_s + 7.5
    assert duration_s > 330
    assert "earthquake" in kept.notes[0]
    np.testing.assert_array_equal(kept.samples, shaken.samples[first : first + len(kept.samples)])


@pytest.mark.parametrize(("stop_s", "span_s"), [(400, (0, 403)), (100, (124, 600))])
def test_the_longer_state_of_a_rotor_is_kept(stop_s, span_s):
    kept = steady_part(window(0, rpm=np.interp(SECONDS, [stop_s, stop_s + 30], [12, 0])))
    assert (kept.offset_s, kept.offset_s + len(kept.rpm) / FS) == pytest.approx(span_s, abs=0.1)
    assert "rotor starts or stops" in kept.notes[0]


def test_a_rotor_that_keeps_starting_leaves_nothing():
    kept = steady_part(window(0, rpm=12.0 * (SECONDS % 200 < 100)))
    assert kept.samples is None
    assert kept.status.startswith("unsteady")
