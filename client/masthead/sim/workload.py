"""A full-sized frame for timing: a 1080p JPEG, 120,000 LiDAR points, 400 radar points, an IMU and 30 objects."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import cv2
import numpy as np

from masthead.geometry import Ints
from masthead.messages import CameraImage, Frame, LidarScan, RadarScan, Rig, Sample
from masthead.sim import fleet
from masthead.sim.camera import Camera
from masthead.sim.lidar import Lidar
from masthead.sim.motion import Course, OwnBoat, Sea
from masthead.sim.navigation import Gnss, Imu
from masthead.sim.radar import Radar
from masthead.sim.simulator import Simulator
from masthead.sim.world import START_NS, Body, World

IMAGE_PX, LIDAR_POINTS, RADAR_POINTS = (1920, 1080), 120_000, 400
_PERIOD_NS = 100_000_000
_DISTINCT_FRAMES = 5
_GRAIN, _JPEG_QUALITY = 3.0, 90  # makes the JPEG as large, and as slow to decode, as a real camera's


class Workload:
    """Frames of moored objects and three quays. Nothing moves, so a few frames can be played in a loop."""

    def __init__(self, moored_count: int = 27) -> None:
        lidar = Lidar(lines=128, vertical_fov_deg=(-22.5, 11.0), columns=1900)
        simulator = Simulator(
            _basin(moored_count), [lidar, Radar(rate_hz=10), Camera(rate_hz=10), Imu(), Gnss(rate_hz=10)]
        )
        self.rig: Rig = simulator.rig
        self._samples: list[list[Sample]] = [[] for _ in range(_DISTINCT_FRAMES)]
        rng = np.random.default_rng(0)
        for sample in simulator.samples(_DISTINCT_FRAMES * _PERIOD_NS * 1e-9):
            index, within_ns = divmod(sample.stamp_ns - START_NS, _PERIOD_NS)
            self._samples[index].append(replace(_full_size(sample, rng), stamp_ns=within_ns))

    def frames(self) -> Iterator[Frame]:
        for tick in count():
            stamp_ns = START_NS + tick * _PERIOD_NS
            samples = self._samples[tick % _DISTINCT_FRAMES]
            yield Frame.of(stamp_ns, (replace(sample, stamp_ns=stamp_ns + sample.stamp_ns) for sample in samples))


def _basin(moored_count: int) -> World:
    shapes = [fleet.motorboat(6), fleet.buoy(), fleet.sailboat(7), fleet.buoy(colour=fleet.GREEN), fleet.kayak()]
    bodies = [Body(fleet.quay(90, height_m=6), Course(*place)) for place in ((-48, 0, 0), (48, 0, 0), (0, -48, 90))]
    for number in range(moored_count):
        bearing_rad, range_m = math.tau * number / moored_count, 20 + 8 * (number % 3)
        course = Course(
            range_m * math.sin(bearing_rad), range_m * math.cos(bearing_rad), math.degrees(bearing_rad) + 30
        )
        bodies.append(Body(shapes[number % len(shapes)], course))
    return World(tuple(bodies), OwnBoat(Course(0, 0)), Sea(wave_height_m=0.05, return_share=1.0))


def _full_size(sample: Sample, rng: np.random.Generator) -> Sample:
    match sample:
        case CameraImage(data=bytes() as jpeg):
            pixels = cv2.resize(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR), IMAGE_PX)  # type: ignore[arg-type]
            grainy = pixels + _GRAIN * rng.standard_normal((*pixels.shape[:2], 1), np.float32)
            _, file = cv2.imencode(
                ".jpg", grainy.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
            )
            return CameraImage(sample.sensor, sample.stamp_ns, file.tobytes())
        case LidarScan(ring=np.ndarray() as ring, time_offset_s=np.ndarray() as offsets_s):
            kept = _picks(len(ring), LIDAR_POINTS)
            return LidarScan(sample.sensor, sample.stamp_ns, sample.xyz_m[kept], None, ring[kept], offsets_s[kept])
        case RadarScan(doppler_mps=np.ndarray() as doppler_mps, power_db=np.ndarray() as power_db):
            kept = _picks(len(power_db), RADAR_POINTS)
            xyz_m = sample.xyz_m[kept] + rng.normal(0, 0.1, (RADAR_POINTS, 3)).astype(np.float32)
            return RadarScan(sample.sensor, sample.stamp_ns, xyz_m, doppler_mps[kept], power_db[kept])
    return sample


def _picks(given: int, wanted: int) -> Ints:
    return np.arange(wanted) * given // wanted
