"""Any method as a function from windows to their modes, and the ways of preprocessing that are tried on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vivjax import classical
from vivjax.classical.api import DEFAULTS
from vivjax.jobs.analysis import Analysis
from vivjax.jobs.classical import arguments_of
from vivjax.jobs.prepare import Pending, prepare
from vivjax.jobs.tables import Rows
from vivjax.modal.metrics import ModeSet
from vivjax.records import decimate

BATCH = 16
Method = Callable[[Sequence[Pending]], list[ModeSet]]


@dataclass(frozen=True)
class Identify:
    """The modes, in Hz, that `vivjax identify` would write for windows whose status is ok."""

    analysis: Analysis

    def __call__(self, windows: Sequence[Pending]) -> list[ModeSet]:
        batches = (self.analysis(windows[first : first + BATCH]) for first in range(0, len(windows), BATCH))
        rows = (each for batch in batches for each, _ in batch)
        return [_mode_set(each, pending) for each, pending in zip(rows, windows, strict=True)]


def _mode_set(rows: Rows, pending: Pending) -> ModeSet:
    names = [channel.name for channel in pending.window.channels]
    shapes = [[row[f"shape_re_{name}"] + 1j * row[f"shape_im_{name}"] for name in names] for row in rows.modes]
    frequency, damping = (np.array([row[key] for row in rows.modes]) for key in ("frequency_hz", "damping_ratio"))
    return ModeSet(frequency, damping, np.reshape(shapes, (len(shapes), len(names))))


@dataclass(frozen=True)
class Ssi:
    """SSI of the raw samples, at any settings."""

    method: str = "ssi-cov"
    settings: classical.Settings = DEFAULTS

    def __call__(self, windows: Sequence[Pending]) -> list[ModeSet]:
        given = (arguments_of(each, prepare([each], None)[0]) for each in windows)
        return [classical.identify(method=self.method, settings=self.settings, **each).modes for each in given]


def frequencies(found: Sequence[ModeSet]) -> list[np.ndarray]:
    return [each.frequency for each in found]


def part_of(modes: ModeSet, chosen: np.ndarray) -> ModeSet:
    return ModeSet(*(field[chosen] for field in modes))


def preprocessed(windows: Sequence[Pending]) -> Iterator[tuple[str, list[Pending]]]:
    """The same windows in other forms, none of which moves a pole. A form that would change nothing is left out."""
    yield "differenced", [_differenced(each) for each in windows]
    if _decimated(windows[0]).window.fs < windows[0].window.fs:
        yield "filtered and decimated", [_decimated(each) for each in windows]
    if any(each.window.rpm is not None or each.seek_rotor for each in windows):
        blind = [each._replace(window=replace(each.window, rpm=None), seek_rotor=False) for each in windows]
        yield "rotor ignored", blind


def _differenced(pending: Pending) -> Pending:
    samples = pending.window.samples
    assert samples is not None
    return pending._replace(window=replace(pending.window, samples=np.diff(samples, axis=0, prepend=samples[:1])))


def _decimated(pending: Pending) -> Pending:
    window = pending.window
    assert window.samples is not None
    samples, fs = decimate(window.samples, window.fs, pending.band_hz[1])
    rpm = None if window.rpm is None else window.rpm[:: round(window.fs / fs)]
    return pending._replace(window=replace(window, samples=samples, fs=fs, rpm=rpm))
