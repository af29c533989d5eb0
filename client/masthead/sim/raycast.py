"""Casts rays at convex solids."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from masthead.geometry import Floats, Ints, Pose
from masthead.jit import kernel_with
from masthead.sim.solids import Shape

_SECTORS = 256
_SLACK_M = 2.0  # allows for the motion of the sensor and of a vessel during one sweep


@dataclass(frozen=True, eq=False)
class Hits:
    range_m: Floats
    """Infinite for a miss."""
    solid: Ints
    """-1 for a miss."""
    normals: Floats


class Scenery:
    """Shapes at their poses at one instant. Per-solid arrays end in a row for "no solid", so that -1 is valid."""

    def __init__(self, placed: list[tuple[Shape, Pose, Floats]]) -> None:
        """Each shape comes with its pose and its velocity (3,)."""
        planes, spheres, velocities, owners, solids = [np.empty((0, 4))], [], [], [], []
        for index, (shape, pose, velocity_mps) in enumerate(placed):
            for solid in shape.solids:
                normals = solid.planes[:, :3] @ pose.rotation.T
                planes.append(np.column_stack([normals, solid.planes[:, 3] - normals @ pose.translation_m]))
                spheres.append([*pose.apply(solid.sphere_m[:3]), solid.sphere_m[3]])
                velocities.append(velocity_mps)
                owners.append(index)
                solids.append(solid)
        self._planes = np.vstack(planes)
        self._starts = np.cumsum([len(some) for some in planes])
        self._spheres_m = np.array(spheres).reshape(-1, 4)
        self._velocities_mps = np.array(velocities).reshape(-1, 3)
        self.owners = np.array([*owners, -1], np.int32)
        self.colours = np.array([*(solid.colour for solid in solids), (0, 0, 0)], np.float64)
        self.reflectivities = np.array([*(solid.reflectivity for solid in solids), 0.0])

    def cast(self, sensor_m: Floats, origins_m: Floats, directions: Floats, delays_s: Floats | None = None) -> Hits:
        """Cast rays (n, 3). Seen from above, each must point straight away from `sensor_m`, as a mirrored ray does."""
        return Hits(
            *_cast(
                np.array(sensor_m, np.float64),
                np.array(np.broadcast_to(origins_m, directions.shape), np.float64, order="C"),
                np.array(directions, np.float64, order="C"),
                np.zeros(len(directions)) if delays_s is None else np.array(delays_s, np.float64),
                self._planes, self._starts, self._spheres_m, self._velocities_mps,
            )
        )  # fmt: skip


@kernel_with(error_model="numpy")
def _cast(
    sensor: Floats, origins: Floats, directions: Floats, delays: Floats,
    planes: Floats, starts: Any, spheres: Floats, velocities: Floats,
) -> tuple[Floats, Ints, Floats]:  # fmt: skip
    members = np.empty((_SECTORS, len(spheres)), np.int32)
    counts = np.zeros(_SECTORS, np.int32)
    for solid in range(len(spheres)):
        dx, dy = spheres[solid, 0] - sensor[0], spheres[solid, 1] - sensor[1]
        ratio = (spheres[solid, 3] + _SLACK_M) / math.hypot(dx, dy)
        half = math.asin(ratio) if ratio < 1 else math.pi
        first = int((math.atan2(dy, dx) - half + 2 * math.tau) / math.tau * _SECTORS)
        for sector in range(first, first + min(int(half / math.pi * _SECTORS) + 2, _SECTORS)):
            members[sector % _SECTORS, counts[sector % _SECTORS]] = solid
            counts[sector % _SECTORS] += 1

    ranges = np.full(len(origins), np.inf)
    solids = np.full(len(origins), -1, np.int32)
    normals = np.zeros((len(origins), 3))
    for ray in range(len(origins)):
        dx, dy, dz = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        sector = int((math.atan2(dy, dx) + math.tau) / math.tau * _SECTORS) % _SECTORS
        for member in range(counts[sector]):
            solid = members[sector, member]
            # Moving the ray backwards is equivalent to moving the solid forwards.
            x = origins[ray, 0] - velocities[solid, 0] * delays[ray]
            y = origins[ray, 1] - velocities[solid, 1] * delays[ray]
            z = origins[ray, 2]
            cx, cy, cz = spheres[solid, 0] - x, spheres[solid, 1] - y, spheres[solid, 2] - z
            if cx * cx + cy * cy + cz * cz - (cx * dx + cy * dy + cz * dz) ** 2 > spheres[solid, 3] ** 2:
                continue
            entry, leaving, face = 0.0, ranges[ray], -1
            for plane in range(starts[solid], starts[solid + 1]):
                slope = planes[plane, 0] * dx + planes[plane, 1] * dy + planes[plane, 2] * dz
                outside = planes[plane, 0] * x + planes[plane, 1] * y + planes[plane, 2] * z + planes[plane, 3]
                if slope < 0:
                    if -outside / slope > entry:
                        entry, face = -outside / slope, plane
                elif slope > 0:
                    leaving = min(leaving, -outside / slope)
                elif outside > 0:
                    leaving = -1.0
                if entry >= leaving:
                    break
            if face >= 0 and entry < leaving:
                ranges[ray], solids[ray] = entry, solid
                normals[ray, 0], normals[ray, 1], normals[ray, 2] = planes[face, 0], planes[face, 1], planes[face, 2]
    return ranges, solids, normals
