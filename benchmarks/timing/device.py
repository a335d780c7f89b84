"""The batched paths on JAX's default device, whatever it is. These rows need nothing but the project itself."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any
from unittest import mock

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import measure
from benchmarks.timing.inputs import SEED
from vivjax.jobs import corpus, simulated
from vivjax.jobs.cleaners import load_cleaner
from vivjax.jobs.models import load_model
from vivjax.jobs.prepare import Prepared, prepare
from vivjax.jobs.sources import open_sources
from vivjax.modal import objective, refine
from vivjax.modal.batching import batched, on_cpu, run_batched
from vivjax.modal.estimator import estimate
from vivjax.modal.identification import Identified, find_modes
from vivjax.modal.losses import LossWeights
from vivjax.modal.scoring import fit_bands
from vivjax.simulate import simulate_tower
from vivjax.training import loop

DISTINCT = 64
SAME_MODE = 3.0  # In standard deviations.
Row = tuple[str, str | list[float]]  # Text, or wall and CPU seconds.


def prepared(count: int, records: str | None = None, site: str | None = None) -> list[Prepared]:
    """Windows of the `records`, or else of turning towers with 8 channels. Past `DISTINCT` they repeat."""
    towers = simulate_tower(count=DISTINCT, seed=SEED, rotor="turning")
    pending = open_sources(records, site) if records else map(corpus.pending_of, towers)
    windows = prepare(
        list(islice((each for each in pending if each.window.status == "ok"), min(count, DISTINCT))), load_cleaner()
    )
    return [windows[index % len(windows)] for index in range(count)]


def identified(windows: Sequence[Prepared], method: str = "refined") -> list[Identified]:
    return find_modes(load_model(), [each.spectrum for each in windows], [each.inputs for each in windows], method)


def warm_time(call: Callable[[], object], count: int, repeats: int = 3) -> list[float]:
    """The least wall time of a call after its first, and the CPU time of that call, for each of `count` items."""
    times = []
    for _ in range(1 + repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        jax.block_until_ready(call())
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return [each / count for each in min(times[1:])]


def inference_rows(windows: Sequence[Prepared]) -> Iterator[Row]:
    model, count = load_model(), len(windows)
    stacked = jax.device_put(simulated.stack([each.inputs for each in windows]))
    network = jax.jit(partial(batched, lambda each: estimate(model.architecture, model.params, each).proposals))
    yield "network, arrays on the device, a window", warm_time(lambda: network(stacked, count), count)
    yield "network, spectra to modes, a window", warm_time(lambda: identified(windows, "network"), count)
    with mock.patch.object(refine, "run_batched", wraps=run_batched) as calls:
        identified(windows)
    tasks = [task for call in calls.call_args_list for task in call.args[1]]
    yield (
        f"the refinement's fits alone ({len(tasks) / count:.1f} a window), a window",
        warm_time(lambda: run_batched(fit_bands, tasks), count, 1),
    )
    yield "refined, spectra to modes, a window", warm_time(lambda: identified(windows), count, 1)


def mode_table(count: int) -> list[list[list[float]]]:
    """Each window's frequencies, damping ratios and their standard deviations."""
    return [[list(map(float, mode[:4])) for mode in each.modes] for each in identified(prepared(count))]


def agreement(here: list, there: list) -> str:
    """How far the modes of two `mode_table`s lie apart, in the standard deviations of the second."""
    shifts, unmatched = [], 0
    for ours, theirs in zip(here, there, strict=True):
        ours, theirs = np.reshape(ours, (-1, 1, 4)), np.reshape(theirs, (-1, 4))
        apart = (np.abs(ours - theirs)[..., ::2] / theirs[:, 1::2]).max(2).min(0, initial=np.inf)
        shifts += list(apart[apart < SAME_MODE])
        unmatched += max(len(ours), len(theirs)) - int(np.count_nonzero(apart < SAME_MODE))
    return (
        f"median {np.median(shifts):.2g}, largest {max(shifts):.2g}; {np.mean(np.less(shifts, 0.1)):.1%} of "
        f"{len(shifts)} modes within 0.1; {unmatched} on one side only"
    )


def seed_rows(windows: Sequence[Prepared], seed_counts: Sequence[int], steps: int) -> Iterator[Row]:
    """The training loop's own compiled step, on the estimator with a batch of 8."""
    architecture, settings = load_model().architecture, loop.TrainSettings(batch_size=8)
    data = jax.device_put({"towers": simulated.stack(list(corpus.examples(windows, load_model(), refine=True)))})
    init = partial(objective.initial_params, architecture, windows[0].inputs)
    loss = partial(objective.batch_loss, architecture, LossWeights())
    first = loop._initial_state(init, loss, data, settings, [0])
    for count in seed_counts:
        mesh = loop._seed_mesh(count)
        step = loop._compile_step(loss, settings, loop._cosine(settings), mesh)
        state = jax.tree.map(partial(np.repeat, repeats=count, axis=0), first)
        held = [loop._to_devices(state._replace(seed=np.arange(count, dtype=np.uint32)), count, mesh)]

        def train(step: Any = step, held: list = held) -> Any:
            for index in range(steps):
                held[0], value = step(held[0], loop.Split(None), data, index)  # type: ignore[arg-type]
            return value

        yield f"training step of {count} seed{'s' * (count > 1)}", warm_time(train, steps, 2)


def rows(part: str, quick: bool, records: str | None, site: str) -> list[Row]:
    """`part` is "batched", "agreement" or "seeds"."""
    with threadpool_limits(1):
        if part == "batched":
            windows = prepared(16 if quick else DISTINCT if on_cpu() else 1024, records, site)
            return [("device", f"{jax.devices()[0].device_kind}, JAX {jax.__version__}"), *inference_rows(windows)]
        if part == "seeds":
            return list(seed_rows(prepared(16), (1, 8) if quick else (1, 8, 16), 3 if on_cpu() else 30))
        name, count = "shift from the CPU's modes, in standard deviations", 16 if quick else DISTINCT
        if on_cpu():
            return [(name, "needs an accelerator")]
        on_host = measure.call(f"{__name__}:mode_table", {"count": count}, {"JAX_PLATFORMS": "cpu"})
        return [(name, agreement(mode_table(count), json.loads(on_host.printed)))]
