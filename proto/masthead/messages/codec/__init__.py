"""The one translation between `masthead.messages` and `masthead.v1`."""

from masthead.messages.codec.frame import decode_frame, encode_frame
from masthead.messages.codec.replies import decode_reply, decode_status, encode_reply, encode_status
from masthead.messages.codec.rig import decode_rig, encode_rig
from masthead.messages.codec.scene import decode_scene, encode_scene, scene_to_json, select_layers
from masthead.messages.codec.superseding import inherit

__all__ = [
    "decode_frame", "decode_reply", "decode_rig", "decode_scene", "decode_status", "encode_frame",
    "encode_reply", "encode_rig", "encode_scene", "encode_status", "inherit", "scene_to_json", "select_layers",
]  # fmt: skip
