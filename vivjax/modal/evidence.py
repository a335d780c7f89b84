"""How much log likelihood a mode must add before it is believed.

Noise alone gives a peak with 2 * evidence near chi-square, with a degree of freedom for each channel's part of the
shape and one for the damping. Multiplied by the number of places searched, its tail is the expected number of such
peaks in a window: the mode's `chance`. The constants were set on simulated white noise of 1 to 64 channels.
"""

import numpy as np
from scipy.special import gammaincc

from vivjax.modal.spectrum import Spectrum

FIRST_CHANCE = 0.005  # A window yields nothing unless one of its modes is this unlikely to be noise.
MOST_CHANCE = 0.1  # Once a window is known to hold a structure, the others may be this likely.
PAIR_GAP = 0.06  # A symmetric structure's modes come in pairs, so a mode's partner is sought within this much.


def chance(spectrum: Spectrum, evidence: float, half_width: float, bins: int, *, partner: bool = False, modes: int = 1) -> float:
    """The expected number of noise peaks with this `evidence`, for a resonance fitted on `bins` bins.

    With `modes` 2 the evidence is that of a close pair together. Peaks a few bins wide get less of the allowance:
    noise makes many of them, and a weak one says little.
    """
    channels = spectrum.coefficients.shape[1]
    nearby, anywhere = 2 * PAIR_GAP, np.log(spectrum.band_hz[1] / spectrum.band_hz[0]) + 1
    places = 20 * (1 + 6 / half_width) * (nearby if partner else anywhere) * (20 * nearby) ** (modes - 1)
    overfit = 1 + 0.4 * channels / bins  # The background is estimated from the same bins.
    return float(places * gammaincc(modes * (channels + 1) / 2, max(evidence, 0) / overfit))
