"""Writing results so that nothing is lost or misread."""

import errno
import glob
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vivjax.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FORMULA = r"^([=+\-@\t\r])"  # A spreadsheet runs a cell that starts like this.
MANIFEST = "vivjax.json"  # Says which command wrote which files of a folder, and in what format.
FORMAT_VERSION = 1  # Of the tables and other files of an output folder. One with no manifest has format 1.
PathLike = str | os.PathLike[str]


def write_atomically(path: Path, content: bytes) -> None:
    """Whenever the process dies, the path holds the whole of the old content or the whole of the new."""
    partial = _partial(path)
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
        raise cannot_write(path, error) from error


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}.partial")


@contextmanager
def writing_together(folder: Path, names: Sequence[str]) -> Iterator[Callable[[str, bytes], None]]:
    """Give `write(name, more)`, and replace all the files at the end. Old and new ones never lie side by side.

    The caller must hold the folder's lock, as this clears away what a killed process left half written.
    """

    def write(name: str, content: bytes) -> None:
        files[name].write(content)

    try:
        for stale in (path for name in names for path in folder.glob(f".{glob.escape(name)}.[0-9]*.partial")):
            stale.unlink()
        with ExitStack() as cleanup:
            with ExitStack() as stack:
                files = {}
                for name in names:
                    cleanup.callback(_partial(folder / name).unlink, missing_ok=True)
                    files[name] = stack.enter_context(_partial(folder / name).open("wb"))
                yield write
                for file in files.values():
                    file.flush()
                    os.fsync(file.fileno())
            for name in names[1:]:
                (folder / name).unlink(missing_ok=True)
            for name in names:
                _partial(folder / name).replace(folder / name)
    except OSError as error:
        raise cannot_write(folder, error) from error


@contextmanager
def locked(folder: Path, command: str) -> Iterator[None]:
    """Make the folder, and keep other runs of the command out of it. The lock ends with the process at the latest."""
    import filelock

    lock = filelock.FileLock(folder / f".{command}.lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(
            f"{folder}: another `vivjax {command}` is writing there. Wait for it to end, or choose another folder."
        ) from error
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        yield
    finally:
        lock.release()


def cannot_write(path: PathLike, error: OSError) -> InputError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "Free some space and run the same command again." if full else "Choose another folder."
    return InputError(f"{path}: cannot write there ({error.strerror}). {remedy}")


def write_table(path: Path, table: "pd.DataFrame") -> None:
    write_atomically(path, table_bytes(table))


def table_bytes(table: "pd.DataFrame", header: bool = True) -> bytes:
    safe = _as_text(table, trusted=["window_start"])
    return safe.to_csv(index=False, header=header, float_format="%.7g", lineterminator="\n").encode()


def write_unrounded(path: Path, table: "pd.DataFrame") -> None:
    """`write_table` for rows that came from a user: numbers keep every digit, and no cell or label is trusted."""
    import pyarrow as pa
    from pyarrow import csv

    safe = _as_text(table)
    content = pa.BufferOutputStream()
    csv.write_csv(pa.Table.from_pandas(safe, preserve_index=False), content)
    write_atomically(path, content.getvalue().to_pybytes())


def _as_text(table: "pd.DataFrame", trusted: Iterable[str] = ()) -> "pd.DataFrame":
    """Users' text stays text: a path gains "./" if it must, other text an apostrophe.

    A lone carriage return would go unquoted, and begin a row with what follows it.
    """
    safe = table.copy()
    for name in table.select_dtypes(exclude="number").columns.drop(trusted, errors="ignore"):
        marked = r"./\1" if name == "source" else r"'\1"
        safe[name] = table[name].astype("string").str.replace(FORMULA, marked, regex=True).str.replace("\r", "\n")
    return safe.rename(columns=lambda label: re.sub(FORMULA, r"'\1", str(label)).replace("\r", "\n"))


def read_manifest(folder: PathLike) -> dict[str, dict[str, Any]]:
    """For each command that wrote to the folder, its "files" and the facts that it recorded. Empty if none did.

    Call it before reading results from a folder: it raises InputError if they are of a newer format.
    """
    path = Path(folder) / MANIFEST
    if not os.path.lexists(path):
        return {}
    try:
        manifest = json.loads(path.read_bytes())
        version = manifest["format_version"]
        if version <= FORMAT_VERSION:
            return {name: entry | {"files": [*entry["files"]]} for name, entry in manifest["commands"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged or is not vivjax's ({type(error).__name__}: {error}). "
            "Restore it from a copy, move it away, or use another folder."
        ) from error
    raise InputError(
        f"{folder} holds results of format {version}, and this vivjax reads up to {FORMAT_VERSION}. Upgrade vivjax."
    )


def check_folder(
    out: PathLike,
    command: str,
    outputs: Iterable[str],
    inputs: Iterable[object] = (),
    recognise: Callable[[Path], bool] | None = None,
    verify: Collection[str] = (),
) -> None:
    """Raise InputError unless `command` can write the files named in `outputs` to `out` and destroy nothing.

    It may replace only its own earlier files, and never an input. Inputs that are not paths are passed over.
    `recognise(path)` tells the command's own file where no manifest lists it. Those named in `verify` must pass it
    even if one does, as the user may have put another file in its place. This writes nothing.
    """
    out = Path(out)
    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        option = "workdir" if command == "train" else "--out"
        raise InputError(f"{out}: cannot write there, as {nearest} is not a writable folder. Choose another {option}.")
    present = [name for name in outputs if os.path.lexists(out / name)]
    if present:
        check_not_inputs([out / name for name in present], inputs)
    writers = {name: writer for writer, entry in read_manifest(out).items() for name in entry["files"]}
    for name in present:
        writer = None if name in verify and writers.get(name) == command else writers.get(name)
        writer = writer or (command if recognise and recognise(out / name) else None)
        if writer != command:
            origin = f"was written by `vivjax {writer}`" if writer else f"is not from `vivjax {command}`"
            raise InputError(f"{out / name} {origin} and would be overwritten. Choose another folder, or move it.")


def begins_with(path: Path, start: str) -> bool:
    """For telling a command's own files by their content."""
    return head_of(path, len(start.encode())) == start


def is_report(path: Path, title: str) -> bool:
    """Whether this is a report of vivjax's whose title begins so."""
    head = head_of(path, 1000)
    return head.startswith("<!doctype html>") and f"<title>{title}" in head and "color: #1c2330" in head


def head_of(path: Path, size: int) -> str:
    try:
        with path.open("rb") as file:
            return file.read(size).decode(errors="replace")
    except OSError:
        return ""


def check_not_inputs(outputs: Iterable[PathLike], inputs: Iterable[object]) -> None:
    """Files are compared, not their names, so that links and letter case hide nothing."""
    read = {file_identity(each) for each in inputs if isinstance(each, str | os.PathLike)} - {None}
    for path in outputs:
        if file_identity(path) in read:
            raise InputError(f"{path} is an input and would be overwritten. Choose another place for the output.")


def file_identity(path: PathLike) -> tuple[int, int] | str | None:
    """Equal for two names of one file. None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)  # Some shares number no files.


def claim_folder(
    out: PathLike,
    command: str,
    outputs: Iterable[str],
    inputs: Iterable[object] = (),
    recognise: Callable[[Path], bool] | None = None,
    **facts: Any,
) -> Path:
    """`check_folder`, then make the folder and list the files as the command's in its manifest, with `facts` (JSON).

    Call it before the first write. Calling it again adds files and updates facts. Where bad input should leave no
    folder behind, call `check_folder` before the work and this after it.
    """
    out, outputs = Path(out), list(outputs)
    check_folder(out, command, outputs, inputs, recognise)
    commands = read_manifest(out)
    for entry in commands.values():  # Another command's file that has since been deleted.
        entry["files"] = [name for name in entry["files"] if name not in outputs]
    own = commands.get(command, {"files": []})
    commands[command] = own | facts | {"files": sorted({*own["files"], *outputs})}
    _write_manifest(out, commands)
    return out


def remove_files(out: PathLike, command: str, names: Iterable[str]) -> None:
    """Delete those of the command's own files that are named, and drop them from the manifest.

    A file that the user later gives such a name is then no longer taken for the command's.
    """
    out, commands = Path(out), read_manifest(out)
    own = commands.get(command, {"files": []})
    if dropped := {name for name in names if name in own["files"] and Path(name).name == name}:
        for name in dropped:
            (out / name).unlink(missing_ok=True)
        own["files"] = [name for name in own["files"] if name not in dropped]
        _write_manifest(out, commands)


def _write_manifest(out: Path, commands: dict[str, dict[str, Any]]) -> None:
    manifest = {"format_version": FORMAT_VERSION, "commands": commands}
    write_atomically(out / MANIFEST, (json.dumps(manifest, indent=2) + "\n").encode())
