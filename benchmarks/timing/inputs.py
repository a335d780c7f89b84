"""Simulated inputs, from seeds that nothing was trained or tuned on. Each function fills a new folder."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from vivjax import simulate_riser
from vivjax.simulate import simulate_tower
from vivjax.simulate.structure import StructureSpec, draw_structure

SEED = 7000


def towers(folder: str, counts: list[int], distinct: int, scenario: str, yardsticks: str | None) -> None:
    """A subfolder of Parquet windows for each count, of which `distinct` differ: the referee's if it is at hand."""
    made = Path(folder)
    if yardsticks:
        script, options = Path(yardsticks) / "referee" / "towers.py", ["--count", str(distinct), "--seed", str(SEED)]
        subprocess.run([sys.executable, script, made, "--scenario", scenario, *options], check=True)
    else:
        simulate_tower(made, count=distinct, seed=SEED, rotor="parked" if scenario in ("parked", "weak") else "turning")
    records = [path.with_suffix(".parquet") for path in sorted(made.glob("*_*.csv"))]
    for path in records:
        pd.read_csv(path.with_suffix(".csv")).to_parquet(path)
    records[0].with_suffix(".csv").rename(made / "first.csv")
    for count in counts:
        (made / str(count)).mkdir()
        for index in range(count):
            os.link(records[index % distinct], made / str(count) / f"{index:05}.parquet")


def structures(folder: str, count: int, channels: int, fs: float | None) -> None:
    """Windows of 600 s with six modes; with no `fs`, each has its own length, rate and number of modes."""
    spec = StructureSpec(channels, modes=(1, 12), quantities=("acceleration",))
    if fs:
        spec = StructureSpec(channels, 6, round(600 * fs), (fs, fs), quantities=("acceleration",))
    for index in range(count):
        drawn = draw_structure(np.random.default_rng([SEED, index]), spec)
        table = pd.DataFrame(drawn.samples[: round(600 * drawn.fs)], columns=list(drawn.channels))
        table.assign(time=np.arange(len(table)) / drawn.fs).to_parquet(Path(folder) / f"{index:05}.parquet")


def campaign(folder: str, windows: int) -> None:
    """modes.csv and conditions.csv of four modes that follow the temperature, with a tenth of them missed."""
    rng, days = np.random.default_rng(SEED), np.arange(windows) / 144
    time = pd.date_range("2026-01-01", periods=windows, freq="10min").strftime("%Y-%m-%dT%H:%M:%SZ")
    warmth = 10 - 8 * np.cos(2 * np.pi * days / 365) + 4 * np.sin(2 * np.pi * days) + rng.normal(size=windows)
    frequency = np.array([0.31, 0.33, 1.7, 2.1]) * (1 - 3e-4 * warmth[:, None] + rng.normal(0, 0.003, (windows, 4)))
    modes = pd.DataFrame({"source": "tower", "window_start": time.repeat(4), "frequency_hz": frequency.ravel()})
    modes = modes.assign(frequency_std_hz=0.003 * modes.frequency_hz, damping_ratio=0.01, damping_std=0.002)
    shapes = np.tile(np.linalg.qr(rng.normal(size=(8, 4)))[0].T, (windows, 1)) + rng.normal(0, 0.03, (len(modes), 8))
    for channel, values in enumerate(shapes.T):
        modes[f"shape_re_ch{channel}"], modes[f"shape_im_ch{channel}"] = values, 0.0
    modes[rng.uniform(size=len(modes)) > 0.1].to_csv(Path(folder) / "modes.csv", index=False, float_format="%.6g")
    pd.DataFrame({"time": time, "temperature": warmth}).to_csv(Path(folder) / "conditions.csv", index=False)


def riser(folder: str, duration_s: float) -> None:
    simulate_riser(folder, preset="towing-tank", seed=SEED, duration_s=duration_s)
