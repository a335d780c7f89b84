"""The modal decoder: from modes, their forcing and a background to a cross-spectral density.

    G(f) = sum_j w_j(f) T_j(f) T_j(f)^H + sum_i b_i(f) B_i,      T_j(f) = Phi H(f) L_j + R_j

Each load j (wind, a rotor order) has a spectrum w_j and reaches the modes through L_j, so that the CSD of the
modal forces is S(f) = sum_j w_j(f) L_j L_j^H. R_j is the path of the same load through modes outside the band.
With one white load, a diagonal L and no R, this is the rank-one sum of A_k |h_k|^2 phi_k phi_k^H.

A Hermitian matrix is stored as one real matrix (`pack`). The background and uncorrelated modes are real spectra times
constant matrices (`Terms`), so decoding them is a single real matrix product.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from vivjax.arrays import AnyArray

HIGHEST = "highest"  # Accelerators multiply in reduced precision by default, which a likelihood cannot bear.


class Modes(NamedTuple):
    """Frequencies may be in any unit, as long as the decoder's are in the same one."""

    frequency: Float[AnyArray, " mode"]
    damping_ratio: Float[AnyArray, " mode"]
    shapes: Complex[AnyArray, "mode channel"]


class Loads(NamedTuple):
    """w_j, L_j and R_j. A load is made of several independent sources that share a spectrum."""

    spectra: Float[Array, "load freq"]
    to_modes: Complex[Array, "load mode source"]
    direct: Float[Array, "load channel source"]


class Terms(NamedTuple):
    """The CSD sum_t spectra[t] matrices[t], with packed matrices."""

    spectra: Float[Array, "term freq"]
    matrices: Float[Array, "term channel channel"]


def pack(hermitian: Complex[Array, "..."]) -> Float[Array, "..."]:
    """Add the symmetric real part to the antisymmetric imaginary part. This keeps tr(A B) as a dot product."""
    return hermitian.real + hermitian.imag


def unpack(packed: Float[AnyArray, "channel channel *freq"]) -> Complex[AnyArray, "channel channel *freq"]:
    """Undo `pack`."""
    return ((1 + 1j) * packed + (1 - 1j) * packed.swapaxes(0, 1)) / 2


def transfer(frequency: Float[Array, " freq"], modes: Modes) -> Complex[Array, "mode freq"]:
    """h = 2 zeta / (1 - r^2 + 2 i zeta r) with r = f / f_n: the receptance, scaled to magnitude 1 at resonance."""
    ratio = frequency / modes.frequency[:, None]
    width = 2 * modes.damping_ratio[:, None]
    real, imaginary = (1 - ratio) * (1 + ratio), width * ratio
    scale = width / (real**2 + imaginary**2)
    return real * scale - 1j * (imaginary * scale)


def with_leakage(modes: Modes) -> Modes:
    """The modes as a finite window shows them, for frequencies in bins.

    The lag window 1 - |t| / T of a periodogram acts, to first order, as an extra decay rate of 1 / T.
    """
    return modes._replace(damping_ratio=modes.damping_ratio + 1 / (2 * jnp.pi * modes.frequency))


def uncorrelated_terms(frequency: Float[Array, " freq"], modes: Modes, peak_psd: Float[Array, " mode"]) -> Terms:
    """Modes under independent white forces: one rank-one term each, of height `peak_psd` for a unit shape."""
    gain = transfer(frequency, modes)
    outer = modes.shapes[:, :, None] * modes.shapes.conj()[:, None, :]
    return Terms(peak_psd[:, None] * (gain.real**2 + gain.imag**2), pack(outer))


def responses(
    frequency: Float[Array, " freq"], modes: Modes, loads: Loads
) -> Complex[Array, "load source channel freq"]:
    """The columns of each T_j."""
    paths = loads.to_modes[..., None] * modes.shapes[:, None, :]
    modal = (paths[..., None] * transfer(frequency, modes)[:, None, None, :]).sum(1)
    return modal + loads.direct.swapaxes(1, 2)[..., None]


def outer(
    left: Complex[AnyArray, "*batch channel freq"], right: Complex[AnyArray, "*batch channel freq"]
) -> Float[AnyArray, "*batch channel channel freq"]:
    """`pack` of u v^H at each frequency."""
    return pack(left[..., :, None, :] * right[..., None, :, :].conj())


def correlated_csd(
    columns: Complex[Array, "load source channel freq"], spectra: Float[Array, "load freq"]
) -> Float[Array, "channel channel freq"]:
    """The packed CSD of the `responses` to loads of these spectra, with all cross terms between modes."""
    return (outer(columns, columns).sum(1) * spectra[:, None, None]).sum(0)


def decode_csd(*parts: Terms) -> Float[Array, "channel channel freq"]:
    """The packed CSD of all parts together: modes, background, and whatever else is written as `Terms`."""
    spectra = jnp.concatenate([part.spectra for part in parts])
    matrices = jnp.concatenate([part.matrices for part in parts])
    return jnp.einsum("tij,tf->ijf", matrices, spectra, precision=HIGHEST)
