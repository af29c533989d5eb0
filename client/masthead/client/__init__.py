"""Talk to a Masthead daemon: read scenes as a planner, or feed it frames."""

from masthead.client.aio import AsyncClient, AsyncFeeder
from masthead.client.client import Client
from masthead.client.connection import DEFAULT_ADDRESS, DaemonError, DaemonUnavailableError
from masthead.client.feeder import Feeder
from masthead.client.rig_file import load_rig
from masthead.client.scene_age import NotLiveError
from masthead.client.shore import pace_for
from masthead.client.synchronizer import Synchronizer

__all__ = [
    "DEFAULT_ADDRESS", "AsyncClient", "AsyncFeeder", "Client", "DaemonError", "DaemonUnavailableError", "Feeder",
    "NotLiveError", "Synchronizer", "load_rig", "pace_for",
]  # fmt: skip
