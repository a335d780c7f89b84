"""A rotor of varying speed, and the loads of its orders."""

import numpy as np
from jaxtyping import Float

from vivjax.simulate.draws import Range, complex_normal, log_uniform, slow_noise, wander

HIGHEST_ORDER = 18

# Line strengths are stated as the height they would have if spread over this fraction of the rotor frequency.
LINE_WIDTH = 0.05


def draw_speed(
    rng: np.random.Generator, mean_rpm: float, spread: float, length: int, fs: float
) -> Float[np.ndarray, " time"]:
    """Speed in rpm with the relative standard deviation `spread`; inertia smooths it over several turns."""
    return mean_rpm * np.exp(spread * wander(rng, length, fs, corner_hz=rng.uniform(0.01, 0.06) * mean_rpm / 60))


def rotor_orders(blades: int, top_rpm: float, fs: float, minor: tuple[int, ...] = ()) -> np.ndarray:
    """1P, the multiples of the blade count and any `minor` ones, without those that would alias."""
    orders = np.unique([1, *minor, *range(blades, HIGHEST_ORDER + 1, blades)])
    return orders[orders * top_rpm / 60 < 0.48 * fs]


def rotor_loads(
    rng: np.random.Generator,
    rpm: Float[np.ndarray, " time"],
    blades: int,
    count: int,
    fs: float,
    line_db: Range,
    hump_db: Range,
    fall_db: Range = (0.0, 10.0),
    minor_orders: tuple[int, ...] = (),
) -> Float[np.ndarray, "mode time"]:
    """Modal loads Re sum_n (line_n + hump_n e(t)) exp(i n azimuth(t)), with levels over a load of unit PSD.

    The lines keep phase with the rotor. The humps come from blades that cut through turbulence e(t), which differs
    from mode to mode, so a hump moves the structure in several directions at once where a line moves it in one.
    """
    rotor_hz = rpm.mean() / 60
    orders = rotor_orders(blades, rpm.max(), fs, minor_orders)
    turns = rng.random() + np.cumsum(rpm) / (60 * fs)
    angles = np.outer(orders.astype(np.float32), (2 * np.pi * (turns % 1)).astype(np.float32))
    carriers = np.empty(angles.shape, np.complex64)
    carriers.real, carriers.imag = np.cos(angles), np.sin(angles)

    corner_hz = rng.uniform(0.05, 0.3) * rotor_hz
    lines = _amplitudes(rng, orders, count, line_db, fall_db, LINE_WIDTH * rotor_hz)
    humps = _amplitudes(rng, orders, count, hump_db, fall_db, np.pi / 2 * corner_hz)
    humps[:, orders % blades != 0] *= 0.2  # Equal blades cancel the turbulence at 1P; only imbalance is left.
    if minor_orders:
        lines[:, np.isin(orders, minor_orders)] *= log_uniform(rng, (0.03, 0.4))
    loads = (lines @ carriers + slow_noise(rng, count, len(rpm), fs, corner_hz) * (humps @ carriers)).real
    # Switched on at once, the lines would set lightly damped modes ringing far into the record.
    fade = len(rpm) // 16
    loads[:, :fade] *= np.sin(np.linspace(0, np.pi / 2, fade)) ** 2
    return loads


def _amplitudes(
    rng: np.random.Generator, orders: np.ndarray, count: int, level_db: Range, fall_db: Range, width_hz: float
) -> np.ndarray:
    """Complex amplitudes [mode, order] of sinusoids with the power of a band of this level and width."""
    order_db = rng.uniform(*level_db) + rng.normal(0, 4, len(orders)) - rng.uniform(*fall_db) * np.log10(orders)
    return (np.sqrt(2 * width_hz) * 10 ** (order_db / 20) * complex_normal(rng, count, len(orders))).astype("c8")
