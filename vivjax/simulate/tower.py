"""A wind-turbine tower, parked or turning, seen by accelerometers at several heights."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from vivjax.arrays import unit_shapes
from vivjax.simulate import response, rotor, sensors
from vivjax.simulate.beam import Beam, BeamModes, beam_modes
from vivjax.simulate.draws import Range, log_uniform
from vivjax.simulate.response import Colour, Modes
from vivjax.simulate.simulation import Simulation

HIGH_MODES = ("pair", "families", "none")
GRAVITY_M_S2 = 9.81
NOISE_M_S2 = 1e-4  # Per root Hz: about 10 micro-g, a good MEMS accelerometer.
WALL_RADIUS = 0.025  # Over the height. A sensor on the wall moves vertically as the section rotates.


@dataclass(frozen=True)
class TowerSpec:
    """What to draw. A pair of numbers is a range; make both equal to fix the value."""

    heights_m: tuple[float, ...] = (0.0, 17.0, 47.0, 78.0)
    axes: str = "xy"  # Or "xyz".
    fs: float = 20.0
    duration_s: float = 600.0
    scale: float = 1.0  # Multiplies every frequency below, the band and the rotor speed.
    band_hz: Range = (0.1, 4.0)

    first_hz: Range = (0.25, 0.42)
    second_hz: Range = (1.4, 3.0)
    split: Range = (0.002, 0.06)  # Within a pair, as a fraction of its frequency.
    damping_ratio: Range = (0.005, 0.025)
    high_modes: str = "pair"  # The second bending "pair", coexisting "families", "none", or "any" of the three.
    families_hz: tuple[float, ...] = (1.72, 2.13, 2.48)
    family_count: tuple[int, int] = (1, 3)
    yaw_deg: Range = (0.0, 360.0)

    first_snr_db: Range = (25.0, 55.0)
    high_snr_db: Range = (3.0, 35.0)
    noise_spread_db: float = 4.0  # Each channel's noise is within this of the typical level.
    nuisance: float = 0.5  # From 0 to 1; see `sensors`.

    rotor_probability: float = 0.5
    blades: int = 3
    rpm: Range = (6.0, 18.0)
    rpm_spread: Range = (0.002, 0.1)  # Standard deviation over the mean.
    aerodynamic_damping: Range = (0.01, 0.06)  # Added to the first fore-aft mode while the rotor turns.
    line_db: Range = (5.0, 30.0)  # Phase-locked orders, over the broadband load.
    hump_db: Range = (0.0, 18.0)  # Turbulence round the orders, over the broadband load.
    order_fall_db: Range = (0.0, 10.0)  # Of both, for each tenfold rise in order.
    minor_orders: tuple[int, ...] = ()  # Weaker lines, as unequal blades give.

    @property
    def resolved_band_hz(self) -> Range:
        """The scaled band, cut to what the sample rate can carry. Modes outside it are not simulated."""
        return self.band_hz[0] * self.scale, min(self.band_hz[1] * self.scale, 0.4 * self.fs)


def draw_tower(rng: np.random.Generator, spec: TowerSpec = TowerSpec()) -> Simulation:
    """Draw one tower and one record of its acceleration in m/s^2."""
    turning, yaw_deg = rng.random() < spec.rotor_probability, rng.uniform(*spec.yaw_deg)
    mounts = _draw_mounts(rng, spec)
    modes, groups = _draw_modes(rng, spec, turning, yaw_deg, mounts)
    motion, rpm = draw_motion(rng, spec, modes, turning)
    band_hz = spec.resolved_band_hz
    samples = NOISE_M_S2 * sensors.measure(rng, motion, spec.fs, band_hz, spec.noise_spread_db, spec.nuisance)
    # The loggers null gravity for an upright sensor, so a tilted one keeps an offset.
    samples += GRAVITY_M_S2 * (mounts - np.eye(3)[: len(spec.axes)])[..., 2].ravel()
    return Simulation(
        samples=samples,
        fs=float(spec.fs),
        channels=tuple(f"{axis}_{height:g}m" for height in spec.heights_m for axis in spec.axes),
        heights_m=np.repeat(np.asarray(spec.heights_m, float), len(spec.axes)),
        directions=tuple(spec.axes) * len(spec.heights_m),
        rpm=rpm,
        quantity="acceleration",
        band_hz=band_hz,
        frequency_hz=modes.frequency_hz,
        damping_ratio=modes.damping_ratio,
        shapes=modes.shapes.astype(complex),
        groups=groups,
        snr_db=modes.snr_db,
        yaw_deg=yaw_deg,
        blades=spec.blades,
    )


def draw_motion(
    rng: np.random.Generator, spec: TowerSpec, modes: Modes, turning: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The motion [channel, time] for `sensors.measure`, and the rotor speed over the final record."""
    length, count = round(spec.duration_s * spec.fs), len(modes.frequency_hz)
    size = response.load_length(modes, length + sensors.SETTLING, spec.fs)
    gustiness = sensors.draw_gustiness(rng, spec.nuisance)
    loads = response.draw_loads(rng, count, size, spec.fs, rng.uniform(0, 0.8), gustiness)
    rpm = np.zeros(size)
    if turning:
        spread = float(log_uniform(rng, spec.rpm_spread))
        rpm = rotor.draw_speed(rng, rng.uniform(*spec.rpm) * spec.scale, spread, size, spec.fs)
        loads += rotor.rotor_loads(
            rng, rpm, spec.blades, count, spec.fs, spec.line_db, spec.hump_db, spec.order_fall_db, spec.minor_orders
        )
    # Turbulence falls as f^(-5/3), and the size of the rotor makes it steeper still.
    colour = Colour(spec.scale * float(log_uniform(rng, (0.02, 0.3))), rng.uniform(0.8, 2.6))
    motion = response.respond(rng, modes, loads, colour, "acceleration", length + sensors.SETTLING, spec.fs)
    return motion, response.recorded(rpm, length).copy()


def _draw_mounts(rng: np.random.Generator, spec: TowerSpec) -> np.ndarray:
    """The direction of each sensor axis in (north, west, up), as [height, axis, 3]."""
    tilt_deg = float(log_uniform(rng, (0.5, 10))) if sensors.occurs(rng, spec.nuisance) else 0.0
    rotations = Rotation.from_rotvec(tilt_deg * rng.standard_normal((len(spec.heights_m), 3)), degrees=True)
    return rotations.as_matrix()[:, : len(spec.axes)]


def _draw_modes(
    rng: np.random.Generator, spec: TowerSpec, turning: bool, yaw_deg: float, mounts: np.ndarray
) -> tuple[Modes, tuple[str, ...]]:
    frequency_hz, bearing_deg, deflection, slope = map(np.array, zip(*_draw_bending(rng, spec, yaw_deg), strict=True))
    high = np.arange(len(frequency_hz)) >= 2
    damping = log_uniform(rng, spec.damping_ratio, len(high))
    if turning:
        # The rotor damps motion along its axis, and the top barely moves in the high modes.
        along = np.cos(np.radians(bearing_deg - yaw_deg)) ** 2
        damping += rng.uniform(*spec.aerodynamic_damping) * along * np.where(high, 0.15, 1.0)
    snr_db = np.concatenate([_draw_levels(rng, spec.first_snr_db, 2), _draw_levels(rng, spec.high_snr_db, high.sum())])

    north, west = np.cos(np.radians(bearing_deg))[:, None], -np.sin(np.radians(bearing_deg))[:, None]
    motion = np.stack([north * deflection, west * deflection, -WALL_RADIUS * north * slope], axis=-1)
    shapes = unit_shapes(np.einsum("had,mhd->mha", mounts, motion).reshape(len(high), -1))
    modes = Modes(frequency_hz * spec.scale, damping, shapes, snr_db)
    low_hz, high_hz = spec.resolved_band_hz
    kept = np.array([k for k in np.argsort(frequency_hz) if low_hz <= modes.frequency_hz[k] <= high_hz], int)
    return modes.take(kept), tuple("high" if high[k] else "first" for k in kept)


def _draw_levels(rng: np.random.Generator, bounds: Range, count: int) -> np.ndarray:
    """Levels within a few dB of each other, as one wind drives them all."""
    return np.clip(rng.uniform(*bounds) + rng.normal(0, 3, count), *bounds)


def _draw_bending(
    rng: np.random.Generator, spec: TowerSpec, yaw_deg: float
) -> list[tuple[float, float, np.ndarray, np.ndarray]]:
    """(Unscaled frequency, bearing, deflection, slope) of each mode: fore-aft, side-side, then the high modes."""
    beam = _draw_beam(rng, spec)
    ratio = beam.angular_frequency[1] / beam.angular_frequency[0]
    # The beam sets the ratio of its frequencies. Its stiffness is chosen to put both in range if that is possible.
    first_hz = rng.uniform(*np.clip(np.array(spec.second_hz) / ratio, *spec.first_hz))
    kind = rng.choice(HIGH_MODES) if spec.high_modes == "any" else spec.high_modes
    bending = []
    for order, centre_hz in enumerate([first_hz, first_hz * ratio] if kind == "pair" else [first_hz]):
        split = rng.choice([-1, 1]) * float(log_uniform(rng, spec.split))
        for frequency_hz, turn_deg in (centre_hz * (1 + split / 2), 0), (centre_hz * (1 - split / 2), 90):
            bending.append((frequency_hz, yaw_deg + turn_deg, beam.deflection[order], beam.slope[order]))
    if kind == "families":
        count = rng.integers(spec.family_count[0], spec.family_count[1] + 1)
        for family_hz in rng.choice(spec.families_hz, count, replace=False):
            # Coupling with the blades gives each family its own direction and its own effective top.
            beam, bearing_deg = _draw_beam(rng, spec), rng.uniform(0, 360)
            bending.append((family_hz * rng.uniform(0.98, 1.02), bearing_deg, beam.deflection[1], beam.slope[1]))
    return bending


def _draw_beam(rng: np.random.Generator, spec: TowerSpec) -> BeamModes:
    top_mass = rng.uniform(0.15, 0.6)
    beam = Beam(
        top_mass=top_mass,
        top_inertia=top_mass * rng.uniform(0.03, 0.15) ** 2,
        taper=rng.uniform(0.6, 0.95),
        rocking_stiffness=float(log_uniform(rng, (20, 300))),
        sway_stiffness=float(log_uniform(rng, (2e3, 3e4))),
    )
    heights_m = np.asarray(spec.heights_m, float)
    return beam_modes(beam, heights_m / (heights_m.max() * rng.uniform(1.0, 1.08)))
