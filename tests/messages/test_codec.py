import dataclasses
import json

import numpy as np
import pytest
from google.protobuf.json_format import ParseDict

from masthead import messages as m
from masthead.geometry import Pose, rotation_from_rpy
from masthead.messages import codec
from masthead.sim import Simulator, scenarios
from masthead.v1 import frame_pb2, perception_pb2, scene_pb2


def assert_same(a, b):
    if dataclasses.is_dataclass(a):
        for field in dataclasses.fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, np.ndarray):
        np.testing.assert_allclose(a, b, atol=1e-12)
    else:
        assert a == b


@pytest.mark.parametrize("seed", range(10))
def test_a_frame_survives_the_wire(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 50))

    def floats(*shape):
        return rng.normal(size=shape).astype(np.float32)

    samples = [
        m.CameraImage("a", 1, rng.bytes(9)),
        m.CameraImage("b", 2, rng.integers(256, size=(4, 5, 3), dtype=np.uint8), bgr=bool(seed % 2)),
        m.CameraImage("c", 2, rng.integers(256, size=(4, 5), dtype=np.uint8)),
        m.LidarScan("d", -3, floats(n, 4)[:, :3], floats(n), rng.integers(128, size=n, dtype=np.uint8), floats(n)),
        m.RadarScan("e", 2**62, floats(n, 3), floats(n)),
        m.ImuSample("f", 5, None, rng.normal(size=3), rng.normal(size=3)),
        m.NavigationFix("g", 6, m.LatLon(60, 10), heading_rad=0.0),
        m.NavigationFix("g", 7, local_m=np.zeros(2), velocity_mps=rng.normal(size=2)),
        m.ContactScan("h", 8, floats(n, 2), floats(3)),
    ]
    frame, message = m.Frame.of(9, samples, fresh_start=True), frame_pb2.Frame()
    codec.encode_frame(frame, message)
    decoded, faults, _ = codec.decode_frame(frame_pb2.Frame.FromString(message.SerializeToString()))
    assert not faults
    assert_same(frame, decoded)


def test_a_cloud_with_four_columns_is_refused_before_it_is_sent():
    with pytest.raises(m.InputError, match=r"lidar.xyz_m.*\(3, 4\)"):
        codec.encode_frame(m.Frame.of(0, [m.LidarScan("lidar", 0, np.ones((3, 4)))]), frame_pb2.Frame())


def test_a_rig_survives_the_wire():
    world = dataclasses.replace(scenarios.harbour(), own_shape=scenarios.fleet.own_catamaran())
    rig = Simulator(world, air_draught_m=3.0).rig
    decoded = codec.decode_rig(codec.encode_rig(rig))
    assert decoded == rig
    assert list(decoded.sensors) == list(rig.sensors)


def full_scene():
    outline, point = np.array([[0.0, 1], [2, 3], [4, 0]]), np.array([0.0, 2.5])
    pose = Pose(rotation_from_rpy(0.1, 0.2, 3.0), np.array([5e5, 7e6, 0]))
    return m.Scene(
        stamp_ns=1_700_000_000_123_456_789,
        status=m.Status.DEGRADED,
        own_ship=m.OwnShip(pose, True, True, True, point, m.LatLon(1, 2)),
        sensors=(m.SensorHealth("a", m.SensorKind.RADAR, m.SensorState.LATE, "why", 0.0, 3),),
        detections=(
            m.Detection(
                point,
                0.5,
                ("a",),
                outline,
                m.OrientedBox(point, 2, 1, 0.5),
                "",
                0,
                m.ImageBox(0, 1, 2, 3, "c"),
                0.0,
                1.0,
                0.0,
            ),
            m.Detection(None, 0.3, ("b",), bearing_rad=0.0),
        ),
        tracks=(
            m.Track(
                1,
                m.TrackState.COASTING,
                point,
                point,
                np.eye(4),
                outline,
                3.0,
                ("a",),
                0.5,
                "",
                0.0,
                0.0,
                0.0,
                m.LatLon(0, 0),
                m.ClosestApproach(0, 0, 1, 2),
                True,
            ),
            m.Track(2, m.TrackState.TENTATIVE, point, point, np.eye(4), outline, 3.0, (), 0.0),
        ),
        grid=m.Grid(point, 0.5, np.arange(6, dtype=np.uint8).reshape(2, 3)),
        water_masks=(m.WaterMask("c", b"png"),),
        depth_maps=(m.DepthMap("c", b"cm"),),
        horizons=(m.Horizon("c", outline, True),),
        source=m.Source.REPLAY,
        stage_seconds={"total": 0.5},
    )


@pytest.mark.parametrize("scene", [m.Scene(), full_scene()])
def test_a_scene_survives_the_wire_with_absent_told_from_zero(scene):
    assert_same(scene, codec.decode_scene(scene_pb2.Scene.FromString(codec.encode_scene(scene).SerializeToString())))


@pytest.mark.parametrize("seed", range(10))
def test_detections_and_tracks_are_what_protobuf_would_build(seed):
    rng = np.random.default_rng(seed)

    def maybe(value, absent=None):
        return value if rng.random() < 0.6 else absent

    def number():
        return maybe(rng.normal(), 0.0)

    def some(kind, count, *more):
        return maybe(kind(*(number() for _ in range(count)), *more))

    def points():
        return rng.normal(size=(rng.choice([0, 1, 5, 900]), 2))

    def as_json(value):
        if dataclasses.is_dataclass(value):
            names = {"position_m": "position", "velocity_mps": "velocity", "outline_m": "outline", "center_m": "center"}
            return {names.get(name, name): as_json(each) for name, each in vars(value).items()}
        if isinstance(value, np.ndarray):
            if value.shape == (4, 4):
                return value[~np.isnan(value)].tolist()
            return dict(zip("xy", value.tolist(), strict=True)) if value.ndim == 1 else list(map(as_json, value))
        return list(value) if isinstance(value, tuple) else getattr(value, "value", value)

    detections = [
        m.Detection(
            maybe(rng.normal(size=2)), number(), maybe(("a", "b"), ()), points(),
            maybe(m.OrientedBox(rng.normal(size=2), number(), number(), number())), maybe("bøye", ""), number(),
            some(m.ImageBox, 4, maybe("c", "")), *(maybe(number()) for _ in range(4)), maybe(True, False),
            maybe(2**63, 0), points(), maybe(-(2**62), 0),
        )
        for _ in range(seed)
    ]  # fmt: skip
    tracks = [
        m.Track(
            maybe(2**40, 1), m.TrackState(rng.integers(1, 4)), *rng.normal(size=(2, 2)),
            maybe(rng.normal(size=(4, 4)).T, np.full((4, 4), np.nan)), points(), number(), maybe(("a",), ()), number(),
            maybe("ship", ""), *(maybe(number()) for _ in range(3)), some(m.LatLon, 2), some(m.ClosestApproach, 4),
            maybe(True, False), maybe(maybe(257_000_000, 0)), maybe("Ægir", ""),
            m.Risk(m.RiskLevel(rng.integers(4)), number(), number(), number()), maybe(number()), maybe(number()),
        )
        for _ in range(seed)
    ]  # fmt: skip
    found = codec.encode_scene(m.Scene(detections=tuple(detections), tracks=tuple(tracks)))
    assert list(found.detections) == [ParseDict(as_json(each), scene_pb2.Detection()) for each in detections]
    assert list(found.tracks) == [ParseDict(as_json(each), scene_pb2.Track()) for each in tracks]


def test_json_has_the_fixed_names():
    line = codec.scene_to_json(full_scene())
    scene = json.loads(line)
    ranged, bearing_only = scene["detections"]
    assert "\n" not in line
    assert (scene["stamp_ns"], scene["status"]) == ("1700000000123456789", "STATUS_DEGRADED")
    assert (ranged["position"], ranged["label"], ranged["score"]) == ({"x": 0, "y": 2.5}, "", 0)
    assert ranged["image_box"] == {"x_min": 0, "y_min": 1, "x_max": 2, "y_max": 3, "sensor": "c"}
    assert "position" not in bearing_only
    assert scene["tracks"][0]["state"] == "TRACK_STATE_COASTING"
    assert scene["grid"] == {
        "origin": {"x": 0, "y": 2.5},
        "resolution_m": 0.5,
        "width": 3,
        "height": 2,
        "cells": "AAECAwQF",
    }


@pytest.mark.parametrize(
    ("ours", "theirs", "prefix"),
    [
        (m.Source, scene_pb2.Source, "SOURCE"),
        (m.Status, scene_pb2.Status, "STATUS"),
        (m.SensorState, scene_pb2.SensorState, "SENSOR_STATE"),
        (m.TrackState, scene_pb2.TrackState, "TRACK_STATE"),
        (m.Layer, perception_pb2.Layer, "LAYER"),
        (m.DropReason, perception_pb2.DropReason, "DROP_REASON"),
    ],
)
def test_enums_match_the_proto(ours, theirs, prefix):
    assert {f"{prefix}_UNSPECIFIED": 0} | {f"{prefix}_{item.name}": item.value for item in ours} == dict(theirs.items())
