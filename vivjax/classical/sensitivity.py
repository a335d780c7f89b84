"""How much a window's modes depend on the settings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from vivjax.classical.api import DEFAULTS, identify
from vivjax.classical.results import MOST_BLOCK_ROWS, MOST_ORDER, Result, Settings
from vivjax.modal.metrics import ModeSet, mac, matches
from vivjax.modal.rotor import Rotor

COLUMNS = {"setting": str, "value": float, "mode": "Int64", "frequency_hz": float, "damping_ratio": float, "mac": float}


class Sweep(NamedTuple):
    """`table` has a row for each mode of each run. `mode` numbers those of `result` from 1, and is empty for others."""

    result: Result  # At the settings given.
    runs: tuple[tuple[str, float], ...]  # The setting that each run changed, and its value.
    table: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """For each mode of `result`: the share of runs that found it, and the range of what they found."""
        modes, hits = self.result.modes, self.table.groupby("mode")
        own = pd.DataFrame({"frequency_hz": modes.frequency, "damping_ratio": modes.damping_ratio})
        own.index = pd.RangeIndex(1, len(own) + 1, name="mode")
        return own.assign(
            found=hits.size().reindex(own.index, fill_value=0) / len(self.runs),
            lowest_hz=hits.frequency_hz.min(),
            highest_hz=hits.frequency_hz.max(),
            least_damping=hits.damping_ratio.min(),
            most_damping=hits.damping_ratio.max(),
            least_mac=hits.mac.min(),
        ).reset_index()


def sweep(
    samples: Float[np.ndarray, "time channel"],
    fs: float,
    method: str = "ssi-cov",
    *,
    band_hz: tuple[float, float] | None = None,
    rotor: Rotor | None = None,
    settings: Settings = DEFAULTS,
    values: Mapping[str, Sequence[Any]] | None = None,
) -> Sweep:
    """`identify`, then again with one setting changed at a time: to `values`, or else to about half and double."""
    run = partial(identify, samples, fs, method, band_hz=band_hz, rotor=rotor)
    result = run(settings=settings)
    runs = tuple((name, value) for name, each in (values or _round(settings, result)).items() for value in each)
    rows = [
        (name, value, *row)
        for name, value in runs
        for row in _matched(result.modes, run(settings=replace(settings, **{name: value})).modes)
    ]
    return Sweep(result, runs, pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS))


def _round(settings: Settings, result: Result) -> dict[str, Sequence[Any]]:
    """Values round those that were used."""

    def scaled(name: str, *factors: float) -> dict[str, Sequence[Any]]:
        return {name: [min(getattr(settings, name) * factor, 1.0) for factor in factors]}

    if not result.stages:
        return scaled("smoothing", 0.5, 0.7, 1.4, 2) | scaled("chance", 0.1, 2)
    rows, order = max(each.block_rows for each in result.stages), max(each.max_order for each in result.stages)
    counts: dict[str, Sequence[Any]] = {
        "block_rows": sorted({min(max(round(rows * each), 3), MOST_BLOCK_ROWS) for each in (0.5, 0.75, 1.5, 2)}),
        "max_order": sorted({min(round(order * each), MOST_ORDER) for each in (1.5, 2)}),
    }
    thresholds = scaled("frequency_tolerance", 0.5, 2) | scaled("damping_tolerance", 0.5) | scaled("least_mac", 1.15)
    return counts | thresholds | scaled("least_share", 0.5, 2) | scaled("chance", 0.1)


def _matched(reference: ModeSet, found: ModeSet) -> list[tuple[int | None, float, float, float]]:
    """Each found mode's number in the reference, its frequency and damping, and its MAC with that mode."""
    pairs, alike = {i: j for j, i in matches(reference, found)}, mac(found.shapes, reference.shapes)
    return [
        (pairs[i] + 1, hz, damping, alike[i, pairs[i]]) if i in pairs else (None, hz, damping, np.nan)
        for i, (hz, damping) in enumerate(zip(found.frequency, found.damping_ratio, strict=True))
    ]
