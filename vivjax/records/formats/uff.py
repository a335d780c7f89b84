"""The Universal File Format's time responses: datasets 58 and 58b."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vivjax.errors import InputError
from vivjax.records import limits, units
from vivjax.records.clock import roundest
from vivjax.records.formats.extras import from_extra
from vivjax.records.formats.waveforms import Piece, Waveform, aligned
from vivjax.records.table import Column, Table, chosen_names, in_memory, listing

# The format's codes for function types, and for what an axis measures.
_GENERAL, _TIME_RESPONSE = 0, 1
_TIME, _RPM = 17, 19
_QUANTITIES = {3: "strain", 8: "displacement", 11: "velocity", 12: "acceleration"}
_UNSTATED = (0, 1)
_PER_SECOND = {"displacement": "", "velocity": "/s", "acceleration": "/s2"}
_LENGTHS = {1: "m", 2: "ft", 3: "m", 4: "ft", 5: "mm", 6: "cm", 7: "in", 8: "mm"}  # By dataset 164's units code.
_DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")
_STEP_ROUNDING = 5e-6  # The step is written with six digits.


def read(path: Path, variable: str | None) -> Table:
    limits.check_unpacked(4 * path.stat().st_size)
    file = from_extra("pyuff", "formats").UFF(str(path))
    sets = [file.read_sets(index) for index, kind in enumerate(file.get_set_types()) if kind in (58, 164)]
    length = next((_LENGTHS.get(each["units_code"]) for each in sets if each["type"] == 164), None)
    responses = [each for each in sets if each["type"] == 58 and _is_time_response(each)]
    if not responses:
        raise InputError("it holds no whole time response (dataset 58). Export the time histories, not their spectra.")
    names = _names(responses)
    chosen = _choose(names, responses, variable)
    columns = [_column(names[index], responses[index], length) for index in chosen]
    left_out = tuple(name for index, name in enumerate(names) if index not in chosen)
    with path.open("rb") as raw:
        raw.seek(max(path.stat().st_size - 200, 0))
        notes = () if raw.read().rstrip().endswith(b"    -1") else ("the file's last dataset is cut short, and lost",)
    return _table(columns, [responses[index] for index in chosen], left_out, notes)


def _table(
    columns: list[Column], sets: list[dict[str, Any]], left_out: tuple[str, ...], notes: tuple[str, ...]
) -> Table:
    values = [each["data"][: each["num_pts"]] for each in sets]
    unit = sets[0]["abscissa_axis_units_lab"]
    tick_s = units.SECONDS.get(units.spell(unit), 1.0)
    if all(each["abscissa_spacing"] == 1 for each in sets):
        rates = [roundest(1 / (tick_s * each["abscissa_inc"]), _STEP_ROUNDING) for each in sets]
        pieces = map(Piece.of, [tick_s * each["abscissa_min"] for each in sets], rates, values)
        return aligned([Waveform(c, [piece]) for c, piece in zip(columns, pieces, strict=True)], None, left_out, notes)
    if not all(np.array_equal(each["x"], sets[0]["x"]) for each in sets):
        raise InputError("its functions have uneven times that differ. Export them evenly spaced.")
    table = in_memory([Column("time", unit="s"), *columns], [tick_s * sets[0]["x"][: len(values[0])], *values])
    return replace(table, left_out=left_out, notes=notes)


def _is_time_response(dataset: dict[str, Any]) -> bool:
    kind, abscissa = dataset["func_type"], dataset["abscissa_spec_data_type"]
    is_timed = kind == _TIME_RESPONSE or (kind == _GENERAL and abscissa == _TIME)
    return is_timed and not np.iscomplexobj(dataset["data"]) and len(dataset["data"]) > 0


def _names(sets: list[dict[str, Any]]) -> list[str]:
    """The functions' descriptions where they tell them apart, or else node and direction, as in `12+X`."""
    described = [each["id1"] for each in sets]
    if len({*described} - {"", "NONE"}) == len(sets):
        return described
    names, seen = [], Counter[str]()
    for each in sets:
        direction = each["rsp_dir"]
        name = f"{each['rsp_node']}{'-' if direction < 0 else '+' * bool(direction)}{_DIRECTIONS[abs(direction)]}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} {seen[name]}")
    return names


def _choose(names: list[str], sets: list[dict[str, Any]], variable: str | None) -> list[int]:
    """Where there is motion, forces, pressures and temperatures are left out."""
    if variable is not None:
        if not (found := chosen_names(names, variable)):
            raise InputError(f"it has no function {variable!r}. Choose with --variable from: {listing(names)}.")
        return [names.index(name) for name in found]
    kinds = [each["ordinate_spec_data_type"] for each in sets]
    has_motion = any(kind in _QUANTITIES for kind in kinds)
    return [index for index, kind in enumerate(kinds) if not has_motion or kind in (*_QUANTITIES, *_UNSTATED, _RPM)]


def _column(name: str, dataset: dict[str, Any], length: str | None) -> Column:
    kind, unit = dataset["ordinate_spec_data_type"], dataset["ordinate_axis_units_lab"]
    quantity, unit = _QUANTITIES.get(kind), None if unit in ("", "NONE") else unit
    if kind == _RPM:
        return Column(name, unit=unit or "rpm")
    if unit is None and length and quantity in _PER_SECOND:
        unit = length + _PER_SECOND[quantity]
    return Column(name, unit=unit, quantity=quantity)
