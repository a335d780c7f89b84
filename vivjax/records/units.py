"""Units of vibration, time and rotor speed, however they are spelled."""

import itertools
import math
import re
import unicodedata
from functools import lru_cache

from vivjax.errors import InputError

STANDARD_GRAVITY_M_S2 = 9.80665

_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "in": 0.0254, "ft": 0.3048}
_TO_SI = {
    "acceleration": {f"{length}/s2": metres for length, metres in _METRES.items()}
    | {"g": STANDARD_GRAVITY_M_S2, "mg": 1e-3 * STANDARD_GRAVITY_M_S2, "ug": 1e-6 * STANDARD_GRAVITY_M_S2, "gal": 1e-2},
    "velocity": {f"{length}/s": metres for length, metres in _METRES.items()},
    "displacement": _METRES,
    "strain": {"strain": 1.0, "m/m": 1.0, "mm/m": 1e-3} | dict.fromkeys(["microstrain", "ustrain", "ue", "um/m"], 1e-6),
}
QUANTITIES = tuple(_TO_SI)
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86400.0}
RPM = (
    dict.fromkeys(["rpm", "1/min", "min-1", "r/min", "rev/min", "u/min", "tr/min"], 1.0)
    | dict.fromkeys(["hz", "rps", "rev/s"], 60.0)
    | {"rad/s": 30 / math.pi, "deg/s": 1 / 6, "°/s": 1 / 6}
)
OPERATING = {"rpm", "1/min", "deg", "rad", "°", "degc", "°c", "c", "k", "w", "kw", "mw", "%", "hpa", "mbar", "rn"}
OPERATING |= {"degf", "°f", "bar", "kwh", "kvar", "km/h", "mph", "knots"}
NO_MOTION = {"v", "mv", "a", "ma", "n", "kn", "knm", "pa", "kpa", "mpa", "hz"}  # Unless a sensor's raw signal.
_OTHERS = {"-", "counts", "ts", "utc", *NO_MOTION}
_SPELLINGS = (
    (r"[\s^*·()\[\]]", ""),
    ("μ", "u"),
    ("ε", "e"),
    ("met(re|er)s?", "m"),
    ("inch(es)?", "in"),
    ("(?<=[mi])(?:per|p)(?=s)", "/"),
    ("squared?$", "2"),
    ("^g'?s$", "g"),
    ("^volts?$", "v"),
    ("^deg(rees?)?_?", "deg"),
    ("^(deg)?cel[sc]ius$", "degc"),
    ("bars$", "bar"),
    ("^milli(?=s|g|m|b)", "m"),
    ("^micro(?=sec|g|m)", "u"),
    ("^nano", "n"),
    ("sec(ond)?s?", "s"),
    ("(/s/s|/ss|(?<=m)s[-\u2212]2)$", "/s2"),
    ("(?<=m)s[-\u2212]1$", "/s"),
    ("^minutes?$", "min"),
    ("^(hours?|hr)$", "h"),
    ("^days?$", "d"),
)
_BRACKETED = re.compile(r"[(\[{<]([^()\[\]{}<>]+)[)\]}>]")
_UNIT_ENDING = re.compile(
    r"[ _](?:(?P<length>[cmuµμ]?m)(?:[_/]|_per_|p)s(?:2|²|\^2)|(?P<short>m?m)s2)$|(?: in | / )(?P<plain>m?g)$"
)


@lru_cache(maxsize=1024)
def spell(unit: str | None) -> str:
    """The spelling used in this module's tables: `[m/s²]` and `M/sec^2` are both `m/s2`."""
    if not unit:
        return ""
    text = unicodedata.normalize("NFKC", unit).lower()
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def quantity_of(unit: str | None) -> str | None:
    """What the unit measures, or None if it is no unit of vibration."""
    spelled = spell(unit)
    return next((quantity for quantity, factors in _TO_SI.items() if spelled in factors), None)


def si_factor(unit: str | None) -> float:
    """The SI value of one `unit`; 1 for a unit that is absent or unknown."""
    quantity = quantity_of(unit)
    return _TO_SI[quantity][spell(unit)] if quantity else 1.0


def rpm_factor(name: str, unit: str | None) -> float:
    """The rpm in one unit of a speed column. The unit may end the name, as in `speed_rad_s`; with none it is rpm."""
    if spell(unit) in ("", "-"):
        ending = re.search(r"(?:(hz|rps)|(rad|deg)[ _/]?(?:per)?[ _]?s(?:ec)?)(?![a-z])", name.lower())
        return RPM[ending[1] or f"{ending[2]}/s"] if ending else 1.0
    if spell(unit) not in RPM:
        raise InputError(f"the rotor speed {name!r} is in {unit}. Name a column in rpm, rad/s, deg/s or Hz.")
    return RPM[spell(unit)]


def degree_factor(name: str, unit: str | None) -> float:
    """The degrees in one unit of an angle."""
    return 180 / math.pi if re.search(r"(^|[ _])rad(ians?)?$", spell(unit) or name.lower()) else 1.0


def is_unit(text: str) -> bool:
    spelled = spell(text)
    return any(spelled in table for table in (SECONDS, RPM, OPERATING, _OTHERS, *_TO_SI.values()))


@lru_cache(maxsize=4096)
def split_unit(label: str) -> tuple[str, str | None]:
    """Part `top x [mm/s2]` into name and unit. Brackets that hold no unit stay in the name.

    With no brackets, only a unit that can be nothing else counts, and it stays in the name: `top_mm_s2`, not `top_g`.
    """
    match = re.fullmatch(r"(.+?)[\s_]*[(\[]([^()\[\]]+)[)\]]", label.strip())
    if match and is_unit(match[2]):
        return match[1], match[2].strip()
    if ending := _UNIT_ENDING.search(label.strip()):
        return label.strip(), ending["plain"] or f"{ending['length'] or ending['short']}/s2"
    inner = (each.strip() for each in _BRACKETED.findall(label))
    return label.strip(), next((each for each in inner if "/" in each and quantity_of(each)), None)


@lru_cache(maxsize=4096)
def doubtful(name: str, unit: str | None) -> str | None:
    """The text that is meant as a column's unit, if it is not understood: `mm/s2 pk`, or `æm/sý` from DOS."""
    texts = [unit] if unit else _BRACKETED.findall(name)
    per_second = r"/ ?s(?:e[ckg]\w*|[sq]\w?)?(?![a-z])"  # Not the "/s" of "north/south".
    likely = re.compile(r"/ ?s|\w or \w+$" if unit else per_second, re.IGNORECASE)
    return next((text for text in texts if not is_unit(text) and (likely.search(text) or _is_garbled(text))), None)


def _is_garbled(text: str) -> bool:
    parts = re.split(r"[^ -~]+|\?", text)
    if not 1 < len(parts) <= 3:
        return False
    mended = itertools.product("µ²°ε", repeat=len(parts) - 1)
    return any(is_unit("".join(map(str.__add__, parts, (*signs, "")))) for signs in mended)
