"""The function behind `vivjax simulate tower`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from vivjax.errors import InputError
from vivjax.simulate.files import write_simulations
from vivjax.simulate.simulation import Simulation
from vivjax.simulate.tower import HIGH_MODES, TowerSpec, draw_tower

ROTOR_PROBABILITY = {"parked": 0.0, "turning": 1.0, "mixed": 0.5}
MIN_CYCLES = 5
MAX_VALUES = 10**8  # In one record, which is held in memory several times over while it is drawn.


@dataclass(frozen=True)
class Towers(Sequence[Simulation]):
    """A list of simulations that draws each when asked, so memory does not grow with its length."""

    spec: TowerSpec
    seed: int
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, numbers=self.numbers[index])
        return draw_tower(np.random.default_rng([self.seed, self.numbers[index]]), self.spec)


def simulate_tower(
    out: str | Path | None = None,
    *,
    count: int = 1,
    seed: int = 0,
    heights_m: Sequence[float] = TowerSpec.heights_m,
    axes: str = TowerSpec.axes,
    fs: float = TowerSpec.fs,
    duration_s: float = TowerSpec.duration_s,
    scale: float = TowerSpec.scale,
    rotor: str = "parked",
    blades: int = TowerSpec.blades,
    high_modes: str = TowerSpec.high_modes,
    high_snr_db: Sequence[float] = TowerSpec.high_snr_db,
    nuisance: float = TowerSpec.nuisance,
) -> Sequence[Simulation]:
    """Simulate `count` towers, and write them to the folder `out` if one is given.

    `rotor` is "parked", "turning" or "mixed"; `TowerSpec` explains the other values. Record i depends on the seed
    and on i, and not on `count`.
    """
    for name, value, least in ("count", count, 1), ("seed", seed, 0), ("blades", blades, 1):
        _require(isinstance(value, Integral) and value >= least, name, value, f"a whole number, {least} or more")
    for name, size in ("fs", fs), ("duration_s", duration_s), ("scale", scale):
        _require(_finite(size) and size > 0, name, size, "a positive number")
    _require(_finite(nuisance) and 0 <= nuisance <= 1, "nuisance", nuisance, "a number from 0 to 1")
    _require_choice("axes", axes, ("xy", "xyz"))
    _require_choice("rotor", rotor, tuple(ROTOR_PROBABILITY))
    _require_choice("high_modes", high_modes, (*HIGH_MODES, "any"))
    spec = TowerSpec(
        heights_m=_heights(heights_m),
        axes=axes,
        fs=fs,
        duration_s=duration_s,
        scale=scale,
        rotor_probability=ROTOR_PROBABILITY[rotor],
        blades=blades,
        high_modes=high_modes,
        high_snr_db=_levels(high_snr_db),
        nuisance=nuisance,
    )
    _check_sampling(spec)
    towers = Towers(spec, seed, range(count))
    if out is not None:
        write_simulations(towers, out)
    return towers


def _heights(values: Sequence[float]) -> tuple[float, ...]:
    valid = np.ndim(values) == 1 and all(_finite(value) and value >= 0 for value in values) and any(values)
    _require(valid, "heights_m", values, "a list of heights above the base, at least one of them above 0")
    _require(len({f"{value:g}" for value in values}) == len(values), "heights_m", values, "each height only once")
    return tuple(map(float, values))


def _levels(values: Sequence[float]) -> tuple[float, float]:
    valid = np.shape(values) == (2,) and all(map(_finite, values)) and -100 <= values[0] <= values[1] <= 100
    _require(valid, "high_snr_db", values, "a low and a high level in dB, between -100 and 100")
    return values[0], values[1]


def _check_sampling(spec: TowerSpec) -> None:
    least_fs = 3 * spec.first_hz[1] * spec.scale
    _require(spec.fs >= least_fs, "fs", spec.fs, f"at least {least_fs:.3g} Hz to carry the first modes at this scale")
    least_s = MIN_CYCLES / (spec.first_hz[0] * spec.scale)
    _require(spec.duration_s >= least_s, "duration_s", spec.duration_s, f"at least {least_s:.3g} s at this scale")
    most_s = MAX_VALUES / (spec.fs * len(spec.heights_m) * len(spec.axes))
    _require(spec.duration_s <= most_s, "duration_s", spec.duration_s, f"at most {most_s:.3g} s, and a larger count")


def _finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    _require(value in choices, name, value, "one of " + ", ".join(choices))


def _require(valid: bool, name: str, value: object, remedy: str) -> None:
    if not valid:
        raise InputError(f"Cannot simulate a tower with {name} = {value!r}. Use {remedy}.")
