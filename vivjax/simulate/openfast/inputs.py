"""Read and change single values in the input files of OpenFAST and TurbSim.

Their lines are `value Key - comment`. openfast-io reads and writes whole decks, but of its own release only. Editing
by key leaves every other line as the user wrote it, whatever the release.
"""

import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vivjax.errors import InputError
from vivjax.records.table import naming

Value = bool | int | float | str | Path | Sequence[float]

_TOKEN = re.compile(r"""@?"[^"]*"|@?'[^']*'|[^\s,]+""")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([ed][+-]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class InputFile:
    """The lines of one file. Changes return a new object, and the file at `path` is never written."""

    path: Path
    lines: tuple[str, ...]

    @classmethod
    def read(cls, path: Path) -> "InputFile":
        with naming(str(path)):
            return cls(path, tuple(path.read_text(encoding="utf-8", errors="surrogateescape").split("\n")))

    def __contains__(self, key: str) -> bool:
        return any(self._rows(key))

    def words(self, key: str) -> list[str]:
        return [token[0].strip("\"'") for token in _split(self.lines[self._row(key)])[0]]

    def number(self, key: str, default: float | None = None) -> float:
        """The value of `key`. A `default` stands for a word such as "default"."""
        word = self.words(key)[0]
        if _NUMBER.fullmatch(word):
            return float(word.lower().replace("d", "e"))
        if default is None:
            raise InputError(f"{self.path}: {key} is {word!r}. Write a number there.")
        return default

    def file(self, key: str) -> Path:
        return self._locate(self.words(key)[0])

    def named_files(self) -> list[Path]:
        """The existing files that any value names."""
        return [path for line in self.lines for _, path in self._files_in(line)]

    def with_values(self, values: Mapping[str, Value]) -> "InputFile":
        lines = list(self.lines)
        for key, value in values.items():
            row = self._row(key)
            lines[row] = _written(value) + "   " + lines[row][_split(lines[row])[0][-1].end() :].lstrip(" \t,")
        return replace(self, lines=tuple(lines))

    def with_present(self, values: Mapping[str, Value]) -> "InputFile":
        """As `with_values`, for keys that only some releases have."""
        return self.with_values({key: value for key, value in values.items() if key in self})

    def with_outputs(self, channels: Sequence[str]) -> "InputFile":
        """Replace the first OutList."""
        heads = [line.strip().strip('"').upper() for line in self.lines]
        start = next((row for row, head in enumerate(heads) if head.startswith("OUTLIST")), len(heads))
        end = next((row for row in range(start, len(heads)) if heads[row].startswith("END")), None)
        if end is None:
            raise InputError(f"{self.path}: it has no OutList closed by a line END. Check that OpenFAST runs the deck.")
        return replace(self, lines=(*self.lines[: start + 1], *map(_written, channels), *self.lines[end:]))

    def movable(self) -> "InputFile":
        """With an absolute path for every file it names, so that a copy works from any folder."""
        return self._renamed(lambda path: path)

    def write(self, path: Path) -> None:
        lines = self._renamed(lambda named: _through_link(named, path.parent)).lines
        path.write_text("\n".join(lines), encoding="utf-8", errors="surrogateescape")

    def _renamed(self, rename: Callable[[Path], Path]) -> "InputFile":
        lines = list(self.lines)
        for row, line in enumerate(self.lines):
            for token, path in reversed(list(self._files_in(line))):
                start = token.start() + token[0].startswith("@")
                lines[row] = lines[row][:start] + _written(rename(path)) + lines[row][token.end() :]
        return replace(self, lines=tuple(lines))

    def _rows(self, key: str) -> Iterator[int]:
        """The first two lines are a title and free text."""
        return (row for row, line in enumerate(self.lines) if row > 1 and _split(line)[1] == _plain(key))

    def _row(self, key: str) -> int:
        row = next(self._rows(key), None)
        if row is None:
            raise InputError(f"{self.path}: no line sets {key}. Give a deck in the format of OpenFAST 4.")
        return row

    def _locate(self, name: str) -> Path:
        return self.path.parent / name.replace("\\", "/")

    def _files_in(self, line: str) -> Iterator[tuple[re.Match[str], Path]]:
        for token in _split(line)[0]:
            name = token[0].removeprefix("@").strip("\"'")
            if not _NUMBER.fullmatch(name) and os.path.isfile(path := self._locate(name)):
                yield token, path


def _through_link(path: Path, folder: Path) -> Path:
    """Some modules cut a name at a space or comma, even in quotes. Such a folder is reached by a link in `folder`."""
    if not re.search(r"[\s,;'!#%]", str(path.parent)):
        return path
    link = folder / f"folder_{zlib.crc32(bytes(path.parent)):08x}"
    if not link.exists():
        link.symlink_to(path.parent, target_is_directory=True)
    return Path(link.name, path.name)


def _split(line: str) -> tuple[list[re.Match[str]], str]:
    """A line's values and its key: the first bare word after the first value."""
    values: list[re.Match[str]] = []
    if not line.lstrip().startswith(("!", "#", "%")):
        for token in _TOKEN.finditer(line):
            if values and token[0][0] not in "\"'" and not _NUMBER.fullmatch(token[0]):
                return values, _plain(token[0])
            values.append(token)
    return values, ""


def _plain(key: str) -> str:
    """Decks spell both `BldFile(1)` and `BldFile1`."""
    return key.lower().replace("(", "").replace(")", "")


def _written(value: Value) -> str:
    if isinstance(value, str | Path):
        return f'"{value}"'
    if isinstance(value, Sequence):
        return ", ".join(map(_written, value))
    return str(value) if isinstance(value, int) else f"{value:.12g}"
