"""The riser simulator beside measurements: python benchmarks/riser_simulator.py YARDSTICKS

NDP statistics: Trim, Braaten, Lie and Tognarelli (2005), digitised by the CableDyn project.
Towing-tank windows: Andreas Mentzelopoulos, MIT Towing Tank, digitised from his figures.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from vivjax.simulate.riser import NDP, TOWING_TANK, random_riser, simulate
from vivjax.viv import physics

TANK_WINDOWS = ("real_a", "real_b", "real_c", "onestep_target", "synthtrained_target")
ROWS, TAPS = 35, 20


def ndp_table(folder: Path, seed: int) -> pd.DataFrame:
    """A row for each towing speed. The tension, known to be 4 to 6 kN, is taken to rise with the drag."""
    rms, hz = (pd.read_csv(folder / f"measured_trim2005_fig{n}.csv", comment="#", index_col="U") for n in (16, 18))
    rows = {}
    for index, speed in enumerate(rms.index):
        tension_n = 4000 + 2000 * (speed / rms.index.max()) ** 2
        riser = replace(NDP, current_m_s=speed, tension_n=tension_n, fs=60 * speed, sensors=100, directions="xy")
        motions = np.split(simulate(riser, 2000, seed + index).clean[None] / riser.diameter_m, 2, axis=2)
        rows[speed] = [physics.rms_along_span(motion).mean() for motion in motions]
        rows[speed] += [physics.dominant_frequency_hz(motion, riser.fs) for motion in motions]
    ours = pd.DataFrame.from_dict(rows, orient="index", columns=["CF rms", "IL rms", "CF Hz", "IL Hz"])
    measured = rms.add_suffix(" rms").join(hz.add_suffix(" Hz"))
    return pd.concat({"measured": measured, "simulated": ours}, axis=1)


def frequency_ratios(table: pd.DataFrame) -> dict[str, float]:
    return {
        "f D/U": (table["CF Hz"] * NDP.diameter_m / table.index).median(),
        "IL/CF": (table["IL Hz"] / table["CF Hz"]).median(),
    }


def shared_filter_error(windows: np.ndarray, horizon: int) -> float:
    """The MSE of one 20-tap filter for all markers, on each window in turn when fitted to the others."""
    errors = []
    for index in range(len(windows)):
        others = np.delete(windows, index, axis=0)
        train, test = (
            sliding_window_view(part - others.mean(axis=(0, 1)), TAPS + horizon, axis=1).reshape(-1, TAPS + horizon)
            for part in (others, windows[index, None])
        )
        taps = np.linalg.lstsq(train[:, :TAPS], train[:, -1])[0]
        errors.append(np.mean((test[:, :TAPS] @ taps - test[:, -1]) ** 2))
    return float(np.mean(errors))


def tank_measures(windows: np.ndarray) -> dict[str, float]:
    variance = np.mean(physics.rms_along_span(windows) ** 2)
    shares = [physics.wave_direction(window[None]) for window in windows]
    envelopes = windows.std(axis=1)
    return {
        "dominant frequency, Hz": physics.dominant_frequency_hz(windows, TOWING_TANK.fs),
        "variance, D^2": variance,
        "mean square, D^2": np.mean(windows**2),
        "filter MSE / variance, 1 step": shared_filter_error(windows, 1) / variance,
        "filter MSE / variance, 5 steps": shared_filter_error(windows, 5) / variance,
        "lowest forward share": min(shares),
        "highest forward share": max(shares),
        "RMS change between windows": envelopes.std(axis=0).mean() / envelopes.mean(),
    }


def tank_table(folder: Path, seed: int, sets: int = 20) -> pd.DataFrame:
    """The five long windows, beside sets of five simulated ones that lie 5 s apart."""
    real = np.stack([np.loadtxt(folder / f"{name}.csv", delimiter=",")[:ROWS] for name in TANK_WINDOWS])
    records = (simulate(TOWING_TANK, 3000, seed + index).samples / TOWING_TANK.diameter_m for index in range(sets))
    ours = pd.DataFrame([tank_measures(record.reshape(len(real), -1, real.shape[2])[:, :ROWS]) for record in records])
    return pd.DataFrame({"measured": tank_measures(real), "simulated": ours.mean(), "spread": ours.std()})


def speeds(seed: int, count: int = 20) -> pd.Series:
    """CPU seconds for 10,000 frames of a random riser, once compiled."""
    rng, seconds = np.random.default_rng(seed), []
    for riser in (random_riser(rng) for _ in range(count)):
        simulate(riser, 1)
        start = time.process_time()
        simulate(riser, 10_000)
        seconds.append(time.process_time() - start)
    return pd.Series(seconds).agg(["min", "median", "max"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that holds data/riser_statistics and data/towing_tank")
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    ndp = ndp_table(options.shared / "data/riser_statistics", options.seed)
    error = (ndp["simulated"] / ndp["measured"] - 1).abs().agg(["median", "max"])
    ratios = pd.DataFrame({source: frequency_ratios(ndp[source]) for source in ("measured", "simulated")})
    tables = {
        "NDP riser (RMS in diameters)": ndp,
        "Mean RMS": ndp.filter(like="rms").mean(),
        "Median f D/U and in-line over cross-flow frequency": ratios.T,
        "Relative error over the speeds": error,
        "Towing tank": tank_table(options.shared / "data/towing_tank", options.seed),
        "CPU seconds for 10,000 frames": speeds(options.seed),
    }
    for title, table in tables.items():
        print(f"{title}\n{table.round(3).to_string()}\n")


if __name__ == "__main__":
    main()
