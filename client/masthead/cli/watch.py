"""`masthead watch`: prints a daemon's scenes as a table or as JSON."""

from pathlib import Path

from rich.live import Live

from masthead.cli.terminal import out
from masthead.cli.watcher import watcher_client
from masthead.client.shore import pace_for
from masthead.messages import InputError, Layer
from masthead.messages.codec import scene_to_json
from masthead.messages.errors import suggest
from masthead.viewer.table import scene_table

_TABLE_RATE_HZ = 5.0


def run(
    server: str,
    certs: Path | None,
    once: bool,
    json: bool,
    layers: str | None,
    rate_hz: float | None,
    kbps: float | None,
) -> None:
    """Prints scenes as they arrive.

    The table shows an expired scene and marks it. Programs read the JSON, so there an expired scene is replaced by a
    blind one. Over a slow link or at a low rate it is normal for scenes to expire, so they are then kept, with their
    age.
    """
    wanted = _layers(layers) if json else [Layer.DETECTIONS, Layer.TRACKS]
    allow_expired = not json or kbps is not None or rate_hz is not None
    with watcher_client(server, certs, allow_expired=allow_expired) as client:
        scenes = client.watch(wanted, compress=True, **pace_for(kbps, rate_hz, 0.0 if json else _TABLE_RATE_HZ))
        if json:
            for scene in [next(scenes)] if once else scenes:
                print(scene_to_json(scene), flush=True)
        elif once:
            out.print(scene_table(next(scenes)))
        else:
            with Live(console=out, auto_refresh=False) as live:
                for scene in scenes:
                    if out.is_terminal:
                        live.update(scene_table(scene), refresh=True)
                    else:
                        out.print(scene_table(scene), "")


def _layers(names: str | None) -> list[Layer]:
    known = {layer.name.lower(): layer for layer in Layer}
    wanted = (names or "").lower().replace(",", " ").split()
    for name in wanted:
        if name not in known:
            raise InputError("--layers", f"there is no layer {name[:40]!r}; {suggest(name, known)}")
    return [known[name] for name in wanted]
