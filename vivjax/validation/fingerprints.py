"""Tell a copy of a record, even if it was renamed, rescaled, resampled or given noise."""

import numpy as np
from jaxtyping import Float

BLOCKS, SAME = 64, 0.98  # Parts of a record, and the correlation from which two fingerprints are of one source.


def fingerprint(samples: Float[np.ndarray, "time channel"]) -> Float[np.ndarray, " block"]:
    """How the log of the energy changes from one part of the record to the next, as a unit vector."""
    change = np.diff(np.log([block.var(0).sum() + 1e-300 for block in np.array_split(samples, BLOCKS)]))
    change -= change.mean()
    return change / (np.linalg.norm(change) or 1)
