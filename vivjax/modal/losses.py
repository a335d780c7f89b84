"""The estimator's losses. They see only the windows themselves: no modal label and, but for one control, no beam."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from vivjax.arrays import AnyArray
from vivjax.modal.decoder import Modes, decode_csd, uncorrelated_terms, with_leakage
from vivjax.modal.estimator import Estimate, Inputs
from vivjax.modal.global_slots import Bands, in_band
from vivjax.modal.graph import Layout
from vivjax.modal.likelihood import whittle
from vivjax.modal.metrics import mac
from vivjax.modal.slots import pick_peaks, position_of, relative_width
from vivjax.modal.spectrum import Cells
from vivjax.modal.survey import TRUSTED_BINS, product

PICKED = 0.6  # The presence from which a picked peak is worth a slot.
CANTILEVER_ROOTS = np.array([1.87510, 4.69409, 7.85476])  # Of cos(x) cosh(x) = -1.


@dataclass(frozen=True)
class LossWeights:
    reconstruction: float = 1.0
    anchor: float = 0.01
    smoothness: float = 0.0  # Only for a corpus of one structure.
    distinctness: float = 0.01
    agreement: float = 1.0
    shape_prior: float = 0.0  # A negative control.


class Refined(NamedTuple):
    """The modes that likelihood refinement keeps in a window, padded. They come from its samples alone."""

    modes: Modes
    kept: Float[AnyArray, " mode"]


def reconstruction(estimate: Estimate, cells: Cells, broadening: Array, *, diagonal: bool) -> Float[Array, ""]:
    """The Whittle likelihood of the measured CSD under the proposed modes, in nats a bin and channel.

    It is relative to the background alone, so a useful proposal makes it negative. Early in training the resonances
    are widened by `broadening`, as a narrow one gives no gradient from a distance.
    """
    identity = jnp.eye(cells.csd.shape[1])[:, :, None]
    background = product(estimate.view.colour, estimate.view.colour.swapaxes(1, 2)).transpose(1, 2, 0)
    background *= identity if diagonal else 1 + 1e-4 * identity
    modes, presence = estimate.proposals.modes, estimate.proposals.presence
    modes = with_leakage(modes._replace(damping_ratio=modes.damping_ratio * broadening))
    model = decode_csd(uncorrelated_terms(cells.centre, modes, presence * estimate.peak_psd / broadening))
    model = (model * (1 + 1e-4 * identity) + background * jnp.exp(estimate.log_background)) * (1 + estimate.rotor_load)
    measured = cells.csd.transpose(1, 2, 0)
    # A tone can stand thousands of times over the model. Cap its pull, or slots would be spent on it.
    ratio = jax.lax.stop_gradient(jnp.diagonal(measured) / jnp.diagonal(model)).mean(1)
    count = jnp.minimum(cells.bins, TRUSTED_BINS) / (1 + ratio / 10)
    gain = whittle(model, measured, count) - jax.lax.stop_gradient(whittle(background, measured, count))
    return gain / (count.sum() * len(identity))


def anchor(estimate: Estimate) -> Float[Array, ""]:
    """Draws each slot's distribution over frequency to the highest peak within its reach."""
    shortfall = estimate.prominence.max(1) - (jnp.exp(estimate.log_belief) * estimate.prominence).sum(1)
    return _mean(shortfall, jax.lax.stop_gradient(estimate.proposals.presence))


def anchor_in_bands(estimate: Estimate, inputs: Inputs, bands_hz: Bands) -> Float[Array, ""]:
    """Draws the n slots of a band, in order of frequency, to its n strongest peaks. Spare ones share the strongest."""
    picked = pick_peaks(inputs.cells, estimate.view)
    strength = picked.presence * in_band(bands_hz, picked.modes.frequency, inputs.duration_s)
    position, costs = position_of(inputs.cells, picked.modes.frequency), []
    allowed = in_band(bands_hz, inputs.cells.centre, inputs.duration_s) & (inputs.cells.bins > 0)
    for band in dict.fromkeys(bands_hz):
        slots = np.flatnonzero([each == band for each in bands_hz])
        presence, peak = jax.lax.top_k(strength[slots[0]], min(len(slots), len(position)))
        chosen = jnp.sort(jnp.resize(position[jnp.where(presence > PICKED, peak, peak[0])], (len(slots),)))
        target = jnp.maximum(1 - jnp.abs(estimate.place[slots] - chosen[:, None]), 0) * allowed[slots]
        costs.append(-(target * estimate.log_belief[slots]).sum(1) * (presence[0] > PICKED))
    return jnp.concatenate(costs).mean()


def distinctness(estimate: Estimate) -> Float[Array, ""]:
    """The MAC between slots of nearly one frequency, which would otherwise share a shape."""
    modes, presence = estimate.proposals.modes, jax.lax.stop_gradient(estimate.proposals.presence)
    gap = jax.lax.stop_gradient(jnp.log(modes.frequency[:, None] / modes.frequency))
    paired = jnp.exp(-0.5 * (gap / 0.05) ** 2) * presence[:, None] * presence * (1 - jnp.eye(len(gap)))
    return (paired * mac(modes.shapes, modes.shapes)).sum() / (presence.sum() + 1)


def shape_prior(estimate: Estimate, layout: Layout) -> Float[Array, ""]:
    """How far each shape's amplitude over height is from the nearest mode of a uniform Euler-Bernoulli cantilever.

    A negative control: it rewards what a textbook expects, whatever the structure does.
    """
    shapes, x = estimate.proposals.modes.shapes, CANTILEVER_ROOTS[:, None] * layout.height
    ratio = (np.cosh(CANTILEVER_ROOTS) + np.cos(CANTILEVER_ROOTS)) / (
        np.sinh(CANTILEVER_ROOTS) + np.sin(CANTILEVER_ROOTS)
    )
    beam = jnp.abs(jnp.cosh(x) - jnp.cos(x) - ratio[:, None] * (jnp.sinh(x) - jnp.sin(x)))
    amplitude = jnp.sqrt((shapes.real**2 + shapes.imag**2) @ layout.member.T + 1e-8)
    return _mean(1 - mac(amplitude, beam).max(1), jax.lax.stop_gradient(estimate.proposals.presence))


def smoothness(estimates: Estimate, inputs: Inputs) -> Float[Array, ""]:
    """Over a batch: how far each mode is from its nearest in windows of about the same rotor speed."""
    log_hz = jnp.log(estimates.proposals.modes.frequency / inputs.duration_s[:, None])
    presence = jax.lax.stop_gradient(estimates.proposals.presence)
    gap = ((log_hz[:, None, :, None] - log_hz[None, :, None, :]) / 0.05) ** 2
    nearest = jnp.where(presence[None, :, None, :] > 0.5, gap / (1 + gap), 1).min(-1)
    alike = jnp.exp(-0.5 * (inputs.rpm[:, None] - inputs.rpm) ** 2) * (1 - jnp.eye(len(log_hz)))
    return _mean(nearest, alike[:, :, None] * presence[:, None, :])


def agreement(estimate: Estimate, cells: Cells, refined: Refined) -> dict[str, Float[Array, ""]]:
    """How far local slots are from the refined fit of the same window, part by part."""
    index = jnp.arange(len(cells.bins), dtype=jnp.float32)
    position = position_of(cells, refined.modes.frequency)
    cell = jnp.round(position).astype(int)
    width = jnp.maximum(refined.modes.damping_ratio / relative_width(cells, cell), 0.2)
    bumps = refined.kept * jnp.exp(-0.5 * ((index[:, None] - position) / (0.8 + 0.4 * width)) ** 2)
    peaks = optax.sigmoid_binary_cross_entropy(estimate.peak_logit, bumps.max(1))
    widths = jnp.abs(estimate.log_width[:, None] - jnp.log(width))

    # A slot answers for the mode that lies along its direction, if that is near. If it is a little further off, a
    # neighbouring peak's slot will show it too, and `without_repeats` keeps whichever is surer.
    white = jnp.einsum("mij,mj->mi", estimate.view.uncolour[cell], refined.modes.shapes)
    along = mac(estimate.direction, white) * refined.kept
    distance = jnp.abs(estimate.place[:, estimate.place.shape[1] // 2, None] - position) / (2.5 + 0.7 * width)
    match = jnp.where(distance < 2, along / (1 + distance**2), 0).argmax(1)
    along, distance = (jnp.take_along_axis(each, match[:, None], axis=1)[:, 0] for each in (along, distance))
    seen = (along > 0.25) & (distance < 2)
    present = seen & (distance < 1)
    presence = optax.sigmoid_binary_cross_entropy(estimate.presence_logit, 1.0 * present) * (present | ~seen)
    target = jnp.maximum(1 - jnp.abs(estimate.place - position[match, None]), 0)
    modes = estimate.proposals.modes
    offset = optax.huber_loss(estimate.position - position[match], delta=0.3) / (0.3 + 0.1 * width[match])
    return {
        "peaks": peaks.sum() / 20,
        "widths": _mean(widths, bumps) / 4,
        "presence": presence.sum() / 4,
        "frequency": ((offset - (target * estimate.log_belief).sum(1)) * seen).sum() / 16,
        "damping": (jnp.abs(jnp.log(modes.damping_ratio / refined.modes.damping_ratio[match])) * seen).sum() / 16,
        "shape": ((1 - mac(modes.shapes, refined.modes.shapes)[jnp.arange(len(match)), match]) * present).sum() / 4,
    }


def total(
    estimates: Estimate,
    inputs: Inputs,
    refined: Refined | None,
    weights: LossWeights,
    progress: Array,
    *,
    diagonal: bool,
    bands_hz: Bands = (),
) -> tuple[Float[Array, ""], dict[str, Float[Array, ""]]]:
    """The weighted loss of a batch, and its terms. `progress` runs from 0 to 1 through training.

    With `bands_hz`, slots are anchored to the peaks of their bands, and so need no broadening to find them.
    """
    broadening = 1 + (0 if bands_hz else 3) * jnp.maximum(1 - progress / 0.3, 0)
    anchored = jax.vmap(lambda each, window: anchor_in_bands(each, window, bands_hz) if bands_hz else anchor(each))
    rebuilt = jax.vmap(lambda estimate, cells: reconstruction(estimate, cells, broadening, diagonal=diagonal))
    terms = {
        "reconstruction": rebuilt(estimates, inputs.cells).mean(),
        "anchor": anchored(estimates, inputs).mean(),
        "distinctness": jax.vmap(distinctness)(estimates).mean(),
        "smoothness": smoothness(estimates, inputs),
    }
    if _is_on(weights.shape_prior):
        terms["shape_prior"] = jax.vmap(shape_prior)(estimates, inputs.layout).mean()
    parts = {}
    if refined is not None:
        parts = jax.tree.map(jnp.mean, jax.vmap(agreement)(estimates, inputs.cells, refined))
        terms["agreement"] = jnp.stack(list(parts.values())).sum()
    loss = sum(
        (weight * term for name, term in terms.items() if _is_on(weight := getattr(weights, name))), jnp.zeros(())
    )
    return loss, terms | {f"agreement/{name}": value for name, value in parts.items()}


def _is_on(weight: float | Array) -> bool:
    """A term that is known to be off costs no gradient. A traced weight is not known."""
    return isinstance(weight, jax.Array) or weight != 0


def _mean(values: Array, weight: Array) -> Array:
    return (values * weight).sum() / (weight.sum() + 1e-3)
