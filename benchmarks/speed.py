"""Time `identify` through the command and the library, cold and warm, beside KOMA on the same records and cores.

    python -m benchmarks.speed YARDSTICKS [--count 200] [--scenario parked]

YARDSTICKS holds `referee/`, which is not part of this project. Needs the extra `peers`, and Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import vivjax


def timed(command: Sequence[object], **environment: str) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of a process."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(list(map(str, command)), env=os.environ | environment, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[:4]} failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def show(name: str, count: int, wall_s: float, cpu_s: float, megabytes: float | None = None) -> None:
    memory = f"{megabytes:.0f}" if megabytes else "-"
    print(
        f"| {name} | {count} | {wall_s:.2f} | {1e3 * wall_s / count:.1f} | {1e3 * cpu_s / count:.1f} | {memory} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("yardsticks", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--peer-count", type=int, default=40, help="how many of the records KOMA is timed on")
    parser.add_argument("--scenario", default="parked")
    options = parser.parse_args()
    referee, count = options.yardsticks / "referee", options.count
    print("| Path | Windows | Wall, s | Wall, ms a window | CPU, ms a window | Peak MB |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        timed(
            [
                sys.executable,
                referee / "towers.py",
                folder,
                "--scenario",
                options.scenario,
                "--count",
                count,
                "--seed",
                101,
            ]
        )
        records, site = sorted(folder.glob(f"{options.scenario}_*.csv")), folder / "site.toml"
        for some in records[:1], records:
            command = [sys.executable, "-m", "vivjax", "identify", *some, "--site", site, "--out", folder / "out"]
            for run in "first run ever", "later runs":
                show(f"command, {run}", len(some), *timed(command, JAX_COMPILATION_CACHE_DIR=f"{scratch}/{len(some)}"))
        for method in "refined", "network":
            vivjax.identify(records, site=site, method=method)
            wall, cpu = time.perf_counter(), time.process_time()
            vivjax.identify(records, site=site, method=method)
            show(f"library, warm, {method}", count, time.perf_counter() - wall, time.process_time() - cpu)
        some = records[: options.peer_count]
        command = [sys.executable, referee / "peers.py", "koma", folder / "koma.csv", *some]
        show(
            "KOMA, 100 block rows, one thread",
            len(some),
            *timed(command, OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")[:2],
        )


if __name__ == "__main__":
    main()
