"""Time the `identify` command on an archive, and on one of ten times the files; then run each again.

    python -m benchmarks.archive [--count 200] [--seconds 600] [--jobs 1]

The files are Parquet, dated and consecutive, cut from twelve simulated windows of parked towers. Needs Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from vivjax.simulate import simulate_tower


def write_archive(folder: Path, towers: pd.DataFrame, count: int, seconds: int) -> None:
    start, step = pd.Timestamp("2026-01-01", tz="UTC"), towers.time[1]
    values, size = towers.drop(columns="time").astype("float32"), round(seconds / step)
    for index in range(count):
        rows = index * size + np.arange(size)
        frame = values.iloc[rows % len(values)].assign(time=start + pd.to_timedelta(np.rint(1e3 * step * rows), "ms"))
        path = folder / f"{frame.time.iloc[0]:%Y-%m-%d/%H%M%S}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        frame.to_parquet(path, index=False, use_dictionary=False, compression=None)


def measure(*arguments: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds of all its processes, and the peak megabytes of the largest."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "vivjax", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"vivjax {arguments} failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=200, help="files in the smaller archive")
    parser.add_argument("--seconds", type=int, default=600, help="in a file; under 600, files are joined")
    parser.add_argument("--jobs", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        simulate_tower(folder / "towers", count=12, seed=100)
        towers = pd.concat(map(pd.read_csv, sorted(folder.glob("towers/record_*.csv"))), ignore_index=True)
        common = "--site", folder / "towers/site.toml", "--jobs", options.jobs
        measure("identify", folder / "towers", *common, "--out", folder / "compiled")
        print("| Files | Run | Wall, s | CPU, s | Peak MB |\n" + "|---" * 5 + "|")
        for count in options.count, 10 * options.count:
            write_archive(folder / f"{count}", towers, count, options.seconds)
            for run in "first", "again":
                wall_s, cpu_s, megabytes = measure(
                    "identify", folder / f"{count}", *common, "--out", folder / f"out{count}"
                )
                print(f"| {count} | {run} | {wall_s:.1f} | {cpu_s:.1f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
