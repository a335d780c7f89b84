"""The graph network that proposes modes.

Both variants run the same stages: a shared spectral encoder and the frequency evidence pathway, then slots that pool
them, message passing over the sensors, and heads. They differ in their slots.

- Global slots (the published baseline) each own a fixed band, choose a place anywhere in it, and are always present.
  Their complex shapes come from the node heads, which for `detailed` slots correct a column of the CSD.
- Local slots (the default) open at the peaks of the evidence, pool round them, and have a probability of presence.
  The node heads only reweight a shape that is read from the CSD.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vivjax.arrays import AnyArray
from vivjax.errors import InputError
from vivjax.modal import global_slots
from vivjax.modal import slots as local
from vivjax.modal.cleaner import cleaned
from vivjax.modal.decoder import Modes
from vivjax.modal.graph import MESSAGES, Layout, MessagePassing
from vivjax.modal.layers import EvidencePathway, SpectralEncoder
from vivjax.modal.slots import OFFSETS, Proposals, Slots
from vivjax.modal.spectrum import Cells, Spectrum
from vivjax.modal.survey import Survey, local_mean, survey

FREQUENCIES = ("evidence", "pooled")
CORRECTION = 0.1  # The scale of what a node head adds to the CSD's columns.


@dataclass(frozen=True)
class Architecture:
    slot_bands_hz: tuple[tuple[float, float], ...] = ()  # One band for each global slot; none gives local slots.
    features: int = 64  # Of a node.
    width: int = 32  # Of the convolutions.
    rounds: int = 2
    messages: str = "directional"
    detailed: bool = False  # Global slots know their place in their band, and their nodes read the CSD at the slot.
    frequency: str = "evidence"  # Or "pooled": detailed slots regress it from the pooled band.

    def __post_init__(self) -> None:
        if self.messages not in MESSAGES:
            raise InputError(f"Unknown kind of messages {self.messages!r}. Use one of: {', '.join(MESSAGES)}.")
        if min(self.features, self.width, self.rounds + 1) < 1:
            raise InputError("The model's features and width must be 1 or more, and its rounds 0 or more.")
        if not all(np.shape(band) == (2,) and 0 < band[0] < band[1] for band in self.slot_bands_hz):
            raise InputError(f"slot_bands_hz is {self.slot_bands_hz}. Give a (low, high) pair in Hz for each slot.")
        if self.frequency not in FREQUENCIES:
            raise InputError(f"Unknown source of frequency {self.frequency!r}. Use one of: {', '.join(FREQUENCIES)}.")
        if self.frequency == "pooled" and not (self.slot_bands_hz and self.detailed):
            raise InputError("Only detailed global slots have a pooled frequency. Start from a :baseline config.")


class Inputs(NamedTuple):
    """One window, as the network takes it."""

    cells: Cells
    layout: Layout
    comb: Float[AnyArray, "cell kind"]
    log_gain: Float[AnyArray, "cell channel"]  # The cleaner's.
    wanted: Float[AnyArray, "2"]  # The bins between which peaks come first.
    rpm: Float[AnyArray, ""]
    duration_s: Float[AnyArray, ""]


class Estimate(NamedTuple):
    """The proposals, and what the losses need besides. Positions and widths are in cells."""

    proposals: Proposals
    presence_logit: Float[Array, " slot"]
    position: Float[Array, " slot"]
    peak_psd: Float[Array, " slot"]
    place: Float[Array, "slot place"]  # The cells that a slot may choose between,
    log_belief: Float[Array, "slot place"]  # its distribution over them,
    prominence: Float[Array, "slot place"]  # and the log of its spectrum over the background there.
    direction: Float[Array, "slot channel"]
    peak_logit: Float[Array, " cell"]
    log_width: Float[Array, " cell"]
    log_background: Float[Array, " cell"]  # Relative to the survey's.
    rotor_load: Float[Array, " cell"]  # Relative to the broadband load.
    view: Survey


def inputs_of(spectrum: Spectrum, layout: Layout, log_gain: Float[np.ndarray, "cell channel"] | None = None) -> Inputs:
    """With no `log_gain` from the cleaner, the network sees the spectrum as it is."""
    rpm = 60 * spectrum.rotor.rate / spectrum.duration_s if spectrum.rotor else 0
    gain = np.zeros(spectrum.cells.csd.shape[:2]) if log_gain is None else log_gain
    wanted = spectrum.lowest_fitted, np.inf
    values = (np.asarray(each, np.float32) for each in (spectrum.comb, gain, wanted, rpm, spectrum.duration_s))
    return Inputs(spectrum.cells, layout, *values)


def estimate(architecture: Architecture, params: Any, inputs: Inputs) -> Estimate:
    """Apply the `Estimator` to one window."""
    return cast(Estimate, Estimator(architecture).apply(params, inputs))


def sharpened_mean(place: Float[Array, "slot place"], log_belief: Float[Array, "slot place"]) -> Float[Array, " slot"]:
    """The mean of a distribution near its summit, so that a second peak does not pull it between the two."""
    summit = jnp.take_along_axis(place, log_belief.argmax(1)[:, None], axis=1)
    return (jax.nn.softmax(log_belief, where=jnp.abs(place - summit) < 3.5) * place).sum(1)


class _Opened(NamedTuple):
    """Slots before message passing."""

    state: Float[Array, "slot feature"]
    pooling: Float[Array, "slot patch"]
    per_channel: Float[Array, "channel slot feature"]
    place: Float[Array, "slot place"]
    prominence: Float[Array, "slot place"]
    logits: Float[Array, "slot place"]
    slots: Slots | None = None
    columns: global_slots.Columns | None = None
    repeats: Any = None


class Estimator(nn.Module):
    """Maps one window's `Inputs` to an `Estimate`, for any number of channels, nodes and cells."""

    architecture: Architecture = Architecture()

    @nn.compact
    def __call__(self, inputs: Inputs) -> Estimate:
        cells, shape = inputs.cells, self.architecture
        clean = cleaned(cells, inputs.log_gain)
        view = survey(clean)
        # What the cleaner took out stays in view, as a mode may lie under it.
        comb = jnp.concatenate([jnp.sqrt(inputs.comb), -inputs.log_gain.min(1, keepdims=True) / 3], axis=1)
        context = EvidencePathway(shape.width)(jnp.concatenate([view.features, comb], axis=1))
        peak_logit, log_width, log_background, *orders = nn.Dense(5, kernel_init=_small, name="cell_head")(context).T
        peak_logit = jnp.where(cells.bins > 0, peak_logit - 3, -30.0)
        log_width = jnp.clip(log_width + 0.5, -2, 3)
        lines = [local_mean(inputs.comb[:, 0], jnp.ones(len(comb)), width) for width in (0.8, 4.0)]
        rotor_load = (jnp.exp(jnp.minimum(2 * jnp.stack(orders), 10)) * jnp.stack(lines)).sum(0)

        if shape.slot_bands_hz:
            opened = self._open_global(inputs._replace(cells=clean), view, context)
        else:
            opened = self._open_local(
                cells, view, context, comb, local.ranked(peak_logit, cells, inputs.wanted), log_width
            )
        per_channel, state = self._pass_messages(inputs.layout, view, opened)
        logits = opened.logits
        if opened.slots is not None:
            logits += nn.Dense(len(OFFSETS), kernel_init=_small, name="place_head")(state)
        log_belief = jax.nn.log_softmax(logits)
        position = sharpened_mean(opened.place, log_belief)
        presence_logit, log_damping, log_height = nn.Dense(3, kernel_init=_small, name="slot_head")(state).T
        damping = 0.015 * jnp.exp(3 * jnp.tanh(log_damping / 3))
        height = jnp.exp(jnp.clip(log_height + (jnp.exp(log_belief) * opened.prominence).sum(1), -10, 20))
        first, second = nn.Dense(2, kernel_init=_small, name="node_head")(per_channel).T

        cell = jnp.clip(jnp.round(position).astype(int), 0, len(comb) - 1)
        if opened.slots is None:
            shapes, background = first + 1j * second, (view.colour[cell] ** 2).sum((1, 2))
            if opened.columns is not None:
                # Two slots with one shape get no gradient from `distinctness`, so a repeat starts on the other column.
                lean = nn.Dense(1, kernel_init=_small, name="column_head")(state)
                share = nn.sigmoid(lean + 8 * opened.repeats[:, None] - 4)
                leading, other = opened.columns.vectors.swapaxes(0, 1)
                shapes = (1 - share) * leading + share * other + CORRECTION * shapes
                log_power = ((jnp.concatenate([1 - share, share], axis=1)) * opened.columns.log_power).sum(1)
                height = jnp.exp(jnp.clip(log_height + log_power - jnp.log(background), -10, 20))
            presence_logit, presence, direction = jnp.full_like(damping, 20), jnp.ones_like(damping), first
        else:
            direction, background = opened.slots.direction, opened.slots.background
            shapes = (1 + first) * opened.slots.shapes + second * direction + 0j
            presence_logit -= 2
            width = damping / local.relative_width(cells, cell)
            presence = local.without_repeats(
                nn.sigmoid(presence_logit) * (cells.bins[cell] > 0), position, width, opened.slots
            )
        shapes /= jnp.sqrt((shapes.real**2 + shapes.imag**2).sum(1, keepdims=True) + 1e-12)
        proposals = Proposals(Modes(local.frequency_at(cells, position), damping, shapes), presence, height)
        return Estimate(
            proposals, presence_logit, position, height * background, opened.place, log_belief, opened.prominence,
            direction, peak_logit, log_width, log_background, rotor_load, view,
        )  # fmt: skip

    def _open_local(
        self, cells: Cells, view: Survey, context: Array, comb: Array, peak_logit: Array, log_width: Array
    ) -> _Opened:
        cell = local.strongest_peaks(jax.lax.stop_gradient(peak_logit))[1]
        width = jnp.exp(jax.lax.stop_gradient(log_width)[cell])
        slots = local.open_slots(cells, view, cell, width)
        each = len(slots.cell) // len(cell)
        place = slots.cell[:, None] + OFFSETS
        prominence = jnp.log(slots.spectrum + 0.3) * (slots.bins > 0)
        together = jnp.repeat(slots.spectrum.reshape(len(cell), each, -1).sum(1), each, axis=0)
        siblings = jnp.log((together - slots.spectrum).clip(0) / max(each - 1, 1) + 0.3) * (slots.bins > 0)
        gain = jnp.arcsinh(local.resonance_fits(slots)[0] / 4)
        combs = comb[jnp.clip(place, 0, len(comb) - 1)][:, :, [0, -1]].reshape(len(place), -1)
        level = prominence.max(1, keepdims=True)
        parts = [prominence / 2, siblings / 2, slots.spectrum / (slots.spectrum.max(1, keepdims=True) + 1), gain / 3,
                 (gain - gain.max(1, keepdims=True)).clip(-1), combs, level / 2, context[slots.cell]]  # fmt: skip
        hidden = nn.relu(nn.Dense(2 * self.architecture.features, name="read_1")(jnp.concatenate(parts, axis=1)))
        hidden += nn.relu(
            nn.Dense(2 * self.architecture.features, name="read_2")(nn.LayerNorm(name="read_norm")(hidden))
        )
        state = nn.Dense(self.architecture.features, name="read_3")(hidden)
        stride = SpectralEncoder.STRIDE
        patch = np.arange(0, len(comb), stride) + (stride - 1) / 2
        pooling = jax.nn.softmax(-0.5 * ((patch - slots.cell[:, None]) / (2 + jnp.repeat(width, each)[:, None])) ** 2)
        scale = np.sqrt(slots.shapes.shape[1])
        per_channel = scale * jnp.abs(jnp.stack([slots.shapes.T, slots.direction.T], axis=-1))
        logits = prominence - 0.5 * (OFFSETS / 4) ** 2
        return _Opened(state, pooling, per_channel, place.astype(jnp.float32), prominence, logits, slots)

    def _open_global(self, inputs: Inputs, view: Survey, context: Array) -> _Opened:
        cells, shape = inputs.cells, self.architecture
        allowed = global_slots.in_band(shape.slot_bands_hz, cells.centre, inputs.duration_s) & (cells.bins > 0)
        power = local_mean(jnp.einsum("fii->f", view.white), cells.bins, 1.0) / view.white.shape[1]
        prominence = jnp.broadcast_to(jnp.log(power + 0.3), allowed.shape)
        identity = self.param("slot_identity", nn.initializers.normal(1.0), (len(allowed), shape.features))
        state = identity + nn.Dense(shape.features, name="operating_state")(inputs.rpm[None] / 10)
        place = jnp.broadcast_to(jnp.arange(len(context), dtype=jnp.float32), allowed.shape)
        if shape.detailed:
            logits = self._search_band(allowed, place, prominence, context)
        else:
            logits = prominence + nn.Dense(len(allowed), name="place_head")(context).T
        logits = jnp.where(allowed, logits, -1e4)
        belief = jax.nn.softmax(logits)
        pooling = belief.reshape(len(allowed), -1, SpectralEncoder.STRIDE).sum(-1)
        if not shape.detailed:
            return _Opened(state, pooling, jnp.zeros((len(cells.csd[0]), len(allowed), 0)), place, prominence, logits)
        position = jax.lax.stop_gradient(sharpened_mean(place, logits))
        columns = global_slots.columns_at(cells, view, position)
        state += nn.Dense(shape.features, name="at_peak")(belief @ context)
        relations = global_slots.relations(shape.slot_bands_hz, position, columns)
        state += nn.Dense(shape.features, name="relations")(2 * relations)
        vectors = np.sqrt(columns.vectors.shape[2]) * columns.vectors.transpose(2, 0, 1)
        per_channel = jnp.concatenate([vectors.real, vectors.imag, jnp.abs(vectors)], axis=-1)
        return _Opened(state, pooling, per_channel, place, prominence, logits, None, columns, relations[:, 0])

    def _search_band(self, allowed: Array, place: Array, prominence: Array, context: Array) -> Array:
        """Logits over the cells, from a small network of each slot's own."""
        width = self.architecture.width // 2
        shared = nn.Dense(len(allowed) * width, name="band_context")(context).reshape(len(context), -1, width)
        own = _per_slot(width, name="band_place")(global_slots.band_features(allowed, prominence))
        hidden = nn.relu(shared.swapaxes(0, 1) + own)
        if self.architecture.frequency == "evidence":
            return prominence + _per_slot(1, name="band_head")(hidden)[..., 0]
        cells = allowed.sum(1, keepdims=True)
        pooled = [(hidden * allowed[..., None]).sum(1) / (cells + 1), (hidden * allowed[..., None]).max(1)]
        hidden = nn.relu(_per_slot(self.architecture.features, name="band_pool")(jnp.concatenate(pooled, axis=1)))
        share = nn.sigmoid(_per_slot(1, kernel_init=_small, name="band_head")(hidden))
        return -jnp.abs(place - allowed.argmax(1)[:, None] - share * (cells - 1))

    def _pass_messages(self, layout: Layout, view: Survey, opened: _Opened) -> tuple[Array, Array]:
        """Features of each channel and of the whole graph, for every slot."""
        shape = self.architecture
        pooled = jnp.einsum("sp,cpw->csw", opened.pooling, SpectralEncoder(shape.width)(view.channel_features))
        place = jnp.stack([layout.vertical, layout.height @ (layout.member > 0)], axis=-1)[:, None]
        own = jnp.concatenate([pooled, opened.per_channel, jnp.broadcast_to(place, (*pooled.shape[:2], 2))], axis=-1)
        nodes = nn.relu(nn.Dense(shape.features, name="node")(jnp.einsum("nc,csf->nsf", layout.member, own)))
        state = opened.state
        for _ in range(shape.rounds):
            nodes, state = MessagePassing(shape.messages)(nodes, state, layout)
        from_node = jnp.einsum(
            "nc,nsf->csf", 1.0 * (layout.member > 0), nn.Dense(shape.width, name="to_channel")(nodes)
        )
        return nn.relu(from_node + nn.Dense(shape.width, name="channel")(own)), nn.LayerNorm(name="state_norm")(state)


_small = nn.initializers.normal(0.01)
_per_slot = nn.vmap(nn.Dense, variable_axes={"params": 0}, split_rngs={"params": True})
