"""Each auxiliary loss, on slots made by hand that carry only what it reads."""

from types import SimpleNamespace

import numpy as np
import pytest

from vivjax.modal import losses
from vivjax.modal.decoder import Modes

X, Y = [1, 0], [0, 1]


def slots(frequency, shapes=(X, Y), presence=(1.0, 1.0), **others):
    modes = Modes(np.array(frequency, float), None, np.array(shapes, complex))
    return SimpleNamespace(proposals=SimpleNamespace(modes=modes, presence=np.array(presence)), **others)


def test_anchor_is_the_prominence_that_a_slot_passes_up():
    def anchor(place, presence=(1.0, 1.0)):
        belief = np.where(np.arange(3) == np.array(place)[:, None], 0.0, -50.0)
        prominence = np.array([[0.0, 4.0, 1.0], [2.0, 0.0, 0.0]])
        return float(losses.anchor(slots([1, 2], presence=presence, prominence=prominence, log_belief=belief)))

    assert anchor([1, 0]) == pytest.approx(0, abs=1e-6)
    assert anchor([2, 1]) == pytest.approx((3 + 2) / 2, rel=1e-3)  # The mean's divisor is padded by 1e-3.
    assert anchor([1, 1], presence=(1.0, 0.0)) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("estimate", "expected"),
    [
        (slots([100, 100], (X, X)), 2 / 3),
        (slots([100, 100], (X, Y)), 0),
        (slots([100, 200], (X, X)), 0),
        (slots([100, 100], (X, X), (1.0, 0.0)), 0),
    ],
    ids=["shared shape", "orthogonal", "far apart", "one absent"],
)
def test_distinctness_charges_only_a_close_pair_that_shares_a_shape(estimate, expected):
    assert float(losses.distinctness(estimate)) == pytest.approx(expected, abs=1e-6)


def test_smoothness_charges_only_a_jump_between_like_operating_states():
    def smoothness(second, rpm=(10.0, 10.0), duration_s=(600.0, 600.0)):
        inputs = SimpleNamespace(rpm=np.array(rpm), duration_s=np.array(duration_s))
        return float(losses.smoothness(slots([[200, 1200], second], presence=np.ones((2, 2))), inputs))

    assert smoothness([1200, 200]) == pytest.approx(0, abs=1e-6)  # The order of slots is free.
    assert smoothness([100, 600], duration_s=(600.0, 300.0)) == pytest.approx(0, abs=1e-6)  # The same in Hz.
    assert smoothness([300, 1800]) > 0.95  # It saturates at 1.
    assert smoothness([300, 1800], rpm=(5.0, 15.0)) == pytest.approx(0, abs=1e-6)
