"""Time-domain simulators with known truth.

Those here need only NumPy and SciPy. The riser, in `vivjax.simulate.riser`, loads JAX, so it is imported by name.
"""

from vivjax.simulate.api import simulate_tower
from vivjax.simulate.files import write_simulations
from vivjax.simulate.simulation import Simulation
from vivjax.simulate.structure import StructureSpec, draw_structure
from vivjax.simulate.tower import TowerSpec, draw_tower

__all__ = [
    "Simulation",
    "StructureSpec",
    "TowerSpec",
    "draw_structure",
    "draw_tower",
    "simulate_tower",
    "write_simulations",
]
