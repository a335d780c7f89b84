"""Score vivjax, and optionally its peers, on the referee's simulated towers and the OpenFAST benchmark.

    python -m benchmarks.accuracy YARDSTICKS [--seed 100] [--count 100] [--methods NAME...] [--only NAME...]

YARDSTICKS holds `referee/` and `openfast/benchmark/`, which are not part of this project. Prints Markdown tables.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import vivjax
from vivjax.classical import METHODS as CLASSICAL

TURNING = ("harmonic", "families", "messy", "empty")
CASES = {name: ["--scenario", name] for name in ("parked", "weak", *TURNING)} | {
    "five heights, x3": "--scenario parked --heights 5 30 55 80 110 --scale 3 --fs 50".split(),  # noqa: SIM905
    "two heights, x0.6": "--scenario parked --heights 40 90 --scale 0.6 --fs 12.5".split(),  # noqa: SIM905
}
PEERS = {"KOMA, 100 rows": ("koma", 100), "KOMA, 30 rows": ("koma", 30), "pyOMA2": ("pyoma2", 100)}


def python(*arguments: object) -> str:
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def estimates(name: str, records: list[Path], site: vivjax.Site) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each way of running vivjax on a case, and its modes."""
    yield "refined", vivjax.identify(records, site=site).modes
    if name in ("parked", "weak", "families"):
        yield "network alone", vivjax.identify(records, site=site, method="network").modes
    if name in CASES and CASES[name][1] == name:
        yield "no rpm", _with_less_of_the_rotor(records, site, scada=False)
    if name in TURNING:
        yield "10-minute SCADA", _with_less_of_the_rotor(records, site, scada=True)


def _with_less_of_the_rotor(records: list[Path], site: vivjax.Site, scada: bool) -> pd.DataFrame:
    site, rows = vivjax.Site(band_hz=site.band_hz, channels=site.channels), []
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{record.stem}.parquet" for record in records]
        for index, (record, path) in enumerate(zip(records, paths, strict=True)):
            table = pd.read_csv(record)
            table.assign(time=table.time + 600 * index).drop(columns="rpm").to_parquet(path)
            rows.append({"time": 600.0 * index, "rpm_mean": table.rpm.mean(), "rpm_std": table.rpm.std()})
        result = vivjax.identify(
            paths, site=site, scada=pd.DataFrame(rows).rename(columns={"time": "time_s"}) if scada else None
        )
    print(f"(a rotor in {(result.windows.rpm > 0).sum()} of {len(records)})", file=sys.stderr)
    return result.modes.assign(source=[Path(source).stem + ".csv" for source in result.modes.source])


def rows_of(name: str, method: str, scored: dict, cpu_s: float) -> Iterator[str]:
    def cell(value: float, spec: str) -> str:
        return format(value, spec) if np.isfinite(value) and value else "-"

    for index, (group, each) in enumerate(scored["groups"].items()):
        cells = [
            *((name, method) if index == 0 else ("", "")), group, f"{each['recall']:.1%}",
            cell(each["frequency_error_pct"], ".3f"), cell(each["damping_error_pct"], ".1f"), cell(each["mac"], ".3f"),
            f"{cell(each['frequency_coverage'], '.0%')} / {cell(each['damping_coverage'], '.0%')}",
            *((f"{scored['false_per_record']:.2f}", cell(1e3 * cpu_s, ".0f")) if index == 0 else ("", "")),
        ]  # fmt: skip
        yield "| " + " | ".join(cells) + " |"


def run_case(name: str, options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    referee, folder = options.yardsticks / "referee", options.yardsticks / "openfast" / "benchmark"
    if name in CASES:
        folder = scratch
        python(referee / "towers.py", folder, *CASES[name], "--count", options.count, "--seed", options.seed)
    records = [folder / source for source in pd.read_csv(folder / "truth.csv").source.unique()]
    site, found = vivjax.load_site(folder / "site.toml"), scratch / "found.csv"

    def scored(method: str, cpu_s: float = 0) -> Iterator[str]:
        scores = json.loads(python(referee / "score.py", folder / "truth.csv", found, "--json"))
        return rows_of(name, method, scores, cpu_s)

    for method, modes in estimates(name, records, site) if "default" in options.methods else ():
        modes.to_csv(found, index=False)
        yield from scored(method)
    for method in (each for each in CLASSICAL if each in options.methods):
        vivjax.identify(records[0], site=site, method=method)  # Imports are not timed.
        start = time.process_time()
        modes = vivjax.identify(records, site=site, method=method).modes
        cpu_s = (time.process_time() - start) / len(records)
        modes.to_csv(found, index=False)
        yield from scored(method, cpu_s)
    for method, (peer, rows) in PEERS.items():
        if peer in options.methods:
            said = python(
                referee / "peers.py", peer, found, *records, "--block-rows", rows, "--band", *site.band_hz or ()
            )
            yield from scored(method, float(said.split()[-1]))


def white_noise(count: int, seed: int, method: str) -> str:
    rng, found = np.random.default_rng(seed), 0
    for _ in range(count):
        found += not vivjax.identify(rng.standard_normal((12000, 8)), fs=20, method=method).modes.empty
    return f"White noise (8 channels, 600 s, 20 Hz, {method}): a mode in {found} of {count} records."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("yardsticks", type=Path)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--count", type=int, default=100)
    methods = ["default", *CLASSICAL, "koma", "pyoma2"]
    parser.add_argument(
        "--methods", nargs="+", choices=methods, default=["default"], help="peers need the extra `peers`"
    )
    parser.add_argument("--peers", dest="methods", action="store_const", const=["koma"], help="--methods koma")
    parser.add_argument("--only", nargs="+", default=[*CASES, "OpenFAST", "white"])
    options = parser.parse_args()
    errors = "Frequency error, % | Damping error, %"
    print(f"| Input | Method | Modes | Found | {errors} | MAC | In interval | False | CPU ms a record |")
    print("|---" * 10 + "|")
    for name in (each for each in options.only if each != "white"):
        with tempfile.TemporaryDirectory() as scratch:
            print("\n".join(run_case(name, options, Path(scratch))), flush=True)
    for method in options.methods if "white" in options.only else ():
        if method == "default" or method in CLASSICAL:
            print("\n" + white_noise(options.count, options.seed, method.replace("default", "refined")))


if __name__ == "__main__":
    main()
