"""The files of a run folder: config.json, versions.json, metrics.csv and weights.npz."""

import csv
import importlib.metadata
import io
import json
import os
import platform
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from vivjax.errors import InputError
from vivjax.files import claim_folder, head_of, read_manifest, write_atomically

CONFIG_FILE, VERSIONS_FILE, METRICS_FILE, WEIGHTS_FILE = "config.json", "versions.json", "metrics.csv", "weights.npz"
RUN_FILES = (CONFIG_FILE, VERSIONS_FILE, METRICS_FILE, WEIGHTS_FILE, "scores.csv", "report.html", "checkpoints")
FORMAT_VERSION = 1  # Of a weights file, which may travel alone. The folder's own is in its manifest.
LIBRARIES = ("vivjax", "jax", "jaxlib", "flax", "jraph", "optax", "orbax-checkpoint", "numpy", "scipy")


def start_run(folder: str | Path, config: Mapping[str, Any], command: str = "train") -> Path:
    """Make a run folder, or re-enter one that was made with the same config. No other file in it is replaced."""
    folder = Path(folder)
    is_run = '"vivjax":' in head_of(folder / VERSIONS_FILE, 1000)
    claim_folder(folder, command, RUN_FILES, recognise=lambda _: is_run)
    record_config(folder / CONFIG_FILE, config)
    if not (folder / VERSIONS_FILE).exists():
        write_atomically(folder / VERSIONS_FILE, _to_json(library_versions()).encode())
    return folder


def record_config(path: Path, config: Mapping[str, Any]) -> None:
    """Store the config as JSON. If one is there already it must be the same, so that two runs never mix."""
    text = _to_json(config)
    if not os.path.exists(path):
        write_atomically(path, text.encode())
        return
    try:
        stored = dict(_flatten(json.loads(path.read_bytes())))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read the stored config ({error}). Choose another folder.") from error
    given = dict(_flatten(json.loads(text)))
    changes = [
        f"{name} was {stored.get(name, 'unset')}, now {given.get(name, 'unset')}"
        for name in sorted(stored.keys() | given.keys())
        # The second comparison lets NaN equal itself.
        if stored.get(name, ...) != given.get(name, ...) and repr(stored.get(name, ...)) != repr(given.get(name, ...))
    ]
    if changes:
        listed = "; ".join(changes[:4]) + ("; ..." if len(changes) > 4 else "")
        raise InputError(
            f"{path.parent} holds a run with another config ({listed}). "
            "Choose another folder, or delete this one to start again."
        )


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        try:
            versions[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            versions[name] = "not installed"
    return versions


def save_metrics(path: str | Path, history: Mapping[str, Float[np.ndarray, "seed step"]], seeds: Sequence[int]) -> None:
    """Write a CSV table with a row for each seed and step, and a column for each metric."""
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["seed", "step", *history])
    for seed, *columns in zip(seeds, *history.values(), strict=True):
        table.writerows([seed, step, *row] for step, row in enumerate(zip(*columns, strict=True)))
    write_atomically(Path(path), text.getvalue().encode())


def save_weights(path: str | Path, params: Any, metadata: Mapping[str, Any]) -> None:
    """Write nested dicts, lists and tuples of arrays, and metadata that JSON can hold, as one .npz file."""
    arrays: dict[str, Any] = {}
    header = {"format_version": FORMAT_VERSION, "metadata": metadata, "tree": _pack(params, arrays)}
    content = io.BytesIO()
    np.savez_compressed(content, header=np.frombuffer(_to_json(header).encode(), np.uint8), **arrays)
    write_atomically(Path(path), content.getvalue())


def load_weights(path: str | Path) -> tuple[Any, dict[str, Any]]:
    """Read (params, metadata) from a weights file, or from the one in a run folder. The arrays are NumPy's."""
    if os.path.isdir(path):
        read_manifest(path)
        path = Path(path) / WEIGHTS_FILE
    path = Path(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path}: cannot read weights ({error.strerror}). Give a weights file or the folder of a finished run."
        ) from error
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format_version"] <= FORMAT_VERSION:
                return _unpack(header["tree"], archive), dict(header["metadata"])
    # zipfile reports a damaged flag or method field as a RuntimeError.
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged or is not a vivjax weights file ({error}). Copy it again, or train again."
        ) from error
    raise InputError(
        f"{path} has weights format {header['format_version']}, and this vivjax reads up to {FORMAT_VERSION}. "
        "Upgrade vivjax."
    )


def _pack(node: Any, arrays: dict[str, Any]) -> Any:
    """Move the leaves into `arrays`, and return the tree with their names in their places."""
    if isinstance(node, Mapping) and all(isinstance(key, str) for key in node):
        return {"dict": {key: _pack(child, arrays) for key, child in node.items()}}
    if type(node) in (list, tuple):
        return {type(node).__name__: [_pack(child, arrays) for child in node]}
    if isinstance(node, tuple) or np.asarray(node).dtype.kind not in "biufc":
        raise TypeError(f"Weights must be NumPy numbers in lists, tuples or dicts with string keys, not {node!r}.")
    name = f"array_{len(arrays)}"
    arrays[name] = np.asarray(node)
    return name


def _unpack(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(node, str):
        return arrays[node]
    if "dict" in node:
        return {key: _unpack(child, arrays) for key, child in node["dict"].items()}
    if "list" in node:
        return [_unpack(child, arrays) for child in node["list"]]
    return tuple(_unpack(child, arrays) for child in node["tuple"])


def _flatten(node: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _flatten(child, f"{name}.{key}" if name else key)
    else:
        yield name, node


def _to_json(value: Any) -> str:
    return json.dumps(value, indent=2, default=_plain) + "\n"


def _plain(value: Any) -> Any:
    """What JSON should hold for a path, an array or a ConfigDict."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    for method in ("tolist", "to_dict"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"Cannot store {value!r} as JSON.")
