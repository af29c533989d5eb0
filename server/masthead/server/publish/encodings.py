"""A published scene, and its encodings for readers. Each is made once for all the readers who want it."""

import zlib
from dataclasses import replace

from masthead.messages.clock import steady_s
from masthead.server.publish.downsampling import LAST_LEVEL, NO_EXTRAS, Encoding, Extras, downsample
from masthead.v1 import perception_pb2 as pb
from masthead.v1 import scene_pb2


class Published:
    def __init__(self, scene: scene_pb2.Scene, captured_s: float, extras: Extras = NO_EXTRAS) -> None:
        self.scene = scene
        self.captured_s = captured_s
        self.published_s = steady_s()
        self._extras = extras
        self._responses: dict[Encoding, pb.WatchResponse] = {}

    def is_encoded(self, encoding: Encoding) -> bool:
        return encoding in self._responses

    def encode(self, encoding: Encoding) -> pb.WatchResponse:
        """The response that readers share, without any one reader's times."""
        if encoding not in self._responses:
            scene = self.scene if encoding == Encoding() else downsample(self.scene, self._extras, encoding)
            response = pb.WatchResponse()
            if encoding.compress:
                response.zlib_scene = zlib.compress(scene.SerializeToString())
            else:
                response.scene.CopyFrom(scene)
            self._responses[encoding] = response
        return self._responses[encoding]

    def fitting(self, encoding: Encoding, most_bytes: float) -> Encoding:
        """The fullest encoding that fits, or else the smallest. The search starts from one that fitted lately."""
        level = max(encoding.level - 1, 1)
        while level < LAST_LEVEL and len(self.encode(replace(encoding, level=level)).zlib_scene) > most_bytes:
            level += 1
        self.encode(encoding := replace(encoding, level=level))
        return encoding

    def response(self, encoding: Encoding, asked_s: float) -> pb.WatchResponse:
        """The response for one reader, as of now. It is shared, so serialize it before the next `await`."""
        response, now_s = self.encode(encoding), steady_s()
        response.scene.age_s, response.held_s = now_s - self.captured_s, now_s - asked_s
        return response
