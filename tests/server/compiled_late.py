"""Prints the kernels that real frames compile, or load, after the warm-up: first with no model, and then with one."""

import sys
from dataclasses import replace

import numpy as np
from numba.extending import is_jitted

from masthead.messages import Contact, ContactScan, codec
from masthead.recordings import open_recording
from masthead.server import DaemonConfig
from masthead.server.runtime.warmup import warm_up
from masthead.server.session import Session
from masthead.sim import Camera, Gnss, Imu, Lidar, Radar, Simulator, World, fleet, harbours, scenarios
from masthead.v1 import frame_pb2
from tests.support import DATA, LIDAR, boat_rig, level_frame, scan_boxes


def signatures():
    modules = [
        module for name, module in sys.modules.items() if name.startswith(("masthead.perception", "masthead.engines"))
    ]
    kernels = [value for module in modules for value in vars(module).values() if is_jitted(value)]
    return {f"{kernel.__name__}{signature}" for kernel in kernels for signature in kernel.signatures}


def run(rig, frames):
    session = Session(rig, toolkit)
    for frame in frames:
        message = frame_pb2.Frame()
        codec.encode_frame(frame, message)
        session.step(codec.decode_frame(message).frame)


toolkit = DaemonConfig(model=None).open_toolkit()
warm_up(toolkit, None)
warm = signatures()
sized = Contact(np.array([30.0, 0.0]), length_m=20.0, width_m=5.0)
run(boat_rig(plots={"kind": "contacts"}), [level_frame(0, None, ContactScan("plots", 0, contacts=(sized,)))])
late = signatures() - warm

toolkit = DaemonConfig().open_toolkit()
blank = {name: np.zeros_like(tensor) for name, tensor in toolkit.model.bundle.reference_output.items()}
warm_up(toolkit, replace(toolkit.model.bundle, reference_output=blank))  # A user's bundle may have no box in it.
warm = signatures()
for seed, lidar in enumerate(["16", "rosette", "64"]):
    simulator = Simulator(
        scenarios.assorted(seed), [Lidar.preset(lidar), Radar(), Camera(), Imu(), Gnss()], air_draught_m=4
    )
    run(simulator.rig, simulator.frames(0.8))
barge = World((harbours.placed(fleet.crate(60, 9, 1.2), 25, -40, 90, 2),))
simulator = Simulator(barge, [Lidar.preset("VLP-16"), Radar(), Imu(), Gnss()])
run(simulator.rig, simulator.frames(3))
run(boat_rig(LIDAR), [level_frame(count, scan_boxes([(9, 10, -1, 1, 0, 1)])[:count]) for count in range(4)])
for name in ("kitti-object", "waterscenes-raw", "autoferry/scenario2") if DATA.is_dir() else ():
    take = next(open_recording(DATA / name).takes)
    run(take.rig, [take.frame])
print(sorted(late | (signatures() - warm)))
