"""The cells of a text table: numbers, time stamps and blanks as people write them."""

import csv
import re
import unicodedata
from collections.abc import Container, Iterable

SPACES = " "
_NUMBER = re.compile(r"[-+(\u2212]?(\d+([.,'\u00a0\u202f]\d+)*[.,]?|[.,]\d+)([eEdD][-+\u2212]?\d+)?[-)]?")
_BLANK = re.compile(r"|[-+]?(nan|inf|infinity)|#?n/?a|#[\w/]+[!?]|null|none|-+", re.IGNORECASE)
_STAMP = re.compile(r"(.{6,20}[ T])?\d\d?:\d\d(:\d\d([.,:]\d+)?)?( ?[-+\w:]{1,6})?|\d+([-/])\w+\5\d+|\d+\.\d+\.\d{4}")
_NUMERALS = str.maketrans("\u2212d", "-e", "' ")  # Fortran writes exponents with D.
_GROUPED = {".": r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", ",": r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"}


def split(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES and '"' not in line:
        return line.split()
    cells = (
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else line.split(delimiter)
    )
    return [cell.strip() for cell in cells]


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
    return 2 * sum(is_value(cell) or bool(_BLANK.fullmatch(cell)) for cell in filled) >= len(filled)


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


def decimal_mark(cells: Iterable[str]) -> str:
    """The decimal mark. A comma is one unless it only groups thousands in a table that has decimal points."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    commas = [number for number in numbers if "," in number]
    grouping = all(re.fullmatch(_GROUPED["."], number) for number in commas)
    return "." if not commas or (grouping and any("." in number for number in numbers)) else ","
