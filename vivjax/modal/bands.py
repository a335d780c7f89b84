"""Cut a spectrum into small fitting problems: a band round each cluster of modes, on a few directions."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex, Float, Int

from vivjax.modal import band_model, orders
from vivjax.modal.band_model import NOISE_FLOOR, TYPICAL_DAMPING, Band, Parameters
from vivjax.modal.decoder import outer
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
    projected: Complex[np.ndarray, "direction bin"]
    lift: Float[np.ndarray, "channel direction"]
    background: tuple[Float[np.ndarray, " channel"], Float[np.ndarray, "channel channel"]]  # Eigenvalues and vectors.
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
    few_orders = 1.2 * rotor.blades * rotor.rate if rotor else np.inf
    first, last = min(each.frequency for each in cluster), max(each.frequency for each in cluster)
    low, high = first, last
    for each in cluster:
        reach = min(max(15 * each.half_width, 0.33 * each.frequency), few_orders)
        reach = min(max(reach, 8 * each.half_width, 90), 0.6 * each.frequency)
        low, high = min(low, each.frequency - reach), max(high, each.frequency + reach)
    for other in others:
        skirt = 1.5 * other.half_width * math.sqrt(max(other.height - 0.5, 0))
        if other.frequency < first:
            low = max(low, other.frequency + min(skirt, 0.4 * (first - other.frequency)))
        elif other.frequency > last:
            high = min(high, other.frequency - min(skirt, 0.4 * (other.frequency - last)))
    low = min(max(round(min(low, first - 4)), FIRST_BIN), stop - 9)
    return low, min(max(round(high), low + 9), stop)


def project(spectrum: Spectrum, cluster: list[Guess], low: int, high: int) -> Projection:
    """Set up the fit of `cluster` on the bins from `low` to `high`."""
    parts = spectrum.coefficients[low:high].T.astype(complex, order="C").view(float)  # Real and imaginary in turn.
    frequency, width, height = np.array([(guess.frequency, guess.half_width, guess.height) for guess in cluster]).T
    distance = np.abs(np.arange(low, high) - frequency[:, None])
    resonance = 1 / (1 + (distance / width[:, None]) ** 2)
    values, vectors = background = _background(parts, 1 / (1 + np.minimum(height, 100) @ resonance))
    root, squared = np.sqrt(values), resonance**2
    peaks = _real_csd(parts, squared.sum(1) ** -0.5 @ resonance)
    # The directions along which the resonances stand highest over the background, scaled so that it is the identity.
    directions = np.linalg.eigh((vectors / root).T @ peaks @ (vectors / root))[1][:, ::-1][:, : max(len(cluster), 2)]
    analysis, lift = vectors / root @ directions, vectors * root @ directions
    projected = (analysis.T @ parts).view(complex)
    products = outer(projected, projected)
    power = products.trace()

    chosen = orders.choose(spectrum.rotor, power, low, high)
    lines = chosen.combs[:, :2].sum((0, 1))
    edges = low + _cell_edges((1 / (distance + 2 * width[:, None])).sum(0) + lines * (2 / (lines.sum() + 10)))
    csd, count, centre, combs = _cells(products, chosen.combs, edges)
    scales = frequency.sum() / len(cluster), (high - low) / 2, max(*width, 1.0), 2 * spectrum.order - 1
    # Round a strong peak, most of what looks like background is the peak's own flanks; other directions show the rest.
    strong, metric = (squared @ power / squared.sum(1)).max() > PLAIN_PEAK, lift.T @ lift
    quiet = (0.4 * np.log(values[(len(values) - 1) // 2] / metric.diagonal())).clip(-2.5, 0) * strong
    band = Band(
        *(np.asarray(each, np.float32) for each in (csd, count, centre, *scales, metric / metric.trace(), quiet, combs))
    )

    start = _start(band, cluster, np.array([guess.shape for guess in cluster]) @ analysis)
    if not chosen.number:
        return Projection(band, start, edges, projected, lift, background, [], start.spatial.background[2:])
    explaining = band_model.stored(orders.explaining(chosen, products))
    projection = Projection(band, start, edges, projected, lift, background, chosen.number, explaining)
    return replace(
        projection, start=handed_over(projection, start, np.asarray(~overlapping(band, frequency, width).any(0)))
    )


def _start(band: Band, cluster: list[Guess], shapes: Float[np.ndarray, "mode direction"]) -> Parameters:
    """The guesses as parameters, each with the height that fits the CSD along its shape."""
    frequency, width = np.array([(guess.frequency, guess.half_width) for guess in cluster]).T
    shapes = shapes / (np.sqrt(np.vecdot(shapes, shapes))[:, None] + 1e-30)
    dual = np.linalg.solve(shapes @ shapes.T + 0.1 * np.eye(len(cluster)), 1.1 * shapes)
    resonance, load = _resonance(band, frequency, width), 1 + band.combs.sum((0, 1)) / band.combs.shape[1]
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
    norms = np.sqrt((resonance**2 @ band.bins)[:, None] * (comb**2 @ band.bins))
    return (resonance * band.bins) @ comb.T > 0.45 * norms


def handed_over(projection: Projection, parameters: Parameters, heirs: Bool[np.ndarray, " order"]) -> Parameters:
    """Parameters in which the orders `heirs` start by explaining all the power under them."""
    background = np.array(parameters.spatial.background)
    background[2:][heirs] = projection.explaining[heirs]
    return parameters._replace(spatial=parameters.spatial._replace(background=background))


def _real_csd(parts: Float[np.ndarray, "channel 2*bin"], weight: Float[np.ndarray, " bin"]) -> np.ndarray:
    """The real part of the weighted sum of y y^H."""
    return (parts * np.repeat(weight, 2)) @ parts.T


def _background(parts: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The real CSD between the peaks, with the eigenvalues lifted that too few bins would leave too small."""
    weight = weight / weight.sum()
    (values, vectors), size = np.linalg.eigh(_real_csd(parts, weight)), len(parts)
    return values + size * max(size / 8, 1) * (weight @ weight) * values[(size - 1) // 2] + 1e-7 * values[-1], vectors


def _cell_edges(density: np.ndarray) -> np.ndarray:
    """Up to `CELLS` cells, narrow where `density` is high. Cells are single bins, or small beside the resonance."""
    if len(density) <= CELLS:
        return np.arange(len(density) + 1)
    density = density + 0.3 / len(density) * density.sum()
    for _ in range(4):
        density = np.minimum(density * (CELLS / density.sum()), 1)
    cell = (density.cumsum() - 1e-6).astype(int)
    return np.concatenate([[0], (cell[1:] != cell[:-1]).nonzero()[0] + 1, [len(density)]])


def _cells(products: np.ndarray, combs: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    """The packed CSD, count, frequency and combs of each cell, padded to `CELLS`."""
    held, first = np.minimum(np.arange(CELLS), len(edges) - 2), edges[:-1] - edges[0]
    start, stop = edges[held], edges[held + 1]
    csd, combs = (np.add.reduceat(each, first, axis=2).take(held, 2) / (stop - start) for each in (products, combs))
    floor = NOISE_FLOOR * np.eye(len(csd))[:, :, None]
    return csd + floor, (stop - start) * (held == np.arange(CELLS)), (start + stop - 1) / 2, combs
