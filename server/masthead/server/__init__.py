"""The daemon: ingest, publishing and the runtime round one perception pipeline."""

from masthead.server.config import DaemonConfig
from masthead.server.daemon import Daemon

__all__ = ["Daemon", "DaemonConfig"]
