"""A published scene, serialized once for all the readers who want it alike."""

import time
import zlib
from dataclasses import replace

from google.protobuf.wrappers_pb2 import BytesValue

from masthead.messages import CameraImage
from masthead.server.abridging import LAST_LEVEL, Style, abridge
from masthead.v1 import perception_pb2 as pb
from masthead.v1 import scene_pb2


class Published:
    """Protobuf merges messages that are joined end to end, so a reader's own age is added without encoding again."""

    def __init__(self, scene: scene_pb2.Scene, captured_s: float, images: tuple[CameraImage, ...] = ()) -> None:
        self.scene = scene
        self.captured_s = captured_s
        self.published_s = time.monotonic()
        self.editions: dict[Style, bytes] = {}
        self._images = images

    def edition(self, style: Style) -> bytes:
        """The start of any response: in each, the scene is field 1."""
        if style not in self.editions:
            scene = self.scene if style == Style() else abridge(self.scene, self._images, style)
            body = scene.SerializeToString()
            # A message is framed as bytes are, so a plain scene need not be copied into a response and encoded there.
            framed = pb.WatchResponse(zlib_scene=zlib.compress(body)) if style.compress else BytesValue(value=body)
            self.editions[style] = framed.SerializeToString()
        return self.editions[style]

    def fitting(self, style: Style, most_bytes: float) -> Style:
        """The fullest style that fits, or else the barest. The search starts from `style`, which fitted lately."""
        level = max(style.level - 1, 1)
        while level < LAST_LEVEL and len(self.edition(replace(style, level=level))) > most_bytes:
            level += 1
        self.edition(style := replace(style, level=level))
        return style

    def ending(self, asked_s: float) -> bytes:
        """The rest of the response, as of now."""
        now_s = time.monotonic()
        return pb.WatchResponse(
            scene=scene_pb2.Scene(age_s=now_s - self.captured_s), held_s=now_s - asked_s
        ).SerializeToString()

    def for_feeder(self) -> bytes:
        """The scene of a FeedResponse."""
        age = scene_pb2.Scene(age_s=time.monotonic() - self.captured_s)
        return self.edition(Style()) + pb.FeedResponse(scene=age).SerializeToString()
