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
from vivjax.jobs.track_origin import origin_of
from vivjax.jobs.track_tables import EVENT_COLUMNS, operating_states
from vivjax.jobs.track_time import DAY_S, HOUR_S, YEAR_S, Moment, Timeline
from vivjax.monitoring import alarms, nacelle, scatter
from vivjax.monitoring.absence import lost_modes
from vivjax.monitoring.event import compare
from vivjax.monitoring.heading import infer_yaw
from vivjax.monitoring.normalise import normalise
from vivjax.monitoring.poles import to_grid
from vivjax.monitoring.tracking import Tracks, find_tracks
from vivjax.records import Site, load_site
from vivjax.records.table import listing
from vivjax.report.track_history import History

if TYPE_CHECKING:
    from vivjax.jobs.results import Identification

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
    event: Moment | Sequence[Moment] | None = None,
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
    source, windows, noted_site, noted_window_s = origin_of(modes)
    inputs: list[object] = [source, windows, conditions, site]
    if out is not None:
        files.check_folder(out, "track", OUTPUTS, inputs)
    site = site if isinstance(site, Site) else noted_site if site is None else load_site(site)
    table = read_modes(source, site, variable)
    timeline = table.timeline
    window_s = window_s or noted_window_s or min(timeline.step_s(alarms.LEAST_WINDOWS), USUAL_WINDOW_S)
    events = _events(() if event is None else event, timeline, site, window_s)
    learn = _baseline(baseline_until, events, table, site)
    use = [use] if isinstance(use, str) else use
    operating = gather(
        table, conditions, windows, site, variable=conditions_variable, use=use, learn=learn, window_s=window_s
    )
    rate = None if baseline_until is None else false_alarms_per_year
    with threadpool_limits(1):  # The matrices are small, and sums in a fixed order give the same tables on any cores.
        history, notes = _analyse(table, operating, site, learn, rate, events)
        result = _tabulate(table, history, rate, events, [*operating.notes, *table.notes, *notes])
    if out is not None:
        from vivjax.report.track import track_report

        page = track_report(site.name, result, history, site.blades)
        _write(Path(out), inputs, result, page)
    return result


def _events(given: Moment | Sequence[Moment], timeline: Timeline, site: Site, window_s: float) -> list[_Event]:
    events = []
    for moment in [given] if isinstance(given, Moment) else given:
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
    poles = poles._replace(on_order=on_order)
    frame = nacelle.choose_frame(poles, places, yaw_deg[poles.window], learn)
    if not frame.axis.any() and not frame.note and (inferred := infer_yaw(poles, places, learn)) is not None:
        note = "Shapes turn together, so a yaw was inferred from them. A logged one would be better."
        frame = frame._replace(shape=nacelle.to_nacelle(poles.shape, places, inferred).shape, note=note)
    notes = [frame.note] if frame.note else []
    if "yaw" in operating.roles and table.channels and not places:
        notes.append("The yaw is known but the channels' headings are not. Give them with --site.")
    return find_tracks(poles._replace(shape=frame.shape), frame.axis, learn), notes


def _analyse(
    table: ModeTable, operating: Operating, site: Site, learn: int, rate: float | None, events: list[_Event]
) -> tuple[History, list[str]]:
    """`rate` is of false alarms a year, or None if no alarms are sought."""
    count, step_s, watch = len(table.timeline.place), table.timeline.step_s(learn), None
    found, notes = _follow(table, operating, site, learn)
    grid = to_grid(table.poles, found.label, count, len(found.names))
    fit = normalise(grid.log_hz, grid.relative_std, operating.arrays(count), learn)
    series = scatter.prepare(grid.log_hz, grid.relative_std, fit, learn)
    if learn < count and series.learn < alarms.LEAST_WINDOWS:
        raise InputError(
            f"{table.name}: only {series.learn} of the {learn} windows to learn from have a tracked mode in recurring "
            f"conditions, and {alarms.LEAST_WINDOWS} are needed. Give more of them, or fewer conditions with --use."
        )
    if rate is not None and learn < count:
        patience = np.clip(min(PATIENCE_S / step_s, series.learn / 48), *PATIENCE_WINDOWS)
        watch = alarms.watch(series, alarms.calibrate(series, rate * step_s / YEAR_S), patience)
        lost = lost_modes(table.poles, found.label, series.track, operating.arrays(count), learn)
        watch = watch._replace(alarms=sorted(watch.alarms + lost, key=lambda alarm: alarm.window))
    moments = [each.after for each in events]
    return History(table.timeline, found, table.poles, grid, fit, operating, series, watch, learn, moments), notes


def _tabulate(
    table: ModeTable, history: History, rate: float | None, events: list[_Event], notes: list[str]
) -> Tracking:
    timeline, found, _, grid, fit, operating, series, watch, learn, _ = history
    count, label, smallest = len(timeline.place), np.full(len(table.frame), -1), np.full(len(found.names), np.nan)
    label[table.rows], smallest[series.track] = found.label, watch.smallest[:-1] if watch else np.nan
    raised = track_tables.alarm_table(timeline, found.names, watch.alarms if watch else [])
    compared = pd.DataFrame([row for each in events for row in _compare(each, history)], columns=EVENT_COLUMNS)
    facts = [
        f"{len(found.names)} track{'s' * (len(found.names) != 1)} in {count} windows, "
        f"from {timeline.say(0)} to {timeline.say(-1)}; "
        f"{np.sum(found.label < 0)} of {len(found.label)} poles are strays."
    ]
    if rate is None:
        facts.append("No alarms were sought: that needs --baseline-until.")
    else:
        facts += track_facts.verdict(timeline, raised, watch, learn, rate)
    facts += track_facts.of_events(compared)
    if learn < count:
        facts += track_facts.unjudged(found.names, grid, fit, operating, learn)
    facts.append(f"Conditions: {listing(operating.names) or 'none, so variation is learnt from the modes alone'}.")
    complete, states = np.isfinite(operating.arrays(count).values).all(axis=1), operating_states(operating, count)
    return Tracking(
        table.frame.assign(track=pd.array([*found.names, None], dtype="str").take(label)),
        track_tables.residual_table(timeline, found.names, grid, fit, complete, learn),
        raised,
        track_tables.damping_table(found.names, grid, states, learn if learn < count else None),
        compared,
        track_tables.overview(found.names, grid, fit, learn, smallest),
        (*facts, *notes),
    )


def _compare(event: _Event, history: History) -> list[tuple]:
    series, span = history.series, max(round(EVENT_S / history.timeline.step_s(history.learn)), LEAST_EVENT_WINDOWS)
    before, after = np.searchsorted(series.window, [event.before, event.after])
    names = [history.tracks.names[track] for track in series.track]
    return track_tables.event_rows(event.label, names, compare(series, int(before), int(after), span))


def _write(out: Path, inputs: list[object], result: Tracking, page: str) -> None:
    with files.locked(out, "track"):
        files.claim_folder(out, "track", OUTPUTS, inputs)
        files.write_unrounded(out / "alarms.csv", result.alarms.round({"change_pct": 5, "change_std_pct": 5}))
        files.write_unrounded(out / "tracks.csv", result.tracks)
        files.write_unrounded(out / "residuals.csv", result.residuals)
        files.write_table(out / "damping.csv", result.damping)
        files.write_table(out / "events.csv", result.events)
        files.write_atomically(out / "report.html", page.encode())
