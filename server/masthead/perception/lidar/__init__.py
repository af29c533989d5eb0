"""A LiDAR's scan to objects and clear water."""

from masthead.perception.lidar.stage import LidarStage

__all__ = ["LidarStage"]
