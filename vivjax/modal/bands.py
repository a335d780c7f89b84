"""Cut a spectrum into small fitting problems: a band round each cluster of modes, on a few directions."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float, Int

from vivjax.modal import band_model, orders
from vivjax.modal.band_model import NOISE_FLOOR, TYPICAL_DAMPING, Band, Parameters
from vivjax.modal.spectra import FIRST_BIN
from vivjax.modal.spectrum import Spectrum

MOST_MODES = 4  # In one band.
PLAIN_PEAK = 12.0  # Over the background: a peak this high is not noise, whatever else it may be.
CELLS = 64


class Guess(NamedTuple):
    """A mode to start from. Its frequency is in bins."""

    frequency: float
    damping_ratio: float
    shape: Float[np.ndarray, " channel"]
    height: float  # Peak over background.
    presence: float

    @property
    def half_width(self) -> float:
        return self.frequency * self.damping_ratio + 0.3


@dataclass(frozen=True)
class Projection:
    """A band's fitting problem, and the way back from its directions to the channels."""

    band: Band
    start: Parameters
    edges: Int[np.ndarray, " edge"]
    projected: Complex[np.ndarray, "bin direction"]
    lift: Float[np.ndarray, "channel direction"]
    background: Float[np.ndarray, "channel channel"]
    orders: list[int]
    explaining: Float[np.ndarray, "order direction direction"]  # See `handed_over`.


def clusters(guesses: list[Guess]) -> list[list[Guess]]:
    """Group modes that overlap, in order of frequency, with at most `MOST_MODES` in a group."""
    guesses = sorted(guesses, key=lambda guess: guess.frequency)
    if len(guesses) < 2:
        return [guesses] if guesses else []
    frequency, width = np.array([(guess.frequency, guess.half_width) for guess in guesses]).T
    skirts = 1.5 * (width[:-1] + width[1:]) + 3
    gaps = np.diff(frequency) / (0.05 * frequency[:-1] + skirts)
    widest = int(gaps.argmax())
    if gaps[widest] < 1 and len(guesses) <= MOST_MODES:
        return [guesses]
    if (
        gaps[widest] < 0.4 and np.diff(frequency)[widest] < 1.2 * skirts[widest]
    ):  # Too tight to cut: each half would take the other's peaks for its own.
        return clusters(sorted(guesses, key=lambda guess: guess.presence)[1:])
    return clusters(guesses[: widest + 1]) + clusters(guesses[widest + 1 :])


def limits(spectrum: Spectrum, cluster: list[Guess], others: list[Guess]) -> tuple[int, int]:
    """The bins of a cluster's band: clear of other modes' peaks, but otherwise wide.

    A narrow band cannot tell a sloping load from a shift of frequency, nor a weak mode from its background.
    """
    stop, rotor = spectrum.edges[-1], spectrum.rotor
    frequency, width = np.array([(guess.frequency, guess.half_width) for guess in cluster]).T
    few_orders = 1.2 * rotor.blades * rotor.rate if rotor else np.inf
    reach = np.minimum(np.maximum(15 * width, 0.33 * frequency), few_orders)
    reach = np.minimum(np.maximum(reach, np.maximum(8 * width, 90)), 0.6 * frequency)
    low, high, first, last = (frequency - reach).min(), (frequency + reach).max(), frequency.min(), frequency.max()
    for other in others:
        skirt = 1.5 * other.half_width * np.sqrt(max(other.height - 0.5, 0))
        if other.frequency < first:
            low = max(low, other.frequency + min(skirt, 0.4 * (first - other.frequency)))
        elif other.frequency > last:
            high = min(high, other.frequency - min(skirt, 0.4 * (other.frequency - last)))
    low = min(max(round(min(low, first - 4)), FIRST_BIN), stop - 9)
    return low, min(max(round(high), low + 9), stop)


def project(spectrum: Spectrum, cluster: list[Guess], low: int, high: int) -> Projection:
    """Set up the fit of `cluster` on the bins from `low` to `high`."""
    coefficients = spectrum.coefficients[low:high].astype(complex)
    frequency, width, height = np.array([(guess.frequency, guess.half_width, guess.height) for guess in cluster]).T
    distance = np.abs(np.arange(low, high) - frequency[:, None])
    resonance = 1 / (1 + (distance / width[:, None]) ** 2)
    background = _background(coefficients, 1 / (1 + np.minimum(height, 100) @ resonance))
    analysis = _directions(coefficients, background, resonance, min(max(len(cluster), 2), coefficients.shape[1]))
    projected, lift = coefficients @ analysis, background @ analysis

    chosen = orders.choose(spectrum.rotor, projected, low, high)
    lines = chosen.combs[:, :2].sum((0, 1))
    edges = low + _cell_edges((1 / (distance + 2 * width[:, None])).sum(0) + 2 * lines / (lines.sum() + 10))
    csd, count, centre, combs = _cells(projected, chosen.combs, edges)
    scales = frequency.mean(), (high - low) / 2, max(width.max(), 1.0), 2 * spectrum.order - 1
    # Round a strong peak, most of what looks like background is the peak's own flanks; other directions show the rest.
    strong = (resonance**2 @ (np.abs(projected) ** 2).sum(1) / (resonance**2).sum(1)).max() > PLAIN_PEAK
    floor = np.linalg.eigvalsh(background)[(len(background) - 1) // 2]
    quiet = np.clip(0.4 * np.log(floor / (lift**2).sum(0)), -2.5, 0) * strong
    values = csd, count, centre, *scales, lift.T @ lift / (lift**2).sum(), quiet, combs
    band = Band(*(np.asarray(value, np.float32) for value in values))

    start = _start(band, cluster, np.array([guess.shape for guess in cluster]) @ analysis)
    explaining = band_model.stored(orders.explaining(chosen, projected))
    projection = Projection(band, start, edges, projected, lift, background, chosen.number, explaining)
    return replace(
        projection, start=handed_over(projection, start, np.asarray(~overlapping(band, frequency, width).any(0)))
    )


def _start(band: Band, cluster: list[Guess], shapes: Float[np.ndarray, "mode direction"]) -> Parameters:
    """The guesses as parameters, each with the height that fits the CSD along its shape."""
    frequency, width = np.array([(guess.frequency, guess.half_width) for guess in cluster]).T
    shapes = shapes / (np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-30)
    dual = np.linalg.solve(shapes @ shapes.T + 0.1 * np.eye(len(cluster)), 1.1 * shapes)
    resonance, load = _resonance(band, frequency, width), 1 + band.combs.mean(1).sum(0)
    weight = band.bins * (resonance / load) ** 2
    power = np.einsum("mi,ijc,mj->mc", dual, band.csd, dual) - 0.5
    peak = (weight * power / load).sum(1) / (weight * resonance).sum(1)

    start, held = band_model.blank(max(len(cluster), 2), len(band.csd), len(band.combs)), np.arange(len(cluster))
    start.spectral.frequency[held] = (frequency - band.middle) / band.step
    start.spectral.log_damping[held] = np.log([guess.damping_ratio / TYPICAL_DAMPING for guess in cluster])
    start.spatial.background[:2] = -0.7 * np.diag(band.quiet)
    start.spatial.shapes[0, held] = shapes + 1e-6
    start.spatial.forces[0, held, held] = 0.5 * np.log(np.maximum(peak, 0.5))
    return start


def _resonance(band: Band, frequency: np.ndarray, half_width: np.ndarray) -> Float[np.ndarray, "mode cell"]:
    return 1 / (1 + ((band.frequency - frequency[:, None]) / half_width[:, None]) ** 2)


def overlapping(band: Band, frequency: np.ndarray, half_width: np.ndarray) -> Bool[np.ndarray, "mode order"]:
    """Whether each resonance lies on each of the band's rotor orders."""
    resonance, comb = _resonance(band, frequency, half_width + 1), band.combs[:, 1]
    norms = np.sqrt(np.outer(resonance**2 @ band.bins, comb**2 @ band.bins))
    return (resonance * band.bins) @ comb.T > 0.45 * norms


def handed_over(projection: Projection, parameters: Parameters, heirs: Bool[np.ndarray, " order"]) -> Parameters:
    """Parameters in which the orders `heirs` start by explaining all the power under them."""
    background = np.array(parameters.spatial.background)
    background[2:][heirs] = projection.explaining[heirs]
    return parameters._replace(spatial=parameters.spatial._replace(background=background))


def _background(coefficients: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The real CSD between the peaks, with the eigenvalues lifted that too few bins would leave too small."""
    mean = ((coefficients.T * (weight / weight.sum())) @ coefficients.conj()).real
    values = np.linalg.eigvalsh(mean)
    bins = weight.sum() ** 2 / (weight @ weight)
    return mean + (
        len(mean) * max(len(mean) / 8, 1) / bins * values[(len(mean) - 1) // 2] + 1e-7 * values[-1]
    ) * np.eye(len(mean))


def _directions(coefficients: np.ndarray, background: np.ndarray, resonance: np.ndarray, count: int) -> np.ndarray:
    """Real channel weights U with U^T B U = I along which the resonances stand highest over the background B."""
    weight = (resonance / np.sqrt((resonance**2).sum(1, keepdims=True))).sum(0)
    inverse = np.linalg.inv(np.linalg.cholesky(background))
    peaks = inverse @ ((coefficients.T * weight) @ coefficients.conj()).real @ inverse.T
    return inverse.T @ np.linalg.eigh(peaks)[1][:, ::-1][:, :count]


def _cell_edges(density: np.ndarray) -> np.ndarray:
    """Up to `CELLS` cells, narrow where `density` is high. Cells are single bins, or small beside the resonance."""
    if len(density) <= CELLS:
        return np.arange(len(density) + 1)
    density = density + 0.3 * density.mean()
    for _ in range(4):
        density = np.minimum(density * (CELLS / density.sum()), 1)
    mass = np.cumsum(density)
    return np.concatenate([[0], np.flatnonzero(np.diff((mass - 1e-6).astype(int))) + 1, [len(density)]])


def _cells(projected: np.ndarray, combs: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    """The packed CSD, count, frequency and combs of each cell, padded to `CELLS`."""
    count = np.diff(edges)
    outer = np.add.reduceat(projected.T[:, None] * projected.T.conj(), edges[:-1] - edges[0], axis=2) / count
    held = np.minimum(np.arange(CELLS), len(count) - 1)
    csd = outer.real + outer.imag + NOISE_FLOOR * np.eye(len(outer))[:, :, None]
    combs = np.add.reduceat(combs, edges[:-1] - edges[0], axis=2) / count
    centre = (edges[held] + edges[held + 1] - 1) / 2
    return csd[..., held], count[held] * (held == np.arange(CELLS)), centre, combs[..., held]
