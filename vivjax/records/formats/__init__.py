"""One reader for each file format. A reader takes a path and the chosen variable, and returns a `Table`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records.formats import arrays, openfast, parquet, tdms, text
from vivjax.records.table import Table

_READERS: dict[str, Callable[[Path, str | None], Table]] = {
    ".parquet": parquet.read,
    ".pq": parquet.read,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".mat": arrays.read_mat,
    ".tdms": tdms.read,
    ".out": openfast.read_text,
    ".outb": openfast.read_binary,
}
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc")


def is_record_name(path: str | os.PathLike[str]) -> bool:
    """Whether a file is named like a record, and is not hidden or a spreadsheet's lock file. It is not opened."""
    return _suffix(Path(path)) in (*_READERS, *_TEXT_SUFFIXES) and not Path(path).name.startswith((".", "~$"))


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gzip").removesuffix(".snappy")).suffix


def read_table(source: object, variable: str | None, whole: bool = False) -> Table:
    """The columns of an array, a DataFrame or a file. A file with no known suffix is taken for text.

    `whole` is for a table of any kind, where a record's reader would pick out the vibration.
    """
    if isinstance(source, np.ndarray):
        return arrays.from_array(source)
    if isinstance(source, pd.DataFrame):
        return arrays.from_frame(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError("this is no record. Give a path, a NumPy array [time, channel] or a DataFrame.")
    path = Path(source)
    if not path.is_file():
        raise InputError(
            "this is a folder. Name the files in it." if path.is_dir() else "no such file. Check the path."
        )
    with _refusing_damage():
        table = _READERS.get(_suffix(path), text.read_all if whole else text.read)(path, variable)
    return replace(table, read=_refusing_damage()(table.read))


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """The formats' libraries meet a damaged file with errors of almost any type."""
    try:
        yield
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"it is damaged, or not what its suffix says ({cause}). Copy or export it again.") from error
