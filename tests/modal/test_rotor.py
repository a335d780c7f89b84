import numpy as np
import pytest

from vivjax.modal.rotor import Rotor
from vivjax.modal.spectra import cell_edges

TIME = np.arange(12_000) / 12_000
ONE_P = 120  # 12 rpm, in cycles per 600 s.


@pytest.mark.parametrize("order", [1, 3, 6])
@pytest.mark.parametrize("wander_rpm", [0.0, 0.8])
def test_combs_sum_to_one_and_centre_on_their_order(order, wander_rpm):
    comb = Rotor.from_rpm(12 + wander_rpm * np.cos(4 * np.pi * TIME), 600.0).comb(order, -1000, 3000)
    np.testing.assert_allclose(comb.sum(1), 1, atol=1e-3)  # Clipping negative ripples adds a little.
    # The taper hides the window's ends, where this rotor is fastest: 3% of the wander.
    slack = 0.1 + 0.05 * order * 10 * wander_rpm
    np.testing.assert_allclose(comb @ np.arange(-1000, 3000), order * ONE_P, atol=slack)


def test_a_steady_rotor_gives_a_line_and_ever_broader_copies():
    comb = Rotor.from_rpm(np.full(100, 12.0), 600.0).comb(3, 300, 420)
    assert (300 + comb.argmax(1) == 3 * ONE_P).all()
    assert comb[0].max() > 0.97  # The taper spreads 2%.
    assert (np.diff(comb.max(1)) < 0).all()


def test_mask_marks_main_orders_apart_from_the_others():
    edges = cell_edges(800)
    mask = Rotor.from_rpm(np.full(100, 12.0), 600.0).mask(edges)
    cell = np.searchsorted(edges, ONE_P * np.arange(1, 7), side="right") - 1
    np.testing.assert_allclose(mask[cell, 0], [1, 1, 1, 0, 0, 1])
    np.testing.assert_allclose(mask[cell, 2], [0, 0, 0, 1, 1, 0])
    assert mask[:, [0, 2]].sum() == pytest.approx(6)


def test_an_idling_rotor_is_no_rotor_and_the_sign_of_speed_is_ignored():
    assert Rotor.from_rpm(np.full(100, 1.0), 600.0) is None
    assert Rotor.from_rpm(np.full(100, -12.0), 600.0).rate == pytest.approx(ONE_P)
