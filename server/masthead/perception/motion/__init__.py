"""Evidence that a thing moves, from each LiDAR's and radar's last few seconds of scans."""

from masthead.perception.motion.changes import DECK_M, OVERHEAD_M, Changes
from masthead.perception.motion.history import WIDE_M, Columns, ScanHistory, may_be_fading
from masthead.perception.motion.radar_history import Pool
from masthead.perception.motion.recent import RecentScans

__all__ = [
    "DECK_M",
    "OVERHEAD_M",
    "WIDE_M",
    "Changes",
    "Columns",
    "Pool",
    "RecentScans",
    "ScanHistory",
    "may_be_fading",
]
