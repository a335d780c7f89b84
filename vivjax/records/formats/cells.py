"""The cells of a text table: numbers, time stamps and blanks as people write them."""

import csv
import re
import unicodedata
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import lru_cache

from vivjax.records import units

SPACES = " "
_NUMBER = re.compile(r"[-+(\u2212]?(\d+([.,'\u00a0\u202f]\d{3})*([.,]\d*)?|[.,]\d+)([eEdD][-+\u2212]?\d+)?[-)]?")
_BLANK = re.compile(r"|[-+]?(nan|inf|infinity)|#?n/?a|#[\w/]+[!?]|null|none|-+", re.IGNORECASE)
_STAMP = re.compile(r"(.{6,20}[ T])?\d\d?:\d\d(:\d\d([.,:]\d+)?)?( ?[-+\w:]{1,6})?|\d+([-/])\w+\5\d+|\d+\.\d\d?\.\d+")
_NUMERALS = str.maketrans("\u2212d", "-e", "' ")  # Fortran writes exponents with D.
_GROUPED = {".": r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", ",": r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"}


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES and '"' not in line:
        return line.split()
    cells = (
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else line.split(delimiter)
    )
    return [cell.strip() for cell in cells]


@lru_cache(maxsize=4096)  # The same first rows are judged several times.
def is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _STAMP.fullmatch(cell))


def is_blank(cell: str) -> bool:
    return bool(_BLANK.fullmatch(cell))


def is_data(cells: list[str], worded: Container[int] = ()) -> bool:
    """Whether a row is measurements, if only missing ones, and not a title, a comment or a row of separators.

    `worded` are the columns that hold words in every row.
    """
    filled = [cell for position, cell in enumerate(cells) if cell and position not in worded]
    if not filled or (filled[0].startswith(("#", "%", "//")) and not _BLANK.fullmatch(filled[0])):
        return False
    return 2 * sum(is_value(cell) or is_blank(cell) for cell in filled) >= len(filled)


def to_number(cell: str, decimal: str) -> float:
    """A cell's value, or NaN."""
    cell = unicodedata.normalize("NFKC", cell).lower().translate(_NUMERALS)
    if cell.endswith(("-", ")")):  # Spreadsheets' accounting formats
        cell = "-" + cell.strip("(-)")
    if re.fullmatch(_GROUPED[decimal], cell):
        cell = cell.replace("," if decimal == "." else ".", "")
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return float("nan")


def is_numeric(cells: Iterable[str]) -> bool:
    filled = [cell for cell in cells if not _BLANK.fullmatch(cell)]
    numbers = sum(bool(_NUMBER.fullmatch(cell)) and not _STAMP.fullmatch(cell) for cell in filled)
    return 2 * numbers >= len(filled)


def common_ending(cells: Sequence[str]) -> str | None:
    """The unit that stands beside each of a column's numbers, as in `0.12 g`. Equal cells are a label, as `17 m` is."""
    endings = {cell[match.end() :] if (match := _NUMBER.match(cell)) else "" for cell in cells if not is_blank(cell)}
    ending = endings.pop() if len(endings) == 1 else ""
    is_measured = len(set(cells)) > 1 and (ending.startswith(" ") or re.search(r"\d[.,]\d", " ".join(cells)))
    return ending if is_measured and units.is_unit(ending) else None


def without_endings(cells: list[str], endings: Mapping[int, str]) -> list[str]:
    return [cell.removesuffix(endings.get(i, "")) for i, cell in enumerate(cells)] if endings else cells


def _is_decimal_mark(number: str, mark: str, other: str) -> bool:
    if other in number:
        return number.rindex(mark) > number.rindex(other)
    return number.count(mark) == 1 and not re.fullmatch(_GROUPED[other], number.strip("(\u2212-)"))


def decimal_mark(rows: Sequence[Sequence[str]]) -> tuple[str, bool]:
    """The decimal mark, and whether a number proves it. 1,234 proves nothing, but beside 987 it is a whole number."""
    columns = [[cell for cell in cells if _NUMBER.fullmatch(cell)] for cells in zip(*rows, strict=False)]
    numbers = [cell for cells in columns for cell in cells]
    for mark, other in ",.", ".,":
        if any(mark in cell and _is_decimal_mark(cell, mark, other) for cell in numbers):
            return mark, True
    for mark, other in ",.", ".,":
        marked = [cells for cells in columns if any(mark in cell for cell in cells)]
        if len({cell for cells in marked for cell in cells if re.fullmatch(r"-?[1-9]\d{1,2}", cell)}) > 2:
            return other, True
    return "," if any("," in cell for cell in numbers) else ".", False
