"""Training examples for the estimator, from the simulators or from the user's own records.

A corpus is a dict of groups. The examples of one group share a number of channels, so that they stack.
"""

import multiprocessing
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from vivjax.jobs.prepare import Prepared, prepare, window_of
from vivjax.modal.decoder import Modes
from vivjax.modal.estimator import Inputs
from vivjax.modal.identification import Identified, find_modes
from vivjax.modal.losses import Refined
from vivjax.modal.propose import Model
from vivjax.modal.spectrum import Cells
from vivjax.simulate import Simulation, StructureSpec, TowerSpec, draw_structure, draw_tower

CHUNK = 50
MOST_MODES = 24
SIMULATED_CELLS = 512
TRAIN, TEST = 0, 1  # Separate streams of random numbers.


class Example(NamedTuple):
    inputs: Inputs
    refined: Refined | None


def draw(data: dict[str, Any], group: str, split: int, index: int) -> Simulation:
    """One record of a simulated group, as the config's `data` describes it."""
    values = dict(data["simulated"][group])
    kind = values.pop("kind")
    rng = np.random.default_rng([data["seed"], zlib.crc32(group.encode()), split, index])
    if kind == "structure":
        return draw_structure(rng, StructureSpec(**values))
    duration_s = data["window_s"] * data["length_spread"] ** rng.uniform(-1, 1)
    return draw_tower(rng, TowerSpec(duration_s=duration_s, **values))


def prepare_simulation(simulation: Simulation) -> Prepared:
    # General structures have up to a node a channel; padding all to that lets them stack.
    nodes = len(simulation.channels) if simulation.rpm is None else 0
    return prepare(window_of(simulation, ""), simulation.band_hz, simulation.quantity, simulation.blades or 3, nodes)


def simulated_corpus(
    data: dict[str, Any], teacher: Model | None, refine: bool, progress_bar: bool = True
) -> dict[str, Example]:
    """`data["windows"]` examples of each group, made by `data["workers"]` processes (0: one a core)."""
    starts = range(0, data["windows"], CHUNK)
    chunks = [
        (group, range(start, min(start + CHUNK, data["windows"]))) for start in starts for group in data["simulated"]
    ]
    make = partial(_simulated_chunk, data, teacher, refine)
    made: dict[str, list[Example]] = {group: [] for group in data["simulated"]}
    for (group, _), examples in zip(
        chunks,
        tqdm(_map(make, chunks, data["workers"]), "simulating", len(chunks), disable=not progress_bar),
        strict=True,
    ):
        made[group] += examples
    return {group: stack(made.pop(group)) for group in list(made)}


def _simulated_chunk(
    data: dict[str, Any], teacher: Model | None, refine: bool, chunk: tuple[str, range]
) -> list[Example]:
    group, indices = chunk
    windows = [prepare_simulation(draw(data, group, TRAIN, index)) for index in indices]
    return list(examples(windows, teacher, refine, SIMULATED_CELLS))


def _map(function: Any, items: Sequence[Any], workers: int) -> Iterator[Any]:
    if workers == 1:
        yield from map(function, items)
        return
    with ProcessPoolExecutor(workers or None, multiprocessing.get_context("spawn"), _start_worker) as pool:
        yield from pool.map(function, items)


def _start_worker() -> None:
    """Workers keep to one CPU thread each, and leave any accelerator to the training loop."""
    jax.config.update("jax_platforms", "cpu")
    os.environ["PJRT_NPROC"] = "1"
    threadpool_limits(1)


def examples(windows: Iterable[Prepared], teacher: Model | None, refine: bool, cells: int = 0) -> Iterator[Example]:
    """Windows as examples of `cells` cells (0: as they are), with their refined fits if `refine`."""
    windows = iter(windows)
    while chunk := list(islice(windows, CHUNK)):
        inputs = [_resized(each.inputs, cells or len(each.inputs.comb)) for each in chunk]
        if not refine:
            yield from (Example(each, None) for each in inputs)
            continue
        found = find_modes(teacher, [each.spectrum for each in chunk], inputs)
        yield from (Example(each, _refined(fit, each)) for each, fit in zip(inputs, found, strict=True))


def _resized(inputs: Inputs, size: int) -> Inputs:
    """Pad to `size` cells, or leave out the lowest."""
    used = int(np.count_nonzero(inputs.cells.bins))
    wanted = max(used - size, 0) + np.arange(size)
    index, real = np.minimum(wanted, used - 1), wanted < used
    cells = Cells(inputs.cells.csd[index], inputs.cells.bins[index] * real, inputs.cells.centre[index])
    return inputs._replace(cells=cells, comb=inputs.comb[index] * real[:, None])


def _refined(found: Identified, inputs: Inputs) -> Refined:
    centre, channels = inputs.cells.centre, inputs.cells.csd.shape[1]
    kept = [mode for mode in found.modes if centre[0] < mode.frequency < centre[-1]][:MOST_MODES]
    frequency, damping = np.full(MOST_MODES, centre[0]), np.full(MOST_MODES, 0.01, np.float32)
    shapes = np.ones((MOST_MODES, channels), np.complex64)
    for row, mode in enumerate(kept):
        frequency[row], damping[row], shapes[row] = (
            mode.frequency,
            mode.damping_ratio,
            mode.shape / np.linalg.norm(mode.shape),
        )
    return Refined(Modes(frequency, damping, shapes), (np.arange(MOST_MODES) < len(kept)).astype(np.float32))


def stack(examples: Sequence[Example]) -> Example:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *examples)
