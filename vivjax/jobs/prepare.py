"""From a checked window of a record to what `modal` reads."""

from typing import NamedTuple

import numpy as np

from vivjax.errors import InputError
from vivjax.modal.estimator import Inputs, inputs_of
from vivjax.modal.graph import layout_of
from vivjax.modal.rotor import Rotor
from vivjax.modal.spectrum import BAND_MARGIN, LEAST_CYCLES, Spectrum, resolvable_band_hz, transform
from vivjax.records import Channel, Window, decimate
from vivjax.simulate.simulation import Simulation

Band = tuple[float, float]
FEWEST_SAMPLES = 256


class Prepared(NamedTuple):
    spectrum: Spectrum
    inputs: Inputs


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


def prepare(window: Window, band_hz: Band, quantity: str, blades: int = 3, nodes: int = 0) -> Prepared:
    """Transform a window whose status is ok."""
    assert window.samples is not None
    samples, fs = window.samples, window.fs
    if fs > 20 * band_hz[1]:  # Below this, transforming every sample is quicker than filtering.
        samples, fs = decimate(samples, fs, BAND_MARGIN * band_hz[1])
    rotor = None if window.rpm is None else Rotor.from_rpm(window.rpm, len(samples) / fs, blades)
    spectrum = transform(samples, fs, band_hz, quantity, rotor)
    places = [channel.position_m if channel.height_m is None else channel.height_m for channel in window.channels]
    layout = layout_of(places, [channel.direction for channel in window.channels], nodes)
    return Prepared(spectrum, inputs_of(spectrum, layout))


def window_of(simulation: Simulation, source: str) -> Window:
    """A simulated record as one window. Its truth stays behind."""
    layout = zip(simulation.channels, simulation.heights_m, simulation.directions, strict=True)
    channels = tuple(
        Channel(name, None if np.isnan(height) else height, direction) for name, height, direction in layout
    )
    return Window(source, "0", simulation.fs, simulation.samples, channels, simulation.rpm)
