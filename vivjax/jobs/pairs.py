"""Pairs for the harmonic cleaner: a turning record and its twin, from our simulator or from a folder of NPZ files."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import ndimage

from vivjax.errors import InputError
from vivjax.jobs import simulated
from vivjax.jobs.prepare import FEWEST_SAMPLES
from vivjax.modal import twins
from vivjax.modal.cleaner import inputs_of
from vivjax.modal.rotor import LEAST_TURNS, Rotor
from vivjax.modal.spectrum import transform
from vivjax.modal.twins import Example, Pair
from vivjax.simulate.draws import log_uniform

CELLS, CHANNELS = 512, 6  # Of a training example, so that all stack.
SILENT_DB = (-200.0, -200.0)
NOISE = (3e-4, 3e-2)  # Added to a file's records, over the rms of its liveliest channel.


class Records(NamedTuple):
    """Samples [time, channel] with the rotor's orders and without."""

    turning: np.ndarray
    twin: np.ndarray
    fs: float
    rotor: Rotor
    modes_hz: np.ndarray | None  # Known for an exact twin; None for one at standstill.


def simulated_records(data: dict[str, Any], split: int, index: int) -> Records:
    """The same draw twice, the second time with the orders silenced."""
    changes: dict[str, Any] = {"rotor_probability": 1.0, "blades": 2 if index % 10 == 8 else 3}
    if split == simulated.TRAIN and index % 10 == 9:
        # Unequal blades leave lines at every order, as a rotor of one blade does.
        changes |= {"blades": 1, "hump_db": SILENT_DB, "line_db": (0.0, 20.0)}
    groups = list(data["simulated"])
    draw = partial(simulated.draw, data, groups[index % len(groups)], split, index, **changes)
    turning, twin = draw(), draw(line_db=SILENT_DB, hump_db=SILENT_DB)
    assert turning.rpm is not None
    rotor = _rotor("A simulated tower", turning.rpm, len(turning.rpm) / turning.fs, changes["blades"])
    return Records(turning.samples, twin.samples, turning.fs, rotor, turning.frequency_hz)


def pair_files(folder: str) -> list[Path]:
    files = sorted(Path(folder).glob("*.npz"))
    if len(files) < 2:
        raise InputError(
            f"{folder}: training needs 2 or more pairs and found {len(files)}. "
            "Give --config.data.path a folder of NPZ files with rotating, standstill, rpm and fs."
        )
    return files


def read_records(path: Path, blades: int = 3) -> Records:
    """One file's `rotating` and `standstill` [time, ...], in any one unit, with its `rpm` [time] and `fs`."""
    remedy = "A pair needs finite arrays rotating and standstill of one shape [time, ...], rpm [time] and fs."
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            turning, twin, rpm = (np.asarray(archive[name], float) for name in ("rotating", "standstill", "rpm"))
            fs = float(archive["fs"])
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot read the pair ({error}). {remedy}") from error
    aligned = turning.shape == twin.shape and rpm.shape == turning.shape[:1] and rpm.size >= FEWEST_SAMPLES
    if not (aligned and fs > 0 and all(np.isfinite(each).all() for each in (turning, twin, rpm, fs)) and turning.any()):
        raise InputError(f"{path}: the pair's arrays are empty, short, not finite or of unlike shapes. {remedy}")
    rotor = _rotor(str(path), rpm, len(rpm) / fs, blades)
    return Records(turning.reshape(len(rpm), -1), twin.reshape(len(rpm), -1), fs, rotor, None)


def _rotor(source: str, rpm: np.ndarray, duration_s: float, blades: int) -> Rotor:
    rotor = Rotor.from_rpm(rpm, duration_s, blades)
    if rotor is None:
        raise InputError(f"{source}: the rotor makes under {LEAST_TURNS} turns. Use longer records or a faster rotor.")
    return rotor


def blurred(rotor: Rotor, share: float, offset: float = 0.0) -> Rotor:
    """The rotor as known from its mean speed over `share` of the window, and `offset` too fast."""
    speed = rotor.speed
    known = ndimage.uniform_filter1d(speed, max(int(share * len(speed)), 1)) if share < 1 else 0 * speed + rotor.rate
    known = known * (1 + offset)
    turns = np.concatenate([[0], np.cumsum(known)]) / len(known)
    return Rotor(turns, rotor.blades, float(np.sqrt(np.mean((known - speed) ** 2))))


def pair_of(records: Records, rng: np.random.Generator, told: Rotor, channels: Any = slice(None)) -> Pair:
    """The pair on some of its channels, for a cleaner that is told of the rotor `told`."""
    turning, twin = records.turning[:, channels], records.twin[:, channels]
    if records.modes_hz is None:
        noise = log_uniform(rng, NOISE) * records.turning.std(0).max() * rng.standard_normal(turning.shape)
        # The twin is the quieter. With noise of the same size it would lose resonances that the window still shows.
        turning, twin = turning + noise, twin + noise * records.twin.std() / records.turning.std()
    spectrum, other = transform(turning, records.fs, rotor=told), transform(twin, records.fs)
    if records.modes_hz is None:
        return twins.standstill_pair(spectrum, records.rotor, other)
    return twins.exact_pair(spectrum, records.rotor, other, records.modes_hz)


def examples(
    all_records: Iterable[Records], views: int, blurred_share: float, rng: np.random.Generator
) -> Iterator[Example]:
    """`views` examples of each pair, which differ in their channels and in how well the speed is known."""
    for records in all_records:
        count = records.turning.shape[1]
        for _ in range(views):
            channels = rng.permutation(count)[: rng.choice([1, 2, 3, CHANNELS, CHANNELS, CHANNELS])]
            told = records.rotor
            if rng.random() < blurred_share:
                told = blurred(told, float(log_uniform(rng, (0.03, 4))), rng.normal(0, 0.003))
            if told.blades == 1:
                told = Rotor(told.turns, 3, told.doubt)
            yield _example(pair_of(records, rng, told, channels))


def _example(pair: Pair) -> Example:
    """Channels are repeated, which pooling does not notice. Cells are padded, or the highest are left out."""
    inputs = inputs_of(pair.spectrum)
    target = np.log((pair.reference + 1e-20) / (inputs.power + 1e-20))
    resonant = np.any([inputs.bins < 0, *(twins.round_resonance(pair, cell) for cell in pair.resonances)], axis=0)
    cell, channel = np.minimum(np.arange(CELLS), len(target) - 1), np.arange(CHANNELS) % target.shape[1]
    inputs = inputs._replace(
        power=inputs.power[cell][:, channel],
        bins=inputs.bins[cell] * (cell == np.arange(CELLS)),
        centre=inputs.centre[cell],
        comb=inputs.comb[cell],
    )
    example = Example(inputs, target[cell][:, channel], resonant[cell])
    return jax.tree.map(lambda leaf: leaf.astype(np.float32), example)
