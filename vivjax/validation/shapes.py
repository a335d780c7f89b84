"""Agreement between the shapes that two methods give for one family."""

import numpy as np
from jaxtyping import Complex, Float, Inexact

from vivjax.modal.metrics import ModeSet, mac


def too_close(modes: ModeSet) -> bool:
    """Whether two modes lie closer than the sum of their half-power widths. Any mixture of their shapes then fits."""
    order = np.argsort(modes.frequency)
    frequency, width = modes.frequency[order], (2 * modes.damping_ratio * modes.frequency)[order]
    return bool((np.diff(frequency) < width[1:] + width[:-1]).any())


def subspace_mac(left: Inexact[np.ndarray, "left channel"], right: Inexact[np.ndarray, "right channel"]) -> float:
    """The squared cosine of the largest principal angle between the spans. For two single shapes it is their MAC."""
    first, second = (np.linalg.qr(each.T)[0] for each in (left, right))
    return float(np.linalg.svd(first.conj().T @ second, compute_uv=False)[-1] ** 2)


def agreement(left: ModeSet, right: ModeSet) -> tuple[bool, float]:
    """Whether subspaces had to be compared, and the MAC of the worst shape or direction."""
    if len(left.shapes) != len(right.shapes) or too_close(left) or too_close(right):
        return True, subspace_mac(left.shapes, right.shapes)
    return False, float(mac(left.shapes, right.shapes).max(1).min())


def svd_modes(coefficients: Complex[np.ndarray, "bin channel"], duration_s: float, modes: ModeSet) -> ModeSet:
    """The modes with the CSD's singular vectors for shapes: the first at each peak, or as many over a close group."""

    def leading(chosen: slice) -> Complex[np.ndarray, "mode channel"]:
        centre = modes.frequency[chosen] * duration_s
        reach = np.maximum(modes.damping_ratio[chosen] * centre, 2)
        near = coefficients[max(round((centre - reach).min()), 1) : round((centre + reach).max()) + 1]
        return np.linalg.svd(near)[2][: len(centre)]

    groups = [slice(None)] if too_close(modes) else [slice(k, k + 1) for k in range(len(modes.frequency))]
    return modes._replace(shapes=np.concatenate([leading(each) for each in groups]))


def profile(shapes: Inexact[np.ndarray, "mode channel"], heights: Float[np.ndarray, " channel"]) -> np.ndarray:
    """The median size of the motion at each distinct height, whatever its direction, over that at the top."""
    size = np.sqrt(np.abs(shapes) ** 2 @ (heights[:, None] == np.unique(heights)))
    return np.median(size / (size[:, -1:] + 1e-30), axis=0)
