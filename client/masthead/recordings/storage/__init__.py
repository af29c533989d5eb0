"""One interface to ROS 1 bags, ROS 2 bags and MCAP files, complete or truncated.

rosbags, mcap and sqlite3 parse the indexes, records and messages. This package itself steps from record to record,
because the libraries' readers cannot:

- read a file that a power loss cut short, or the rest of a file after a damaged chunk;
- limit the size of a chunk that they decompress;
- read a split recording that has lost a part or its metadata.yaml.

Each format's module gives its further reasons.
"""

from masthead.recordings.storage.bag import Bag
from masthead.recordings.storage.parts import is_bag_file, split_recordings

__all__ = ["Bag", "is_bag_file", "split_recordings"]
