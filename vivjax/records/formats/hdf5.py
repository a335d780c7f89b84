"""HDF5 and what is built on it (NetCDF-4, MAT v7.3, pandas' fixed format), and classic NetCDF."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records import limits, units
from vivjax.records.formats.settings import Variable
from vivjax.records.formats.variables import from_variables
from vivjax.records.table import Table

_NO_VARIABLE = "This is a netCDF dimension but not a netCDF variable"
_BOOKKEEPING = ("DIMENSION_LIST", "REFERENCE_LIST", "MATLAB_fields")
_MATLAB_NUMBERS = re.compile(r"double|single|u?int\d+")


def read(path: Path, variable: str | None, whole: bool = False) -> Table:
    with path.open("rb") as file:
        is_classic = file.read(3) == b"CDF"
    return from_variables(list(_classic(path) if is_classic else _hierarchy(path)), variable, whole)


def _hierarchy(path: Path) -> Iterator[Variable]:
    import h5py

    try:  # A lock would shut out the logger. The file closes when the last of its datasets is let go.
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking flag" not in str(error):
            raise
        file = h5py.File(path, "r")  # This process has it open already, and HDF5 wants the same locking for both.
    nodes = [("", file)]
    file.visititems(lambda name, node: nodes.append((name, node)))  # This follows no link to another file.
    frames = [f"{name}/" for name, node in nodes if "pandas_type" in node.attrs]
    for name, node in nodes:
        group, leaf = name[: name.rfind("/") + 1], name[name.rfind("/") + 1 :]
        if name.startswith("#") or name.startswith(tuple(frames)):  # MATLAB keeps the contents of cells under #refs#.
            continue
        if f"{name}/" in frames:
            yield from _pandas(node, f"{name}/")
        elif isinstance(node, h5py.Group):
            yield from (Variable.of(name and f"{name}/", key, value) for key, value in _attributes(node).items())
        elif isinstance(node, h5py.Dataset) and node.shape is not None:
            yield from _dataset(group, leaf, node)


def _attributes(node: Any) -> dict[str, Any]:
    values = {key: node.attrs[key] for key in node.attrs if key not in _BOOKKEEPING}
    return {key: value.decode(errors="replace") if isinstance(value, bytes) else value for key, value in values.items()}


def _dataset(group: str, leaf: str, node: Any) -> Iterator[Variable]:
    attributes = _attributes(node)
    kind = attributes.get("MATLAB_class")
    if node.external or node.is_virtual:
        raise InputError(f"{group + leaf!r} takes its values from other files. Give those, or copy the values in.")
    limits.check_unpacked(math.prod(node.chunks or (0,)) * node.dtype.itemsize, Path(node.file.filename))
    if str(attributes.get("NAME", "")).startswith(_NO_VARIABLE) or attributes.get("MATLAB_empty"):
        return
    if kind in ("char", "cell") and node.size <= limits.MAX_COLUMNS:
        yield Variable.of(group, leaf, _matlab_texts(node))
    elif kind is None:
        yield _decoded(group, leaf, node.shape, node.dtype, node.__getitem__, attributes)
    elif _MATLAB_NUMBERS.fullmatch(kind):  # MATLAB stores by column, so the axes are reversed.
        yield _decoded(group, leaf, node.shape[::-1], node.dtype, lambda slices: node[slices[::-1]].T, {})


def _matlab_texts(node: Any) -> list[str]:
    """The rows of a character array, which holds UTF-16, or of those in a cell array."""
    if node.dtype.kind != "O":
        return [row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in np.atleast_2d(node[()]).T]
    cells = [node.file[reference] for reference in node[()].ravel()]
    return [_matlab_texts(cell)[0] if _attributes(cell).get("MATLAB_class") == "char" else "" for cell in cells]


def _pandas(node: Any, group: str) -> Iterator[Variable]:
    """pandas would unpickle parts of the file. The fixed format's numbers and names can be had without that."""
    if _attributes(node)["pandas_type"] != "frame":
        raise InputError("pandas keeps the names of this table as a pickle, which is not loaded. Use to_parquet.")
    yield _pandas_column(group, "index", node["axis1"], None)
    for block in range(int(node.attrs["nblocks"])):
        values = node[f"block{block}_values"]
        for position, label in enumerate(node[f"block{block}_items"] if values.dtype.kind in "iuf" else ()):
            name = label.decode(errors="replace") if isinstance(label, bytes) else f"ch{label + 1}"
            yield _pandas_column(group, name, values, position)


def _pandas_column(group: str, name: str, node: Any, position: int | None) -> Variable:
    attributes = _attributes(node)
    stated = re.match(r"(datetime64|timedelta64)(\[\w+)?", str(attributes.get("kind", attributes.get("value_type"))))
    dtype = np.dtype(f"{stated[1]}{stated[2] or '[ns'}]") if stated else node.dtype
    is_utc = attributes.get("tz", "N.") != "N."  # A pickled None

    def take(slices: tuple[slice, ...]) -> np.ndarray:
        return (node[slices] if position is None else node[slices[0], position]).view(dtype)

    is_clock = position is None and dtype.kind == "f"
    return Variable(group, "time" if is_clock else name, node.shape[:1], dtype, take, {"is_utc": is_utc})


def _classic(path: Path) -> Iterator[Variable]:
    from scipy.io import netcdf_file

    def take(name: str, slices: tuple[slice, ...]) -> np.ndarray:
        with netcdf_file(path) as file:  # Mapping anew lets go of the pages already read.
            return np.array(file.variables[name].data[slices])

    def texts(attributes: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: each.decode(errors="replace") if isinstance(each, bytes) else each for key, each in attributes.items()
        }

    with netcdf_file(path) as file:
        found = [(name, each.shape, each.data.dtype, texts(each._attributes)) for name, each in file.variables.items()]
        overall = texts(file._attributes)
    yield from (Variable.of("", key, value) for key, value in overall.items())
    for name, shape, dtype, attributes in found:
        yield _decoded("", name, shape, dtype, partial(take, name), attributes)


def _decoded(
    group: str, leaf: str, shape: tuple[int, ...], dtype: np.dtype, take: Callable, attributes: Mapping[str, Any]
) -> Variable:
    """A dataset as the CF conventions define it: unpacked, with NaN for missing values, and dates for offsets."""
    if dtype == "S1" and len(shape) == 2 and shape[0] <= limits.MAX_COLUMNS:  # Classic NetCDF has no strings.
        return Variable.of(group, leaf, [b"".join(row) for row in take((slice(None),) * 2)])

    def squeezed(slices: tuple[slice, ...]) -> np.ndarray:
        given = iter(slices)
        values = np.asarray(take(tuple(slice(None) if length == 1 else next(given) for length in shape)))
        return values.squeeze(tuple(axis for axis, length in enumerate(shape) if length == 1))

    raw = Variable(group, leaf, tuple(length for length in shape if length != 1), dtype, squeezed, attributes)
    if dtype.kind not in "iuf":
        return raw
    if since := re.fullmatch(r"(\w+) since (.+)", str(attributes.get("units", "")).strip()):
        tick_ns, epoch = round(1e9 * units.SECONDS[units.spell(since[1])]), pd.Timestamp(since[2])
        dates = partial(_dates, raw, tick_ns, epoch.tz_convert(None) if epoch.tz else epoch)
        return replace(raw, dtype=np.dtype("M8[us]"), take=dates, attributes={"is_utc": True})
    is_packed = any(key in attributes for key in ("scale_factor", "add_offset", "_FillValue", "missing_value"))
    return replace(raw, dtype=np.dtype(float), take=partial(_unpacked, raw)) if is_packed else raw


def _unpacked(raw: Variable, slices: tuple[slice, ...]) -> np.ndarray:
    stored = raw.take(slices)
    values = stored.astype(float) * np.squeeze(raw.attributes.get("scale_factor", 1))
    values += np.squeeze(raw.attributes.get("add_offset", 0))
    marks = [mark for key in ("_FillValue", "missing_value") for mark in np.ravel(raw.attributes.get(key, ()))]
    return np.where(np.isin(stored, np.array(marks).astype(stored.dtype)), np.nan, values)


def _dates(raw: Variable, tick_ns: int, epoch: pd.Timestamp, slices: tuple[slice, ...]) -> np.ndarray:
    offsets = _unpacked(raw, slices) * (tick_ns / 1000)
    dates = epoch.to_datetime64().astype("M8[us]") + np.rint(np.nan_to_num(offsets)).astype("m8[us]")
    return np.where(np.isfinite(offsets), dates, np.datetime64("NaT"))
