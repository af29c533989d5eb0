"""The model of the world: a map of what stands still, the water that is watched, and the grid made from them."""

from masthead.perception.world.grid import GridMaker, GridOutput
from masthead.perception.world.model import MapInput, UpdatedMap, WorldMap, relearning_s

__all__ = ["GridMaker", "GridOutput", "MapInput", "UpdatedMap", "WorldMap", "relearning_s"]
