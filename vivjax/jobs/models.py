"""Trained estimators on disk."""

import os
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax

from vivjax.errors import InputError
from vivjax.modal.estimator import Architecture
from vivjax.modal.propose import Model
from vivjax.training.runs import load_weights, save_weights

SHIPPED = Path(__file__).parents[1] / "weights" / "estimator.npz"
KIND = "modal estimator"


def architecture_of(values: dict[str, Any]) -> Architecture:
    """From a config or from JSON, which has lists where a hashable value needs tuples."""
    return replace(Architecture(**values), slot_bands_hz=tuple(map(tuple, values["slot_bands_hz"])))


def save_models(path: Path, architecture: Architecture, params: Any, seeds: tuple[int, ...], chosen: int) -> None:
    """Store the weights of all seeds, and the index of the one that `load_model` gives."""
    save_weights(path, params, {"kind": KIND, "architecture": asdict(architecture), "seeds": seeds, "chosen": chosen})


def load_model(run: str | os.PathLike[str] | None = None) -> Model:
    """The chosen seed of a run folder or weights file; by default the shipped weights."""
    if run is None or run == "shipped":
        return _shipped()
    params, metadata = load_weights(os.fspath(run))
    if metadata.get("kind") != KIND:
        raise InputError(f"{run} does not hold a {KIND}. Give the folder of a modal_gnn run.")
    chosen = jax.tree.map(lambda leaf: leaf[metadata["chosen"]], params)
    return Model(architecture_of(metadata["architecture"]), jax.device_put(chosen))


@lru_cache(maxsize=1)
def _shipped() -> Model:
    return load_model(SHIPPED)
