"""The `init` and `loss` that the training loop takes, for the estimator."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
from jaxtyping import Array

from vivjax.modal import losses
from vivjax.modal.estimator import Architecture, Estimator, Inputs, estimate
from vivjax.modal.losses import LossWeights, Refined


def initial_params(architecture: Architecture, example: Inputs, key: Array) -> Any:
    """Fresh weights. They do not depend on the size of `example`."""
    return Estimator(architecture).lazy_init(
        key, jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), example)
    )


def batch_loss(
    architecture: Architecture,
    weights: LossWeights,
    params: Any,
    batch: Mapping[str, tuple[Inputs, Refined | None]],
    key: Array,
    progress: Array,
) -> tuple[Array, dict[str, Array]]:
    """The mean loss over groups of examples, and its terms."""
    results, bands_hz = [], architecture.slot_bands_hz
    total = partial(losses.total, diagonal=bool(bands_hz), bands_hz=bands_hz if architecture.detailed else ())
    for inputs, refined in batch.values():
        estimates = jax.vmap(partial(estimate, architecture, params))(inputs)
        results.append(total(estimates, inputs, refined, weights, progress))
    return jax.tree.map(lambda *values: sum(values) / len(values), *results)
