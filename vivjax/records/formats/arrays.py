"""Arrays and DataFrames, and the files that hold named arrays: NPY, NPZ and MAT."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records.columns import is_operating, is_time_name, words
from vivjax.records.table import Column, Table, default_names, in_memory, kind_of, listing

_MOST_USUAL_CHANNELS = 400
_RATE_NAMES = {"fs", "fshz", "sr", "samplerate", "sampleratehz", "samplingrate", "samplingfrequency", "samplingfreq"}
_STEP_NAMES = {"dt", "dts", "timestep"}
_LABEL_NAMES = {"channels", "channelnames", "names", "columns", "labels"}


def from_array(array: np.ndarray) -> Table:
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(float), np.nan)
    return _table(_split(np.asarray(array)))


def from_frame(frame: pd.DataFrame) -> Table:
    numbered = list(frame.columns) == list(range(frame.shape[1]))
    labels = default_names(frame.shape[1]) if numbered else [str(label) for label in frame.columns]
    series = [(label, frame.iloc[:, position]) for position, label in enumerate(labels)]
    index = frame.index.to_frame(index=False)
    series += [(str(name or ""), index.iloc[:, level]) for level, name in enumerate(frame.index.names)]
    table = _table([(label, _to_numpy(values)) for label, values in series])
    columns = [
        replace(column, unit="UTC") if isinstance(values.dtype, pd.DatetimeTZDtype) else column
        for column, (_, values) in zip(table.columns, series, strict=True)
    ]
    return replace(table, columns=columns)


def _to_numpy(series: pd.Series) -> np.ndarray:
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        return series.dt.tz_convert(None).to_numpy()
    if series.dtype.kind in "iuf":
        return series.to_numpy(float, na_value=np.nan)
    if series.dtype.kind == "O":
        numbers = pd.to_numeric(series, errors="coerce")
        if numbers.count() > series.count() / 2:
            return numbers.to_numpy(float, na_value=np.nan)
    return series.to_numpy()


def read_npy(path: Path, variable: str | None) -> Table:
    def mapped() -> Table:
        return from_array(np.load(path, mmap_mode="r", allow_pickle=False))

    # Mapping anew for each read lets go of the file and of the pages already read.
    return replace(mapped(), read=lambda indices, start, stop: mapped().read(indices, start, stop))


def read_npz(path: Path, variable: str | None) -> Table:
    variables = {}
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        for name in archive.files:
            try:
                variables[name] = np.squeeze(archive[name])
            except ValueError as error:
                raise InputError(f"{name!r} cannot be loaded ({error}). Save plain arrays, not objects.") from error
    return _from_variables(variables, variable)


def read_mat(path: Path, variable: str | None) -> Table:
    from scipy.io import loadmat

    try:
        contents = loadmat(path, simplify_cells=True)
    except NotImplementedError as error:
        raise InputError("MAT v7.3 files are not read. Save it in MATLAB with save(..., '-v7').") from error
    return _from_variables(dict(_flatten(contents)), variable)


def _flatten(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray | int | float) and not name.startswith("__"):
            yield prefix + name, np.asarray(value)


def _from_variables(variables: dict[str, np.ndarray], variable: str | None) -> Table:
    """The record among named arrays, with the time and operating vectors of its length."""
    chosen = _choose(variables, variable)
    if variables[chosen[0]].ndim == 1 and not variables[chosen[0]].dtype.names:
        series = [(_leaf(name), variables[name]) for name in chosen]
    else:
        times = [len(array) for name, array in variables.items() if array.ndim == 1 and is_time_name(_leaf(name))]
        array = variables[chosen[0]]
        series = _split(array.T if len(array) not in times and array.shape[-1] in times else array)
        labels = _setting(variables, _LABEL_NAMES, chosen[0])
        if labels is not None and labels.dtype.kind in "UO" and labels.shape == (len(series),):
            series = [(str(label), values) for label, (_, values) in zip(labels, series, strict=True)]
    count = len(series[0][1])
    beside = [name for name in _near(variables, chosen[0]) if name not in chosen and variables[name].shape == (count,)]
    series += [(_leaf(name), variables[name]) for name in beside if _is_companion(name)]
    others = tuple(name for name in beside if not _is_companion(name))
    return replace(_table(series), fs=_stated_rate(variables, chosen[0]), left_out=others)


def _choose(variables: dict[str, np.ndarray], variable: str | None) -> list[str]:
    """One matrix, or vectors of one length that are a channel each."""
    lengths = {
        name: max(array.shape)
        for name, array in variables.items()
        if array.ndim and array.size and (array.dtype.kind in "iuf" or array.dtype.names)
    }
    if variable in lengths:
        return [variable]
    found = [name for name in lengths if not _is_companion(name)]
    if variable is None and found:
        times = {lengths[name] for name in lengths if is_time_name(_leaf(name))}
        found = [name for name in found if times & set(variables[name].shape)] or found
        longest = max(lengths[name] for name in found)
        found = [name for name in found if lengths[name] > longest / 10]
        if len(found) == 1 or all(variables[name].shape == (longest,) for name in found):
            return found
    options = listing([f"{name} ({' x '.join(map(str, variables[name].shape))})" for name in found])
    if not found:
        raise InputError("it holds no array of vibration. Save the record as real numbers [time, channel].")
    cause = "several arrays may be the record" if variable is None else f"it has no array {variable!r}"
    raise InputError(f"{cause}. Choose with --variable from: {options}.")


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]


def _near(variables: Mapping[str, np.ndarray], chosen: str) -> list[str]:
    """The variables in the struct of `chosen` or outside it, innermost first: another struct is another record."""
    names = [name for name in variables if chosen.startswith(name.removesuffix(_leaf(name)))]
    return sorted(names, key=lambda name: -name.count("."))


def _is_companion(name: str) -> bool:
    return is_time_name(_leaf(name)) or is_operating(Column(_leaf(name)))


def _setting(variables: Mapping[str, np.ndarray], names: set[str], chosen: str) -> np.ndarray | None:
    return next((variables[name] for name in _near(variables, chosen) if "".join(words(_leaf(name))) in names), None)


def _stated_rate(variables: Mapping[str, np.ndarray], chosen: str) -> float | None:
    for names, power in ((_RATE_NAMES, 1), (_STEP_NAMES, -1)):
        value = _setting(variables, names, chosen)
        if value is not None and value.ndim == 0 and value.dtype.kind in "iuf" and value > 0:
            return float(value) ** power
    return None


def _split(array: np.ndarray) -> list[tuple[str, np.ndarray]]:
    if array.dtype.names and array.ndim == 1:
        return [(name, array[name]) for name in array.dtype.names]
    if array.ndim not in (1, 2) or array.dtype.kind not in "iuf" or not array.size:
        raise InputError(f"the array is {array.dtype} of shape {array.shape}. Give real numbers [time, channel].")
    array = array.reshape(len(array), -1)
    plainly_transposed = array.shape[1] > max(_MOST_USUAL_CHANNELS, 4 * len(array))
    channels = array if plainly_transposed else array.T
    return list(zip(default_names(len(channels)), channels, strict=True))


def _table(series: Sequence[tuple[str, np.ndarray]]) -> Table:
    columns = [Column.labelled(label, kind_of(values.dtype)) for label, values in series]
    return in_memory(columns, [values for _, values in series])
