"""Evidence that a thing moves, from each LiDAR's last few seconds of scans."""

from masthead.perception.motion.changes import DECK_M, OVERHEAD_M, Changes
from masthead.perception.motion.history import Columns, ScanHistory, may_be_fading
from masthead.perception.motion.recent import RecentScans

__all__ = ["DECK_M", "OVERHEAD_M", "Changes", "Columns", "RecentScans", "ScanHistory", "may_be_fading"]
