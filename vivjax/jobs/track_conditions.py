"""The conditions of each window: from a file of them, from windows.csv, and from the table of modes itself."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.jobs.track_modes import ModeTable, Tabular, numbers, read_tabular
from vivjax.jobs.track_time import Stamped, Timeline, plain, read_clock
from vivjax.monitoring.normalise import Conditions
from vivjax.records import Site, columns, scada_columns, units
from vivjax.records.formats.arrays import from_frame
from vivjax.records.scada_file import turbine_rows
from vivjax.records.site import STAMP_SHARES
from vivjax.records.table import listing, naming, source_name
from vivjax.records.yaw import yaw_column

MOST_CONDITIONS, MOST_STATES = 16, 8
_BEARING = re.compile(r"(wind)?dir(ection)?|wdir|wd|heading|azimuth|(wind)?richtung")
_WIND = re.compile(r"(mean|avg)?(wind(speed|spd|geschwindigkeit)?|wspd|ws)(mean|avg)?(ms|mps|\d+m)?")
_NO_CAUSE = re.compile(  # Of a change in frequency: a part of the date, or what someone wrote of the record.
    r"year|month|week|day(of(year|month))?|doy|minute|second|(label|remark|comment|note)s?|class|scenario|damage.*"
)
_NO_ROTOR = "no rotor found"


class Condition(NamedTuple):
    name: str
    role: str  # "rpm", "yaw", "wind", "bearing", "state" or "".
    values: np.ndarray  # [window]. A state's are 1 where it holds and 0 where not.

    @property
    def column(self) -> str:
        return self.name.split(" = ")[0] if self.role == "state" else self.name

    @property
    def is_bearing(self) -> bool:
        return self.role in ("yaw", "bearing")


class Operating(NamedTuple):
    used: list[Condition]  # To explain the frequencies.
    roles: dict[str, Condition]  # The rotor speed, the yaw and the wind, used or not.
    notes: list[str]

    @property
    def names(self) -> list[str]:
        return _names(self.used)

    def arrays(self, windows: int) -> Conditions:
        values = np.array([each.values for each in self.used]).reshape(len(self.used), windows).T
        return Conditions(values, np.array([each.is_bearing for each in self.used], bool))


def gather(
    modes: ModeTable,
    given: Tabular | None,
    windows: Tabular | None,
    site: Site,
    *,
    variable: str | None,
    use: Sequence[str] | None,
    learn: int,
    window_s: float,
) -> Operating:
    """Where tables repeat a condition, the first that has a value for a window gives it."""
    found = _from_file(given, modes, site, variable, learn, window_s) if given is not None else []
    if windows is not None:
        found += _from_windows(windows, modes, site, learn)
    found += _conditions(modes.others, site, learn)
    merged: dict[str, Condition] = {}
    for each in found:
        first = merged.setdefault(key := each.role if each.role in ("rpm", "yaw") else plain(each.name), each)
        merged[key] = first._replace(values=np.where(np.isnan(first.values), each.values, first.values))
    known = [each for each in merged.values() if np.isfinite(each.values).any()]
    wanted = (
        [each for each in known if not _NO_CAUSE.fullmatch(plain(each.column))] if use is None else _chosen(known, use)
    )
    used, notes = _usable(wanted, learn)
    if use is None and (left := [name for name in _names(known) if name not in _names(wanted)]):
        notes.append(f"Not used, as they date or label the windows: {listing(left)}. --use can name them.")
    if len(names := _names(used)) > MOST_CONDITIONS:
        raise InputError(
            f"{modes.name if given is None else source_name(given)}: {len(names)} conditions, and the limit is "
            f"{MOST_CONDITIONS}. Name those that matter with --use, from: {listing(names, 60)}."
        )
    roles = {each.role: each for each in reversed(known) if each.role in ("rpm", "yaw", "wind")}
    return Operating(used, roles, notes)


def _names(conditions: list[Condition]) -> list[str]:
    return list(dict.fromkeys(each.column for each in conditions))


def _chosen(found: list[Condition], use: Sequence[str]) -> list[Condition]:
    def spellings(name: str) -> set[str]:
        return {plain(name), plain(units.split_unit(name)[0])}

    for name in use:
        if not any(plain(name) in spellings(each) for each in _names(found)):
            raise InputError(f"--use names {name!r}, which is no condition. There are: {listing(_names(found))}.")
    return [each for each in found if spellings(each.column) & set(map(plain, use))]


def _usable(found: list[Condition], learn: int) -> tuple[list[Condition], list[str]]:
    """A counter would put all that follows the baseline outside it, and a sparse column would leave little to judge."""
    used, notes = [], []
    for each in found:
        seen = each.values[:learn][np.isfinite(each.values[:learn])]
        steps, measured = np.diff(seen), each.role or re.search("temp|celsius|°", each.name, re.IGNORECASE)
        if 2 * len(seen) < learn:
            notes.append(f"{each.name} is not used: it has values in only {len(seen)} of the first {learn} windows.")
        elif not measured and len(steps) > 5 and (steps >= 0).all() and np.mean(steps > 0) > 0.5:
            notes.append(f"{each.name} is not used: it only rises, as a counter does.")
        else:
            used.append(each)
    return used, notes


def _conditions(frame: pd.DataFrame, site: Site, learn: int) -> list[Condition]:
    """Each column of numbers, and each state of a text column whose first `learn` rows have few."""
    table, found = from_frame(frame.reset_index(drop=True)), []
    labelled = table.columns[: frame.shape[1]]
    named = yaw_column(labelled, site, required=False)  # The site may name a column of another table.
    roles = {yaw_column(labelled, Site(), required=False) if named is None else named: "yaw"}
    with contextlib.suppress(InputError):  # Conditions need not include a rotor speed.
        roles[scada_columns.speed_columns(labelled, site).get("speed")] = "rpm"
    for index, (label, column) in enumerate(zip(frame.columns, labelled, strict=True)):
        if not re.sub(r"unnamed\d*|index|row|id", "", plain(label)):
            continue
        if column.kind == "text":
            found += _states(label, frame[label], learn)
        elif column.kind == "number":
            role, values = roles.get(index, ""), numbers(table, [index])[:, 0]
            if role == "rpm":
                values = np.abs(values) * scada_columns.rpm_factors(labelled, {"speed": index}, site)[0]
            elif role == "yaw" or any(map(_BEARING.fullmatch, columns.words(column.name))):
                role, values = role or "bearing", values * units.degree_factor(column.name, column.unit)
            elif _WIND.fullmatch(plain(column.name)):
                role = "wind"
            found.append(Condition(label, role, values))
    return found


def _states(label: str, cells: pd.Series, learn: int) -> list[Condition]:
    text = cells.astype("string").str.strip().str.casefold().replace("", None)
    states = list(text.iloc[:learn].dropna().unique())
    if len(states) > MOST_STATES or not states:
        return []
    holds = {state: text == state for state in states[1:]} | {"any other": ~text.isin(states)}
    return [
        Condition(f"{label} = {state}", "state", np.where(text.isna(), np.nan, flags.fillna(False).to_numpy(float)))
        for state, flags in holds.items()
    ]


def _from_windows(source: Tabular, modes: ModeTable, site: Site, learn: int) -> list[Condition]:
    """The rotor speed and the yaw that `identify` noted. A rotor that it sought and did not find is at rest."""
    frame = read_tabular(source)[0]
    frame = frame[frame.status == "ok"] if "status" in frame else frame  # A refused file's row has no time.
    with naming(source_name(source)):
        frame = _by_key(frame, read_clock(from_frame(frame), site), modes)
    frame = frame.rename(columns=str.lower).filter(["rpm", "yaw_deg", "rpm_from"])
    if {"rpm", "rpm_from"} <= set(frame) and frame.rpm.notna().any():
        unseen = (frame.rpm_from == _NO_ROTOR).to_numpy(bool, na_value=False)
        frame = frame.assign(rpm=frame.rpm.mask(unseen, 0.0))
    return _conditions(frame.drop(columns="rpm_from", errors="ignore"), Site(), learn)


def _by_key(frame: pd.DataFrame, clock: Stamped | None, modes: ModeTable) -> pd.DataFrame:
    """The row of each window, in a table that names windows as the table of modes does."""
    timeline, frame = modes.timeline, frame.copy()
    if timeline.kind != "row" and clock is not None:
        frame.index, wanted = pd.Index(clock.seconds), pd.Index(timeline.place)
    else:
        labels = [{plain(label): label for label in each.columns} for each in (frame, modes.frame)]
        names = [name for name in ("source", "windowstart") if all(name in each for each in labels)]
        if not names or modes.given is not None:
            raise InputError("its rows cannot be matched with the windows. Give both tables a time column.")
        last = modes.frame.iloc[timeline.place.astype(int) - 1] if timeline.kind == "row" else modes.frame.iloc[:0]
        frame.index, wanted = (
            pd.MultiIndex.from_frame(each[[label[name] for name in names]])
            for each, label in zip((frame, last), labels, strict=True)
        )
    return frame[~frame.index.duplicated()].reindex(wanted).reset_index(drop=True)


def _from_file(
    source: Tabular, modes: ModeTable, site: Site, variable: str | None, learn: int, window_s: float
) -> list[Condition]:
    frame, table = read_tabular(source, variable or site.scada_variable)
    timeline = modes.timeline
    with naming(source_name(source)):
        clock = read_clock(table, replace(site, time_zone=site.scada_time_zone or site.time_zone))
        labels = {plain(label): label for label in frame.columns}
        unwanted = [frame.columns[index] for index in (clock.columns if clock else []) if index < frame.shape[1]]
        if {"source", "windowstart", "status", "rpmfrom"} <= set(labels):
            return _from_windows(frame, modes, site, learn)
        if timeline.kind == "row" and "source" in labels:
            found = _conditions(_by_key(frame, clock, modes).drop(columns=[*unwanted, labels["source"]]), site, learn)
        elif clock is None or timeline.kind == "row":
            found = _conditions(_by_row(frame.drop(columns=unwanted), timeline), site, learn)
        elif clock.kind != timeline.kind:
            dated, other = ("it", "the modes") if clock.kind == "date" else ("the table of modes", "this table")
            raise InputError(f"{dated} has dates, and {other} only seconds. Give both the same kind of time.")
        else:
            rows = np.arange(len(frame))[turbine_rows(table, site)]
            rows = rows[np.isfinite(clock.seconds[rows])]
            rows = rows[np.argsort(clock.seconds[rows], kind="stable")]
            unwanted += [*frame.columns[scada_columns.turbine_columns(table.columns)], labels.get("source")]
            seconds = clock.seconds[rows] + site.scada_offset_s
            early = int(np.searchsorted(seconds, timeline.place[learn - 1], "right"))
            found = _conditions(frame.iloc[rows].drop(columns=unwanted, errors="ignore"), site, early)
            found = _in_windows(found, seconds, timeline.place, window_s, STAMP_SHARES[site.scada_stamp or "start"])
        if not any(np.isfinite(each.values).any() for each in found):
            span = f"{timeline.say(0)} to {timeline.say(-1)}"
            raise InputError(f"it has no value for any window ({span}). Export the conditions of that period.")
    return found


def _by_row(frame: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
    if len(frame) == len(timeline.of_row):
        return frame.groupby(timeline.of_row).first().drop(-1, errors="ignore")
    if len(frame) == len(timeline.place):
        return frame
    raise InputError(
        f"it has {len(frame)} rows for {len(timeline.place)} windows. Give a row for each window, "
        "or give both tables a time column."
    )


def _in_windows(
    found: list[Condition], seconds: np.ndarray, start_s: np.ndarray, window_s: float, stamp_share: float
) -> list[Condition]:
    """Each condition's mean over each window, if its rows cover half of that.

    A row holds for one step of its table. Nothing is interpolated, since that would read a row that is yet to come.
    """
    seconds, rows, counts = np.unique(seconds, return_index=True, return_counts=True)
    if np.mean(counts > 1) > 0.25:
        raise InputError("many of its time stamps repeat. Export one structure, with stamps as fine as its rows.")
    gaps = np.diff(seconds) if len(seconds) > 1 else np.array([window_s])
    step = pd.Series(np.r_[gaps[0], gaps][: len(seconds)]).rolling(9, min_periods=1).median().to_numpy()
    begin = np.maximum.accumulate(seconds - stamp_share * step)
    length = np.minimum(step, np.diff(begin, append=np.inf))

    def integral(values: np.ndarray) -> np.ndarray:
        total, ends = np.r_[0, np.cumsum(values * length)], []
        for time in start_s, start_s + window_s:
            row = np.maximum(np.searchsorted(begin, time, "right") - 1, 0)
            ends.append((total[row], values[row] * np.clip(time - begin[row], 0, length[row])))
        return (ends[1][0] - ends[0][0]) + (ends[1][1] - ends[0][1])

    means = []
    for each in found:
        values, known = each.values[rows], np.isfinite(each.values[rows])
        covered, first = integral(known), values[known.argmax()]
        values = np.exp(1j * np.radians(values)) if each.is_bearing else values - first
        mean = integral(np.where(known, values, 0)) / np.maximum(covered, 1e-9)
        mean = np.angle(mean, deg=True) % 360 if each.is_bearing else mean + first
        means.append(each._replace(values=np.where(covered >= window_s / 2, mean.round(6), np.nan)))
    return means
