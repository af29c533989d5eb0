"""Chooses each run's mission, rig and speed."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from masthead.geometry import Lens
from masthead.sim import Camera, Gnss, Imu, Lidar, Radar
from masthead.sim.faults import Fault, random_faults
from masthead.sim.instrument import Instrument

FIRST_UNSEEN_SEED = 500_000
"""The first held-out seed. The map and the planner were tuned and debugged on lower seeds."""
CAMERA_AND_RADAR = "camera+radar"
USUAL_RIGS = ("VLP-16", "OS1-32", "OS1-64", "Mid-360", "HAP", CAMERA_AND_RADAR)
USUAL_HEIGHTS_M, USUAL_SPEEDS_MPS = (0.6, 1.8), (2.0, 5.0)
_CAMERA_HEIGHT_M = 1.4
_WIDE_LENS = Lens(640, 360, 240, 240, 320, 180)
_FAULT_START_S = (4.0, 12.0)  # The boat is under way by then.
_STERN_M = -1.0  # What looks only forward is mounted here, so that it sees the water at the bow.


@dataclass(frozen=True)
class Run:
    mission: str
    rig: str
    """A LiDAR's model, or CAMERA_AND_RADAR."""
    height_m: float
    speed_mps: float
    seed: int
    fault_names: tuple[str, ...] = ()
    """One or two of these occur."""

    @property
    def faults(self) -> dict[str, Fault]:
        return random_faults(self.seed, self.fault_names, _FAULT_START_S) if self.fault_names else {}

    @property
    def title(self) -> str:
        return f"{self.mission}_{self.rig}_{self.height_m:g}m_{self.speed_mps:g}mps_{self.seed}"

    def sensors(self, *, with_radar: bool) -> list[Instrument]:
        """On even seeds the rig names the LiDAR's model. On odd ones it has only the keys of release 0.1."""
        radar = Radar(position_m=(_STERN_M, 0, 0.9), rate_hz=10)
        if self.rig == CAMERA_AND_RADAR:
            camera = Camera(position_m=(_STERN_M, 0, self.height_m), rpy_deg=(0, 10, 0), lens=_WIDE_LENS)
            return [camera, radar, Imu(), Gnss()]
        x_m = 0 if Lidar.preset(self.rig).fov_deg == 360 else _STERN_M
        lidar = Lidar.preset(self.rig, position_m=(x_m, 0, self.height_m), named=self.seed % 2 == 0)
        lidar = replace(lidar, organized=bool(self.fault_names) and self.rig.startswith("OS"))
        return [lidar, *[radar] * with_radar, Imu(), Gnss()]


def plan_runs(
    missions: Sequence[str], rigs: Sequence[str], heights_m: Sequence[float], speeds_mps: Sequence[float], seed: int
) -> Iterator[Run]:
    """Every combination in turn, for ever, each with a seed of its own. Any stretch of them is a fair sample."""
    mounts = [(rig, h) for rig in rigs for h in ([_CAMERA_HEIGHT_M] if rig == CAMERA_AND_RADAR else heights_m)]
    seeds = itertools.count(seed)
    for lap in itertools.count():
        for place, (rig, height_m) in enumerate(mounts):
            mission, visit = (lap + place) % len(missions), lap // len(missions)
            speed_mps = speeds_mps[(visit + lap) % len(speeds_mps)]
            yield Run(missions[mission], rig, height_m, speed_mps, next(seeds))
