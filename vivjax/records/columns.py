"""Tell from a table's labels which columns are time, vibration and rotor speed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from vivjax.errors import InputError
from vivjax.records import units
from vivjax.records.limits import MAX_CHANNELS
from vivjax.records.site import Channel, Site
from vivjax.records.table import Column, Table, Undecided, listing

_TIME = re.compile(
    r"(elapsed|relative|rel|unix|epoch|utc|local|gps|sample)?"
    r"(t|ts|time|times|timestamps?|date|datetime|dateandtime|datenum|epoch|elapsed|seconds?|secs?|utc"
    r"|zeit|zeitstempel|datum|temps|tiempo|tempo|tijd|tid|czas|xvalue|时间|時間)"
    r"(in)?(utc|local|s|secs?|seconds|ms|us|ns|min|minutes|hours|days)?"
)
_UNNAMED = re.compile(r"(unnamed\d*|indexlevel\d+|index|level0)?")
_COUNTER = re.compile(
    r"(sample|record|row|scan|frame|line|seq|sequence)s?(no|nr|num|number|id|count)?|(logger|device|station)?id|idx|no|nr|count"
    r"|packet|tick|step|year|month|day|hour|minute|msec|milliseconds?"
)
_ROTOR = re.compile(r"(rotor|rot)(speed|spd)(rpm)?|(rotor)?(speed)?rpm|rotordrehzahl")
_OPERATING = re.compile(
    r"rpm|wind(speed|spd|vel|velocity|dir|direction)?|wspd|wdir|pitch(angle)?|(active|reactive)?power|pwr|yaw(angle)?"
    r"|(air|amb|p)?temp(erature)?|counter|cnt|index|azimuth|(rel)?humid(ity)?|status|flags?|setpoint|torque|batt(ery)?"
    r"|(rotor|rot|generator|gen)?(speed|spd)|rain|prcp|(air|baro|atm)pressure"
    r"|wind(geschwindigkeit|richtung)|(wirk)?leistung|\w*drehzahl|\w*temperatura?|vent|puissance|viento|potencia"
)
_OPERATING_NAME = re.compile(
    r"(ws|wd|rh)\d*m?|(nac|nacelle|rotor)(position|pos|direction|dir|heading|orientation)(deg)?"
    r"|t(amb|air|ext|out|nac|water)\w*|[uv](wind|hub|bat+)|p(el|act|gen)?|gentq|blade\d?angle\w?|hs|waveheight"
)
_STATISTIC = {"avg", "mean", "min", "max", "std"}
_VIBRATION = re.compile(r"acc(el(eration|erometer)?)?|vib(ration)?|disp(lacement)?|strain|along|a?cross")
_HEAD_ROWS = 2000


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    """A name without letter case and separators."""
    return re.sub(r"[\s_.:/()\[\]]|(?<=\w)-(?=\w)", "", unicodedata.normalize("NFKC", name).casefold())


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_time_name(name: str) -> bool:
    return bool(_TIME.fullmatch(_key(name)))


@lru_cache(maxsize=4096)
def is_operating(column: Column) -> bool:
    """Whether the label is that of an operating variable or a counter. `yaw_bearing_acc` is neither."""
    key, parts = _key(column.name), words(column.name)
    if column.quantity or units.quantity_of(column.unit) in ("acceleration", "strain") or _says_vibration(column):
        return False
    return bool(
        any(map(_OPERATING.fullmatch, [key, *parts]))
        or any(pattern.fullmatch(key) for pattern in (_UNNAMED, _COUNTER, _ROTOR, _OPERATING_NAME))
        or units.spell(column.unit) in units.OPERATING
    )


def _says_vibration(column: Column) -> bool:
    return any(map(_VIBRATION.fullmatch, words(column.name)))


def quantity_of(column: Column) -> str | None:
    return units.quantity_of(column.unit) or column.quantity


def time_columns(table: Table, site: Site) -> list[int]:
    """The columns that may hold the time, those with dates first."""
    claimed = {_key(channel.name) for channel in site.channels}
    free = [index for index, column in enumerate(table.columns) if _key(column.name) not in claimed]
    found = [index for index in free if table.columns[index].kind == "time" or is_time_name(table.columns[index].name)]
    if not found:
        found = [index for index in free if _is_unlabelled_time(table, index)]
    # A column named T may as well be a temperature.
    return sorted(found, key=lambda index: (table.columns[index].kind == "number", table.columns[index].name == "T"))


def _is_unlabelled_time(table: Table, index: int) -> bool:
    """A leading or index column that holds clock readings, or rises evenly and is no row counter."""
    column = table.columns[index]
    if not _UNNAMED.fullmatch(_key(column.name)) and (index > 1 or is_operating(column)):
        return False
    (head,) = table.read([index], 0, min(table.row_count, _HEAD_ROWS))
    if column.kind == "text":
        return bool(re.search(r"\d:\d\d", str(head[0])))
    if len(head) < 2:
        return False
    steps = np.diff(head.astype(float))
    step = np.median(steps)
    counts_rows = step == 1 and head[0] < 1e9
    return bool(step > 0 and not counts_rows and np.mean(np.abs(steps - step) < 0.6 * step) > 0.98)


def rotor_column(columns: Sequence[Column], site: Site, required: bool) -> int | None:
    if site.rotor_column is not None and (required or matching(columns, site.rotor_column)):
        return find(columns, site.rotor_column, "rotor column")
    found = [i for i, column in enumerate(columns) if column.kind == "number" and _ROTOR.fullmatch(_key(column.name))]
    if len(found) > 1:
        raise several_speeds([columns[index] for index in found])
    return found[0] if found else None


def several_speeds(candidates: Sequence[Column]) -> InputError:
    names = listing([column.name for column in candidates])
    return Undecided(f"several columns may be the rotor speed ({names}). Name one as [rotor] column in a site file.")


def gear_ratio(columns: Sequence[Column], index: int, site: Site) -> float:
    """The site's ratio is for the column that it names. One recognised by its own name is the rotor's."""
    return site.gear_ratio if site.rotor_column and index in matching(columns, site.rotor_column) else 1.0


def channel_columns(columns: Sequence[Column], site: Site, taken: Sequence[int | None]) -> dict[int, Channel]:
    """The channels by column number: the site's in its order, or else all that is not `taken` or operating."""
    if site.channels:
        channels = _named_channels(columns, site)
    else:
        free = {i: each for i, each in enumerate(columns) if each.kind == "number" and i not in taken}
        free = {index: column for index, column in free.items() if not is_operating(column)}
        free = {i: each for i, each in free.items() if not _is_statistic(each)} or free
        measured = {quantity_of(column) for column in free.values()} - {None}
        channels = {
            index: Channel(column.name, unit=column.unit)
            for index, column in free.items()
            if not _is_foreign(column, measured, site.quantity)
        }
    if not channels:
        raise Undecided(
            f"none of the columns ({listing([column.name for column in columns])}) looks like vibration. "
            "Name the channels in a site file."
        )
    if len(channels) > MAX_CHANNELS:
        raise InputError(f"{len(channels)} channels, and the limit is {MAX_CHANNELS}. Name fewer in a site file.")
    name, count = Counter(channel.name for channel in channels.values()).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} columns are named {name!r}. Give each its own name.")
    _check_units(list(channels.values()))
    return channels


def _is_statistic(column: Column) -> bool:
    """As `Ba_avg` or `Ws_std` is, which a SCADA system adds to the samples."""
    return bool(_STATISTIC & set(words(column.name)[-1:])) and not quantity_of(column) and not _says_vibration(column)


def _check_units(channels: Sequence[Channel]) -> None:
    """A unit that is not understood is harmless only if all channels have it."""
    doubts = [units.doubtful(each.name, each.unit) if abs(each.scale) == 1 else None for each in channels]
    if len(set(doubts)) > 1:
        name, unit = next((each.name, unit) for each, unit in zip(channels, doubts, strict=True) if unit)
        raise Undecided(
            f"the unit {unit!r} of {name!r} is not understood, and other channels have another. "
            "Name the channels with their units in a site file or, if the text is garbled, save the file as UTF-8."
        )


def unit_notes(channels: Sequence[Channel]) -> list[str]:
    """Where the channels' units leave their shares of a mode shape in doubt. Frequencies and damping are not."""
    measured = list(dict.fromkeys(filter(None, (units.quantity_of(each.unit) for each in channels))))
    if len(measured) > 1:
        return [f"shapes mix {' and '.join(measured)} in SI units: set quantity or the channels in a site file"]
    unknown = [each.name for each in channels if not units.quantity_of(each.unit) and abs(each.scale) == 1]
    if unknown and (converted := [each for each in channels if units.si_factor(each.unit) != 1]):
        return [
            f"{converted[0].name} is converted from {converted[0].unit}, and shapes take the channels with no "
            f"known unit ({listing(unknown, 3)}) to be in SI: if they are not, state their units in a site file"
        ]
    return []


def _is_foreign(column: Column, measured: set[str | None], wanted: str | None) -> bool:
    """Whether its unit sets a column apart from the vibration, as that of a wind speed or a supply voltage does."""
    quantity = quantity_of(column)
    if quantity and wanted in measured:
        return quantity != wanted
    if _says_vibration(column):
        return False
    if quantity == "velocity" and "acceleration" in measured:
        return not {"vel", "velocity"} & set(words(column.name))
    return bool(measured) and not quantity and units.spell(column.unit) in units.NO_MOTION


def _named_channels(columns: Sequence[Column], site: Site) -> dict[int, Channel]:
    channels: dict[int, Channel] = {}
    for channel in site.channels:
        index = find(columns, channel.name, "channel")
        if index in channels:
            raise InputError(f"the site's {channels[index].name!r} and {channel.name!r} are one column. Keep one.")
        stated = columns[index].unit
        if channel.unit is None and abs(channel.scale) != 1 and units.si_factor(stated) != 1:
            raise InputError(
                f"{channel.name!r} is in {stated}, and the site's scale may or may not convert that. "
                "Add the unit that holds after scaling to the site file."
            )
        channels[index] = replace(channel, unit=channel.unit or stated)
    return channels


def matching(columns: Sequence[Column], label: str) -> list[int]:
    """The columns that a label in the site file may mean. Among those of one name, its unit decides."""
    name, unit = units.split_unit(label)
    found = [index for index, column in enumerate(columns) if column.name == name]
    found = found or [index for index, column in enumerate(columns) if _key(column.name) == _key(name)]
    return [index for index in found if unit and units.spell(columns[index].unit) == units.spell(unit)] or found


def find(columns: Sequence[Column], label: str, role: str) -> int:
    found = matching(columns, label)
    if not found:
        raise InputError(
            f"the site file names the {role} {label!r}, which this file lacks. "
            f"Correct it to one of: {listing([column.name for column in columns])}."
        )
    if len(found) > 1:
        raise InputError(f"{len(found)} columns match the site's {role} {label!r}. Give each its own name.")
    if columns[found[0]].kind != "number":
        raise InputError(f"the site's {role} {label!r} holds no numbers. Name another column.")
    return found[0]
