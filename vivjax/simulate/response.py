"""From modal loads to motion at the sensors.

A mode obeys q'' + 2 zeta w q' + w^2 q = load. It is stepped by the recursion A(z) q = drive, where the roots of A are
exp(s dt) at the two continuous poles s, so frequency and damping are exact at any sample rate. The drive is the load
filtered by H(f) A(f), which is smooth as the poles cancel. The sampled response then has the continuous transfer
function H up to the Nyquist frequency and nothing folded back from above it, as after an ideal anti-alias filter.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Inexact
from scipy import fft, signal

from vivjax.simulate.draws import complex_normal, wander, white_noise

DERIVATIVES = {"displacement": 0, "velocity": 1, "acceleration": 2}

# The load filter is circular, so the last samples feel the first. They are computed and dropped.
TAIL = 64


class Modes(NamedTuple):
    frequency_hz: Float[np.ndarray, " mode"]
    damping_ratio: Float[np.ndarray, " mode"]
    shapes: Inexact[np.ndarray, "mode channel"]
    snr_db: Float[np.ndarray, " mode"]  # The PSD at resonance under a load of unit PSD.

    def take(self, index: np.ndarray) -> "Modes":
        return Modes(*(field[index] for field in self))


class Colour(NamedTuple):
    """A load PSD that is flat below the corner and falls as f^-slope above it."""

    corner_hz: float = 1.0
    slope: float = 0.0

    def amplitude(self, frequency_hz: np.ndarray) -> np.ndarray:
        return (1 + (frequency_hz / self.corner_hz) ** 2) ** (-self.slope / 4)


def load_length(modes: Modes, length: int, fs: float) -> int:
    """Samples of load that `respond` needs for `length` samples of motion.

    The run-in lasts three decay times, or half the record for modes that ring longer. Those keep a memory of their
    starting state, which is why that state is drawn from the stationary distribution.
    """
    decay = fs / (2 * np.pi * modes.damping_ratio * modes.frequency_hz)
    run_in = min(3 * decay.max(initial=0), length / 2)
    return fft.next_fast_len(length + int(run_in) + 2 * TAIL, real=True)


def draw_loads(
    rng: np.random.Generator, count: int, length: int, fs: float, correlation: float, gustiness: float
) -> Float[np.ndarray, "mode time"]:
    """White modal loads of unit PSD.

    Up to `correlation` of each load's variance comes from a source they all share. Gusts scale them together by a
    slow log-normal envelope, whose logarithm has the standard deviation `gustiness`.
    """
    sources = white_noise(rng, count + 1, length, fs)
    shared = rng.uniform(-1, 1, (count, 1)) * np.sqrt(correlation)
    loads = np.sqrt(1 - shared**2) * sources[1:] + shared * sources[0]
    if gustiness > 0:
        envelope = np.exp(gustiness * wander(rng, length, fs, corner_hz=rng.uniform(2, 15) * fs / length))
        loads *= envelope / np.sqrt(np.mean(envelope**2))
    return loads


def respond(
    rng: np.random.Generator,
    modes: Modes,
    loads: Float[np.ndarray, "mode load_time"],
    colour: Colour,
    quantity: str,
    length: int,
    fs: float,
) -> Float[np.ndarray, "channel time"]:
    """The motion over the part of the loads that `recorded` selects."""
    size = loads.shape[1]
    frequency_hz = fft.rfftfreq(size, 1 / fs)
    delay = np.exp(-2j * np.pi * frequency_hz / fs)
    spectra = fft.rfft(loads) * (colour.amplitude(frequency_hz) * (1j * frequency_hz) ** DERIVATIVES[quantity])
    # A complex shape acts on the analytic signal, so that it gives the same phase lags at every frequency.
    analytic = np.iscomplexobj(modes.shapes)
    coordinates = np.empty((len(loads), length), complex if analytic else float)
    for k, (natural_hz, zeta, _, snr_db) in enumerate(zip(*modes, strict=True)):
        pole = np.exp(2 * np.pi * natural_hz / fs * (-zeta + 1j * np.sqrt(1 - zeta**2)))
        a1, a2 = -2 * pole.real, abs(pole) ** 2
        peak = 10 ** (snr_db / 20)
        gain = peak * 2 * zeta * natural_hz ** (2 - DERIVATIVES[quantity]) / colour.amplitude(natural_hz)
        dynamic_stiffness = natural_hz**2 - frequency_hz**2 + 2j * zeta * natural_hz * frequency_hz
        spectrum = spectra[k] * (gain + delay * (gain * a1 + gain * a2 * delay)) / dynamic_stiffness
        drive = _analytic_signal(spectrum, size) if analytic else fft.irfft(spectrum, size)
        # A resonance of height P holds the variance pi zeta f P; its envelope holds twice that.
        start = peak * np.sqrt(2 * np.pi * zeta * natural_hz) * complex_normal(rng)
        state = -start * np.array([a1 + a2 / pole, a2])
        motion, _ = signal.lfilter([1.0], [1.0, a1, a2], drive, zi=state if analytic else state.real)
        coordinates[k] = recorded(motion, length)
    return np.ascontiguousarray((modes.shapes.T @ coordinates).real)


def recorded(series: np.ndarray, length: int) -> np.ndarray:
    """The last `length` usable samples of a series on the loads' time axis."""
    return series[..., -length - TAIL : -TAIL]


def _analytic_signal(spectrum: np.ndarray, size: int) -> np.ndarray:
    return fft.irfft(spectrum, size) + 1j * fft.irfft(-1j * spectrum, size)
