"""Run the estimator, or plain peak picking, on many windows: compiled once for each layout size, and batched."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from vivjax.modal.bands import Guess
from vivjax.modal.batching import batched, run_batched
from vivjax.modal.estimator import Architecture, Inputs, estimate
from vivjax.modal.slots import Proposals, pick_peaks
from vivjax.modal.spectrum import Spectrum


@dataclass(frozen=True, eq=False)
class Model:
    """A trained estimator."""

    architecture: Architecture
    params: Any


def propose(model: Model | None, inputs: Sequence[Inputs]) -> list[Proposals]:
    """Each window's proposals, as NumPy arrays. With no model, peaks are picked."""
    function = partial(_propose, model and model.architecture, model and model.params)
    return run_batched(function, inputs)


@partial(jax.jit, static_argnums=0)
def _propose(architecture: Architecture | None, params: Any, inputs: Inputs, count: jax.Array) -> Proposals:
    if architecture is None:
        return batched(pick_peaks, inputs.cells, count)
    return batched(lambda each: estimate(architecture, params, each).proposals, inputs, count)


def guesses(proposals: Proposals, spectrum: Spectrum, least_presence: float) -> list[Guess]:
    """The likely proposals, except those so far below the band that they cannot touch a mode inside it."""
    modes, lowest = proposals.modes, 0.7 * spectrum.band_hz[0] * spectrum.duration_s
    return [
        Guess(float(modes.frequency[k]), float(modes.damping_ratio[k]), real_shape(modes.shapes[k]),
              float(proposals.height[k]), float(proposals.presence[k]))
        for k in np.flatnonzero((proposals.presence > least_presence) & (modes.frequency > lowest))
    ]  # fmt: skip


def real_shape(shape: np.ndarray) -> np.ndarray:
    """The real shape closest to a complex one."""
    return (shape * np.exp(-0.5j * np.angle(shape @ shape))).real
