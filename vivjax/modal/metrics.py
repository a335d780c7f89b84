"""Score identified modes against known ones."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Inexact

from vivjax.arrays import AnyArray

TOLERANCE, LEAST_MAC = 0.05, 0.6  # Within these, an estimate counts as finding a mode.


class ModeSet(NamedTuple):
    """The modes of one window, in any one unit of frequency."""

    frequency: Float[np.ndarray, " mode"]
    damping_ratio: Float[np.ndarray, " mode"]
    shapes: Inexact[np.ndarray, "mode channel"]


def mac(
    left: Inexact[AnyArray, "left channel"], right: Inexact[AnyArray, "right channel"]
) -> Float[AnyArray, "left right"]:
    """The modal assurance criterion between each pair of rows. It also traces under JAX."""
    cross, left_power, right_power = ((each * each.conj()).real for each in (left.conj() @ right.T, left, right))
    return cross / (left_power.sum(1)[:, None] * right_power.sum(1) + 1e-30)


def _likeness(known: ModeSet, found: ModeSet) -> tuple[np.ndarray, np.ndarray]:
    return np.abs(found.frequency / known.frequency[:, None] - 1), mac(known.shapes, found.shapes)


def matches(known: ModeSet, found: ModeSet) -> list[tuple[int, int]]:
    """The places of each known mode that was found and of its estimate, one to one."""
    from scipy.optimize import linear_sum_assignment  # It is slow to import, and `identify` has no use for it.

    off, alike = _likeness(known, found)
    allowed = (off < TOLERANCE) & (alike > LEAST_MAC)
    rows, columns = linear_sum_assignment(np.where(allowed, off / TOLERANCE + 1 - alike, 1e3))
    return [(i, j) for i, j in zip(rows, columns, strict=True) if allowed[i, j]]


def score(windows: Iterable[tuple[ModeSet, ModeSet]]) -> dict[str, float]:
    """Medians over the (known, found) modes of many windows. A miss is an infinite error, so silence cannot pay."""
    errors, false = [], []
    for known, found in windows:
        hits, (off, alike) = matches(known, found), _likeness(known, found)
        errors += [(off[i, j], abs(found.damping_ratio[j] / known.damping_ratio[i] - 1), alike[i, j]) for i, j in hits]
        errors += [(np.inf, np.inf, 0.0)] * (len(known.frequency) - len(hits))
        false.append(len(found.frequency) - len(hits))
    table = pd.DataFrame(errors, columns=["frequency", "damping", "mac"], dtype=float)
    return {
        "found_pct": 100 * np.isfinite(table.frequency).mean(),
        "frequency_error_pct": 100 * table.frequency.median(),
        "damping_error_pct": 100 * table.damping.median(),
        "mac": table.mac.median(),
        "false_per_window": float(np.mean(false)),
    }
