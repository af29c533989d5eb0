"""Node's gRPC reads the same scenes as the Python client.

Its protobuf keeps only the last copy of a message field that comes twice, where Python's merges the copies.
"""

import json
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from google.protobuf import json_format

from masthead.messages import Source
from masthead.messages.codec import decode_scene, encode_frame, encode_rig, encode_scene
from masthead.v1 import perception_pb2, scene_pb2
from tests.support import ROOT, boat_rig, eventually, level_frame, post, running_daemon, scan_boxes

HERE = Path(__file__).parent
XYZ_M = scan_boxes([post(20, 5), post(-8, 14)])
SETTLING_TICKS = range(1, 7)

pytestmark = [
    pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed"),
    pytest.mark.skipif(
        not all((HERE / "node_modules/@grpc" / name).is_dir() for name in ("grpc-js", "proto-loader")),
        reason="Node's gRPC is not installed: run `npm install --no-package-lock --prefix tests/node`",
    ),
]


@pytest.fixture(scope="module")
def daemon():
    with running_daemon("--model", "none", env={**os.environ, "MASTHEAD_SCENE_VALID_S": "60"}) as running:
        yield running


def read_with_node(address, call, requests=()):
    """The scenes that Node read, as the Python client's classes."""
    printed = subprocess.check_output(
        ["node", HERE / "read_scenes.js", ROOT / "proto", address, call],
        input=json.dumps([json_format.MessageToDict(r, preserving_proto_field_name=True) for r in requests]),
        text=True,
        timeout=300,
    )
    scenes = json.loads(printed)
    for scene in scenes:
        assert "status" in scene, f"Node read only {sorted(scene)}"
    return [decode_scene(json_format.ParseDict(scene, scene_pb2.Scene())) for scene in scenes]


def content(scene):
    """All of a scene but what differs between two readers, or between two replays of the same frames."""
    fields = json_format.MessageToDict(encode_scene(scene), preserving_proto_field_name=True)
    return {key: value for key, value in fields.items() if key not in ("age_s", "stage_seconds", "sequence", "epoch")}


def assert_same(from_node, from_python, within_s):
    assert len(from_node.detections) == len(from_node.tracks) == 2 and len(from_node.sensors) == 3
    assert from_node.grid.free.any() and from_node.grid.occupied.any()
    assert content(from_node) == content(from_python)
    assert 0 < from_node.stage_seconds["total"] <= from_node.age_s <= within_s


@pytest.mark.parametrize("call", ["GetScene", "Watch", "Watch-zlib"])
def test_node_reads_whole_scenes(client, call):
    started_s, sent, stop = time.monotonic(), {}, threading.Event()
    with client.feed(boat_rig(), Source.REPLAY) as feeder, ThreadPoolExecutor(1) as pool:

        def send():
            scene = feeder.send(level_frame(len(sent) + 1, XYZ_M)).scene
            sent[scene.sequence] = scene

        def keep_sending():
            while not stop.wait(0.05):
                send()

        for _ in SETTLING_TICKS:
            send()
        feeding = pool.submit(keep_sending)
        try:
            scenes = read_with_node(client.address, call)
        finally:
            stop.set()
        feeding.result()
    assert len({scene.sequence for scene in scenes}) == 3
    for scene in scenes:
        assert scene.epoch == sent[scene.sequence].epoch
        assert_same(scene, sent[scene.sequence], time.monotonic() - started_s)


def test_node_feeds_and_reads_whole_replies(client):
    started_s, frames = time.monotonic(), [level_frame(tick, XYZ_M) for tick in SETTLING_TICKS]
    start = perception_pb2.FeedStart(rig=encode_rig(boat_rig()), source=scene_pb2.SOURCE_REPLAY)
    requests = [perception_pb2.FeedRequest(start=start)]
    for frame in frames:
        requests.append(perception_pb2.FeedRequest())
        encode_frame(frame, requests[-1].frame)
    scenes = read_with_node(client.address, "Feed", requests)
    eventually(lambda: not client.status().feeder_connected)
    with client.feed(boat_rig(), Source.REPLAY) as feeder:
        expected = [feeder.send(frame).scene for frame in frames]
    assert [scene.stamp_ns for scene in scenes] == [frame.stamp_ns for frame in frames]
    assert_same(scenes[-1], expected[-1], time.monotonic() - started_s)
