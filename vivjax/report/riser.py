"""Figures of riser motion. Each compares labelled records [count, length, sensor] of one quantity and direction."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vivjax.viv import physics

Labelled = Mapping[str, np.ndarray]


def span_time_figure(
    records: Labelled, fs: float, positions_m: np.ndarray | None = None, unit: str = "", centred: bool = True
) -> Figure:
    """An image of the first record under each label, on one colour scale. Slanted stripes are travelling waves.

    Each sensor's mean is taken out unless `centred` is false, as it should be for errors and very short windows.
    """
    images = {label: np.ma.masked_invalid(values[0]) for label, values in records.items()}
    if centred:
        images = {label: image - image.mean(axis=0) for label, image in images.items()}
    sizes = np.concatenate([np.abs(image.compressed()) for image in images.values()])
    limit = (np.quantile(sizes, 0.995) if sizes.size else 0) or 1.0
    figure = _figure("Motion along the span and in time", 0.7 + 2.1 * len(images))
    panels = figure.subplots(len(images), sharex=True, squeeze=False)[:, 0]
    for axes, (label, image) in zip(panels, images.items(), strict=True):
        places, order, place_label = _span(positions_m, image.shape[1])
        times_s = (np.arange(len(image) + 1) - 0.5) / fs
        mesh = axes.pcolormesh(times_s, _edges(places), image.T[order], cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set(ylabel=place_label, facecolor="0.6")
        axes.set_title(label, loc="left", fontsize=10, parse_math=False)
    panels[-1].set_xlabel("Time (s)")
    figure.colorbar(mesh, ax=panels, pad=0.015, aspect=12 * len(images)).set_label(unit, parse_math=False)
    return figure


def rms_figure(records: Labelled, positions_m: np.ndarray | None = None, unit: str = "") -> Figure:
    """The RMS of each sensor about its static offset."""
    figure = _figure("RMS along the span", 3.2)
    axes = figure.subplots()
    for values in records.values():
        places, order, place_label = _span(positions_m, values.shape[2])
        axes.plot(places, physics.rms_along_span(values)[order], marker=".", linewidth=1.2)
        axes.set_xlabel(place_label)
    axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    _finish(axes, records, f"RMS ({unit})" if unit else "RMS")
    return figure


def spectrum_figure(records: Labelled, fs: float, unit: str = "") -> Figure:
    """The PSD, averaged over records and sensors."""
    figure = _figure("Mean spectrum", 3.2)
    axes = figure.subplots()
    for values in records.values():
        frequency_hz, psd = physics.mean_spectrum(values, fs)
        axes.plot(frequency_hz[1:], 10 * np.ma.log10(psd[1:]), linewidth=1.1)
    axes.set(xlabel="Frequency (Hz)", xlim=(0, fs / 2))
    _finish(axes, records, f"PSD (dB re 1 ({unit})²/Hz)" if unit else "PSD (dB)")
    return figure


def _figure(label: str, height_in: float) -> Figure:
    return Figure(figsize=(10.8, height_in), label=label, layout="constrained")


def _span(positions_m: np.ndarray | None, sensors: int) -> tuple[np.ndarray, np.ndarray, str]:
    """The places in rising order, the sensors in that order, and the axis's name."""
    places = np.arange(1.0, sensors + 1) if positions_m is None else np.asarray(positions_m, float)
    order = np.argsort(places, kind="stable")
    return places[order], order, "Sensor" if positions_m is None else "Position (m)"


def _edges(places: np.ndarray) -> np.ndarray:
    halves = np.diff(places) / 2 if len(places) > 1 else np.array([0.5])
    return np.concatenate([[places[0] - halves[0]], places[:-1] + halves, [places[-1] + halves[-1]]])


def _finish(axes: Axes, records: Labelled, ylabel: str) -> None:
    axes.set_ylabel(ylabel, parse_math=False)
    axes.grid(color="0.92")
    for text in axes.legend(axes.lines, list(records), loc="upper right", ncols=4, frameon=False).get_texts():
        text.set_parse_math(False)
