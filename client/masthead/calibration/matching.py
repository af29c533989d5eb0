"""Finds an initial estimate with no prior: the rigid transform that puts most images' boards on a scan patch."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from masthead.calibration.patches import SIZE_RATIOS, Patches
from masthead.geometry import Floats, Pose

MAX_BASELINE_M = 10.0
_MAX_PAIRS = 60
_ANGLE_RAD = np.radians(12)
_DISTANCE_BOARDS = 0.3  # how far a patch's centre may be from the board's, as a share of its long side


@dataclass(frozen=True)
class Match:
    camera_from_lidar: Pose
    scale: float
    """The true size of a square over the stated one."""
    agreeing: int


def match_boards(cameras_from_board: Sequence[Pose], patches: Sequence[Patches], side_m: float) -> Match | None:
    """Match boards to patches. Each pair of poses proposes transforms and scales, and all the poses vote on them.

    `side_m` is the board's long side.
    """
    centres_m = np.array([pose.translation_m for pose in cameras_from_board])
    normals = np.array([pose.rotation[:, 2] for pose in cameras_from_board])
    pairs = list(itertools.combinations([i for i, found in enumerate(patches) if len(found.normals)], 2))
    best, best_score = None, 0.0
    for index in np.random.default_rng(0).permutation(len(pairs))[:_MAX_PAIRS]:
        i, j = pairs[index]
        rotations, shifts_m, scales = _proposals(centres_m[[i, j]], normals[[i, j]], patches[i], patches[j])
        if not len(scales):
            continue
        votes = np.zeros((len(patches), len(scales)))
        for vote, centre_m, normal, found in zip(votes, centres_m, normals, patches, strict=True):
            expected_m = np.einsum("hji,hj->hi", rotations, scales[:, None] * centre_m - shifts_m)
            apart = np.linalg.norm(expected_m[:, None] - found.centres_m, axis=2) / (_DISTANCE_BOARDS * side_m)
            turned = np.arccos(np.clip(normal @ rotations @ found.normals.T, -1, 1)) / _ANGLE_RAD
            vote[:] = np.max(1 - (apart**2 + turned**2) / 2, axis=1, initial=0)
        top = int(votes.sum(axis=0).argmax())
        if votes[:, top].sum() > best_score:
            best_score = votes[:, top].sum()
            best = Match(Pose(rotations[top], shifts_m[top]), float(scales[top]), int((votes[:, top] > 0).sum()))
    return best


def _proposals(centres_m: Floats, normals: Floats, first: Patches, second: Patches) -> tuple[Floats, Floats, Floats]:
    """Return rotations (h, 3, 3), translations (h, 3) and scales (h,) for the patch pairs that match the two boards."""
    a, b = np.indices((len(first.normals), len(second.normals))).reshape(2, -1)
    between_m = second.centres_m[b] - first.centres_m[a]
    lengths_m = np.maximum(np.linalg.norm(between_m, axis=1), 1e-9)
    length_m = max(float(np.linalg.norm(centres_m[1] - centres_m[0])), 1e-9)
    # Boards that only rotate in place give no scale, and no direction between them.
    apart = length_m > 0.3
    scales = lengths_m / length_m if apart else np.ones(len(a))
    in_camera = np.vstack([normals, apart * (centres_m[1] - centres_m[0]) / length_m])
    in_lidar = np.stack([first.normals[a], second.normals[b], apart * between_m / lengths_m[:, None]], axis=1)
    u, _, vt = np.linalg.svd(in_camera.T @ in_lidar)
    u[:, :, 2] *= np.linalg.det(u @ vt)[:, None]  # a rotation, never a mirror
    rotations = u @ vt
    misfit = np.linalg.norm(in_lidar @ rotations.transpose(0, 2, 1) - in_camera, axis=2).max(axis=1)
    middles_m = (first.centres_m[a] + second.centres_m[b]) / 2
    shifts_m = scales[:, None] * centres_m.mean(axis=0) - np.einsum("hij,hj->hi", rotations, middles_m)
    good = (misfit < _ANGLE_RAD) & (scales > SIZE_RATIOS[0]) & (scales < SIZE_RATIOS[1])
    good &= np.linalg.norm(shifts_m, axis=1) < MAX_BASELINE_M
    return rotations[good], shifts_m[good], scales[good]
