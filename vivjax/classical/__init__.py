"""FDD, SSI-COV and SSI-DATA on arrays: references that use neither the network nor the decoder.

docs/classical.md gives the equations and the measured accuracy.
"""

from vivjax.classical.api import METHODS, identify
from vivjax.classical.results import Poles, Result, Settings, Stage
from vivjax.classical.sensitivity import Sweep, sweep
from vivjax.classical.subspace import subspace_poles

__all__ = ["METHODS", "Poles", "Result", "Settings", "Stage", "Sweep", "identify", "subspace_poles", "sweep"]
