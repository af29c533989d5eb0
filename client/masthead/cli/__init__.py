"""The `masthead` command. Each command imports what it needs late, so the base install can run `watch`."""

import sys

from masthead.cli.app import app
from masthead.cli.terminal import complain
from masthead.messages import MastheadError

_SERVER_EXTRA = {
    "PIL", "cv2", "filterpy", "grpc_health", "grpc_reflection", "matplotlib", "mcap", "numba", "prometheus_client",
    "pymap3d", "pypcd4", "rosbags", "scipy", "sklearn",
}  # fmt: skip


def main() -> None:
    try:
        app()
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _SERVER_EXTRA:
            raise
        complain(f"this command needs the `server` extra ({error.name} is missing): install masthead[server]")
        sys.exit(1)
    except (MastheadError, OSError) as error:
        complain(str(error))
        sys.exit(1)
