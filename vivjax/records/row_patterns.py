"""Tables whose rows are not simply one sample each, under one stamp."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records.columns import words
from vivjax.records.table import Column, Table, listing

_HEAD_ROWS = 2000
_DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_SENSOR = re.compile(r"(channel|chan|ch|sensor|axis|node|tag|signal|device|station)(id|no|nr|number)?|id")


def with_joined_date(table: Table) -> Table:
    """The table with a last column of dates, if it has a column for each of year, month, day and hour."""
    numbers = {each.name.lower(): index for index, each in enumerate(table.columns) if each.kind == "number"}
    parts = {part: numbers[name] for part in _DATE_PARTS for name in (part, f"{part}s", part[:3]) if name in numbers}
    if not {*_DATE_PARTS[:4]} <= {*parts} or table.for_channels:
        return table

    def dates(start: int, stop: int) -> np.ndarray:
        values = pd.DataFrame(dict(zip(parts, table.read(list(parts.values()), start, stop), strict=True)))
        return pd.to_datetime(values, errors="coerce").to_numpy()

    def read(indices: Sequence[int], start: int, stop: int) -> list[np.ndarray]:
        own = iter(table.read([index for index in indices if index < len(table.columns)] or [0], start, stop))
        return [next(own) if index < len(table.columns) else dates(start, stop) for index in indices]

    return replace(table, columns=[*table.columns, Column(", ".join(parts), "time")], read=read)


def repeats_rows(table: Table, time: Sequence[int], channels: Sequence[int]) -> bool:
    """Whether rows that share a stamp are copies. Otherwise they are samples that are timed coarsely.

    A row for each sensor looks like either, and would pass for one channel at a multiple of the rate, so it is refused.
    """
    count = min(table.row_count, _HEAD_ROWS)
    shared = (
        np.all([each[1:] == each[:-1] for each in table.read(time, 0, count)], axis=0) if time else np.zeros(0, bool)
    )
    if not shared.any():
        return False
    for index, column in enumerate(table.columns):
        if index not in time and (column.kind == "text" or _SENSOR.fullmatch("".join(words(column.name)))):
            labels = table.read([index], 0, count)[0].astype(str)
            names = list(dict.fromkeys(labels))
            if shared.mean() > 0.4 and (labels[1:] != labels[:-1])[shared].all() and len(names) <= count / 4:
                raise InputError(
                    f"it has a row for each {column.name!r} ({listing(names, 5)}) at each time. "
                    "Save it with a column for each instead, as pandas' pivot does."
                )
    values = np.array(table.read(channels, 0, count), float)
    copies = np.isclose(values[:, 1:], values[:, :-1], rtol=0, atol=0, equal_nan=True).all(axis=0)
    return bool(copies[shared].mean() > 0.9 and not copies[~shared].mean() > 0.5) if not shared.all() else False
