"""Records of vortex-induced vibration from a simulated riser: presets, random risers and the sensors."""

import math
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d

from vivjax.errors import InputError
from vivjax.simulate import riser_wake
from vivjax.simulate.riser_modes import Modes, natural_modes, shapes_at
from vivjax.simulate.riser_settings import QUANTITIES, Riser, require

__all__ = ["DEEPWATER", "NDP", "PRESETS", "TOWING_TANK", "Riser", "RiserRecord", "random_riser", "simulate"]

MODE_COUNTS = (32, 64, 128, 256, 512)  # Each compiles once.
SAMPLES_PER_CYCLE = (2.5, 1000)
MOST_VALUES = 5 * 10**7
RUN_IN_CYCLES = 60
PIECE = 256  # Frames in one call of the compiled loop, whatever the record's length.
SPIKE_SIZE = 1.5  # Over the RMS of the motion.

# The MIT Towing Tank's cylinder (A. Mentzelopoulos). Its tension and stiffness are not published: these put the fourth
# mode, which the published windows show, at their 24 to 25 Hz. The wake and the sensors' errors are fitted to them too.
TOWING_TANK = Riser(
    length_m=0.89,
    diameter_m=0.005,
    mass_kg_m=0.0589,
    bending_n_m2=0.001,
    tension_n=8.6,
    current_m_s=0.7,
    fs=120.0,
    ends="clamped",
    turbulence=0.12,
    gust_cycles=80.0,
    strouhal=0.175,
    lift=1.27,
    drag=1.2,
    fluid_damping=2.6,  # With the usual 0.8 so low a mode mostly stands, where the tank's waves travel.
    wake_noise=0.05,
    sensors=36,
    noise=0.3,
    offset=0.6,
    spike_probability=0.01,
)
# The 38 m riser of the Norwegian Deepwater Programme (Trim et al., J. Fluids Struct. 21, 2005).
NDP = Riser(
    length_m=38.0, diameter_m=0.027, mass_kg_m=0.933, bending_n_m2=598.8, tension_n=5000.0, current_m_s=1.0, fs=120.0
)
# No particular riser: a steel pipe at full scale, in a current that weakens with depth.
DEEPWATER = Riser(
    length_m=1200.0,
    diameter_m=0.3,
    mass_kg_m=180.0,
    bending_n_m2=3.5e7,
    tension_n=1.5e6,
    current_m_s=1.2,
    fs=5.0,
    shear=0.6,
    density_kg_m3=1025.0,
)
PRESETS = {"ndp": NDP, "towing-tank": TOWING_TANK, "deepwater": DEEPWATER}


class RiserRecord(NamedTuple):
    """Cross-flow channels ("y") come first, then in-line ones ("x"). Values are in m, m/m or m/s^2."""

    samples: Float[np.ndarray, "time channel"]
    fs: float
    positions_m: Float[np.ndarray, " channel"]
    directions: tuple[str, ...]
    channels: tuple[str, ...]
    clean: Float[np.ndarray, "time channel"]  # Without the sensors' noise, offsets and spikes.
    riser: Riser


def simulate(riser: Riser, frames: int, seed: int = 0, run: int = 0) -> RiserRecord:
    """Simulate `frames` samples of developed vibration.

    The motion depends on `seed` and `run`, not on the sensors or on `frames`: a longer one continues a shorter one.
    """
    directions, places_m = sorted(riser.directions, reverse=True), riser.positions_m
    most = MOST_VALUES // (len(directions) * len(places_m))
    require(isinstance(frames, Integral) and 1 <= frames <= most, "frames", frames, f"a whole number from 1 to {most}")
    for name, number in ("seed", seed), ("run", run):
        require(isinstance(number, Integral) and number >= 0, name, number, "a whole number, 0 or more")
    modes = _resolving_modes(riser)
    flow_rng, sensor_rng = np.random.default_rng([seed, run]).spawn(2)
    rows, readout = ["yx".index(direction) for direction in directions], _readout(riser, modes)
    pieces = [modal[:, rows] @ readout for modal in _modal_motion(riser, modes, frames, flow_rng)]
    clean = np.concatenate(pieces)[:frames]
    samples = np.hstack([_measured(riser, clean[:, row], sensor_rng) for row in range(len(rows))])
    return RiserRecord(
        samples=samples,
        fs=float(riser.fs),
        positions_m=np.tile(places_m, len(rows)),
        directions=tuple(direction for direction in directions for _ in places_m),
        channels=tuple(f"{direction}_{index + 1:02d}" for direction in directions for index in range(len(places_m))),
        clean=clean.reshape(frames, -1),
        riser=riser,
    )


def _resolving_modes(riser: Riser) -> Modes:
    """The smallest set that reaches `HIGHEST_MODE`, once the riser is known to be one that can be simulated."""
    shedding_hz, natural_hz = riser.shedding_hz, natural_modes(riser, MODE_COUNTS[-1]).frequency_hz
    least_m_s, most_m_s = riser.current_m_s / shedding_hz * natural_hz[[0, -1]] / (2, riser_wake.HIGHEST_MODE)
    reach = f"{least_m_s:.3g} to {most_m_s:.3g} m/s: a slower current excites no mode of it, and a faster one too many"
    require(least_m_s <= riser.current_m_s <= most_m_s, "current_m_s", riser.current_m_s, reach)
    low_hz, high_hz = (count * shedding_hz for count in SAMPLES_PER_CYCLE)
    rates = f"{low_hz:.3g} to {high_hz:.3g} Hz, as it sheds vortices at {shedding_hz:.3g} Hz"
    require(low_hz <= riser.fs <= high_hz, "fs", riser.fs, rates)
    needed = np.sum(natural_hz <= riser_wake.HIGHEST_MODE * shedding_hz)
    return natural_modes(riser, next(count for count in MODE_COUNTS if count >= needed))


def _modal_motion(
    riser: Riser, modes: Modes, frames: int, rng: np.random.Generator
) -> Iterator[Float[np.ndarray, "time 2 mode"]]:
    """Pieces of the modal displacement or acceleration, in the units of `riser_wake`, after a run-in."""
    system = riser_wake.build_system(riser, modes)
    count, nodes = system.to_nodes.shape
    state = riser_wake.state_at_rest(rng.standard_normal((2, nodes)), count)
    carry = state, rng.standard_normal(riser_wake.GUSTS, np.float32)
    there_and_back_cycles = np.sum(modes.frequency_hz <= riser.shedding_hz)
    run_in = math.ceil((RUN_IN_CYCLES + there_and_back_cycles) * riser.fs / riser.shedding_hz / PIECE)
    for index in range(-run_in, math.ceil(frames / PIECE)):
        noises = (rng.standard_normal((PIECE, *shape), np.float32) for shape in [(riser_wake.GUSTS,), (2, nodes)])
        carry, (displacement, acceleration) = riser_wake.advance(system, carry, *noises)
        if not np.isfinite(acceleration).all():
            raise InputError("The simulated riser's motion grew without bound. Lower its lift, drag or turbulence.")
        if index >= 0:
            yield np.asarray(acceleration if riser.quantity == "acceleration" else displacement)


def _readout(riser: Riser, modes: Modes) -> Float[np.ndarray, "mode sensor"]:
    """Strain is that of the outer surface, on the side towards which the direction points."""
    shapes_m = riser.diameter_m * shapes_at(modes, riser.positions_m, curvature=riser.quantity == "strain").T
    factors = {"displacement": 1, "strain": -riser.diameter_m / 2, "acceleration": (2 * np.pi * riser.shedding_hz) ** 2}
    return factors[riser.quantity] * shapes_m


def _measured(
    riser: Riser, clean: Float[np.ndarray, "time sensor"], rng: np.random.Generator
) -> Float[np.ndarray, "time sensor"]:
    sensors = clean.shape[1]
    offsets = gaussian_filter1d(rng.standard_normal(sensors), 0.8, mode="wrap")  # Neighbours err alike, as in the tank.
    errors = riser.noise * _unit_rms(np.exp(0.2 * rng.standard_normal(sensors))) * rng.standard_normal(clean.shape)
    errors += riser.offset * _unit_rms(offsets)
    spikes = rng.random(clean.shape) < riser.spike_probability
    errors[spikes] += rng.normal(0, SPIKE_SIZE, spikes.sum())
    return clean + np.sqrt(np.mean(clean**2)) * errors


def _unit_rms(values: np.ndarray) -> np.ndarray:
    return values / np.sqrt(np.mean(values**2))


def random_riser(rng: np.random.Generator) -> Riser:
    """A riser between tank and ocean scale that sheds at its 3rd to 30th mode, with 4 to 25 samples a cycle."""

    def spread(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    mode, diameter_m, current_m_s, strouhal = spread(3, 30), spread(0.005, 0.5), spread(0.3, 2), rng.uniform(0.14, 0.18)
    shedding_hz, length_m = strouhal * current_m_s / diameter_m, mode * diameter_m * spread(40, 200)
    displaced_kg_m, mass_ratio = Riser.density_kg_m3 * math.pi * diameter_m**2 / 4, spread(1.2, 5)
    # Tension and bending share the stiffness that makes waves of that mode resonate with the shedding.
    wavenumber, bending_share = mode * math.pi / length_m, spread(0.01, 0.6)
    stiffness_n = (mass_ratio + 1) * displaced_kg_m * (2 * math.pi * shedding_hz / wavenumber) ** 2
    # The wake's forces grow with the fluid's damping, which keeps amplitudes in the measured range.
    fluid_damping = spread(0.8, 3)
    force = fluid_damping * (2 * math.pi * strouhal) ** 2
    # Strong shear on a short riser would leave only its first mode, and any shear lowers the dominant frequency.
    shear = min(0.9, 0.1 * mode) * rng.uniform(-1, 1) if rng.random() < 0.65 else 0.0
    riser = Riser(
        length_m=length_m,
        diameter_m=diameter_m,
        mass_kg_m=mass_ratio * displaced_kg_m,
        bending_n_m2=bending_share * stiffness_n / wavenumber**2,
        tension_n=(1 - bending_share) * stiffness_n,
        current_m_s=current_m_s,
        fs=shedding_hz * (1 - abs(shear) / 4) * spread(4, 25),
        ends=str(rng.choice(["pinned", "clamped"])),
        damping_ratio=spread(0.001, 0.02),
        shear=shear,
        turbulence=spread(0.04, 0.13),
        gust_cycles=spread(8, 100),
        strouhal=strouhal,
        lift=min(force * rng.uniform(0.4, 0.6), 2),
        drag=min(force * rng.uniform(0.35, 0.55), 2),
        fluid_damping=fluid_damping,
        wake_noise=spread(0.05, 0.7),
        sensors=round(spread(8, 64)),
        quantity=str(rng.choice(QUANTITIES, p=[0.5, 0.25, 0.25])),
        noise=spread(0.01, 0.3),
        offset=rng.uniform(0, 0.7),
        spike_probability=spread(0.001, 0.01) if rng.random() < 0.2 else 0.0,
    )
    if rng.random() < 0.3:
        places_m = riser.positions_m
        return replace(riser, sensors=tuple(places_m + places_m[0] * rng.uniform(-0.4, 0.4, len(places_m))))
    return riser
