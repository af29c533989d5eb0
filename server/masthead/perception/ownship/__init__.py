"""The boat's own attitude, heading and position, at any sample's time."""

from masthead.perception.ownship.motion import Motion, Odometry, WorldChange
from masthead.perception.ownship.navigator import Navigator
from masthead.perception.ownship.world_frame import WorldFrame

__all__ = ["Motion", "Navigator", "Odometry", "WorldChange", "WorldFrame"]
