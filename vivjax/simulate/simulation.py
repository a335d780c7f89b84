"""A simulated record together with the truth behind it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Complex, Float


@dataclass(frozen=True, eq=False)
class Simulation:
    """One record. Modes are in order of rising frequency and all lie inside `band_hz`."""

    samples: Float[np.ndarray, "time channel"]
    fs: float
    channels: tuple[str, ...]
    heights_m: Float[np.ndarray, " channel"]  # NaN where the layout has no heights.
    directions: tuple[str | None, ...]
    rpm: Float[np.ndarray, " time"] | None  # Zeros when parked, None for a structure with no rotor.
    quantity: str
    band_hz: tuple[float, float]
    frequency_hz: Float[np.ndarray, " mode"]  # Undamped natural frequencies.
    damping_ratio: Float[np.ndarray, " mode"]
    shapes: Complex[np.ndarray, "mode channel"]  # As the sensors see them; see `unit_shapes`.
    groups: tuple[str, ...]
    snr_db: Float[np.ndarray, " mode"]  # Peak PSD of the mode, summed over channels, over a typical channel's noise.
    yaw_deg: float | None = None  # Compass bearing of the fore-aft axis; x points north and y west.
    blades: int | None = None
