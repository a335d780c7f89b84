"""Read a fitted band: modes with their standard deviations, shapes over all channels, and what is left over."""

import numpy as np
import scipy.fft
from jaxtyping import Complex, Float

from vivjax.modal.bands import Guess, Projection
from vivjax.modal.scoring import Fit
from vivjax.modal.spectra import power_of
from vivjax.modal.spectrum import Spectrum

TAPER_REDUNDANCY = 1.03  # The taper correlates neighbouring bins, which raises variances by this factor.
ORDER_REDUNDANCY = 0.8  # A wandering order correlates them too; this is set on simulated towers.
SELECTION = 0.5  # A faint peak was picked, and its directions chosen, for looking sharp.
ARCHED = 0.25  # In log power, from the middle of a band to its ends.
SEGMENTS = 16
TRIAL_DAMPING = np.array([0.004, 0.012, 0.035, 0.08], np.float32)


def gustiness(projection: Projection, fit: Fit) -> float:
    """The mean square over the squared mean of the whitened power through the window, less its sampling scatter.

    It is 1 for a stationary load. A gusty one has fewer independent cycles, by this factor.
    """
    white = _filtered(projection, fit.whitener)
    size = -(-white.shape[1] // SEGMENTS) * SEGMENTS
    power = power_of(scipy.fft.ifft(white, size)).sum(0).reshape(SEGMENTS, -1).sum(1)
    spread = (SEGMENTS * (power @ power) / power.sum() ** 2 - 1) * SEGMENTS / (SEGMENTS - 1)
    return max(float(1 + spread - SEGMENTS / white.size), 1)


def misfit(fit: Fit) -> float:
    """The factor by which a wrong model inflates a likelihood ratio. Up to 1.2, dispersion is sampling scatter."""
    return max(float(fit.dispersion) - 0.2, 1)


def standard_deviations(
    projection: Projection, fit: Fit
) -> tuple[Float[np.ndarray, " mode"], Float[np.ndarray, " mode"]]:
    """Of frequency and damping: the inverse Fisher matrix's, widened for all that correlates the bins or misfits."""
    redundancy = TAPER_REDUNDANCY * max(float(fit.dispersion), gustiness(projection, fit))
    widening = np.sqrt(redundancy * (1 + ORDER_REDUNDANCY * fit.driven) * (1 + SELECTION / (fit.peak + 0.5)))
    # Damping is fitted as its logarithm, so take the standard deviation of the log-normal.
    spread = np.exp(np.minimum(widening * fit.log_damping_std, 1.5) ** 2)
    return widening * fit.frequency_std, fit.modes.damping_ratio * np.sqrt(spread * (spread - 1))


def _filtered(projection: Projection, matrices: Complex[np.ndarray, "row direction cell"]) -> np.ndarray:
    return (np.repeat(matrices, projection.band.bins.astype(int), axis=2) * projection.projected).sum(1)


def modal_coordinates(projection: Projection, fit: Fit) -> Complex[np.ndarray, "mode bin"]:
    """Each mode's own Fourier coefficients, as far as the fit can tell them."""
    return _filtered(projection, fit.filter)


def unsteadiness(coordinate: Complex[np.ndarray, " bin"]) -> float:
    """Variance over squared mean of a component's power through the window: 0 for a tone, near 1 for a mode."""
    power = np.abs(np.fft.ifft(coordinate, max(len(coordinate), 64))) ** 2
    power = power[len(power) // 16 : -len(power) // 16]
    return float(power.var() / (power.mean() ** 2 + 1e-30))


def full_shapes(
    spectrum: Spectrum, projection: Projection, fit: Fit, held: np.ndarray
) -> Complex[np.ndarray, "mode channel"]:
    """Shapes over all channels, for the modes `held`.

    Inside the band's directions they are the fitted ones. The rest is the regression of the other directions on the
    modal coordinates, as the fit estimates them.
    """
    edges, modal = projection.edges, modal_coordinates(projection, fit)[held].conj()
    inverse = np.linalg.inv(modal @ modal.conj().T + np.eye(len(held)))
    inside = modal @ projection.projected.T @ projection.lift.T
    outside = inverse @ (modal @ spectrum.coefficients[edges[0] : edges[-1]] - inside)
    shapes = fit.modes.shapes[held] @ projection.lift.T + outside
    return _shrink(shapes, projection.background, np.diagonal(inverse).real)


def _shrink(shapes: np.ndarray, background: tuple[np.ndarray, np.ndarray], noise: np.ndarray) -> np.ndarray:
    """Wiener's filter on shapes whose real and imaginary parts each have the error covariance `noise` * `background`.

    The prior treats all channels alike. A weak mode's shape thus loses what it picked up along the directions where
    the background is loud, and any imaginary part that noise explains. A strong mode's is left as it is.
    """
    shapes = shapes * np.exp(-0.5j * np.angle((shapes**2).sum(1, keepdims=True)))
    values, vectors = background
    error, rotated = noise[:, None] * values, shapes @ vectors
    parts = []
    for part, doubt in (rotated.real, 0), (rotated.imag, 1.5):
        weight = 1 / (error + np.vecdot(part, part)[:, None] / len(values)) ** 2
        signal = np.maximum(np.vecdot(weight, part**2 - doubt * error) / weight.sum(1), 0)[:, None]
        parts.append(part * signal / (signal + error))
    return (parts[0] + 1j * parts[1]) @ vectors.T


def strongest_residual(projection: Projection, fit: Fit) -> tuple[float, Guess]:
    """The resonance that the residual most looks like, and about how much log likelihood it would add."""
    count, frequency = projection.band.bins, projection.band.frequency
    centre, size = frequency[2 : np.count_nonzero(count) - 2 : 2], len(fit.residual)
    width = TRIAL_DAMPING[:, None, None] * centre[:, None] + 0.5
    trial = (1 / (1 + ((frequency - centre[:, None]) / width) ** 2)).reshape(-1, len(frequency))
    total = trial @ count
    bins = total**2 / (trial**2 @ count)
    excess = ((fit.residual + fit.residual.swapaxes(0, 1)) * count).reshape(size**2, -1) @ trial.T / (2 * total)
    excess = excess.reshape(size, size, -1)
    top = np.maximum(np.cbrt(np.einsum("ijt,jkt,kit->t", excess, excess, excess)), 0)
    best = int((bins * (top - np.log1p(top))).argmax())
    damping, place = float(TRIAL_DAMPING[best // len(centre)]), 2 + 2 * (best % len(centre))
    values, vectors = np.linalg.eigh(excess[:, :, best].astype(float))
    height = max(values[-1], 0.0)
    shape = projection.lift @ np.linalg.solve(fit.whitener[:, :, place], vectors[:, -1]).real
    return bins[best] * (height - np.log1p(height)), Guess(float(frequency[place]), damping, shape, 2 * height, 0.0)


def hidden_in_background(projection: Projection, fit: Fit, cluster: list[Guess]) -> Guess | None:
    """A broad partner for a lone mode whose background has had to arch: it leaves no residual to find it by."""
    if len(cluster) > 1 or projection.lift.shape[1] < 2 or fit.parameters.spectral.background_trend[2] > -ARCHED:
        return None
    (mode,) = cluster
    across = projection.lift - np.outer(mode.shape, mode.shape @ projection.lift) / (mode.shape @ mode.shape)
    return Guess(mode.frequency, 0.07, np.linalg.svd(across, full_matrices=False)[0][:, 0], 3.0, 0.0)
