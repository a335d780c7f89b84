"""Users' records of a riser, as runs with one set of channels that fall into lines along the span."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.jobs.listing import list_records
from vivjax.records import Channel, Record, Site, load_site, open_record
from vivjax.records.columns import words
from vivjax.records.table import listing
from vivjax.records.units import quantity_of, si_factor

Source: TypeAlias = str | os.PathLike[str] | Record | np.ndarray | pd.DataFrame
SiteSource: TypeAlias = Site | str | os.PathLike[str] | None

MOST_SENSORS, MOST_LINES, MOST_VALUES = 200, 6, 5 * 10**7  # In a line; in a record; in all runs together.
RATE_TOLERANCE = 2e-3
DIRECTIONS = {"y": "cross-flow", "x": "in-line", "z": "axial"}
_NUMBER = re.compile(r"(?:(?<![^\W_])-)?\d+(?:\.\d+)?")
DIRECTION_WORDS = ("x", "y", "z", "cf", "il")


class Line(NamedTuple):
    """Sensors of one direction and quantity, in order along the span. Each line has its own models."""

    label: str
    columns: list[int]
    positions: list[float]


@dataclass(frozen=True)
class Layout:
    """What a model knows of the records that it learnt from."""

    channels: tuple[Channel, ...]  # In the first record's order.
    factors: tuple[float, ...]  # From that record's numbers to SI.
    fs: float
    lines: tuple[Line, ...]
    stated: tuple[Channel, ...]  # What a site file said of them.

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    @property
    def placed(self) -> bool:
        """Whether positions are in metres. If not, they number the sensors of a line from 1."""
        return self.channels[0].place_m is not None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Layout":
        channels, stated = (tuple(Channel(**each) for each in values[key]) for key in ("channels", "stated"))
        return cls(
            channels, tuple(values["factors"]), values["fs"], tuple(Line(*each) for each in values["lines"]), stated
        )


class Measured(NamedTuple):
    """One run."""

    record: Record
    samples: np.ndarray  # [time, channel] in SI, in the layout's order.
    columns: np.ndarray  # For each channel in the record's own order, its place in the layout.

    @property
    def names(self) -> list[str]:
        return [self.record.channels[index].name for index in np.argsort(self.record.positions)]

    @property
    def factors(self) -> np.ndarray:
        return self.record.factors[np.argsort(self.record.positions)]

    def as_in_record(self, values: np.ndarray) -> np.ndarray:
        """From SI and the layout's order, to the record's units and order."""
        return values[..., self.columns] / self.factors


def as_list(records: Source | Sequence[Source] | None) -> list[Any]:
    if isinstance(records, str | os.PathLike | Record | pd.DataFrame) or getattr(records, "ndim", 3) != 3:
        return [records]
    return [] if records is None else list(records)


def read_runs(
    records: Source | Sequence[Source],
    site: SiteSource = None,
    fs: float | None = None,
    variable: str | None = None,
    layout: Layout | None = None,
) -> tuple[Layout, list[Measured]]:
    """Read whole records. They must have the `layout` of a model, or else that of the first."""
    listed = list_records(as_list(records), [site])[0]
    if not listed:
        raise InputError("No record was given. Name at least one file.")
    if site is None and layout is not None:
        site = Site(channels=layout.stated)
    site = site if isinstance(site, Site) else Site() if site is None else load_site(site)
    opened = [
        each
        if isinstance(each, Record)
        else open_record(each, site=site, fs=fs, variable=variable, require_rotor=False)
        for each in listed
    ]
    if (size := sum(each.sample_count * len(each.channels) for each in opened)) > MOST_VALUES:
        raise InputError(
            f"{opened[0].source}: with its gaps and any other runs it holds {size:,} samples, and the limit is "
            f"{MOST_VALUES:,}. Give a part of it: a few thousand cycles are plenty."
        )
    if len(opened) > 1:  # Arrays have no names of their own.
        sources = [each.source for each in opened]
        opened = [
            each if sources.count(each.source) == 1 else replace(each, source=f"{each.source} {index}")
            for index, each in enumerate(opened)
        ]
    other = opened[0].source if layout is None else "the model"
    layout = layout or _layout(opened[0], site.channels)
    return layout, [_matched(record, layout, other) for record in opened]


def source_of(runs: Sequence[Measured]) -> str:
    return runs[0].record.source + (f" and {len(runs) - 1} more" if len(runs) > 1 else "")


def _layout(record: Record, stated: tuple[Channel, ...]) -> Layout:
    order = np.argsort(record.positions)
    channels = [record.channels[index] for index in order]
    unplaced = [channel.name for channel in channels if channel.place_m is None]
    if 0 < len(unplaced) < len(channels):
        raise InputError(f"{record.source}: the site gives no position_m for {listing(unplaced)}. Give each its own.")
    groups: dict[str, list[int]] = {}
    for column, label in enumerate(_labels(channels)):
        groups.setdefault(label, []).append(column)
    if len(groups) > MOST_LINES or max(map(len, groups.values())) > MOST_SENSORS:
        raise InputError(
            f"{record.source}: it has {len(channels)} channels in {len(groups)} directions or quantities. "
            f"The limits are {MOST_LINES} of those, and {MOST_SENSORS} sensors in each. Name them in a site file."
        )
    lines = tuple(_line(label, columns, channels) for label, columns in groups.items())
    return Layout(tuple(channels), tuple(record.factors[order].tolist()), record.fs, lines, stated)


def _labels(channels: Sequence[Channel]) -> list[str]:
    """Each channel's line: by the site's directions, or else by its name; and by its quantity."""
    labels = [
        DIRECTIONS.get(each.direction or "", "" if each.heading_deg is None else f"{each.heading_deg:g} degrees")
        for each in channels
    ]
    one_at_each_place = channels[0].place_m is not None and len({each.place_m for each in channels}) == len(channels)
    if not (any(labels) or one_at_each_place):
        labels = _named_lines([each.name for each in channels])
    quantities = [quantity_of(each.unit) or "" for each in channels]
    if len(set(quantities) - {""}) > 1:
        labels = [f"{label} {quantity}".strip() for label, quantity in zip(labels, quantities, strict=True)]
    return [label or ("other" if any(labels) else "all") for label in labels]


def _named_lines(names: Sequence[str]) -> list[str]:
    """By names that differ only in a number (CF1, CF2, IL1, IL2), or else by a word for a direction (top_x, top_y)."""
    stems = [_NUMBER.sub("", name).strip(" _-.").upper() for name in names]
    labels = [
        stem if stems.count(stem) > 1 else " ".join(word.upper() for word in words(name) if word in DIRECTION_WORDS)
        for stem, name in zip(stems, names, strict=True)
    ]
    return labels if 1 < len(set(labels)) <= MOST_LINES else [""] * len(names)


def _line(label: str, columns: list[int], channels: Sequence[Channel]) -> Line:
    places = [channels[column].place_m for column in columns]
    if None not in places:
        ordered = sorted(zip(places, columns, strict=True))
        return Line(label, [column for _, column in ordered], [place or 0.0 for place, _ in ordered])
    numbers = [float(each) for column in columns for each in _NUMBER.findall(channels[column].name)]
    if len(set(numbers)) == len(numbers) == len(columns) and np.ptp(numbers) < 3 * len(columns):  # No serial numbers.
        columns = [column for _, column in sorted(zip(numbers, columns, strict=True))]
    return Line(label, columns, [1.0 + index for index in range(len(columns))])


def name_key(name: object) -> str:
    return re.sub(r"[\s_]", "", str(name).casefold())


def _matched(record: Record, layout: Layout, other: str) -> Measured:
    if not math.isclose(record.fs, layout.fs, rel_tol=RATE_TOLERANCE):
        raise InputError(
            f"{record.source}: it is sampled at {record.fs:.6g} Hz, and {other} at {layout.fs:.6g} Hz. "
            "Resample it, or train on it alone."
        )
    order = np.argsort(record.positions)
    own, wanted = [record.channels[index].name for index in order], layout.names
    if set(own) != set(wanted):
        own, wanted = (list(map(name_key, names)) for names in (own, wanted))
    if sorted(own) != sorted(wanted) or len(set(own)) < len(own):
        odd = [name for name in own if name not in wanted] + [name for name in wanted if name not in own]
        raise InputError(
            f"{record.source}: its {len(own)} channels are not the {len(wanted)} of {other} "
            f"(only one of them has {listing(odd)}). Give records of the same sensors, or train on this one alone."
        )
    columns = np.array([wanted.index(name) for name in own])
    for index, column in zip(order, columns, strict=True):
        _check_same(record.source, record.channels[index], layout.channels[column], other)
    return Measured(record, record.read()[:, order[np.argsort(columns)]], columns)


def _check_same(source: str, own: Channel, wanted: Channel, other: str) -> None:
    if (not own.unit or not wanted.unit) and si_factor(own.unit) != si_factor(wanted.unit):
        raise InputError(
            f"{source}: the unit of {own.name!r} is {own.unit or 'not stated'}, and in {other} "
            f"{wanted.unit or 'not stated'}. State both, in the header or a site file, or neither."
        )
    for name, pair in {
        "quantity": (quantity_of(own.unit), quantity_of(wanted.unit)),
        "position": (own.place_m, wanted.place_m),
        "direction": (own.direction, wanted.direction),
    }.items():
        if None not in pair and pair[0] != pair[1]:
            raise InputError(
                f"{source}: the {name} of {own.name!r} is {pair[0]}, and in {other} {pair[1]}. "
                "Give records of the same sensors, or train on this one alone."
            )


def seen_before(training: Sequence[np.ndarray], test: Sequence[np.ndarray], history: int) -> list[str]:
    """A warning if the test runs repeat more of the training runs than a history each."""

    def stretches(runs: Sequence[np.ndarray]) -> np.ndarray:
        rows = pd.util.hash_pandas_object(pd.DataFrame(np.concatenate(runs)), index=False).to_numpy()
        rows = rows[np.r_[True, rows[1:] != rows[:-1]]]
        return pd.util.hash_pandas_object(
            pd.DataFrame({lag: np.roll(rows, lag) for lag in range(8)}), index=False
        ).to_numpy()

    count = np.isin(stretches(test), stretches(training)).sum()
    return [f"NOT A FAIR TEST: about {count:,} of its rows were also trained on."] * int(count > history * len(test))


def check_whole(name: str, value: Any, most: int, least: int = 1) -> None:
    """None passes, as it asks for the default."""
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"Cannot use {name} = {value!r}. Give a whole number from {least} to {most:,}.")
