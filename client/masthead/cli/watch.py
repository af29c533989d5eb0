"""`masthead watch`."""

from rich.live import Live

from masthead.cli.terminal import out
from masthead.client import Client
from masthead.messages import Layer
from masthead.messages.codec import scene_to_json
from masthead.viewer.table import scene_table

_TABLE_RATE_HZ = 5.0


def run(server: str, once: bool, json: bool) -> None:
    """The table shows an expired scene, marked. JSON is read by programs, so there it is replaced by a blind one."""
    with Client(server, allow_replay=True, allow_expired=not json) as client:
        if json:
            for scene in [client.scene()] if once else client.watch():
                print(scene_to_json(scene), flush=True)
        elif once:
            out.print(scene_table(client.scene()))
        else:
            with Live(console=out, auto_refresh=False) as live:
                for scene in client.watch([Layer.DETECTIONS, Layer.TRACKS], _TABLE_RATE_HZ):
                    if out.is_terminal:
                        live.update(scene_table(scene), refresh=True)
                    else:
                        out.print(scene_table(scene), "")
