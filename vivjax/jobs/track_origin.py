"""What `identify` left beside its modes: the windows' rotor speeds, and what it knew of the site."""

import os
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.files import MANIFEST, read_manifest
from vivjax.jobs.track_modes import Tabular
from vivjax.records import Channel, Site

if TYPE_CHECKING:
    from vivjax.jobs.results import Identification


class Origin(NamedTuple):
    modes: Tabular
    windows: Tabular | None = None
    site: Site = Site()
    window_s: float | None = None


def origin_of(modes: "Tabular | Identification") -> Origin:
    if isinstance(modes, pd.DataFrame | np.ndarray):
        return Origin(modes)
    if not isinstance(modes, str | os.PathLike):
        if not hasattr(modes, "sensors"):
            raise InputError("modes is no table. Give a path, a DataFrame, an array or the result of `identify`.")
        return Origin(modes.modes, modes.windows, Site(channels=modes.sensors))
    path = Path(modes) / "modes.csv" if Path(modes).is_dir() else Path(modes)
    if Path(modes).is_dir() and not path.exists():
        raise InputError(
            f"{modes} holds no modes.csv. Run `vivjax identify` on the records, and give its --out folder."
        )
    if path.name != "modes.csv":
        return Origin(path)
    windows, noted = path.with_name("windows.csv"), read_manifest(path.parent).get("identify", {})
    try:
        settings = noted.get("settings", {})
        channels = tuple(Channel(**_known(Channel, each)) for each in noted.get("channels", []))
        site = replace(Site(**_known(Site, settings)), channels=channels)
    except (TypeError, AttributeError) as error:
        raise InputError(f"{path.with_name(MANIFEST)} is damaged ({error}). Restore it, or move it away.") from error
    return Origin(path, windows if windows.is_file() else None, site, settings.get("window_s"))


def _known(kind: type, values: dict[str, Any]) -> dict[str, Any]:
    return {field.name: values[field.name] for field in fields(kind) if field.name in values}
