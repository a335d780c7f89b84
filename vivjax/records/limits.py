"""How much a file may hold. Each limit is checked before the memory that it guards is asked for."""

import zipfile
from pathlib import Path

from vivjax.errors import InputError

MAX_CHANNELS = 1024
MAX_COLUMNS = 16_384  # As many as a spreadsheet has.
MAX_SAMPLES = 2_000_000_000  # A channel's, in one file: 115 days at 200 Hz.
MAX_STAMPS = 200_000_000  # A time column is held in memory whole.
MAX_CELLS = 30_000_000  # Of a spreadsheet, from its first filled cell to its last.
MAX_LINE = 1 << 20  # characters
MAX_UNPACKED_BYTES = 4 << 30  # Of a file that is read whole.
# Measurements pack to a tenth at best, so a file that swells far more is refused long before it fills the memory.
_MOST_SWELLING, _HARMLESS_BYTES = 100, 256 << 20


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"it has {columns} columns, and the limit is {MAX_COLUMNS}. Save a column for each channel.")
    if rows > MAX_SAMPLES:
        raise InputError(f"it spans {rows} samples, and the limit is {MAX_SAMPLES}. Split it, or check its times.")


def check_stamps(count: int) -> None:
    if count > MAX_STAMPS:
        raise InputError(f"it has {count} time stamps, and the limit is {MAX_STAMPS}. Split it into shorter files.")


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"a sheet spans {count} cells, and the limit is {MAX_CELLS}. "
            "Delete any stray cell far from the table, or save it as CSV."
        )


def check_unpacked(size: int, path: Path | None = None) -> None:
    """Refuse to hold `size` bytes of a file in memory. With `path`, they must also be in proportion to the file."""
    limit = MAX_UNPACKED_BYTES
    if path is not None:
        limit = min(limit, max(_HARMLESS_BYTES, _MOST_SWELLING * path.stat().st_size))
    if size > limit:
        raise InputError(
            f"unpacked, it is over the limit of {limit >> 20} MiB for such a file. "
            "Split it, or save it as Parquet, HDF5, TDMS or NPY, which are read in pieces."
        )


def check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        check_unpacked(sum(member.file_size for member in archive.infolist()), path)
