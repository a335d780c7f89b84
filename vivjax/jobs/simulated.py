"""Draw the simulated groups that a config's `data` describes, on several cores."""

import multiprocessing
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from vivjax.errors import InputError
from vivjax.records import Channel, Window
from vivjax.simulate import Simulation, StructureSpec, TowerSpec, draw_structure, draw_tower
from vivjax.simulate.tower import HIGH_MODES

CHUNK = 50
TRAIN, TEST = 0, 1  # Separate streams of random numbers.
CHOICES = {"kind": ("tower", "structure"), "high_modes": (*HIGH_MODES, "any"), "axes": ("xy", "xyz")}
LEAST = {"windows": 1, "test_windows": 1, "workers": 0, "seed": 0, "window_s": 1, "length_spread": 1}


def check(data: dict[str, Any], groups: str = "simulated") -> None:
    for name, least in LEAST.items():
        if not least <= data.get(name, least) < np.inf:
            raise InputError(f"--config.data.{name}={data[name]} is impossible. Give {least} or more.")
    for group, values in data.get(groups, {}).items():
        for name, value in values.items() if isinstance(values, dict) else ():
            backwards = isinstance(value, tuple) and len(value) == 2 and name != "minor_orders" and value[0] > value[1]
            if backwards or (name in CHOICES and value not in CHOICES[name]):
                remedy = "Give a range as (low, high)." if backwards else f"Use one of: {', '.join(CHOICES[name])}."
                raise InputError(f"--config.data.{groups}.{group}.{name}={value} is impossible. {remedy}")


def draw(data: dict[str, Any], group: str, split: int, index: int, **changes: Any) -> Simulation:
    """One record of a group. `changes` to its spec leave the random numbers as they are."""
    values = data["simulated"][group] | changes
    kind = values.pop("kind")
    rng = np.random.default_rng([data["seed"], zlib.crc32(group.encode()), split, index])
    if kind == "structure":
        return draw_structure(rng, StructureSpec(**values))
    duration_s = data["window_s"] * data["length_spread"] ** rng.uniform(-1, 1)
    return draw_tower(rng, TowerSpec(duration_s=duration_s, **values))


def window_of(simulation: Simulation, source: str) -> Window:
    """A simulated record as one window. Its truth stays behind."""
    layout = zip(simulation.channels, simulation.heights_m, simulation.directions, strict=True)
    channels = tuple(
        Channel(name, None if np.isnan(height) else height, direction) for name, height, direction in layout
    )
    return Window(source, "0", simulation.fs, simulation.samples, channels, simulation.rpm)


def stack(examples: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *examples)


def in_groups(
    make: Callable[[str, range], list], data: dict[str, Any], count: int, progress_bar: bool
) -> dict[str, Any]:
    """The stacked examples that `make(group, indices)` gives for `count` indices of each group."""
    chunks = [
        (group, range(count)[start : start + CHUNK]) for start in range(0, count, CHUNK) for group in data["simulated"]
    ]
    made: dict[str, list] = {group: [] for group in data["simulated"]}
    results = tqdm(in_workers(make, chunks, data["workers"]), "simulating", len(chunks), disable=not progress_bar)
    for examples, (group, _) in zip(results, chunks, strict=True):
        made[group] += examples
    return {group: stack(examples) for group in list(made) if (examples := made.pop(group))}


def in_workers(function: Callable[..., Any], items: Sequence[tuple], workers: int, cpu: bool = True) -> Iterator[Any]:
    """Map in this process, or in `workers` others (0: one a core), which share any accelerator unless `cpu`."""
    if workers == 1:
        with threadpool_limits(1):
            yield from (function(*item) for item in items)
        return
    with ProcessPoolExecutor(workers or None, multiprocessing.get_context("spawn"), _start_worker, (cpu,)) as pool:
        yield from pool.map(function, *zip(*items, strict=True))


def _start_worker(cpu: bool) -> None:
    """Workers keep to one CPU thread each, and claim no more of an accelerator's memory than they use."""
    if cpu:
        jax.config.update("jax_platforms", "cpu")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ["PJRT_NPROC"] = "1"
    threadpool_limits(1)
