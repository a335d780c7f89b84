"""Libraries that only some users need."""

from importlib import import_module
from types import ModuleType

from vivjax.errors import InputError


def from_extra(module: str, extra: str = "openfast") -> ModuleType:
    """Import a module that an extra brings."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the package {module.partition('.')[0]}, which is not installed. "
            f'In the vivjax folder, run: pip install ".[{extra}]"'
        ) from error
