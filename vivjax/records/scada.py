"""A turbine's logged rotor speed, and the part of it that falls in a window."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records.quality import longest_run
from vivjax.records.windowing import MOST_MISSING_RPM, Window, time_label
from vivjax.records.yaw import mean_heading_deg

LONGEST_LOG_STEP_S = 61.0  # Rows further apart say nothing of the speed between them, so each is held.
_FOLLOWING_STEP_S = 0.75  # A rotor is too heavy to change speed between rows closer than this.
_USUAL_SPREAD = 0.1  # Of the speed: about what turbulence causes in 10 minutes below rated wind.
_LEAST_SPREAD = 0.001  # Of the speed, for a log so rounded that it looks steady.


@dataclass(frozen=True, eq=False)
class Scada:
    """Made by `load_scada`. Row i stands for the `step_s` seconds round `middle_s[i]`, which rises."""

    source: str
    column: str
    origin: pd.Timestamp | None  # What `middle_s` counts from, where there is a calendar.
    step_s: float
    middle_s: np.ndarray = field(repr=False)
    rpm: np.ndarray = field(repr=False)
    std_rpm: np.ndarray = field(repr=False)  # NaN where the file gives no spread.
    notes: tuple[str, ...] = ()  # What was assumed, for each window that it bears on.
    yaw: tuple[np.ndarray, np.ndarray] | None = field(default=None, repr=False)  # Middles in s, and headings in deg.


def with_scada(window: Window, scada: Scada) -> Window:
    """The window with `rpm`, `rpm_doubt` and `yaw_deg` from SCADA, or a note of why not. It keeps those it has."""
    if window.samples is None:
        return window
    if scada.yaw is not None and np.isnan(window.yaw_deg):
        window = replace(window, yaw_deg=_yaw_deg(window, len(window.samples), scada, *scada.yaw))
    return _with_speed(window, scada) if window.rpm is None and len(scada.rpm) else window


def _yaw_deg(window: Window, count: int, scada: Scada, middle_s: np.ndarray, yaw_deg: np.ndarray) -> float:
    """The mean of the rows' headings, each weighted by its time in the window, if they cover half of that."""
    if window.rpm is not None and window.start.endswith("Z") == (scada.origin is None):
        return np.nan  # The window needs nothing else of this file, so clocks that do not match are no error.
    time_s = _start_s(window, scada) + (np.arange(1000) + 0.5) * count / (1000 * window.fs)
    after = np.minimum(np.searchsorted(middle_s, time_s), len(middle_s) - 1)
    before = np.maximum(after - 1, 0)
    nearest = np.where(time_s - middle_s[before] < middle_s[after] - time_s, before, after)
    covered = np.abs(time_s - middle_s[nearest]) <= 0.501 * max(scada.step_s, LONGEST_LOG_STEP_S)
    return mean_heading_deg(yaw_deg[nearest[covered]]) if covered.mean() >= 0.5 else np.nan


def _with_speed(window: Window, scada: Scada) -> Window:
    assert window.samples is not None
    start_s, count = _start_s(window, scada), len(window.samples)
    time_s = start_s + np.arange(count) / window.fs
    first, last = np.searchsorted(scada.middle_s, time_s[[0, -1]])
    near = slice(max(first - 2, 0), last + 2)
    middle_s, rpm = scada.middle_s[near], scada.rpm[near]
    # A sample on the border of two intervals belongs to the later one, whatever the rounding.
    nearest = np.searchsorted((middle_s[1:] + middle_s[:-1]) / 2, time_s + min(1e-3, 0.1 * scada.step_s))
    hole = longest_run(np.abs(time_s - middle_s[nearest]) > 0.501 * scada.step_s)
    notes = (*window.notes, *scada.notes)
    if hole > MOST_MISSING_RPM * count:
        return replace(
            window, notes=(*notes, _not_covered(scada, start_s, start_s + count / window.fs, hole / window.fs))
        )
    is_log = scada.step_s <= LONGEST_LOG_STEP_S
    if hole / window.fs > (0.6 * scada.step_s if is_log else 0):  # Less comes from a log's jitter, or its ends.
        notes += (f"rotor speed: up to {hole / window.fs:g} s that {scada.source} lacks filled in",)
    unlogged = _between_rows(rpm, scada.step_s) if is_log else _USUAL_SPREAD * np.abs(rpm)
    std_rpm = np.where(np.isnan(scada.std_rpm[near]), unlogged, scada.std_rpm[near])
    return replace(
        window,
        rpm=np.interp(time_s, middle_s, rpm) if is_log else rpm[nearest],
        rpm_doubt=float(np.sqrt(np.mean(std_rpm[nearest] ** 2))),
        notes=notes,
    )


def _start_s(window: Window, scada: Scada) -> float:
    """The time of the window's first sample, on the axis of `scada.middle_s`."""
    has_clock = window.start.endswith("Z")
    if has_clock and scada.origin is not None:
        return float((pd.Timestamp(window.start) - scada.origin).total_seconds()) + window.offset_s
    if not has_clock and scada.origin is None:
        return float(window.start) + window.offset_s
    dated, plain = (window.source, scada.source) if has_clock else (scada.source, window.source)
    raise InputError(
        f"{scada.source}: it cannot be aligned with the record, as {dated} has dates and {plain} only seconds. "
        "Give both dates, or both seconds from the same start."
    )


def _between_rows(rpm: np.ndarray, step_s: float) -> float:
    """The standard deviation of the speed round straight lines through a log's rows.

    For a random walk, its variance is a twelfth of that of the second differences.
    """
    speed = float(np.abs(rpm).mean())
    if step_s < _FOLLOWING_STEP_S:
        return 0.0
    if len(rpm) < 3:
        return _USUAL_SPREAD * speed
    return max(float(np.sqrt(np.mean(np.diff(rpm, 2) ** 2) / 12)), _LEAST_SPREAD * speed)


def _not_covered(scada: Scada, start_s: float, stop_s: float, hole_s: float) -> str:
    def span(*ends_s: float) -> str:
        if scada.origin is None:
            return " to ".join(time_label(float(end)) for end in ends_s) + " s"
        return " to ".join(time_label(scada.origin + pd.Timedelta(milliseconds=round(1e3 * end))) for end in ends_s)

    first_s, last_s = scada.middle_s[0] - scada.step_s / 2, scada.middle_s[-1] + scada.step_s / 2
    gap = f" with a gap of {hole_s:g} s here" if first_s <= start_s and stop_s <= last_s else ""
    return (
        f"no rotor speed from SCADA: {scada.source} does not cover the window ({span(start_s, stop_s)}); "
        f"it spans {span(first_s, last_s)}{gap}"
    )
