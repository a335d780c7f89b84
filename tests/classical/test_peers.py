"""At equal settings, the poles are those of KOMA and of pyOMA2."""

import numpy as np
import pytest
from scipy import signal

from vivjax.classical import subspace_poles
from vivjax.modal.metrics import mac
from vivjax.simulate import TowerSpec, draw_tower

FS, ROWS, ORDER = 20.0, 30, 8  # The tower has four modes.


@pytest.fixture(scope="module")
def samples():
    spec = TowerSpec(rotor_probability=0.0, high_snr_db=(30, 35), nuisance=0.0, split=(0.05, 0.06))
    return signal.detrend(draw_tower(np.random.default_rng(1), spec).samples, axis=0)


def assert_same(ours, poles, shapes, tolerance):
    """`poles` are continuous. Their distance over their size bounds the errors in frequency and in damping ratio."""
    own = 2 * np.pi * ours.frequency_hz * (-ours.damping_ratio + 1j * np.sqrt(1 - ours.damping_ratio**2))
    assert len(own) == ORDER // 2
    # KOMA keeps either one of each conjugate pair.
    poles, shapes = np.r_[poles, poles.conj()], np.r_[shapes, shapes.conj()]
    nearest = np.abs(own[:, None] - poles).argmin(1)
    np.testing.assert_allclose(own, poles[nearest], rtol=tolerance)
    np.testing.assert_allclose(np.diag(mac(ours.shapes, shapes[nearest])), 1, atol=10 * tolerance)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_ssi_cov_agrees_with_koma(samples):
    oma = pytest.importorskip("koma.oma")
    (poles,), (shapes,) = oma.covssi(samples, FS, ROWS, [ORDER], showinfo=False, return_flat=False)
    # Its correlations are the transposes of ours and of pyOMA2's, which is to read the record backwards.
    assert_same(subspace_poles(samples[::-1], FS, ROWS, [ORDER]), poles, shapes.T, 1e-9)
    forwards = subspace_poles(samples, FS, ROWS, [ORDER])
    np.testing.assert_allclose(np.sort(forwards.frequency_hz), np.abs(poles) / (2 * np.pi), rtol=1e-4)


@pytest.mark.parametrize(("method", "theirs"), [("ssi-cov", "cov"), ("ssi-data", "dat")])
def test_ssi_agrees_with_pyoma2(samples, method, theirs):
    ssi = pytest.importorskip("pyoma2.functions.ssi")
    hankel = ssi.build_hank(samples.T, samples.T, ROWS, theirs)[0]
    _, states, outputs, _ = ssi.SSI_fast(hankel, ROWS, ORDER, step=ORDER)
    values, vectors = np.linalg.eig(states[-1])
    # Its "cov" leaves the ends of the record out of each correlation, where ours and KOMA's use them.
    tolerance = 1e-3 if theirs == "cov" else 1e-6
    assert_same(
        subspace_poles(samples, FS, ROWS, [ORDER], method), FS * np.log(values), (outputs[-1] @ vectors).T, tolerance
    )
