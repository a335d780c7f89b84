import numpy as np
import pytest

from vivjax.modal.metrics import ModeSet, mac, score

KNOWN = ModeSet(np.array([1.0, 1.01, 3.0]), np.full(3, 0.01), np.eye(3))


def test_mac_ignores_scale_and_phase():
    shape = np.array([[1, 1j, 0]])
    others = np.array([(2 - 3j) * shape[0], shape[0].conj(), [1, 0, 0]])
    np.testing.assert_allclose(mac(shape, others), [[1, 0, 0.5]], atol=1e-12)


def test_a_close_pair_is_matched_by_shape_and_a_stray_is_false():
    found = ModeSet(np.array([1.0, 1.02, 3.09, 7.0]), np.array([0.011, 0.012, 0.013, 0.01]), np.eye(3)[[1, 0, 2, 2]])
    expected = {"found_pct": 100, "frequency_error_pct": 2, "damping_error_pct": 20, "mac": 1, "false_per_window": 1}
    assert score([(KNOWN, found)]) == pytest.approx(expected)


def test_silence_does_not_pay():
    result = score([(KNOWN, ModeSet(*(part[:1] for part in KNOWN))), (KNOWN, ModeSet(*(part[:0] for part in KNOWN)))])
    assert result["found_pct"] == pytest.approx(100 / 6)
    assert (result["frequency_error_pct"], result["mac"], result["false_per_window"]) == (np.inf, 0, 0)


def test_one_estimate_cannot_find_two_modes():
    twins = KNOWN._replace(shapes=np.eye(3)[[0, 0, 2]])
    assert score([(twins, ModeSet(*(part[:1] for part in twins)))])["found_pct"] == pytest.approx(100 / 3)
