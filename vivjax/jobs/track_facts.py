"""What `track` found and what it could not judge, a sentence each."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from vivjax.jobs.track_conditions import Condition, Operating
from vivjax.jobs.track_tables import LOST, MISSING, OUTSIDE
from vivjax.jobs.track_time import Timeline
from vivjax.monitoring.alarms import Watch
from vivjax.monitoring.normalise import Normalised, familiar
from vivjax.monitoring.poles import Grid
from vivjax.records.table import listing

SHOWN_ALARMS, ABSENT_WINDOWS = 5, 48


def verdict(timeline: Timeline, alarms: pd.DataFrame, watch: Watch | None, learn: int, rate: float) -> Iterator[str]:
    later, judged = len(timeline.place) - learn, int(np.isfinite(watch.evidence).sum()) if watch else 0
    yield f"Baseline: {learn} windows, up to {timeline.say(learn - 1)}. Judged {judged} of the {later} since."
    if not (watch and judged):
        yield "NOTHING WAS WATCHED, so the lack of alarms says nothing."
        return
    groups = list(alarms.groupby("raised_at", sort=False))
    if not groups:
        yield "No alarm."
    for when, rows in groups[:SHOWN_ALARMS]:
        sizes = [
            "is lost (gone, or moved too far to follow)"
            if row.kind == LOST
            else f"{row.change_pct:+.2f} ± {1.96 * row.change_std_pct:.2f}%"
            for row in rows.itertuples()
        ]
        each = ", ".join(f"{name} {size}" for name, size in zip(rows.track, sizes, strict=True))
        alike = rows.all_tracks_alike.all() and len(set(sizes)) == 1
        yield f"ALARM at {timeline.spell(when)}: {f'{listing(list(rows.track))} all {sizes[0]}' if alike else each}."
    if len(groups) > SHOWN_ALARMS:
        yield f"alarms.csv lists {len(groups) - SHOWN_ALARMS} later alarms."
    if watch.pending:
        yield "PENDING: the last windows are over a limit, but not yet for long enough to raise an alarm."
    yield f"A lasting fall of all tracks by {100 * watch.smallest[-1]:.2g}% would raise an alarm."
    year = "in 8766 windows" if timeline.kind == "row" else "a year"
    yield f"The limits allow {rate:g} false alarms {year}."


def unjudged(names: Sequence[str], grid: Grid, fit: Normalised, operating: Operating, learn: int) -> Iterator[str]:
    """Where a change could hide."""
    seen, judged = np.isfinite(grid.log_hz), np.isfinite(fit.expected)
    lost = ((seen & judged.any(axis=0)).any(axis=1) & ~judged.any(axis=1))[learn:]
    causes: dict[str, list[tuple[Condition, np.ndarray]]] = {MISSING: [], OUTSIDE: []}
    for each in operating.used:
        known = np.isfinite(each.values)
        causes[MISSING].append((each, lost & ~known[learn:]))
        if not each.is_bearing:
            usual = familiar(each.values[learn:, None], each.values[:learn][known[:learn], None])
            causes[OUTSIDE].append((each, lost & known[learn:] & ~usual))
    for cause, flags in causes.items():
        if culprits := dict.fromkeys(each.column for each, windows in flags if windows.any()):
            count = np.any([windows for _, windows in flags], axis=0).sum()
            yield f"Not judged: {count} windows, {cause} ({listing(list(culprits))})."
    if few := [name for name, any_judged in zip(names, judged.any(axis=0), strict=True) if not any_judged]:
        yield f"Not watched, as the baseline has too few of them: {listing(few)}."
    for name, own in zip(names, seen.T, strict=True):
        found = np.flatnonzero(own)
        usual = np.diff(found[found < learn])
        span = max(5 * usual.max(initial=0), ABSENT_WINDOWS)
        if len(usual) > 10 and span <= len(own) - learn and own[-span:].mean() < 0.1 * own[:learn].mean():
            yield f"ABSENT: {name} is in {own[-span:].sum()} of the last {span} windows. Find out why."


def of_events(events: pd.DataFrame) -> Iterator[str]:
    for event, rows in events.groupby("event", sort=False):
        yield f"Event at {event}, with 95% intervals:"
        for row in rows.itertuples():
            sizes = f"{row.change_pct:+.2f}% ({row.low_pct:+.2f} to {row.high_pct:+.2f})"
            sizes += f"; {row.smallest_pct:.2f}% would show"
            yield f"  {row.track}: {row.verdict}" + (f", {sizes}." if np.isfinite(row.change_pct) else ".")
