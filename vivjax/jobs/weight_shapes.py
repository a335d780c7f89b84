"""Check that stored weights fit the network that their file describes, before JAX meets them inside a trace."""

from typing import Any

import jax
import numpy as np

from vivjax.errors import InputError
from vivjax.jobs import cleaners, models
from vivjax.modal import cleaner, estimator
from vivjax.modal.graph import layout_of
from vivjax.modal.spectrum import transform

REMEDY = "Copy it again, or train again."


def check_weights(source: str, params: Any, metadata: dict[str, Any]) -> None:
    """`params` are one seed's."""
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
        raise InputError(f"{source} holds weights that are not finite. {REMEDY}")
    if metadata["kind"] not in (models.ESTIMATOR, cleaners.CLEANER):
        return
    try:
        wanted = _shapes(_fresh(metadata["kind"], metadata["architecture"]))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} describes a network that this vivjax cannot build ({type(error).__name__}: {error}). "
            "Upgrade vivjax if a newer one trained it; otherwise train again."
        ) from error
    stored = _shapes(params)
    for name in wanted | stored:
        if stored.get(name) != wanted.get(name):
            raise InputError(
                f"{source}: its weights do not fit the network that it describes ({name} is "
                f"{stored.get(name, 'missing')}, and should be {wanted.get(name, 'absent')}). {REMEDY}"
            )


def _fresh(kind: str, architecture: dict[str, Any]) -> Any:
    """The shapes of new weights. They do not depend on the window, and nothing is compiled."""
    spectrum, key = (
        transform(np.random.default_rng(0).normal(size=(1024, 2)), 1.0),
        jax.ShapeDtypeStruct((2,), "uint32"),
    )
    if kind == models.ESTIMATOR:
        window = estimator.inputs_of(spectrum, layout_of([0.0, 1.0], ["x", "x"]))
        return jax.eval_shape(estimator.Estimator(models.architecture_of(architecture)).init, key, window)
    cells, speed = spectrum.cells, np.ones(3, np.float32)
    turning = cleaner.Inputs(cleaner.channel_power(spectrum), cells.bins, cells.centre, spectrum.comb, speed)
    return jax.eval_shape(cleaner.HarmonicCleaner(cleaners.architecture_of(architecture)).init, key, turning)


def _shapes(tree: Any) -> dict[str, tuple[int, ...]]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf.shape for path, leaf in leaves}
