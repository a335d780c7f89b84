import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from vivjax.viv import physics

FS = 100.0
EVEN = np.linspace(0.2, 9.8, 25)
UNEVEN = np.random.default_rng(0).permutation(np.delete(EVEN, [4, 5, 17]) + 0.12 * np.sin(np.arange(22) ** 2))


def waves(places, forward=1.0, backward=0.0, hz=11.3, length=400):
    phase, along = 2 * np.pi * hz * np.arange(length)[None, :, None] / FS, 2.1 * places
    return forward * np.cos(phase - along) + backward * np.cos(phase + along + 0.7)


def test_spectrum_integrates_to_the_variance_of_the_live_sensors():
    records = 3 * waves(EVEN) + EVEN
    records[..., 3] = np.nan
    frequency_hz, psd = physics.mean_spectrum(records, FS)
    assert psd.sum() * frequency_hz[1] == pytest.approx(4.5, rel=1e-3)


@pytest.mark.parametrize("length", [35, 200, 5000])
@pytest.mark.parametrize("hz", [11.3, 20.37, 31.0])
def test_dominant_frequency_of_a_tone_lies_between_bins(length, hz):
    assert physics.dominant_frequency_hz(waves(EVEN, hz=hz, length=length), FS) == pytest.approx(hz, rel=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_dominant_frequency_of_a_broad_peak_under_noise_and_drift(seed):
    rng = np.random.default_rng(seed)
    peak = signal.lfilter(*signal.iirpeak(12, 6, FS), rng.standard_normal((1, 4000, 8)), axis=1)
    records = peak + peak.std() * (rng.standard_normal(peak.shape) + np.linspace(-1, 1, 4000)[:, None])
    assert physics.dominant_frequency_hz(records, FS) == pytest.approx(12, rel=0.02)  # The peak is 17% wide.


@pytest.mark.parametrize(("power", "expected_hz"), [(0.9, 30), (0.6, 10)])
def test_only_a_near_tie_for_the_dominant_frequency_goes_to_the_expected_band(power, expected_hz):
    records = waves(EVEN, hz=10, length=5000) + np.sqrt(power) * waves(EVEN, hz=30, length=5000)
    assert physics.dominant_frequency_hz(records, FS) == pytest.approx(10, rel=2e-3)
    assert physics.dominant_frequency_hz(records, FS, near_hz=29) == pytest.approx(expected_hz, rel=2e-3)


def test_rms_is_about_the_offset_that_all_records_share():
    records = np.array([[[4, 1, np.nan], [4, np.nan, np.nan]], [[6, 3, np.nan], [6, np.nan, np.nan]]])
    np.testing.assert_allclose(physics.rms_along_span(records), [1, 1, np.nan])


@pytest.mark.parametrize("places", [EVEN, UNEVEN])
@pytest.mark.parametrize(("forward", "backward"), [(1, 0), (0, 1), (1, 1), (2, 1)])
def test_wave_direction_is_the_share_of_forward_power(places, forward, backward):
    records = waves(places, forward, backward) + places
    records[..., 7], records[..., 11], records[:, 50:53, 2] = np.nan, 0.1, np.nan
    share = forward**2 / (forward**2 + backward**2)
    assert physics.wave_direction(records, places) == pytest.approx(share, abs=0.01)


def test_wave_direction_takes_sensors_as_even_and_noise_as_undirected():
    noise = np.random.default_rng(0).standard_normal((4, 400, 25))
    assert physics.wave_direction(noise) == pytest.approx(0.5, abs=0.05)
    assert physics.wave_direction(waves(EVEN) + 0.3 * noise) > 0.97


def test_measures_that_a_record_cannot_give_are_nan():
    assert np.isnan(physics.wave_direction(waves(EVEN[:2])))
    for value in 0.0, np.nan:
        assert np.isnan(physics.wave_direction(np.full((1, 50, 5), value)))
        assert np.isnan(physics.dominant_frequency_hz(np.full((1, 50, 5), value), FS))


def test_fatigue_of_a_tone_is_its_frequency_times_its_range_cubed():
    tone = np.cos(2 * np.pi * 5 * np.arange(401) / FS)
    records = np.tile(tone[None, :, None] * [1, 3, 0, np.nan] + 7, (2, 1, 1))
    np.testing.assert_allclose(physics.fatigue_damage_rate(records, FS), [5 * 2**3, 5 * 6**3, 0, np.nan])


def test_fatigue_of_the_astm_e1049_example():
    loads = np.array([-2, 1, -3, 5, -1, 3, -4, 4, -2.0])
    damage = 0.5 * 3**3 + 1.5 * 4**3 + 0.5 * 6**3 + 8**3 + 0.5 * 9**3
    np.testing.assert_allclose(physics.fatigue_damage_rate(loads[None, :, None], 8.0), [damage])


@pytest.mark.parametrize("length", [1, 7, 40])
def test_nearest_distance_equals_a_search_of_every_shift(length, monkeypatch):
    monkeypatch.setattr(physics, "_BLOCK_VALUES", 2000)
    rng = np.random.default_rng(length)
    runs = [100 + rng.standard_normal((rows, 3)) for rows in (211, 5, 40)]
    queries = 100 + rng.standard_normal((9, length, 3))
    windows = np.concatenate([sliding_window_view(run, (length, 3))[:, 0] for run in runs if len(run) >= length])
    expected = np.sqrt(np.mean((queries[:, None] - windows) ** 2, axis=(2, 3)).min(axis=1))
    np.testing.assert_allclose(physics.nearest_window_distance(queries, runs), expected)


def test_a_copy_is_at_no_distance_unless_it_spans_two_runs():
    runs = np.random.default_rng(0).standard_normal((2, 100, 4))
    runs[..., 2] = np.nan
    queries = np.stack([runs[1, 80:], np.concatenate([runs[0, 90:], runs[1, :10]])])
    copied, spanning = physics.nearest_window_distance(queries, runs)
    assert copied == 0
    assert spanning > 0.8


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match="as long as the queries"):
        physics.nearest_window_distance(np.zeros((1, 9, 2)), [np.zeros((8, 2))])
    with pytest.raises(ValueError, match="count, length, sensor"):
        physics.rms_along_span(np.zeros((9, 2)))
