"""Runs every kernel once, with the types that real frames bring, before the daemon says that it is ready."""

import io
import logging
import pickle
import sys
import time
from pathlib import Path

import numpy as np
from numba.core.dispatcher import Dispatcher
from PIL import Image

from masthead.messages import (
    CameraImage,
    ContactScan,
    Frame,
    ImuSample,
    LatLon,
    LidarScan,
    MastheadError,
    NavigationFix,
    RadarScan,
    Rig,
    Source,
)
from masthead.messages.codec import encode_frame
from masthead.server.processor import Processor
from masthead.server.stopwatch import Stopwatch
from masthead.server.toolkit import Toolkit
from masthead.v1 import frame_pb2

_log = logging.getLogger(__name__)
_RIG = {
    "sensors": {
        "camera": {"kind": "camera", "position_m": [0, 0, 2], "fov_deg": 90},
        "lidar": {"kind": "lidar", "position_m": [0, 0, 2]},
        "declared": {"kind": "lidar", "position_m": [0, 0, 2], "resolution_deg": [1, 1]},
        "radar": {"kind": "radar", "position_m": [0, 0, 1]},
        "imu": {"kind": "imu"},
        "gnss": {"kind": "navigation"},
        "contacts": {"kind": "contacts"},
    },
    "hull": [{"min_m": [-1, -1, 0], "max_m": [1, 1, 1]}],
    "air_draught_m": 2.5,
}


def warm_up(toolkit: Toolkit) -> None:
    """Raises MastheadError."""
    drop_damaged_caches()
    rng = np.random.default_rng(0)
    water_m = rng.uniform([-20, -20, -2.02], [20, 20, -1.98], (3000, 3))
    wall_m = rng.uniform([10, -3, -2], [10.02, 3, 2], (3000, 3))
    cloud_m = np.vstack([water_m, wall_m, wall_m * [-1, 1, 1]]).astype(np.float32)
    jpeg = io.BytesIO()
    Image.linear_gradient("L").save(jpeg, "JPEG")

    processor = Processor(Rig.from_dict(_RIG), Source.SIMULATION, toolkit)
    for step in range(6):
        stamp_ns = step * 100_000_000
        cloud_m = cloud_m if step < 5 else cloud_m[:3000]  # so that a confirmed track is missed
        samples = [
            CameraImage("camera", stamp_ns, jpeg.getvalue()),
            LidarScan("lidar", stamp_ns, cloud_m, time_offset_s=np.zeros(len(cloud_m), np.float32)),
            LidarScan("declared", stamp_ns, cloud_m),
            RadarScan("radar", stamp_ns, cloud_m[::100], *np.zeros((2, len(cloud_m) // 100), np.float32)),
            ImuSample("imu", stamp_ns, np.array([0.0, 0.0, 0.0, 1.0])),
            NavigationFix("gnss", stamp_ns, LatLon(60.0, 10.0), heading_rad=0.0),
            ContactScan("contacts", stamp_ns, np.array([[50, 0]], np.float32)),
        ]
        message = frame_pb2.Frame()
        encode_frame(Frame.of(stamp_ns, samples), message)
        if stages := processor.process(message, time.monotonic(), Stopwatch()).failed_stages:
            raise MastheadError(f"the {stages[0]} stage fails on a made-up frame; the log above says why")


def drop_damaged_caches() -> None:
    """A power cut can leave one of Numba's files empty or cut short, and Numba would then fail on it for ever."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("masthead.")]
    kernels = (value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher))
    for folder in filter(None, {kernel.stats.cache_path for kernel in kernels}):
        for path in Path(folder).glob("*.nb[ic]"):
            if not path.read_bytes().endswith(pickle.STOP):
                _log.warning("The compiled kernel %s is damaged, so it is compiled again", path.name)
                path.unlink()
