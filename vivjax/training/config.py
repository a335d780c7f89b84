"""Defaults that all configs start from, and loading a config by name or path."""

import ast
import runpy
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from vivjax.errors import InputError
from vivjax.modal.estimator import Architecture
from vivjax.modal.losses import LossWeights
from vivjax.training.loop import TrainSettings
from vivjax.training.revisions import REVISION

PACKAGE = Path(__file__).parents[1]
VARIANTS = ("full", "baseline", "smoke")
# A simulated turbine like T22 at Cape Scott, in which three high families come and go.
STAND_IN: dict[str, Any] = {
    "kind": "tower",
    "first_hz": (0.31, 0.33),
    "high_modes": "families",
    "high_snr_db": (8.0, 30.0),
    "rotor_probability": 0.7,
    "rpm": (9.0, 14.5),
    "nuisance": 0.3,
}


def base_config(experiment: str, name: str, variant: str, variants: Sequence[str] = VARIANTS) -> ConfigDict:
    """What every experiment has."""
    if variant not in variants:
        raise InputError(f"Config {name} has no variant {variant!r}. Use one of: {', '.join(variants)}.")
    config = ConfigDict()
    config.experiment = experiment
    config.workdir = f"runs/{name}" if variant == "full" else f"runs/{name}_{variant}"
    config.seeds = (0, 1, 2)
    config.train = ConfigDict(asdict(TrainSettings(steps=2000, batch_size=8, learning_rate=3e-3, weight_decay=0.02)))
    return config


def modal_config(name: str, variant: str) -> ConfigDict:
    """The modal estimator's settings. docs/training.md explains each."""
    config = base_config("modal_gnn", name, variant)
    config.revision = REVISION
    config.init = "scratch"
    config.data = ConfigDict(
        {"path": placeholder(str), "site": placeholder(str), "scada": placeholder(str), "fs": placeholder(float),
         "window_s": 600.0, "cleaner": "shipped",
         "windows": 1000, "test_windows": 100, "seed": 0, "workers": 1, "length_spread": 1.0, "simulated": {}}
    )  # fmt: skip
    config.model = ConfigDict(asdict(Architecture()))
    config.loss = ConfigDict(asdict(LossWeights()))
    if variant != "baseline":  # The ablations show no gain from messages, or from any loss beside agreement.
        config.model.messages = "none"
        config.loss.update(reconstruction=0.0, anchor=0.0, distinctness=0.0)
    else:
        config.model.slot_bands_hz = ((0.2, 0.5), (0.2, 0.5), (1.3, 3.0), (1.3, 3.0))
        config.model.detailed = True
        config.loss.update(anchor=0.3, smoothness=0.003, distinctness=0.1, agreement=0.0)
    return config


def load_config(name: str, overrides: Sequence[str] = ()) -> ConfigDict:
    """Load "NAME_OR_FILE[:VARIANT]" and apply overrides spelt as on the command line: "--config.train.steps=7"."""
    file, colon, variant = name.rpartition(":")
    if not (colon and variant.isidentifier()):
        file, variant = name, "full"
    get_config = runpy.run_path(str(_find(file))).get("get_config")
    if get_config is None:
        raise InputError(f"{file} is not a config: it has no get_config(variant). Start from configs/cape_scott.py.")
    config = get_config(variant)
    words = iter(overrides)
    for word in words:
        key, equals, value = word.removeprefix("--config.").partition("=")
        if not word.startswith("--config."):
            raise InputError(f"Cannot read the option {word!r}. Write overrides as --config.KEY=VALUE.")
        _override(config, key, value if equals else next(words, ""))
    return config


def _find(name: str) -> Path:
    # A wheel carries the configs inside the package; a checkout has them beside it.
    bundled = PACKAGE / "_configs" if (PACKAGE / "_configs").is_dir() else PACKAGE.parent / "configs"
    for path in Path(name), bundled / f"{name.removeprefix('configs/').removesuffix('.py')}.py":
        if path.suffix == ".py" and path.is_file():
            return path
    names = ", ".join(sorted(path.stem for path in bundled.glob("*.py")))
    raise InputError(f"{name}: no such config. Give a .py file, or one of: {names}.")


def _override(config: ConfigDict, key: str, text: str) -> None:
    *parents, leaf = key.split(".")
    try:
        for parent in parents:
            config = config[parent]
        kind = config.get_type(leaf)
    except (KeyError, AttributeError, TypeError):
        known = ", ".join(config) if isinstance(config, ConfigDict) else "nothing"
        raise InputError(f"The config has no {key!r}. At that level it has: {known}.") from None
    try:
        config[leaf] = text if kind is str else _parse(text, kind)
    except (ValueError, SyntaxError, TypeError, OverflowError):
        raise InputError(f"--config.{key}={text} is not a {kind.__name__}. Its default is {config[leaf]!r}.") from None


def _parse(text: str, kind: type) -> Any:
    value = ast.literal_eval(text)
    if kind is tuple:
        return tuple(value) if isinstance(value, list | tuple) else (value,)
    return int(value) if kind is int and value == int(value) else value
