"""Cut a record into windows, each either fit for analysis or marked with the reason why not."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from vivjax.errors import InputError
from vivjax.records import quality
from vivjax.records.quality import counted
from vivjax.records.record import Record, Stretch
from vivjax.records.site import Channel
from vivjax.records.yaw import mean_heading_deg

_FEWEST_SAMPLES = 16
_SLACK_SAMPLES = 2  # Loggers differ on whether a file includes its end points.
# Of a window, at either end. Its intervals widen by a twentieth, which beats losing it or a channel.
_MOST_TRIMMED = 0.1
MOST_MISSING_RPM = 0.1  # Rotor speed changes slowly, so it bears more interpolation than vibration does.


@dataclass(frozen=True, eq=False)
class Window:
    source: str
    start: str  # ISO 8601 UTC, or seconds where the record has no clock
    fs: float
    samples: np.ndarray | None = None  # float64 [time, kept channel], finite; None unless the status is "ok"
    channels: tuple[Channel, ...] = ()
    rpm: np.ndarray | None = None  # [time]
    status: str = "ok"
    notes: tuple[str, ...] = ()
    rpm_doubt: float = 0.0  # Standard deviation, in rpm, of the speed changes that `rpm` does not follow.
    yaw_deg: float = math.nan  # The nacelle's mean compass heading; NaN if unknown.
    offset_s: float = 0.0  # From `start` to the first of `samples`, where only a part of the window is kept.

    def part(self, first: int, stop: int, cause: str) -> "Window":
        """The window with only these of its samples, and a note that says why."""
        assert self.samples is not None
        begin_s, end_s = (self.offset_s + sample / self.fs for sample in (first, stop))
        return replace(
            self,
            samples=self.samples[first:stop],
            rpm=None if self.rpm is None else self.rpm[first:stop],
            offset_s=begin_s,
            notes=(*self.notes, f"only {begin_s:g} to {end_s:g} s of the window analysed: {cause}"),
        )


def windows(record: Record, window_s: float = 600.0, first: int = 0) -> Iterator[Window]:
    """Every window from the record's start, or from sample `first`, read and checked one at a time.

    A record shorter than `window_s` is one window. A leftover, and a gap of whole windows, are each yielded
    once, with a status that says so.
    """
    if not (math.isfinite(window_s) and window_s * record.fs >= _FEWEST_SAMPLES):
        raise InputError(
            f"{record.source}: a window of {window_s:g} s is impossible at {record.fs:g} Hz. "
            f"Give a --window that holds at least {_FEWEST_SAMPLES} samples."
        )
    return _cut(record, round(window_s * record.fs), first)


def _cut(record: Record, size: int, start: int) -> Iterator[Window]:
    while (left := record.sample_count - start) > 0:
        blank = Window(record.source, time_label(record.time_of(start)), record.fs)
        empty = (record.next_present(start) - start) // size * size
        length = empty or min(size, left)
        if empty:
            yield replace(blank, status=_hinted(f"no data for {empty / record.fs:g} s", record))
        elif start and length < min(size - _SLACK_SAMPLES, (1 - _MOST_TRIMMED) * size):
            yield replace(blank, status=f"not analysed: the last {left / record.fs:g} s are less than a window")
        elif length < _FEWEST_SAMPLES:
            yield replace(blank, status=f"too short: {counted(length, 'sample')}")
        else:
            window = _read(record, blank, start, start + length)
            if 0 < (spare := left - length) <= _SLACK_SAMPLES:
                window = replace(window, notes=(*window.notes, f"{counted(spare, 'sample')} at the end left out"))
                length = left
            if start and length < size - _SLACK_SAMPLES:
                window = replace(window, notes=(*window.notes, f"the record ends after {left / record.fs:g} s of it"))
            yield window
        start += length


def _hinted(status: str, record: Record) -> str:
    return f"{status} ({record.gap_hint})" if record.gap_hint else status


def time_label(time: pd.Timestamp | float) -> str:
    if isinstance(time, float):
        return np.format_float_positional(round(time, 6) + 0.0, trim="-")  # Adding zero turns -0 into 0.
    return str(time.isoformat()).replace("+00:00", "Z")


def _read(record: Record, blank: Window, start: int, stop: int) -> Window:
    try:
        stretch = record.stretch(start, stop)
    except InputError as error:
        return replace(blank, status=f"unreadable: {error}")
    blank = replace(blank, yaw_deg=mean_heading_deg(stretch.yaw_deg), notes=record.notes)
    window = replace(blank, samples=stretch.samples, rpm=stretch.rpm)
    missing = np.isnan(stretch.samples.T)
    part = quality.without_ragged_ends(missing, _MOST_TRIMMED)
    if part != slice(0, stop - start):
        window = window.part(part.start, part.stop, "samples are missing outside that")
    values, lost = stretch.samples.T[:, part], missing[:, part].all(axis=0)
    if lost.any() and not quality.can_fill(lost):
        return replace(blank, status=_hinted(_gap_status(stretch, lost, record.fs), record))
    kept, channel_notes = quality.check_channels(values, [channel.name for channel in record.channels], lost)
    rpm, rpm_notes = _checked_rpm(window.rpm, lost)
    notes = (*window.notes, *_time_notes(stretch, lost), *channel_notes, *rpm_notes)
    if not kept:
        return replace(blank, status="no usable channel", notes=notes)
    samples = (values if len(kept) == len(values) else values[kept]).T
    channels = tuple(record.channels[i] for i in kept)
    if not all(channel.unit for channel in channels):
        notes += tuple(quality.odd_level(samples, [channel.name for channel in channels]))
    return replace(window, samples=samples, channels=channels, rpm=rpm, notes=notes)


def _gap_status(stretch: Stretch, lost: np.ndarray, fs: float) -> str:
    if stretch.conflicting > stretch.absent:
        return f"{counted(stretch.conflicting, 'time stamp')} repeated with different values"
    return f"gap: {lost.sum() / fs:g} s are missing, up to {quality.longest_run(lost) / fs:g} s at a time"


def _time_notes(stretch: Stretch, lost: np.ndarray) -> Iterator[str]:
    if stretch.reordered:
        yield "rows sorted by time"
    if stretch.repeated:
        yield f"{counted(stretch.repeated, 'row')} with a repeated time stamp left out"
    if lost.any():
        yield f"all channels: {counted(lost.sum(), 'missing sample')} interpolated"


def _checked_rpm(rpm: np.ndarray | None, lost: np.ndarray) -> tuple[np.ndarray | None, list[str]]:
    if rpm is None:
        return rpm, []
    # No rotor jumps far past the speeds that it keeps for a while; a logger's error codes do.
    known = np.abs(rpm[np.isfinite(rpm)])
    if len(known) and known.max() > 2 * known.min() + 5:
        rpm[np.abs(rpm) > 2 * np.quantile(known, 0.99) + 5] = np.nan
    if not (missing := np.isnan(rpm)).any():
        return rpm, []
    # A speed logged more slowly than the vibration is mostly blank, yet well known: the longest hole decides.
    if (hole := quality.longest_run(missing)) > MOST_MISSING_RPM * len(rpm):
        return None, [f"rotor speed dropped: {hole} samples in a row are missing"]
    quality.fill(rpm, missing)
    own = (missing & ~lost).sum()
    return rpm, [f"rotor speed: {counted(own, 'missing sample')} interpolated"] if own else []
