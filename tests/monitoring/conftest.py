import numpy as np
import pandas as pd
import pytest

START = pd.Timestamp("2025-01-01", tz="UTC")
MODES = {"FA1": (0.40, 0.04, 0), "SS1": (0.404, 0.01, 90), "FA2": (2.0, 0.02, 0), "SS2": (2.1, 0.015, 90)}


def _turbine(seed=0, windows=900, drop=0.0, since=700, only=None, rpm=None, celsius=None):
    """Modes, their true labels and the conditions, every 10 minutes. FA1 crosses SS1 as the rotor speeds up."""
    rng, step = np.random.default_rng(seed), np.arange(windows)
    time = pd.Series(START + pd.to_timedelta(10 * step, "min"))
    rpm = 11 + 3 * np.sin(step / 17) if rpm is None else rpm
    celsius = 3 + 8 * np.sin(step / 23) if celsius is None else celsius
    yaw = np.cumsum(rng.normal(0, 6, windows)) % 360
    weather = -4e-4 * celsius + 2e-3 * np.maximum(-celsius, 0)
    tables = []
    for label, (hz, zeta, angle) in [*MODES.items(), ("stray", (1, 0.02, 0))]:
        heading, profile = np.radians(yaw + angle), [0.4, 1.0] if hz < 1 else [1.0, -0.5]
        shape = np.column_stack([size * part for size in profile for part in (np.cos(heading), -np.sin(heading))])
        change = weather + (angle == 0) * 1e-4 * rpm**2 - drop * (step >= since) * (only in (None, label))
        hz = hz * np.exp(change + rng.normal(0, 0.002, windows))
        if label == "stray":
            hz, shape = np.exp(rng.uniform(-2, 1.3, windows)), rng.normal(size=shape.shape)
        shape = (shape + rng.normal(0, 0.03, shape.shape)) * np.exp(6j * rng.random((windows, 1)))
        table = pd.DataFrame({"source": "a.csv", "window_start": time, "frequency_hz": hz, "label": label})
        table = table.assign(frequency_std_hz=0.002 * hz, damping_ratio=zeta * rng.lognormal(0, 0.25, windows))
        for part, values in ("re", shape.real), ("im", shape.imag):
            table[[f"shape_{part}_{axis}_{place}" for place in ("mid", "top") for axis in "xy"]] = values
        tables.append(table[rng.random(windows) < (0.3 if label == "stray" else 0.85)])
    modes = pd.concat(tables).sort_values(["window_start", "frequency_hz"]).reset_index(drop=True)
    conditions = pd.DataFrame({"time": time, "rpm": rpm, "temperature_c": celsius, "yaw_deg": yaw})
    return modes.drop(columns="label"), modes.label, conditions


@pytest.fixture(scope="session")
def turbine():
    return _turbine


@pytest.fixture(scope="session")
def at():
    """The time of a window."""
    return lambda window: START + pd.Timedelta(minutes=10 * window)
