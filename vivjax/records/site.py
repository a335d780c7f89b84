"""The site file: what a record cannot say about its structure and sensors."""

import difflib
import math
import os
import tomllib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vivjax.errors import InputError
from vivjax.records import units
from vivjax.records.characters import open_text
from vivjax.records.table import naming
from vivjax.records.zones import parse_zone

STAMP_SHARES = {"start": 0.0, "middle": 0.5, "end": 1.0}  # How far through its interval a SCADA stamp is.
_TOP_KEYS = ("name", "band_hz", "quantity", "time_zone", "day_first", "rotor", "channels")
_SCADA_KEYS = ("std_column", "scada_variable", "scada_stamp", "scada_time_zone", "scada_offset_s")
_ROTOR_KEYS = ("column", "blades", "gear_ratio", "yaw_column", *_SCADA_KEYS)
_CHANNEL_KEYS = ("height_m", "direction", "unit", "scale", "position_m", "heading_deg", "turns_with_nacelle")
_MOST_BYTES = 1 << 20
_USUAL_HEADINGS_DEG = {"x": 0.0, "y": 270.0}  # North and west, so that z points up.


@dataclass(frozen=True)
class Channel:
    """One sensor axis. A record's samples are the file's numbers times `scale`, converted from `unit` to SI."""

    name: str
    height_m: float | None = None
    direction: str | None = None  # "x", "y" or "z"
    position_m: float | None = None
    unit: str | None = None
    scale: float = 1.0
    heading_deg: float | None = None  # Clockwise from north, or from the nacelle's heading if it turns with that.
    turns_with_nacelle: bool = False

    def __post_init__(self) -> None:
        if self.heading_deg is None:
            object.__setattr__(self, "heading_deg", _USUAL_HEADINGS_DEG.get(self.direction or ""))

    @property
    def place_m(self) -> float | None:
        return self.position_m if self.height_m is None else self.height_m


@dataclass(frozen=True)
class Site:
    """A structure. Where `channels` is empty, the record's columns decide."""

    name: str = ""
    band_hz: tuple[float, float] | None = None
    quantity: str | None = None
    channels: tuple[Channel, ...] = ()
    rotor_column: str | None = None
    blades: int = 3
    gear_ratio: float = 1.0  # Turns of `rotor_column` for one of the rotor.
    std_column: str | None = None
    scada_stamp: str | None = None  # None is "start" for statistics, and the instant itself for a log.
    scada_time_zone: str | None = None
    scada_offset_s: float = 0.0  # Added to SCADA times to give the records'.
    yaw_column: str | None = None
    time_zone: str | None = None  # Of dates that state none. None is UTC.
    day_first: bool | None = None  # Of dates such as 01/02/2024. None leaves it to the rows.
    scada_variable: str | None = None  # The sheet, group or array of the SCADA file.


def load_site(path: str | os.PathLike[str]) -> Site:
    """Read a site file (TOML), refusing any key or value that would have no effect."""
    with naming(os.fspath(path)):
        if Path(path).stat().st_size > _MOST_BYTES:
            raise InputError(f"it is over the limit of {_MOST_BYTES} bytes. Check that it is a site file.")
        try:
            with open_text(Path(path)) as file:
                document = tomllib.loads(file.read().replace("\u00a0", " "))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(
                f'not valid TOML ({error}). Write text in straight quotes ("), and numbers with decimal points.'
            ) from error
        return _site(document)


def _site(document: dict[str, Any]) -> Site:
    top = _section(document, "the top level", _TOP_KEYS)
    rotor = _section(top.get("rotor", {}), "[rotor]", _ROTOR_KEYS)
    entries = top.get("channels", {})
    if not isinstance(entries, dict):
        raise InputError('channels is not a table. Under [channels], write x_17m = { height_m = 17, direction = "x" }.')
    channels = tuple(_channel(name, entry) for name, entry in entries.items())
    quantity = _choice(top.get("quantity"), "quantity", units.QUANTITIES)
    for channel in channels:
        if quantity and units.quantity_of(channel.unit) not in (None, quantity):
            raise InputError(f"channel {channel.name!r} is in {channel.unit}, no unit of {quantity}. Correct either.")
    return Site(
        name=_text(top.get("name"), "name") or "",
        band_hz=_band(top.get("band_hz")),
        quantity=quantity,
        channels=channels,
        rotor_column=_text(rotor.get("column"), "[rotor] column"),
        blades=_count(rotor.get("blades", Site.blades), "[rotor] blades"),
        gear_ratio=_gear_ratio(rotor),
        std_column=_text(rotor.get("std_column"), "[rotor] std_column"),
        scada_stamp=_choice(rotor.get("scada_stamp"), "[rotor] scada_stamp", tuple(STAMP_SHARES)),
        scada_time_zone=_zone(rotor.get("scada_time_zone"), "[rotor] scada_time_zone"),
        scada_offset_s=_number(rotor.get("scada_offset_s"), "[rotor] scada_offset_s") or 0.0,
        yaw_column=_text(rotor.get("yaw_column"), "[rotor] yaw_column"),
        time_zone=_zone(top.get("time_zone"), "time_zone"),
        day_first=_flag(top.get("day_first"), "day_first"),
        scada_variable=_text(rotor.get("scada_variable"), "[rotor] scada_variable"),
    )


def _gear_ratio(rotor: dict[str, Any]) -> float:
    ratio = _number(rotor.get("gear_ratio"), "[rotor] gear_ratio")
    if ratio is None:
        return 1.0
    if ratio < 1:
        raise InputError(f"[rotor] gear_ratio is {ratio:g}. Write the generator's speed over the rotor's, 1 or more.")
    if "column" not in rotor:
        raise InputError("[rotor] has a gear_ratio but no column. Name the generator speed that it divides.")
    return ratio


def _zone(value: object, where: str) -> str | None:
    name = _text(value, where)
    if name is not None:
        parse_zone(name)
    return name


def _channel(name: str, entry: object) -> Channel:
    where = f"channel {name!r}"
    keys = _section(entry, where, _CHANNEL_KEYS)
    unit = _text(keys.get("unit"), f"unit of {where}")
    if unit is not None and units.quantity_of(unit) is None:
        raise InputError(
            f"{where} has the unknown unit {unit!r}. Use one such as m/s2, mm/s2, g, mg, mm/s, mm or microstrain, "
            "or give a scale instead."
        )
    scale = _number(keys.get("scale"), f"scale of {where}")
    if scale == 0:
        raise InputError(f"scale of {where} is 0. To leave a channel out, delete its line.")
    direction = _choice(keys.get("direction"), f"direction of {where}", ("x", "y", "z"))
    heading_deg = _number(keys.get("heading_deg"), f"heading_deg of {where}")
    if direction == "z" and heading_deg is not None:
        raise InputError(f"{where} is vertical, yet has a heading_deg. Remove whichever is wrong.")
    return Channel(
        name=name,
        height_m=_number(keys.get("height_m"), f"height_m of {where}"),
        direction=direction,
        position_m=_number(keys.get("position_m"), f"position_m of {where}"),
        unit=unit,
        scale=scale or 1.0,
        heading_deg=None if heading_deg is None else heading_deg % 360,
        turns_with_nacelle=bool(_flag(keys.get("turns_with_nacelle"), f"turns_with_nacelle of {where}")),
    )


def _section(value: object, where: str, allowed: Sequence[str]) -> dict[str, Any]:
    """The entries of a TOML table, with keys in lower case."""
    if not isinstance(value, dict):
        raise InputError(f"{where} is {value!r}, not a table. Write it as {{ {allowed[0]} = ... }}.")
    entries = {key.strip().lower(): entry for key, entry in value.items()}
    if len(entries) < len(value):
        raise InputError(f"{where} has a key twice, in different letter case. Keep one.")
    for key in entries:
        if key not in allowed:
            near = difflib.get_close_matches(key, allowed, n=1)
            hint = f"Did you mean {near[0]}? " if near else ""
            raise InputError(f"unknown key {key!r} in {where}. {hint}The keys there are {', '.join(allowed)}.")
    return entries


def _number(value: object, where: str) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise InputError(f"{where} is {value!r}. Write a finite number, without quotes or unit.")
    return float(value)


def _count(value: object, where: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise InputError(f"{where} is {value!r}. Write a whole number, 1 or more.")
    return value


def _flag(value: object, where: str) -> bool | None:
    if value is not None and not isinstance(value, bool):
        raise InputError(f"{where} is {value!r}. Write true or false, without quotes.")
    return value


def _text(value: object, where: str) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        raise InputError(f"{where} is {value!r}. Write text in quotes.")
    return unicodedata.normalize("NFC", value).strip()


def _choice(value: object, where: str, allowed: Sequence[str]) -> str | None:
    text = _text(value, where)
    if text is None:
        return None
    if text.lower() not in allowed:
        raise InputError(f"{where} is {value!r}. Use one of {', '.join(allowed)}.")
    return text.lower()


def _band(value: object) -> tuple[float, float] | None:
    if value is None:
        return None
    if isinstance(value, list) and len(value) == 2:
        low, high = (_number(edge, "an edge of band_hz") or 0.0 for edge in value)
        if 0 <= low < high:
            return low, high
    raise InputError(f"band_hz is {value!r}. Write [low, high] with 0 <= low < high, such as [0.1, 4].")
