"""Keep traced programs on disk. JAX's own cache saves compiling them, but each process would still trace them anew."""

import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import flax
import jax
import numpy as np

from vivjax.errors import InputError
from vivjax.files import write_atomically
from vivjax.modal.batching import on_cpu

FOLDER_VARIABLE = "VIVJAX_PROGRAM_CACHE_DIR"  # The command sets it. Unset or empty, nothing is kept.
_CHECKSUM = 32
_LOADING = threading.Lock()  # Or threads that start together would each trace the same program.
# Read as the modules are imported, so that a later upgrade cannot file old code under a new key.
_SOURCE = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("modal/*.py"))))).hexdigest()


def kept_jit(static: int = 0, returns: Sequence[type] = ()) -> Callable[[Callable], Callable]:
    """`jax.jit` for a function of `vivjax.modal`, to be called outside traced code.

    The first `static` arguments are hashable, with a `repr` that says all about them. `returns` lists the named tuples
    in the result.
    """

    def decorate(function: Callable) -> Callable:
        plain = jax.jit(function, static_argnums=range(static))

        @wraps(function)
        def call(*arguments: Any) -> Any:
            folder = os.environ.get(FOLDER_VARIABLE)
            if not folder or not on_cpu():
                return plain(*arguments)
            leaves, structure = jax.tree.flatten(arguments[static:])
            kinds = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
            with _LOADING:
                program = _program(folder, function, arguments[:static], structure, kinds, tuple(returns))
            return program(*leaves)

        return call

    return decorate


@cache
def _program(folder: str, function: Callable, fixed: tuple, structure: Any, kinds: tuple, returns: tuple) -> Callable:
    for each in returns:
        _register(each)
    versions = jax.__version__, flax.__version__, np.__version__, jax.config.jax_enable_x64  # type: ignore[attr-defined]
    key = repr((_SOURCE, versions, function.__qualname__, fixed, structure, kinds))
    path = Path(folder) / f"{function.__name__.strip('_')}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    content = _read(path)
    if content is None:
        flat = jax.jit(partial(_on_leaves, partial(function, *fixed), structure))
        content = bytes(jax.export.export(flat)(*(jax.ShapeDtypeStruct(*kind) for kind in kinds)).serialize())
        with suppress(InputError):  # A cache that cannot be written costs only time.
            write_atomically(path, hashlib.sha256(content).digest() + content)
    return jax.jit(jax.export.deserialize(bytearray(content)).call)


def _on_leaves(function: Callable, structure: Any, *leaves: Any) -> Any:
    return function(*structure.unflatten(leaves))


def _read(path: Path) -> bytes | None:
    """None for a file that is missing or damaged."""
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_CHECKSUM:]).digest() == stored[:_CHECKSUM]:
            return stored[_CHECKSUM:]
    return None


@cache
def _register(kind: type) -> None:
    jax.export.register_namedtuple_serialization(kind, serialized_name=f"vivjax.{kind.__name__}")
