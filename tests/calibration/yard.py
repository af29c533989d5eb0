"""A boatyard with a chessboard on a stand, ray-traced for a camera and a LiDAR whose true mounting is known."""

from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from masthead.calibration import Board, ImageScanPair
from masthead.geometry import Lens, Pose, rotation_from_axes

BOARD = Board(5, 7, 0.1)
PINHOLE = Lens(800, 600, 620, 622, 403, 296, "pinhole", (-0.2, 0.06, 0.001, -0.001, 0.0))
FISHEYE = Lens(800, 600, 470, 470, 398, 303, "fisheye", (-0.04, 0.01, 0.0, 0.0))


def turned(roll_deg, pitch_deg, yaw_deg):
    return Rotation.from_euler("xyz", [roll_deg, pitch_deg, yaw_deg], degrees=True).as_matrix()


def facing(position_m, *rpy_deg):
    """A frame with z forward, as a camera's and the board's are."""
    return Pose(turned(*rpy_deg) @ rotation_from_axes("RDF"), np.array(position_m, float))


LIDAR_FROM_CAMERA = facing([0.3, -0.15, -0.25], 2, -4, -3)

# Each is a pose and half its size. The last three are as large as the board.
SURROUNDINGS = [
    (facing([0, 0, -1.4], 0, 90, 0), (30, 30)),
    (facing([7, 0, 1], 0, 0, 10), (9, 2.4)),
    (facing([0, 5, 1], 0, 0, 90), (9, 2.4)),
    (facing([5, 1.8, 0], 0, 0, 15), (0.35, 0.45)),
    (facing([4.8, -2.2, 0.2], 30, 10, -30), (0.35, 0.45)),
    (facing([-3, 1, 0], 45, 0, 170), (0.35, 0.45)),
]


def board_poses(count, seed, tilt_deg=(25, 30), spin_deg=40):
    rng = np.random.default_rng(seed)
    poses = []
    for index in range(count):
        ahead_m, angle_rad = rng.uniform(2.1, 3.8), 2.4 * index
        position_m = [ahead_m, -0.2 + rng.uniform(-0.2, 0.2) * ahead_m, rng.uniform(-0.15, 0.1)]
        pitch_deg, yaw_deg = tilt_deg[0] * np.sin(angle_rad), tilt_deg[1] * np.cos(angle_rad)
        poses.append(facing(position_m, spin_deg * rng.uniform(0.7, 1.2) * (-1) ** index, pitch_deg, yaw_deg))
    return poses


def crossings(rays, pose):
    """The range along each ray to a pose's plane, and where in the plane that is."""
    ranges_m = (pose.translation_m @ pose.rotation[:, 2]) / (rays @ pose.rotation[:, 2] + 1e-12)
    return ranges_m, pose.inverse().apply(rays * ranges_m[:, None])[:, :2]


@cache
def pixel_rays(lens):
    return lens.unproject(np.mgrid[: lens.height_px, : lens.width_px][::-1].reshape(2, -1).T.astype(float))


def photograph(lidar_from_board, lens=PINHOLE, board=BOARD, seed=0):
    camera_from_board = LIDAR_FROM_CAMERA.inverse() @ lidar_from_board
    rays, shades = pixel_rays(lens), np.full(lens.height_px * lens.width_px, 120.0)
    range_m = np.linalg.norm(camera_from_board.translation_m)
    near = np.flatnonzero(rays @ camera_from_board.translation_m > range_m * np.cos(0.8 / range_m))
    at_m = crossings(rays[near], camera_from_board)[1]
    waves = np.sin(np.pi * (at_m + board.half_size_m) / board.square_m)
    softness = np.pi * range_m / lens.fx_px / board.square_m  # a pixel, so that edges fall between pixels
    dark = (1 + np.tanh(1.5 * waves / softness).prod(axis=1)) / 2 * (np.abs(at_m) < board.half_size_m).all(axis=1)
    shades[near] = np.where((np.abs(at_m) < board.half_size_m + 0.05).all(axis=1), 220 - 190 * dark, 120)
    image = cv2.GaussianBlur(shades.reshape(lens.height_px, -1), (0, 0), 0.6)
    return (image + np.random.default_rng(seed).integers(-3, 4, image.shape)).astype(np.uint8)


def sweep(lidar_from_board, lines=16, board=BOARD, seed=0, noise_m=0.012, more=(), backing_shift_m=(0, 0)):
    """With `lines` of 0, the beams are scattered as a non-repeating LiDAR's are."""
    rng = np.random.default_rng(seed)
    if lines:
        azimuths_deg, elevations_deg = np.meshgrid(
            np.arange(-180, 180, 0.3) + rng.random(), np.linspace(-15, 15, lines)
        )
        bias_m = np.repeat(np.random.default_rng(lines).normal(0, 0.004, lines), azimuths_deg.shape[1])
    else:
        azimuths_deg, elevations_deg, bias_m = rng.uniform(-35, 35, 24_000), rng.uniform(-25, 25, 24_000), 0
    azimuths, elevations = np.radians(azimuths_deg).ravel(), np.radians(elevations_deg).ravel()
    rays = np.column_stack(
        [np.cos(elevations) * np.cos(azimuths), np.cos(elevations) * np.sin(azimuths), np.sin(elevations)]
    )
    backing = lidar_from_board @ Pose(translation_m=np.array([*backing_shift_m, 0.0]))
    stand = facing(lidar_from_board.translation_m + np.array([0.03, 0, -1.0]), 0, 0, 0)
    nearest_m = np.full(len(rays), np.inf)
    for pose, half_m in [(backing, board.half_size_m + 0.05), (stand, (0.02, 0.55)), *SURROUNDINGS, *more]:
        ranges_m, at_m = crossings(rays, pose)
        hit = (ranges_m > 0) & (np.abs(at_m) < half_m).all(axis=1)
        nearest_m = np.minimum(nearest_m, np.where(hit, ranges_m, np.inf))
    ranges_m = np.where(nearest_m < 40, nearest_m + bias_m + rng.normal(0, noise_m, len(rays)), np.nan)
    return (rays * ranges_m[:, None]).astype(np.float32)


def shots_of(poses, lens=PINHOLE, board=BOARD, seed=0, **lidar):
    return [
        ImageScanPair(
            f"pose{i}", photograph(pose, lens, board, seed + i), sweep(pose, board=board, seed=seed + i, **lidar)
        )
        for i, pose in enumerate(poses)
    ]


@cache
def good_shots():
    return tuple(shots_of(board_poses(8, seed=1)))


def errors(found, truth=LIDAR_FROM_CAMERA):
    """Degrees and metres between two poses of the camera."""
    change = truth.inverse() @ found
    return np.degrees(Rotation.from_matrix(change.rotation).magnitude()), np.linalg.norm(change.translation_m)
