"""Work out from its first lines how a text table is laid out."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

from vivjax.errors import InputError
from vivjax.records import units
from vivjax.records.columns import is_time_name
from vivjax.records.formats.cells import (
    SPACES,
    common_ending,
    decimal_mark,
    is_blank,
    is_data,
    is_numeric,
    is_value,
    split,
    without_endings,
)
from vivjax.records.table import Column, default_names

# Commas and spaces also occur inside cells, so they must do much better than the others.
_DELIMITERS = {"\t": 1.0, ";": 1.0, "|": 1.0, ",": 0.7, SPACES: 0.67}
_PROBE_ROWS = 12
_DECIMAL_CHARACTERS = 50_000
_HAS_DIGITS = re.compile(r"[^#%\d]*\d")
_REMARKS = re.compile(r"(comment|note|remark)s?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal: str
    is_decimal_sure: bool
    first_line: int  # of the data
    columns: list[Column]
    worded: frozenset[int]  # Columns of words, such as a file name or a status.
    endings: Mapping[int, str]  # The units that stand beside a column's numbers.


def find_layout(lines: list[str], delimiter: str | None = None) -> Layout:
    probe = list(islice(filter(_HAS_DIGITS.match, reversed(lines)), _PROBE_ROWS))[::-1]
    delimiter = delimiter or _delimiter(probe)
    rows = [row for line in probe if any(map(is_value, row := split(line, delimiter)))]
    rows = [row for row in rows if is_data(row)] if 2 * sum(map(is_data, rows)) > len(rows) else rows
    if not rows:
        raise InputError(
            "it is empty, or has no rows of numbers near its start. "
            "Give a table with values below its header, or a file whose suffix names its format."
        )
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    numeric = [is_numeric(cells) for cells in zip(*rows, strict=True)]
    texts = {i: [row[i] for row in rows] for i in range(width) if not numeric[i]}
    endings = {i: ending for i, cells in texts.items() if (ending := common_ending(cells))}
    numeric = [is_number or i in endings for i, is_number in enumerate(numeric)]
    used = max(len(_trimmed(row)) for row in rows)
    worded = frozenset(i for i, cells in texts.items() if i not in endings and not any(map(is_value, cells)))
    rows = [without_endings(row, endings) for row in rows]
    values = [next(filter(is_value, cells), "") for cells in zip(*rows, strict=True)]
    pattern = ["text" if position in worded else value for position, value in enumerate(values)]
    first = _first_data_line(lines, delimiter, pattern, used, endings)
    above = [_header_cells(line, delimiter) for line in lines[:first]]
    if delimiter == SPACES and above and len(above[-1]) == used - 1:
        above[-1] = _with_time_of_day(above[-1], rows[0])
    labels, stated = _header(above, used, width, delimiter)
    columns = [
        Column.labelled(label, "number" if is_number else "text", endings.get(i, unit).strip("()[] ") or None)
        for i, (label, unit, is_number) in enumerate(zip(labels, stated, numeric, strict=True))
    ]
    decimal, is_sure = decimal_mark(rows)
    return Layout(delimiter, decimal, is_sure, first, columns, worded, endings)


def with_decimal_mark(layout: Layout, text: str) -> Layout:
    """Where the first rows leave the mark open, as those of a standing rotor do, later ones settle it."""
    if layout.is_decimal_sure or (layout.delimiter == "," and '"' not in text):
        return layout
    start = text.rfind("\n", 0, max(text.find(","), 0)) + 1
    rows = [split(line, layout.delimiter) for line in text[start : start + _DECIMAL_CHARACTERS].split("\n")[:-1]]
    rows = [without_endings(row, layout.endings) for row in rows if len(row) == len(layout.columns)]
    return replace(layout, decimal=decimal_mark(rows)[0]) if rows else layout


def _delimiter(probe: list[str]) -> str:
    """The separator that leaves most digits in values. One that splits nothing suits only a single column."""
    if all(re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", line) for line in probe) and re.search(r",0\d", " ".join(probe)):
        return ";"  # One column with decimal commas: integers have no leading zeros.

    def score(delimiter: str) -> float:
        values = "".join(cell for line in probe for cell in split(line, delimiter) if is_value(cell))
        splits = 2 * sum(delimiter in line.strip(" ") for line in probe) > len(probe)
        return sum(map(values.count, "0123456789")) * (_DELIMITERS[delimiter] if splits else 0.25)

    present = [delimiter for delimiter in _DELIMITERS if any(delimiter in line for line in probe)]
    if SPACES in present and all(", " in line for line in probe):
        present.remove(SPACES)
    return max([*present, ";"], key=score)


def _first_data_line(lines: list[str], delimiter: str, row: list[str], used: int, endings: Mapping[int, str]) -> int:
    """`row` is like the data: a value, a word or a blank for each column."""
    worded = {position for position, cell in enumerate(row) if not is_value(cell) and not is_blank(cell)}
    for number in range(_title_lines(lines, delimiter, used), len(lines)):
        cells = without_endings(split(lines[number], delimiter), endings)
        if len(cells) < used or not is_data(cells, worded) or not re.search(r"\w", lines[number]) or _names_time(cells):
            continue
        words = [i for i, cell in enumerate(cells[:used]) if not (i in worded or is_value(cell) or is_blank(cell))]
        if 0 in words and is_value(row[0]) and not re.search(r"^\d|\d[.,]\d", cells[0]):
            continue  # A setting for each channel, as in: Gain,20,20
        if len(words) < max(sum(map(is_value, cells)), 1):
            filled = [cell for cell in cells if cell]
            is_pandas_header = len(filled) > 1 and filled == [str(position) for position in range(len(filled))]
            return number + is_pandas_header
    raise InputError("no row has a number in every column. Check the separator and the decimal mark.")


def _title_lines(lines: list[str], delimiter: str, used: int) -> int:
    """A few lines above the first row of names are titles, even if they hold only numbers."""
    for number, line in enumerate(lines[: min(len(lines) // 2, 20)]):
        if re.search(r"[^\W\deE]", line):
            cells = _header_cells(line, delimiter)
            if len(cells) == used > 1 and not any(map(is_value, cells)) and not is_data(cells):
                return number
    return 0


def _with_time_of_day(labels: list[str], row: list[str]) -> list[str]:
    """Spaces part a stamp into its date and its time, which then have one name between them."""
    for position, label in enumerate(labels):
        if is_time_name(label) and re.fullmatch(r"\S+[-/.]\S+ \d+:\S+", " ".join(row[position : position + 2])):
            return [*labels[:position], "date", "time", *labels[position + 1 :]]
    return labels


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
    rows = [row[:width] if all(map(_REMARKS.fullmatch, row[width:])) else row for row in rows]  # Left off the rows.
    fitting = [i for i, row in enumerate(rows) if used <= len(row) <= width and not (i and _is_units_row(row))]
    fitting = [i for i in fitting if not is_data(rows[i])] or fitting
    timed = [i for i in fitting if _names_time(rows[i]) and not is_data(rows[i])]
    timed = [i for i in timed if len(set(rows[i])) == len(rows[i])] or timed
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
    titled = [["", *row[1:]] for row in rows[:position] if "unit" in row[0].lower() and len(row) == len(labels)]
    stated = next((row for row in rows[position + 1 :] + titled if _is_units_row(row)), [])
    return (labels + [""] * width)[:width], (stated + [""] * width)[:width]
