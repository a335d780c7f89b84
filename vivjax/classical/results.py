"""What the classical methods take and give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Int, Shaped

from vivjax.errors import InputError
from vivjax.modal.metrics import ModeSet

# Why a pole or a peak is no mode. A rotor order's reason names it, as in "rotor order 3P".
WEAK, TONE, UNRESOLVED, PART = "weak evidence", "steady tone", "no resolved peak", "part of another peak"
GROWING, UNSTABLE, OUTSIDE, LOW_ORDER = "negative damping", "not stable", "outside its band", "model order too low"
# Time grows with the cube of the block rows, and memory with the fourth power of the order.
MOST_BLOCK_ROWS, MOST_ORDER = 200, 160


@dataclass(frozen=True)
class Settings:
    """None leaves a value to be chosen from the window. docs/classical.md explains each."""

    block_rows: int | None = None
    max_order: int | None = None
    frequency_tolerance: float = 0.01  # Two poles are alike within this part of the frequency,
    damping_tolerance: float = 0.5  # and this part of the damping,
    least_mac: float = 0.8  # and from this MAC.
    least_share: float = 0.4  # A pole is stable if this part of the model orders has one like it.
    smoothing: float = 0.015  # FDD averages the CSD over this part of the frequency, either side.
    most_damping: float = 0.2
    chance: float = 0.5  # About how many noise peaks may pass, in a window that has a sure mode.

    def __post_init__(self) -> None:
        counts = {"block_rows": (3, MOST_BLOCK_ROWS), "max_order": (2, MOST_ORDER)}
        for name, (least, most) in counts.items():
            value = getattr(self, name)
            if not (value is None or (isinstance(value, int | np.integer) and least <= value <= most)):
                raise InputError(f"{name} is {value!r}. Give a whole number from {least} to {most}.")
        for name, value in vars(self).items():
            if name not in counts and not (isinstance(value, int | float | np.floating) and 0 < value <= 1):
                raise InputError(f"{name} is {value!r}. Give a fraction above 0 and up to 1; 0.01 is 1%.")


class Poles(NamedTuple):
    """Poles or peaks. `reason` is empty for a mode, and for a pole that went into one."""

    frequency_hz: Float[np.ndarray, " pole"]
    damping_ratio: Float[np.ndarray, " pole"]
    shapes: Complex[np.ndarray, "pole channel"]
    order: Int[np.ndarray, " pole"]  # Of the model; 0 for a cluster or a peak.
    reason: Shaped[np.ndarray, " pole"]

    def take(self, index: Any) -> "Poles":
        return Poles(*(part[index] for part in self))

    @classmethod
    def joined(cls, parts: Sequence["Poles"]) -> "Poles":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Stage(NamedTuple):
    """One SSI run: the part of the band that it answers for, and what was chosen for it."""

    band_hz: tuple[float, float]
    fs: float
    directions: int
    block_rows: int
    max_order: int


class Result(NamedTuple):
    """One window. Shapes are in the samples' units, of unit length, with the largest entry real and positive."""

    candidates: Poles  # SSI's clusters or FDD's peaks inside the band, by frequency.
    poles: Poles  # SSI's poles at every model order; none for FDD.
    stages: tuple[Stage, ...] = ()

    @property
    def modes(self) -> ModeSet:
        """The candidates that are modes, in Hz."""
        return ModeSet(*self.candidates.take(self.candidates.reason == "")[:3])
