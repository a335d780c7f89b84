"""Cut a spectrum into small fitting problems: a band round each cluster of modes, on a few directions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float, Int

from vivjax.modal import band_model
from vivjax.modal.band_model import NOISE_FLOOR, TYPICAL_DAMPING, Band, Parameters
from vivjax.modal.rotor import BROADENING, Rotor
from vivjax.modal.spectra import FIRST_BIN
from vivjax.modal.spectrum import Spectrum

MOST_MODES = 4  # In one band.
CELLS = 64
RW,RF,RB,RM=15,.33,90,.55
ORDERS = 3  # Rotor orders in one band.
ORDER_POWER = 0.3  # An order is expected to hold as much power as a band of broadband load this wide, over 1P.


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


def clusters(guesses: list[Guess]) -> list[list[Guess]]:
    """Group modes that overlap, in order of frequency, with at most `MOST_MODES` in a group."""
    guesses = sorted(guesses, key=lambda guess: guess.frequency)
    if len(guesses) < 2:
        return [guesses] if guesses else []
    frequency, width = np.array([(guess.frequency, guess.half_width) for guess in guesses]).T
    gaps = np.diff(frequency) / (0.05 * frequency[:-1] + 1.5 * (width[:-1] + width[1:]) + 3)
    widest = int(gaps.argmax())
    if gaps[widest] < 1 and len(guesses) <= MOST_MODES:
        return [guesses]
    if gaps[widest] < 0.4:  # Too tight to cut: each half would take the other's peaks for its own.
        return clusters(sorted(guesses, key=lambda guess: guess.presence)[1:])
    return clusters(guesses[: widest + 1]) + clusters(guesses[widest + 1 :])


def limits(cluster: list[Guess], others: list[Guess], stop: int) -> tuple[int, int]:
    """The bins of a cluster's band: wide enough to show the background, but clear of other modes' peaks."""
    reach = [min(max(RW * guess.half_width, RF * guess.frequency, RB), RM * guess.frequency) for guess in cluster]
    low = min(guess.frequency - each for guess, each in zip(cluster, reach, strict=True))
    high = max(guess.frequency + each for guess, each in zip(cluster, reach, strict=True))
    first, last = min(guess.frequency for guess in cluster), max(guess.frequency for guess in cluster)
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
    frequency, width = np.array([(guess.frequency, guess.half_width) for guess in cluster]).T
    distance = np.abs(np.arange(low, high) - frequency[:, None])
    resonance = 1 / (1 + (distance / width[:, None]) ** 2)
    height = np.array([guess.height for guess in cluster])
    room = max(len(cluster), 2)
    background = _background(coefficients, 1 / (1 + np.minimum(height, 100) @ resonance))
    analysis = _directions(coefficients, background, resonance, min(room, coefficients.shape[1]))
    projected, lift = coefficients @ analysis, background @ analysis
    orders, combs = _orders(spectrum.rotor, projected, low, high)
    edges = low + _cell_edges((1 / (distance + 2 * width[:, None])).sum(0) + 0.5 * combs[:, :2].sum((0, 1)))
    if spectrum.rotor:
        combs *= ORDER_POWER * spectrum.rotor.rate
    middle, step = frequency.mean(), max(width.max(), 1.0)
    load = 1 + combs.mean(1).sum(0)
    csd, count, centre, combs = _cells(projected, combs, edges)
    values = csd, count, centre, middle, (high - low) / 2, step, 2 * spectrum.order - 1, lift.T @ lift / (lift**2).sum(), combs
    band = Band(*(np.asarray(value, np.float32) for value in values))

    start = band_model.blank(room, analysis.shape[1], len(combs))
    shapes = np.array([guess.shape for guess in cluster]) @ analysis
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-30
    dual = np.linalg.solve(shapes @ shapes.T + 0.1 * np.eye(len(cluster)), 1.1 * shapes)
    peak = ((np.abs(projected @ dual.T).T ** 2 - 0.5) * (resonance / load) ** 2 / load).sum(1) / ((resonance / load) ** 2 * resonance).sum(1)
    held = np.arange(len(cluster))
    start.spectral.frequency[held] = (frequency - middle) / step
    start.spectral.log_damping[held] = np.log([guess.damping_ratio / TYPICAL_DAMPING for guess in cluster])
    start.spatial.shapes[0, held] = shapes
    start.spatial.forces[0, held, held] = 0.5 * np.log(np.maximum(peak, 0.5))
    return Projection(band, start, edges, projected, lift, background, orders)


def _background(coefficients: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The real CSD between the peaks, with the eigenvalues lifted that too few bins would leave too small."""
    mean = ((coefficients.T * (weight / weight.sum())) @ coefficients.conj()).real
    values = np.linalg.eigvalsh(mean)
    bins = weight.sum() ** 2 / (weight @ weight)
    return mean + (len(mean) / bins * values[(len(mean) - 1) // 2] + 1e-7 * values[-1]) * np.eye(len(mean))


def _directions(coefficients: np.ndarray, background: np.ndarray, resonance: np.ndarray, count: int) -> np.ndarray:
    """Real channel weights U with U^T B U = I along which the resonances stand highest over the background B."""
    weight = (resonance / np.sqrt((resonance**2).sum(1, keepdims=True))).sum(0)
    inverse = np.linalg.inv(np.linalg.cholesky(background))
    peaks = inverse @ ((coefficients.T * weight) @ coefficients.conj()).real @ inverse.T
    return inverse.T @ np.linalg.eigh(peaks)[1][:, ::-1][:, :count]


def _orders(rotor: Rotor | None, projected: np.ndarray, low: int, high: int) -> tuple[list[int], np.ndarray]:
    """The rotor orders to model, and their combs: those whose fine structure shows, and the lowest main ones."""
    if rotor is None:
        return [], np.zeros((0, len(BROADENING), high - low))
    log_power = np.log((np.abs(projected) ** 2).sum(1) + 1e-12)
    scores = {}
    for order in rotor.orders_near(low, high)[:40]:
        comb = rotor.comb(order, low, high)
        pattern = comb[0] - comb[1] - (comb[0] - comb[1]).mean()
        shows = pattern @ log_power / (0.8 * np.linalg.norm(pattern) + 1e-3)
        score = shows + 6 * comb[2].sum() ** 0.25 - np.log(order) / 2 if rotor.is_main(order) else shows - 3
        if score > 0:
            scores[order] = score
    orders = sorted(sorted(scores, key=lambda order: -scores[order])[:ORDERS])
    combs = np.zeros((ORDERS if orders else 0, len(BROADENING), high - low))
    for row, order in enumerate(orders):
        combs[row] = rotor.comb(order, low, high)
    return orders, combs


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
