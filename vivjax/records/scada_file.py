"""Read a SCADA export into rotor speeds in order of time."""

import os
import unicodedata

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records import columns, formats, scada_columns, units
from vivjax.records.quality import blank_sentinels
from vivjax.records.row_patterns import with_joined_date
from vivjax.records.scada import LONGEST_LOG_STEP_S, Scada
from vivjax.records.site import STAMP_SHARES, Site
from vivjax.records.stamps import Stamps, first_usable, in_zone, to_stamps
from vivjax.records.table import Column, Table, listing, naming, source_name
from vivjax.records.yaw import yaw_column
from vivjax.records.zones import stated_zone

_INTERVAL_S = 600.0  # The industry's. Rows further apart are a selection of such intervals, not longer ones.
_RANGE_IN_STD = 4.0  # The expected range of 30 independent Gaussian values.
_MOST_CONFLICTS = 0.25  # A clock set back repeats few stamps; a second turbine repeats them all.


def load_scada(source: str | os.PathLike[str] | pd.DataFrame, site: Site | None = None) -> Scada:
    """Read the rotor speed and the yaw, logged at any rate from every sample to 10-minute statistics."""
    name = source_name(source)
    with naming(name):
        try:
            table = formats.read_table(source, site.scada_variable if site else None)
        except InputError as error:
            raise InputError(str(error).replace("--variable", "[rotor] scada_variable in the site file")) from error
        return _interpret(name, with_joined_date(table), site or Site())


def _interpret(name: str, table: Table, site: Site) -> Scada:
    if not table.row_count:
        raise InputError("it holds no rows. Export the period of the records.")
    roles = scada_columns.speed_columns(table.columns, site)
    time = [index for index in columns.time_columns(table, site) if index not in roles.values()]
    if not time:
        raise InputError("it has no time column. Add one named time, with dates or with the records' seconds.")
    rows = turbine_rows(table, site)
    stamps = first_usable(table, time, lambda values, column: _stamps(values[rows], column, table, site))

    # Rows with no speed still show the file's rhythm.
    steps = np.diff(np.unique(stamps.seconds[np.isfinite(stamps.seconds)]))
    step_s = float(np.quantile(steps, 0.5, method="lower")) if len(steps) else _INTERVAL_S
    step_s = float(f"{step_s:.6g}")  # Spreadsheet days are off by microseconds.
    notes = _assumptions(name, stamps, step_s)
    step_s = min(step_s, _INTERVAL_S)
    is_statistics = step_s > LONGEST_LOG_STEP_S or len(roles) > 1
    share = STAMP_SHARES[site.scada_stamp or ("start" if is_statistics else "middle")]
    middle_s = stamps.seconds + site.scada_offset_s + (0.5 - share) * step_s
    yaw = _yaw(table, rows, middle_s, site)
    if not roles:
        return Scada(name, "", stamps.origin, step_s, np.empty(0), np.empty(0), np.empty(0), yaw=yaw)
    values = _numbers(table, list(roles.values()), rows)
    values *= np.array(scada_columns.rpm_factors(table.columns, roles, site))[:, None]
    series = dict(zip(roles, values, strict=True))
    column = table.columns[roles["speed"]].name
    kept = _ordered_rows(middle_s, series["speed"], column)
    if site.rotor_column is not None and not columns.matching(table.columns, site.rotor_column):
        notes.append(f"rotor speed from {column!r}, as {name} has no {site.rotor_column!r}")
    speeds = middle_s[kept], series["speed"][kept], _spread(series)[kept]
    return Scada(name, column, stamps.origin, step_s, *speeds, tuple(notes), yaw)


def _numbers(table: Table, indices: list[int], rows: np.ndarray | slice) -> np.ndarray:
    values = np.array(table.read(indices, 0, table.row_count), dtype=float)[:, rows]
    blank_sentinels(values)
    return values


def _yaw(
    table: Table, rows: np.ndarray | slice, middle_s: np.ndarray, site: Site
) -> tuple[np.ndarray, np.ndarray] | None:
    index = yaw_column(table.columns, site, required=False)
    if index is None:
        return None
    yaw_deg = _numbers(table, [index], rows)[0] * units.degree_factor(
        table.columns[index].name, table.columns[index].unit
    )
    known = np.flatnonzero(np.isfinite(middle_s) & np.isfinite(yaw_deg))
    known = known[np.argsort(middle_s[known], kind="stable")]
    return (middle_s[known], yaw_deg[known]) if len(known) else None


def _assumptions(name: str, stamps: Stamps, step_s: float) -> list[str]:
    if stamps.unit_known or step_s == _INTERVAL_S:
        return []
    if step_s >= 1000:
        raise InputError(f"time advances by {step_s:g} a row, in no stated unit. Name the column time_s or time_ms.")
    return [f"the times in {name} state no unit, and are taken for seconds"]


def turbine_rows(table: Table, site: Site) -> np.ndarray | slice:
    """In a file of several turbines, the rows of the one that has the site's name."""
    fleets = []
    for index in scada_columns.turbine_columns(table.columns):
        codes, labels = pd.factorize(table.read([index], 0, table.row_count)[0])
        names = [str(label).strip().removesuffix(".0") for label in labels]
        if len(fleet := sorted({name.casefold(): name for name in names if name}.values())) > 1:
            if chosen := [code for code, name in enumerate(names) if name and _same_name(name, site.name)]:
                return np.isin(codes, chosen)
            fleets.append(f"{table.columns[index].name!r} holds several turbines ({listing(fleet)})")
    if fleets:
        raise InputError(f'column {fleets[0]}. Choose one with name = "..." in the site file, or export it alone.')
    return slice(None)


def _same_name(one: str, other: str) -> bool:
    one, other = (" ".join(unicodedata.normalize("NFKC", name).casefold().split()) for name in (one, other))
    return one.lstrip("0") == other.lstrip("0") and bool(other)


def _stamps(values: np.ndarray, column: Column, table: Table, site: Site) -> Stamps:
    """The stamps in UTC. Their own offsets outrank the site's zone, and that outranks the file's header."""
    stamps = to_stamps(values, column, slow=True, day_first=site.day_first)
    if 2 * np.isfinite(stamps.seconds).sum() <= len(values):
        raise InputError("most time stamps are missing or unreadable. Write them all as 2024-01-31 12:00:00.")
    zone = site.scada_time_zone or stated_zone(column, table.preamble) or site.time_zone
    if not zone and stamps.origin is not None and not stamps.is_utc and "local" in columns.words(column.name):
        raise InputError("the times are local, in no stated zone. Set [rotor] scada_time_zone in the site file.")
    return in_zone(stamps, zone)


def _ordered_rows(seconds: np.ndarray, rpm: np.ndarray, column: str) -> np.ndarray:
    """One row for each stamp that has a speed. A stamp with different speeds has none."""
    rows = np.flatnonzero(np.isfinite(seconds) & np.isfinite(rpm))
    if not len(rows):
        raise InputError(f"column {column!r} holds no values. Name another as [rotor] column in a site file.")
    rows = rows[np.argsort(seconds[rows], kind="stable")]
    firsts = np.flatnonzero(np.diff(seconds[rows], prepend=-np.inf))
    agreed = np.minimum.reduceat(rpm[rows], firsts) == np.maximum.reduceat(rpm[rows], firsts)
    if np.mean(~agreed) > _MOST_CONFLICTS:
        raise InputError(
            f"{np.sum(~agreed)} of {len(agreed)} time stamps have several speeds. Export one turbine, "
            "with stamps as fine as its rows and with their offsets from UTC."
        )
    return rows[firsts[agreed]]


def _spread(series: dict[str, np.ndarray]) -> np.ndarray:
    """Each row's standard deviation, logged or from its extremes, or else NaN."""
    nothing = np.full_like(series["speed"], np.nan)
    logged = series.get("std", nothing)
    ranged = (series.get("max", nothing) - series.get("min", nothing)) / _RANGE_IN_STD
    return np.where(logged >= 0, logged, np.where(ranged >= 0, ranged, np.nan))
