import numpy as np
import pytest
from scipy.linalg import block_diag

from vivjax.simulate.openfast.linear import blade_triplets, mode_table
from vivjax.simulate.openfast.mbc import Snapshot, modes_of
from vivjax.simulate.openfast.runs import resample

SPEED, BLADE, TOWER, DAMPING = 1.2, 7.0, 2.0, 0.02  # In rad/s, and the ratio of both.
PLACES = ["ED 1st tower fore-aft bending mode DOF (internal DOF index = DOF_TFA1), m"] + [
    f"ED 1st edgewise bending-mode DOF of blade {blade} (internal DOF index = DOF_BE({blade},1)), m"
    for blade in (1, 2, 3)
]
STATES = PLACES + [place.replace("ED ", "ED First time derivative of ") + "/s" for place in PLACES]


def snapshot(azimuth, coupling=0.0):
    """A tower mass and three blade masses. A spring in each blade pulls the tower by the cosine of its azimuth."""
    natural = np.array([TOWER, BLADE, BLADE, BLADE])
    stiffness, cosines = np.diag(natural**2), np.cos(azimuth + 2 * np.pi / 3 * np.arange(3))
    stiffness[0, 1:] = stiffness[1:, 0] = coupling * cosines
    a = block_diag(np.zeros((4, 4)), -np.diag(2 * DAMPING * natural))
    a[:4, 4:], a[4:, :4] = np.eye(4), -stiffness
    return Snapshot(azimuth, SPEED, a, np.array([[-2.0, *np.zeros(7)], [1.0, *np.zeros(7)]]))


def poles(modes):
    return 2 * np.pi * modes.frequency_hz * (-modes.damping_ratio + 1j * np.sqrt(1 - modes.damping_ratio**2))


def test_a_blade_mode_splits_by_the_rotor_speed():
    triplets = blade_triplets(STATES)
    assert triplets == [[1, 2, 3], [5, 6, 7]]
    modes = modes_of([snapshot(0.3), snapshot(1.1)], triplets)
    unit = -DAMPING + 1j * np.sqrt(1 - DAMPING**2)
    expected = [TOWER * unit, BLADE * unit - 1j * SPEED, BLADE * unit, BLADE * unit + 1j * SPEED]
    np.testing.assert_allclose(poles(modes), expected, rtol=1e-12)
    table = mode_table(modes, STATES, triplets, ["x_a", "x_b"])
    assert list(table.name) == ["FA1", "edge1_backward", "edge1_collective", "edge1_forward"]
    assert list(table.group) == ["FA1", "other", "other", "other"]
    np.testing.assert_allclose(table.filter(like="shape_").iloc[0], [1, -0.5, 0, 0], atol=1e-12)
    np.testing.assert_allclose(table.participation, 1)


@pytest.mark.parametrize("azimuth", [0.0, 0.7, 4.0])
def test_coupled_poles_solve_the_characteristic_equation_at_any_azimuth(azimuth):
    """A blade sees tower motion e^(st) at s +- i speed, so D_tower(s) = 3/4 k^2 sum 1 / D_blade(s +- i speed)."""
    s = np.delete(poles(modes_of([snapshot(azimuth, coupling=5.0)], blade_triplets(STATES))), 2)  # Not the collective.

    def stiffness(s, natural):
        return s**2 + 2 * DAMPING * natural * s + natural**2

    blades = 1 / stiffness(s + 1j * SPEED, BLADE) + 1 / stiffness(s - 1j * SPEED, BLADE)
    np.testing.assert_allclose(stiffness(s, TOWER), 0.75 * 5.0**2 * blades, rtol=1e-9)


@pytest.mark.parametrize("step_s", [1 / 30, 0.00625, 0.007, 0.05])
def test_resampling_keeps_the_band_in_phase_and_lets_no_alias_in(step_s):
    time = np.arange(round(20 / step_s)) * step_s
    folding = np.sin(2 * np.pi * 12 * time) if step_s < 0.04 else 0
    kept = resample((9 + np.sin(2 * np.pi * 7.9 * time) + folding)[:, None], step_s, 20)[40:360, 0]
    np.testing.assert_allclose(kept, 9 + np.sin(2 * np.pi * 7.9 * np.arange(40, 360) / 20), atol=1e-3)  # The ripple.
