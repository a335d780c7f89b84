"""What a simulated riser is: its structure, current, wake and sensors, in SI units."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from vivjax.errors import InputError

QUANTITIES = ("displacement", "strain", "acceleration")
MOST_SENSORS = 2000
_CHOICES = {"ends": ("pinned", "clamped"), "quantity": QUANTITIES, "directions": ("y", "x", "xy")}
_POSITIVE = ("length_m", "diameter_m", "mass_kg_m", "bending_n_m2", "current_m_s", "fs")
# Wider than any measured riser needs.
_RANGES = {
    "tension_n": (0, math.inf),
    "damping_ratio": (0, 0.1),
    "shear": (-1, 1),
    "turbulence": (0, 0.2),
    "gust_cycles": (1, 10_000),
    "density_kg_m3": (1, 2000),
    "strouhal": (0.1, 0.3),
    "lift": (0, 2),
    "drag": (0, 2),
    "fluid_damping": (0.4, 4),
    "wake_noise": (0, 2),
    "noise": (0, 10),
    "offset": (0, 100),
    "spike_probability": (0, 1),
}


@dataclass(frozen=True)
class Riser:
    """A uniform riser in a current, and how it is measured. `dataclasses.replace` gives a changed copy."""

    length_m: float
    diameter_m: float
    mass_kg_m: float  # With its contents, without the added mass.
    bending_n_m2: float  # EI
    tension_n: float
    current_m_s: float  # The mean speed at the fastest point.
    fs: float
    ends: str = "pinned"
    damping_ratio: float = 0.003  # Of the structure alone.
    shear: float = 0.0  # The share of the speed that is lost from position 0 to the far end; if negative, the reverse.
    turbulence: float = 0.07  # The speed's standard deviation over its mean.
    gust_cycles: float = 20.0  # The correlation time of the gusts, in shedding cycles.
    density_kg_m3: float = 1000.0
    strouhal: float = 0.16  # This and the next four are fitted to the NDP riser.
    lift: float = 0.66  # C_L0, the coefficient of the fluctuating lift.
    drag: float = 0.73  # C_D0, likewise for drag.
    fluid_damping: float = 1.3  # The damping force per length is this times 2 pi St U rho D times the velocity.
    wake_noise: float = 0.5  # Random forcing of the wake oscillators.
    sensors: int | tuple[float, ...] = 24  # A number of evenly spaced ones, or their positions in metres.
    directions: str = "y"  # "y" is cross-flow and "x" in-line.
    quantity: str = "displacement"
    noise: float = 0.03  # White noise, over the RMS of the motion in the same direction.
    offset: float = 0.0  # Steady errors of the sensors, likewise.
    spike_probability: float = 0.0  # Of an outlier in any one sample.

    def __post_init__(self) -> None:
        for name in _POSITIVE:
            value = getattr(self, name)
            require(is_finite(value) and value > 0, name, value, "a positive number")
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            remedy = f"a number from {low} to {high}" if high < math.inf else f"{low} or more"
            require(is_finite(value) and low <= value <= high, name, value, remedy)
        for name in (*_POSITIVE, *_RANGES):
            object.__setattr__(self, name, float(getattr(self, name)))
        for name, choices in _CHOICES.items():
            require(getattr(self, name) in choices, name, getattr(self, name), "one of " + ", ".join(choices))
        object.__setattr__(self, "sensors", _checked_sensors(self.sensors, self.length_m))

    @property
    def positions_m(self) -> np.ndarray:
        """Evenly spaced sensors leave out the two ends, which do not move."""
        if isinstance(self.sensors, tuple):
            return np.array(self.sensors)
        return np.linspace(0, self.length_m, self.sensors + 2)[1:-1]

    @property
    def total_mass_kg_m(self) -> float:
        """With an added mass equal to that of the displaced water."""
        return self.mass_kg_m + self.density_kg_m3 * math.pi * self.diameter_m**2 / 4

    @property
    def shedding_hz(self) -> float:
        """St U / D at the fastest point."""
        return self.strouhal * self.current_m_s / self.diameter_m


def _checked_sensors(sensors: int | tuple[float, ...], length_m: float) -> int | tuple[float, ...]:
    if isinstance(sensors, Integral):
        require(1 <= int(sensors) <= MOST_SENSORS, "sensors", sensors, f"from 1 to {MOST_SENSORS}")
        return int(sensors)
    listed = isinstance(sensors, list | tuple | np.ndarray) and 1 <= len(sensors) <= MOST_SENSORS
    require(listed, "sensors", sensors, f"a whole number, or a list of 1 to {MOST_SENSORS} positions in metres")
    positions_m = tuple(np.ravel(sensors).tolist())
    for place in positions_m:
        on_span = is_finite(place) and 0 <= place <= length_m
        require(on_span, "a sensor's position", place, f"positions from 0 to the length, {length_m:g} m")
        require(positions_m.count(place) == 1, "a sensor's position", place, "each position only once")
    return tuple(map(float, positions_m))


def is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def require(valid: bool, name: str, value: object, remedy: str) -> None:
    if not valid:
        raise InputError(f"Cannot simulate a riser with {name} = {value!r}. Use {remedy}.")
