"""Which rotor orders a band's fit models, and where their parameters start."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float

from vivjax.modal.decoder import unpack
from vivjax.modal.rotor import BROADENING, Rotor
from vivjax.modal.spectra import total_power

PLACES = 3  # For orders, in one band.
ORDER_POWER = 0.3  # An order is expected to hold as much power as a band of broadband load this wide, over 1P.


class Orders(NamedTuple):
    number: list[int]  # Of each filled place.
    combs: Float[np.ndarray, "place width bin"]  # Over the broadband load.


def choose(rotor: Rotor | None, power: Float[np.ndarray, " bin"], low: int, high: int) -> Orders:
    """The orders whose fine structure shows in the band, and the lowest main ones.

    Where places are left, an order takes two: its line and its hump move the structure in different ways.
    """
    number, chosen = _best(rotor, power, low, high) if rotor else ([], np.zeros(0))
    if rotor is None or not number:
        return Orders([], np.zeros((0, len(BROADENING), high - low)))
    combs = np.zeros((PLACES, len(BROADENING), high - low), np.float32)
    combs[: len(number)] = ORDER_POWER * rotor.rate * chosen
    for place in range(min(PLACES - len(number), len(number))):
        combs[len(number)], combs[place] = combs[place, [1, 2, 3, 3]], combs[place, [0, 0, 1, 1]]
        number.append(number[place])
    return Orders(number, combs)


def _shows(combs: Float[np.ndarray, "order width bin"], power: Float[np.ndarray, " bin"]) -> np.ndarray:
    """How well each order's fine structure matches the spectrum's, in standard deviations."""
    pattern = combs[:, 0] - combs[:, 1]
    pattern -= pattern.sum(1, keepdims=True) / pattern.shape[1]
    return pattern @ np.log(power + 1e-12) / (0.8 * np.sqrt(np.vecdot(pattern, pattern)) + 1e-3)


def visibility(rotor: Rotor, coefficients: Complex[np.ndarray, "bin channel"]) -> float:
    """How plainly a spectrum shows this rotor's lowest orders, in standard deviations."""
    orders = [order for order in (1, rotor.blades, 2 * rotor.blades) if order * rotor.rate < len(coefficients)]
    if not orders:
        return 0.0
    power = total_power(coefficients[: int(1.5 * max(orders) * rotor.rate)])
    return float(_shows(rotor.combs(orders, 0, len(power)), power).sum() / np.sqrt(3))


def _best(rotor: Rotor, power: np.ndarray, low: int, high: int) -> tuple[list[int], np.ndarray]:
    """Up to `PLACES` orders, and their combs."""
    near = sorted(rotor.orders_near(low, high), key=lambda order: abs(order * rotor.rate - (low + high) / 2))[:24]
    combs, main = rotor.combs(near, low, high), [rotor.is_main(order) for order in near]
    prior = np.where(main, 6 * combs[:, 3].sum(1) ** 0.25 - np.log(near) / 2, -3)
    scores = _shows(combs, power) + prior
    best = [index for index in np.argsort(-scores, kind="stable")[:PLACES] if scores[index] > 0]
    return [near[index] for index in best], combs[best]


def explaining(
    orders: Orders, products: Float[np.ndarray, "direction direction bin"]
) -> Complex[np.ndarray, "place direction direction"]:
    """The matrix with which each order alone would explain the power under it. `products` are each bin's y y^H."""
    shape = orders.combs.sum(1) / len(BROADENING)
    mean = products @ shape.T / (np.vecdot(shape, shape + 0.3) + 1)
    return unpack(mean + (0.1 + 1e-3 * mean.trace()) * np.eye(len(mean))[:, :, None]).transpose(2, 0, 1)
