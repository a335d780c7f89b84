"""The windows of one structure over several dates: simulated, or the user's."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.jobs import corpus as training
from vivjax.jobs.prepare import Pending
from vivjax.jobs.sources import open_sources
from vivjax.records import Window
from vivjax.simulate import TowerSpec
from vivjax.simulate.days import draw_hours

FIRST_DATE = pd.Timestamp("2026-01-05")
HOUR_WINDOWS, FEWEST_WINDOWS = 6, 4
STREAM = 5  # Of random numbers; training draws on others.


class Corpus(NamedTuple):
    """Windows in order of time. All have the status ok, and the same channels and length."""

    windows: list[Pending]
    dates: np.ndarray  # The name of each window's date, or of its part of a corpus that has no two dates.
    facts: list[str]
    truth_hz: list[np.ndarray] | None = None  # The modes excited in each window, where they are known.


def load_corpus(data: dict[str, Any]) -> Corpus:
    for name, least in ("dates", 2), ("windows", 2), ("seed", 0), ("window_s", 1):
        if not least <= data[name] < np.inf:
            raise InputError(f"--config.data.{name}={data[name]} is impossible. Give {least} or more.")
    return _own(data) if data["path"] else _simulated(data)


def _simulated(data: dict[str, Any]) -> Corpus:
    spec, count = TowerSpec(duration_s=data["window_s"], **data["tower"]), min(HOUR_WINDOWS, data["windows"])
    hours = draw_hours(np.random.default_rng([data["seed"], STREAM]), spec, count)
    windows, dates, truth = [], [], []
    for day in range(data["dates"]):
        date = FIRST_DATE + pd.Timedelta(days=day)
        for index in range(data["windows"]):
            hour, place = divmod(index, count)
            if place == 0:
                drawn, excited = next(hours)
                whole = training.pending_of(drawn, f"simulated {date:%Y-%m-%d}")
            length = len(drawn.samples) // count
            start = date + pd.Timedelta(seconds=(hour * (count + 1) + place) * length / drawn.fs)  # Hours do not touch.
            window = replace(_cut([whole.window], place * length, length), start=f"{start.isoformat()}Z")
            windows.append(whole._replace(window=window))
            dates.append(f"{date:%Y-%m-%d}")
            truth.append(drawn.frequency_hz[excited[place]])
    families = ", ".join(f"{each:g}" for each in spec.families_hz)
    fact = (
        f"The corpus is SIMULATED: {len(windows)} windows of one tower on {data['dates']} dates, with families near "
        f"{families} Hz that come and go. To validate on your records, give --config.data.path."
    )
    return Corpus(windows, np.array(dates), [fact], truth)


def _own(data: dict[str, Any]) -> Corpus:
    """The first `data["windows"]` usable windows of each of the first `data["dates"]` dates."""
    path, most = data["path"], data["dates"] * data["windows"]
    sources = open_sources(path, data["site"], data["fs"], window_s=data["window_s"], scada=data["scada"])
    by_date: dict[str, list[Pending]] = {}
    unusable = 0
    for pending in sources:
        if pending.window.status != "ok":
            unusable += 1
            continue
        date = pending.window.start.partition("T")[0] if "T" in pending.window.start else ""
        if (date not in by_date and len(by_date) == data["dates"]) or len(by_date.get("", ())) == most:
            break
        if len(by_date.setdefault(date, [])) < most:
            by_date[date].append(pending)
        if len(by_date) > 1:
            by_date = {name: each[: data["windows"]] for name, each in by_date.items()}
    read = [(date, each) for date in sorted(by_date) for each in by_date[date]]
    usual = Counter(_kind(each.window) for _, each in read).most_common(1)
    kept = [(date, each) for date, each in read if _kind(each.window) == usual[0][0]]
    if len(kept) < FEWEST_WINDOWS:
        cause = sources.refused[0] if sources.refused else "Give more records, or a shorter --config.data.window_s."
        raise InputError(
            f"{path}: validation needs {FEWEST_WINDOWS} or more usable windows and found {len(kept)}. {cause}"
        )
    dates = np.array([date or "undated" for date, _ in kept])
    facts = [
        f"The corpus is {len(kept)} windows of {path}: at most {data['windows']} from each of the first "
        f"{data['dates']} dates. --config.data.windows and --config.data.dates take more."
    ]
    if len(set(dates)) < 2:
        parts = min(data["dates"], len(kept))
        dates = np.array([f"part {index * parts // len(kept) + 1}" for index in range(len(kept))])
        facts.append(f"The windows have no two dates, so {parts} consecutive parts stand in for dates: a weaker test.")
    if passed_over := unusable + len(read) - len(kept):
        facts.append(f"Passed over {passed_over} windows or files: unusable, or with other channels or another length.")
    return Corpus([each for _, each in kept], dates, facts + sources.refused[:1])


def duration_s(window: Window) -> float:
    assert window.samples is not None
    return len(window.samples) / window.fs


def _kind(window: Window) -> tuple[Any, ...]:
    return window.channels, round(duration_s(window)), f"{window.fs:.3g}"


def recut(windows: Sequence[Pending], size: float, shift: float) -> Iterator[Pending]:
    """Each unbroken run of windows cut again, into pieces of `size` windows that start `shift` windows later."""
    breaks = [
        index for index in range(1, len(windows)) if not _follows(*(each.window for each in windows[index - 1 :][:2]))
    ]
    for first, stop in zip([0, *breaks], [*breaks, len(windows)], strict=True):
        run = [each.window for each in windows[first:stop]]
        length = min(round(duration_s(each) * each.fs) for each in run)
        for start in np.arange(shift, len(run) - size + 1e-9, size):
            covering = run[int(start) : int(np.ceil(start + size))]
            yield windows[first]._replace(window=_cut(covering, round(start % 1 * length), int(size * length)))


def _follows(earlier: Window, later: Window) -> bool:
    if "T" in earlier.start and "T" in later.start:
        gap_s = (pd.Timestamp(later.start) - pd.Timestamp(earlier.start)).total_seconds()
    else:
        gap_s = float(later.start) - float(earlier.start) if earlier.source == later.source else np.inf
    return abs(gap_s - duration_s(earlier)) < 1.5 / earlier.fs


def _cut(windows: Sequence[Window], first: int, count: int) -> Window:
    def piece(parts: list[Any]) -> np.ndarray | None:
        return None if any(each is None for each in parts) else np.concatenate(parts)[first : first + count]

    samples, rpm = piece([each.samples for each in windows]), piece([each.rpm for each in windows])
    return replace(windows[0], samples=samples, rpm=rpm)
