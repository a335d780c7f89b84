"""The classical methods on one window of samples."""

import numpy as np
from jaxtyping import Float

from vivjax.arrays import unit_shapes
from vivjax.classical.fdd import fdd
from vivjax.classical.results import Poles, Result, Settings
from vivjax.classical.signals import Signals
from vivjax.classical.ssi import FEWEST_SAMPLES, ssi
from vivjax.errors import InputError
from vivjax.modal.rotor import Rotor
from vivjax.modal.spectrum import resolvable_band_hz

METHODS = ("ssi-cov", "ssi-data", "fdd")
DEFAULTS = Settings()


def identify(
    samples: Float[np.ndarray, "time channel"],
    fs: float,
    method: str = "ssi-cov",
    *,
    band_hz: tuple[float, float] | None = None,
    rotor: Rotor | None = None,
    settings: Settings = DEFAULTS,
) -> Result:
    """The modes of one window, and all that was left out with its reason.

    The band defaults to all that the window resolves. Without a `rotor`, as from `Rotor.from_rpm(rpm, duration_s)`,
    orders cannot be labelled and pass for modes or tones.
    """
    if method not in METHODS:
        raise InputError(f"Unknown classical method {method!r}. Use one of: {', '.join(METHODS)}.")
    samples = _checked_samples(samples)
    signals = Signals.of(samples, fs, _checked_band(len(samples), fs, band_hz), rotor)
    found = fdd(signals, settings) if method == "fdd" else ssi(signals, method, settings)

    def in_units(poles: Poles) -> Poles:
        return poles._replace(shapes=unit_shapes(poles.shapes * signals.unit))

    hz = found.candidates.frequency_hz
    inside = np.flatnonzero((hz >= signals.band_hz[0]) & (hz <= signals.band_hz[1]))
    return Result(in_units(found.candidates.take(inside[np.argsort(hz[inside])])), in_units(found.poles), found.stages)


def _checked_samples(samples: np.ndarray) -> np.ndarray:
    samples = np.asarray(samples, float)
    samples = samples[:, None] if samples.ndim == 1 else samples
    if samples.ndim != 2 or len(samples) < max(FEWEST_SAMPLES, samples.shape[1]):
        raise InputError(
            f"The samples have shape {samples.shape}. Give [time, channel], {FEWEST_SAMPLES} rows or more."
        )
    if not np.isfinite(samples).all():
        raise InputError("Some samples are not finite. Fill the gaps, or use `vivjax.identify`, which does.")
    if (samples == samples[0]).all():
        raise InputError("Every channel is constant. Give a record that holds vibration.")
    return samples


def _checked_band(count: int, fs: float, band_hz: tuple[float, float] | None) -> tuple[float, float]:
    if not 0 < fs < np.inf:
        raise InputError(f"The sample rate is {fs}. Give a positive number of samples a second.")
    lowest, highest = resolvable_band_hz(count / fs, fs)
    low, high = (lowest, highest) if band_hz is None else band_hz
    if not 0.999 * lowest <= low < high <= 0.5001 * fs:
        raise InputError(
            f"This window cannot show {low:g} to {high:g} Hz. Give a band in {lowest:.3g} to {fs / 2:g} Hz."
        )
    return float(low), float(high)
