"""A file's named arrays, and what the small ones and the attributes say of a record: rate, start, names and units."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from vivjax.records import limits, units
from vivjax.records.columns import is_operating, is_time_name
from vivjax.records.table import Column

_RATE = r"(fs|sr|sfreq|rate|sampl(e|ing)(rate|freq|frequency))(hz)?"
_STEP = r"(dt|deltat|timestep|sampl(e|ing)(interval|period))s?"
_START = r"(start|starttime|startdate|timestart|tstart|t0)(utc|s)?"
LABELS = r"(ch|chan|channel|column|sensor|station|signal)(s|names?|labels?|ids?)?|names|labels"
UNITS = r"(channel|data)?units?"
SETTING = re.compile("|".join([_RATE, _STEP, _START, LABELS, UNITS, r"\w+units?"]))


@dataclass(frozen=True, eq=False)
class Variable:
    """An array without its axes of length one. `take(slices)` reads a part of it."""

    group: str  # With its closing separator, as in `run.` or `tower/top/`.
    leaf: str
    shape: tuple[int, ...]
    dtype: np.dtype
    take: Callable[[tuple[slice, ...]], np.ndarray]
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, group: str, leaf: str, value: object) -> "Variable":
        array = np.squeeze(np.asarray(value))
        return cls(group, leaf, array.shape, array.dtype, lambda slices: np.asarray(array[slices]))

    @property
    def name(self) -> str:
        return self.group + self.leaf

    @cached_property
    def key(self) -> str:
        return re.sub(r"[\W_]", "", self.leaf.lower())

    @cached_property
    def is_time(self) -> bool:
        return len(self.shape) == 1 and (self.dtype.kind in "Mm" or is_time_name(Column.labelled(self.leaf).name))

    @property
    def is_companion(self) -> bool:
        return self.is_time or is_time_name(self.leaf) or is_operating(Column.labelled(self.leaf))


def near(variables: Sequence[Variable], array: Variable) -> list[Variable]:
    """The variables in the group of `array` or outside it, innermost first: another group is another record."""
    return sorted((each for each in variables if array.group.startswith(each.group)), key=lambda each: -len(each.group))


def setting(
    variables: Sequence[Variable],
    array: Variable,
    pattern: str,
    shape: tuple[int, ...] | None = None,
    inherited: bool = True,
) -> np.ndarray | None:
    """The nearest attribute or small variable with such a name."""
    own = [Variable.of("", name, value) for name, value in array.attributes.items()]
    for each in own + (near(variables, array) if inherited else []):
        is_small = len(each.shape) <= 1 and max(each.shape, default=0) <= limits.MAX_COLUMNS
        if is_small and shape in (None, each.shape) and re.fullmatch(pattern, each.key):
            return each.take((slice(None),) * len(each.shape))
    return None


def texts(values: np.ndarray | None, count: int) -> list[str | None]:
    """One text for each of `count` columns."""
    if values is None or values.dtype.kind not in "USO" or values.size not in (1, count):
        return [None] * count
    spelled = [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values.ravel()]
    return [text.strip() or None for text in spelled] * (count // len(spelled))


def rates(variables: Sequence[Variable], array: Variable) -> dict[str, float]:
    """The different sample rates that are stated nearest to `array`, by name."""
    own = [Variable.of(f"{array.name}.", name, value) for name, value in array.attributes.items()]
    found: dict[str, float] = {}
    group = None
    for each in own + near(variables, array):
        is_rate = re.fullmatch(_RATE, each.key)
        is_number = not each.shape and each.dtype.kind in "iuf"
        if group in (None, each.group) and is_number and (is_rate or re.fullmatch(_STEP, each.key)):
            value = float(str(each.take(())))  # As printed: 0.04 in single precision is not 0.0399999991.
            own_unit = setting(variables, each, UNITS, (), inherited=False)
            unit = texts(own_unit, 1)[0] or texts(setting(variables, array, f"{each.key}units?", ()), 1)[0]
            rate = _in_hz(value, bool(is_rate), units.spell(unit)) if 0 < value < np.inf else None
            if rate and not any(abs(rate / other - 1) < 1e-3 for other in found.values()):
                group, found[each.leaf] = each.group, rate
    return found


def _in_hz(value: float, is_rate: bool, unit: str) -> float:
    return value * (1e3 if unit == "khz" else 1) if is_rate else 1 / (value * units.SECONDS.get(unit, 1.0))


def rate_of(variables: Sequence[Variable], array: Variable) -> float | None:
    return next(iter(rates(variables, array).values()), None)


def start_of(variables: Sequence[Variable], array: Variable) -> pd.Timestamp | float | None:
    """An ISO 8601 date, seconds since 1970, or plain seconds."""
    value = setting(variables, array, _START, ())
    if value is not None and value.dtype.kind in "iuf" and np.isfinite(value):
        return pd.Timestamp(round(1e6 * float(value)), unit="us", tz="UTC") if 3e8 < value < 4.2e9 else float(value)
    text = str(value) if value is not None and value.dtype.kind == "M" else texts(value, 1)[0]
    date = pd.to_datetime(text, format="ISO8601", errors="coerce")
    return None if pd.isna(date) else date
