"""General structures: any number of channels and modes, over any band."""

from dataclasses import dataclass

import numpy as np

from vivjax.arrays import unit_shapes
from vivjax.simulate import response, sensors
from vivjax.simulate.draws import Range, log_uniform, log_uniform_count
from vivjax.simulate.response import Colour, Modes
from vivjax.simulate.simulation import Simulation


@dataclass(frozen=True)
class StructureSpec:
    """What to draw. A pair of numbers is a range, ends included; the counts also take a single number."""

    channels: int | tuple[int, int] = (1, 64)
    modes: int | tuple[int, int] = (0, 16)
    samples: int | tuple[int, int] = (2048, 24000)
    fs: Range = (5.0, 500.0)
    min_cycles: float = 50.0  # Of the lowest mode, in the record.
    damping_ratio: Range = (0.002, 0.1)
    snr_db: Range = (0.0, 60.0)
    close_probability: float = 0.25  # That a mode sits next to the one before it, making a pair or a triple.
    split: Range = (0.003, 0.08)  # Between close modes, as a fraction of their frequency.
    even_probability: float = 0.0  # That the modes are evenly spaced, as a taut cable's are.
    complex_probability: float = 0.3
    quantities: tuple[str, ...] = ("acceleration", "acceleration", "velocity", "displacement")  # One is picked.
    noise_spread_db: float = 6.0  # Each channel's noise is within this of the typical level.
    nuisance: float = 0.5  # From 0 to 1; see `sensors`.


def draw_structure(rng: np.random.Generator, spec: StructureSpec = StructureSpec()) -> Simulation:
    """Draw one structure and one record of it, in an arbitrary unit."""
    channels, length = log_uniform_count(rng, _bounds(spec.channels)), log_uniform_count(rng, _bounds(spec.samples))
    fs, quantity = float(log_uniform(rng, spec.fs)), str(rng.choice(spec.quantities))
    span_hz = _draw_span(rng, spec.min_cycles * fs / length, fs)
    band_hz = (span_hz[0] * rng.uniform(0.4, 0.85), span_hz[1] * rng.uniform(1.05, 1.15))
    heights_m, directions = _draw_layout(rng, channels)
    modes, groups = _draw_modes(rng, spec, span_hz, heights_m, directions)

    size = response.load_length(modes, length + sensors.SETTLING, fs)
    gustiness = sensors.draw_gustiness(rng, spec.nuisance)
    loads = response.draw_loads(rng, len(groups), size, fs, rng.uniform(0, 0.8), gustiness)
    colour = Colour(float(log_uniform(rng, (band_hz[0] / 2, band_hz[1]))), max(0.0, rng.uniform(-1, 2.5)))
    motion = response.respond(rng, modes, loads, colour, quantity, length + sensors.SETTLING, fs)
    samples = sensors.measure(rng, motion, fs, band_hz, spec.noise_spread_db, spec.nuisance)
    return Simulation(
        samples=samples * log_uniform(rng, (1e-6, 1.0)),
        fs=fs,
        channels=tuple(f"ch{index + 1}" for index in range(channels)),
        heights_m=heights_m,
        directions=directions,
        rpm=None,
        quantity=quantity,
        band_hz=band_hz,
        frequency_hz=modes.frequency_hz,
        damping_ratio=modes.damping_ratio,
        shapes=modes.shapes.astype(complex),
        groups=groups,
        snr_db=modes.snr_db,
    )


def _bounds(count: int | tuple[int, int]) -> tuple[int, int]:
    return (count[0], count[1]) if isinstance(count, tuple | list) else (count, count)


def _draw_span(rng: np.random.Generator, lowest_hz: float, fs: float) -> Range:
    """The frequencies between which modes may lie: at least an octave, where the record is long enough."""
    if lowest_hz >= 0.38 * fs:
        raise ValueError("The record is too short to hold min_cycles of any mode; raise samples or lower min_cycles.")
    high_hz = min(max(rng.uniform(0.1, 0.38) * fs, 2 * lowest_hz), 0.38 * fs)
    room = max(high_hz / 2 / lowest_hz, 1.0)
    return lowest_hz * room ** rng.uniform(0, 0.7), high_hz


def _draw_layout(rng: np.random.Generator, channels: int) -> tuple[np.ndarray, tuple[str | None, ...]]:
    """Sensors along a line with one to three axes at each station, or with no known places at all."""
    if rng.random() < 0.5:
        return np.full(channels, np.nan), (None,) * channels
    axes = min(int(rng.integers(1, 4)), channels)
    stations = np.cumsum(rng.uniform(0.5, 1.5, -(-channels // axes))) * rng.uniform(3, 20)
    return np.repeat(stations, axes)[:channels], tuple("xyz"[index % axes] for index in range(channels))


def _draw_modes(
    rng: np.random.Generator,
    spec: StructureSpec,
    span_hz: Range,
    heights_m: np.ndarray,
    directions: tuple[str | None, ...],
) -> tuple[Modes, tuple[str, ...]]:
    fewest, most = _bounds(spec.modes)
    count = int(rng.integers(fewest, most + 1))
    frequency_hz, cluster = _draw_frequencies(rng, spec, count, span_hz)
    if spec.even_probability and count and rng.random() < spec.even_probability:
        lowest_hz = float(log_uniform(rng, (span_hz[0], max(span_hz[1] / count, span_hz[0]))))
        count = min(count, int(span_hz[1] / lowest_hz))
        frequency_hz, cluster = lowest_hz * np.arange(1, count + 1), np.arange(count)
    # The modes of one structure resemble each other, so each record draws from its own part of the ranges.
    damping = log_uniform(rng, tuple(log_uniform(rng, spec.damping_ratio, 2)), count)
    weakest_db, strongest_db = np.sort(rng.uniform(*spec.snr_db, 2))
    snr_db = rng.uniform(weakest_db, strongest_db, count)
    if np.isnan(heights_m[0]) and rng.random() < 0.6:
        shapes = rng.standard_normal((count, len(heights_m)))
    else:
        shapes = _smooth_shapes(rng, count, heights_m, directions)
    if rng.random() < spec.complex_probability:
        shapes = shapes * np.exp(1j * rng.uniform(0.02, 0.3) * rng.standard_normal(shapes.shape))
    groups = tuple("close" if np.sum(cluster == label) > 1 else "single" for label in cluster)
    return Modes(frequency_hz, damping, unit_shapes(shapes), snr_db), groups


def _draw_frequencies(
    rng: np.random.Generator, spec: StructureSpec, count: int, span_hz: Range
) -> tuple[np.ndarray, np.ndarray]:
    """Rising frequencies, and a label shared by the modes of each close pair or triple."""
    close = rng.random(count) < spec.close_probability
    close[:1] = False
    for k in range(2, count):
        close[k] &= not (close[k - 1] and close[k - 2])
    cluster = np.cumsum(~close) - 1
    # In log frequency, close modes take their splits and the gaps between clusters share what is left.
    width = np.log(span_hz[1] / span_hz[0])
    steps = np.where(close, np.log1p(log_uniform(rng, spec.split, count)), 0.0)
    steps *= 0.5 * width / max(steps.sum(), 0.5 * width)
    # Gaps that shrink with the mode number are what beams and cables have.
    gaps = rng.gamma(3, size=np.sum(~close) + 1) / np.arange(1, np.sum(~close) + 2) ** rng.uniform(0, 1)
    gaps[0] *= rng.random() ** 2
    steps[~close] = (width - steps.sum()) * gaps[:-1] / gaps.sum()
    return span_hz[0] * np.exp(np.cumsum(steps)), cluster


def _smooth_shapes(
    rng: np.random.Generator, count: int, heights_m: np.ndarray, directions: tuple[str | None, ...]
) -> np.ndarray:
    """Standing waves along a cantilever or a span, each moving in a direction of its own."""
    places = np.sort(rng.uniform(0.05, 1, len(heights_m))) if np.isnan(heights_m[0]) else heights_m / heights_m.max()
    axis = np.array(["xyz".index(direction or "x") for direction in directions])
    half_waves = np.arange(count) // (axis.max() + 1) + rng.choice([0.5, 1.0]) + rng.normal(0, 0.05, count)
    waves = np.sin(np.pi * half_waves[:, None] * places * rng.uniform(0.8, 0.97))
    polarisation = np.eye(3)[np.arange(count) % (axis.max() + 1)] + rng.normal(0, rng.uniform(0.05, 0.7), (count, 3))
    return waves * polarisation[:, axis]
