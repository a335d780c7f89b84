"""A beam's modes coupled to van der Pol wakes along its span, stepped in JAX.

Time is in radians of the shedding frequency W at the fastest point, motion is in diameters, and u is the local speed
over the fastest. Row 0 of each array is cross-flow (y, wake q) and row 1 is in-line (x, wake p):

    q'' + eps u (q^2 - 1) q' + u^2 q = A y''            force on y:  u^2 lift q - u damping y'
    p'' + eps 2u (p^2 - 1) p' + (2u)^2 p = A x''        force on x:  u^2 drag p - u damping x' + u lift q tilt y'

The last term is the lift, tilted by the angle of attack. It ties the in-line motion to twice the cross-flow frequency.
The slow part of the in-line force is taken out: it only moves the mean deflection, about which x is measured.

The scheme is the leapfrog, with the wake's stiff damping taken implicitly. Every value is an argument, so that
risers whose arrays have the same sizes share one compilation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vivjax.arrays import AnyArray
from vivjax.simulate.riser_modes import Modes, shapes_at
from vivjax.simulate.riser_settings import Riser

EPSILON, COUPLING = 0.3, 12.0  # The usual values of the wake-oscillator model.
STEPS_PER_CYCLE = 32
HIGHEST_MODE = 3.5  # In shedding frequencies: above the in-line motion and the third harmonic.
SLOW = 0.25  # In shedding frequencies: the corner of the two high-pass stages on the in-line force.
# The current fluctuates in cosines of 0, 1, 2, ... half waves along the span, with these relative sizes. A uniform
# gust only shifts the frequency; the others move the excited region, and so turn the waves round.
GUST_SIZES = (0.3, 1, 1 / 2, 1 / 3, 1 / 4, 1 / 5)
GUSTS = len(GUST_SIZES)


class System(NamedTuple):
    step: AnyArray
    steps_per_frame: AnyArray
    stiffness: AnyArray  # [mode]
    structural_damping: AnyArray  # [mode]
    to_nodes: AnyArray  # [mode, node]
    to_modes: AnyArray  # [node, mode]
    profile: AnyArray  # [node]
    gust_shapes: AnyArray  # [gust, node]
    gust_memory: AnyArray  # The correlation of a gust from one frame to the next.
    wake_force: AnyArray  # [2, 1]: lift and drag.
    fluid_damping: AnyArray
    tilt: AnyArray
    wake_noise: AnyArray


class State(NamedTuple):
    """Rates are half a step, and accelerations one step, behind the positions."""

    modal: AnyArray  # [2, mode]
    modal_rate: AnyArray
    velocity: AnyArray  # [2, node]
    acceleration: AnyArray
    wake: AnyArray
    wake_rate: AnyArray
    slow_drag: AnyArray  # [2, node]: what each high-pass stage takes out.


def build_system(riser: Riser, modes: Modes) -> System:
    """Modes above `HIGHEST_MODE` only pad the arrays: no force reaches them."""
    omega = modes.frequency_hz / riser.shedding_hz
    kept = omega <= HIGHEST_MODE
    frame = 2 * np.pi * riser.shedding_hz / riser.fs
    fluid_share, tilt = riser.density_kg_m3 * riser.diameter_m**2 / riser.total_mass_kg_m, 2 * np.pi * riser.strouhal
    quickest = max(1, riser.fluid_damping * fluid_share)  # Strong damping acts faster than the shedding.
    steps = int(np.ceil(frame * quickest * STEPS_PER_CYCLE / (2 * np.pi)))
    step, nodes = frame / steps, 3 * len(omega) // 2
    span = (np.arange(nodes) + 0.5) / nodes
    shapes = shapes_at(modes, span * riser.length_m) * kept
    nodes_per_half_wave = nodes / max(np.sum(omega <= 1), 1)
    system = System(
        step=step,
        steps_per_frame=0,
        stiffness=kept * (2 / step * np.sin(omega * step / 2)) ** 2,  # With this the leapfrog keeps omega exactly.
        structural_damping=kept * 2 * riser.damping_ratio * omega,
        to_nodes=shapes.T,
        to_modes=np.linalg.pinv(shapes).T,
        profile=1 - abs(riser.shear) * (span if riser.shear > 0 else 1 - span),
        gust_shapes=riser.turbulence * _gust_shapes(span),
        gust_memory=np.exp(-frame / (2 * np.pi * riser.gust_cycles)),
        wake_force=np.array([[riser.lift], [riser.drag]]) * fluid_share / (4 * tilt**2),
        fluid_damping=riser.fluid_damping * fluid_share,
        tilt=tilt,
        # White in time and along the span, so its effect depends on neither the sample rate nor the grid.
        wake_noise=riser.wake_noise * np.sqrt(nodes_per_half_wave / frame),
    )
    return jax.device_put(System(*map(np.float32, system))._replace(steps_per_frame=np.int32(steps)))


def _gust_shapes(span: Float[np.ndarray, " node"]) -> Float[np.ndarray, "gust node"]:
    """Scaled so that their variances sum to 1, on average over the span."""
    shapes = np.array([size * np.cos(np.pi * order * span) for order, size in enumerate(GUST_SIZES)])
    return shapes / np.sqrt(np.sum(shapes**2, axis=0).mean())


def state_at_rest(wake: Float[np.ndarray, "2 node"], modes: int) -> State:
    modal, nodal = np.zeros((2, modes), np.float32), np.zeros(wake.shape, np.float32)
    return State(modal, modal, nodal, nodal, wake.astype(np.float32), nodal, nodal)


def _response(system: System, state: State, speed: Float[Array, " node"]) -> tuple[Float[Array, "2 mode"], Array]:
    """The modal accelerations, and the in-line force after each high-pass stage."""
    velocity = state.velocity + system.step / 2 * state.acceleration
    lift, drag = speed * system.wake_force * state.wake
    once = speed * drag + system.tilt * lift * velocity[0] - state.slow_drag[0]
    quick_drag = jnp.stack([once, once - state.slow_drag[1]])
    force = jnp.stack([speed * lift, quick_drag[1]]) - system.fluid_damping * speed * velocity
    undamped = jnp.matmul(force, system.to_modes, precision="highest") - system.stiffness * state.modal
    return undamped - system.structural_damping * (state.modal_rate + system.step / 2 * undamped), quick_drag


def _step(system: System, state: State, speed: Float[Array, " node"], noise: Float[Array, "2 node"]) -> State:
    step = system.step
    modal_acceleration, quick_drag = _response(system, state, speed)
    modal_rate = state.modal_rate + step * modal_acceleration
    velocity = jnp.matmul(modal_rate, system.to_nodes, precision="highest")
    acceleration = (velocity - state.velocity) / step
    omega = jnp.array([[1.0], [2.0]], speed.dtype) * speed
    damping = step / 2 * EPSILON * omega * (state.wake**2 - 1)
    drive = COUPLING * acceleration + omega**2 * (system.wake_noise * noise - state.wake)
    wake_rate = ((1 - damping) * state.wake_rate + step * drive) / (1 + damping)
    modal, wake = state.modal + step * modal_rate, state.wake + step * wake_rate
    return State(modal, modal_rate, velocity, acceleration, wake, wake_rate, state.slow_drag + step * SLOW * quick_drag)


@jax.jit
def advance(
    system: System,
    start: tuple[State, Float[AnyArray, " gust"]],
    gust_noise: Float[AnyArray, "time gust"],
    wake_noise: Float[AnyArray, "time 2 node"],
) -> tuple[tuple[State, Array], tuple[Float[Array, "time 2 mode"], Float[Array, "time 2 mode"]]]:
    """From a state and its gusts, and unit normal noise: the same at the end, and modal positions and accelerations."""

    def frame(carry: tuple[State, Array], noises: tuple[Array, Array]) -> tuple[tuple[State, Array], tuple]:
        state, gusts = carry
        gusts = system.gust_memory * gusts + jnp.sqrt(1 - system.gust_memory**2) * noises[0]
        speed = system.profile * (1 + jnp.clip(jnp.sum(gusts[:, None] * system.gust_shapes, axis=0), -0.6, 0.6))
        after = jax.lax.fori_loop(0, system.steps_per_frame, lambda _, now: _step(system, now, speed, noises[1]), state)
        return (after, gusts), (state, speed)

    end, (states, speeds) = jax.lax.scan(frame, start, (gust_noise, wake_noise))
    return end, (states.modal, jax.vmap(_response, (None, 0, 0))(system, states, speeds)[0])
