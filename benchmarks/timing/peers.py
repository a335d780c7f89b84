"""The peers on the same windows and cores, and the goals that are stated against them."""

from collections.abc import Iterator, Mapping

from benchmarks.timing import measure
from benchmarks.timing.cases import COLD, WARM, Plan, identify_name
from benchmarks.timing.measure import Timing

NAMES = {"koma": "KOMA", "pyoma2": "pyOMA2"}
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # More only add to their CPU time.
Timings = Mapping[tuple[str, str], Timing]


def counts(plan: Plan, peer: str) -> tuple[int, int]:
    return 1, 2 if plan.quick else 41 if peer == "koma" else 7


def name_of(peer: str, count: int) -> str:
    return f"peers: {NAMES[peer]} SSI-COV, {count} window{'s' * (count > 1)}"


def timed(plan: Plan) -> Iterator[tuple[str, int, Timing]]:
    """Whole scripts, with clustering and 100 block rows. One run that is not timed comes first."""
    assert plan.yardsticks
    records = sorted((plan.towers.folder / str(plan.counts[2])).iterdir())
    for peer in NAMES:
        command = [plan.yardsticks / "referee" / "peers.py", peer, plan.scratch / "peer.csv"]
        measure.python([*command, records[0]], ONE_THREAD)
        for count in counts(plan, peer):
            yield name_of(peer, count), count, measure.python([*command, *records[:count]], ONE_THREAD)


def goals(plan: Plan, timings: Timings, network_s: float | None) -> Iterator[tuple[str, str]]:
    """The ratios that the rows which were run allow. All are of CPU time, unless they say wall."""
    one, some, goal, many = (timings.get((identify_name(count), WARM)) for count in plan.counts)
    (koma_one, koma), (pyoma_one, pyoma) = (
        [timings.get((name_of(peer, count), WARM)) for count in counts(plan, peer)] for peer in NAMES
    )
    if goal and koma and koma_one:
        each_s, count = (koma.cpu_s - koma_one.cpu_s) / (counts(plan, "koma")[1] - 1), plan.counts[2]
        ratio = (koma_one.cpu_s + each_s * (count - 1)) / goal.cpu_s
        yield f"KOMA ({1e3 * each_s:.0f} ms a window) over the whole command, {count} windows", f"{ratio:.1f} times"
    if network_s and pyoma:
        each_s = float(pyoma.printed.split()[-1])  # It prints its median, without reading.
        yield f"pyOMA2 ({each_s:.2f} s a window) over the network alone", f"{each_s / network_s:.0f} times"
    if one and pyoma_one:
        ratios = pyoma_one.cpu_s / one.cpu_s, pyoma_one.wall_s / one.wall_s
        yield (
            "a pyOMA2 script over the command with its report, one window",
            "{:.2f} times; wall {:.2f}".format(*ratios),
        )
    if first := timings.get((identify_name(1), COLD)):
        yield "first run ever, one window, wall", f"{first.wall_s:.1f} s"
    for index, (few, more) in enumerate([(some, goal), (goal, many)], 1):
        if few and more:
            growth = f"{more.cpu_s / few.cpu_s:.1f} times the time, {more.peak_mb / few.peak_mb:.2f} times the memory"
            yield "{1} windows over {0}".format(*plan.counts[index:]), growth
