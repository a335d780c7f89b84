"""Tables that are no records, such as modes and operating conditions, read as tolerantly as records are."""

import os
import re

import numpy as np
import pandas as pd

from vivjax.records import formats, limits
from vivjax.records.site import Site
from vivjax.records.stamps import in_zone, to_stamps
from vivjax.records.table import Column, naming, source_name
from vivjax.records.zones import stated_zone


def read_frame(source: str | os.PathLike[str] | np.ndarray | pd.DataFrame, variable: str | None = None) -> pd.DataFrame:
    """Any tabular file as a DataFrame, with its own column labels. A DataFrame is returned as a copy.

    Numbers are floats in the file's units, with sentinels left in. Text stays as it is written, dates in a text file
    included: give those to `parse_times`. Columns with no header are `ch1`, `ch2`..., an index is `Unnamed: 0`, and
    `attrs["units"]` holds the units that the file states.
    """
    if isinstance(source, pd.DataFrame):
        return source.copy()
    with naming(source_name(source)):
        table = formats.read_table(source, variable, whole=True)
        limits.check_unpacked(8 * table.row_count * len(table.columns))
        arrays = table.read(range(len(table.columns)), 0, table.row_count)
    series, units = [], {}
    for position, (column, values) in enumerate(zip(table.columns, arrays, strict=True)):
        one = pd.Series(values.astype(float) if column.kind == "number" else values)
        one.name = re.sub(r"^__index_level_\d+__$", "", column.label or column.name) or f"Unnamed: {position}"
        if values.dtype.kind == "M" and column.unit == "UTC":
            one = one.dt.tz_localize("UTC")
        elif column.unit:
            units[one.name] = column.unit
        if column.name or one.notna().any():  # Trailing separators make columns with neither name nor values.
            series.append(one)
    frame = pd.concat(series, axis=1) if series else pd.DataFrame()
    frame.attrs["units"] = units
    return frame


def parse_times(values: pd.Series, site: Site | None = None) -> pd.Series:
    """A column of time stamps, however spelled, as UTC dates, or as float seconds where they have no calendar.

    Unreadable cells become NaT or NaN. The column's name may state a unit or zone, as in `time_ms`, and the site's
    `day_first` and `time_zone` apply. `InputError` gives cause and remedy, but no file name.
    """
    values, site = pd.Series(values), site or Site()
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        return values.dt.tz_convert("UTC")
    if values.isna().all():
        return pd.Series(np.nan, values.index, name=values.name)
    column = Column.labelled("" if values.name is None else str(values.name))
    array = values.to_numpy(float, na_value=np.nan) if values.dtype.kind in "iuf" else values.to_numpy()
    stamps = to_stamps(array, column, slow=True, day_first=site.day_first)
    stamps = in_zone(stamps, stated_zone(column) or site.time_zone)
    if stamps.origin is None:
        return pd.Series(stamps.seconds, values.index, name=values.name)
    since = pd.to_timedelta(np.round(stamps.seconds * 1e6), unit="us")
    return pd.Series(stamps.origin + since, values.index, name=values.name)
