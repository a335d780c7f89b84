"""Spreadsheets. A sheet has the titles, units rows and footers of a text table, so it is read as one."""

import datetime
import io
import re
import zipfile
from pathlib import Path
from typing import Any

from vivjax.errors import InputError
from vivjax.records import limits
from vivjax.records.formats import text
from vivjax.records.table import Table, Undecided, listing

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read(path: Path, variable: str | None, whole: bool = False) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    with path.open("rb") as file:
        if not file.read(4).startswith((b"PK", _OLD_EXCEL)) and path.suffix.lower() == ".xls":
            return text.read(path, variable, whole)  # Loggers name text so, to have Excel open it.
    if zipfile.is_zipfile(path):
        limits.check_archive(path)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        try:
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        except CalamineError as error:
            if asked := re.search(r"(\d+) cells requested", str(error)):
                limits.check_cells(int(asked[1]))
            raise
        sheet = _choose(sheets, variable)
        limits.check_cells(sheet.height * sheet.width)
        lines = ["\t".join(map(_spelled, row)) + "\n" for row in sheet.iter_rows(preserve_errors=True)]
    return text.parse(io.StringIO("".join(lines)), whole, "\t")


def _choose(sheets: dict[str, Any], variable: str | None) -> Any:
    """The sheet that is named, or else the only long one. The others hold notes and settings."""
    longest = max((sheet.height for sheet in sheets.values()), default=0)
    if not longest:
        raise InputError("all its sheets are empty. Save it again with the values in it.")
    if variable is None:
        found = [name for name, sheet in sheets.items() if sheet.height > longest / 10]
        found = [name for name in found if _has_numbers(sheets[name])] or found
    else:
        found = [name for name in sheets if name.strip().casefold() == variable.strip().casefold()]
    if len(found) == 1:
        return sheets[found[0]]
    options = listing([f"{name} ({sheets[name].height} x {sheets[name].width})" for name in found or sheets])
    if variable is None:
        raise Undecided(f"several sheets hold data. Choose with --variable from: {options}.")
    raise InputError(f"it has no sheet {variable!r}. Choose with --variable from: {options}.")


def _has_numbers(sheet: Any) -> bool:
    return any(isinstance(cell, int | float) for row in sheet.to_python(nrows=300) for cell in row)


def _spelled(cell: object) -> str:
    if isinstance(cell, float):
        # Exactly three decimals could be taken for a group of thousands, if cells of text have decimal commas.
        spelled = repr(cell).removesuffix(".0")
        return spelled + "0" if spelled[-4:-3] == "." else spelled
    if isinstance(cell, str):
        words = " ".join(cell.split())
        return '"' + words.replace('"', '""') + '"' if '"' in words else words
    if isinstance(cell, datetime.timedelta):
        return _spelled(cell.total_seconds())
    return str(cell) if isinstance(cell, int | datetime.date | datetime.time) else "#N/A"
