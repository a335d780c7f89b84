import numpy as np
import pytest
import scipy.signal

from vivjax.viv import examples, span
from vivjax.viv.gauge import gauge_of

PLACES = np.array([0.0, 1.0, 2.2, 3.0, 4.1, 5.0, 6.0, 7.3, 8.0, 9.0])


def waves(places, rows=1500):
    """Two narrow bands that travel in opposite directions, one with under three sensors to a wavelength."""
    rng, time = np.random.default_rng(0), np.arange(rows)[:, None]
    slow = scipy.signal.lfilter([0.2], [1, -0.98], rng.normal(size=(2, rows, 1, 2)) @ [1, 1j], axis=1)
    return (
        slow[0] * np.exp(1j * (0.6 * time - 0.8 * places)) + slow[1] * np.exp(1j * (1.7 * time + 2.2 * places))
    ).real


def noisy(run):
    return run + 0.03 * np.random.default_rng(1).normal(size=run.shape)


def test_motion_between_sensors_and_its_spread():
    run, truth = noisy(waves(PLACES)), noisy(waves(np.array([4.6])))
    live, start = np.ones(10, bool), np.arange(1000, 1460, 5)
    field = span.field_of([run[:1000]], PLACES, live)
    value, spread = span.between(field, PLACES, live, 4.6, examples.windows([run], start, 30))
    wanted = examples.windows([truth], start, 30)[:, 0]
    straight = examples.windows([run @ span.shares(PLACES, [4.6]).T], start, 30)[:, 0]
    assert np.mean((value - wanted) ** 2) < 0.02 * np.mean((straight - wanted) ** 2)
    assert 0.85 < np.mean(abs(value - wanted) < 1.645 * spread) < 0.99


def test_missing_and_stuck_samples_are_estimated_from_no_later_row():
    clean = noisy(waves(PLACES)) + np.arange(10)
    gauge, run = gauge_of([clean[:1000]], PLACES), clean[1000:].copy()
    lost = np.random.default_rng(2).random(run.shape) < 0.03
    run[lost], run[200:, 4], run[100:110] = np.nan, 1.5 + 1e-3 * clean[:300, 0], np.nan
    ready = gauge.standardised(run)
    assert np.flatnonzero(np.isnan(ready).any(1)).tolist() == list(range(100 + span.LONGEST_DROPOUT, 110))
    misses = (gauge.restored(ready) - clean[1000:])[230:]
    assert np.mean(misses[lost[230:]] ** 2) < 0.02 * clean.var(0).mean()
    assert np.mean(misses[:, 4] ** 2) < 0.02 * clean.var(0).mean()
    for end in 50, 105, 203, 260:
        np.testing.assert_allclose(gauge.standardised(run[:end]), ready[:end], atol=1e-12)
        np.testing.assert_allclose(
            gauge.standardised(run[end - 1 - gauge.memory : end])[-1], ready[end - 1], atol=1e-12
        )


def test_dead_sensors_and_one_in_other_units():
    run = noisy(waves(PLACES))
    odd = run * np.where(np.arange(10) == 7, 1000, 1)
    odd[:, 1], odd[:, 2], odd[100:, 3] = 4.0, np.nan, 0.0
    odd[:, 4] = 1e-3 * np.random.default_rng(0).normal(size=len(odd))
    gauge = gauge_of([odd], PLACES)
    assert np.flatnonzero(~gauge.live).tolist() == [1, 2, 3, 4]
    ready = gauge.standardised(odd)
    np.testing.assert_allclose(ready.std(0), gauge.live, atol=0.05)
    np.testing.assert_allclose(gauge.restored(ready)[:, [0, 1, 7]], odd[:, [0, 1, 7]], atol=1e-9)


def test_drift_is_not_the_dominant_motion():
    time = np.arange(4000)[:, None]
    run = np.cos(2 * np.pi * time / 12.5 + PLACES) + 20 * time / 4000
    run[:, 0] = np.random.default_rng(0).normal(size=4000).cumsum()
    assert gauge_of([run], PLACES).period == pytest.approx(12.5, rel=0.01)


def test_spikes_are_replaced_but_loud_motion_is_not():
    clean = noisy(waves(PLACES))
    run = clean.copy()
    run[[300, 301, 700, 1200], [2, 2, 2, 6]] = 5000, 5000, -40, 1e9
    gauge, wanted = gauge_of([run], PLACES), gauge_of([clean], PLACES)
    np.testing.assert_allclose(gauge.standardised(run), wanted.standardised(clean), atol=0.3)
    assert np.isnan(gauge.measured(run)).sum() == 4
    assert np.isfinite(gauge.measured(clean * np.linspace(1, 30, len(clean))[:, None])).all()
    for end in 301, 1201:
        np.testing.assert_array_equal(gauge.measured(run[:end]), gauge.measured(run)[:end])
