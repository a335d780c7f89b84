"""The sensor graph and the messages that pass along it.

Channels at one height form a node, and nodes form a chain up the structure. Where heights are unknown, each channel
is a node and there are no edges: nodes then meet only in the graph's global state, so their order cannot matter.
Every slot has its own copy of the graph; features are [node, slot, feature].
"""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float

from vivjax.arrays import AnyArray

MESSAGES = ("directional", "symmetric", "none")


class Layout(NamedTuple):
    member: Float[AnyArray, "node channel"]  # Each node's mean over its channels; a zero row pads.
    height: Float[AnyArray, " node"]  # From 0 to 1; 0 where unknown.
    linked: Float[AnyArray, " node"]  # 1 where an edge joins the node to the next one up.
    vertical: Float[AnyArray, " channel"]


def layout_of(heights_m: Sequence[float | None], directions: Sequence[str | None], nodes: int = 0) -> Layout:
    """The graph of these channels, padded to at least `nodes` nodes."""
    heights = np.array(heights_m, float)
    known = bool(np.isfinite(heights).all())
    levels, node = np.unique(heights if known else np.arange(len(heights)), return_inverse=True)
    index = np.arange(max(nodes, len(levels)))
    member = index[:, None] == node
    height = np.zeros(len(index))
    height[: len(levels)] = known * (levels - levels[0]) / (np.ptp(levels) or 1)
    parts = (
        member / np.maximum(member.sum(1, keepdims=True), 1),
        height,
        known & (index < len(levels) - 1),
        [direction == "z" for direction in directions],
    )
    return Layout(*(np.asarray(part, np.float32) for part in parts))


class MessagePassing(nn.Module):
    """One round. `messages` is "directional" (up and down have their own weights), "symmetric" or "none"."""

    messages: str = "directional"

    @nn.compact
    def __call__(
        self, nodes: Float[Array, "node slot feature"], state: Float[Array, "slot feature"], layout: Layout
    ) -> tuple[Float[Array, "node slot feature"], Float[Array, "slot feature"]]:
        count, _, width = nodes.shape
        lower, upper = np.arange(count), np.roll(np.arange(count), -1)
        present = jnp.sum(layout.member, axis=1)[:, None, None]
        up = nn.Dense(width, name="up")
        down = nn.Dense(width, name="down") if self.messages == "directional" else up

        def send(linked: Array, senders: Array, *_: Array) -> Array:
            return linked * nn.relu(jnp.concatenate([up(senders[:count]), down(senders[count:])]))

        def update_node(own: Array, _: Array, received: Array, __: Array) -> Array:
            mixed = nn.Dense(width, name="own")(own) + received + nn.Dense(width, name="from_state")(state)
            return present * nn.LayerNorm(name="node_norm")(own + nn.relu(mixed))

        def update_state(total: Array, _: Array, own: Array) -> Array:
            hidden = nn.relu(nn.Dense(2 * width, name="gather")(jnp.concatenate([own, total / present.sum()], -1)))
            return own + nn.Dense(width, name="state")(hidden)

        graph = jraph.GraphsTuple(
            nodes=nodes * present,
            edges=jnp.tile(layout.linked, 2)[:, None, None] * (self.messages != "none"),
            senders=np.concatenate([lower, upper]),
            receivers=np.concatenate([upper, lower]),
            globals=state[None],
            n_node=np.array([count]),
            n_edge=np.array([2 * count]),
        )
        graph = jraph.GraphNetwork(send, update_node, update_state)(graph)
        return graph.nodes, graph.globals[0]
