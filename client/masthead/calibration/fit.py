"""The transform that lays each scan's board on its image's: plane on plane, and edges on the outline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from masthead.calibration.image_board import ImageBoard, nudged
from masthead.calibration.scan_board import ScanBoard
from masthead.geometry import Floats, Pose

# Errors that a pose's points share, so that more points do not average them out: each laser's range bias, the
# lens model, the board's flatness.
_OFFSET_SIGMA_M = 0.008
_TILT_SIGMA_RAD = np.radians(0.7)
_SLIDE_SIGMA_M = 0.005
_EDGE_SIGMA_M = 0.008
_START_SIGMA_M = 0.15  # holds a position or size that no beam shows, so that it is reported and does not run away
_LEAST_SLOPE = 0.2
_SCALE = 8  # the unknowns: a turn (3) and a shift (3) in the camera's axes, the outline's half size (2), the scale


@dataclass(frozen=True)
class Sighting:
    """One pose, seen by both sensors."""

    name: str
    image: ImageBoard
    scan: ScanBoard


@dataclass(frozen=True)
class Estimate:
    camera_from_lidar: Pose
    half_size_m: Floats
    """(2,), of the backing as the LiDAR sees it, beam width included."""
    scale: float = 1.0

    def stepped(self, step: Floats) -> "Estimate":
        return Estimate(nudged(self.camera_from_lidar, step), self.half_size_m + step[6:8], self.scale + step[_SCALE])

    def camera_from_board(self, image: ImageBoard) -> Pose:
        return Pose(image.camera_from_board.rotation, self.scale * image.camera_from_board.translation_m)

    def outside_m(self, scan: ScanBoard, board_from_lidar: Pose) -> Floats:
        """(m, 2): how far each edge point is past the outline, in x and in y."""
        outside_m = np.abs(board_from_lidar.apply(scan.edges_m)[:, :2]) - self.half_size_m
        # A scan line says nothing of a side that it runs along. Were it let, the outline would close in on it.
        headings = np.abs(scan.headings @ board_from_lidar.rotation[:2].T)
        return np.where(headings >= _LEAST_SLOPE * headings.max(axis=1, keepdims=True), outside_m, -np.inf)

    def errors(self, sighting: Sighting) -> Floats:
        """The plane's offset in metres and two tilts in radians, then how far outside each edge point lies."""
        board_from_lidar = self.camera_from_board(sighting.image).inverse() @ self.camera_from_lidar
        scan = sighting.scan
        outside_m = self.outside_m(scan, board_from_lidar).max(axis=1)
        tilts_rad = board_from_lidar.rotation[:2] @ scan.normal
        return np.concatenate([board_from_lidar.apply(scan.centre_m)[2:], tilts_rad, outside_m])


@dataclass(frozen=True)
class Fit:
    estimate: Estimate
    sigmas: Floats
    """(9,), one standard deviation of each unknown."""
    surprises: Floats
    """For each pose, the chi-square of its errors from the answer that the others give."""

    @property
    def scale_sigma(self) -> float:
        return float(self.sigmas[_SCALE])

    def gap_to(self, other: "Fit") -> Floats:
        """The turn and the shift (6,) from this answer to another."""
        change = other.estimate.camera_from_lidar @ self.estimate.camera_from_lidar.inverse()
        return np.append(Rotation.from_matrix(change.rotation).as_rotvec(), change.translation_m)

    def widened_to(self, other: "Fit") -> "Fit":
        """This answer, as unsure as it must be if the other may be the right one."""
        return replace(self, sigmas=np.hypot(self.sigmas, np.append(self.gap_to(other), np.zeros(3))))


def fit_boards(sightings: Sequence[Sighting], start: Estimate, *, free_scale: bool, edges: bool = True) -> Fit:
    """Gauss-Newton. Edge points are weighed again at each step, since hands and stands give false ones."""
    estimate, drift = start, np.zeros(9)
    prior = np.diag([1.0] * 3 + [1 / _START_SIGMA_M**2] * 5 + [1.0 if free_scale else 1e12])
    for round_ in range(40):
        tolerance_m = max(2 * _EDGE_SIGMA_M, 0.1 * 0.6**round_)
        blocks = [_linearized(sighting, estimate, tolerance_m, edges) for sighting in sightings]
        jacobian, errors = (np.concatenate(part) for part in zip(*blocks, strict=True))
        information = jacobian.T @ jacobian + prior
        step = -np.linalg.solve(information, jacobian.T @ errors + prior @ drift)
        # The backing is no smaller than its pattern, however the LiDAR's view cuts it.
        least_m = 0.97 * (estimate.scale + step[_SCALE]) * sightings[0].image.half_size_m
        step[6:8] = np.maximum(step[6:8], least_m - estimate.half_size_m)
        estimate, drift = estimate.stepped(step), drift + step
        if round_ > 4 and np.abs(step).max() < 2e-5:
            break

    shifts, surprises = [], []
    for own_jacobian, own_errors in blocks:
        pull = own_jacobian.T @ own_errors
        shifts.append(np.linalg.solve(information - own_jacobian.T @ own_jacobian, pull))
        surprises.append(own_errors @ own_errors + pull @ shifts[-1])
    count = len(sightings)
    plane_cost = sum(own_errors[:3] @ own_errors[:3] for _, own_errors in blocks)
    modelled = np.diag(np.linalg.inv(information)) * max(1.0, plane_cost / max(3 * count - 4, 1))
    jackknife = np.var(shifts, axis=0) * (count - 1)
    return Fit(estimate, np.sqrt(np.maximum(modelled, jackknife)), np.array(surprises))


def _linearized(sighting: Sighting, estimate: Estimate, tolerance_m: float, edges: bool) -> tuple[Floats, Floats]:
    """The Jacobian (n, 9) and the errors (n,), both in standard deviations."""
    image, scan = sighting.image, sighting.scan
    errors = estimate.errors(sighting)
    camera_from_board = estimate.camera_from_board(image)
    axes = camera_from_board.rotation.T
    points_m = estimate.camera_from_lidar.apply(np.vstack([scan.centre_m, scan.edges_m]))
    local_m = camera_from_board.inverse().apply(points_m[1:])[:, :2]
    sides = estimate.outside_m(scan, camera_from_board.inverse() @ estimate.camera_from_lidar).argmax(axis=1)
    outward = np.vstack([axes[2], axes[sides] * np.sign(local_m[np.arange(len(sides)), sides])[:, None]])

    jacobian = np.zeros((len(errors), 9))
    rows = np.r_[0, 3 : len(errors)]
    jacobian[rows, :3], jacobian[rows, 3:6] = np.cross(points_m, outward), outward
    jacobian[rows, _SCALE] = -outward @ image.camera_from_board.translation_m
    jacobian[rows[1:], 6 + sides] = -1
    jacobian[1:3, :3] = np.cross(estimate.camera_from_lidar.rotation @ scan.normal, axes[:2])

    offset_m = np.linalg.norm([_OFFSET_SIGMA_M, image.offset_sigma_m, scan.roughness_m / np.sqrt(len(scan.points_m))])
    tilt_rad = np.linalg.norm([_TILT_SIGMA_RAD, image.tilt_sigma_rad, scan.tilt_sigma_rad])
    edge_m = np.sqrt(_EDGE_SIGMA_M**2 + _SLIDE_SIGMA_M**2 * len(sides) / 2)
    trust = edges / (1 + (errors[3:] / tolerance_m) ** 2)
    weights = np.concatenate([[1 / offset_m, 1 / tilt_rad, 1 / tilt_rad], trust / edge_m])
    return jacobian * weights[:, None], errors * weights
