"""From the poles of many model orders to clusters.

A pole is compared with those of all orders, not with the next order's alone, and a cluster's size is a share of the
orders. So nothing here depends on the step between them.
"""

import numpy as np
from jaxtyping import Bool, Float, Int

from vivjax.classical.results import Poles, Settings
from vivjax.classical.verdicts import Peak
from vivjax.modal.metrics import mac


def _distances(poles: Poles, settings: Settings, duration_s: float) -> Float[np.ndarray, "pole pole"]:
    """Under 1 for poles that are alike. A broad pole's frequency is loose, and so is a narrow one's damping."""
    frequency, damping = poles.frequency_hz, np.abs(poles.damping_ratio)
    broader = np.maximum.outer(damping, damping)
    mean = np.add.outer(frequency, frequency) / 2
    apart = np.abs(np.subtract.outer(frequency, frequency)) / mean / (settings.frequency_tolerance + 0.2 * broader)
    unlike = np.abs(np.subtract.outer(damping, damping)) / (
        settings.damping_tolerance * broader + 0.5 / mean / duration_s
    )
    return np.maximum(
        np.maximum(apart, unlike), (1 - mac(poles.shapes, poles.shapes)) / (1.000001 - settings.least_mac)
    )


def clusters(
    poles: Poles, usable: Bool[np.ndarray, " pole"], orders: int, settings: Settings, duration_s: float
) -> list[Int[np.ndarray, " member"]]:
    """The members of each cluster, one an order at most. The pole with most like it gathers them, and so on."""
    index = np.flatnonzero(usable)
    distance, order = _distances(poles.take(index), settings, duration_s), poles.order[index]
    closeness = np.maximum(1 - distance**2, 0)
    support, free, found = closeness.sum(1), np.ones(len(index), bool), []
    untried = (distance < 1).sum(1) >= settings.least_share * orders
    while untried.any():
        centre = np.flatnonzero(untried)[support[untried].argmax()]
        near = np.flatnonzero(free & (distance[centre] < 1))
        near = near[np.argsort(distance[centre, near])]
        members = near[np.unique(order[near], return_index=True)[1]]
        untried[centre] = False
        if len(members) >= settings.least_share * orders:
            found.append(index[members])
            free[members] = untried[members] = False
            support -= closeness[:, members].sum(1)
    return found


def centre_of(members: Poles, duration_s: float) -> Peak:
    """The median frequency and damping, and the shape that is most like all the members'."""
    shapes = members.shapes / np.linalg.norm(members.shapes, axis=1, keepdims=True)
    shape = np.linalg.svd(shapes, full_matrices=False)[2][0]
    return Peak(float(np.median(members.frequency_hz)) * duration_s, float(np.median(members.damping_ratio)), shape)
