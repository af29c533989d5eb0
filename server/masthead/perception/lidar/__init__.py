"""A LiDAR's scan to objects and clear water."""

from masthead.perception.lidar.stage import LidarStage, PreparedScan

__all__ = ["LidarStage", "PreparedScan"]
