"""The model of the world: a map of what stands still, the water that is watched, and the grid made from them."""

from masthead.perception.world.model import WorldInput, WorldModel, WorldOutput, relearning_s

__all__ = ["WorldInput", "WorldModel", "WorldOutput", "relearning_s"]
