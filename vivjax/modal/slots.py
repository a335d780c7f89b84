"""Local slots: a place in the spectrum, and one direction of the CSD there.

Each peak gives up to three slots, so that close modes need not be separate peaks. Their directions are those that
best diagonalise the CSD all across the peak; the spectrum along one of them then shows a single resonance. Shapes
are thus read from the measurement and never from a learned prior.
"""

from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from vivjax.arrays import AnyArray
from vivjax.modal.batching import eigh
from vivjax.modal.decoder import HIGHEST, Modes
from vivjax.modal.spectrum import Cells
from vivjax.modal.survey import SCALES, TRUSTED_BINS, Survey, gaussian_rows, survey

PEAKS = 18
DIRECTIONS = 3
REACH = 16  # A slot sees this many cells to each side.
OFFSETS = np.arange(-REACH, REACH + 1)
TRIAL_WIDTHS, TRIAL_CENTRES = np.repeat([0.5, 1.0, 2.0, 4.0], 9), np.tile(np.arange(-4, 5), 4)  # In cells.


class Slots(NamedTuple):
    cell: Int[Array, " slot"]
    spectrum: Float[Array, "slot offset"]  # Over the background, along the slot's direction.
    bins: Float[Array, "slot offset"]
    direction: Float[Array, "slot channel"]  # Whitened, unit length.
    shapes: Float[Array, "slot channel"]  # Unit length.
    background: Float[Array, " slot"]  # The PSD that a `spectrum` of 1 stands for.


class Proposals(NamedTuple):
    """Candidate modes, with frequencies in bins."""

    modes: Modes
    presence: Float[AnyArray, " slot"]  # A probability.
    height: Float[AnyArray, " slot"]  # Peak over background.


def strongest_peaks(score: Float[Array, " cell"], count: int = PEAKS) -> tuple[Array, Int[Array, " peak"]]:
    """The highest local maxima, at least three cells apart; -inf where there are too few."""
    return jax.lax.top_k(jnp.where(_is_peak(score, 2), score, -jnp.inf), count)


def ranked(logit: Float[Array, " cell"], cells: Cells, wanted: Float[Array, "2"]) -> Float[Array, " cell"]:
    """Let peaks outside the `wanted` bins outrank only noise: they matter as neighbours, if there is room for them."""
    inside = (cells.centre >= wanted[0]) & (cells.centre <= wanted[1])
    return jnp.where(inside, logit, jnp.minimum(logit, 0.1 * logit - 3))


def _is_peak(score: Array, reach: int) -> Array:
    return score >= jax.lax.reduce_window(score, -jnp.inf, jax.lax.max, (2 * reach + 1,), (1,), "SAME")


def open_slots(cells: Cells, view: Survey, cell: Int[Array, " peak"], width: Float[Array, " peak"]) -> Slots:
    """The slots of peaks at `cell`, of half-width `width` in cells."""
    index = cell[:, None] + OFFSETS
    held = jnp.clip(index, 0, len(cells.bins) - 1)
    count = jnp.where(index == held, jnp.minimum(jnp.asarray(cells.bins)[held], TRUSTED_BINS), 0)
    spectrum, direction = jax.vmap(_separate)(view.white[held], count, width)
    shapes = jnp.einsum("pij,pdj->pdi", view.colour[cell], direction, precision=HIGHEST)
    background = (shapes**2).sum(-1) + 1e-30
    each = direction.shape[1]
    slots = Slots(
        jnp.repeat(cell[:, None], each, 1), spectrum, jnp.repeat(count[:, None], each, 1),
        direction, shapes * jax.lax.rsqrt(background)[..., None], background,
    )  # fmt: skip
    return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:]), slots)


def _separate(white: Array, count: Array, width: Array) -> tuple[Array, Array]:
    """Spectra along, and the directions of, the leading modes in one peak's patch of the whitened CSD."""
    weight = count / (1 + (OFFSETS / (1 + width)) ** 2) ** 2
    basis = eigh(jnp.einsum("o,oij->ij", weight, white, precision=HIGHEST))[1][:, ::-1][:, :DIRECTIONS]
    local = jnp.einsum("ia,oij,jb->abo", basis, white, basis, precision=HIGHEST)
    kernel = gaussian_rows(np.arange(len(OFFSETS)), len(OFFSETS), 1.0) * count
    smoothed = jnp.matmul(local, (kernel / (kernel.sum(1, keepdims=True) + 1e-9)).T, precision=HIGHEST)
    focus = count / (1 + (OFFSETS / (2 + 2 * width)) ** 2) ** 2
    rotation = jnp.eye(len(local))
    for i, j in combinations(range(len(local)), 2):  # One Jacobi sweep of joint diagonalisation.
        first, second = rotation[i], rotation[j]
        one, other, both = _between(jnp.stack([first, second, first]), smoothed, jnp.stack([first, second, second]))
        pair = (one - other + 2j * both) * (1 / (one + other + 4))
        angle = jnp.angle((focus * pair**2).sum()) / 4
        rotation = rotation.at[i].set(jnp.cos(angle) * first + jnp.sin(angle) * second)
        rotation = rotation.at[j].set(jnp.cos(angle) * second - jnp.sin(angle) * first)
    return jnp.maximum(_between(rotation, local, rotation), 0), jnp.matmul(rotation, basis.T, precision=HIGHEST)


def _between(left: Float[Array, "row a"], matrices: Float[Array, "a a offset"], right: Array) -> Array:
    """u^T M v for each row's pair of vectors, at each offset."""
    return jnp.einsum("rab,abo->ro", left[:, :, None] * right[:, None], matrices, precision=HIGHEST)


def resonance_fits(slots: Slots) -> tuple[Float[Array, "slot trial"], Float[Array, "slot trial"]]:
    """For trial resonances of each width at each nearby cell: about the log likelihood gained, and the mean height."""
    trial = 1 / (1 + ((OFFSETS - TRIAL_CENTRES[:, None]) / TRIAL_WIDTHS[:, None]) ** 2) ** 2
    bins = 1.6 * slots.bins @ trial.T + 1e-3
    ratio = jnp.maximum(1.6 * (slots.bins * slots.spectrum) @ trial.T / bins, 1)
    return bins * (ratio - 1 - jnp.log(ratio)), ratio


def frequency_at(cells: Cells, position: Float[Array, " slot"]) -> Float[Array, " slot"]:
    """The frequency in bins at a fractional cell index."""
    return jnp.interp(position, jnp.arange(len(cells.centre), dtype=jnp.float32), cells.centre)


def relative_width(cells: Cells, cell: Int[Array, "..."]) -> Array:
    """A cell's width over its frequency: the damping ratio of a resonance whose half-width is that cell."""
    return (jnp.maximum(cells.bins, 1) / cells.centre)[cell]


def without_repeats(presence: Array, position: Array, width: Array, slots: Slots) -> Float[Array, " slot"]:
    """Zero the presence of a slot that shows the same resonance as a surer one at a neighbouring peak."""
    near = jnp.abs(position[:, None] - position) < 1 + 0.5 * (width[:, None] + width)
    alike = jnp.matmul(slots.direction, slots.direction.T, precision=HIGHEST) ** 2 > 0.4
    rank = jnp.argsort(jnp.argsort(-presence))
    beaten_by = near & alike & (rank < rank[:, None])
    standing = ~beaten_by.any(1)
    return jnp.where((beaten_by & standing).any(1), 0.0, presence)


def position_of(cells: Cells, frequency: Float[AnyArray, " slot"]) -> Float[Array, " slot"]:
    """Undo `frequency_at`."""
    index = jnp.arange(len(cells.bins), dtype=jnp.float32)
    return jnp.interp(frequency, cells.centre + 1e-2 * jnp.cumsum(cells.bins == 0), index)


def pick_peaks(cells: Cells, view: Survey | None = None) -> Proposals:
    """Plain peak picking, with no learned part: the start for refinement while there is no trained network."""
    view = survey(cells) if view is None else view
    peaked = jnp.stack([_is_peak(view.evidence[:, i], int(2 * width) + 1) for i, width in enumerate(SCALES)], axis=1)
    evidence = jnp.where(peaked, view.evidence, 0)
    score, cell = strongest_peaks(evidence.max(1))
    slots = open_slots(cells, view, cell, 0.7 * jnp.array(SCALES)[evidence.argmax(1)[cell]])
    gain, ratio = resonance_fits(slots)
    best = gain.argmax(1)
    position, width = slots.cell + jnp.asarray(TRIAL_CENTRES)[best], jnp.asarray(TRIAL_WIDTHS)[best]
    lead = jnp.maximum(gain.max(1), 1e-3) / (5 + 0.5 * slots.shapes.shape[1])
    presence = lead / (1 + lead) * jnp.repeat(score > 0, len(best) // len(cell))
    modes = Modes(frequency_at(cells, position), width * relative_width(cells, slots.cell), slots.shapes + 0j)
    height = jnp.take_along_axis(ratio, best[:, None], 1)[:, 0] - 1
    return Proposals(modes, without_repeats(presence, position, width, slots), height)
