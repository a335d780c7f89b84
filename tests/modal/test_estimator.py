from functools import partial

import chex
import jax
import numpy as np
import optax
import pytest

from vivjax.jobs.models import architecture_of, load_model
from vivjax.modal import objective
from vivjax.modal.estimator import estimate, inputs_of
from vivjax.modal.graph import MessagePassing, layout_of
from vivjax.modal.losses import LossWeights
from vivjax.modal.metrics import mac
from vivjax.modal.propose import propose
from vivjax.modal.spectrum import transform
from vivjax.simulate import simulate_tower
from vivjax.training.config import load_config


@pytest.fixture(scope="module")
def tower():
    return simulate_tower(seed=1)[0]


def likely(tower, samples):
    """Frequencies in Hz, damping, presence and shapes of what the shipped network proposes without a site."""
    spectrum = transform(samples, tower.fs, tower.band_hz)
    found = propose(load_model(), [inputs_of(spectrum, layout_of([None] * 8, [None] * 8))])[0]
    kept = [slot for slot in np.argsort(found.modes.frequency) if found.presence[slot] > 0.5]
    frequency, damping, shapes = (part[kept] for part in found.modes)
    return frequency / spectrum.duration_s, damping, found.presence[kept], shapes * spectrum.unit


def test_the_network_alone_proposes_the_modes(tower):
    frequency_hz, *_, shapes = likely(tower, tower.samples)
    np.testing.assert_allclose(frequency_hz, tower.frequency_hz, rtol=0.015)  # A cell is 1% wide.
    assert np.diagonal(mac(shapes, tower.shapes)).min() > 0.9


@pytest.mark.parametrize(
    ("order", "scale"), [([5, 2, 7, 0, 3, 6, 1, 4], 1.0), (range(8), 3e-9), (range(8), 7e8)], ids=str
)
def test_channel_order_and_overall_scale_do_not_matter(tower, order, scale):
    *expected, expected_shapes = likely(tower, tower.samples)
    *values, shapes = likely(tower, scale * tower.samples[:, order])
    assert len(shapes) == 4
    chex.assert_trees_all_close(values, expected, rtol=2e-3)  # Float32 eigenvectors, over 50 dB of range.
    assert np.diagonal(mac(shapes / scale, expected_shapes[:, order])).min() > 0.9999


@pytest.mark.parametrize(("name", "reached"), [("up", [False, True, True]), ("down", [True, True, False])])
def test_up_and_down_messages_have_their_own_weights(name, reached):
    rng, layer, layout = np.random.default_rng(0), MessagePassing(), layout_of([0, 10, 20], ["x"] * 3)
    nodes, state = rng.normal(size=(3, 2, 16)), rng.normal(size=(2, 16))
    params = jax.jit(layer.init)(jax.random.key(0), nodes, state, layout)["params"]
    flipped = params | {name: jax.tree.map(np.negative, params[name])}
    before, after = (jax.jit(layer.apply)({"params": each}, nodes, state, layout)[0] for each in (params, flipped))
    assert (np.abs(after - before).max((1, 2)) > 1e-3).tolist() == reached  # No message rises into the base.


def test_baseline_slots_keep_to_their_bands_while_the_loss_falls():
    config = load_config("cape_scott:baseline")
    architecture, weights = architecture_of(config.model.to_dict()), LossWeights(**config.loss)
    windows = [
        inputs_of(transform(each.samples, each.fs, each.band_hz), layout_of(each.heights_m, each.directions))
        for each in simulate_tower(count=2, seed=1, heights_m=(40, 80))
    ]
    inputs = jax.tree.map(lambda *leaves: np.stack(leaves), *windows)
    optimiser, key = optax.adam(2e-3), jax.random.key(0)

    @jax.jit
    def step(params, state):
        loss = partial(objective.batch_loss, architecture, weights)
        (value, _), gradient = jax.value_and_grad(loss, has_aux=True)(params, {"towers": (inputs, None)}, key, 1.0)
        updates, state = optimiser.update(gradient, state)
        modes = jax.vmap(partial(estimate, architecture, params))(inputs).proposals.modes
        return optax.apply_updates(params, updates), state, value, modes.frequency / 600

    params = jax.jit(partial(objective.initial_params, architecture, windows[0]))(key)
    state, history, (low, high) = jax.jit(optimiser.init)(params), [], np.array(architecture.slot_bands_hz).T
    for _ in range(30):
        params, state, value, frequency_hz = step(params, state)
        history.append(float(value))
        assert ((frequency_hz >= low) & (frequency_hz <= high)).all()
    assert history[-1] < history[0] - 0.1, history  # Nats a bin and channel.
