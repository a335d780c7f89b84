"""What is timed: each feature as a command and as a library call, on inputs of several sizes."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

COLD, WARM, LIBRARY = "command, first run ever", "command, later runs", "library, second call"
CLASSICAL = ("ssi-cov", "ssi-data", "fdd")
LAUNCHERS = {
    "modal_gnn": "cape_scott", "harmonic_cleaner": "harmonic_cleaner", "vivformer": "towing_tank", "vae": "towing_tank",
    "validation": "validation", "ablations": "ablations",
}  # fmt: skip
FEW = 10  # Windows, for the slower methods.
FLAGS = {"duration_s": "duration"}  # Where a command's option is not named as the function's argument is.


class Input(NamedTuple):
    """A folder, and the function of `inputs` that fills it."""

    folder: Path
    function: str
    arguments: Mapping[str, Any]


class Case(NamedTuple):
    name: str  # Begins with its group.
    command: list[Any]  # After `python`.
    function: str = ""
    arguments: Mapping[str, Any] = {}
    needs: Input | None = None
    windows: int = 0
    ways: tuple[str, ...] = (COLD, WARM, LIBRARY)
    cache: str = ""  # Cases that name the same one share compiled code.
    warm_up: list[Any] | None = None  # A shorter command that compiles all that this one needs.


class Plan(NamedTuple):
    scratch: Path
    quick: bool
    scenario: str
    yardsticks: Path | None

    @property
    def out(self) -> Path:
        return self.scratch / "out"

    @property
    def counts(self) -> list[int]:
        """Of windows: one, some, those that the goal names, and many."""
        return [1, 4, 16, 40] if self.quick else [1, 100, 1000, 5000]

    @property
    def towers(self) -> Input:
        arguments = {
            "counts": [*self.counts, FEW],
            "distinct": self.counts[1],
            "scenario": self.scenario,
            "yardsticks": self.yardsticks,
        }
        return Input(self.scratch / "towers", "towers", arguments)

    def feature(self, name: str, words: str, first: Path | None = None, **options: Any) -> Case:
        """`vivjax WORDS FIRST --OPTION VALUE...`, and the same through the library, where only simulators write."""
        flags = [
            each for key, value in options.items() for each in (f"--{FLAGS.get(key, key).replace('_', '-')}", value)
        ]
        command = ["-m", "vivjax", *words.split(), *[first] * bool(first), *flags]
        subject = {{"inspect": "record", "track": "modes"}.get(words, "records"): first}
        out = [] if words == "inspect" else ["--out", self.out]
        subject = subject if first else {"out": self.out}
        return Case(name, command + out, f"vivjax:{words.replace(' ', '_')}", subject | options)


def identify_name(count: int, method: str = "refined") -> str:
    return f"{'classical' if method in CLASSICAL else 'identify'}: {method}, {count} window{'s' * (count > 1)}"


def _identify(plan: Plan) -> Iterator[Case]:
    def case(count: int, method: str, *ways: str) -> Case:
        folder = plan.towers.folder
        one = plan.feature(
            identify_name(count, method), "identify", folder / str(count), site=folder / "site.toml", method=method
        )
        return one._replace(needs=plan.towers, windows=count, ways=ways, cache="identify")

    one, some, goal, many = plan.counts
    yield case(one, "refined", COLD, WARM, LIBRARY)
    yield case(some, "refined", COLD, WARM, LIBRARY)
    for count in goal, many:
        yield case(count, "refined", WARM)._replace(warm_up=case(some, "refined").command)
    yield case(some, "network", WARM, LIBRARY)
    for method in CLASSICAL:
        yield case(one, method, WARM)
        yield case(FEW, method, WARM, LIBRARY)
    inspect = plan.feature("inspect: one window of CSV", "inspect", plan.towers.folder / "first.csv")
    yield inspect._replace(needs=plan.towers, ways=(WARM, LIBRARY))


def _sizes(plan: Plan) -> Iterator[Case]:
    sizes = [(1, 10)] if plan.quick else [(1, 10), (8, 50), (8, 500), (64, 20)]
    for channels, fs in *sizes, (8, None):
        count = 2 if plan.quick else 10 if fs else 40
        arguments = {"count": count, "channels": channels, "fs": fs}
        needs = Input(plan.scratch / f"structures-{channels}-{fs}", "structures", arguments)
        kind = f"at {fs} Hz" if fs else "of differing length, rate and modes"
        case = plan.feature(f"sizes: {count} windows of {channels} channels {kind}", "identify", needs.folder)
        yield case._replace(needs=needs, windows=count)


def _others(plan: Plan) -> Iterator[Case]:
    for days in (20,) if plan.quick else (36, 360):
        needs = Input(plan.scratch / f"campaign-{days}", "campaign", {"windows": 144 * days})
        options = {"conditions": needs.folder / "conditions.csv", "baseline_until": str(144 * days // 2)}
        case = plan.feature(f"track: {days} days", "track", needs.folder / "modes.csv", **options)
        yield case._replace(needs=needs, ways=(WARM, LIBRARY))
    for count in (1,) if plan.quick else (1, 100):
        yield plan.feature(f"simulate: {count} of 600 s, tower", "simulate tower", count=count)._replace(
            ways=(WARM, LIBRARY)
        )
    for seconds in (5,) if plan.quick else (10, 100):
        name = f"simulate: {seconds} s of the tank's riser"
        yield plan.feature(name, "simulate riser", preset="towing-tank", duration_s=seconds)
    for seconds in (5,) if plan.quick else (10, 100):
        needs = Input(plan.scratch / f"riser-{seconds}", "riser", {"duration_s": seconds})
        for words in "forecast", "generate":
            name, record = f"{words}: train on {seconds} s of 36 sensors", needs.folder / "record_0000.csv"
            yield plan.feature(name, words, record, site=needs.folder / "site.toml")._replace(needs=needs)


def cases(plan: Plan) -> Iterator[Case]:
    yield Case("help: vivjax --help", ["-m", "vivjax", "--help"], ways=(WARM,))
    yield from _identify(plan)
    yield from _sizes(plan)
    yield from _others(plan)
    for launcher, config in LAUNCHERS.items():
        command = ["-m", f"experiments.{launcher}", f"--config={config}:smoke", f"--config.workdir={plan.out}"]
        yield Case(f"launchers: {launcher}, smoke", command, ways=(COLD, WARM))
