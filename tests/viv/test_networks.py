import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vivjax.viv import vae, vivformer, wake

KEY = jax.random.key(0)


def randomised(shapes, size=0.3):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda leaf: size * rng.normal(size=leaf.shape).astype(np.float32), shapes)


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def test_the_published_networks_have_the_published_sizes():
    x, place, live = np.zeros((2, 36, 20), np.float32), np.zeros(36), np.ones(36, bool)
    former = jax.eval_shape(vivformer.VIVformer(vivformer.PUBLISHED, 1).init, KEY, x, place, live)
    block = (37 * 3 * 96 + 97 * 36) + 2 * 36 + (37 * 128 + 129 * 36)
    assert count(former["params"]) == 4 * block + 21
    window = np.zeros((2, 36, 36), np.float32)
    dense = jax.eval_shape(vae.VAE(vae.PUBLISHED, 36).init, KEY, KEY, window, window, live)
    assert count(dense) == (1297 * 64 + 65 * 64 + 65 * 10) + (6 * 64 + 65 * 1296)


@pytest.mark.parametrize("sensors", [4, 7])
def test_one_set_of_weights_serves_any_sensor_count_and_ignores_the_dead(sensors):
    network, rng = vivformer.VIVformer(vivformer.Architecture(blocks=1), 3), np.random.default_rng(0)
    params = randomised(jax.eval_shape(network.init, KEY, np.zeros((1, 2, 5)), np.zeros(2), np.ones(2, bool)), 0.1)
    x, place, live = rng.normal(size=(2, sensors, 5)), np.linspace(0, 1, sensors), np.arange(sensors) != 1
    apply = jax.jit(lambda x: network.apply(params, x, place, live)[0][:, live])
    chex.assert_shape(apply(x), (2, sensors - 1, 3))
    np.testing.assert_allclose(apply(x + 5.0 * ~live[:, None]), apply(x), atol=1e-6)
    assert abs(apply(x + 5.0 * (np.arange(sensors) == 0)[:, None]) - apply(x))[:, 1].max() > 1e-3


def test_turning_the_phase_of_a_history_turns_the_wake_networks_forecast():
    rng = np.random.default_rng(0)
    sizes = {"drift": (2, 3, 3), "shapes": (8, 3), "projection": (3, 8), "carrier": (4, 3, 2)}
    frame = {name: 0.4 * rng.normal(size=size) for name, size in sizes.items()} | {"strength": np.ones(3)}
    carrier, envelope, turn = frame["carrier"] @ [1, 1j], rng.normal(size=(2, 3, 5, 2)) @ [1, 1j], np.exp(0.7j)

    def arguments(carrier, envelope):
        return frame | {"carrier": np.stack([carrier.real, carrier.imag])}, np.dstack([envelope.real, envelope.imag])

    params = randomised(jax.eval_shape(wake.WakeNet().init, KEY, *arguments(carrier, envelope)))
    apply = jax.jit(lambda *given: wake.WakeNet().apply(params, *given))
    turned = apply(*arguments(carrier, turn * envelope))
    np.testing.assert_allclose(turned, apply(*arguments(turn * carrier, envelope)), atol=1e-4)
    assert abs(turned - apply(*arguments(carrier, envelope))).max() > 0.1


def test_an_untrained_vae_is_a_standard_normal():
    network, x = vae.VAE(vae.Architecture(), 4), np.random.default_rng(0).normal(0, 2, (500, 5, 4)).astype(np.float32)
    live = np.arange(5) != 2

    @jax.jit
    def outputs():
        (misfit, _), params = network.init_with_output(KEY, KEY, x, x, live)
        return misfit, network.apply(params, KEY, x, method="draw")

    misfit, drawn = outputs()
    assert misfit == pytest.approx(0.5 * np.mean(x[:, live] ** 2) - 0.5, rel=1e-5)
    chex.assert_equal_shape([drawn, x])
    assert drawn.std() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("gain", [1.0, 0.5])
def test_the_physics_loss_is_the_squared_error_of_power_and_does_not_punish_variety(gain):
    real = np.random.default_rng(0).normal(size=(4000, 3, 16)).astype(np.float32)
    drawn = gain * np.random.default_rng(1).normal(size=(2000, 2, 2, 3, 16)).astype(np.float32)
    losses = jax.jit(jax.vmap(lambda pair: vae.physics_loss(tuple(pair), real, vae.powers(real))))(drawn)
    assert jnp.mean(losses) == pytest.approx((1 - gain**2) ** 2, abs=0.015)  # One draw's square would give 0.12 at 1.


def test_the_published_transformer_starts_from_pytorchs_weights():
    network = vivformer.VIVformer(vivformer.PUBLISHED, 20)
    params = network.init(KEY, np.ones((2, 36, 20)), np.zeros(36), np.ones(36, bool))
    kernels = [leaf for leaf in jax.tree.leaves(params["params"]) if leaf.ndim == 2]
    assert len(kernels) == 17
    chex.assert_trees_all_close([abs(each).max() * len(each) ** 0.5 for each in kernels], [1.0] * 17, rtol=0.03)
