"""The structured Jacobian against automatic differentiation of the whole decoder."""

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from vivjax.modal import band_model
from vivjax.modal.band_jacobian import whitened_jacobian
from vivjax.modal.likelihood import congruence, whitener

CELLS = 12


@pytest.mark.parametrize(("active", "directions", "orders"), [([1, 1], 1, 0), ([1, 0, 1], 3, 2)])
def test_jacobian_equals_automatic_differentiation(active, directions, orders):
    rng, active = np.random.default_rng(orders), np.array(active, np.float32)
    values = (
        np.zeros((directions, directions, CELLS)), np.ones(CELLS), np.linspace(170, 230, CELLS), 200, 40, 4, 3,
        np.eye(directions), -rng.uniform(size=directions), rng.uniform(size=(orders, 4, CELLS)),
    )  # fmt: skip
    band = band_model.Band(*(np.asarray(value, np.float32) for value in values))
    blank, unravel = ravel_pytree(band_model.blank(len(active), directions, orders))

    @jax.jit
    def both(vector):
        decoded = band_model.decode(unravel(vector), band, active)
        matrix = whitener(decoded.csd)[0]
        plain = jax.jacfwd(lambda each: congruence(matrix, band_model.decode(unravel(each), band, active).csd))(vector)
        return whitened_jacobian(unravel(vector), band, active, decoded, matrix), plain

    blocks, plain = both(blank + rng.normal(scale=0.4, size=len(blank)).astype(np.float32))
    # Whitened changes are near 1 in size, and both sides are float32.
    np.testing.assert_allclose(np.concatenate(blocks), np.moveaxis(plain, -1, 0), atol=1e-4)
