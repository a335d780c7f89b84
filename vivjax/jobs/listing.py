"""Files, folders and patterns, as a list of records."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from vivjax.errors import InputError
from vivjax.files import begins_with, read_manifest
from vivjax.records import is_record_name

_TABLES = ("modes.csv", "candidates.csv", "windows.csv", "truth.csv", "cases.csv")  # Ours if they begin "source,".
_NEVER = (".toml", ".json", ".html", ".md", ".sqlite")


def list_records(given: Iterable[Any], besides: Iterable[object] = ()) -> tuple[list[Any], int]:
    """Each record once, and how many files in folders were passed over as not being named like records.

    What is named outright is always taken. Folders and patterns leave out vivjax's results and the paths `besides`.
    """
    others = {os.path.realpath(each) for each in besides if isinstance(each, str | os.PathLike)}
    results = cache(_results_in)
    distinct: dict[object, Any] = {}
    passed_over = 0
    for source in given:
        if not isinstance(source, str | os.PathLike):
            distinct.setdefault(id(source), source)
        elif os.path.exists(source) and not os.path.isdir(source):
            distinct.setdefault(os.path.realpath(source), source)
        else:
            taken = 0
            for path, wanted in _expanded(os.fspath(source)):
                real, (folder, name) = os.path.realpath(path), os.path.split(path)
                if real in others or name.lower().endswith(_NEVER) or name in results(folder):
                    continue
                if wanted:
                    distinct.setdefault(real, path)
                taken, passed_over = taken + wanted, passed_over + (not wanted)
            if not taken:
                raise InputError(
                    f"{source}: no file there is named like a record. "
                    "Check the path, or choose the files with a quoted pattern such as 'data/**/*.log'."
                )
    return list(distinct.values()), passed_over


def natural_order(path: str) -> list[tuple[str, int]]:
    """A sort key that puts run_9 before run_10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"([^0-9]*)([0-9]*)", path)]


def _expanded(source: str) -> Iterator[tuple[str, bool]]:
    """Each file, and whether it is wanted. A pattern's own matches are, whatever their suffix."""
    matches = [source] if os.path.isdir(source) else glob.glob(source, recursive=True)
    if not matches:
        raise InputError(f"{source}: no such file. Check the path.")
    found, walked = {}, set[str]()
    for match in matches:
        if not os.path.isdir(match):
            found[match] = not os.path.basename(match).startswith("~$")
        else:
            found |= {path: is_record_name(path) for path in _walk(match, walked) if path not in found}
    return ((path, found[path]) for path in sorted(found, key=lambda path: (natural_order(path), path)))


def _walk(top: str, walked: set[str]) -> Iterator[str]:
    """Links are followed, but into no folder twice."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}. Check its permissions, or name the other folders.")

    for folder, folders, names in os.walk(top, onerror=refuse, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in walked
        walked.add(real)
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        yield from (os.path.join(folder, name) for name in names if is_new and not name.startswith("."))


def _results_in(folder: str) -> set[str]:
    """The names of the files there that vivjax wrote and that are no records."""
    names = {name for name in _TABLES if begins_with(Path(folder, name), "source,")}
    for command, entry in read_manifest(folder).items():
        if not command.startswith(("simulate", "generate")):
            names.update(entry["files"])
    return names
