"""Keeps a scene's age true on the client's side, and withholds a scene that must not be steered by."""

import zlib
from dataclasses import dataclass, replace

from masthead.messages import MastheadError, Scene, Source, Status
from masthead.messages.clock import steady_s
from masthead.messages.codec import decode_scene
from masthead.v1 import perception_pb2 as pb


class NotLiveError(MastheadError):
    """The daemon is being fed a replay or a simulation, and this client did not allow that."""


def age_scene(scene: Scene) -> Scene:
    """The scene with its age as of now."""
    now_s = steady_s()
    waited_s = 0.0 if scene.aged_at_s is None else max(now_s - scene.aged_at_s, 0.0)
    return replace(scene, age_s=scene.age_s + waited_s, aged_at_s=now_s)


@dataclass(frozen=True)
class SceneGuard:
    allow_replay: bool
    allow_expired: bool

    def receive(self, response: pb.WatchResponse | pb.GetSceneResponse, asked_s: float) -> Scene:
        """The response's scene as of now. The whole round trip is counted, so the age is never too low."""
        if packed := getattr(response, "zlib_scene", b""):
            response.scene.MergeFromString(zlib.decompress(packed))
        scene = replace(decode_scene(response.scene), aged_at_s=asked_s + response.held_s)
        if scene.source is not Source.LIVE and not self.allow_replay:
            if scene.status is not Status.BLIND:
                fed = scene.source.name.lower()
                raise NotLiveError(f"the daemon is fed a {fed}, not live sensors; allow_replay=True accepts it")
            scene = scene.blinded("it is not live")
        return self.as_of_now(scene)

    def as_of_now(self, scene: Scene, link_error: str = "") -> Scene:
        """The scene with its age as of now, or a blind one in its place if it has expired."""
        scene = age_scene(scene)
        if scene.expired and not self.allow_expired:
            return scene.blinded("; ".join(filter(None, ["the last scene has expired", link_error])))
        return scene
