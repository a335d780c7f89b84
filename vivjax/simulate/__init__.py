"""Time-domain simulators with known truth, in NumPy and SciPy."""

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
