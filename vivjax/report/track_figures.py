"""The figures of `track`. They are images, so a year of windows weighs no more than a week."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullFormatter

from vivjax.monitoring.poles import percent
from vivjax.report.track_history import MOST_TRACKS, History

if TYPE_CHECKING:
    from vivjax.jobs.track_conditions import Condition

COLOURS = [colormaps["tab10"](index) for index in (0, 1, 2, 4, 5, 6, 8, 9)]  # Red and grey have other meanings.
STRAY, INK, ALARM, BASELINE = "#b4bac4", "#1c2330", "#d00000", "#eef1f6"
MOST_DOTS = 20_000
WIDTH_IN, LEFT_IN, RIGHT_IN, BELOW_IN = 10.8, 0.85, 0.15, 0.5


def _time(history: History) -> np.ndarray:
    timeline = history.timeline
    return date2num(timeline.dates) if timeline.kind == "date" else timeline.place


def _panels(
    label: str, rows: int, height_in: float, columns: int = 1, gap_in: float = 0.27, wspace: float = 0.06
) -> tuple[Figure, np.ndarray]:
    """Margins are fixed: that is quicker than a layout engine, and time lines up from one figure to the next."""
    total = rows * (height_in + gap_in) + BELOW_IN
    figure = Figure(figsize=(WIDTH_IN, total), label=label)
    margins = {"left": LEFT_IN / WIDTH_IN, "right": 1 - RIGHT_IN / WIDTH_IN, "bottom": BELOW_IN / total}
    spacing = {"top": 1 - gap_in / total, "hspace": gap_in / height_in, "wspace": wspace}
    panels = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | spacing)
    for axes in panels.flat:
        axes.tick_params(labelsize=9)
        axes.yaxis.set_major_locator(MaxNLocator(4))
        axes.ticklabel_format(useOffset=False)
    return figure, panels


def _title(axes: Axes, text: str) -> None:
    axes.text(0, 1.02, text[:100], transform=axes.transAxes, va="bottom", fontsize=10, parse_math=False)


def _colour(track: int) -> tuple:
    return COLOURS[track % len(COLOURS)]


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, colour: object, label: str | None = None) -> None:
    known = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    known = known[:: len(known) // MOST_DOTS + 1]
    size, alpha = (4.0, 0.8) if len(x) < 1000 else (2.2, 0.6) if len(x) < 10_000 else (1.4, 0.4)
    axes.plot(x[known], y[known], "o", markersize=size, markeredgewidth=0, color=colour, alpha=alpha, label=label)


def _limit(axes: Axes, values: np.ndarray) -> None:
    """A few wild values must not flatten the rest."""
    low, high = np.nanquantile(values, [0.002, 0.998])
    margin = max(0.15 * (high - low), 1e-4 * abs(high), 1e-9)
    axes.set_ylim(low - margin, high + margin)


def _running(values: np.ndarray) -> np.ndarray:
    """The median of the windows round each, over about a two-hundredth of the axis."""
    span = max(len(values) // 200, 9)
    return pd.Series(values).rolling(span, center=True, min_periods=max(span // 8, 3)).median().to_numpy()


def _line(axes: Axes, time: np.ndarray, values: np.ndarray) -> None:
    """Broken where there are no windows."""
    gaps = np.flatnonzero(np.diff(time) > max(np.ptp(time) / 100, 5 * np.median(np.diff(time)) if len(time) > 1 else 0))
    axes.plot(np.insert(time, gaps + 1, np.nan), np.insert(values, gaps + 1, np.nan), color=INK, linewidth=0.9)


def _over_time(panels: Sequence[Axes], history: History) -> None:
    time = _time(history)
    margin = 0.005 * np.ptp(time) or 1.0
    for axes in panels:
        axes.set_xlim(time.min() - margin, time.max() + margin)
        if history.learn < len(time):
            axes.axvspan(time[0] - margin, time[history.learn], color=BASELINE, zorder=0)
        for window in history.events:
            axes.axvline(time[window], color=INK, linestyle="--", linewidth=1)
        if history.timeline.kind == "date":
            axes.xaxis.set_major_locator(locator := AutoDateLocator(tz="UTC"))
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz="UTC"))
        axes.tick_params(labelbottom=axes is panels[-1])
        axes.xaxis.get_offset_text().set_visible(axes is panels[-1])
    panels[-1].set_xlabel({"date": "UTC", "seconds": "Time (s)", "row": "Row"}[history.timeline.kind])


def poles_figure(history: History, rpm: np.ndarray | None = None, blades: int = 3) -> Figure:
    """Every pole, over time or, in a Campbell diagram, over the rotor speed."""
    label = "All poles over time" if rpm is None else "Campbell diagram"
    figure, ((axes,),) = _panels(
        label, 1, 4.2, gap_in=0.2 + 0.2 * (min(len(history.tracks.names), MOST_TRACKS) // 5 + 1)
    )
    along, strays = _time(history) if rpm is None else rpm, history.poles.take(history.tracks.label < 0)
    _dots(axes, along[strays.window], np.exp(strays.log_hz), STRAY, "stray" if len(strays.window) else None)
    shown = history.shown(history.grid.log_hz)
    for track, name in enumerate(history.tracks.names):
        _dots(axes, along, np.exp(history.grid.log_hz[:, track]), _colour(track), name[:30] if track in shown else None)
    low, high = np.exp(np.quantile(history.poles.log_hz, [0.001, 0.999]) + np.array([-0.1, 0.1]))
    axes.set(yscale="log", ylim=(low, high), ylabel="Frequency (Hz)")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 10 * low else MaxNLocator(6))
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    lines = [line for line in axes.lines if not line.get_label().startswith("_child")]
    legend = axes.legend(
        lines, [f" {line.get_label()}" for line in lines], ncols=5, loc=(0, 1.0), frameon=False, fontsize=9
    )
    for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True):
        text.set_parse_math(False)
        handle.set(markersize=7, alpha=1)
    if rpm is None:
        _over_time([axes], history)
    else:
        _orders(axes, rpm, blades)
    return figure


def close_modes_figure(history: History, rpm: np.ndarray, blades: int) -> Figure:
    """The Campbell diagram enlarged round each group of close tracks, where a crossing shows."""
    hz = np.exp(history.grid.log_hz)
    shown = np.array(history.shown(hz))
    shown = shown[np.argsort(np.nanmedian(hz[:, shown], axis=0))]
    groups = np.split(shown, np.flatnonzero(np.diff(np.log(np.nanmedian(hz[:, shown], axis=0))) > 0.08) + 1)[:4]
    figure, (panels,) = _panels("Campbell diagram, enlarged", 1, 2.6, len(groups), 0.1, 0.08 * len(groups))
    bands = np.round(20 * rpm / np.nanquantile(rpm, 0.999))
    for axes, group in zip(panels, groups, strict=True):
        for track in group:
            _dots(axes, rpm, hz[:, track], _colour(track))
            medians = pd.DataFrame({"rpm": rpm, "hz": hz[:, track]}).dropna().groupby(pd.Series(bands)).median()
            medians = medians.reindex(np.arange(22.0))
            axes.plot(medians.rpm, medians.hz, "o-", color=INK, markerfacecolor=_colour(track), linewidth=0.8, zorder=3)
        _limit(axes, hz[:, group])
        _orders(axes, rpm, blades)
    panels[0].set_ylabel("Frequency (Hz)")
    return figure


def _orders(axes: Axes, rpm: np.ndarray, blades: int) -> None:
    top_rpm, (low_hz, high_hz) = 1.08 * np.nanquantile(rpm, 0.999), axes.get_ylim()
    speeds = np.linspace(0.01, 1, 1000) * top_rpm
    for order in sorted({1, *range(blades, 4 * blades + 1, blades)}):
        hz = order * speeds / 60
        axes.plot(speeds, hz, color=INK, linewidth=0.7, linestyle="--")
        if (inside := np.flatnonzero((hz > low_hz) & (hz < high_hz - 0.1 * (high_hz - low_hz)))).size:
            axes.text(speeds[inside[-1]], hz[inside[-1]], f"{order}P", ha="right", va="bottom", fontsize=9)
    axes.set(xlim=(-0.02 * top_rpm, top_rpm), xlabel="Rotor speed (rpm)")


def series_figure(history: History, values: np.ndarray, label: str) -> Figure:
    """A panel for each track's `values[window, track]`."""
    shown, time = history.shown(values), _time(history)
    figure, panels = _panels(f"{label} over time", len(shown), 1.15)
    for axes, track in zip(panels[:, 0], shown, strict=True):
        _dots(axes, time, values[:, track], _colour(track))
        _line(axes, time, _running(values[:, track]))
        _limit(axes, values[:, track])
        _title(axes, history.tracks.names[track])
    figure.supylabel(label, fontsize=10, x=0.003)
    _over_time(list(panels[:, 0]), history)
    return figure


def residual_figure(history: History) -> Figure:
    fit, time, watch = history.fit, _time(history), history.watch
    shown = history.shown(fit.residual)
    figure, panels = _panels("Residuals and alarms", len(shown) + (watch is not None), 1.15)
    for axes, track in zip(panels[:, 0], shown, strict=False):
        residual = percent(fit.residual[:, track])
        _dots(axes, time, residual, _colour(track))
        axes.axhline(0, color="0.6", linewidth=0.6, zorder=1)
        _line(axes, time, _running(residual))
        _limit(axes, residual)
        skipped = time[np.isfinite(history.grid.log_hz[:, track]) & np.isnan(fit.expected[:, track])]
        axes.plot(skipped, np.full(len(skipped), 0.03), "|", color="0.45", transform=axes.get_xaxis_transform())
        for alarm in (each for each in (watch.alarms if watch else []) if each.track == track):
            axes.axvline(time[alarm.window], color=ALARM, linewidth=1.3)
        _title(axes, history.tracks.names[track])
        axes.set_ylabel("%")
    if watch is not None:
        axes, judged = panels[-1, 0], history.series.window
        _line(axes, time[judged], watch.evidence)
        axes.axhline(1, color=ALARM, linewidth=0.8, linestyle=":")
        axes.vlines(time[[alarm.window for alarm in watch.alarms]], 0, 2.2, color=ALARM, linewidth=1.3)
        axes.set_ylim(0, 2.2)
        _title(axes, "Evidence of a change, over its limit")
    _over_time(list(panels[:, 0]), history)
    return figure


def conditions_figure(history: History, conditions: Sequence["Condition"]) -> Figure:
    """Each track against each condition: the baseline in colour, and later windows in grey behind it."""
    hz, learn = np.exp(history.grid.log_hz), history.learn
    shown = history.shown(hz)
    figure, panels = _panels("Frequency against conditions", len(shown), 1.3, len(conditions))
    for row, track in zip(panels, shown, strict=True):
        for axes, condition in zip(row, conditions, strict=True):
            values = condition.values
            _dots(axes, values, np.where(np.arange(len(hz)) >= learn, hz[:, track], np.nan), STRAY)
            _dots(axes, values, np.where(np.arange(len(hz)) < learn, hz[:, track], np.nan), _colour(track))
            expected = pd.DataFrame({"x": values, "y": np.exp(history.fit.expected[:, track])})[:learn].dropna()
            if len(expected):
                curve = expected.groupby(
                    pd.cut(expected.x, int(np.clip(len(expected) // 15, 3, 30))), observed=True
                ).mean()
                axes.plot(curve.x, curve.y, color=INK, linewidth=1)
            _limit(axes, hz[:, track])
            axes.tick_params(labelleft=axes is row[0], labelbottom=track == shown[-1])
            if track == shown[-1]:
                axes.set_xlabel(condition.name[:28], parse_math=False)
        _title(row[0], history.tracks.names[track])
    figure.supylabel("Frequency (Hz)", fontsize=10, x=0.003)
    return figure


def availability_figure(history: History) -> Figure:
    """The share of the windows that there could have been, in each stretch of time."""
    time, seen = _time(history), np.isfinite(history.grid.log_hz)
    rows = {"any mode": np.ones(len(time), bool), "judged": np.isfinite(history.fit.expected).any(axis=1)}
    labelled = [*rows.items(), *((history.tracks.names[k], seen[:, k]) for k in history.shown(history.grid.log_hz))]
    step = np.median(np.diff(time)) if len(time) > 1 else 1.0
    width = abs(step) * max(np.ceil(np.ptp(time) / abs(step) / 365), 1)
    edges = np.arange(time.min() - step / 2, time.max() + width, width)
    counts = np.array([np.histogram(time[flags], edges)[0] for _, flags in labelled])
    share = counts / (np.maximum(counts[0], 1) if history.timeline.kind == "row" else width / step)
    figure, panels = _panels("Data availability", len(labelled), 0.16, gap_in=0.22)
    for axes, (name, _), values in zip(panels[:, 0], labelled, share, strict=True):
        axes.pcolormesh(edges, [0, 1], values[None], cmap="Blues", vmin=0, vmax=1.1)
        axes.set_yticks([])
        axes.tick_params(bottom=axes is panels[-1, 0])
        _title(axes, name)
    _over_time(list(panels[:, 0]), history)
    return figure
