"""One tower, hour after hour: the wind, the yaw and the rotor's speed change, and the high families come and go."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Bool

from vivjax.simulate import sensors
from vivjax.simulate.response import Modes
from vivjax.simulate.simulation import Simulation
from vivjax.simulate.tower import NOISE_M_S2, TowerSpec, draw_motion, draw_tower

DRIFT = 0.004  # Of each frequency, from hour to hour.
PRESENT, REDRAWN = 0.65, 0.5  # The chance that a family is excited, and that this is drawn afresh for a window.
FADE = 0.02  # Of a window: the time that a family takes to come or go.


def draw_hours(
    rng: np.random.Generator, spec: TowerSpec, windows: int
) -> Iterator[tuple[Simulation, Bool[np.ndarray, "window mode"]]]:
    """Endless records of `windows` times `spec.duration_s`, and which of their modes are excited in each window."""
    families = len(spec.families_hz)
    spec = replace(spec, axes="xy", high_modes="families", family_count=(families, families))
    tower = draw_tower(rng, replace(spec, rotor_probability=1.0))
    high, length = np.array(tower.groups) == "high", len(tower.samples)
    spec = replace(spec, duration_s=windows * length / spec.fs)
    while True:
        turn = rng.uniform(0, 2 * np.pi)
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        shapes = (tower.shapes.real.reshape(len(high), -1, 2) @ rotation).reshape(len(high), -1)
        frequency_hz = tower.frequency_hz * (1 + DRIFT * rng.standard_normal(len(high)))
        snr_db = np.where(high, rng.uniform(*spec.high_snr_db, len(high)), rng.uniform(*spec.first_snr_db))
        modes = Modes(frequency_hz, tower.damping_ratio, np.eye(len(high)), snr_db)  # Each "channel" is one mode.
        coordinates, rpm = draw_motion(rng, spec, modes, rng.random() < spec.rotor_probability)
        excited = _draw_excited(rng, windows, len(high)) | ~high
        edges = sensors.SETTLING + length * (np.arange(windows)[:, None] + [FADE, 1 - FADE]).ravel()
        envelope = np.array([np.interp(np.arange(coordinates.shape[1]), edges, each.repeat(2)) for each in excited.T])
        motion = shapes.T @ (envelope * coordinates)
        samples = NOISE_M_S2 * sensors.measure(rng, motion, spec.fs, tower.band_hz, spec.noise_spread_db, spec.nuisance)
        hour = replace(tower, samples=samples, rpm=rpm, frequency_hz=frequency_hz, snr_db=snr_db, yaw_deg=None)
        yield replace(hour, shapes=shapes.astype(complex)), excited


def _draw_excited(rng: np.random.Generator, windows: int, modes: int) -> Bool[np.ndarray, "window mode"]:
    excited, kept = rng.random((windows, modes)) < PRESENT, rng.random((windows, modes)) > REDRAWN
    for window in range(1, windows):
        excited[window] = np.where(kept[window], excited[window - 1], excited[window])
    return excited
