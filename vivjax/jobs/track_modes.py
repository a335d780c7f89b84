"""Read a table of modes: long, with a row for each mode of each window, or wide, with a column for each mode."""

import os
import re
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.jobs.track_time import Timeline, plain, read_clock, timeline_of
from vivjax.monitoring.nacelle import Level
from vivjax.monitoring.poles import Poles
from vivjax.records import Channel, Site, columns, read_frame, units
from vivjax.records.formats.arrays import from_frame
from vivjax.records.quality import blank_sentinels
from vivjax.records.row_patterns import with_joined_date
from vivjax.records.table import Column, Table, listing, naming, source_name

Tabular: TypeAlias = str | os.PathLike[str] | pd.DataFrame | np.ndarray
MOST_POLES, MOST_MODES = 5_000_000, 64
LEAP = 0.1  # Of a frequency from one window to the next, which no mode makes often.
_FREQUENCY = r"(natural|modal|eigen)?(frequency|frequencies|frequenz|freq|fn|f)"
_DAMPING, _STD = r"(damping(ratio)?|zeta|xi)(pct|percent)?", r"(std|stdev|sd|sigma)"
_NAMED_MODE = re.compile(r".*(freq|hz).*|(f|fn|mode)\d+.*|f?(fa|ss|foreaft|sideside)\d*")
_GROUP = re.compile(r"(source|file(name)?|window|record|run|setup)(id|no|nr|number|index)?")
_SHAPE = re.compile(r"shape[ _](re|im)[ _](.+)", re.IGNORECASE)
_LETTERS = ({"x": 0.0, "y": 270.0}, {"ns": 0.0, "ew": 90.0}, {"fa": 0.0, "ss": 90.0})


class ModeTable(NamedTuple):
    name: str
    frame: pd.DataFrame  # A row for each pole, as tracks.csv repeats them.
    timeline: Timeline
    poles: Poles
    rows: np.ndarray  # [pole]: its row of the frame.
    channels: list[str]
    given: tuple[np.ndarray, list[str]] | None  # A wide table's own track of each pole, and their names.
    others: pd.DataFrame  # [window]: columns that may be conditions.
    source: np.ndarray | None  # [window]
    notes: list[str]


def read_tabular(source: Tabular, variable: str | None = None) -> tuple[pd.DataFrame, Table]:
    """The rows that are not empty, both as they were given and as labelled arrays."""
    frame = read_frame(source, variable)
    with naming(source_name(source)):
        if list(frame.columns) == list(range(frame.shape[1])):
            frame.columns = [f"ch{number + 1}" for number in frame.columns]
        if frame.index.names != [None] or frame.index.dtype.kind == "M":
            frame = frame.reset_index(allow_duplicates=True)
        frame = frame.rename(columns=str).reset_index(drop=True)
        if frame.columns.has_duplicates:
            raise InputError(f"several columns are named {frame.columns[frame.columns.duplicated()][0]!r}. Rename one.")
        if frame.empty:
            raise InputError("it holds no rows. Check that it is the right file.")
    return frame, with_joined_date(from_frame(frame))


def numbers(table: Table, indices: list[int]) -> np.ndarray:
    """[row, column], with NaN for text and for loggers' marks of no value."""
    arrays = [pd.to_numeric(each, errors="coerce") for each in table.read(indices, 0, table.row_count)]
    values = np.array(arrays, float).reshape(len(indices), table.row_count)
    blank_sentinels(values)
    return values.T


def read_modes(source: Tabular, site: Site, variable: str | None) -> ModeTable:
    frame, table = read_tabular(source, variable)
    with naming(source_name(source)):
        if {"window_start", "rpm_from", "dispersion"} <= set(frame.columns):
            raise InputError("it lists windows, not modes. Give the modes.csv beside it, or their folder.")
        clock = read_clock(table, site)
        free = {i: table.columns[i] for i in range(frame.shape[1]) if not (clock and i in clock.columns)}
        frequency, groups = _named(free, _FREQUENCY + "(hz)?"), _named(free, _GROUP.pattern)
        if len(frequency) == 1:
            group = frame.groupby(list(frame.columns[groups]), dropna=False).ngroup().to_numpy() if groups else None
            if clock is None and group is None and frame.shape[1] > 1:
                raise InputError("nothing says which rows belong to one window. Add a column window_start or window.")
            timeline = timeline_of(clock, group, len(frame))
            modes = _long(frame, table, free, frequency[0], timeline, groups)
        else:
            timeline = timeline_of(clock, None, len(frame))
            if len(timeline.place) < 0.75 * np.sum(timeline.of_row >= 0):
                raise InputError(
                    f"its times repeat, yet none of its columns ({listing(list(frame.columns))}) is clearly the "
                    "frequency. Name that one frequency_hz."
                )
            modes = _wide(frame, table, free, timeline)
        if not len(modes.rows):
            raise InputError("no row has a frequency above zero. Check the table.")
        if len(modes.rows) > MOST_POLES:
            raise InputError(f"it holds over the limit of {MOST_POLES} modes. Leave out some years.")
    return modes._replace(name=source_name(source))


def _named(free: dict[int, Column], pattern: str) -> list[int]:
    return [index for index, column in free.items() if re.fullmatch(pattern, plain(column.name))]


def _with_word(free: dict[int, Column], pattern: str) -> list[int]:
    """By whole words, since `axial` has xi in it and `west deck` has std."""
    return [
        index for index, column in free.items() if any(map(re.compile(pattern).fullmatch, columns.words(column.name)))
    ]


def _long(
    frame: pd.DataFrame, table: Table, free: dict[int, Column], frequency: int, timeline: Timeline, groups: list[int]
) -> ModeTable:
    hz = numbers(table, [frequency])[:, 0]
    stds = _named(free, f"({_FREQUENCY}(hz)?{_STD}|{_STD}{_FREQUENCY})(hz)?")[:1]
    dampings = _named(free, _DAMPING)[:1]
    std = numbers(table, stds)[:, 0] if stds else np.full(len(hz), np.nan)
    damping, notes = _damping(frame, table, dampings, 1)
    channels, shape = _shapes(frame, table)
    repeats = _repeats(timeline.of_row, hz, damping[:, 0], shape)
    poles, rows = _poles(np.where(repeats, -1, timeline.of_row), hz, std, damping[:, 0], shape)
    if not len(rows) and len(cells := frame.iloc[:, frequency].dropna()):
        raise InputError(
            f"no row has a frequency above zero: {frame.columns[frequency]} begins with '{cells.iloc[0]}'. "
            "Write plain numbers, in Hz."
        )
    unused = {
        "with no readable time or frequency": len(hz) - len(rows) - repeats.sum(),
        "that repeat another": repeats.sum(),
    }
    notes += [f"Rows {cause} have no track: {count}." for cause, count in unused.items() if count]
    operating = [
        index
        for index, column in free.items()
        if columns.is_operating(column) and index not in dampings and not _SHAPE.fullmatch(column.name)
    ]
    by_window = frame.iloc[:, operating].groupby(timeline.of_row)
    others = by_window.first().loc[:, by_window.nunique().max() <= 1].drop(-1, errors="ignore")
    source = frame.iloc[:, groups[0]].groupby(timeline.of_row).first().loc[0:].to_numpy() if groups else None
    return ModeTable("", frame, timeline, poles, rows, channels, None, others, source, notes)


def _repeats(window: np.ndarray, hz: np.ndarray, damping: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The rows that give an earlier pole again, as where two exports overlap. They would make a second track."""
    alike = pd.DataFrame({"window": window, "hz": hz}).duplicated(keep=False).to_numpy() & (window >= 0) & (hz > 0)
    rows = np.flatnonzero(alike)
    poles = np.c_[window[rows], hz[rows], damping[rows], shape[rows].real, shape[rows].imag]
    alike[rows] = pd.DataFrame(poles).duplicated()
    return alike


def _wide(frame: pd.DataFrame, table: Table, free: dict[int, Column], timeline: Timeline) -> ModeTable:
    dampings, stds = _with_word(free, ".*(damping|zeta).*|xi"), _with_word(free, ".*(std|stdev|sigma)|std.*|f?sd")
    rest = {index: column for index, column in free.items() if index not in dampings + stds}
    dampings, stds = [i for i in dampings if i not in stds], [i for i in stds if i not in dampings]
    numeric = [index for index, column in rest.items() if column.kind == "number" and not _counts(table, index)]
    found = [index for index in numeric if _NAMED_MODE.fullmatch(plain(frame.columns[index]))]
    found = found or [index for index in numeric if not columns.is_operating(rest[index])]
    hz, names = numbers(table, found), [str(name) for name in frame.columns[found]]
    if not found or len(found) > MOST_MODES or (hz < 0).mean(axis=0).max() > 0.01:
        raise InputError(
            f"its columns ({listing(list(frame.columns))}) do not look like the frequencies of up to {MOST_MODES} "
            "modes. Give modes.csv from `vivjax identify`, or name the frequencies f1, f2 and so on."
        )
    std = numbers(table, stds) if len(stds) == len(found) else np.full(hz.shape, np.nan)
    damping, notes = _damping(frame, table, dampings, len(found))
    row, track = np.indices(hz.shape).reshape(2, -1)
    window = timeline.of_row[row]
    window = np.where(pd.Index(np.where(hz.ravel() > 0, window * len(found) + track, -1)).duplicated(), -1, window)
    poles, rows = _poles(window, hz.ravel(), std.ravel(), damping.ravel(), np.zeros((hz.size, 0), complex))
    kept = frame.drop(columns=frame.columns[found]).iloc[row].reset_index(drop=True)
    long = kept.assign(row=row + 1, frequency_hz=hz.ravel())
    others = frame.iloc[:, [index for index in rest if index not in found and not _named({0: rest[index]}, "row")]]
    others = others.groupby(timeline.of_row).first().drop(-1, errors="ignore")
    given = None if _unlabelled(hz) else (track[rows], names)
    notes += ["The columns do not each keep to one mode, so their poles were tracked afresh."] * (given is None)
    return ModeTable("", long, timeline, poles, rows, [], given, others, None, notes)


def _counts(table: Table, index: int) -> bool:
    """Whether a column numbers the rows."""
    head = table.read([index], 0, min(table.row_count, 10))[0]
    return len(head) > 2 and bool((np.diff(head) >= 1).all() and (head % 1 == 0).all())


def _unlabelled(hz: np.ndarray) -> bool:
    """Whether a column's first values often leap, as they do where each row just lists what was found."""
    steps = [np.abs(np.diff(np.log(column[column > 0][:200]))) for column in hz.T]
    return any(len(each) > 5 and np.mean(each > LEAP) > 0.1 for each in steps)


def _damping(frame: pd.DataFrame, table: Table, indices: list[int], count: int) -> tuple[np.ndarray, list[str]]:
    """Ratios. No structure's modes mostly have more than a quarter of critical damping, so more is in percent."""
    values = numbers(table, indices)
    if len(indices) != count or not (values > 0).any():
        return np.full((table.row_count, count), np.nan), []
    label = frame.columns[indices[0]]
    if re.search("%|pct|percent", f"{label} {frame.attrs.get('units', {}).get(label, '')}", re.IGNORECASE):
        return values / 100, []
    if np.median(values[values > 0]) > 0.25:
        return values / 100, [f"{label} is taken to be in percent."]
    return values, []


def _shapes(frame: pd.DataFrame, table: Table) -> tuple[list[str], np.ndarray]:
    found = [(_SHAPE.fullmatch(label.strip()), index) for index, label in enumerate(frame.columns)]
    parts = {(match[1].lower(), match[2]): index for match, index in found if match}
    channels = [name for part, name in parts if part == "re"]
    shape = numbers(table, [parts["re", name] for name in channels]).astype(complex)
    imaginary = [position for position, name in enumerate(channels) if ("im", name) in parts]
    shape[:, imaginary] += 1j * np.nan_to_num(numbers(table, [parts["im", channels[each]] for each in imaginary]))
    return channels, shape


def _poles(
    window: np.ndarray, hz: np.ndarray, std: np.ndarray, damping: np.ndarray, shape: np.ndarray
) -> tuple[Poles, np.ndarray]:
    rows = np.flatnonzero((window >= 0) & (hz > 0))
    rows = rows[np.lexsort((hz[rows], window[rows]))]
    std, damping = (np.where(each[rows] > 0, each[rows], np.nan) for each in (std, damping))
    on_order = np.zeros(len(rows), bool)
    return Poles(window[rows], np.log(hz[rows]), std / hz[rows], np.log(damping), shape[rows], on_order), rows


def levels(names: list[str], site: Site) -> list[Level]:
    """The places with horizontal channels in two directions, by the site file or else by the channels' names."""
    stated = {plain(channel.name): channel for channel in site.channels}
    places: dict[tuple[object, bool], dict[int, float]] = {}
    for index, name in enumerate(names):
        channel = stated.get(plain(units.split_unit(name)[0]), Channel(name))
        stem, heading_deg, turning = _by_name(name)
        if channel.heading_deg is not None or channel.direction:
            heading_deg, turning = channel.heading_deg, False
        if heading_deg is not None:
            place = stem if channel.place_m is None else channel.place_m
            places.setdefault((place, turning or channel.turns_with_nacelle), {})[index] = heading_deg
    found = [Level(tuple(each), tuple(each.values()), turning) for (_, turning), each in places.items()]
    return [
        each for each in found if np.abs(np.sin(np.radians(np.subtract.outer(*[each.headings_deg] * 2)))).max() > 0.5
    ]


def _by_name(name: str) -> tuple[str, float | None, bool]:
    """The rest of a name such as `top_x`, `AccY` or `nacelle FA`, its heading, and whether it turns."""
    parts = [part.lower() for part in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]
    parts = [piece for part in parts for piece in (re.findall(r"^(acc|a)([xy])$", part) or [(part,)])[0]]
    for letters in _LETTERS:
        if len(found := [part for part in parts if part in letters]) == 1:
            return " ".join(part for part in parts if part not in letters), letters[found[0]], "fa" in letters
    return "", None, False
