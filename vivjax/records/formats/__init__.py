"""One reader for each file format. A reader takes a path and the chosen variable, and returns a `Table`."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records import limits
from vivjax.records.characters import UNPACKERS
from vivjax.records.formats import arrays, excel, hdf5, miniseed, openfast, parquet, tdms, text, uff
from vivjax.records.table import Table

_READERS: dict[str, Callable[..., Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat", ".asc"], text.read),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], excel.read),
    **dict.fromkeys([".parquet", ".pq"], parquet.read),
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4"], hdf5.read),
    **dict.fromkeys([".uff", ".unv", ".uff58"], uff.read),
    **dict.fromkeys([".mseed", ".miniseed", ".msd", ".ms"], miniseed.read),
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".mat": arrays.read_mat,
    ".tdms": tdms.read,
    ".out": openfast.read_text,
    ".outb": openfast.read_binary,
}
_FOR_ANY_TABLE = (text.read, excel.read, hdf5.read, arrays.read_npz, arrays.read_mat)  # These take `whole`.
_MINISEED = re.compile(rb"[\d \0]{6}[DRQM][ \0][\w ]{12}.{0,3}[\0-\x08]|MS\x03", re.DOTALL)


def is_record_name(path: str | os.PathLike[str]) -> bool:
    """Whether a file is named like a record, and is not hidden or a spreadsheet's lock file. It is not opened."""
    return _suffix(Path(path)) in _READERS and not Path(path).name.startswith((".", "~$"))


def _suffix(path: Path) -> str:
    """The suffix of the format, which may come before that of a compression."""
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in (*UNPACKERS, ".snappy") else name.suffix


def read_table(source: object, variable: str | None, whole: bool = False) -> Table:
    """The columns of an array, a DataFrame or a file. A file with no known suffix is taken for text.

    `whole` is for a table of any kind, where a record's reader would pick out the vibration.
    """
    if isinstance(source, np.ndarray):
        table = arrays.from_array(source)
    elif isinstance(source, pd.DataFrame | pd.Series):
        table = arrays.from_frame(pd.DataFrame(source))
    elif isinstance(source, str | os.PathLike):
        with _refusing_damage():
            reader = _reader(Path(source))
            table = (
                reader(Path(source), variable, True)
                if whole and reader in _FOR_ANY_TABLE
                else reader(Path(source), variable)
            )
    else:
        raise InputError("this is no record. Give a path, a NumPy array [time, channel] or a DataFrame.")
    return _guarded(table)


def _reader(path: Path) -> Callable[..., Table]:
    if not path.is_file():
        raise InputError(
            "this is a folder. Name the files in it." if path.is_dir() else "no such file. Check the path."
        )
    reader = _READERS.get(_suffix(path))
    if reader is None:
        with path.open("rb") as file:  # Seismic archives name their files by channel and day, with no suffix.
            return miniseed.read if _MINISEED.match(file.read(32)) else text.read
    if path.suffix.lower() in UNPACKERS and reader not in (text.read, parquet.read):
        raise InputError(f"only text is read from inside a {path.suffix} file. Unpack it.")
    return reader


def _guarded(table: Table) -> Table:
    def for_channels(channels: Sequence[int]) -> Table:
        assert table.for_channels is not None
        return _guarded(table.for_channels(channels))

    limits.check_shape(table.row_count, len(table.columns))
    return replace(table, read=_refusing_damage()(table.read), for_channels=table.for_channels and for_channels)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """The formats' libraries meet a damaged file with errors of almost any type."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except MemoryError as error:
        raise InputError("it needs more memory than is free, or is damaged. Split it, or copy it again.") from error
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"it is damaged, or not what its suffix says ({cause}). Copy or export it again.") from error
