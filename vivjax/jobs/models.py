"""Trained networks on disk."""

import operator
import os
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jax

from vivjax.errors import InputError
from vivjax.modal.estimator import Architecture
from vivjax.modal.propose import Model
from vivjax.training.runs import load_weights

SHIPPED = Path(__file__).parents[1] / "weights"
ESTIMATOR, TACHOMETER = "estimator", "tachometer"
Run = str | os.PathLike[str] | None


def architecture_of(values: dict[str, Any]) -> Architecture:
    """From a config or from JSON, which has lists where a hashable value needs tuples."""
    return replace(Architecture(**values), slot_bands_hz=tuple(map(tuple, values["slot_bands_hz"])))


def load_params(kind: str, run: Run = None) -> tuple[Any, dict[str, Any]]:
    """The chosen seed's weights in a run folder or weights file, and their metadata; by default the shipped ones."""
    if run is None or run == "shipped":
        return _shipped(kind)
    from vivjax.jobs.weight_shapes import check_weights

    params, metadata = _chosen(kind, run)
    check_weights(os.fspath(run), params, metadata)
    return params, metadata


def _chosen(kind: str, run: str | os.PathLike[str]) -> tuple[Any, dict[str, Any]]:
    params, metadata = load_weights(os.fspath(run))
    if metadata.get("kind") != kind:
        raise InputError(f"{run} holds the weights of the {metadata.get('kind')}. Give a run that trained the {kind}.")
    try:
        return jax.device_put(jax.tree.map(lambda leaf: leaf[operator.index(metadata["chosen"])], params)), metadata
    except (IndexError, KeyError, TypeError) as error:
        raise InputError(
            f"{run} is damaged: it lacks the seed that it names. Copy it again, or train again."
        ) from error


@cache
def _shipped(kind: str) -> tuple[Any, dict[str, Any]]:
    """Tests check these against their networks, so that no command need spend time on it."""
    return _chosen(kind, SHIPPED / f"{kind}.npz")


def load_model(run: Run = None) -> Model:
    """A trained estimator."""
    params, metadata = load_params(ESTIMATOR, run)
    return Model(architecture_of(metadata["architecture"]), params)
