"""Send many small problems to the device in batches of one fixed size, so that their number compiles nothing new."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def eigh(matrices: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`jnp.linalg.eigh`, a matrix at a time on a CPU, even under `vmap`.

    JAX splits a batched LAPACK call over its thread pool and blocks on the parts. Two such calls at once leave a
    two-core machine with no free thread, and it hangs.
    """
    if not on_cpu():
        return tuple(jnp.linalg.eigh(matrices))
    one = jax.custom_batching.sequential_vmap(lambda matrix: tuple(jnp.linalg.eigh(matrix)))
    return jnp.vectorize(one, signature="(n,n)->(n),(n,n)")(matrices)


def batched(function: Callable[[Item], Result], items: Item, count: jax.Array) -> Result:
    """Map a function over the first `count` items along the leading axis; the other results mean nothing.

    An accelerator takes all at once. A CPU takes them in turn, which keeps each in its cache, lets each iteration
    stop as early as it can, and spends nothing on the filling.
    """
    if not on_cpu():
        with jax.default_matmul_precision("highest"):  # Or the proposals, and so the fits, would differ from a CPU's.
            return jax.vmap(function)(items)
    function = jax.jit(function)  # Traced once, for the shapes and for the loop.

    def one(index: Any, results: Result) -> Result:
        result = function(jax.tree.map(lambda leaf: leaf[index], items))
        return jax.tree.map(lambda rows, row: rows.at[index].set(row), results, result)

    size = len(jax.tree.leaves(items)[0])
    shapes = function.eval_shape(jax.tree.map(lambda leaf: jnp.asarray(leaf)[0], items))
    return jax.lax.fori_loop(
        0, count, one, jax.tree.map(lambda leaf: jnp.zeros((size, *leaf.shape), leaf.dtype), shapes)
    )


def run_batched(function: Callable[[Item, Any], Result], items: Sequence[Item]) -> list[Result]:
    """Call `function(stacked items, count)` on batches of items of equal shapes, and return NumPy results in order."""
    if not items:
        return []
    structure: Any = jax.tree.structure(items[0])
    flat = [jax.tree.leaves(item) for item in items]
    alike = defaultdict(list)
    for index, leaves in enumerate(flat):
        alike[tuple(leaf.shape for leaf in leaves)].append(index)
    launched = []
    for indices in alike.values():
        size = _batch_size(sum(leaf.nbytes for leaf in flat[indices[0]]))
        for first in range(0, len(indices), size):
            batch = indices[first : first + size]
            rows = [flat[index] for index in batch + batch[:1] * (size - len(batch))]
            stacked = structure.unflatten([np.array(column) for column in zip(*rows, strict=True)])
            launched.append((batch, function(stacked, np.int32(len(batch)))))
    results: list[Any] = [None] * len(items)
    for batch, result in launched:
        leaves, structure = jax.tree.flatten(result)
        for index, row in zip(batch, zip(*map(np.asarray, leaves), strict=True), strict=False):
            results[index] = structure.unflatten(row)
    return results


def _batch_size(item_bytes: int) -> int:
    most, budget = (16, 2**22) if on_cpu() else (256, 2**26)
    return int(np.clip(budget // item_bytes, 1, most))
