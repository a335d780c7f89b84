"""Figures, drawn without pyplot so that no global state is touched."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from vivjax.records import Channel

GREYS, FIT, MODE = ("#39404d", "#8b93a1", "#c3c8d1"), "#d9480f", "#1c66c4"
CLEANED, COMB = "#087f5b", "#f2b705"
MOST_SHAPES = 16
Curves = tuple[np.ndarray, np.ndarray]  # Frequencies in Hz, and singular values [freq, rank].


def _figure(label: str, height_in: float) -> Figure:
    return Figure(figsize=(10.8, height_in), label=label)


def frequency_axis(axis: Axis) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FormatStrFormatter("%g"))
    axis.set_minor_formatter(NullFormatter())


def spectrum_figure(
    measured: Curves,
    band_hz: tuple[float, float],
    modes_hz: Sequence[float],
    fits: Sequence[Curves] = (),
    rejected_hz: Sequence[float] = (),
) -> Figure:
    """Singular values of the CSD, under the fitted bands and the numbered modes."""
    figure = _figure("Singular values of the cross-spectral density", 4.2)
    axes = figure.add_axes(
        (0.07, 0.12, 0.92, 0.8),
        xscale="log",
        xlim=band_hz,
        xlabel="Frequency (Hz)",
        ylabel="Singular values of the CSD (dB)",
    )
    frequency_hz, values = measured
    shown = (frequency_hz >= band_hz[0]) & (frequency_hz <= band_hz[1])
    for rank, (level, grey) in enumerate(zip(_decibels(values[shown]).T, GREYS, strict=False)):
        axes.plot(frequency_hz[shown], level, color=grey, linewidth=0.8, label=None if rank else "measured")
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.12 * (high - low))
    for index, (fit_hz, fitted) in enumerate(fits):
        level = _decibels(fitted)
        axes.plot(fit_hz, level[:, 0], color=FIT, linewidth=1.4, label=None if index else "fit")
        axes.plot(fit_hz, level[:, 1:2], color=FIT, linewidth=0.7, alpha=0.6)
    for index, hz in enumerate(modes_hz):
        axes.axvline(hz, color=MODE, linewidth=0.7, alpha=0.7, label=None if index else "mode")
        axes.text(
            hz,
            0.985 - 0.045 * (index % 3),
            f" {index + 1}",
            color=MODE,
            va="top",
            fontsize=9,
            transform=axes.get_xaxis_transform(),
        )
    _finish_spectrum(axes, rejected_hz)
    return figure


def rotor_figure(
    frequency_hz: np.ndarray,
    raw: np.ndarray,
    cleaned: np.ndarray,
    band_hz: tuple[float, float],
    orders_hz: Mapping[int, tuple[float, float]],
    rejected_hz: Sequence[float] = (),
    reference: np.ndarray | None = None,
) -> Figure:
    """Total power before and after the cleaner, over the range that each main order of the rotor swept."""
    figure = _figure("Raw and cleaned spectra under the rotor's orders", 3.4)
    axes = figure.add_axes((0.07, 0.14, 0.92, 0.76), xscale="log", xlim=band_hz)
    axes.set(xlabel="Frequency (Hz)", ylabel="Total PSD (dB)")
    shown = (frequency_hz >= band_hz[0]) & (frequency_hz <= band_hz[1])
    for label, power, colour in ("raw", raw, GREYS[1]), ("reference", reference, MODE), ("cleaned", cleaned, CLEANED):
        if power is not None:
            axes.plot(frequency_hz[shown], 10 * np.log10(power[shown]), color=colour, linewidth=0.8, label=label)
    axes.margins(y=0.1)
    for index, (order, (low, high)) in enumerate(orders_hz.items()):
        axes.axvspan(low, high, color=COMB, alpha=0.25, linewidth=1, label=None if index else "rotor order")
        if index < 8 and band_hz[0] < low < high < band_hz[1]:
            axes.text(
                (low + high) / 2,
                0.985,
                f"{order}P",
                ha="center",
                va="top",
                fontsize=8,
                transform=axes.get_xaxis_transform(),
            )
    _finish_spectrum(axes, rejected_hz)
    return figure


def _finish_spectrum(axes: Axes, rejected_hz: Sequence[float]) -> None:
    if len(rejected_hz):
        height = np.full(len(rejected_hz), 0.025)
        axes.plot(rejected_hz, height, "x", color=GREYS[0], label="left out", transform=axes.get_xaxis_transform())
    frequency_axis(axes.xaxis)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=5, frameon=False)


def _decibels(power: np.ndarray) -> np.ndarray:
    """Values under single precision's reach of the largest at their frequency are rounding, and are not drawn."""
    return 10 * np.log10(np.where(power > 1e-6 * power[:, :1], power, np.nan))


def shapes_figure(frequency_hz: Sequence[float], shapes: np.ndarray, channels: Sequence[Channel]) -> Figure:
    """The real part of each shape: up the structure where heights are known, else channel by channel."""
    count = min(len(shapes), MOST_SHAPES)
    columns = min(max(count, 4), 8)
    rows = -(-count // columns)
    figure = _figure("Mode shapes", 2.9 * rows)
    grid = figure.add_gridspec(
        rows, columns, left=0.15, right=0.99, top=1 - 0.12 / rows, bottom=0.1 / rows, wspace=0.15, hspace=0.3
    )
    for index in range(count):
        axes = figure.add_subplot(grid[index], xlim=(-1.05, 1.05), xticks=(-1, 0, 1))
        axes.set_title(f"{index + 1}: {frequency_hz[index]:.4g} Hz", fontsize=10)
        axes.axvline(0, color=GREYS[2], linewidth=0.8)
        _draw_shape(axes, shapes[index] / np.abs(shapes[index]).max(), channels, labelled=index % columns == 0)
    return figure


def _draw_shape(axes: Axes, shape: np.ndarray, channels: Sequence[Channel], labelled: bool) -> None:
    places = np.array([each.place_m for each in channels], float)
    if np.isfinite(places).all():
        directions = np.array([channel.direction or "" for channel in channels])
        for direction in np.unique(directions):
            held = np.flatnonzero(directions == direction)
            held = held[np.argsort(places[held])]
            axes.plot(shape[held], places[held], "o-", markersize=4, label=direction or "all")
        if labelled:
            axes.set_ylabel("Position (m)" if channels[0].height_m is None else "Height (m)")
            axes.legend(frameon=False, loc="lower left", fontsize=9, handlelength=1)
    else:
        axes.barh(range(len(shape)), shape, color=MODE)
        ticks = range(0, len(shape), -(-len(shape) // 16))
        if labelled:
            axes.set_yticks(ticks, [_tail(channels[tick].name) for tick in ticks], fontsize=8, parse_math=False)
    if not labelled:
        axes.yaxis.set_major_locator(NullLocator())


def _tail(name: str) -> str:
    return name if len(name) <= 22 else f"…{name[-21:]}"


def overview_figure(window: np.ndarray, modes: pd.DataFrame) -> Figure:
    """Every mode of every window."""
    figure = _figure("Frequency and damping of the modes in each window", 4.0)
    axes = figure.add_axes(
        (0.07, 0.13, 0.97, 0.83), yscale="log", xlabel="Window, in the order of windows.csv", ylabel="Frequency (Hz)"
    )
    dots = axes.scatter(window, modes.frequency_hz, c=100 * modes.damping_ratio, s=12, norm="log", vmin=0.2, vmax=15)
    figure.colorbar(dots, label="Damping (%)", format="%g", pad=0.02)
    frequency_axis(axes.yaxis)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def losses_figure(history: Mapping[str, np.ndarray], seeds: Sequence[int]) -> Figure:
    """Each metric against the step, a line for each seed, averaged over a fiftieth of the run."""
    figure = _figure("Losses through training", 2.9)
    figure.set_layout_engine("constrained")
    for axes, (name, values) in zip(figure.subplots(1, len(history), squeeze=False)[0], history.items(), strict=True):
        table = pd.DataFrame(values.T).rolling(max(values.shape[1] // 50, 1), min_periods=1).mean()
        axes.plot(table, linewidth=1, label=[f"seed {seed}" for seed in seeds])
        axes.set(title=name, xlabel="Step")
    figure.axes[0].legend(frameon=False, fontsize=8)
    return figure
