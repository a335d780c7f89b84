"""Training examples for the estimator, from the simulators or from the user's own records.

A corpus is a dict of groups. The examples of one group share a number of channels, so that they stack.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from vivjax.jobs import simulated
from vivjax.jobs.cleaners import load_cleaner
from vivjax.jobs.prepare import Pending, Prepared, prepare
from vivjax.modal.cleaner import Cleaner
from vivjax.modal.decoder import Modes
from vivjax.modal.estimator import Inputs
from vivjax.modal.identification import Identified, find_modes
from vivjax.modal.losses import Refined
from vivjax.modal.propose import Model
from vivjax.modal.spectrum import Cells
from vivjax.simulate import Simulation

MOST_MODES = 24
SIMULATED_CELLS = 512


class Example(NamedTuple):
    inputs: Inputs
    refined: Refined | None


def pending_of(simulation: Simulation, source: str = "") -> Pending:
    # General structures have up to a node a channel; padding all to that lets them stack.
    nodes = len(simulation.channels) if simulation.rpm is None else 0
    window = simulated.window_of(simulation, source)
    return Pending(
        window, simulation.band_hz, simulation.quantity, simulation.blades or 3, seek_rotor=False, nodes=nodes
    )


def cleaner_of(data: dict[str, Any]) -> Cleaner | None:
    return None if data["cleaner"] == "none" else load_cleaner(data["cleaner"])


def simulated_corpus(
    data: dict[str, Any], teacher: Model | None, refine: bool, progress_bar: bool = True
) -> dict[str, Example]:
    """`data["windows"]` examples of each simulated group."""
    return simulated.in_groups(partial(_simulated_chunk, data, teacher, refine), data, data["windows"], progress_bar)


def _simulated_chunk(
    data: dict[str, Any], teacher: Model | None, refine: bool, group: str, indices: range
) -> list[Example]:
    drawn = (simulated.draw(data, group, simulated.TRAIN, index) for index in indices)
    windows = prepare([pending_of(each) for each in drawn], cleaner_of(data))
    return list(examples(windows, teacher, refine, SIMULATED_CELLS))


def examples(windows: Iterable[Prepared], teacher: Model | None, refine: bool, cells: int = 0) -> Iterator[Example]:
    """Windows as examples of `cells` cells (0: as they are), with their refined fits if `refine`."""
    windows = iter(windows)
    while chunk := list(islice(windows, simulated.CHUNK)):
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
    return inputs._replace(cells=cells, comb=inputs.comb[index] * real[:, None], log_gain=inputs.log_gain[index])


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
