"""Run the estimator, or plain peak picking, on many windows: compiled once for each layout size, and batched."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from vivjax.modal.bands import Guess
from vivjax.modal.batching import batched, run_batched
from vivjax.modal.decoder import Modes
from vivjax.modal.estimator import Architecture, Inputs, estimate
from vivjax.modal.slots import PEAKS, Proposals, pick_peaks
from vivjax.modal.spectra import total_power
from vivjax.modal.spectrum import Spectrum
from vivjax.programs import kept_jit

MOST_LINES = 8


@dataclass(frozen=True, eq=False)
class Model:
    """A trained estimator."""

    architecture: Architecture
    params: Any


def propose(model: Model | None, inputs: Sequence[Inputs], splits: int = 3) -> list[Proposals]:
    """Each window's proposals, as NumPy arrays. With no model, peaks are picked.

    Where nearly all of the network's peaks hold a mode there may be more, so each half is searched again.
    """
    proposed = run_batched(partial(_propose, model and model.architecture, model and model.params), inputs)
    for index, (each, proposals) in enumerate(zip(inputs, proposed, strict=True)):
        likely = (proposals.presence > 0.5) & _inside(proposals, each.wanted)
        if (
            model
            and splits
            and not model.architecture.slot_bands_hz
            and likely.reshape(PEAKS, -1).any(1).sum() > 0.75 * PEAKS
        ):
            low, high = np.sort(proposals.modes.frequency[likely])[likely.sum() // 2 - 1 :][:2]
            middle = (low + high) / 2
            parts = [(each.wanted[0], 1.03 * middle), (0.97 * middle, each.wanted[1])]
            below, above = propose(
                model, [each._replace(wanted=np.array(part, np.float32)) for part in parts], splits - 1
            )
            kept = np.concatenate([below.modes.frequency < middle, above.modes.frequency >= middle])
            proposed[index] = jax.tree.map(lambda *halves, kept=kept: np.concatenate(halves)[kept], below, above)
    return proposed


def _inside(proposals: Proposals, wanted: np.ndarray) -> np.ndarray:
    return (proposals.modes.frequency >= wanted[0]) & (proposals.modes.frequency <= wanted[1])


@kept_jit(static=1, returns=(Proposals, Modes))
def _propose(architecture: Architecture | None, params: Any, inputs: Inputs, count: jax.Array) -> Proposals:
    if architecture is None:
        return batched(pick_peaks, inputs.cells, count)
    return batched(lambda each: estimate(architecture, params, each).proposals, inputs, count)


def guesses(proposals: Proposals, least_presence: float) -> list[Guess]:
    modes = proposals.modes
    return [
        Guess(float(modes.frequency[k]), float(modes.damping_ratio[k]), real_shape(modes.shapes[k]),
              float(proposals.height[k]), float(proposals.presence[k]))
        for k in np.flatnonzero(proposals.presence > least_presence)
    ]  # fmt: skip


def lines(spectrum: Spectrum, known: list[Guess]) -> list[Guess]:
    """The loudest single bins that nothing else accounts for. The network passes over tones; a fit must hold them."""
    coefficients = spectrum.coefficients[: spectrum.edges[-1]]
    power = total_power(coefficients)
    around = np.convolve(power, np.repeat([0.1, 0, 0.1], [5, 7, 5]), "same")
    height = power / (around + 1e-30) * (power > np.roll(power, 1)) * (power >= np.roll(power, -1))
    loud = np.flatnonzero(height > 8 + 25 / coefficients.shape[1])
    return [
        Guess(float(line), 0.1 / line, real_shape(coefficients[line]), float(height[line]), 1.0)
        for line in loud[np.argsort(-height[loud])][:MOST_LINES]
        if line > spectrum.lowest_fitted
        and not any(abs(each.frequency - line) < 2 and each.half_width < 3 for each in known)
        and not (spectrum.rotor and spectrum.rotor.sweeps(line))
    ]


def real_shape(shape: np.ndarray) -> np.ndarray:
    """The real shape closest to a complex one."""
    return (shape * np.exp(-0.5j * np.angle(shape @ shape))).real
