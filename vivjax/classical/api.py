"""The classical methods on one window of samples, and how much their results depend on the settings."""

import numpy as np
from jaxtyping import Float

from vivjax.arrays import unit_shapes
from vivjax.classical.fdd import fdd
from vivjax.classical.results import Poles, Result, Settings
from vivjax.classical.signals import Signals
from vivjax.classical.ssi import ssi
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
    """The modes of one window."""
    signals = Signals.of(np.asarray(samples, float), fs, band_hz or resolvable_band_hz(len(samples) / fs, fs), rotor)
    found = fdd(signals, settings) if method == "fdd" else ssi(signals, method, settings)

    def in_units(poles: Poles) -> Poles:
        return poles._replace(shapes=unit_shapes(poles.shapes * signals.unit))

    hz = found.candidates.frequency_hz
    inside = np.flatnonzero((hz >= signals.band_hz[0]) & (hz <= signals.band_hz[1]))
    return Result(in_units(found.candidates.take(inside[np.argsort(hz[inside])])), in_units(found.poles), found.stages)


def sweep() -> None: ...
