"""Work out from its first lines how a text table is laid out."""

import re
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass

from vivjax.errors import InputError
from vivjax.records import units
from vivjax.records.columns import is_time_name
from vivjax.records.formats.cells import SPACES, decimal_mark, is_blank, is_data, is_numeric, is_value, split
from vivjax.records.table import Column, default_names

_DELIMITERS = ("\t", ";", "|", ",", SPACES)
_PROBE_ROWS = 12


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal: str
    first_line: int  # of the data
    columns: list[Column]
    worded: frozenset[int]  # Columns of words, such as a file name or a status.


def find_layout(lines: list[str]) -> Layout:
    probe = [line for line in lines if re.match(r"[^#%]*\d", line)][-_PROBE_ROWS:]
    delimiter = _delimiter(probe)
    rows = [row for line in probe if any(map(is_value, row := split(line, delimiter)))]
    rows = [row for row in rows if is_data(row)] if 2 * sum(map(is_data, rows)) > len(rows) else rows
    if not rows:
        raise InputError(
            "it is empty, or has no rows of numbers near its start. "
            "Give a table with a column for each channel, or a file whose suffix names its format."
        )
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    numeric = [is_numeric(cells) for cells in zip(*rows, strict=True)]
    used = max(len(_trimmed(row)) for row in rows)
    worded = frozenset(i for i in range(width) if not numeric[i] and not any(is_value(row[i]) for row in rows))
    first = _first_data_line(lines, delimiter, numeric[:used], worded)
    labels, stated = _header([_header_cells(line, delimiter) for line in lines[:first]], used, width, delimiter)
    columns = [
        Column.labelled(label, "number" if is_number else "text", unit.strip("()[] ") or None)
        for label, unit, is_number in zip(labels, stated, numeric, strict=True)
    ]
    decimal = decimal_mark(cell for row in rows for cell in row)
    return Layout(delimiter, decimal, first, columns, worded)


def _delimiter(probe: list[str]) -> str:
    """The separator that leaves most cells as values. One that splits nothing suits only a single column."""
    if all(re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", line) for line in probe) and re.search(r",0\d", " ".join(probe)):
        return ";"  # One column with decimal commas: integers have no leading zeros.

    def score(delimiter: str) -> tuple[float, bool]:
        cells = [cell for line in probe for cell in split(line, delimiter) if not is_blank(cell)]
        splits = 2 * sum(delimiter in line.strip(" ") for line in probe) > len(probe)
        return sum(map(is_value, cells)) / max(len(cells), 1) * (1 if splits else 0.4), splits

    present = [delimiter for delimiter in _DELIMITERS if any(delimiter in line for line in probe)]
    return max([*present, ";"], key=score)


def _first_data_line(lines: list[str], delimiter: str, numeric: list[bool], worded: Container[int]) -> int:
    for number, line in enumerate(lines):
        cells = split(line, delimiter)
        if len(cells) < len(numeric) or not is_data(cells, worded) or not re.search(r"\w", line) or _names_time(cells):
            continue
        values = sum(map(is_value, cells))
        words = sum(
            is_number and not is_value(cell) and not is_blank(cell)
            for cell, is_number in zip(cells, numeric, strict=False)
        )
        if words == 0 or words < values:
            filled = [cell for cell in cells if cell]
            is_pandas_header = len(filled) > 1 and filled == [str(position) for position in range(len(filled))]
            return number + is_pandas_header
    raise InputError("no row has a number in every column. Check the separator and the decimal mark.")


def _names_time(cells: list[str]) -> bool:
    return any(is_time_name(units.split_unit(cell)[0]) for cell in cells)


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((position + 1 for position, cell in enumerate(cells) if cell), default=0)]


def _header_cells(line: str, delimiter: str) -> list[str]:
    line = re.sub(r"^ *(#+ +|[#%]+(?=\w)|% +)", "", line)
    if delimiter == SPACES and not line.lstrip().startswith(("(", "[")):
        line = re.sub(r" +(?=[(\[])", "", line)  # A unit in brackets belongs to the name before it.
    return _trimmed(split(line, delimiter))


def _is_units_row(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(units.is_unit(cell) or cell[0] + cell[-1] in ("()", "[]") for cell in filled) > len(filled)


def _header(rows: list[list[str]], used: int, width: int, delimiter: str) -> tuple[list[str], list[str]]:
    """The labels and units of `width` columns, from the rows above the data."""
    rows = [row for row in rows if any(re.search(r"\w", cell) for cell in row)]
    fitting = [i for i, row in enumerate(rows) if used <= len(row) <= width and not (i and _is_units_row(row))]
    timed = [i for i in fitting if _names_time(rows[i]) and not is_data(rows[i])]
    if not fitting:
        if rows and len(rows[-1]) > 1 and (delimiter != SPACES or _names_time(rows[-1])):
            raise InputError(
                f"the header has {len(rows[-1])} names but the rows have {used} values. Give each column one name, "
                "and do not use a comma both as separator and as decimal mark."
            )
        return default_names(used) + [""] * (width - used), [""] * width
    position = timed[0] if timed else fitting[-1]
    labels = rows[position]
    if all(cell.isdigit() for cell in labels if cell) and labels[labels[0] == ""] == "0":
        labels = [cell and f"ch{int(cell) + 1}" for cell in labels]
    stated = next((row for row in rows[position + 1 :] if _is_units_row(row)), [])
    return (labels + [""] * width)[:width], (stated + [""] * width)[:width]
