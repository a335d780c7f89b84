"""The array type of records that pass between the host and compiled code."""

from typing import Any, TypeAlias

AnyArray: TypeAlias = Any  # A NumPy array on the host, and a JAX array under `jit`.
