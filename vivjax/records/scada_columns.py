"""Tell from a SCADA table's labels which columns hold the rotor speed, its spread and the turbine's name."""

import re
from collections.abc import Sequence

from vivjax.errors import InputError
from vivjax.records import columns, units
from vivjax.records.site import Site
from vivjax.records.table import Column, listing

_STATISTICS = {
    "mean": re.compile(r"\b(mean|avg|ave|average)\b"),
    "std": re.compile(r"\b((standard|std|st) ?dev(iation)?|std|stdv|sd|sigma)\b"),
    "min": re.compile(r"\bmin(imum)?\b"),
    "max": re.compile(r"\bmax(imum)?\b"),
}
_SPEED = re.compile(r"(.*(rotor|rot|rtr)(speed|spd|rpm)|rotordrehzahl|rpm)(rpm|rads|hz)?")
_TURBINE = re.compile(r"(wind)?(turbine|wtg|wt|wec|asset|station|unit|device)(id|name|no|nr|number)?")


def speed_columns(table: Sequence[Column], site: Site) -> dict[str, int]:
    """Column numbers by role: "speed", and those of "mean" (the same column), "std", "min" and "max" that exist."""
    labels = {index: _parse(column.name) for index, column in enumerate(table) if column.kind == "number"}
    found = [i for i, (stem, statistic) in labels.items() if _SPEED.fullmatch(stem) and statistic in ("", "mean")]
    if not found and site.yaw_column and columns.matching(table, site.yaw_column):
        found = columns.matching(table, site.rotor_column or "?")
        if not found:
            return {}  # The file is given for its yaw.
    # The site's column may be one of the records', which is no reason to refuse a file that leaves no doubt.
    if site.rotor_column is not None and (columns.matching(table, site.rotor_column) or len(found) != 1):
        found = [columns.find(table, site.rotor_column, "rotor column")]
    if len(found) > 1:
        raise columns.several_speeds([table[index] for index in found])
    if not found:
        names = [table[index].name for index in labels]
        likely = [name for name in names if re.search("rpm|speed|spd", name, re.IGNORECASE)]
        raise InputError(
            f"no column is clearly the rotor speed. Name one of {listing(likely or names) or 'numbers'} as "
            "[rotor] column in a site file, with gear_ratio if it is the generator's."
        )
    stem = labels[found[0]][0]
    roles = {statistic: index for index, (other, statistic) in labels.items() if other == stem and statistic}
    if site.std_column is not None:
        roles["std"] = columns.find(table, site.std_column, "std_column")
    return roles | {"speed": found[0]}


def _parse(name: str) -> tuple[str, str]:
    """Part `Rotor speed, Standard deviation` into `rotorspeed` and `std`."""
    text = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)).lower()
    text = re.sub(r"\b10 min(utes?)?\b", "", text)
    statistic = next((statistic for statistic, pattern in _STATISTICS.items() if pattern.search(text)), "")
    if statistic:
        text = _STATISTICS[statistic].sub("", text)
    return text.replace(" ", ""), statistic


def turbine_columns(table: Sequence[Column]) -> list[int]:
    return [index for index, column in enumerate(table) if _TURBINE.fullmatch("".join(columns.words(column.name)))]


def rpm_factors(table: Sequence[Column], roles: dict[str, int], site: Site) -> list[float]:
    """Rotor rpm for one unit of each role's column. A spread that states no unit has the speed's."""
    speed = table[roles["speed"]]
    gear_ratio = columns.gear_ratio(table, roles["speed"], site)
    return [(units.rpm_factor(table[i].name, table[i].unit or speed.unit)) / gear_ratio for i in roles.values()]
