"""Modal identification, monitoring and vortex-induced vibration, in JAX.

There is one function here for each command. They load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vivjax.errors import InputError

if TYPE_CHECKING:
    from vivjax.jobs.identify import identify
    from vivjax.jobs.inspect import inspect
    from vivjax.jobs.openfast import simulate_openfast
    from vivjax.jobs.riser.forecast import forecast
    from vivjax.jobs.riser.forecaster import load_forecaster
    from vivjax.jobs.riser.generate import generate
    from vivjax.jobs.simulate import simulate_tower
    from vivjax.jobs.simulate_riser import simulate_riser
    from vivjax.jobs.sweep import sweep
    from vivjax.jobs.track import track
    from vivjax.jobs.train import train
    from vivjax.records import Record, Site, load_site, open_record

__all__ = [
    "InputError",
    "Record",
    "Site",
    "forecast",
    "generate",
    "identify",
    "inspect",
    "load_forecaster",
    "load_site",
    "open_record",
    "simulate_openfast",
    "simulate_riser",
    "simulate_tower",
    "sweep",
    "track",
    "train",
]

_HOMES = {
    "forecast": "jobs.riser.forecast",
    "generate": "jobs.riser.generate",
    "identify": "jobs.identify",
    "inspect": "jobs.inspect",
    "load_forecaster": "jobs.riser.forecaster",
    "simulate_openfast": "jobs.openfast",
    "simulate_riser": "jobs.simulate_riser",
    "simulate_tower": "jobs.simulate",
    "sweep": "jobs.sweep",
    "track": "jobs.track",
    "train": "jobs.train",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'vivjax' has no attribute {name!r}")
    return getattr(import_module(f"vivjax.{_HOMES.get(name, 'records')}"), name)


def __dir__() -> list[str]:
    return __all__
