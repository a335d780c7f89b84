"""The report of `track`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from vivjax.report import track_figures as figures
from vivjax.report.page import Section, render
from vivjax.report.track_history import MOST_TRACKS, History

if TYPE_CHECKING:
    from vivjax.jobs.track import Tracking
    from vivjax.jobs.track_conditions import Condition

MOST_CONDITIONS = 5
_OVERVIEW = (
    "Scatter is that of a track's frequency in the baseline, and unexplained is what the conditions leave of it. "
    "Alarms from is the smallest lasting fall of that track alone that would raise an alarm, given time."
)
_CAUTION = "A change of frequency is not a diagnosis of damage."
_RESIDUALS = (
    "Each frequency against the one expected in its conditions, with a running median. The baseline is shaded, alarms "
    "are red and events dashed. Grey marks at the foot are windows that were not judged."
)
_EVENTS = (
    "The windows after each event against those before it, at matched conditions. The interval is 95%. A shift of "
    "smallest_pct would have been seen four times in five."
)
_CONDITIONS = "The baseline is in colour and later windows in grey. The line is the mean expected frequency."
_DAMPING = "Damping pooled over the windows of each operating state, with its 95% interval."


def track_report(name: str, result: "Tracking", history: History, blades: int) -> str:
    grid, rpm = history.grid, history.operating.roles.get("rpm")
    more = [f"Panels show the {MOST_TRACKS} commonest tracks."] * (len(history.tracks.names) > MOST_TRACKS)
    facts = [fact for fact in result.facts if not fact.startswith(("Event at", " "))]
    sections = [Section("", facts), Section("Tracks", [_OVERVIEW, *more], [], result.overview)]
    if len(result.alarms):
        sections.append(Section("Alarms", [f"Changes are since the baseline. {_CAUTION}"], [], result.alarms))
    if len(result.events):
        sections.append(Section("Events", [_EVENTS, _CAUTION], [], result.events))
    if np.isfinite(history.fit.residual).any():
        sections.append(Section("Residuals", [_RESIDUALS], [figures.residual_figure(history)]))
    drawn = [figures.poles_figure(history)]
    if tracked := np.isfinite(grid.log_hz).any():
        drawn.append(figures.series_figure(history, np.exp(grid.log_hz), "Frequency (Hz)"))
    sections.append(Section("Frequency", [], drawn))
    if rpm is not None and np.nanquantile(rpm.values, 0.999) > 0:
        text = ["Dashed lines are the rotor's orders. A track that lies along one is a load, not a mode."]
        drawn = [figures.poles_figure(history, rpm.values, blades)]
        drawn += [figures.close_modes_figure(history, rpm.values, blades)] if tracked else []
        sections.append(Section("Campbell diagram", text, drawn))
    if tracked and (conditions := _telling(history)):
        sections.append(Section("Conditions", [_CONDITIONS], [figures.conditions_figure(history, conditions)]))
    if np.isfinite(grid.log_damping).any():
        drawn = [figures.series_figure(history, 100 * np.exp(grid.log_damping), "Damping (%)")]
        sections.append(Section("Damping", [_DAMPING], drawn, _damping(result.damping)))
    text = ["Darker is more: white where there is nothing, full blue where every window has it."]
    sections.append(Section("Availability", text, [figures.availability_figure(history)]))
    return render(f"Tracks of {name}" if name else "Tracks", sections)


def _telling(history: History) -> list["Condition"]:
    """The conditions that vary, or as many as fit of those that the frequencies follow most."""
    varying = [each for each in history.operating.used if np.nanmax(each.values) > np.nanmin(each.values)]
    log_hz = pd.DataFrame(history.grid.log_hz)

    def following(condition: "Condition") -> float:
        means = log_hz.groupby(pd.cut(condition.values, 10), observed=True).transform("mean")
        return -(means.var() / log_hz.var()).sum()

    return varying if len(varying) <= MOST_CONDITIONS else sorted(varying, key=following)[:MOST_CONDITIONS]


def _damping(pooled: pd.DataFrame) -> pd.DataFrame:
    """A row for each track and period, and a column for each state."""
    cells = [
        f"{100 * row.damping_ratio:.3f} ± {50 * (row.damping_high - row.damping_low):.3f}%"
        for row in pooled.itertuples()
    ]
    table = pooled.assign(cell=cells).groupby(["track", "period", "state"], sort=False).cell.first().unstack(sort=False)
    return table.rename_axis(columns=None).reset_index()
