"""One interface to ROS 1 bags, ROS 2 bags and MCAP files, complete or truncated."""

from masthead.recordings.storage.bag import Bag
from masthead.recordings.storage.parts import is_bag_file, split_recordings

__all__ = ["Bag", "is_bag_file", "split_recordings"]
