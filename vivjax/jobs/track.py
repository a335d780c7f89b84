"""`vivjax track`: identified modes in, tracks and alarms out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from vivjax import files
from vivjax.errors import InputError
from vivjax.jobs import track_facts, track_tables
from vivjax.jobs.track_conditions import Operating, gather
from vivjax.jobs.track_modes import ModeTable, Tabular, levels, read_modes
from vivjax.jobs.track_tables import Grid
from vivjax.jobs.track_time import DAY_S, HOUR_S, YEAR_S, Moment, Timeline
from vivjax.monitoring import alarms, nacelle, scatter
from vivjax.monitoring.event import compare
from vivjax.monitoring.normalise import normalise
from vivjax.monitoring.tracking import Tracks, find_tracks
from vivjax.records import Site, load_site
from vivjax.records.table import listing

if TYPE_CHECKING:
    from vivjax.jobs.identify import Identification

OUTPUTS = ("tracks.csv", "residuals.csv", "alarms.csv", "damping.csv", "events.csv", "report.html")
USUAL_WINDOW_S = 600.0
PATIENCE_S, PATIENCE_WINDOWS = 4 * HOUR_S, (2, 24)  # How long evidence at twice its limit must last.
EVENT_S, LEAST_EVENT_WINDOWS = 2 * DAY_S, 48  # Compared on each side of an event.
ON_ORDER = 0.02


@dataclass(frozen=True)
class Tracking:
    """The tables that `track` writes; docs/monitoring.md describes their columns."""

    tracks: pd.DataFrame
    residuals: pd.DataFrame
    alarms: pd.DataFrame
    damping: pd.DataFrame
    events: pd.DataFrame
    overview: pd.DataFrame  # A row for each track.
    facts: tuple[str, ...]

    def summary(self) -> str:
        table = self.overview.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        return "\n".join([self.facts[0], *([f"\n{table}\n"] if len(self.overview) else []), *self.facts[1:]])


class _Event(NamedTuple):
    label: str
    before: int  # How many windows end before it.
    after: int  # The first window that begins after it.


def track(
    modes: "Tabular | Identification",
    out: str | os.PathLike[str] | None = None,
    *,
    conditions: Tabular | None = None,
    baseline_until: Moment | None = None,
    event: Moment | Sequence[Moment] = (),
    site: Site | str | os.PathLike[str] | None = None,
    use: Sequence[str] | None = None,
    false_alarms_per_year: float = 0.5,
    window_s: float | None = None,
    variable: str | None = None,
    conditions_variable: str | None = None,
) -> Tracking:
    """Follow the modes through time, and watch them for changes after `baseline_until`: a time, or a row from 1.

    `modes` is a table, as a path, DataFrame or array, or else the result or the folder of `identify`. With `out`,
    the tables and a report are written there.
    """
    if not 1e-3 <= false_alarms_per_year <= 100:
        raise InputError(f"--false-alarms is {false_alarms_per_year:g}. Give a number from 0.001 to 100 a year.")
    if window_s is not None and not 0 < window_s < np.inf:
        raise InputError(f"--window is {window_s:g}. Give the length of the windows in seconds.")
    source, windows = _with_windows(modes)
    inputs = [source, windows, conditions, site]
    if out is not None:
        files.check_folder(out, "track", OUTPUTS, inputs)
    site = site if isinstance(site, Site) else Site() if site is None else load_site(site)
    table = read_modes(source, site, variable)
    timeline, count = table.timeline, len(table.timeline.place)
    window_s = window_s or min(timeline.step_s(min(count, alarms.LEAST_WINDOWS)), USUAL_WINDOW_S)
    events = _events(event, timeline, site, window_s)
    learn = _baseline(baseline_until, events, table, site)
    use = [use] if isinstance(use, str) else use
    operating = gather(
        table, conditions, windows, site, variable=conditions_variable, use=use, learn=learn, window_s=window_s
    )
    with threadpool_limits(1):  # The matrices are small, and sums in a fixed order give the same tables anywhere.
        found, notes = _follow(table, operating, site, learn)
        grid = _grid(table, found)
        arrays = operating.arrays(count)
        fit = normalise(grid.log_hz, grid.relative_std, arrays, learn)
        series = scatter.prepare(grid.log_hz, grid.relative_std, fit, learn)
        if (events or (baseline_until is not None and learn < count)) and series.learn < alarms.LEAST_WINDOWS:
            raise InputError(
                f"{table.name}: only {series.learn} of the baseline's {learn} windows have a tracked mode and all "
                f"conditions, and {alarms.LEAST_WINDOWS} are needed. End it later, or name fewer with --use."
            )
        step_s = timeline.step_s(learn)
        watch = _watch(series, step_s, false_alarms_per_year) if baseline_until is not None and learn < count else None
        shifts = [row for each in events for row in _compare(each, series, found.names, step_s)]

    label = np.full(len(table.frame), -1)
    label[table.rows] = found.label
    raised = track_tables.alarm_table(timeline, found.names, watch.alarms if watch else [])
    compared = pd.DataFrame(shifts, columns=track_tables.EVENT_COLUMNS)
    facts = [
        f"{len(found.names)} tracks in {count} windows, from {timeline.say(0)} to {timeline.say(-1)}; "
        f"{np.sum(found.label < 0)} of {len(found.label)} poles are strays."
    ]
    if baseline_until is None:
        facts.append("No alarms were sought: that needs --baseline-until.")
    else:
        facts += track_facts.verdict(timeline, raised, len(series.window) - series.learn, learn, false_alarms_per_year)
    facts += track_facts.of_events(compared)
    if learn < count:
        facts += track_facts.unjudged(timeline, found.names, grid, fit, operating, learn)
    used = listing(list(dict.fromkeys(each.name.split(" = ")[0] for each in operating.used)))
    facts.append(
        f"Conditions: {used}." if used else "No conditions: ordinary variation is learnt from the modes alone."
    )
    states = track_tables.operating_states(operating, count)
    result = Tracking(
        table.frame.assign(track=pd.array([*found.names, None], dtype="str").take(label)),
        track_tables.residual_table(timeline, found.names, grid, fit, np.isfinite(arrays.values).all(axis=1), learn),
        raised,
        track_tables.damping_table(found.names, grid, states, learn if learn < count else None),
        compared,
        track_tables.overview(found.names, grid, fit, learn),
        (*facts, *operating.notes, *table.notes, *notes),
    )
    if out is not None:
        from vivjax.report.track import track_report
        from vivjax.report.track_figures import History

        moments = [each.after for each in events]
        history = History(timeline, found, table.poles, grid, fit, operating, series, watch, learn, moments)
        page = track_report(site.name, result, history, site.blades)
        _write(files.claim_folder(out, "track", OUTPUTS, inputs), result, page)
    return result


def _with_windows(modes: "Tabular | Identification") -> tuple[Tabular, Tabular | None]:
    """The table of modes, and the table of windows that `identify` made with it."""
    if isinstance(modes, pd.DataFrame | np.ndarray):
        return modes, None
    if not isinstance(modes, str | os.PathLike):
        if not hasattr(modes, "windows"):
            raise InputError("modes is no table. Give a path, a DataFrame, an array or the result of `identify`.")
        return modes.modes, modes.windows
    path = Path(modes) / "modes.csv" if Path(modes).is_dir() else Path(modes)
    windows = path.with_name("windows.csv")
    if path.name != "modes.csv":
        return path, None
    files.read_manifest(path.parent)
    return path, windows if windows.is_file() else None


def _events(given: Moment | Sequence[Moment], timeline: Timeline, site: Site, window_s: float) -> list[_Event]:
    events = []
    for moment in given if isinstance(given, list | tuple) else [given]:
        after, time_s = timeline.cut(moment, site, "--event")
        if not 0 < after < len(timeline.place):
            span = f"{timeline.say(0)} to {timeline.say(-1)}"
            raise InputError(f"--event {moment} needs windows before and after it, and they run from {span}.")
        shaken = time_s is not None and timeline.place[after - 1] + window_s > time_s
        events.append(_Event(str(moment).strip(), after - shaken, after))
    return sorted(set(events), key=lambda each: (each.after, each.label))


def _baseline(until: Moment | None, events: list[_Event], table: ModeTable, site: Site) -> int:
    """How many windows to learn from. With no baseline, those before the first event, or all."""
    timeline = table.timeline
    if until is None:
        return max(events[0].before, 1) if events else len(timeline.place)
    learn = timeline.cut(until, site, "--baseline-until")[0]
    if learn < min(alarms.LEAST_WINDOWS, len(timeline.place)):
        raise InputError(
            f"{table.name}: the baseline up to {until} has {learn} windows, and {alarms.LEAST_WINDOWS} are needed. "
            f"The windows run from {timeline.say(0)} to {timeline.say(-1)}: end it later."
        )
    if events and events[0].after < learn:
        raise InputError(f"--event {events[0].label} lies within the baseline. End that earlier, or leave it out.")
    return learn


def _follow(table: ModeTable, operating: Operating, site: Site, learn: int) -> tuple[Tracks, list[str]]:
    if table.given is not None:
        return Tracks(*table.given), []
    poles, unknown = table.poles, np.full(len(table.timeline.place), np.nan)
    rpm, yaw_deg = (operating.roles[role].values if role in operating.roles else unknown for role in ("rpm", "yaw"))
    orders = np.array([1, site.blades, 2 * site.blades, 3 * site.blades]) * rpm[poles.window, None] / 60
    on_order = (np.abs(orders / np.exp(poles.log_hz[:, None]) - 1) < ON_ORDER).any(axis=1)
    places = levels(table.channels, site)
    frame = nacelle.choose_frame(poles, places, yaw_deg[poles.window], learn)
    notes = [frame.note] if frame.note else []
    if "yaw" in operating.roles and table.channels and not places:
        notes.append("The yaw is known but the channels' headings are not. Give them with --site.")
    return find_tracks(poles._replace(shape=frame.shape, on_order=on_order), frame.axis, learn), notes


def _grid(table: ModeTable, found: Tracks) -> Grid:
    poles = table.poles.take(found.label >= 0)
    grid = np.full((3, len(table.timeline.place), len(found.names)), np.nan)
    grid[:, poles.window, found.label[found.label >= 0]] = poles.log_hz, poles.relative_std, poles.log_damping
    return Grid(*grid)


def _watch(series: scatter.Series, step_s: float, false_alarms_per_year: float) -> alarms.Watch:
    tests = alarms.calibrate(series, false_alarms_per_year * step_s / YEAR_S)
    return alarms.watch(series, tests, np.clip(min(PATIENCE_S / step_s, series.learn / 48), *PATIENCE_WINDOWS))


def _compare(event: _Event, series: scatter.Series, names: list[str], step_s: float) -> list[tuple]:
    before, after = np.searchsorted(series.window, [event.before, event.after])
    shifts = compare(series, int(before), int(after), max(round(EVENT_S / step_s), LEAST_EVENT_WINDOWS))
    return track_tables.event_rows(event.label, [names[track] for track in series.track], shifts)


def _write(out: Path, result: Tracking, page: str) -> None:
    files.write_unrounded(out / "tracks.csv", result.tracks)
    files.write_unrounded(out / "residuals.csv", result.residuals)
    files.write_unrounded(out / "alarms.csv", result.alarms.round({"change_pct": 5, "change_std_pct": 5}))
    files.write_table(out / "damping.csv", result.damping)
    files.write_table(out / "events.csv", result.events)
    files.write_atomically(out / "report.html", page.encode())
