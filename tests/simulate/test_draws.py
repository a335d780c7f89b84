from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from vivjax.simulate import StructureSpec, TowerSpec, draw_structure, draw_tower
from vivjax.simulate.tower import NOISE_M_S2

SHORT = TowerSpec(duration_s=30, nuisance=0.0, rotor_probability=0.0)


def towers(count, **values):
    rng = np.random.default_rng(0)
    return [draw_tower(rng, replace(SHORT, **values)) for _ in range(count)]


def csd_at(simulation, frequency_hz, segment):
    """The matrix E[y y^H] per Hz at the nearest bin."""
    grid, _, z = signal.stft(simulation.samples.T, simulation.fs, nperseg=segment, scaling="psd", boundary=None)
    z = z[:, np.abs(grid - frequency_hz).argmin()]
    return 2 * z @ z.conj().T / z.shape[1]


def test_tower_frequencies_stay_in_their_ranges_and_come_in_close_pairs():
    frequency_hz = np.array([tower.frequency_hz for tower in towers(60)])
    centre, split = (frequency_hz[:, ::2] + frequency_hz[:, 1::2]) / 2, np.diff(frequency_hz)[:, ::2]
    assert np.all((centre >= [0.25, 1.4]) & (centre <= [0.42, 3.0]))
    assert 0.002 <= (split / centre).min() < 0.004 and 0.04 < (split / centre).max() <= 0.06


def test_a_record_carries_the_stated_shapes_and_levels():
    (tower,) = towers(1, duration_s=12_000, high_modes="families", family_count=(3, 3), high_snr_db=(30, 30))
    assert tower.groups == ("first", "first", "high", "high", "high")
    np.testing.assert_allclose(tower.frequency_hz[2:], [1.72, 2.13, 2.48], rtol=0.02)
    for frequency_hz, shape in zip(tower.frequency_hz[2:], tower.shapes[2:], strict=True):
        values, vectors = np.linalg.eigh(csd_at(tower, frequency_hz, 4096))
        assert abs(np.vdot(vectors[:, -1], shape)) ** 2 > 0.99
        assert 10 * np.log10(values[-1] / NOISE_M_S2**2) == pytest.approx(30, abs=1.5)  # 110 averages: 0.4 dB.


def test_the_rotor_damps_the_mode_along_the_yaw_bearing():
    values = {"yaw_deg": (60, 60), "damping_ratio": (0.01, 0.01), "aerodynamic_damping": (0.05, 0.05)}
    (tower,) = towers(1, rotor_probability=1.0, high_modes="none", **values)
    np.testing.assert_allclose(np.sort(tower.damping_ratio), [0.01, 0.06])
    north, west = tower.shapes[tower.damping_ratio.argmax(), -2:].real
    assert -west / north == pytest.approx(np.tan(np.radians(60)))
    assert not towers(1, **values)[0].rpm.any()


def test_the_rpm_column_is_in_step_with_the_orders_in_the_samples():
    values = {"rpm": (15, 15), "rpm_spread": (0.05, 0.05), "line_db": (50, 50), "first_snr_db": (50, 50)}
    (tower,) = towers(1, duration_s=600, rotor_probability=1.0, high_modes="none", **values)

    def locked_amplitude(rpm):
        return np.linalg.norm(np.exp(-2j * np.pi * 9 * np.cumsum(rpm) / (60 * tower.fs)) @ tower.samples)

    assert all(locked_amplitude(tower.rpm) > locked_amplitude(np.roll(tower.rpm, shift)) for shift in (-32, 32))


def test_layout_and_scale():
    (plain,), (tower,) = towers(1), towers(1, heights_m=(5, 30.5), axes="xyz", scale=3.0, fs=50)
    assert tower.channels == ("x_5m", "y_5m", "z_5m", "x_30.5m", "y_30.5m", "z_30.5m")
    assert tower.samples.shape == (1500, 6) and tower.band_hz == pytest.approx((0.3, 12))
    assert plain.heights_m.tolist() == [0, 0, 17, 17, 47, 47, 78, 78] and plain.directions == ("x", "y") * 4
    assert 0.72 < tower.frequency_hz[0] < 1.3
    assert towers(1, fs=2.0)[0].groups == ("first", "first")  # The second pair would alias.


def test_structures_cover_their_ranges_and_keep_their_promises():
    rng = np.random.default_rng(1)
    structures = [draw_structure(rng, StructureSpec(samples=(512, 2048), nuisance=1.0)) for _ in range(200)]
    for structure in structures:
        frequency_hz, (low_hz, high_hz) = structure.frequency_hz, structure.band_hz
        assert np.isfinite(structure.samples).all() and structure.rpm is None
        assert structure.shapes.shape == (len(structure.groups), structure.samples.shape[1])
        assert np.all(np.diff([low_hz, *frequency_hz, high_hz, structure.fs / 2]) > 0)
        assert np.all(frequency_hz * len(structure.samples) / structure.fs >= 50)
        assert np.all((structure.damping_ratio >= 0.002) & (structure.damping_ratio <= 0.1))
        np.testing.assert_allclose(np.linalg.norm(structure.shapes, axis=1), 1)
    assert {len(structure.groups) for structure in structures} == set(range(17))
    channels = [len(structure.channels) for structure in structures]
    assert min(channels) == 1 and 55 < max(channels) <= 64
    assert {structure.quantity for structure in structures} == {"acceleration", "velocity", "displacement"}


def test_a_complex_shape_is_the_one_in_the_record_and_not_its_conjugate():
    spec = StructureSpec(6, 1, 40_000, snr_db=(50, 50), min_cycles=2000, complex_probability=1.0, nuisance=0.0)
    structure = draw_structure(np.random.default_rng(3), spec)
    seen = np.linalg.eigh(csd_at(structure, structure.frequency_hz[0], 1024))[1][:, -1]
    assert abs(np.vdot(seen, structure.shapes[0])) > 0.9999 > abs(np.vdot(seen.conj(), structure.shapes[0]))
