"""CSV and plain text."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from vivjax.errors import InputError
from vivjax.records.formats.layout import SPACES, Layout, find_layout, is_blank, is_data, split, to_number
from vivjax.records.table import Column, Table, in_memory, kind_of

_HEAD_LINES = 300
_FEWEST_TO_JUDGE = 10  # Fewer values do not show what range is plausible.


def read(path: Path, variable: str | None) -> Table:
    layout, preamble, body = _open(path)
    try:
        columns, arrays = _parse_regular(body, layout)
    except pa.ArrowInvalid:
        columns, arrays = layout.columns, _parse_by_line(body, layout)
    if not body.endswith("\n"):
        arrays[-1] = _without_cut_number(arrays[-1])
    return replace(in_memory(columns, arrays), preamble=preamble)


def read_all(path: Path, variable: str | None) -> Table:
    """As `read`, but all rows decide whether a column holds numbers, and dates stay as they are written."""
    layout, preamble, body = _open(path)
    cells = _parse_by_line(body, replace(layout, columns=[replace(column, kind="text") for column in layout.columns]))
    arrays = []
    for texts in cells:
        numbers = np.array([to_number(cell, layout.decimal) for cell in texts])
        words = sum(not is_blank(cell) for cell in texts[np.isnan(numbers)])
        arrays.append(numbers if words <= np.isfinite(numbers).sum() / 2 else np.where(texts == "", None, texts))
    columns = [replace(column, kind=kind_of(array.dtype)) for column, array in zip(layout.columns, arrays, strict=True)]
    return replace(in_memory(columns, arrays), preamble=preamble)


def _open(path: Path) -> tuple[Layout, tuple[str, ...], str]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text[:1000]:
        raise InputError("it is not UTF-8 text, nor named as Parquet, NPY, NPZ, MAT or TDMS. Save it as one of these.")
    head = text.split("\n", _HEAD_LINES)[:_HEAD_LINES]
    layout = find_layout(head)
    body = text[sum(len(line) + 1 for line in head[: layout.first_line]) :]
    return layout, tuple(head[: layout.first_line]), body


def _parse_regular(body: str, layout: Layout) -> tuple[list[Column], list[np.ndarray]]:
    """The fast way, for a table whose every row is complete."""
    if layout.delimiter == SPACES:
        body = "\n".join(" ".join(line.split()) for line in body.split("\n"))
    types = {str(i): pa.float64() if c.kind == "number" else pa.string() for i, c in enumerate(layout.columns)}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode()),
        pyarrow.csv.ReadOptions(column_names=list(types), use_threads=False, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
        pyarrow.csv.ConvertOptions(
            column_types=types, decimal_point=layout.decimal, null_values=[""], strings_can_be_null=True
        ),
    )
    if table.num_columns > 1 and all(column.null_count for column in table.columns):
        table = table.filter(np.any([column.is_valid().to_numpy() for column in table.columns], axis=0))
    parsed = [_with_times(values) for values in table.columns]
    columns = [
        replace(column, unit="UTC") if getattr(values.type, "tz", None) else column
        for column, values in zip(layout.columns, parsed, strict=True)
    ]
    return columns, [values.to_numpy() for values in parsed]


def _with_times(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow parses ISO 8601 times far faster than anything else, so they do not stay text."""
    if column.type == pa.string() and re.match(r"\d{4}-\d\d-\d\d[T ]\d", first := column[0].as_py() or ""):
        zoned = re.search(r":.*[-+Z]", first)
        try:
            return column.cast(pa.timestamp("ns", "UTC" if zoned else None))
        except pa.ArrowInvalid:
            pass
    return column


def _parse_by_line(body: str, layout: Layout) -> list[np.ndarray]:
    """The slow way, for comments, footers, ragged rows and cells that are no plain number."""
    width = len(layout.columns)
    named = max(position + 1 for position, column in enumerate(layout.columns) if column.name or not position)
    rows = []
    for line in body.split("\n"):
        cells = split(line, layout.delimiter)
        if named <= len(cells) and not any(cells[width:]):
            if is_data(cells, layout.worded):
                rows.append((cells + [""] * width)[:width])
        elif is_data(cells) and not re.match(r"[^\W\d]", cells[0]):
            rows.append([])  # Its cells cannot be told apart, but it still takes up one sample.
    while rows and not rows[-1]:
        rows.pop()
    if 2 * sum(map(bool, rows)) <= len(rows):
        raise InputError(f"most rows do not have {width} cells. Check the separator and the decimal mark.")
    return [
        np.array([to_number(cell, layout.decimal) for cell in cells])
        if column.kind == "number"
        else np.array(cells, dtype=object)
        for column, cells in zip(layout.columns, zip(*(row or [""] * width for row in rows), strict=True), strict=True)
    ]


def _without_cut_number(values: np.ndarray) -> np.ndarray:
    """With no line end after it, the last number may be cut short: 1.5e-06 would become a spike of 1.5."""
    if values.dtype.kind != "f" or len(rest := values[:-1][np.isfinite(values[:-1])]) < _FEWEST_TO_JUDGE:
        return values
    plausible = rest.min() - np.ptp(rest) <= values[-1] <= rest.max() + np.ptp(rest)
    return values if plausible else np.append(values[:-1], np.nan)
