"""One window, transformed once, in the two forms that the network and the refinement read."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Int

from vivjax.arrays import AnyArray
from vivjax.modal.rotor import Rotor
from vivjax.modal.spectra import cell_csd, cell_edges, fourier, power_of

QUANTITY_ORDER = {"displacement": 0, "strain": 0, "velocity": 1, "acceleration": 2}  # Time derivatives taken.
LEAST_CYCLES = 20  # With fewer cycles in the window, damping is unknown to a factor of two.
HIGHEST_FRACTION = 0.45  # Of the sample rate; anti-alias filters own the rest.
BAND_MARGIN = 1.3  # Fits see this far past the top of the band, so that moving it does not move the modes.
ROTOR_HZ = 5.0  # Coefficients are kept this far whatever the band, as the rotor shows in them.
CELL_MULTIPLE = 128  # Cells are padded to a multiple of this, so that few sizes are ever compiled.


class Cells(NamedTuple):
    """The CSD on a log-frequency grid. Padding cells repeat the last one and have no bins."""

    csd: Float[AnyArray, "cell channel channel"]  # Packed; see `decoder.pack`.
    bins: Float[AnyArray, " cell"]  # Bins averaged.
    centre: Float[AnyArray, " cell"]  # In bins.


@dataclass(frozen=True)
class Spectrum:
    """`coefficients` are those of the samples divided by `unit`."""

    coefficients: Complex[np.ndarray, "bin channel"]
    unit: Float[np.ndarray, " channel"]
    cells: Cells
    edges: Int[np.ndarray, " edge"]
    duration_s: float
    band_hz: tuple[float, float]
    order: int
    rotor: Rotor | None

    @property
    def lowest_fitted(self) -> float:
        """Modes below this bin cannot overlap one inside the band."""
        return 0.75 * self.band_hz[0] * self.duration_s

    @cached_property
    def comb(self) -> Float[np.ndarray, "cell 3"]:
        """`Rotor.mask` on the cells; zero if no rotor turns."""
        comb = np.zeros((len(self.cells.bins), 3), np.float32)
        if self.rotor:
            comb[: len(self.edges) - 1] = self.rotor.mask(self.edges)
        return comb


def resolvable_band_hz(duration_s: float, fs: float) -> tuple[float, float]:
    """All that a window of this length and sample rate can resolve."""
    return LEAST_CYCLES / duration_s, HIGHEST_FRACTION * fs


def transform(
    samples: Float[np.ndarray, "time channel"],
    fs: float,
    band_hz: tuple[float, float] | None = None,
    quantity: str = "acceleration",
    rotor: Rotor | None = None,
) -> Spectrum:
    """Transform one window of finite samples."""
    duration_s = len(samples) / fs
    band_hz = band_hz or resolvable_band_hz(duration_s, fs)
    edges = cell_edges(int(min(BAND_MARGIN * band_hz[1], 0.49 * fs) * duration_s))
    coefficients = fourier(samples, fs)[: max(edges[-1], int(min(ROTOR_HZ, 0.49 * fs) * duration_s))]
    unit = _common_unit(coefficients, edges)
    coefficients = np.ascontiguousarray(coefficients * (1 / unit), np.complex64)
    index = np.arange(-(-(len(edges) - 1) // CELL_MULTIPLE) * CELL_MULTIPLE)
    held = np.minimum(index, len(edges) - 2)
    count = np.where(index == held, np.diff(edges)[held], 0).astype(np.float32)
    centre = ((edges[held] + edges[held + 1] - 1) / 2).astype(np.float32)
    cells = Cells(cell_csd(coefficients, edges, len(index)), count, centre)
    return Spectrum(coefficients, unit, cells, edges, duration_s, band_hz, QUANTITY_ORDER[quantity], rotor)


def _common_unit(coefficients: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A divisor for each channel that brings its noise floor near 1.

    Divisors differ only by powers of ten. That undoes a channel saved in mm/s2 or g, and leaves the angles between
    shapes alone when all channels are alike, which the prior on close pairs relies on.
    """
    blocks = edges[::16]
    power = np.add.reduceat(power_of(coefficients[: blocks[-1]]), blocks[:-1]) / np.diff(blocks)[:, None]
    decades = 0.5 * np.log10(np.sort(power, axis=0)[len(power) // 8] + np.finfo(float).tiny)
    typical = np.sort(decades)[(len(decades) - 1) // 2]
    offset = decades - typical
    return 10 ** (typical + np.where(np.abs(offset) > 0.7, np.round(offset), 0))
