"""Runs every kernel once, with the types that real frames bring, before the daemon says that it is ready."""

import io
from collections.abc import Collection

import numpy as np
from PIL import Image

from masthead.engines.bundle import Bundle
from masthead.engines.detector import run_network
from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Bytes, Floats
from masthead.messages import (
    LOOKOUT_KINDS,
    CameraImage,
    Contact,
    ContactScan,
    Frame,
    ImuSample,
    LatLon,
    LidarScan,
    NavigationFix,
    RadarScan,
    Rig,
    SensorKind,
)
from masthead.messages.codec import decode_frame, encode_frame, encode_scene
from masthead.perception.lidar.foot_history import TILT, FootHistory
from masthead.perception.tracking.warmup import warm_up_rare_kernels
from masthead.perception.world.drift import MIN_SAMPLES, OCTAGON, fit_drift
from masthead.server.runtime.toolkit import Toolkit
from masthead.server.session import Session
from masthead.v1 import frame_pb2

_RIG = {
    "sensors": {
        "camera": {"kind": "camera", "position_m": [0, 0, 2], "fov_deg": 90},
        "lidar": {"kind": "lidar", "position_m": [0, 0, 2]},
        "declared": {"kind": "lidar", "position_m": [0, 0, 2], "resolution_deg": [1, 1]},
        "silent": {"kind": "lidar", "position_m": [0, 0, 2], "model": "Mid-360"},
        "radar": {"kind": "radar", "position_m": [0, 0, 1], "fov_deg": 90, "range_m": 50},
        "imu": {"kind": "imu"},
        "gnss": {"kind": "navigation"},
        "contacts": {"kind": "contacts"},
    },
    "hull": [{"min_m": [-1, -1, 0], "max_m": [1, 1, 1]}],
    "air_draught_m": 2.5,
}


class _ReferenceDetector:
    """Answers with the bundle's reference output, so that the cameras' kernels are warmed even while a GPU is down."""

    def __init__(self, bundle: Bundle) -> None:
        self.classes, self._input_px = bundle.manifest.classes, bundle.manifest.input_px
        self._tensors = {name: tensor.copy() for name, tensor in bundle.reference_output.items()}
        # Some kernels run only for a box, and a reference may have none.
        self._tensors["existence"][0, 0] = 1
        self._tensors["boxes"][0, 0] = np.multiply([0.2, 0.4, 0.3, 0.6], self._input_px * 2)

    def detect(self, rgb: Bytes, returns: Floats) -> NetworkOutput:
        return run_network(lambda _: self._tensors, self._input_px, rgb, returns)


def warm_up(toolkit: Toolkit, bundle: Bundle | None, lookouts: Collection[SensorKind] = LOOKOUT_KINDS) -> None:
    """With no `bundle` it leaves out the kernels that only a model needs."""
    rng = np.random.default_rng(0)
    water_m = rng.uniform([-20, -20, -2.02], [20, 20, -1.98], (3000, 3))
    wall_m = rng.uniform([10, -3, -2], [10.02, 3, 2], (3000, 3))
    lone_m = [[0, 5, 0], [0, -30, 0]]  # a drop, and a far thing
    cloud_m = np.vstack([water_m, wall_m, wall_m * [-1, 1, 1], lone_m]).astype(np.float32)
    echoes_m = np.add(wall_m, [20, 20, 0]).astype(np.float32)
    jpeg = io.BytesIO()
    Image.linear_gradient("L").save(jpeg, "JPEG")

    vessel = Contact(np.array([0.0, 80.0]), velocity_mps=np.ones(2), length_m=9.0, width_m=3.0, mmsi=1)
    barge = Contact(np.array([-40.0, 40.0]), length_m=9.0, width_m=3.0)  # With no MMSI, its hull marks the map.
    detector = _ReferenceDetector(bundle) if bundle else None
    session = Session(Rig.from_dict(_RIG), toolkit, detector=detector)
    left_out = session.rig.of_kind(*set(LOOKOUT_KINDS).difference(lookouts))
    for step in range(6):
        stamp_ns = step * 100_000_000
        cloud_m = cloud_m if step < 5 else cloud_m[:3000]  # so that a confirmed track is missed
        samples = [
            CameraImage("camera", stamp_ns, jpeg.getvalue()),
            LidarScan("lidar", stamp_ns, cloud_m, time_offset_s=np.zeros(len(cloud_m), np.float32)),
            LidarScan("declared", stamp_ns, cloud_m),
            LidarScan("silent", stamp_ns, cloud_m[:0]),
            RadarScan("radar", stamp_ns, echoes_m[step::100], *np.zeros((2, len(echoes_m) // 100), np.float32)),
            ImuSample("imu", stamp_ns, np.array([0.0, 0.0, 0.0, 1.0])),
            NavigationFix("gnss", stamp_ns, LatLon(60.0 + 5e-6 * step, 10.0), heading_rad=0.0),
            ContactScan("contacts", stamp_ns, np.array([[50, 0]], np.float32), contacts=(vessel, barge)),
        ]
        message = frame_pb2.Frame()
        encode_frame(Frame.of(stamp_ns, (each for each in samples if each.sensor not in left_out)), message)
        encode_scene(session.step(decode_frame(message).frame).scene)  # Arrays from a message are read-only.

    FootHistory().decides(np.zeros(4), np.zeros(4), TILT)  # This runs only once a LiDAR seems to be mounted wrongly.
    fit_drift(np.zeros((MIN_SAMPLES, OCTAGON.stop)), is_alone=True)  # This runs only once a thing was seen for 2 s.

    warm_up_rare_kernels()
