"""Chooses a generated scene's shores, and puts boats, buoys and people on its water."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from masthead.geometry import Floats
from masthead.training.scenery import boats
from masthead.training.scenery.buoys import buoy
from masthead.training.scenery.mesh import Mesh, join
from masthead.training.scenery.people import swimmer
from masthead.training.scenery.raster import Viewpoint
from masthead.training.scenery.shore import bridge, dock, hills, shore

FLOATING, OWN_BOAT = "floating structure", "own boat"
"""The labels of things that are not water, and have no class."""

# Each kind's share, and the least and most pixels that one metre of it covers.
_AFLOAT: tuple[tuple[Callable[[np.random.Generator], Mesh], float, tuple[float, float]], ...] = (
    (buoy, 0.33, (7, 70)),
    (boats.open_boat, 0.17, (4, 70)),
    (boats.cruiser, 0.13, (2, 40)),
    (boats.sailboat, 0.08, (2, 22)),
    (boats.kayak, 0.07, (7, 70)),
    (boats.ferry, 0.06, (1.5, 20)),
    (boats.ship, 0.08, (0.7, 12)),
    (swimmer, 0.08, (16, 100)),
)
_MOORED = boats.open_boat, boats.cruiser, boats.cruiser, boats.sailboat


@dataclass
class _Waterway:
    meshes: list[Mesh] = field(default_factory=list)
    shores: list[tuple[float, Floats]] = field(default_factory=list)
    """Each straight shore's distance from the camera, and the unit vector towards it."""
    taken: list[tuple[Floats, float]] = field(default_factory=lambda: [(np.zeros(2), 1.0)])
    """Circles where nothing more may be put."""

    def add_shore(self, range_m: float, bearing_rad: float, rng: np.random.Generator) -> None:
        towards = np.array([math.sin(bearing_rad), math.cos(bearing_rad)])
        along = np.array([towards[1], -towards[0]])
        length_m = max(5 * range_m, 300)
        # A shore at the side is seen only ahead of the camera.
        middle_m = range_m * towards + along * along[1] * 0.2 * length_m
        self.shores.append((range_m, towards))
        self.meshes.append(shore(length_m, range_m, rng).placed((*middle_m, 0), -bearing_rad))
        if range_m < 130 and rng.random() < 0.4:
            start_m, bow_in = middle_m + along * rng.uniform(-30, 10), rng.random() < 0.5
            for berth in range(rng.integers(2, 8)):
                at_m = start_m + along * berth * (4.5 if bow_in else 12) - towards * (7 if bow_in else 2.5)
                if np.linalg.norm(at_m) > 12:
                    boat = _MOORED[rng.integers(len(_MOORED))](rng)
                    self.meshes.append(boat.placed((*at_m, 0), math.pi / 2 * bow_in - bearing_rad))
                    self.taken.append((at_m, 3.0))

    def try_to_add(self, mesh: Mesh, view: Viewpoint, ahead_m: float, rng: np.random.Generator) -> None:
        """Put a thing on free water at about this distance, if there is room."""
        radius_m = float(np.abs(mesh.corners_m[..., 0]).max())
        for _ in range(6):
            at_m = ahead_m * np.array([rng.uniform(-0.52, 0.52) * view.size_px[0] / view.focal_px, 1])
            afloat = all(at_m @ towards < range_m - 0.4 * radius_m - 1 for range_m, towards in self.shores)
            if afloat and all(np.linalg.norm(at_m - there_m) > radius_m + size_m for there_m, size_m in self.taken):
                self.meshes.append(mesh.placed((*at_m, 0), rng.uniform(0, math.tau)))
                self.taken.append((at_m, radius_m))
                return
            ahead_m *= 0.85


def random_layout(view: Viewpoint, rng: np.random.Generator) -> Mesh:
    def log_uniform(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    waterway, kind = _Waterway(), rng.random()
    if kind < 0.4:  # a canal
        heading_rad = rng.normal(0, 0.35)
        for side in (-1, 1):
            waterway.add_shore(log_uniform(4, 60), heading_rad + side * math.pi / 2, rng)
        waterway.add_shore(rng.uniform(150, 260), heading_rad, rng)
        if rng.random() < 0.4:
            waterway.meshes.append(bridge(140, rng).placed((rng.uniform(-4, 4), log_uniform(18, 100), 0), -heading_rad))
    elif kind < 0.88:  # a harbour or a bay
        waterway.add_shore(log_uniform(15, 500), rng.normal(0, 0.35), rng)
    if kind >= 0.88 or rng.random() < 0.5:
        waterway.meshes.append(hills(log_uniform(600, 4000), rng))

    for _ in range(rng.choice([0, 0, 0, 1, 2])):
        waterway.try_to_add(dock(rng).labelled(FLOATING), view, log_uniform(6, 40), rng)
    shares = [share for _, share, _ in _AFLOAT]
    for index in rng.choice(len(_AFLOAT), rng.integers(1, 10), p=shares):
        build, _, px_per_m = _AFLOAT[index]
        waterway.try_to_add(build(rng), view, view.focal_px / log_uniform(*px_per_m), rng)
    if rng.random() < 0.3:
        waterway.meshes.append(boats.own_boat(view.height_m, rng).labelled(OWN_BOAT).placed(yaw_rad=math.pi / 2))
    return join(waterway.meshes)
