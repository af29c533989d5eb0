"""Frames on which daemons are timed and compared. All are simulated, except the JPEGs and the road scans."""

import itertools
from dataclasses import dataclass, field
from functools import cache, partial

import harness  # noqa: F401  # It makes the tests' data importable.

from masthead.geometry import Lens
from masthead.messages import CameraImage, Frame, LidarScan
from masthead.recordings import open_recording
from masthead.sim import Camera, Gnss, Imu, Lidar, Radar, Simulator, harbours, scenarios, traffic
from masthead.sim.faults import random_faults
from masthead.sim.world import seconds
from tests.support import DATA


@cache
def _photographs():
    return [path.read_bytes() for path in sorted((DATA / "waterscenes-raw/image").glob("*.jpg"))]


@dataclass(frozen=True, kw_only=True)
class _RealCamera(Camera):
    """Shows WaterScenes' 1080p JPEGs, each for half a second. They do not show the simulated world."""

    rate_hz: float = 10.0
    lens: Lens = field(default_factory=lambda: Lens(1920, 1080, 1050, 1050, 918, 511))
    first: int = 0

    def sample(self, world, stamp_ns, rng):
        photograph = _photographs()[(self.first + round(seconds(stamp_ns) * 10) // 5) % len(_photographs())]
        return CameraImage(self.name, stamp_ns, photograph + stamp_ns.to_bytes(8, "little"))  # so it is no repeat


def _sail(world, sensors, duration_s, faults=()):
    simulator = Simulator(world, [*sensors, Imu(), Gnss(rate_hz=10)], world.sea.seed, faults=faults)
    return simulator.rig, list(simulator.frames(duration_s))


def marina(seed=1, lidars=1, cameras=1, duration_s=20.0):
    """Full frames: the boat goes down a marina's fairway with 128-line LiDARs, 1080p cameras and a radar."""
    sensors = [Radar(rate_hz=10)]
    for number in range(lidars):
        sensors.append(Lidar.preset("128", name=f"lidar{number}", position_m=(-1.5 * number, 0, 2), columns=2048))
    for number, yaw_deg in zip(range(cameras), (0, 85, -85), strict=False):
        sensors.append(_RealCamera(name=f"camera{number}", rpy_deg=(0, 0, yaw_deg), first=16 * number))
    return _sail(harbours.marina(seed), sensors, duration_s)


def _road():
    takes = list(open_recording(DATA / "kitti-sequence").takes)
    scans = [take.frame.lidar_scans[0] for take in takes]
    there_and_back = itertools.islice(itertools.cycle(scans + scans[-2:0:-1]), 12)
    samples = [LidarScan(scan.sensor, tick * 10**8, scan.xyz_m) for tick, scan in enumerate(there_and_back)]
    return takes[0].rig, [Frame.of(sample.stamp_ns, [sample]) for sample in samples]


def _plots():
    takes = list(itertools.islice(open_recording(min((DATA / "autoferry").rglob("*detections.json"))).takes, 600))
    return takes[0].rig, [take.frame for take in takes]


def _with_faults(seed, model, *names):
    faults = random_faults(seed, names, (1.0, 2.0)).values()
    return _sail(scenarios.anchorage(seed, 4.0, 2.0, 10.0), [Lidar.preset(model, named=True)], 6.0, faults)


VOYAGES = {
    "marina": partial(marina, duration_s=8.0),
    "marina, two LiDARs and three cameras": partial(marina, 2, 2, 3, 3.0),
    "harbour": lambda: _sail(scenarios.harbour(), [Lidar(columns=1024), Radar(), Camera()], 8.0),
    "camera and radar": lambda: _sail(scenarios.harbour(), [Radar(), Camera()], 4.0),
    "roadstead": lambda: _sail(traffic.roadstead(3, 10.0), [Lidar(columns=1024), Radar()], 10.0),
    "departure": lambda: _sail(harbours.departure(4), [Lidar.preset("VLP-16")], 8.0),
    "swimmer": lambda: _sail(harbours.departure(5, swimmer=True, own_speed_mps=1), [Lidar.preset("Mid-360")], 8.0),
    "long vessel": lambda: _sail(harbours.passing_vessel(6), [Lidar.preset("OS1-64"), Radar()], 10.0),
    "ambush": lambda: _sail(scenarios.ambush(7), [Lidar.preset("OS1-32", organized=True)], 8.0),
    "fog and a knock": partial(_with_faults, 8, "OS1-64", "fog", "mounting"),
    "lost fix and packets": partial(_with_faults, 9, "VLP-16", "lost-fix", "lost-packets"),
    "late IMU": partial(_with_faults, 10, "HAP", "imu-clock"),
    "road": _road,
    "plots": _plots,
}
"""Between them these reach most branches of the pipeline. Each gives a rig and its frames."""
