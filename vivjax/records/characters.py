"""Open a text file, whatever wrote it."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import pyarrow as pa

from vivjax.errors import InputError
from vivjax.records.table import listing

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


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


def open_bytes(path: Path) -> IO[bytes]:
    return UNPACKERS.get(path.suffix.lower(), lambda plain: plain.open("rb"))(path)


def open_text(path: Path) -> IO[str]:
    with open_bytes(path) as file:
        head = file.read(1 << 16)
    lines = head[: (head.rfind(b"\n") + 1) // 2 * 2] or head  # So that no character is cut in half.
    match = charset_normalizer.from_bytes(
        lines, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False
    ).best()
    encoding = match.encoding if match and match.encoding != "utf_8" else "utf_8_sig"
    return io.TextIOWrapper(open_bytes(path), encoding, errors="replace")
