"""Array conventions that the simulators and the identification share."""

from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Inexact

AnyArray: TypeAlias = Any  # For records that cross `jit`: a NumPy array on the host, and a JAX array inside.


def unit_shapes(shapes: Inexact[np.ndarray, "mode channel"]) -> Inexact[np.ndarray, "mode channel"]:
    """Scale each shape to unit length, with its largest entry real and positive."""
    largest = np.take_along_axis(shapes, np.abs(shapes).argmax(axis=1)[:, None], axis=1)
    turned = shapes / largest
    return turned / np.linalg.norm(turned, axis=1, keepdims=True)
