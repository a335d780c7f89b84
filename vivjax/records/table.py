"""What every format's reader returns: labelled columns, not yet told apart into time, channels and the rest."""

import fnmatch
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records.units import quantity_of, spell, split_unit

SMALL_FILE_VALUES = 1_000_000  # Up to here one read of the whole file is faster than pieces, and holds no file open.

Kind = Literal["number", "time", "text"]


class Undecided(InputError):
    """The file is sound, but leaves open something that an option or the site file must settle."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "number"
    unit: str | None = None  # "UTC" for times that a reader converted from their own zone.
    label: str = field(default="", compare=False)  # The name as the file spells it, where that holds the unit too.
    quantity: str | None = None  # Where the format says what is measured, whatever the unit.

    @classmethod
    def labelled(cls, label: str, kind: Kind = "number", unit: str | None = None) -> "Column":
        """A column whose label may end with its unit in brackets."""
        name, bracketed = split_unit(label)
        if quantity_of(unit) and quantity_of(bracketed) and spell(unit) != spell(bracketed):
            unit = f"{bracketed} or {unit}"  # `units.doubtful` finds this, unless the site file settles it.
        return cls(name, kind, bracketed if bracketed and spell(unit) in ("", "-") else unit or None, label.strip())


@dataclass(frozen=True)
class Table:
    """Columns of equal length. `read(columns, start, stop)` gives their rows, and may be called from any thread."""

    columns: Sequence[Column]
    row_count: int
    read: Callable[[Sequence[int], int, int], list[np.ndarray]]
    fs: float | None = None  # As the file states it, apart from any time column.
    start: pd.Timestamp | float | None = None  # A date with no zone is in the site's.
    left_out: tuple[str, ...] = ()  # What the file holds besides, for instance at another rate.
    preamble: tuple[str, ...] = ()  # A text file's lines above the data.
    notes: tuple[str, ...] = ()  # What reading did to the samples.
    rival_rates: Mapping[str, float] = field(default_factory=dict)  # By name, where the file states several.
    gaps: Sequence[tuple[int, int]] = ()  # Rows that no channel has, where the format says so.
    # Where columns have their own rates or starts: the same columns, on the grid that suits the channels given.
    for_channels: "Callable[[Sequence[int]], Table] | None" = None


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


def chosen_names(names: Sequence[str], variable: str) -> list[str]:
    """What `--variable` means: a name, a group, a pattern, or a list of these. Empty if any of them fits nothing."""

    def meant(wanted: str) -> list[str]:
        folded = wanted.strip().strip("/").casefold()
        tests = (
            lambda name: name == folded,
            lambda name: name.startswith((f"{folded}/", f"{folded}.")),
            lambda name: name.endswith((f"/{folded}", f".{folded}")),
            lambda name: fnmatch.fnmatchcase(name, folded),
        )
        found = ([name for name in names if test(name.casefold())] for test in tests)
        return [wanted] if wanted in names else next(filter(None, found), [])

    parts = [meant(variable)] if meant(variable) else [meant(part) for part in variable.split(",")]
    return list(dict.fromkeys(name for part in parts for name in part)) if all(parts) else []


def source_name(source: object) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"<{type(source).__name__}>"


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Put the file's name before every complaint, so that the code inside need only give cause and remedy."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from error.__cause__
    except OSError as error:
        raise InputError(f"{source}: {error.strerror or error}. Check the path and its permissions.") from error
