from dataclasses import replace

import numpy as np
import pytest

from masthead.calibration import Board, CalibrationError, Region, calibrate
from masthead.geometry import Pose
from masthead.messages import InputError
from tests.calibration.yard import (
    BOARD,
    FISHEYE,
    LIDAR_FROM_CAMERA,
    PINHOLE,
    board_poses,
    errors,
    facing,
    good_shots,
    shots_of,
    sweep,
    turned,
)

POSES = board_poses(8, seed=1)


def assert_right(calibration, truth=LIDAR_FROM_CAMERA):
    """Close to the truth, and no further than it says that it may be."""
    off_deg, off_m = errors(calibration.camera_from_lidar.inverse(), truth)
    assert off_deg < 0.5 and off_m < 0.02
    assert off_deg < 2 * np.linalg.norm(calibration.rpy_sigma_deg) < 1.5
    assert off_m < 2 * np.linalg.norm(calibration.position_sigma_m) < 0.06


def rescanned(scan_of):
    return [
        replace(shot, xyz_m=scan_of(pose, i)) for i, (shot, pose) in enumerate(zip(good_shots(), POSES, strict=True))
    ]


def shifted(x_m, y_m, z_m):
    return Pose(translation_m=np.array([x_m, y_m, z_m]))


def test_a_pinhole_camera_among_decoys_with_no_region_and_the_same_answer_twice():
    first, second = (calibrate(good_shots(), PINHOLE, BOARD) for _ in range(2))
    assert_right(first)
    assert not first.rejected and not first.warnings
    assert first.square_m == pytest.approx(0.1, rel=0.01)
    assert first.board_size_m == pytest.approx([0.7, 0.9], abs=0.01)
    assert np.array_equal(first.camera_from_lidar.rotation, second.camera_from_lidar.rotation)
    assert first.residuals == second.residuals


def test_a_fisheye_whose_images_are_half_the_calibrated_size():
    assert_right(calibrate(shots_of(board_poses(8, seed=2), FISHEYE), FISHEYE.scaled_to(1600, 1200), BOARD))


@pytest.mark.parametrize("lidar", [{"lines": 48}, {"lines": 0, "noise_m": 0.02}, {"noise_m": 0.03}])
def test_other_lidars(lidar):
    assert_right(calibrate(rescanned(lambda pose, i: sweep(pose, seed=i, **lidar)), PINHOLE, BOARD))


def test_a_lidar_mounted_any_way_up():
    turn = Pose(turned(100, 30, 140))
    shots = [replace(shot, xyz_m=turn.apply(shot.xyz_m)) for shot in good_shots()]
    assert_right(calibrate(shots, PINHOLE, BOARD), turn @ LIDAR_FROM_CAMERA)


def test_a_person_who_holds_the_board():
    def held(pose, i):
        body = facing(pose.translation_m + np.array([0.35, 0.25, -0.5]), 0, 0, 0), (0.25, 0.9)
        return sweep(pose, seed=i, more=[body, (pose @ shifted(0.4, 0, 0.01), (0.15, 0.04))])

    assert_right(calibrate(rescanned(held), PINHOLE, BOARD))


def test_a_region_that_cuts_through_boards_serves_and_one_that_misses_them_is_named():
    assert_right(calibrate(good_shots(), PINHOLE, BOARD, Region.parse("2.2,3.6,-1,0.5,-0.2,0.2")))
    with pytest.raises(CalibrationError, match="region holds no points"):
        calibrate(good_shots()[:4], PINHOLE, BOARD, Region.parse("100,200,0,1,0,1"))
    with pytest.raises(CalibrationError, match="region holds every pose"):
        calibrate(good_shots()[:4], PINHOLE, BOARD, Region.parse("-5,-1,-3,3,-1,1"))


@pytest.mark.parametrize("move", [shifted(0, 0, 0.06), shifted(0.06, 0.04, 0), Pose(turned(6, 0, 0))])
def test_a_board_that_moved_between_image_and_scan(move):
    shots = [replace(good_shots()[0], xyz_m=sweep(POSES[0] @ move)), *good_shots()[1:]]
    calibration = calibrate(shots, PINHOLE, BOARD)
    assert list(calibration.rejected) == ["pose0"] and "disagrees" in calibration.rejected["pose0"]
    assert_right(calibration)


def test_each_bad_pose_gets_its_reason():
    good, (first, second, third) = good_shots(), shots_of(board_poses(3, seed=9))
    bad = [
        replace(first, name="blank", grey=np.full_like(first.grey, 128)),
        replace(second, name="gone", xyz_m=sweep(facing([-2, -3, 0], 0, 0, 180))),
        replace(third, name="empty", xyz_m=np.zeros((0, 3))),
        replace(good[2], name="again"),
    ]
    calibration = calibrate([*good, *bad], PINHOLE, BOARD)
    assert calibration.rejected.keys() == {"blank", "gone", "empty", "again"}
    assert "no chessboard" in calibration.rejected["blank"]
    assert all("has 0 points where the image shows" in calibration.rejected[name] for name in ("gone", "empty"))
    assert "not moved since pose2" in calibration.rejected["again"]
    assert_right(calibration)


def test_too_few_poses_are_refused_and_few_are_warned_of():
    with pytest.raises(CalibrationError, match="too few poses: 3 of 3"):
        calibrate(good_shots()[:3], PINHOLE, BOARD)
    with pytest.raises(CalibrationError, match="too few poses: 3 of 6") as refusal:
        calibrate([replace(s, name=s.name + end) for s in good_shots()[:3] for end in "ab"], PINHOLE, BOARD)
    assert len(refusal.value.rejected) == 3
    assert "Only 5 poses" in calibrate(good_shots()[3:], PINHOLE, BOARD).warnings[0]


def test_parallel_boards_are_refused_and_those_turned_one_way_are_warned_of():
    with pytest.raises(CalibrationError, match="all parallel"):
        calibrate(shots_of(board_poses(5, seed=3, tilt_deg=(0, 0))), PINHOLE, BOARD)
    assert "one axis only" in calibrate(shots_of(board_poses(6, seed=3, tilt_deg=(0, 30))), PINHOLE, BOARD).warnings[0]


@pytest.mark.parametrize("slope", [0.125, 1])
def test_upright_boards_turned_one_way_leave_the_height_open_and_are_refused(slope):
    """With the smaller slope, the LiDAR's view cuts off the top and the bottom of each board."""
    shots = shots_of([facing([2 + 0.1 * i, 0.15 * i - 0.5, 0], 0, 0, 25 * (-1) ** i) for i in range(6)])
    shots = [replace(s, xyz_m=s.xyz_m[np.abs(s.xyz_m[:, 2]) < slope * s.xyz_m[:, 0]]) for s in shots]
    with pytest.raises(CalibrationError, match="do not pin the answer down"):
        calibrate(shots, PINHOLE, BOARD)


@pytest.mark.parametrize("stated_m", [0.03, 0.097, 0.254])
def test_a_wrong_square_size_is_named_with_the_right_one(stated_m):
    with pytest.raises(CalibrationError, match=r"square size is wrong: .* at (99|100)\.\d mm"):
        calibrate(good_shots(), PINHOLE, Board(5, 7, stated_m))


def test_a_slightly_wrong_square_size_is_warned_of_and_widens_the_uncertainty():
    calibration = calibrate(good_shots(), PINHOLE, Board(5, 7, 0.0985))
    assert "square size may be wrong" in calibration.warnings[0]
    assert errors(calibration.camera_from_lidar.inverse())[1] < 2 * np.linalg.norm(calibration.position_sigma_m)


@pytest.mark.parametrize("stated", [(6, 8), (4, 7)])
def test_a_wrong_corner_count_is_named_with_the_right_one(stated):
    with pytest.raises(CalibrationError, match=r"corner count is wrong.*--corners 5x7"):
        calibrate(good_shots()[:4], PINHOLE, Board(*stated, 0.1))


def test_the_corner_count_may_be_given_either_way_round():
    assert_right(calibrate(good_shots(), PINHOLE, Board(7, 5, 0.1)))


@pytest.mark.parametrize("fault", ["one out of step", "mirrored"])
def test_scans_that_no_rigid_motion_fits_are_refused(fault):
    good = good_shots()[:6]
    scans = [good[i - 1].xyz_m if fault != "mirrored" else good[i].xyz_m * [1, -1, 1] for i in range(6)]
    with pytest.raises(CalibrationError, match="each image goes with its scan"):
        calibrate([replace(shot, xyz_m=scan) for shot, scan in zip(good, scans, strict=True)], PINHOLE, BOARD)


def test_millimetres_and_an_image_of_another_shape_are_refused():
    shot = good_shots()[0]
    with pytest.raises(InputError, match=r"pose0: .* must be in metres"):
        calibrate([replace(shot, xyz_m=shot.xyz_m * 1000)], PINHOLE, BOARD)
    with pytest.raises(InputError, match=r"pose0: the image is 800x450 .* 800x600"):
        calibrate([replace(shot, grey=shot.grey[:450])], PINHOLE, BOARD)


@pytest.mark.parametrize(
    ("corners", "square_mm", "cause"),
    [("5 by 7", 95, "such as 5x7"), ("2x7", 95, "3 to 40"), ("5x7", 0.095, "millimetres"), ("5x7", np.nan, "not nan")],
)
def test_a_board_that_cannot_be(corners, square_mm, cause):
    with pytest.raises(InputError, match=cause):
        Board.parse(corners, square_mm)


@pytest.mark.parametrize("text", ["1,2,3", "5,1,0,1,0,1", "a,b,c,d,e,f", "nan,1,0,1,0,1"])
def test_a_region_that_cannot_be(text):
    with pytest.raises(InputError, match="least and most x"):
        Region.parse(text)
