"""Writing results so that nothing is lost or misread."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from vivjax.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FORMULA = r"^(?=[=+\-@\t\r])"  # A spreadsheet runs a cell that starts like this.


def write_atomically(path: Path, content: bytes) -> None:
    """Whenever the process dies, the path holds the whole of the old content or the whole of the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write there ({error.strerror}). Choose another folder.") from error


def write_table(path: Path, table: "pd.DataFrame") -> None:
    """Write a CSV file in which users' text stays text: a path gains "./" if it must, other text an apostrophe."""
    safe = table.copy()
    for name in table.select_dtypes(exclude="number").columns.drop("window_start", errors="ignore"):
        safe[name] = table[name].astype("string").str.replace(FORMULA, "./" if name == "source" else "'", regex=True)
    write_atomically(path, safe.to_csv(index=False, float_format="%.7g", lineterminator="\n").encode())
