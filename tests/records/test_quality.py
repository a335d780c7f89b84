"""Channels that drift or clip, and healthy ones that resemble them."""

import numpy as np
import pytest
from scipy.signal import lfilter

from vivjax.records import open_record, windows

STEP = np.arange(12_000.0)
NOISE = np.random.default_rng(0).normal(size=(2, len(STEP)))
MOTION = lfilter([1], [1, -1.9, 0.98], NOISE[0])
MOTION /= MOTION.std()


def checked(series):
    (window,) = windows(open_record(np.stack([NOISE[1], NOISE[0], series], axis=1), fs=20))
    return len(window.channels) == 3, " ".join(window.notes)


@pytest.mark.parametrize(
    "series",
    [
        -STEP,
        9.81 - 1e-07 * STEP,
        (3 - STEP / 700).round(2),
        np.float32(5 - STEP / 3),
        np.exp(-STEP / 5000),
        STEP % 256,
        -STEP % 16,
        STEP // 20 % 60,
        np.where(STEP < 300, STEP, STEP - 300),
        (3.7 * STEP % 360).round(1),
    ],
    ids=range(10),
)
def test_drift_or_counter_is_dropped(series):
    kept, note = checked(series)
    assert not kept and note.startswith("ch3 dropped: it only")


@pytest.mark.parametrize(
    "series",
    [
        MOTION.clip(-1, 1),
        MOTION.clip(None, 2),
        9.81 + MOTION.clip(-2, None),
        MOTION.clip(-1.5, 1.5).round(1),
        MOTION.clip(-1, 1) + 0.001 * NOISE[1],
        np.sin(0.1234 * STEP).clip(-0.8, 0.8),
    ],
    ids=range(6),
)
def test_clipped_channel_is_dropped(series):
    kept, note = checked(series)
    assert not kept and note.startswith("ch3 dropped: it is clipped")


def test_slight_clipping_is_noted():
    rail = np.sort(MOTION)[-25]
    kept, note = checked(MOTION.clip(None, rail))
    assert kept and note.startswith("ch3: slightly clipped in 2")


@pytest.mark.parametrize(
    "series",
    [MOTION + STEP / 100, MOTION + STEP / 4, MOTION.round(), (NOISE[0] / 4).round(), (NOISE[0] / 8 + 0.4).round()],
    ids=range(5),
)
def test_vibration_with_drift_or_coarse_steps_is_kept(series):
    assert checked(series) == (True, "")


@pytest.mark.parametrize("period", [3, 4, 7.31, 8.0001, 20, 20.00001, 50, 64, 100, 123.4])
def test_steady_sine_is_not_clipping(period):
    for phase in (0, 0.05, 0.3):
        sine = np.sin(2 * np.pi * STEP / period + phase)
        for series in (sine, sine.round(1), sine.round(2), (3.49 * sine).round()):
            assert checked(series) == (True, "")
