"""The map's time against the LiDAR stage's and OctoMap's, its memory on a long voyage, and the water that it frees.

python benchmarks/world.py [speed] [memory] [water]

OctoMap needs g++ and Debian's liboctomap-dev.
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import harness
import numpy as np
import psutil

from masthead.client import Client
from masthead.evaluation.sequences import count_water_ahead
from masthead.messages import Source
from masthead.server.session import Session
from masthead.sim import Body, Course, Gnss, Imu, Lidar, OwnBoat, Simulator, World, fleet
from masthead.sim.world import seconds
from tests.support import DATA, boat_rig, level_frame, running_daemon
from tests.world.voyages import basin

KITTI = {"kind": "lidar", "position_m": [0, 0, 1.73], "fov_deg": 360, "resolution_deg": [0.18, 0.42], "range_m": 50}
KITTI_STEP_M = 0.7


def speed(rounds=200):
    """The four real scans, to and fro, through a daemon. OctoMap gets the same ones in turn, at the same cell size."""
    scans = [np.fromfile(path, "f4").reshape(-1, 4)[:, :3].copy() for path in sorted(DATA.glob("kitti-sequence/*.bin"))]
    times_s = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("octomap_insert.cpp"), Path(folder, "octomap_insert")
        subprocess.run(["g++", "-O3", source, "-o", program, "-loctomap", "-loctomath"], check=True)
        with (
            subprocess.Popen([program, "0.5", "50"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as octomap,
            running_daemon("--model", "none") as daemon,
            Client(daemon.address) as client,
            client.feed(boat_rig(KITTI), Source.REPLAY) as feeder,
        ):
            for tick, (index, xyz_m) in zip(range(rounds), harness.to_and_fro(list(enumerate(scans))), strict=False):
                scanner_m = np.array([KITTI_STEP_M * index, 0, 0], "f4")
                scene = feeder.send(level_frame(tick, xyz_m, at_m=scanner_m[:2])).scene
                octomap.stdin.write(
                    np.int32(len(xyz_m)).tobytes() + scanner_m.tobytes() + (xyz_m + scanner_m).tobytes()
                )
                octomap.stdin.flush()
                times_s["OctoMap"].append(float(octomap.stdout.readline()))
                times_s["lidar"].append(scene.stage_seconds["lidar"])
                times_s["map and grid"].append(scene.stage_seconds["map"] + scene.stage_seconds["grid"])
    ms = {name: 1000 * np.median(values[20:]) for name, values in times_s.items()}
    print(f"{len(scans[0])} points, {len(scene.tracks)} tracks, {scene.grid.free.sum()} free cells")
    for name, each in ms.items():
        print(f"{name}: {each:.1f} ms, {each / ms['map and grid']:.2f} times the map and grid's")


def memory(minutes=30, speed_mps=5.6):
    """Along a channel that is marked all the way, through a daemon. Only the marks in range are simulated."""
    own, process_mb = OwnBoat(Course(heading_deg=60, speed_mps=speed_mps), 2, 1), []
    sensors = [Lidar.preset("VLP-16", position_m=(0, 0, 1.8)), Imu(rate_hz=20), Gnss()]

    class Channel(World):
        def scenery_at(self, time_s):
            marks = range(round(time_s * speed_mps / 40) - 2, round(time_s * speed_mps / 40) + 3)
            places_m = [(k, complex(40 * k, 12 * (-1) ** k) * np.exp(1j * np.radians(30))) for k in marks]
            bodies = [Body(shapes[k % 3], Course(place.real, place.imag, 60)) for k, place in places_m]
            return World(tuple(bodies), own).scenery_at(time_s)

    shapes = [fleet.buoy(), fleet.motorboat(), fleet.quay(25)]
    simulator = Simulator(Channel((Body(fleet.buoy(), Course()),) * 5, own), sensors)
    with (
        running_daemon("--model", "none") as daemon,
        Client(daemon.address) as client,
        client.feed(simulator.rig, Source.SIMULATION) as feeder,
    ):
        for frame in simulator.frames(60 * minutes + 1):
            reply = feeder.send(frame)
            if seconds(frame.stamp_ns) >= 60 * (len(process_mb) + 1):
                process_mb.append(psutil.Process(daemon.process.pid).memory_info().rss / 1e6)
    scene = reply.scene
    print(f"After {np.linalg.norm(scene.own_ship.position_m):.0f} m, {scene.grid.occupied.sum()} cells are occupied")
    print("MB after 1, 5, 15 and the last minute:", *(f"{process_mb[k]:.1f}" for k in (0, 4, 14, -1)))


def water():
    """The share of the open water ahead that is free after 5 s at 2 m/s, with 1 degree of roll and no pitch."""
    world = World(basin(55, 26), OwnBoat(Course(-20, 3, 84, 2), roll_deg=1))
    for model in ("VLP-16", "OS1-32", "OS1-64", "Mid-360", "HAP", "Avia"):
        shares = []
        for height_m in (0.6, 1.8):
            simulator = Simulator(world, [Lidar.preset(model, position_m=(0, 0, height_m)), Imu(), Gnss()], 600_000)
            session = Session(simulator.rig)
            scene = [session.step(frame).scene for frame in simulator.frames(5.1)][-1]
            cells = count_water_ahead(scene, world, 5)
            shares.append(f"{cells['free_ahead'] / cells['water_ahead']:.0%} at {height_m} m")
        print(f"{model:8}", ", ".join(shares))


if __name__ == "__main__":
    for name in sys.argv[1:] or ["speed", "memory", "water"]:
        {"speed": speed, "memory": memory, "water": water}[name]()
