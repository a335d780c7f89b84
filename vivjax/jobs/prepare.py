"""From a checked window of a record to what `modal` reads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vivjax.errors import InputError
from vivjax.jobs.rotor_speed import Speed, rotor_speed
from vivjax.modal.cleaner import Cleaner, log_gains
from vivjax.modal.estimator import Inputs, inputs_of
from vivjax.modal.graph import Layout, layout_of
from vivjax.modal.spectrum import BAND_MARGIN, LEAST_CYCLES, ROTOR_HZ, Spectrum, resolvable_band_hz, transform
from vivjax.records import Window, decimate, steady_part

Band = tuple[float, float]
FEWEST_SAMPLES = 256


class Pending(NamedTuple):
    """A window, and how to analyse it."""

    window: Window
    band_hz: Band = (0.0, 0.0)
    quantity: str = "acceleration"
    blades: int = 3
    seek_rotor: bool = True  # In the vibration, where its speed is unknown or known only roughly.
    nodes: int = 0  # The least size of the sensor graph.


class Prepared(NamedTuple):
    spectrum: Spectrum
    inputs: Inputs
    speed: Speed


def checked_band(source: str, duration_s: float, fs: float, band_hz: Band | None) -> Band:
    """The band to analyse in windows of this length: the one asked for, or all that they resolve."""
    lowest, highest = resolvable_band_hz(duration_s, fs)
    if duration_s * fs < FEWEST_SAMPLES:
        raise InputError(
            f"{source}: a window of {duration_s * fs:.0f} samples is too short to identify modes. "
            f"Give a record and a --window of at least {FEWEST_SAMPLES} samples."
        )
    if band_hz is None:
        return lowest, highest
    low, high = band_hz
    if low < 0.999 * lowest:
        raise InputError(
            f"{source}: {duration_s:g} s is too short for a band from {low:g} Hz, which needs {LEAST_CYCLES} cycles "
            f"({LEAST_CYCLES / low:g} s). Give a longer record or --window, or start --band at {lowest:.3g} Hz or more."
        )
    if high > 0.5001 * fs or low >= highest:
        raise InputError(
            f"{source}: the band {low:g} to {high:g} Hz is beyond what {fs:g} samples a second can show. "
            f"End --band at {highest:.3g} Hz or less, or check the sample rate."
        )
    return low, high


def unless_transient(window: Window) -> Window:
    """The steady part of a window, or a status. The fit assumes a steady load, and would split a free decay's modes."""
    if window.samples is None or len(window.samples) < FEWEST_SAMPLES:
        return window
    steady = steady_part(window)
    if steady.samples is not None and len(steady.samples) < FEWEST_SAMPLES:
        return replace(steady, samples=None, status="unsteady: the steady part is too short")
    return _unless_one_event(steady)


def _unless_one_event(window: Window) -> Window:
    if window.samples is None:
        return window
    series = window.samples.T[:, :: max(len(window.samples) // 2048, 1)]
    energy = series[:, : series.shape[1] // 16 * 16].reshape(len(series), 16, -1).var(2)
    share = np.median(energy.max(1) / (energy.sum(1) + np.finfo(float).tiny))
    status = f"a transient: {share:.0%} of the energy lies in a sixteenth of the window, and steady vibration is needed"
    return replace(window, samples=None, status=status) if share > 0.7 else window


def prepare(pending: Sequence[Pending], cleaner: Cleaner | None) -> list[Prepared]:
    """Transform windows whose status is ok, settle their rotors, and clean them for the network."""
    spectra = []
    for each in pending:
        assert each.window.samples is not None
        samples, fs = each.window.samples, each.window.fs
        highest_hz = max(BAND_MARGIN * each.band_hz[1], ROTOR_HZ)
        if fs > 15 * highest_hz:  # Below this, transforming every sample is quicker than filtering.
            samples, fs = decimate(samples, fs, highest_hz)
        spectra.append(transform(samples, fs, each.band_hz, each.quantity))
    speeds = [
        rotor_speed(each.window, one, each.blades, each.seek_rotor) for each, one in zip(pending, spectra, strict=True)
    ]
    spectra = [replace(spectrum, rotor=speed.rotor) for spectrum, speed in zip(spectra, speeds, strict=True)]
    gains = log_gains(cleaner, spectra) if cleaner else [None] * len(spectra)
    return [
        Prepared(spectrum, inputs_of(spectrum, _layout(each), gain), speed)
        for each, spectrum, gain, speed in zip(pending, spectra, gains, speeds, strict=True)
    ]


def _layout(pending: Pending) -> Layout:
    channels = pending.window.channels
    return layout_of(
        [channel.place_m for channel in channels], [channel.direction for channel in channels], pending.nodes
    )
