"""The time series that OpenFAST and FAST write: `.out` (text) and `.outb` (binary)."""

import io
import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records import limits, units
from vivjax.records.formats import text
from vivjax.records.formats.extras import from_extra
from vivjax.records.table import Column, Table, Undecided, in_memory, listing

Series = dict[str, tuple[str, np.ndarray]]  # Each channel's unit and values, by its name.

_HEADER = re.compile(rb"^[ \t]*(Time[ \t][^\n]*)\n[ \t]*(\((?:s|sec)\)[^\n]*)\n", re.MULTILINE)
_ON_A_BLADE = re.compile(r"AL[xyz]b\d$", re.IGNORECASE)
_OF_THE_WATER = re.compile(r"Wave\d|M\d+N\d+A[xyz]i$|J\d+A[xyz]i$", re.IGNORECASE)  # A load, not a response.


def read_text(path: Path, variable: str | None) -> Table:
    """Other programs use the suffix too, so a file without OpenFAST's header is plain text."""
    with path.open("rb") as file:
        header = _HEADER.search(file.read(1 << 20))
    return text.read(path, variable) if header is None else _table(_text_series(path, header), variable)


def read_binary(path: Path, variable: str | None) -> Table:
    return _table(binary_series(path), variable)


def binary_series(path: Path) -> Series:
    """Every channel of a `.outb` file, the time included."""
    reader = from_extra("openfast_io.FAST_output_reader")
    _check_size(path)
    values, info, _ = reader.load_binary_output(str(path))
    return dict(zip(info["attribute_names"], zip(info["attribute_units"], values.T, strict=True), strict=True))


def _check_size(path: Path) -> None:
    """The library allocates whatever the header asks for, which in a damaged file may be gigabytes."""
    with path.open("rb") as file:
        head = file.read(12).ljust(12, b"\0")
    (layout,) = struct.unpack_from("<h", head)
    channels, steps = struct.unpack_from("<ii", head, 4 if layout == 4 else 2)
    needed = channels * steps * (8 if layout == 3 else 2)
    if layout not in (1, 2, 3, 4) or min(channels, steps) < 1 or needed > path.stat().st_size:
        raise InputError("it is cut short, or is no binary output of OpenFAST. Copy it again, or repeat the run.")
    limits.check_unpacked(8 * channels * steps)


def _text_series(path: Path, header: re.Match[bytes]) -> Series:
    """Not by openfast-io, whose reader stops at FAST 7's Latin-1 units and at the last row of a killed run."""
    names = header[1].decode("latin-1").split()
    stated = re.findall(r"\((\S*)\)", header[2].decode("latin-1"))
    if len(stated) != len(names):
        raise InputError(f"its header has {len(names)} names but {len(stated)} units. Copy it again.")
    limits.check_unpacked(path.stat().st_size)
    content = path.read_bytes()
    rows = io.BytesIO(content[header.end() : content.rfind(b"\n") + 1])
    frame = pd.read_csv(rows, sep=r"\s+", names=range(len(names)), encoding="latin-1", low_memory=False)
    # Fortran writes asterisks for a number that does not fit its field.
    values = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    return dict(zip(names, zip(stated, values.T, strict=True), strict=True))


def _table(series: Series, variable: str | None) -> Table:
    chosen = _accelerations(series) if variable is None else _named(series, variable)
    names = list(dict.fromkeys([next(iter(series)), *chosen, *(name for name in series if name.lower() == "rotspeed")]))
    table = in_memory([Column(name, unit=series[name][0]) for name in names], [series[name][1] for name in names])
    return replace(table, left_out=tuple(name for name in series if name not in names))


def _accelerations(series: Series) -> list[str]:
    """A blade sees every mode shifted by the rotor speed, so its channels are not mixed with those that stand still."""
    found = [name for name, (unit, _) in series.items() if units.quantity_of(unit) == "acceleration"]
    found = [name for name in found if not _OF_THE_WATER.match(name)]
    if not found:
        raise Undecided(
            "it has no acceleration channel. Add one such as YawBrTAxp to ElastoDyn's OutList, "
            f"or choose with --variable A,B from: {listing(list(series)[1:])}."
        )
    return [name for name in found if not _ON_A_BLADE.search(name)] or found


def _named(series: Series, variable: str) -> list[str]:
    spelled = {name.lower(): name for name in series}
    wanted = [name.strip() for name in variable.split(",")]
    for name in wanted:
        if name.lower() not in spelled:
            raise InputError(f"it has no channel {name!r}. Choose with --variable from: {listing(list(series)[1:])}.")
    return [spelled[name.lower()] for name in wanted]
