"""The user's records and options, as one stream of windows that are ready to transform."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.jobs.prepare import Pending, checked_band, unless_transient
from vivjax.modal.spectrum import QUANTITY_ORDER
from vivjax.records import Channel, Record, Scada, Site, Window, load_scada, load_site, open_record, windows, with_scada

Source: TypeAlias = str | os.PathLike[str] | Record | np.ndarray | pd.DataFrame


@dataclass
class Sources:
    """Iterate to read. A record that cannot be used becomes one window that says why, and is noted in `refused`."""

    records: Sequence[Source]
    site: Site
    fs: float | None
    variable: str | None
    window_s: float
    scada: Scada | None
    seek_rotor: bool
    channels: dict[str, Channel] = field(default_factory=dict)  # These are filled as records open.
    first: Pending | None = None  # Whose status is ok.
    ignored: dict[str, None] = field(default_factory=dict)
    refused: list[str] = field(default_factory=list)
    _starts: set[float] = field(default_factory=set)

    def __iter__(self) -> Iterator[Pending]:
        for index, source in enumerate(self.records):
            try:
                yield from self._windows(source, index)
            except InputError as error:
                self.refused.append(str(error))
                name = os.fspath(source) if isinstance(source, str | os.PathLike) else f"record {index}"
                yield Pending(Window(name, "", math.nan, status=f"refused: {error}"))

    def _windows(self, source: Source, index: int) -> Iterator[Pending]:
        record = (
            source
            if isinstance(source, Record)
            else open_record(source, site=self.site, fs=self.fs, variable=self.variable, require_rotor=not self.scada)
        )
        if isinstance(source, np.ndarray | pd.DataFrame) and len(self.records) > 1:
            record = replace(record, source=f"{record.source} {index}")
        cut = windows(record, self.window_s)
        duration_s = min(round(self.window_s * record.fs), record.sample_count) / record.fs
        band_hz = checked_band(record.source, duration_s, record.fs, self.site.band_hz)
        quantity = self.site.quantity or record.quantity or "acceleration"
        self.channels |= {channel.name: channel for channel in record.channels}
        self.ignored |= dict.fromkeys(record.ignored)
        if self.scada and isinstance(record.start, float) and not record.rotor_column:
            if record.start in self._starts:
                raise InputError(
                    f"{record.source}: it starts at {record.start:g} s, as another record does, so the SCADA file "
                    "cannot tell them apart. Give them dates or running seconds, or identify them one at a time."
                )
            self._starts.add(record.start)
        for window in cut:
            window = with_scada(window, self.scada) if self.scada else window
            pending = Pending(unless_transient(window), band_hz, quantity, self.site.blades, self.seek_rotor)
            self.first = self.first or (pending if pending.window.status == "ok" else None)
            yield pending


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
    distinct: dict[object, Source] = {}
    for source in listed:
        is_path = isinstance(source, str | os.PathLike)
        if is_path and not os.path.exists(source):
            raise InputError(f"{source}: no such file. Check the path.")
        distinct.setdefault(os.path.realpath(source) if is_path else id(source), source)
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
    return Sources(
        list(distinct.values()),
        site,
        fs,
        variable,
        window_s,
        None if scada is None else load_scada(scada, site),
        seek_rotor,
    )
