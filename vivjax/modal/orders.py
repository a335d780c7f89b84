"""Which rotor orders a band's fit models, and where their parameters start."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float

from vivjax.modal.rotor import BROADENING, Rotor

PLACES = 3  # For orders, in one band.
ORDER_POWER = 0.3  # An order is expected to hold as much power as a band of broadband load this wide, over 1P.


class Orders(NamedTuple):
    number: list[int]  # Of each filled place.
    combs: Float[np.ndarray, "place width bin"]  # Over the broadband load.


def choose(rotor: Rotor | None, projected: Complex[np.ndarray, "bin direction"], low: int, high: int) -> Orders:
    """The orders whose fine structure shows in the band, and the lowest main ones.

    Where places are left, an order takes two: its line and its hump move the structure in different ways.
    """
    scores = _scores(rotor, projected, low, high) if rotor else {}
    number = sorted(scores, key=lambda order: -scores[order])[:PLACES]
    if rotor is None or not number:
        return Orders([], np.zeros((0, len(BROADENING), high - low)))
    combs = np.zeros((PLACES, len(BROADENING), high - low))
    for place, order in enumerate(number):
        combs[place] = ORDER_POWER * rotor.rate * rotor.comb(order, low, high)
    for place in range(min(PLACES - len(number), len(number))):
        combs[len(number)], combs[place] = combs[place, [1, 2, 3, 3]], combs[place, [0, 0, 1, 1]]
        number.append(number[place])
    return Orders(number, combs)


def _shows(comb: np.ndarray, log_power: np.ndarray) -> float:
    """How well an order's fine structure matches the spectrum's, in standard deviations."""
    pattern = comb[0] - comb[1] - (comb[0] - comb[1]).mean()
    return float(pattern @ log_power / (0.8 * np.linalg.norm(pattern) + 1e-3))


def visibility(rotor: Rotor, coefficients: Complex[np.ndarray, "bin channel"]) -> float:
    """How plainly a spectrum shows this rotor's lowest orders, in standard deviations."""
    orders = [order for order in (1, rotor.blades, 2 * rotor.blades) if order * rotor.rate < len(coefficients)]
    log_power = np.log((np.abs(coefficients[: int(1.5 * max(orders, default=0) * rotor.rate)]) ** 2).sum(1) + 1e-12)
    return sum(_shows(rotor.comb(order, 0, len(log_power)), log_power) for order in orders) / np.sqrt(3)


def _scores(rotor: Rotor, projected: np.ndarray, low: int, high: int) -> dict[int, float]:
    log_power = np.log((np.abs(projected) ** 2).sum(1) + 1e-12)
    scores = {}
    nearest = sorted(rotor.orders_near(low, high), key=lambda order: abs(order * rotor.rate - (low + high) / 2))
    for order in nearest[:24]:
        comb = rotor.comb(order, low, high)
        prior = 6 * comb[3].sum() ** 0.25 - np.log(order) / 2 if rotor.is_main(order) else -3
        scores[order] = _shows(comb, log_power) + prior
    return {order: score for order, score in scores.items() if score > 0}


def explaining(
    orders: Orders, projected: Complex[np.ndarray, "bin direction"]
) -> Complex[np.ndarray, "place direction direction"]:
    """The matrix with which each order alone would explain the power under it."""
    shape = orders.combs.mean(1)
    mean = (
        (projected.T * shape[:, None]) @ projected.conj() / ((shape**2).sum(1) + 0.3 * shape.sum(1) + 1)[:, None, None]
    )
    return mean + (0.1 + 1e-3 * np.trace(mean, axis1=1, axis2=2).real)[:, None, None] * np.eye(projected.shape[1])
