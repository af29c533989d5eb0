"""Hands a daemon's scenes to one link."""

import time
from contextlib import suppress

from masthead.bridges.inlet import Inlet
from masthead.bridges.link import Link
from masthead.client import Client, DaemonError
from masthead.messages import Rig, Scene, Source, Status
from masthead.messages.scene import BLIND_PERIOD_S


class Output:
    """Each output reads the daemon by itself, so a slow one delays no other."""

    def __init__(self, link: Link, client: Client, inlet: Inlet) -> None:
        """`client` must allow a replay. This class refuses one, and carries on when the feed is live again."""
        self._link, self._client, self._inlet = link, client, inlet
        self._rig: Rig | None = None
        self._epoch: int | None = None
        self._refusing = False

    def run(self) -> None:
        while not self._inlet.stopping.is_set():
            try:
                for scene in self._client.watch(self._link.LAYERS):
                    due_s = time.monotonic() + (1 / self._link.MAX_RATE_HZ if self._link.MAX_RATE_HZ else 0.0)
                    self._write(scene)
                    if self._inlet.stopping.wait(due_s - time.monotonic()):
                        return
            except DaemonError as error:
                self._inlet.note_fault(error, of_output=True)
                self._write(Scene())
                self._inlet.stopping.wait(BLIND_PERIOD_S)

    def _write(self, scene: Scene) -> None:
        assert self._link.output is not None
        refuses = scene.source in (Source.REPLAY, Source.SIMULATION) and not self._link.output.allow_replay
        if refuses and not self._refusing:
            fed = scene.source.name.lower()
            self._inlet.warn(f"refusing the scenes of a {fed}, since a real boat may be listening; see --allow-replay")
        self._refusing = refuses
        if scene.status is Status.BLIND:
            self._epoch = None  # A daemon that has restarted counts its epochs from the start again.
        elif scene.epoch != self._epoch:
            with suppress(DaemonError):
                self._rig, self._epoch = self._client.status().rig, scene.epoch
        scene = scene.blinded("it is not live") if refuses else self._client.as_of_now(scene)
        try:
            self._link.write(scene, self._rig)
        except Exception as error:  # Each library has errors of its own, and the next scene may go through.
            self._inlet.note_fault(error, of_output=True)
        else:
            self._inlet.counts["scenes"] += 1
            if scene.status is not Status.BLIND:  # A blind one is also written while there is no daemon.
                self._inlet.note_working(of_output=True)
