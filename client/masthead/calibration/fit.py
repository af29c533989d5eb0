"""Fits the transform that aligns each scan's board with its image's: plane to plane, and edge points to the outline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from masthead.calibration.image_board import ImageBoard, perturbed
from masthead.calibration.scan_board import ScanBoard
from masthead.geometry import Floats, Pose

# Errors common to all points of a pose, which more points do not average out: each laser's range bias, the lens model
# and the board's flatness.
_OFFSET_SIGMA_M = 0.008
_TILT_SIGMA_RAD = np.radians(0.7)
_SLIDE_SIGMA_M = 0.005
_EDGE_SIGMA_M = 0.008
# A weak prior. It keeps a position or size that no beam observes from diverging, so that it can be reported.
_PRIOR_SIGMA_M = 0.15
_MIN_SLOPE = 0.2
# The index of the scale among the unknowns: rotation (3) and translation (3) in the camera's axes, the outline's half
# size (2), and the scale.
_SCALE = 8


@dataclass(frozen=True)
class BoardObservation:
    """One pose of the board, as measured by both sensors."""

    name: str
    image: ImageBoard
    scan: ScanBoard


@dataclass(frozen=True)
class Estimate:
    camera_from_lidar: Pose
    half_size_m: Floats
    """Half the size (2,) of the board's backing as the LiDAR sees it, beam width included."""
    scale: float = 1.0

    def stepped(self, step: Floats) -> "Estimate":
        return Estimate(
            perturbed(self.camera_from_lidar, step), self.half_size_m + step[6:8], self.scale + step[_SCALE]
        )

    def camera_from_board(self, image: ImageBoard) -> Pose:
        return Pose(image.camera_from_board.rotation, self.scale * image.camera_from_board.translation_m)

    def outside_m(self, scan: ScanBoard, board_from_lidar: Pose) -> Floats:
        """Return how far each edge point is outside the outline, in x and in y: (m, 2)."""
        outside_m = np.abs(board_from_lidar.apply(scan.edges_m)[:, :2]) - self.half_size_m
        # A scan line does not constrain a side that it runs along. If it did, the outline would shrink onto it.
        headings = np.abs(scan.headings @ board_from_lidar.rotation[:2].T)
        return np.where(headings >= _MIN_SLOPE * headings.max(axis=1, keepdims=True), outside_m, -np.inf)

    def errors(self, observation: BoardObservation) -> Floats:
        """Return the plane's offset in metres, its two tilts in radians, then each edge point's distance outside."""
        board_from_lidar = self.camera_from_board(observation.image).inverse() @ self.camera_from_lidar
        scan = observation.scan
        outside_m = self.outside_m(scan, board_from_lidar).max(axis=1)
        tilts_rad = board_from_lidar.rotation[:2] @ scan.normal
        return np.concatenate([board_from_lidar.apply(scan.centre_m)[2:], tilts_rad, outside_m])


@dataclass(frozen=True)
class Fit:
    estimate: Estimate
    sigmas: Floats
    """One standard deviation of each unknown, (9,)."""
    chi_squares: Floats
    """For each pose, the chi-square of its errors against the fit to all the other poses."""

    @property
    def scale_sigma(self) -> float:
        return float(self.sigmas[_SCALE])

    def difference_to(self, other: "Fit") -> Floats:
        """Return the rotation vector and translation (6,) from this fit to another."""
        change = other.estimate.camera_from_lidar @ self.estimate.camera_from_lidar.inverse()
        return np.append(Rotation.from_matrix(change.rotation).as_rotvec(), change.translation_m)

    def widened_to(self, other: "Fit") -> "Fit":
        """Return this fit with its sigmas widened to cover the other fit, which may be the right one."""
        return replace(self, sigmas=np.hypot(self.sigmas, np.append(self.difference_to(other), np.zeros(3))))


def fit_boards(
    observations: Sequence[BoardObservation], start: Estimate, *, free_scale: bool, edges: bool = True
) -> Fit:
    """Fit by Gauss-Newton. Edge points are reweighted at each step, since hands and stands give false ones."""
    estimate, drift = start, np.zeros(9)
    prior = np.diag([1.0] * 3 + [1 / _PRIOR_SIGMA_M**2] * 5 + [1.0 if free_scale else 1e12])
    for iteration in range(40):
        tolerance_m = max(2 * _EDGE_SIGMA_M, 0.1 * 0.6**iteration)
        blocks = [_linearized(observation, estimate, tolerance_m, edges) for observation in observations]
        jacobian, errors = (np.concatenate(part) for part in zip(*blocks, strict=True))
        information = jacobian.T @ jacobian + prior
        step = -np.linalg.solve(information, jacobian.T @ errors + prior @ drift)
        # The backing is no smaller than its pattern, even if the LiDAR sees only part of it.
        least_m = 0.97 * (estimate.scale + step[_SCALE]) * observations[0].image.half_size_m
        step[6:8] = np.maximum(step[6:8], least_m - estimate.half_size_m)
        estimate, drift = estimate.stepped(step), drift + step
        if iteration > 4 and np.abs(step).max() < 2e-5:
            break

    shifts, chi_squares = [], []
    for own_jacobian, own_errors in blocks:
        gradient = own_jacobian.T @ own_errors
        shifts.append(np.linalg.solve(information - own_jacobian.T @ own_jacobian, gradient))
        chi_squares.append(own_errors @ own_errors + gradient @ shifts[-1])
    count = len(observations)
    plane_cost = sum(own_errors[:3] @ own_errors[:3] for _, own_errors in blocks)
    modelled = np.diag(np.linalg.inv(information)) * max(1.0, plane_cost / max(3 * count - 4, 1))
    jackknife = np.var(shifts, axis=0) * (count - 1)
    return Fit(estimate, np.sqrt(np.maximum(modelled, jackknife)), np.array(chi_squares))


def _linearized(
    observation: BoardObservation, estimate: Estimate, tolerance_m: float, edges: bool
) -> tuple[Floats, Floats]:
    """Return the Jacobian (n, 9) and the errors (n,), both in standard deviations."""
    image, scan = observation.image, observation.scan
    errors = estimate.errors(observation)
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
    edge_weights = edges / (1 + (errors[3:] / tolerance_m) ** 2)
    weights = np.concatenate([[1 / offset_m, 1 / tilt_rad, 1 / tilt_rad], edge_weights / edge_m])
    return jacobian * weights[:, None], errors * weights
