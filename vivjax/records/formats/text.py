"""CSV and plain text, which includes Campbell's TOA5."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from vivjax.errors import InputError
from vivjax.records import limits
from vivjax.records.characters import open_text
from vivjax.records.formats.cells import SPACES, is_blank, is_data, split, to_number, without_endings
from vivjax.records.formats.layout import Layout, find_layout, with_decimal_mark
from vivjax.records.table import Table, in_memory, kind_of

_HEAD_LINES, _MOST_HEAD_LINES = 300, 3000
_BLOCK_CHARACTERS = 1 << 24
_PIECE_LINES = 200  # One odd line sends no more than these the slow way.
_FEWEST_TO_JUDGE = 10  # Fewer values do not show what range is plausible.


def read(path: Path, variable: str | None, whole: bool = False) -> Table:
    with open_text(path) as file:
        return parse(file, whole)


def parse(file: IO[str], whole: bool = False, delimiter: str | None = None) -> Table:
    """With `whole`, all rows decide whether a column holds numbers, dates stay text, and no row is given up."""
    head = _head(file)
    layout = find_layout([line.rstrip("\n") for line in head], delimiter)
    limits.check_shape(0, len(layout.columns))
    blocks = _blocks("".join(head[layout.first_line :]), file)
    first = next(blocks, "")
    layout = with_decimal_mark(layout, first)
    parser = _Parser(layout, whole)
    cells = parser.table(itertools.chain([first] if first else [], blocks))
    columns, arrays = [], []
    for column, values in zip(layout.columns, cells.columns, strict=True):
        values = _numbers_or_text(values, layout.decimal) if whole else _with_times(values)
        arrays.append(values.to_numpy())
        unit = "UTC" if getattr(values.type, "tz", None) else column.unit
        columns.append(replace(column, kind=kind_of(arrays[-1].dtype) if whole else column.kind, unit=unit))
    if not parser.ended and not whole:
        arrays[-1] = _without_cut_number(arrays[-1])
    preamble = tuple(line.rstrip("\n") for line in head[: layout.first_line])
    return replace(in_memory(columns, arrays), preamble=preamble, notes=parser.notes)


def _head(file: IO[str]) -> list[str]:
    lines: list[str] = []
    wanted = _HEAD_LINES
    while len(lines) < wanted and (line := _line(file)):
        if len(lines) > wanted - 20 and re.match(r'"?[#%A-Za-z]', line):  # The rows of numbers have yet to start.
            wanted = min(wanted + _HEAD_LINES, _MOST_HEAD_LINES)
        while len(lines) < 10 and line.count('"') % 2 and len(line) < 1000 and re.search(r'(^|[,;\t])"[^"]+\n', line):
            if not (more := _line(file)):
                break
            line = f"{line[:-1]} {more}"  # A heading that a spreadsheet wraps inside its cell.
        lines.append(line)
    return lines


def _line(file: IO[str]) -> str:
    line = file.readline(limits.MAX_LINE)
    if len(line) == limits.MAX_LINE:
        raise InputError(f"a line is over the limit of {limits.MAX_LINE} characters. Save a row for each sample.")
    return line


def _blocks(first: str, file: IO[str]) -> Iterator[str]:
    while block := "".join([first, file.read(_BLOCK_CHARACTERS), _line(file)]):
        yield block.replace("\0", "")  # A logger that loses power leaves zeros where its last lines should be.
        first = ""


class _Parser:
    """Rows as Arrow columns: by Arrow where every row is complete and plain, and line by line elsewhere."""

    def __init__(self, layout: Layout, whole: bool) -> None:
        self._layout, self._whole = layout, whole
        types = [pa.float64() if column.kind == "number" and not whole else pa.string() for column in layout.columns]
        self._schema = pa.schema((str(position), type_) for position, type_ in enumerate(types))
        self._broken = 0
        self.ended = True  # Whether the last line has its line end.
        self.notes: tuple[str, ...] = ()

    def table(self, blocks: Iterator[str]) -> pa.Table:
        parts = [self._schema.empty_table()]
        for block in blocks:
            self.ended = block.endswith("\n")
            if (part := self._regular(block)) is not None:
                parts.append(part)
                continue
            lines = block.split("\n")
            for first in range(0, len(lines), _PIECE_LINES):
                piece = lines[first : first + _PIECE_LINES]
                part = self._regular("\n".join(piece))
                parts.append(self._by_line(piece, first + _PIECE_LINES >= len(lines)) if part is None else part)
        return self._without_broken_end(pa.concat_tables(parts))

    def _without_broken_end(self, table: pa.Table) -> pa.Table:
        if not self._broken:
            return table
        filled = np.flatnonzero(_filled(table))
        count = filled[-1] + 1 if len(filled) else 0
        if 2 * (self._broken - (len(table) - count)) >= count or 2 * self._broken > len(table) + 1:
            raise InputError(
                f"most rows do not have {table.num_columns} cells. Check the separator and the decimal mark."
            )
        if count < len(table):
            self.notes = ("the file's last line is cut short, and was left out",)
        return table.slice(0, count)

    def _regular(self, text: str) -> pa.Table | None:
        if self._layout.endings:
            return None
        if self._layout.delimiter == SPACES:
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text.encode()),
                pyarrow.csv.ReadOptions(column_names=self._schema.names, use_threads=False, block_size=1 << 27),
                pyarrow.csv.ParseOptions(delimiter=self._layout.delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=self._schema,
                    decimal_point=self._layout.decimal,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if self._whole and self._has_other_rows(table):
            return None
        if table.num_columns > 1 and all(column.null_count for column in table.columns):
            return table.filter(_filled(table))
        return table

    def _has_other_rows(self, table: pa.Table) -> bool:
        """Read as text, a repeated header or a footer parses as well as any row."""
        numeric = [
            cells for cells, column in zip(table.columns, self._layout.columns, strict=True) if column.kind == "number"
        ]
        digits = [
            pc.match_substring_regex(cells, r"^[^a-zA-Z]*\d").fill_null(False).to_numpy() for cells in numeric[:3]
        ]
        doubtful = table.filter(~np.any(digits, axis=0)) if digits else table.slice(0, 0)
        rows = zip(*(cells.fill_null("").to_pylist() for cells in doubtful.columns), strict=True)
        return any(any(row) and not is_data([cell.strip() for cell in row], self._layout.worded) for row in rows)

    def _by_line(self, lines: list[str], is_last: bool) -> pa.Table:
        """For comments, footers, ragged rows and cells that are no plain number."""
        layout, width = self._layout, len(self._layout.columns)
        named = max(position + 1 for position, column in enumerate(layout.columns) if column.name or not position)
        rows = []
        for number, line in enumerate(lines, 1):
            cells = without_endings(split(line, layout.delimiter), layout.endings)
            is_cut = is_last and number == len(lines) and not self.ended
            padded = self._whole and layout.delimiter != SPACES and not is_cut  # Empty cells at the end left off.
            if (named <= len(cells) or padded) and not any(cells[width:]):
                if is_data(cells, layout.worded):
                    rows.append((cells + [""] * width)[:width])
            elif is_data(cells, layout.worded) and (0 in layout.worded or not re.match(r"[^\W\d]", cells[0])):
                if self._whole and not is_cut:
                    raise InputError(
                        f"the row {line[:80]!r} has {len(cells)} cells, not {width}. Correct or delete it."
                    )
                rows.append([""] * width)  # Its cells cannot be told apart, but it still takes up one sample.
                self._broken += 1
        columns = [
            [cell or None for cell in cells]
            if type_ == pa.string()
            else pa.array([to_number(cell, layout.decimal) if cell else None for cell in cells], type_)
            for type_, cells in zip(self._schema.types, zip(*rows, strict=True), strict=False)
        ]
        return pa.table(columns, schema=self._schema) if rows else self._schema.empty_table()


def _filled(table: pa.Table) -> np.ndarray:
    return np.any([column.is_valid().to_numpy() for column in table.columns], axis=0)


def _numbers_or_text(cells: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(cells)
    if decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        try:
            return (cells if decimal == "." else pc.replace_substring(cells, ",", ".")).cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    sample = [cell for cell in cells.drop_null().to_numpy()[:: len(cells) // 1000 + 1] if not is_blank(cell)]
    if 3 * sum(np.isfinite(to_number(cell, decimal)) for cell in sample) < 2 * len(sample):
        return cells
    return pa.chunked_array([[to_number(cell or "", decimal) for cell in cells.to_pylist()]], pa.float64())


def _with_times(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow parses ISO 8601 times far faster than anything else, so they do not stay text."""
    if column.type != pa.string() or not len(column):
        return column
    if re.match(r"\d{4}-\d\d-\d\d[T ]\d", first := column[0].as_py() or ""):
        zoned = re.search(r":.*[-+Z]", first)
        try:
            return column.cast(pa.timestamp("ns", "UTC" if zoned else None))
        except pa.ArrowInvalid:
            pass
    return column


def _without_cut_number(values: np.ndarray) -> np.ndarray:
    """With no line end after it, the last number may be cut short: 1.5e-06 would become a spike of 1.5."""
    if values.dtype.kind != "f" or len(rest := values[:-1][np.isfinite(values[:-1])]) < _FEWEST_TO_JUDGE:
        return values
    plausible = rest.min() - np.ptp(rest) <= values[-1] <= rest.max() + np.ptp(rest)
    return values if plausible else np.append(values[:-1], np.nan)
