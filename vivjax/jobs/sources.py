"""The user's records and options, as one stream of windows that are ready to transform."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.jobs.listing import list_records
from vivjax.jobs.prepare import Pending, checked_band, unless_transient
from vivjax.modal.spectrum import QUANTITY_ORDER
from vivjax.records import Record, Scada, Site, Window, load_scada, load_site, open_record, windows, with_scada

Source: TypeAlias = str | os.PathLike[str] | Record | np.ndarray | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Reader:
    """How to open records and cut them into windows."""

    site: Site
    fs: float | None
    variable: str | None
    window_s: float
    scada: Scada | None
    seek_rotor: bool

    def open(self, source: Source) -> Record:
        if isinstance(source, Record):
            return source
        return open_record(source, site=self.site, fs=self.fs, variable=self.variable, require_rotor=not self.scada)

    def pending(self, record: Record, first: int = 0) -> Iterator[Pending]:
        """The record's windows from sample `first` on."""
        cut = windows(record, self.window_s, first)
        duration_s = min(round(self.window_s * record.fs), record.sample_count) / record.fs
        band_hz = checked_band(record.source, duration_s, record.fs, self.site.band_hz)
        quantity = self.site.quantity or record.quantity or "acceleration"
        for window in cut:
            window = with_scada(window, self.scada) if self.scada else window
            yield Pending(unless_transient(window), band_hz, quantity, self.site.blades, self.seek_rotor)

    def check_start(self, name: str, start: object, has_speed: bool, starts: set[float]) -> None:
        """Refuse a record that would take its SCADA rows from the same seconds as one of `starts`, and add it."""
        if self.scada and isinstance(start, float) and not has_speed:
            if start in starts:
                raise InputError(
                    f"{name}: it starts at {start:g} s, as another record does, so the SCADA file "
                    "cannot tell them apart. Give them dates or running seconds, or identify them one at a time."
                )
            starts.add(start)


@dataclass
class Sources:
    """Iterate to read. A record that cannot be used becomes one window that says why, and is noted in `refused`."""

    records: Sequence[Source]
    reader: Reader
    passed_over: int = 0  # Files in folders that are not named like records.
    refused: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[Pending]:
        starts: set[float] = set()
        for index, source in enumerate(self.records):
            try:
                record = self.reader.open(source)
                self.reader.check_start(record.source, record.start, bool(record.rotor_column), starts)
                yield from self.reader.pending(record)
            except InputError as error:
                self.refused.append(str(error))
                name = os.fspath(source) if isinstance(source, str | os.PathLike) else f"record {index}"
                yield Pending(refusal(name, str(error)))


def refusal(name: str, message: str) -> Window:
    return Window(name, "", math.nan, status=f"refused: {message}")


def open_sources(
    records: Source | Sequence[Source],
    site: Site | str | os.PathLike[str] | None = None,
    fs: float | None = None,
    band_hz: Sequence[float] | None = None,
    quantity: str | None = None,
    window_s: float = 600.0,
    variable: str | None = None,
    scada: str | os.PathLike[str] | pd.DataFrame | None = None,
    seek_rotor: bool = True,
) -> Sources:
    """Check all that can be checked before any record is read. Options outrank the site file."""
    listed: list[Any] = (
        [records] if isinstance(records, str | os.PathLike | Record | np.ndarray | pd.DataFrame) else list(records)
    )
    if not listed:
        raise InputError("No record was given. Name at least one file.")
    listed, passed_over = list_records(listed, [site, scada])
    if not 0 < window_s < math.inf:
        raise InputError(f"A window of {window_s:g} s is impossible. Give --window a positive number of seconds.")
    site = site if isinstance(site, Site) else Site() if site is None else load_site(site)
    if band_hz is not None:
        if len(band_hz) != 2 or not 0 < band_hz[0] < band_hz[1] < math.inf:
            raise InputError(
                f"The band {list(band_hz)} is impossible. Give --band LOW HIGH in Hz, with 0 < LOW < HIGH."
            )
        site = replace(site, band_hz=(float(band_hz[0]), float(band_hz[1])))
    if quantity is not None:
        if quantity not in QUANTITY_ORDER:
            raise InputError(f"Unknown quantity {quantity!r}. Use one of: {', '.join(QUANTITY_ORDER)}.")
        site = replace(site, quantity=quantity)
    logged = None if scada is None else load_scada(scada, site)
    return Sources(listed, Reader(site, fs, variable, window_s, logged, seek_rotor), passed_over)
