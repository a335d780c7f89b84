"""Run as a script, this file is the training process that the tests kill and move between devices."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from vivjax.errors import InputError
from vivjax.training.loop import TrainSettings, train
from vivjax.training.runs import load_weights, save_weights

SETTINGS = TrainSettings(steps=200, batch_size=16, learning_rate=0.1, checkpoint_every=40)
SEEDS = (4, 0, 9, 2, 7)
WEIGHTS = np.float32([1.0, -2.0, 0.5])
INPUTS = np.random.default_rng(0).standard_normal((64, 3)).astype(np.float32)
DATA = {"x": INPUTS, "y": INPUTS @ WEIGHTS}


def init(key):
    return {"w": jax.random.normal(key, (3,))}


def loss(params, batch, key, progress):
    noise = (1 - progress) * 0.1 * jax.random.normal(key, batch["y"].shape)
    return jnp.mean((batch["x"] @ params["w"] - batch["y"] + noise) ** 2), {"progress": progress, "x": batch["x"].sum()}


def run(folder=None, **changes):
    arguments = {"init": init, "loss": loss, "data": DATA, "settings": SETTINGS, "seeds": SEEDS} | changes
    return train(**arguments, checkpoint_dir=folder, progress_bar=False)


def run_process(folder, devices, fate):
    path = os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": path}
    return subprocess.run([sys.executable, __file__, folder, fate], env=env, capture_output=True, timeout=300)


def assert_close(left, right):
    # Batches of another size are summed in another order, which changes the last bits of each step.
    chex.assert_trees_all_close(left, right, rtol=1e-3, atol=1e-5)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    return folder, run(folder)


def test_every_seed_finds_the_least_squares_solution_from_its_own_batches(finished):
    _, trained = finished
    np.testing.assert_allclose(trained.params["w"], np.tile(WEIGHTS, (5, 1)), atol=0.01)
    np.testing.assert_allclose(trained.history["progress"][0], np.linspace(0, 1, 200), atol=1e-6)
    assert len(np.unique(trained.history["x"])) > 990 and not trained.skipped.any()


def test_a_seed_does_not_depend_on_its_neighbours(finished):
    assert_close(run(seeds=[9])[:2], jax.tree.map(lambda leaf: leaf[2:3], finished[1][:2]))


def test_an_accelerators_vmap_gives_what_a_cpu_gives_in_turn(finished, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert_close(run()[:2], finished[1][:2])


def test_the_updates_are_those_of_clipped_adamw_on_the_schedule():
    def bowl(params, *_):
        return jnp.sum(params**4), {}

    settings = TrainSettings(steps=10, learning_rate=0.3, warmup_fraction=0.2, weight_decay=0.1, clip_norm=5.0)
    trained = run(init=lambda _: jnp.array(WEIGHTS), loss=bowl, settings=settings, seeds=[0])
    rates = jnp.array([0.1, 0.2, *(0.15 * (1 + np.cos(np.pi * np.arange(8) / 8)))])
    optimiser = optax.chain(optax.clip_by_global_norm(5.0), optax.adamw(lambda step: rates[step], weight_decay=0.1))
    params, state = WEIGHTS, optimiser.init(WEIGHTS)
    for _ in range(10):
        updates, state = optimiser.update(4 * params**3, state, params)
        params = params + updates
    assert_close((trained.params[0], trained.history["learning_rate"][0]), (params, rates))


def test_steps_that_are_not_finite_are_skipped_and_counted():
    def fragile(params, batch, key, progress):
        bad_value, bad_gradient = jax.random.bernoulli(key, 0.1, (2,))
        kink = jnp.sqrt(0 * params["w"][0] + 1 - bad_gradient)  # Finite, with a NaN gradient at zero.
        value = loss(params, batch, key, progress)[0] + kink + jnp.where(bad_value, jnp.inf, 0)
        return value, {"bad": bad_value | bad_gradient}

    trained = run(loss=fragile, seeds=[0, 1])
    np.testing.assert_array_equal(trained.history["skipped"], trained.history["bad"])
    assert np.all((trained.skipped > 20) & (trained.skipped < 60))
    np.testing.assert_allclose(trained.params["w"], [WEIGHTS, WEIGHTS], atol=0.02)


def test_a_killed_run_resumes_to_the_same_result(finished, tmp_path):
    assert run_process(tmp_path, 1, "killed").returncode == -signal.SIGKILL
    assert (tmp_path / "step_80").is_dir() and not (tmp_path / "step_200").exists()
    steps_run = []

    def counted(params, batch, key, progress):
        jax.debug.callback(steps_run.append, progress)
        return loss(params, batch, key, progress)

    chex.assert_trees_all_equal(run(tmp_path, loss=counted), finished[1])
    assert 0 < len(steps_run) <= 120 * len(SEEDS)


def test_four_devices_match_one_and_their_checkpoint_resumes_on_one(finished, tmp_path):
    process = run_process(tmp_path, 4, "finishes")
    assert process.returncode == 0, process.stderr.decode()
    assert b"200/200" in process.stderr
    assert_close(load_weights(tmp_path)[0], finished[1][:2])
    shutil.rmtree(tmp_path / "step_200")
    assert_close(run(tmp_path), finished[1])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"settings": replace(SETTINGS, steps=300)}, "steps was 200, now 300"),
        ({"seeds": SEEDS[::-1]}, "seeds was"),
        ({"data": {**DATA, "y": DATA["y"][::-1]}}, "data.y was"),
        ({"init": lambda key: {"w": jnp.ones(3)}}, "initial_weights.w was"),
        ({"config": {"anneal": 2}}, "config.anneal was unset"),
    ],
)
def test_the_checkpoints_of_another_run_are_refused(finished, changes, cause):
    with pytest.raises(InputError, match=cause):
        run(finished[0], **changes)


# After a failed read, Orbax's other reads report to an event loop that it has closed.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_finished_run_is_read_back_and_a_damaged_one_is_named(finished, tmp_path):
    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    chex.assert_trees_all_equal(run(tmp_path, settings=replace(SETTINGS, checkpoint_every=7)), finished[1])
    for path in (tmp_path / "step_200").rglob("manifest.ocdbt"):
        path.write_bytes(b"cut short")
    with pytest.raises(InputError, match="step_200: the checkpoint is damaged"):
        run(tmp_path)
    shutil.rmtree(tmp_path / "step_200")
    chex.assert_trees_all_equal(run(tmp_path), finished[1])


def test_bad_arguments_are_named():
    for name, value in ("steps", 0), ("batch_size", 2.5), ("learning_rate", np.nan), ("warmup_fraction", 1):
        with pytest.raises(InputError, match=name):
            TrainSettings(**{name: value})
    for seeds in [], [1, 1], [-1]:
        with pytest.raises(InputError, match="seeds"):
            run(seeds=seeds)
    with pytest.raises(InputError, match="same number of examples"):
        run(data={**DATA, "y": DATA["y"][:5]})


def main(folder, fate):
    def die_after_two_checkpoints(progress):
        if progress > 0.5:
            while not (folder / "step_80").exists():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)

    def doomed(params, batch, key, progress):
        jax.debug.callback(die_after_two_checkpoints, progress)
        return loss(params, batch, key, progress)

    assert jax.device_count() == int(os.environ["JAX_NUM_CPU_DEVICES"])
    trained = train(init, doomed if fate == "killed" else loss, DATA, SETTINGS, SEEDS, folder)
    assert not logging.root.handlers
    save_weights(folder / "weights.npz", trained[:2], {})


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
