import numpy as np
import pytest
from scipy import optimize

from vivjax.simulate.beam import Beam, beam_modes


@pytest.mark.parametrize("top_mass", [0.0, 0.4, 2.0])
def test_cantilever_matches_the_closed_form(top_mass):
    def frequency_equation(b):
        return 1 + np.cos(b) * np.cosh(b) + top_mass * b * (np.cos(b) * np.sinh(b) - np.sin(b) * np.cosh(b))

    x = np.linspace(0, 1, 18)
    modes = beam_modes(Beam(top_mass=top_mass), x)
    for k, bracket in enumerate([(0.5, 2.0), (3.5, 5.0)]):
        b = optimize.brentq(frequency_equation, *bracket)
        sigma = (np.cos(b) + np.cosh(b)) / (np.sin(b) + np.sinh(b))
        shape = np.cosh(b * x) - np.cos(b * x) - sigma * (np.sinh(b * x) - np.sin(b * x))
        slope = b * (np.sinh(b * x) + np.sin(b * x) - sigma * (np.cosh(b * x) - np.cos(b * x)))
        scale = shape[9] / modes.deflection[k, 9]
        # The tolerances are the discretisation error of twelve cubic elements in the second mode.
        assert modes.angular_frequency[k] == pytest.approx(b**2, rel=5e-5)
        np.testing.assert_allclose(scale * modes.deflection[k], shape, atol=5e-4)
        np.testing.assert_allclose(scale * modes.slope[k], slope, atol=1e-2)


def test_a_soft_base_makes_a_rigid_body_on_a_spring():
    x = np.array([0.0, 0.5, 1.0])
    rocking = beam_modes(Beam(top_mass=0.5, top_inertia=0.1, rocking_stiffness=1e-3), x)
    assert rocking.angular_frequency[0] ** 2 == pytest.approx(1e-3 / (1 / 3 + 0.5 + 0.1), rel=1e-3)
    np.testing.assert_allclose(rocking.deflection[0] / rocking.deflection[0, -1], x, atol=1e-3)
    swaying = beam_modes(Beam(taper=0.5, sway_stiffness=1e-3), x)
    assert swaying.angular_frequency[0] ** 2 == pytest.approx(1e-3 / (7 / 12), rel=1e-3)  # Mass of the cone: 7 / 12.
