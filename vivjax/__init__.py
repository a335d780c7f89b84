"""Modal identification of vibrating structures, in JAX.

There is one function here for each command. They load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vivjax.errors import InputError

if TYPE_CHECKING:
    from vivjax.jobs.identify import identify
    from vivjax.jobs.openfast import simulate_openfast
    from vivjax.jobs.simulate import simulate_tower
    from vivjax.jobs.train import train
    from vivjax.records import Record, Site, load_site, open_record

__all__ = [
    "InputError",
    "Record",
    "Site",
    "identify",
    "load_site",
    "open_record",
    "simulate_openfast",
    "simulate_tower",
    "train",
]

_HOMES = {
    "identify": "jobs.identify",
    "simulate_openfast": "jobs.openfast",
    "simulate_tower": "jobs.simulate",
    "train": "jobs.train",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'vivjax' has no attribute {name!r}")
    return getattr(import_module(f"vivjax.{_HOMES.get(name, 'records')}"), name)


def __dir__() -> list[str]:
    return __all__
