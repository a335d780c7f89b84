"""Arrays and DataFrames, and the files of NumPy and MATLAB."""

import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records import limits
from vivjax.records.formats import hdf5
from vivjax.records.formats.settings import Variable
from vivjax.records.formats.variables import from_variables
from vivjax.records.table import Column, Table, default_names, in_memory, kind_of

_MAT_HEADER_BYTES, _MAT_COMPRESSED = 128, 15


def from_array(array: np.ndarray) -> Table:
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(float), np.nan)
    return _from_one(_as_matrix(np.asarray(array)))


def _as_matrix(array: np.ndarray) -> Variable:
    if not (array.dtype.names and array.ndim == 1):
        if array.ndim not in (1, 2) or array.dtype.kind not in "iuf" or not array.size:
            raise InputError(f"the array is {array.dtype} of shape {array.shape}. Give real numbers [time, channel].")
        array = array.reshape(len(array), -1)
    return Variable("", "array", array.shape, array.dtype, array.__getitem__)


def _from_one(array: Variable) -> Table:
    return from_variables([array], array.name)


def from_frame(frame: pd.DataFrame) -> Table:
    numbered = list(frame.columns) == list(range(frame.shape[1]))
    labels = default_names(frame.shape[1]) if numbered else [str(label) for label in frame.columns]
    series = [(label, frame.iloc[:, position]) for position, label in enumerate(labels)]
    index = frame.index.to_frame(index=False)
    series += [(str(name or ""), index.iloc[:, level]) for level, name in enumerate(frame.index.names)]
    arrays = [_to_numpy(values) for _, values in series]
    columns = [
        Column.labelled(label, kind_of(array.dtype), "UTC" if isinstance(values.dtype, pd.DatetimeTZDtype) else None)
        for (label, values), array in zip(series, arrays, strict=True)
    ]
    return in_memory(columns, arrays)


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
    def mapped() -> Variable:
        return _as_matrix(np.load(path, mmap_mode="r", allow_pickle=False))

    # Mapping anew for each read lets go of the file and of the pages already read.
    return _from_one(replace(mapped(), take=lambda slices: mapped().take(slices)))


def read_npz(path: Path, variable: str | None, whole: bool = False) -> Table:
    limits.check_archive(path)
    variables = []
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        for name in archive.files:
            try:
                variables.append(Variable.of("", name, archive[name]))
            except ValueError as error:
                raise InputError(f"{name!r} cannot be loaded ({error}). Save plain arrays, not objects.") from error
    return from_variables(variables, variable, whole)


def read_mat(path: Path, variable: str | None, whole: bool = False) -> Table:
    from scipy.io.matlab import loadmat, matfile_version

    version = matfile_version(path)[0]
    if version == 2:  # v7.3
        return hdf5.read(path, variable, whole)
    limits.check_unpacked(_unpacked_bytes(path) if version == 1 else path.stat().st_size, path)
    return from_variables(list(_flatten(loadmat(path, simplify_cells=True))), variable, whole)


def _unpacked_bytes(path: Path) -> int:
    """The sizes that a v5 file's variables state. A compressed one states its size in its first bytes."""
    total = 0
    with path.open("rb") as file:
        tag = struct.Struct("<II" if file.read(_MAT_HEADER_BYTES).endswith(b"IM") else ">II")
        while len(head := file.read(tag.size)) == tag.size:
            (kind, size), start = tag.unpack(head), file.tell()
            inner = zlib.decompressobj().decompress(file.read(1024), tag.size) if kind == _MAT_COMPRESSED else head
            total += tag.unpack(inner)[1]
            file.seek(start + size)
    return total


def _flatten(fields: Mapping[str, Any], group: str = "") -> Iterator[Variable]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{group}{name}.")
        elif isinstance(value, list) and all(isinstance(each, dict) for each in value):
            for number, each in enumerate(value, 1):
                yield from _flatten(each, f"{group}{name}({number}).")
        elif isinstance(value, np.ndarray | int | float | str) and not name.startswith("__"):
            yield Variable.of(group, name, value)
