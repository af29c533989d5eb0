"""The own boat's mask, learned from images in which a bow stays while the view changes."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import pytest

from masthead.geometry import Lens, Pose, rotation_from_rpy
from masthead.perception.camera import View
from masthead.perception.camera.own_boat import OwnBoatFinder
from masthead.sim import Body, Camera, Course, Gnss, Imu, OwnBoat, Radar, World, fleet
from masthead.sim.camera import WATER
from masthead.sim.world import START_NS
from tests.perception.oracle import watch

LENS = Lens.from_fov(80, 320, 180)
BOW = cv2.fillPoly(np.zeros((180, 320), np.uint8), [np.array([[100, 179], [150, 125], [170, 125], [220, 179]])], 1) > 0
BANKS = tuple(Body(fleet.bank(200, k), Course(x, y, heading_deg=90 * k)) for k, (x, y) in
              enumerate([(-40, 0), (0, 40), (40, 0), (0, -40)]))  # fmt: skip
FAR_KAYAK = Body(fleet.kayak(), Course(500, 500))


@dataclass(frozen=True, kw_only=True)
class BowCamera(Camera):
    """The oracle takes its bow for the world's first body."""

    def sample(self, world, stamp_ns, rng):
        image = super().sample(world, stamp_ns, rng)
        rgb = np.where(BOW[..., None], np.uint8(225), image.rgb())
        return replace(image, data=cv2.imencode(".png", rgb[..., ::-1])[1].tobytes(), sources=image.sources * ~BOW)


def masks(world, camera, times_s, *, imu=True, fooled=False, finder=None):
    """The mask for each image. A `fooled` network calls the bow water."""
    finder, found = finder or OwnBoatFinder(), []
    for time_s in times_s:
        image = camera.sample(world, START_NS + round(time_s * 1e9), np.random.default_rng(round(10 * time_s)))
        pose = (world.own_pose_at(time_s) if imu else Pose(np.eye(3), np.zeros(3))) @ camera.describe().body_from_sensor
        view = View("camera", time_s, image.rgb(), LENS, pose, np.radians(0.25 if imu else 5))
        wet = ((image.sources == WATER) | (BOW & fooled)).astype(np.float32)
        found.append(finder.update(view, cv2.resize(wet, (192, 108), interpolation=cv2.INTER_AREA)))
    return found


def turning(*bodies, turn_degps=10.0):
    """It turns 100 degrees to starboard, and then to port."""
    legs = (100 / turn_degps, turn_degps), (600, -turn_degps)
    return World((FAR_KAYAK, *bodies), OwnBoat(Course(0, 0, 0, 1.0, legs=legs), roll_deg=2))


def overlap(mask):
    bow = cv2.resize(BOW.view(np.uint8), mask.shape[::-1]) > 0
    return (mask & bow).sum() / bow.sum(), (mask & ~bow).sum() / bow.sum()


@pytest.mark.parametrize(("imu", "fooled"), [(True, False), (True, True), (False, False)])
def test_a_bow_is_learned_in_a_turn(imu, fooled):
    covered, spilled = overlap(masks(turning(*BANKS), BowCamera(lens=LENS), range(22), imu=imu, fooled=fooled)[-1])
    assert covered > 0.98 and spilled < 0.3


def test_a_buoy_under_a_rail_is_not_hidden_though_the_water_there_is_calm():
    finder, rng = OwnBoatFinder(), np.random.default_rng(0)
    for step in range(20):
        rgb, wet = np.full((180, 320, 3), 90, np.uint8), np.ones((180, 320), np.float32)
        rgb[:90], wet[:90] = rng.integers(255, size=(90, 32, 1)).repeat(10, axis=1), 0
        cv2.ellipse(rgb, (160, 179), (90, 70), 0, 180, 360, (230, 230, 230), 4)
        if step == 19:
            rgb[130:160, 145:175], wet[130:160, 145:175] = 200, 0
        pose = Pose(rotation_from_rpy(0, 0, 0.2 * abs(step - 9)), np.zeros(3)) @ Camera().describe().body_from_sensor
        mask = finder.update(View("camera", step, rgb, LENS, pose, 0.005), cv2.resize(wet, (192, 108)))
    assert mask[100, 60] and not mask[78:96, 87:105].any()


def test_a_craft_that_casts_off_from_the_bow_leaves_no_mask_to_hide_a_buoy():
    finder, rng, found = OwnBoatFinder(), np.random.default_rng(0), []
    for step in range(22):
        rgb, wet = np.full((180, 320, 3), 90, np.uint8), np.ones((180, 320), np.float32)
        rgb[:90], wet[:90] = rng.integers(255, size=(90, 32, 1)).repeat(10, axis=1), 0
        if step < 20:
            rgb[150:, 195:245], wet[150:, 195:245] = 170, 0
        if step == 21:
            rgb[155:172, 222:240], wet[155:172, 222:240] = 200, 0
        rgb[BOW], wet[BOW] = 225, 0
        yaw_rad = 0.2 * abs(min(step, 19) - 9)
        pose = Pose(rotation_from_rpy(0, 0, yaw_rad), np.zeros(3)) @ Camera().describe().body_from_sensor
        found.append(finder.update(View("camera", step, rgb, LENS, pose, 0.005), cv2.resize(wet, (192, 108))))
    craft = np.s_[92:104, 133:146]
    assert found[19][craft].all() and not found[20][craft].any() and not found[21][craft].any()
    assert overlap(found[21])[0] > 0.98


def test_a_bow_stays_masked_when_the_network_begins_to_call_it_water():
    finder, world, camera = OwnBoatFinder(), turning(*BANKS), BowCamera(lens=LENS)
    masks(world, camera, range(22), finder=finder)
    assert overlap(masks(world, camera, [21.1], fooled=True, finder=finder)[0])[0] > 0.98


def test_a_part_that_has_gone_hides_nothing_from_the_next_image_on():
    finder = OwnBoatFinder()
    assert masks(turning(*BANKS), BowCamera(lens=LENS), range(22), finder=finder)[-1].any()
    assert not masks(turning(*BANKS), Camera(lens=LENS), [22], finder=finder)[0].any()


@pytest.mark.parametrize("imu", [True, False], ids=["imu", "no-imu"])
@pytest.mark.parametrize("case", ["berth", "collision course", "along a pontoon", "open water", "swinging at a quay"])
def test_nothing_in_the_world_is_taken_for_the_own_boat(case, imu):
    ahead = Course(0, 0, 0, 1.0)
    bodies, own = {
        "berth": ([Body(fleet.pontoon(8, 2), Course(1.5, 7, 20))], OwnBoat(Course(0, 0, 0), roll_deg=0)),
        "collision course": ([Body(fleet.motorboat(), Course(12, 24, 270, 0.55))], OwnBoat(ahead, roll_deg=0)),
        "along a pontoon": ([Body(fleet.pontoon(200, 2), Course(3.5, 0, 0))], OwnBoat(ahead, roll_deg=1)),
        "open water": ([], turning().own),
        "swinging at a quay": ([Body(fleet.quay(), Course(0, 9, 90))], OwnBoat(Course(0, 0, 0), 3, 1, swing_deg=25)),
    }[case]
    world = World((*bodies, *BANKS * (case != "open water")), own)
    assert not any(mask.any() for mask in masks(world, Camera(lens=LENS), range(22), imu=imu))


@pytest.mark.parametrize("case", ["canal bend", "pontoon with trees behind, no IMU", "drifting gyro at a berth"])
def test_a_thing_that_stays_in_place_while_the_heading_or_the_background_changes_is_not_hidden(case):
    """A low edge runs from the image's side nearly to its middle, as a pontoon does that the boat follows."""
    finder, rng = OwnBoatFinder(), np.random.default_rng(0)
    wall = cv2.fillPoly(np.zeros((180, 320), np.uint8), [np.array([[0, 130], [120, 105], [0, 170]])], 1) > 0
    for step in range(40):
        rgb, wet = np.full((180, 320, 3), 90, np.uint8), np.ones((180, 320), np.float32)
        trees = (np.random.default_rng(0) if "berth" in case else rng).integers(255, size=(90, 32, 1))
        rgb[:90], wet[:90], rgb[wall], wet[wall] = trees.repeat(10, axis=1), 0, 200, 0
        yaw_rad = 0.1 * (abs(step - 20) if "berth" in case else step)
        pose = Pose(rotation_from_rpy(0, 0, yaw_rad), np.zeros(3)) @ Camera().describe().body_from_sensor
        view = View("camera", step, rgb, LENS, pose, 0.09 if "no IMU" in case else 0.005)
        assert not finder.update(view, cv2.resize(wet, (192, 108))).any()


def test_the_daemon_stops_reporting_its_own_bow_and_still_reports_a_buoy():
    buoys = [Body(fleet.buoy(), Course(18 * np.sin(turn), 18 * np.cos(turn))) for turn in (-0.2, 0.2, 0.6)]
    scenes, _ = watch(turning(*BANKS, *buoys, turn_degps=40), [BowCamera(lens=LENS), Radar(), Imu(), Gnss()], 5)
    first, last = ({each.label for each in scene.detections} for scene in (scenes[1], scenes[-1]))
    assert "kayak" in first and last - {""} == {"buoy"}
    assert "own boat" in scenes[-1].sensors[0].detail
