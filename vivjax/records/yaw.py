"""The nacelle's heading: which column holds it, and its mean over a window."""

import re
from collections.abc import Sequence

import numpy as np

from vivjax.records import columns
from vivjax.records.site import Site
from vivjax.records.table import Column

# Not the yaw error, rate or bearing acceleration, nor the spread or extremes of the heading.
_MEAN = "(mean|avg|average)?"
_YAW = re.compile(
    rf"{_MEAN}((nacelle)?yaw(angle|position|pos|direction)?|nac(elle)?(position|pos|direction|dir|heading|orientation))"
    rf"{_MEAN}(deg|degrees|rad)?{_MEAN}"
)
_LEAST_RESULTANT = 0.5  # Headings spread evenly over 217 degrees give this. Their mean stands for none of them.


def yaw_column(table: Sequence[Column], site: Site, required: bool) -> int | None:
    """The column that the site names, or else the only one that is named like a yaw angle."""
    if site.yaw_column is not None:
        known = required or columns.matching(table, site.yaw_column)
        return columns.find(table, site.yaw_column, "yaw_column") if known else None
    claimed = {index for channel in site.channels for index in columns.matching(table, channel.name)}
    found = [
        index
        for index, column in enumerate(table)
        if column.kind == "number" and index not in claimed and _YAW.fullmatch("".join(columns.words(column.name)))
    ]
    return found[0] if len(found) == 1 else None


def mean_heading_deg(headings_deg: np.ndarray | None) -> float:
    """The circular mean, from 0 up to 360: that of 350 and 10 is 0. NaN if none is known, or they point all ways."""
    if headings_deg is None or not len(known := headings_deg[np.isfinite(headings_deg)]):
        return np.nan
    resultant = np.exp(1j * np.radians(known)).mean()
    return round(float(np.angle(resultant, deg=True)), 6) % 360 if abs(resultant) >= _LEAST_RESULTANT else np.nan
