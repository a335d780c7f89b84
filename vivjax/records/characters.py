"""Open a text file, packed or not, whatever wrote it."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import chardet
import pyarrow as pa

from vivjax.errors import InputError
from vivjax.records import limits
from vivjax.records.table import listing

# A table has too few letters to tell code pages apart. Another one garbles names, and `units.doubtful` sees that.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_HEAD_BYTES, _BLOCK_BYTES = 1 << 16, 1 << 24


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise InputError(f"the archive holds {len(names)} files ({listing(names)}), not one. Unpack it.")
        return archive.open(names[0])


UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": _only_member,
}


def _open_bytes(path: Path) -> IO[bytes]:
    return UNPACKERS.get(path.suffix.lower(), lambda plain: plain.open("rb"))(path)


def _check_size(path: Path) -> None:
    """A packed file need not state its size, so it is unpacked once without keeping anything."""
    limits.check_unpacked(path.stat().st_size)
    if path.suffix.lower() in UNPACKERS:
        with _open_bytes(path) as file:
            size = 0
            while block := file.read(_BLOCK_BYTES):
                limits.check_unpacked(size := size + len(block), path)


def open_text(path: Path) -> IO[str]:
    _check_size(path)
    with _open_bytes(path) as file:
        found = chardet.detect(file.read(_HEAD_BYTES + 1), max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)
    if (encoding := found["encoding"]) is None:
        raise InputError("it is not text, and its suffix names no other format that is read. Rename or export it.")
    return io.TextIOWrapper(_open_bytes(path), "utf-8" if encoding == "ascii" else encoding, errors="replace")
