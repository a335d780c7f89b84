"""Find the record among a file's named arrays, with its time, rate, names and units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records import limits
from vivjax.records.formats.settings import (
    LABELS,
    SETTING,
    UNITS,
    Variable,
    near,
    rate_of,
    rates,
    setting,
    start_of,
    texts,
)
from vivjax.records.formats.waveforms import Piece, Waveform, aligned
from vivjax.records.table import Column, Kind, Table, Undecided, chosen_names, default_names, kind_of, listing

_MOST_USUAL_CHANNELS = 400
_BLOCK_VALUES = 1 << 23


@dataclass(frozen=True)
class _Series:
    """One column: a vector, a field of one, or a line of a matrix along `axis`."""

    column: Column
    variable: Variable
    part: int | str | None = None
    axis: int = 0


def from_variables(variables: Sequence[Variable], variable: str | None, whole: bool = False) -> Table:
    """The record, with the time and operating vectors of its length."""
    context = [each for each in variables if each.is_time or SETTING.fullmatch(each.key)]
    chosen = _choose(variables, context, variable)
    lines = [_lines(each, context, len(chosen) > 1) for each in chosen]
    if len({line.column.name for each in lines for line in each}) < sum(map(len, lines)) and len(chosen) > 1:
        lines = [[_renamed(line, line.variable.group + line.column.name) for line in each] for each in lines]
    series = [line for each in lines for line in each]
    left_out = [
        each.name for each in variables if each not in chosen and max(each.shape, default=0) == _count(series[0])
    ]
    timings = [(rate_of(context, each), start_of(context, each)) for each in chosen]
    if len({(_count(line), *timing) for each, timing in zip(lines, timings, strict=True) for line in each}) > 1:
        timed = _timed_companions(variables, context, chosen[0], _count(series[0]))
        lines += [_lines(each, context, True) for each in timed if each not in chosen]
        timings += [(rate_of(context, each), start_of(context, each)) for each in timed if each not in chosen]
        return _as_waveforms(lines, timings, [name for name in left_out if name not in [each.name for each in timed]])
    beside = [each for each in near(variables, chosen[0]) if each.name in left_out and len(each.shape) == 1]
    beside = [each for each in beside if each.is_companion or (whole and len(chosen[0].shape) == 1 and not variable)]
    _check_times(context, chosen)
    series += [line for each in beside for line in _lines(each, context, True)]
    left_out = [name for name in left_out if name not in [each.name for each in beside]]
    columns = [line.column for line in series]
    table = Table(columns, _count(series[0]), partial(_read, series), *timings[0], tuple(left_out))
    return replace(table, rival_rates=stated) if len(stated := rates(context, chosen[0])) > 1 else table


def _choose(variables: Sequence[Variable], context: Sequence[Variable], variable: str | None) -> list[Variable]:
    """One matrix, or vectors that are a channel each."""
    arrays = [each for each in variables if each.shape and all(each.shape) and _is_numeric(each.dtype)]
    found = [each for each in arrays if not each.is_companion and len(each.shape) <= 2]
    if variable is not None:
        names = chosen_names([each.name for each in arrays], variable)
        named = [each for name in names for each in arrays if each.name == name]
        named = [each for each in named if not each.is_time] or named
        if len(named) > 1 and not all(each.name in variable or each.leaf in variable for each in named):
            named = _longest([each for each in named if each in found] or named)  # A group or a pattern
        if named:
            return named
    found = found or [each for each in arrays if not each.is_time and len(each.shape) == 1]  # As in a SCADA file
    if not found:
        raise InputError(
            "it holds no array of vibration. Save the record as a plain matrix [time, channel] of numbers."
        )
    if variable is None:
        times = {each.shape[0] for each in variables if each.is_time}
        found = _longest([each for each in found if times & set(each.shape)] or found)
        plain = all(len(each.shape) == 1 and not each.dtype.names for each in found)
        durations = [each.shape[0] / (rate_of(context, each) or np.nan) for each in found]
        alike = len({each.shape for each in found}) == 1 or np.min(durations) > 0.9 * np.max(durations)
        # Groups that repeat their names may as well be runs as sensors.
        if len(found) == 1 or (plain and alike and len({each.leaf for each in found}) == len(found)):
            return found
    options = listing([f"{each.name} ({' x '.join(map(str, each.shape))})" for each in found], 40)
    if variable is None:
        raise Undecided(
            f"several arrays may be the record. Choose one, or several as A,B, with --variable from: {options}."
        )
    raise InputError(f"it has no array {variable!r}. Choose with --variable from: {options}.")


def _longest(arrays: list[Variable]) -> list[Variable]:
    longest = max(max(each.shape) for each in arrays)
    return [each for each in arrays if max(each.shape) > longest / 10]


def _is_numeric(dtype: np.dtype) -> bool:
    return dtype.kind in "iuf" or bool(dtype.names and any(dtype[name].kind in "iuf" for name in dtype.names))


def _lines(array: Variable, variables: Sequence[Variable], named: bool) -> list[_Series]:
    """The columns of an array. Those of a matrix with no labels are numbered, after its name if `named`."""
    if len(array.shape) not in (1, 2) or (array.dtype.names and len(array.shape) > 1):
        raise InputError(f"the array is {array.dtype} of shape {array.shape}. Give real numbers [time, channel].")
    if array.dtype.names:
        fields = [name for name in array.dtype.names if not array.dtype[name].shape]
        return [_Series(Column.labelled(name, kind_of(array.dtype[name])), array, name) for name in fields]
    stated = setting(variables, array, UNITS, inherited=not array.is_companion)
    if len(array.shape) == 1:
        kind: Kind = kind_of(array.dtype)
        unit = "UTC" if array.attributes.get("is_utc") else texts(stated, 1)[0]
        return [_Series(Column.labelled(array.leaf, kind, unit), array)]
    rows, columns = array.shape
    times = {each.shape[0] for each in near(variables, array) if each.is_time}
    is_wide = columns > max(_MOST_USUAL_CHANNELS, 4 * rows)
    axis = int(columns in times if (rows in times) != (columns in times) else is_wide)
    count = array.shape[1 - axis]
    limits.check_shape(array.shape[axis], count)
    numbered = [f"{array.leaf}_{number + 1}" for number in range(count)] if named else default_names(count)
    labels = setting(variables, array, LABELS, (count,))
    names = numbered if labels is None or labels.dtype.kind not in "USO" else texts(labels, count)
    return [
        _Series(Column.labelled(name or "", "number", unit), array, part, axis)
        for part, (name, unit) in enumerate(zip(names, texts(stated, count), strict=True))
    ]


def _renamed(line: _Series, name: str) -> _Series:
    name = name if line.variable.group or line.part is None else f"{line.variable.leaf}_{name}"
    return replace(line, column=replace(line.column, name=name, label=name))


def _count(line: _Series) -> int:
    return line.variable.shape[line.axis]


def _read(series: Sequence[_Series], indices: Sequence[int], start: int, stop: int) -> list[np.ndarray]:
    """Each array is read once, in blocks, so that one column of a huge matrix does not bring in all the others."""
    parts: dict[int, list[np.ndarray]] = {index: [] for index in indices}
    by_array: dict[Variable, dict[int, _Series]] = {}
    for index in parts:
        by_array.setdefault(series[index].variable, {})[index] = series[index]
    for array, lines in by_array.items():
        axis = next(iter(lines.values())).axis
        across = [line.part for line in lines.values() if isinstance(line.part, int)]
        size = _BLOCK_VALUES // (array.shape[1 - axis] if across else len(array.dtype.names or "x"))
        for first in range(start, max(stop, start + 1), size):
            rows = slice(first, min(first + size, stop))
            slices = (rows, slice(min(across), max(across) + 1)) if across else (rows,)
            block = array.take(slices[::-1] if axis else slices)
            block = np.array(block if axis else block.T, order="C")
            for index, line in lines.items():
                part = line.part - min(across) if isinstance(line.part, int) else line.part
                parts[index].append(block if part is None else block[part])
    return [parts[index][0] if len(parts[index]) == 1 else np.concatenate(parts[index]) for index in indices]


def _timed_companions(
    variables: Sequence[Variable], context: Sequence[Variable], array: Variable, count: int
) -> list[Variable]:
    """The operating vectors, such as the rotor speed, whose stated timing makes them last as long as `array`."""
    duration_s = count / (rate_of(context, array) or np.nan)
    return [
        each
        for each in near(variables, array)
        if len(each.shape) == 1 and each.dtype.kind in "iuf" and each.is_companion and not each.is_time
        if 0.9 < each.shape[0] / (rate_of(context, each) or np.nan) / duration_s < 1.1
        if isinstance(start_of(context, each), pd.Timestamp) == isinstance(start_of(context, array), pd.Timestamp)
    ]


def _as_waveforms(lines: list[list[_Series]], timings: list[tuple[Any, Any]], left_out: list[str]) -> Table:
    dates = [start for _, start in timings if isinstance(start, pd.Timestamp)]
    if not all(fs for fs, _ in timings) or 0 < len(dates) < len(timings):
        names = listing([f"{each[0].variable.name} ({_count(each[0])})" for each in lines])
        raise Undecided(
            f"its arrays differ in length, and not all state their timing. Choose with --variable from: {names}."
        )
    waveforms = [
        Waveform(line.column, [Piece(_seconds(start, dates), fs, _count(line), partial(_read_one, line))])
        for each, (fs, start) in zip(lines, timings, strict=True)
        for line in each
    ]
    return aligned(waveforms, min(dates, default=None), left_out)


def _seconds(start: pd.Timestamp | float | None, dates: list[pd.Timestamp]) -> float:
    return float((start - min(dates)) / pd.Timedelta(seconds=1) if dates else start or 0.0)


def _read_one(line: _Series, start: int, stop: int) -> np.ndarray:
    return _read([line], [0], start, stop)[0]


def _check_times(variables: Sequence[Variable], chosen: Sequence[Variable]) -> None:
    """Arrays in different groups may each have a time vector, and only the first one's is read."""
    times = dict.fromkeys(next((each for each in near(variables, array) if each.is_time), None) for array in chosen)
    heads = [each.take((slice(0, 100),)) for each in times if each is not None]
    if not all(np.array_equal(head, heads[0]) for head in heads):
        names = listing([each.name for each in chosen])
        raise Undecided(f"its arrays have different time vectors. Choose with --variable from: {names}.")
