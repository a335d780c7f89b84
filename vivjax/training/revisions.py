"""Resume a run that was started under earlier defaults, with the command that started it."""

import copy
import json
from pathlib import Path
from typing import Any

from vivjax.training.runs import CONFIG_FILE

REVISION = 2  # Of the defaults. A stored config with no `revision` has the first.
UNSET = object()
# For each setting: pairs of what a command gives today, and what the same command gave in the first revision.
FORMER: dict[str, tuple[tuple[Any, Any], ...]] = {
    "revision": ((REVISION, UNSET),),
    "model.detailed": ((True, UNSET), (False, UNSET)),
    "model.frequency": (("evidence", UNSET),),
    "model.messages": (("none", "directional"),),
    "model.film": ((False, True),),
    "without": ((("comb",), ["comb", "film"]),),
    "loss.shape_prior": ((0.0, UNSET),),
    "loss.reconstruction": ((0.0, 1.0),),
    "loss.anchor": ((0.0, 0.01), (0.3, 0.02)),
    "loss.smoothness": ((0.0, 0.01),),
    "loss.distinctness": ((0.0, 0.01), (0.1, 0.005)),
}


def as_started(workdir: str, values: dict[str, Any]) -> dict[str, Any]:
    """The values, with the first revision's defaults if the folder holds a run that has them."""
    try:
        stored = json.loads((Path(workdir) / CONFIG_FILE).read_bytes())
    except (OSError, ValueError):  # `start_run` says what is wrong with a folder.
        return values
    if not isinstance(stored, dict) or "revision" in stored:
        return values
    values = copy.deepcopy(values)
    for name, pairs in FORMER.items():
        section, _, key = name.rpartition(".")
        now, then = (each.get(section, {}) if section else each for each in (values, stored))
        if key in now and (now[key], then.get(key, UNSET)) in pairs:
            del now[key]
            now.update({key: then[key]} if key in then else {})
    return values
