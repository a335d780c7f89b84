"""What every format's reader returns: labelled columns, not yet told apart into time, channels and the rest."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records.units import split_unit

MAX_CHANNELS = 1024
SMALL_FILE_VALUES = 1_000_000  # Up to here one read of the whole file is faster than pieces, and holds no file open.

Kind = Literal["number", "time", "text"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "number"
    unit: str | None = None  # "UTC" for times that a reader converted from their own zone.
    label: str = field(default="", compare=False)  # The name as the file spells it, where that holds the unit too.

    @classmethod
    def labelled(cls, label: str, kind: Kind = "number", unit: str | None = None) -> "Column":
        """A column whose label may end with its unit in brackets."""
        name, bracketed = split_unit(label)
        return cls(name, kind, unit or bracketed, label.strip())


@dataclass(frozen=True)
class Table:
    """Columns of equal length. `read(columns, start, stop)` gives their rows, and may be called from any thread."""

    columns: Sequence[Column]
    row_count: int
    read: Callable[[Sequence[int], int, int], list[np.ndarray]]
    fs: float | None = None  # As the file states it, apart from any time column.
    start: pd.Timestamp | None = None
    left_out: tuple[str, ...] = ()  # What the file holds besides, for instance at another rate.
    preamble: tuple[str, ...] = ()  # A text file's lines above the data.


def in_memory(columns: Sequence[Column], arrays: Sequence[np.ndarray]) -> Table:
    return Table(
        columns,
        len(arrays[0]) if arrays else 0,
        lambda indices, start, stop: [arrays[index][start:stop] for index in indices],
    )


def kind_of(dtype: np.dtype) -> Kind:
    return "number" if dtype.kind in "iuf" else "time" if dtype.kind in "Mm" else "text"


def default_names(count: int) -> list[str]:
    return [f"ch{number}" for number in range(1, count + 1)]


def listing(names: Sequence[str], most: int = 20) -> str:
    """Names for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def source_name(source: object) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"<{type(source).__name__}>"


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Put the file's name before every complaint, so that the code inside need only give cause and remedy."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error.__cause__
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}. Check the path and its permissions.") from error
