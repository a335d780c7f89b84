"""Trained harmonic cleaners on disk."""

from dataclasses import replace
from typing import Any

from vivjax.jobs.models import Run, load_params
from vivjax.modal.cleaner import Architecture, Cleaner

CLEANER = "cleaner"


def architecture_of(values: dict[str, Any]) -> Architecture:
    """From a config or from JSON, which has lists where a hashable value needs tuples."""
    return replace(Architecture(**values), orders=tuple(values["orders"]))


def load_cleaner(run: Run = None) -> Cleaner:
    """The chosen seed of a run folder or weights file; by default the shipped weights, which are read once."""
    params, metadata = load_params(CLEANER, run)
    return Cleaner(architecture_of(metadata["architecture"]), params)
