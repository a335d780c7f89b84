"""What an accelerator would be given. Lowering needs no such device."""

from functools import partial

import jax
import numpy as np
import pytest

from vivjax.jobs.cleaners import load_cleaner
from vivjax.jobs.models import load_model
from vivjax.modal import bands, batching, cleaner, estimator
from vivjax.modal.graph import layout_of
from vivjax.modal.rotor import Rotor
from vivjax.modal.scoring import Task, fit_band
from vivjax.modal.spectrum import transform


def program(name):
    rotor = Rotor.from_turns(np.linspace(0, 60, 100))
    spectrum = transform(np.random.default_rng(0).normal(size=(1024, 3)), 1.0, rotor=rotor)
    if name == "cleaner":
        trained = load_cleaner()
        return partial(cleaner.log_gain, trained.architecture, trained.params), cleaner.inputs_of(spectrum)
    if name == "estimator":
        trained, inputs = load_model(), estimator.inputs_of(spectrum, layout_of([0.0, 1.0, 2.0], "xxx"))
        return lambda each: estimator.estimate(trained.architecture, trained.params, each).proposals, inputs
    projection = bands.project(spectrum, [bands.Guess(200.0, 0.01, np.ones(3), 5.0, 1.0)], 150, 250)
    return fit_band, Task(projection.band, projection.start, np.ones(2, np.float32), np.float32(np.inf))


@pytest.mark.parametrize("name", ["cleaner", "estimator", "fit"])
def test_programs_lower_in_full_single_precision(name, monkeypatch):
    function, item = program(name)
    monkeypatch.setattr(batching, "on_cpu", lambda: False)
    items = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), item)
    traced = jax.jit(lambda items: batching.batched(function, items, 2)).trace(items)
    text = traced.lower(lowering_platforms=("tpu",)).as_text()  # It has no `eig`.
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
    assert "f64" not in text
