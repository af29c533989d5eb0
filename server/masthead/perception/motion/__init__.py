"""Evidence that a thing moves, from each LiDAR's last few seconds of scans."""

from masthead.perception.motion.history import Columns, ScanHistory
from masthead.perception.motion.recent import RecentScans

__all__ = ["Columns", "RecentScans", "ScanHistory"]
