"""FDD, SSI-COV and SSI-DATA on records whose modes are known."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import signal

from vivjax import InputError, classical
from vivjax.classical import METHODS, Settings, stabilisation
from vivjax.modal.metrics import ModeSet, mac, matches, score
from vivjax.modal.rotor import Rotor
from vivjax.simulate import TowerSpec, draw_tower

FS, BAND = 20.0, (0.1, 4.0)
SSI = ("ssi-cov", "ssi-data")
each_method = pytest.mark.parametrize("method", METHODS)


def resonance(rng, hz, damping, count=12000):
    """White noise through the exact pole pair, with unit variance."""
    pole = np.exp(2 * np.pi * hz / FS * (-damping + 1j * np.sqrt(1 - damping**2)))
    motion = signal.lfilter([1, 0, -1], np.poly([pole, pole.conj()]).real, rng.standard_normal(count + 4000))[4000:]
    return motion / motion.std()


def record(rng, *parts, noise=0.2):
    """The sum of (series, shape) parts, and white noise."""
    motion = sum(np.outer(series, shape) for series, shape in parts)
    return motion + noise * rng.standard_normal(motion.shape)


def tower(seed, **changes):
    values = {"rotor_probability": 0.0, "high_snr_db": (20, 30), "nuisance": 0.0} | changes
    return draw_tower(np.random.default_rng(seed), TowerSpec(**values))


def reasons_near(result, hz):
    return list(result.candidates.reason[np.abs(result.candidates.frequency_hz / hz - 1) < 0.05])


@each_method
def test_a_clean_one_percent_mode_gives_one_percent(method):
    rng, found = np.random.default_rng(0), []
    for _ in range(16):
        modes = classical.identify(record(rng, (resonance(rng, 2.0, 0.01), [1, 0.5, -0.3])), FS, method).modes
        found.append([each[np.abs(modes.frequency - 2).argmin()] for each in modes[:2]])
    # One record scatters by at least 0.12% and 12%, so these are over three deviations of the mean of 16.
    frequency, damping = np.mean(found, axis=0)
    assert frequency == pytest.approx(2.0, rel=0.001)
    assert damping == pytest.approx(0.01, rel=0.11)


@each_method
@pytest.mark.parametrize("seed", [4, 7, 8, 10])
def test_a_ragged_peak_is_one_mode(method, seed):
    rng = np.random.default_rng(seed)
    samples = record(rng, (resonance(rng, 0.33, 0.02), [1, 0.4, 0]))
    assert reasons_near(classical.identify(samples, FS, method, band_hz=BAND), 0.33).count("") == 1


@each_method
def test_two_modes_under_one_peak_are_told_apart(method):
    rng, shapes = np.random.default_rng(1), np.array([[1, 0.2, 0.5, 0.1], [-0.2, 1, -0.1, 0.5]])
    parts = (resonance(rng, 2.0, 0.015), shapes[0]), (0.5 * resonance(rng, 2.02, 0.01), shapes[1])
    modes = classical.identify(record(rng, *parts), FS, method, band_hz=BAND).modes
    np.testing.assert_allclose(modes.frequency, [2.0, 2.02], rtol=0.004)
    assert np.diag(mac(modes.shapes, shapes)).min() > 0.95


@each_method
def test_a_complex_mode_is_one_mode(method):
    rng, shape = np.random.default_rng(2), np.array([1, 0.8 * np.exp(0.5j), -0.5 * np.exp(-0.3j)])
    motion = np.outer(signal.hilbert(resonance(rng, 1.5, 0.01)), shape).real
    modes = classical.identify(motion + 0.1 * rng.standard_normal(motion.shape), FS, method, band_hz=BAND).modes
    np.testing.assert_allclose(modes.frequency, [1.5], rtol=0.004)
    assert mac(modes.shapes, shape[None]) > 0.99


@each_method
def test_towers_are_identified(method):
    towers = [tower(seed) for seed in range(8)]
    known = [ModeSet(each.frequency_hz, each.damping_ratio, each.shapes) for each in towers]
    found = [classical.identify(each.samples, FS, method, band_hz=BAND).modes for each in towers]
    scores = score(zip(known, found, strict=True))
    assert scores["found_pct"] > 85
    assert scores["frequency_error_pct"] < 0.3
    assert scores["false_per_window"] <= 0.5


@each_method
def test_white_noise_has_no_mode(method):
    rng = np.random.default_rng(3)
    for channels in 1, 2, 8:
        assert not len(classical.identify(rng.standard_normal((6000, channels)), FS, method).modes.frequency)


@each_method
def test_tones_and_rotor_orders_are_labelled(method):
    rng, time = np.random.default_rng(9), np.arange(12000) / FS
    rpm = 12 * (1 + 0.01 * np.sin(2 * np.pi * time / 170))
    order = np.cos(3 * 2 * np.pi * np.cumsum(rpm) / 60 / FS)
    parts = (resonance(rng, 0.33, 0.02), [1, 0.4, 0]), (order, [1, 0, 0.4]), (np.sin(2 * np.pi * 2.7 * time), [0, 1, 1])
    result = classical.identify(record(rng, *parts), FS, method, band_hz=BAND, rotor=Rotor.from_rpm(rpm, 600))
    np.testing.assert_allclose(result.modes.frequency, [0.33], rtol=0.015)
    assert "rotor order 3P" in reasons_near(result, 0.6)
    assert "steady tone" in reasons_near(result, 2.7)


@each_method
@pytest.mark.parametrize(("shape", "reason"), [([1, 0.4, 0], "rotor order 3P"), ([-0.4, 1, 0.5], "")])
def test_a_broad_peak_on_an_order_is_a_mode_only_with_a_shape_of_its_own(method, shape, reason):
    rng = np.random.default_rng(5)
    samples = record(rng, (resonance(rng, 0.33, 0.02), [1, 0.4, 0]), (resonance(rng, 0.6, 0.07), shape))
    result = classical.identify(samples, FS, method, band_hz=BAND, rotor=Rotor.from_rpm(np.full(100, 12.0), 600))
    assert reason in reasons_near(result, 0.6)
    assert len(result.modes.frequency) == 1 + (not reason)


@each_method
@pytest.mark.parametrize("seed", range(3))
def test_channel_order_and_units_do_not_matter(method, seed):
    rng, drawn = np.random.default_rng(seed), tower(seed, rotor_probability=seed % 2, nuisance=0.5)
    order, unit = rng.permutation(8), 10 ** rng.uniform(-6, 6, 8)
    options = {"band_hz": BAND, "rotor": Rotor.from_rpm(drawn.rpm, 600)}
    plain = classical.identify(drawn.samples, FS, method, **options).modes
    mixed = classical.identify((drawn.samples * unit)[:, order], FS, method, **options).modes
    assert len(plain.frequency) >= 2
    np.testing.assert_allclose(mixed.frequency, plain.frequency, rtol=1e-5)
    np.testing.assert_allclose(mixed.damping_ratio, plain.damping_ratio, rtol=1e-3)
    np.testing.assert_allclose(np.diag(mac(mixed.shapes[:, np.argsort(order)] / unit, plain.shapes)), 1, atol=1e-4)


@pytest.mark.parametrize("step", [1, 2, 4])
def test_clusters_do_not_depend_on_the_step_between_orders(step):
    rng, orders = np.random.default_rng(7), range(4, 29, step)
    samples = record(rng, (resonance(rng, 2.0, 0.01), [1, 0.3, 0]), (resonance(rng, 5.0, 0.02), [-0.3, 1, 1]))
    poles = classical.subspace_poles(samples, FS, 20, orders, canonical=True)
    found = stabilisation.clusters(poles, poles.damping_ratio > 0, len(orders), Settings(least_share=0.9), 600)
    centres = sorted(stabilisation.centre_of(poles.take(each), 600).frequency / 600 for each in found)
    at_true_order = np.sort(poles.frequency_hz[poles.order == 4])
    np.testing.assert_allclose(centres, at_true_order, rtol=5e-4)  # Half the scatter from record to record.


@pytest.mark.parametrize("method", SSI)
def test_a_pole_has_a_reason_unless_it_is_part_of_a_mode(method):
    result = classical.identify(tower(1, nuisance=1.0).samples, FS, method, band_hz=BAND)
    kept = result.poles.take(result.poles.reason == "")
    assert 0 < len(kept.reason) < len(result.poles.reason)
    assert np.abs(kept.frequency_hz[:, None] / result.modes.frequency - 1).min(1).max() < 0.03
    assert np.abs(result.modes.frequency[:, None] / kept.frequency_hz - 1).min(1).max() < 0.005


@each_method
def test_dead_and_repeated_channels_do_no_harm(method):
    drawn = tower(2)
    samples = np.c_[drawn.samples, np.full(12000, 9.81), drawn.samples[:, -1]]
    found = classical.identify(samples, FS, method, band_hz=BAND).modes
    known = ModeSet(drawn.frequency_hz, drawn.damping_ratio, np.c_[drawn.shapes, np.zeros(4), drawn.shapes[:, -1]])
    assert len(matches(known, found)) == len(found.frequency) == 4


def test_a_sweep_shows_what_a_setting_loses():
    rng = np.random.default_rng(6)
    samples = record(rng, (resonance(rng, 1.0, 0.01), [1, 0.3]), (resonance(rng, 3.0, 0.06), [-0.3, 1]))
    swept = classical.sweep(samples, FS, band_hz=BAND, values={"most_damping": [0.03, 0.1], "block_rows": [12, 30]})
    summary = swept.summary()
    np.testing.assert_allclose(summary.frequency_hz, [1, 3], rtol=0.01)
    assert list(summary.found) == [1, 0.75]
    assert (summary.lowest_hz < summary.highest_hz).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "era"}, "Unknown classical method"),
        ({"samples": np.ones((50, 2))}, "200 rows or more"),
        ({"samples": np.ones((500, 2))}, "constant"),
        ({"samples": np.full((500, 2), np.nan)}, "not finite"),
        ({"fs": 0}, "sample rate"),
        ({"band_hz": (1, 30)}, "cannot show"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        classical.identify(**{"samples": np.random.default_rng(0).random((500, 2)), "fs": FS} | changes)


@pytest.mark.parametrize("changes", [{"block_rows": 5000}, {"max_order": 2.5}, {"least_mac": 80}, {"chance": None}])
def test_impossible_settings_are_refused(changes):
    with pytest.raises(InputError, match=next(iter(changes))):
        Settings(**changes)


def test_neither_the_network_nor_the_decoder_is_imported():
    code = "import sys, vivjax.classical; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "vivjax.classical.ssi" in loaded
    assert not {"flax", "vivjax.modal.decoder", "vivjax.modal.estimator", "vivjax.modal.likelihood"} & set(loaded)
