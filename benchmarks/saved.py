"""One table, saved in the ways that loggers, SCADA systems and spreadsheets save it. benchmarks/files.py tries them."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

Grid = list[list[str]]  # A header, then the rows.


def grid_of(frame: pd.DataFrame) -> Grid:
    return list(csv.reader(io.StringIO(frame.to_csv(index=False))))


def joined(grid: Grid, separator: str = ",", quoting: int = csv.QUOTE_MINIMAL, end: str = "\n") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end).writerows(grid)  # type: ignore[arg-type]
    return text.getvalue()


def _commas(grid: Grid) -> Grid:
    return [
        [cell.replace(".", ",") if re.fullmatch(r"-?\d+\.\d+(e.*)?", cell) else cell for cell in row] for row in grid
    ]


def _with_rows(grid: Grid, at: int, *rows: list[str]) -> Grid:
    return [*grid[:at], *rows, *grid[at:]]


def _padded(grid: Grid, *cells: str) -> list[str]:
    return [*cells, *[""] * (len(grid[0]) - len(cells))]


def _units(grid: Grid) -> list[str]:
    known = {"x_": "m/s²", "y_": "m/s^2", "rpm": "rpm", "yaw": "deg", "frequency": "Hz", "temp": "°C", "wind_": "m/s"}
    return [next((unit for start, unit in known.items() if name.startswith(start)), "-") for name in grid[0]]


def _titled(grid: Grid) -> Grid:
    rows = ("Tower T22, Höhe 78 m",), ("Exported", "2024-03-26 08:00"), ("Gain", "20"), ()
    return _with_rows(grid, 0, *(_padded(grid, *row) for row in rows))


def _zipped(content: bytes) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/table.csv", content)
    return packed.getvalue()


# Each name ends with the file's suffix. Text is saved as UTF-8.
TEXTS: dict[str, Callable[[Grid], str | bytes]] = {
    "plain.csv": joined,
    "semicolons.csv": lambda grid: joined(grid, ";"),
    "decimal commas.csv": lambda grid: joined(_commas(grid), ";"),
    "quoted decimal commas.csv": lambda grid: joined(_commas(grid)),
    "tabs.tsv": lambda grid: joined(grid, "\t"),
    "tabs named as Excel.xls": lambda grid: joined(_commas(grid), "\t"),
    "bars.txt": lambda grid: joined(grid, "|"),
    "all quoted.csv": lambda grid: joined(grid, quoting=csv.QUOTE_ALL),
    "padded cells.csv": lambda grid: joined([[f" {cell} " for cell in row] for row in grid]),
    "separator line.csv": lambda grid: "sep=;\n" + joined(grid, ";"),
    "byte-order mark.csv": lambda grid: "\ufeff" + joined(grid),
    "CRLF.csv": lambda grid: joined(grid, end="\r\n"),
    "CR.csv": lambda grid: joined(grid, end="\r"),
    "no last line end.csv": lambda grid: joined(grid)[:-1],
    "UTF-16.txt": lambda grid: joined(grid, "\t", end="\r\n").encode("utf-16"),
    "UTF-16 big-endian with no mark.csv": lambda grid: joined(grid).encode("utf-16-be"),
    "Windows-1252.csv": lambda grid: joined(_titled(_with_rows(grid, 1, _units(grid)))).encode("cp1252"),
    "title rows.csv": lambda grid: joined(_titled(grid)),
    "title line.csv": lambda grid: "Tower T22, March 2024\n\n" + joined(grid),
    "units row.csv": lambda grid: joined(_with_rows(grid, 1, _units(grid))),
    "empty rows.csv": lambda grid: joined([[], *_with_rows(grid, 3, [], _padded(grid)), _padded(grid), []]),
    "trailing separators.csv": lambda grid: joined([[*row, "", ""] for row in grid]),
    "header repeated.csv": lambda grid: joined(_with_rows(grid, 4, grid[0])),
    "footer.csv": lambda grid: joined([*grid, [], _padded(grid, "End of export")]),
    "upper case.csv": lambda grid: joined([[name.upper() for name in grid[0]], *grid[1:]]),
    "spaces in names.csv": lambda grid: joined([[f" {name.replace('_', ' ').title()}" for name in grid[0]], *grid[1:]]),
    "header in a comment.csv": lambda grid: "# Turbine: T22\n# Missing data are NaN\n#\n# " + joined(grid),
    "unnamed index.csv": lambda grid: joined([[str(i - 1) if i else "", *row] for i, row in enumerate(grid)]),
    "columns reversed.csv": lambda grid: joined([row[::-1] for row in grid]),
    "German Excel.csv": lambda grid: joined(_commas(_titled(grid)), ";", end="\r\n").encode("cp1252"),
    "TOA5.dat": lambda grid: (
        '"TOA5","T22","CR1000X","1","Std.03","CPU:a.CR1X","2","Fast"\n'
        + joined(_with_rows(grid, 1, _units(grid), _padded(grid, "", "Smp")), quoting=csv.QUOTE_ALL, end="\r\n")
    ),
    "gzip.csv.gz": lambda grid: gzip.compress(joined(grid).encode(), 1),
    "bzip2.csv.bz2": lambda grid: bz2.compress(joined(grid).encode(), 1),
    "xz.csv.xz": lambda grid: lzma.compress(joined(grid).encode(), preset=0),
    "zstd.csv.zst": lambda grid: pa.compress(joined(grid).encode(), "zstd", asbytes=True),
    "zip.csv.zip": lambda grid: _zipped(joined(grid).encode("utf-16")),
}


def save_text(folder: Path, name: str, frame: pd.DataFrame) -> Path:
    content = TEXTS[name](grid_of(frame))
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def _local(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    return times.tz_convert("Europe/Berlin").tz_localize(None)


def _ticks(times: pd.DatetimeIndex, unit: str) -> np.ndarray:
    return ((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(1, unit)).to_numpy()


# How UTC times are spelled, and the site keys that the spelling needs.
TIMES: dict[str, tuple[Callable[[pd.DatetimeIndex], object], dict[str, Any]]] = {
    "ISO 8601": (lambda times: [time.isoformat() for time in times], {}),
    "Z": (lambda times: times.strftime("%Y-%m-%dT%H:%M:%S.%fZ"), {}),
    "no zone": (lambda times: times.tz_localize(None), {}),
    "offsets": (lambda times: times.tz_convert("Europe/Berlin"), {}),
    "local": (_local, {"time_zone": "Europe/Berlin"}),
    "day first": (lambda times: times.strftime("%d/%m/%Y %H:%M:%S.%f"), {"day_first": True}),
    "month first": (lambda times: times.strftime("%m/%d/%Y %I:%M:%S.%f %p"), {"day_first": False}),
    "day first, unstated": (lambda times: times.strftime("%d/%m/%Y %H:%M:%S.%f"), {}),
    "dots": (lambda times: times.strftime("%d.%m.%Y %H:%M:%S,%f"), {}),
    "month name": (lambda times: times.strftime("%d-%b-%Y %H:%M:%S.%f"), {}),
    "whole seconds": (lambda times: times.strftime("%Y-%m-%d %H:%M:%S"), {}),
    "epoch s": (lambda times: _ticks(times, "s").round(3), {}),
    "epoch ms": (lambda times: _ticks(times, "ms").round().astype(int), {}),
    "epoch ns": (lambda times: _ticks(times, "ms").round().astype(int) * 10**6, {}),
    "spreadsheet days": (lambda times: _ticks(times, "D") + 25569, {}),
}


def _excel(path: Path, frame: pd.DataFrame) -> None:
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame([["Notes"], ["Calm day"]]).to_excel(book, sheet_name="Info", header=False, index=False)
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
        book.sheets["Data"]["A1"] = "Tower T22"


def _naive(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{name: frame[name].dt.tz_localize(None) for name in frame.select_dtypes("datetimetz")})


TABLES: dict[str, Callable[[Path, pd.DataFrame], object]] = {
    "sheet.xlsx": lambda path, frame: _excel(path, _naive(frame)),
    "columns.parquet": lambda path, frame: frame.to_parquet(path),
    "shuffled index.parquet": lambda path, frame: frame.set_axis(np.arange(len(frame))[::-1] ** 2).to_parquet(path),
}
