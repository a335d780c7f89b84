"""Time every feature through the command, the launchers and the library, and print Markdown tables.

Inputs are simulated. Each row runs in a process of its own, one at a time; use an idle machine, with Linux or macOS.
On a GPU, `--only device` gives its rows.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.timing import measure, peers
from benchmarks.timing.cases import COLD, LIBRARY, WARM, Case, Input, Plan, cases
from benchmarks.timing.measure import Failed, Timing

DEVICE_ROWS = ("device: batched", "device: agreement", "device: seeds")
PEERS = "peers"


def main(arguments: list[str] | None = None) -> int:
    """Returns 1 if a row failed."""
    parser = _parser()
    options = parser.parse_args(arguments)
    yardsticks = options.yardsticks and options.yardsticks.resolve()
    if yardsticks and not (yardsticks / "referee" / "peers.py").is_file():
        parser.error(f"{options.yardsticks} has no referee/peers.py. Give the yardsticks' folder, or leave it out.")
    with tempfile.TemporaryDirectory(prefix="vivjax-benchmark-") as scratch:
        plan = Plan(Path(scratch), options.quick, options.scenario, yardsticks)
        names = [*(case.name for case in cases(plan)), *[PEERS] * bool(yardsticks), *DEVICE_ROWS]
        for word in options.only + options.skip:
            if not any(word in name for name in names):
                parser.error(f"no row has {word!r} in its name. --list shows them; the peers need --yardsticks.")
        names = [name for name in names if any(word in name for word in options.only or [""])]
        names = [name for name in names if not any(word in name for word in options.skip)]
        if options.list:
            print("\n".join(names))
            return 0
        return int(Session(plan).run(names))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m experiments.benchmark", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", default=[], metavar="TEXT", help="rows with any of these in their names")
    add("--skip", nargs="+", default=[], metavar="TEXT", help="rows to leave out, likewise")
    add("--list", action="store_true", help="name the rows, and run none")
    add("--quick", action="store_true", help="small inputs only")
    add("--yardsticks", type=Path, metavar="DIR", help="holds referee/: use its towers, and time the extra `peers`")
    add("--scenario", default="harmonic", help="the referee's; without it, parked or turning (default: harmonic)")
    return parser


class Session:
    """Runs rows in a scratch folder, and prints each as it ends."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.failed = plan, False
        self.ran: list[list] = []
        self.timings: dict[tuple[str, str], Timing] = {}

    def run(self, names: list[str]) -> bool:
        """Returns whether a row failed. The others still run."""
        if set(names) - set(DEVICE_ROWS):
            _heading("Case", "Way", "Wall, s", "CPU, s", "CPU, ms a window", "Peak MB", "Programs")
        for case in (each for each in cases(self.plan) if each.name in names):
            self._trying(case.name, self._case, case)
        if PEERS in names:
            self._trying(PEERS, self._peers)
        _heading("Measure", "Result")
        batched: dict[str, list[float]] = {}
        if parts := [name.split()[-1] for name in DEVICE_ROWS if name in names]:
            self._trying("device", self._device, parts, batched)
        network = next((times[1] for name, times in batched.items() if name.startswith("network, spectra")), None)
        for row in peers.goals(self.plan, self.timings, network):
            _row(*row)
        return self.failed

    def _trying(self, name: str, work: Callable[..., None], *arguments: object) -> None:
        try:
            work(*arguments)
        except Failed as error:
            self.failed = True
            _row(name, f"failed: {error}")

    def _case(self, case: Case) -> None:
        self._make(case.needs)
        cache = self.plan.scratch / "caches" / (case.cache or case.name)
        environment = _caches(cache)

        def command(arguments: list = case.command) -> Timing:
            shutil.rmtree(self.plan.out, ignore_errors=True)  # Or the command would resume, with nothing to do.
            self.ran.append(arguments)
            return measure.python(arguments, environment)

        if COLD in case.ways:
            shutil.rmtree(cache, ignore_errors=True)
        elif (warm_up := case.warm_up or case.command) not in self.ran:
            command(warm_up)
        for way in case.ways:
            timing = measure.call(case.function, case.arguments, environment, 2) if way == LIBRARY else command()
            programs = len(list(cache.glob("traced/*"))) if way == COLD else 0
            self._record(case.name, way, case.windows, timing, programs)

    def _peers(self) -> None:
        self._make(self.plan.towers)
        for name, count, timing in peers.timed(self.plan):
            self._record(name, WARM, count, timing)

    def _device(self, parts: list[str], batched: dict[str, list[float]]) -> None:
        """With the towers at hand, the batched rows use them, as the peers do."""
        folder = self.plan.towers.folder
        records = folder / str(self.plan.counts[1]) if folder.exists() else None
        environment = _caches(self.plan.scratch / "caches" / "identify")
        for part in parts:
            arguments = {"part": part, "quick": self.plan.quick, "records": records, "site": folder / "site.toml"}
            rows = measure.call("benchmarks.timing.device:rows", arguments, environment).printed
            for name, result in json.loads(rows):
                if isinstance(result, list):
                    batched[name], result = result, f"{1e3 * result[0]:.3g} ms wall, {1e3 * result[1]:.3g} ms of CPU"
                _row(name, result)

    def _make(self, needs: Input | None) -> None:
        if needs and not needs.folder.exists():
            needs.folder.mkdir()
            measure.call(f"benchmarks.timing.inputs:{needs.function}", {"folder": needs.folder, **needs.arguments})

    def _record(self, name: str, way: str, windows: int, timing: Timing, programs: int = 0) -> None:
        self.timings[name, way] = timing
        each = f"{1e3 * timing.cpu_s / windows:.1f}" if windows > 1 else "-"
        _row(name, way, f"{timing.wall_s:.2f}", f"{timing.cpu_s:.2f}", each, f"{timing.peak_mb:.0f}", programs or "-")


def _caches(folder: Path) -> dict[str, str]:
    """What the command would set for itself, so that the library finds the same compiled code."""
    return {
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.2",
        "VIVJAX_PROGRAM_CACHE_DIR": str(folder / "traced"),
    }


def _heading(*names: str) -> None:
    print()
    _row(*names)
    print("|---" * len(names) + "|")


def _row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
