"""The published design's slots: what they read, and where they are anchored."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

from vivjax.modal import global_slots, losses
from vivjax.modal.decoder import Modes, pack
from vivjax.modal.graph import layout_of
from vivjax.modal.spectrum import Cells


def test_two_columns_rebuild_a_csd_of_rank_two_whatever_the_whitening():
    rng = np.random.default_rng(0)
    shapes, colour = rng.normal(size=(2, 5)) + 1j * rng.normal(size=(2, 5)), np.eye(5) + rng.normal(0, 0.2, (5, 5))
    csd = shapes.T @ shapes.conj()
    cells = Cells(np.tile(pack(csd), (9, 1, 1)), np.ones(9), np.arange(9.0))
    view = SimpleNamespace(colour=np.tile(colour, (9, 1, 1)), uncolour=np.tile(np.linalg.inv(colour), (9, 1, 1)))
    (vectors,), (log_power,) = global_slots.columns_at(cells, view, np.array([4.3]))
    np.testing.assert_allclose((vectors.T * np.exp(log_power)) @ vectors.conj(), csd, atol=1e-4)  # Float32.


def test_only_the_quieter_of_two_like_slots_in_one_band_is_a_repeat():
    vectors = np.ones((4, 2, 1), complex) * [1, 0]
    columns = global_slots.Columns(vectors, np.array([[1.0, 0], [2, 0], [0, 0], [0, 0]]))
    relations = global_slots.relations(((1, 2), (1, 2), (2, 3), (2, 3)), np.array([9.0, 9, 9, 60]), columns)
    np.testing.assert_allclose(relations[:, 0], [1, 0, 0, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("presence", "anchors"),
    [([0.7, 0.8, 0.9, 1.0], [4, 6]), ([0.9, 0.1, 0.2, 1.0], [2, 2]), ([0.1, 0.1, 0.2, 1.0], None)],
    ids=["the two strongest, in order", "a spare slot", "no peak in the band"],
)
def test_slots_are_anchored_to_the_strongest_peaks_of_their_band(presence, anchors, monkeypatch):
    cells = Cells(None, np.ones(10), 10.0 + np.arange(10))
    picked = SimpleNamespace(modes=Modes(np.array([12.0, 14, 16, 19]), None, None), presence=np.array(presence))
    monkeypatch.setattr(losses, "pick_peaks", lambda *_: picked)
    log_belief = -np.random.default_rng(0).random((2, 10))
    estimate = SimpleNamespace(view=None, place=np.tile(np.arange(10.0), (2, 1)), log_belief=log_belief)
    cost = losses.anchor_in_bands(estimate, SimpleNamespace(cells=cells, duration_s=10.0), ((1.0, 1.75),) * 2)
    assert cost == pytest.approx(-log_belief[[0, 1], anchors].mean() if anchors else 0, abs=1e-6)


def test_the_shape_prior_is_zero_for_a_cantilever_in_any_direction():
    layout = layout_of(np.repeat([0, 25, 50, 75, 100], 2), ["x", "y"] * 5)

    def prior(profile):
        modes = Modes(None, None, np.kron(profile, [0.6, 0.8j])[None])
        estimate = SimpleNamespace(proposals=SimpleNamespace(modes=modes, presence=np.ones(1)))
        return jax.jit(lambda: losses.shape_prior(estimate, layout))()

    # The first two modes, from the eigenvectors of a chain of 400 masses: no closed form is shared with the loss.
    x = np.arange(1, 401) / 400
    low, high = np.minimum(x[:, None], x), np.maximum(x[:, None], x)
    vectors = np.linalg.eigh(low**2 * (3 * high - low))[1][99::100, :-3:-1].T
    for profile in np.pad(vectors, ((0, 0), (1, 0))):
        assert prior(profile / profile[-1]) < 1e-4
    assert prior(np.ones(5)) > 0.2
