"""The tables that `track` writes, from the arrays that `vivjax.monitoring` returns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from vivjax.jobs.track_conditions import Operating
from vivjax.jobs.track_time import Timeline
from vivjax.monitoring import damping
from vivjax.monitoring.alarms import Alarm
from vivjax.monitoring.event import Shifts
from vivjax.monitoring.normalise import Normalised
from vivjax.monitoring.poles import Grid, percent

ALARM_COLUMNS = ["raised_at", "track", "change_pct", "change_std_pct", "began_at", "all_tracks_alike", "kind"]
EVENT_COLUMNS = ["event", "track", "change_pct", "low_pct", "high_pct", "smallest_pct", "before", "after", "verdict"]
DAMPING_COLUMNS = ["track", "period", "state", *damping.Pooled._fields]
BASELINE, WATCHED, OUTSIDE = "baseline", "watched", "outside the baseline's conditions"
MISSING, TOO_FEW = "conditions missing", "too few in the baseline"
SHIFT, LOST = "shift", "lost"
ALL_TRACKS, PARKED_RPM = "all tracks", 1.0


def residual_table(
    timeline: Timeline, names: Sequence[str], grid: Grid, fit: Normalised, complete: np.ndarray, learn: int
) -> pd.DataFrame:
    """`complete` says which windows have all their conditions."""
    window, track = np.nonzero(np.isfinite(grid.log_hz))
    judged = np.isfinite(fit.expected)
    reasons = {
        BASELINE: judged[window, track] & (window < learn),
        WATCHED: judged[window, track],
        TOO_FEW: ~judged.any(axis=0)[track],
        MISSING: ~complete[window],
    }
    status = np.select(list(reasons.values()), range(len(reasons)), len(reasons))
    return pd.DataFrame({
        "window": timeline.labels(np.arange(len(complete)))[window],
        "track": pd.Categorical.from_codes(track, names),
        "frequency_hz": np.exp(grid.log_hz[window, track]).round(8),
        "expected_hz": np.exp(fit.expected[window, track]).round(8),
        "residual_pct": percent(fit.residual[window, track]).round(5),
        "status": pd.Categorical.from_codes(status, [*reasons, OUTSIDE]),
    })  # fmt: skip


def alarm_table(timeline: Timeline, names: Sequence[str], alarms: Sequence[Alarm]) -> pd.DataFrame:
    raised, began = (timeline.labels(np.array([each[field] for each in alarms], int)) for field in (0, 1))
    sizes = [(names[each.track], percent(each.change), 100 * each.change_std, each.common) for each in alarms]
    table = pd.DataFrame(sizes, columns=[*ALARM_COLUMNS[1:4], ALARM_COLUMNS[5]])
    kind = np.where(table.change_pct.isna(), LOST, SHIFT)
    return table.assign(raised_at=raised, began_at=began, kind=kind)[ALARM_COLUMNS]


def event_rows(event: str, names: Sequence[str], shifts: Shifts) -> list[tuple]:
    """`names` are those of the tracks that were compared."""
    rows = []
    for name, (change, _, half, smallest, before, after) in zip(
        [*names, ALL_TRACKS], zip(*shifts, strict=True), strict=True
    ):
        verdict = "too few windows" if np.isnan(change) else "no change seen"
        if abs(change) > half:
            verdict = "lower" if change < 0 else "higher"
        sizes = percent(np.array([change, change - half, change + half]))
        rows.append((event, name, *sizes, 100 * smallest, before, after, verdict))
    return rows


def operating_states(operating: Operating, windows: int) -> pd.Categorical:
    """Bands of rotor speed, or else of wind speed. Their edges are round numbers, so that they stay as data come."""
    condition = operating.roles.get("rpm") or operating.roles.get("wind")
    if condition is None:
        return pd.Categorical(["all"] * windows)
    rotor, values = condition.role == "rpm", condition.values
    width = 4.0 if not rotor else 2.0 * 10 ** np.ceil(np.log10(max(np.nanquantile(values, 0.99), 4.0) / 40))
    band = np.where(rotor & (values < PARKED_RPM), -1, np.floor(np.maximum(values, 0) / width))
    codes, bands = pd.factorize(band, sort=True)
    label = "{:g} to {:g} rpm" if rotor else "wind {:g} to {:g}"
    labels = [label.format(width * each, width * (each + 1)) if each >= 0 else "parked" for each in bands]
    return pd.Categorical.from_codes(codes, labels)


def damping_table(names: Sequence[str], grid: Grid, states: pd.Categorical, learn: int | None) -> pd.DataFrame:
    window = np.arange(len(states))
    periods = {"all": window >= 0} if learn is None else {BASELINE: window < learn, "since": window >= learn}
    rows = [
        (name, period, state, *pooled)
        for track, name in enumerate(names)
        for code, state in enumerate(states.categories)
        for period, within in periods.items()
        if (pooled := damping.pool(grid.log_damping[within & (states.codes == code), track]))
    ]
    return pd.DataFrame(rows, columns=DAMPING_COLUMNS)


def overview(names: Sequence[str], grid: Grid, fit: Normalised, learn: int, smallest: np.ndarray) -> pd.DataFrame:
    """A row for each track, for people to read. `smallest` is the least fall of each that would raise an alarm."""
    log_hz, log_damping, residual = (pd.DataFrame(each) for each in (grid.log_hz, grid.log_damping, fit.residual))
    return pd.DataFrame({
        "track": names,
        "median (Hz)": np.exp(log_hz.median()),
        "damping (%)": 100 * np.exp(log_damping.median()),
        "found in (%)": 100 * log_hz.notna().mean(),
        "scatter (%)": 100 * log_hz[:learn].std(),
        "unexplained (%)": 100 * residual[:learn].std(),
        "alarms from (%)": 100 * smallest,
    }).dropna(axis=1, how="all")  # fmt: skip
