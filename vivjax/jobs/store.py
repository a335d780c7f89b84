"""What `identify` has done so far in one output folder: an SQLite file, from which the tables are rebuilt.

A unit's rows arrive in one transaction, so after any crash each is there once or not at all. Every row is filed
under the settings that made it.
"""

import json
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from vivjax.errors import InputError
from vivjax.files import locked
from vivjax.jobs import tables
from vivjax.jobs.joining import File, Scan, Scanned, Unit, shared
from vivjax.jobs.stream import Finished, unpacked

STORE = "identify.sqlite"
STORE_VERSION = 1
APPLICATION = int.from_bytes(b"vivj")  # In the file's header, which tells it from any other database.
SAVE_EVERY_S = 2.0
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {STORE_VERSION};
CREATE TABLE files (settings TEXT, path TEXT, facts TEXT, PRIMARY KEY (settings, path));
CREATE TABLE units (
    settings TEXT, key TEXT, path TEXT, scada TEXT, windows INTEGER, has_yaw INTEGER, packed BLOB,
    PRIMARY KEY (settings, key)
);
COMMIT;
"""


class Known(NamedTuple):
    """Of a unit that is done."""

    scada: str  # The digest of the SCADA rows that it used.
    windows: int
    has_yaw: bool
    refused: str = ""


def is_store(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(72)[68:] == APPLICATION.to_bytes(4)
    except OSError:
        return False


class Store(ExitStack):
    """With no folder it holds everything in memory. A folder is made only when there is a result to keep in it."""

    def __init__(self, folder: Path | None, settings: str, claim: Callable[[], object]) -> None:
        super().__init__()
        self.scans: dict[str, Scanned] = {}  # By path.
        self.known: dict[str, Known] = {}  # By key.
        self._folder, self._settings, self._claim = folder, settings, claim
        self._database: sqlite3.Connection | None = None
        self._held: dict[str, bytes] = {}  # Rows that are not for keeping.
        self._new_files: list[Scanned] = []
        self._new_units: list[tuple] = []
        self._saved_at = time.monotonic()

    def load(self) -> None:
        """If the folder has a store, hold it against other runs and read what it has under these settings."""
        if self._folder is None or not (self._folder / STORE).exists():
            return
        with self._connected() as database:
            query = "SELECT path, facts FROM files WHERE settings = ? ORDER BY rowid"
            for path, facts in database.execute(query, [self._settings]):
                path, (name, stamp, scan) = json.loads(path), json.loads(facts)
                self.scans[path] = File(name, path, tuple(stamp)), shared(Scan(*scan))
            query = "SELECT key, scada, windows, has_yaw FROM units WHERE settings = ?"
            self.known = {key: Known(*facts) for key, *facts in database.execute(query, [self._settings])}

    def add_scan(self, file: File, scan: Scan) -> None:
        self.scans[file.path] = file, shared(scan)
        if self._folder is not None and file.data is None:
            self._new_files.append(self.scans[file.path])
        self._save_when_due()

    def add_unit(self, done: Finished, scada: str) -> None:
        key, file = done.unit.key, done.unit.files[0][0]
        self.known[key] = Known(scada, done.windows, done.has_yaw, done.refused)
        if self._folder is not None and file.data is None and done.final:
            self._new_units.append((key, json.dumps(file.path), scada, done.windows, done.has_yaw, done.packed))
        else:
            self._held[key] = done.packed
        self._save_when_due()

    def rows(self, unit: Unit) -> list[tables.Rows]:
        """Call `save` first."""
        key = unit.key
        if key in self._held:
            return unpacked(self._held[key], unit.name)
        with self._connected() as database:
            query = "SELECT packed FROM units WHERE settings = ? AND key = ?"
            return unpacked(database.execute(query, [self._settings, key]).fetchone()[0], unit.name)

    def save(self, anyway: bool = False) -> None:
        """With `anyway`, the folder is made and held even if there is nothing to keep in it."""
        self._saved_at = time.monotonic()
        if self._folder is None or not (anyway or self._database or self._new_units or len(self._new_files) > 200):
            return
        files = [(json.dumps(file.path), json.dumps([file.name, file.stamp, scan])) for file, scan in self._new_files]
        with self._connected() as database, database:
            database.executemany("REPLACE INTO files VALUES (?, ?, ?)", [(self._settings, *row) for row in files])
            units = [(self._settings, *row) for row in self._new_units]
            database.executemany("REPLACE INTO units VALUES (?, ?, ?, ?, ?, ?, ?)", units)
        self._new_files, self._new_units = [], []

    def forget_others(self, paths: set[str], keys: set[str]) -> None:
        """Drop what these files gave before they changed or were continued."""
        if self._database is None:
            return
        with self._connected() as database, database:
            stored = database.execute("SELECT key, path FROM units WHERE settings = ?", [self._settings])
            stale = [(self._settings, key) for key, path in stored if key not in keys and json.loads(path) in paths]
            database.executemany("DELETE FROM units WHERE settings = ? AND key = ?", stale)

    def _save_when_due(self) -> None:
        if time.monotonic() - self._saved_at > SAVE_EVERY_S or (self._new_units and not self._database):
            self.save()

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        assert self._folder is not None
        path = self._folder / STORE
        try:
            self._database = self._database or self._connect(path)
            yield self._database
        except InputError:
            raise
        except (sqlite3.DatabaseError, zlib.error, ValueError, TypeError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_BUSY")):
                raise InputError(
                    f"{path}: cannot write there ({error}). Check its free space and permissions, "
                    "and run the same command again: it resumes."
                ) from error
            raise InputError(
                f"{path} is damaged ({error}). Restore it from a copy, or delete it to analyse every file again."
            ) from error

    def _connect(self, path: Path) -> sqlite3.Connection:
        self.enter_context(locked(path.parent, "identify"))
        self._claim()
        database = sqlite3.connect(path)
        self.callback(database.close)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > STORE_VERSION:
            raise InputError(
                f"{path} has format {version}, and this vivjax reads up to {STORE_VERSION}. Upgrade vivjax."
            )
        if not version:
            database.executescript(_SCHEMA)
        return database
