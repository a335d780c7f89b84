"""A small recurrent network with the structure of VIV, for long records of narrow-band motion.

Motion is Re(z(t) exp(i w t)), with a slow complex envelope z in the orthogonal modes. The structure is linear and
couples the whole span; the wake is nonlinear and local. So one step is

    z <- E (z + P f),    (f, q) = g(|y|, q / y, current, position) * (y / |y|, q),    y = V z,

where V gives the envelope y at points along the span, P projects back, q is a wake state at each point, and g is one
small network for all points. Turning the phase of a history turns its forecast, so there are few weights to learn.
While it runs through the history, the gap between its z and the measured one corrects z and a hidden current.
"""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy.signal
from jaxtyping import Array, Bool, Float
from scipy.interpolate import make_interp_spline

from vivjax.viv import linear
from vivjax.viv.examples import Examples, Run, span_modes, windows

Frame = dict[str, Any]  # What `frame_of` takes from a record.
Pair = Float[Array, "2 ..."]  # Real and imaginary parts: XLA's CPU kernels are quicker on those.

MOST_MODES, FEWEST_SENSORS, FEWEST_CYCLES = 13, 4, 100
STEPS_A_CYCLE, MOST_STEPS_BACK, MOST_STEPS_AHEAD = 2.3, 12, 64
LEAST_SHARE, WIDEST_BAND = 0.9, 0.3  # Of the variance in the modes; of their spread in frequency over its mean.
SOFTENING = 0.3  # Added to |y|^2, whose mean is 2, so that a node has a defined phase.


def frame_of(
    runs: Sequence[Run],
    examples: Examples,
    inputs: linear.Inputs,
    positions: Float[np.ndarray, " sensor"],
    live: Bool[np.ndarray, " sensor"],
    points: int,
) -> Frame | None:
    """The fixed parts of the network for one record, or None if the record does not suit it."""
    history, horizon = examples.history.shape[-1], examples.future.shape[-1]
    modes = span_modes(examples.history, live)[:, :MOST_MODES]
    series = [np.nan_to_num(run) @ modes for run in runs]
    analytic = [scipy.signal.hilbert(each, axis=0) for each in series]
    joined = np.concatenate(analytic)
    turn = np.vdot(joined[:-1], joined[1:]) / np.vdot(joined, joined)
    rate, spread = np.angle(turn), np.sqrt(2 * (1 - min(abs(turn), 1)))  # Radians a step.
    stride = max(round(2 * np.pi / max(rate, 1e-6) / STEPS_A_CYCLE), 1)
    suits = (
        live.sum() >= FEWEST_SENSORS
        and len(joined) * rate > 2 * np.pi * FEWEST_CYCLES
        and np.sum(joined.real**2) > LEAST_SHARE * sum(np.nansum(run**2) for run in runs)
        and (spread < WIDEST_BAND * rate or _band_share(series, rate) > LEAST_SHARE)
        and history > 2 * stride
        and horizon <= MOST_STEPS_AHEAD * stride
    )
    if not suits:
        return None
    back = np.arange(history - 1, -1, -stride)[:MOST_STEPS_BACK][::-1]
    envelope = windows(analytic, examples.start, history)[..., back] * np.exp(-1j * rate * (back - history + 1))
    parts = np.concatenate([envelope.real, envelope.imag], -1)
    solve = linear.var_solver(inputs, modes @ parts.astype(np.float32), modes)
    knots, ahead = np.arange(0, horizon + stride, stride), np.arange(1, horizon + 1)
    carrier = make_interp_spline(knots, np.eye(len(knots)), min(3, len(knots) - 1))(ahead)
    drift = np.linalg.lstsq(envelope[..., -3], envelope[..., -2], rcond=1e-3)[0].T
    shapes = _along_span(modes[live], positions[live], points)
    arrays = {
        "drift": _pair(drift),
        "carrier": _pair(carrier * np.exp(1j * rate * ahead)[:, None]),
        "shapes": shapes,
        "projection": np.linalg.pinv(shapes, rcond=0.05),
        "strength": joined.real.std(0) + 1e-3,
    }
    smoother = solve(modes.shape[1], np.full(parts.shape[-1], linear.RIDGES[0]))
    return {"smoother": smoother, **{name: each.astype(np.float32) for name, each in arrays.items()}}


def _band_share(series: Sequence[Run], rate: float) -> float:
    """The share of the power that is near the mean frequency. Noise in an oversampled record is not."""
    joined = np.concatenate(series)
    power = np.sum(abs(np.fft.rfft(joined, axis=0)) ** 2, axis=1)
    return power[abs(2 * np.pi * np.fft.rfftfreq(len(joined)) / rate - 1) < 1.5 * WIDEST_BAND].sum() / power.sum()


def _along_span(modes: np.ndarray, positions: np.ndarray, points: int) -> np.ndarray:
    """The modes at more points than there are sensors: on the sensors alone, the wake's force would alias."""
    place = positions + 1e-6 * (np.ptp(positions) or 1.0) * np.arange(len(positions))
    gaps = np.diff(place)
    even = gaps.max() < 2.5 * gaps.min()
    spline = make_interp_spline(place, modes, 5 if even and len(place) > 8 else 1)
    return spline(np.linspace(place[0] - 0.6 * gaps.min(), place[-1] + 0.6 * gaps.min(), points))


def _pair(values: np.ndarray) -> np.ndarray:
    return np.stack([values.real, values.imag])


def envelopes(frame: Frame, inputs: Any) -> Float[Array, "example mode 2*step"]:
    """The best linear estimate of the envelope through the history, from the history alone."""
    return frame["smoother"]["modes"].T @ linear.apply(frame["smoother"], inputs)


def _times(a: Pair, b: Pair) -> Pair:
    return jnp.stack([a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]])


def _over(a: Pair, b: Pair) -> Pair:
    """a times the conjugate of b."""
    return jnp.stack([a[0] * b[0] + a[1] * b[1], a[1] * b[0] - a[0] * b[1]])


class WakeNet(nn.Module):
    width: int = 12
    current_shapes: int = 5  # Cosines along the span.
    currents: int = 2  # Hidden fields.

    @nn.compact
    def __call__(
        self, frame: Frame, envelope: Float[Array, "example mode 2*step"]
    ) -> Float[Array, "example mode horizon"]:
        count, modes, _ = envelope.shape
        measured = envelope.reshape(count, modes, 2, -1).transpose(3, 2, 1, 0)  # [step, 2, mode, example]
        shapes, points, features = frame["shapes"], len(frame["shapes"]), 3 + 2 * self.currents
        cosines = np.cos(np.pi * np.outer(np.arange(0.5, points) / points, np.arange(self.current_shapes)))
        normal, zeros, ones = nn.initializers.normal, nn.initializers.zeros, nn.initializers.ones
        hidden = self.param("hidden", normal(0.5), (self.width, features))
        place = (self.param("place", normal(0.3), (self.width, self.current_shapes)) @ cosines.T)[..., None]
        gates = self.param("gates", normal(0.02), (7, self.width + features))
        bias = self.param("bias", zeros, (7, 1, 1))
        projection = 0.1 * self.param("mass", ones, (modes, 1)) * frame["projection"]
        memory = 1 - 0.05 * jnp.abs(self.param("forgetting", ones, (self.currents, 1, 1)))
        sensing = self.param("sensing", normal(0.5), (self.currents, 2))
        gains = (
            0.3 * self.param("gains", zeros, (len(measured) - 1, 2, 2, modes, 1)) + jnp.array([0.5, 0])[:, None, None]
        )
        # A strong mode may move a weak one only a little.
        reach = jnp.sqrt(jnp.minimum(1, frame["strength"][:, None] / frame["strength"]))
        drift = frame["drift"] + 0.1 * reach * self.param("drift", zeros, (2, modes, modes))

        def phase_of(z: Pair) -> tuple[Pair, Array]:
            y = shapes @ z
            power = y[0] ** 2 + y[1] ** 2
            return y * jax.lax.rsqrt(power + SOFTENING), jnp.sqrt(power + 0.1) - 1

        def advance(z: Pair, wake: Pair, current: Array, change: Array) -> tuple[Pair, Pair, Array, Pair]:
            phase, amplitude = phase_of(z)
            x = jnp.concatenate([amplitude[None], _over(wake, phase), cosines @ jnp.concatenate([current, change])])
            g = jnp.tensordot(gates, jnp.concatenate([jnp.tanh(jnp.tensordot(hidden, x, 1) + place), x]), 1) + bias
            z = z + projection @ (_times(g[:2], phase) + _times(g[2:4], wake))
            z = jnp.stack([drift[0] @ z[0] - drift[1] @ z[1], drift[0] @ z[1] + drift[1] @ z[0]])
            wake = _times(g[4:6], phase) + 0.5 * (phase + wake * jnp.tanh(g[6] + 1))
            return z, wake, memory * current, phase

        def follow(state: Any, given: Any) -> tuple[Any, None]:
            (z, wake, current, phase), (seen, gain) = advance(*state), given
            felt = _over(shapes @ _times(gain[1], seen - z), phase)
            change = jnp.tensordot(sensing, cosines.T @ felt, 1) * (20 / points)
            return (z + _times(gain[0], seen - z), wake, current + change, change), None

        def run_free(state: Any, unused: None) -> tuple[Any, Pair]:
            z, wake, current, _ = advance(*state)
            return (z, wake, current, 0 * current), z

        calm = jnp.zeros((self.currents, self.current_shapes, count))
        state, _ = jax.lax.scan(follow, (measured[0], phase_of(measured[0])[0], calm, calm), (measured[1:], gains))
        ahead = jax.lax.scan(run_free, state, length=frame["carrier"].shape[-1] - 1)[1]
        path = jnp.concatenate([state[0][None], ahead])
        return jnp.einsum("ptk,kpme->emt", frame["carrier"] * np.array([1, -1])[:, None, None], path)
