"""The own boat lies at the origin, heading north, with its camera 1.8 m ahead and 1.4 m up."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from masthead.geometry import Lens
from masthead.messages import CameraImage, Frame, Rig, Status
from masthead.perception.camera.anchors import Anchors
from masthead.perception.camera.correction import correct
from masthead.perception.measurements import InverseRange
from masthead.sim import Body, Camera, Course, Gnss, Imu, Lidar, OwnBoat, Radar, World, fleet
from tests.perception.offline import Perception
from tests.perception.oracle import watch
from tests.support import firm

CAMERA = Camera(lens=Lens.from_fov(80, 640, 360))
NAVIGATION = [Imu(), Gnss()]
BOAT = Body(fleet.motorboat(7), Course(8, 40, heading_deg=90))
BUOY = Body(fleet.buoy(), Course(-5, 20))
QUAY = Body(fleet.quay(120), Course(0, 33, heading_deg=90))  # its face is at y = 30


def world_of(*bodies, roll_deg=0.0):
    return World(bodies, OwnBoat(Course(0, 0, heading_deg=0), roll_deg=roll_deg))


def labelled(scene, label):
    (detection,) = [detection for detection in scene.detections if detection.label == label]
    return detection


def picture(png):
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)


def test_a_camera_alone_ranges_and_tracks_but_frees_nothing():
    scene = watch(world_of(BOAT, BUOY), [CAMERA, *NAVIGATION], 1.2)[0][-1]
    assert scene.status is Status.OK
    assert labelled(scene, "buoy").position_m == pytest.approx((-5, 19.6), abs=1.5)
    assert labelled(scene, "motorboat").position_m == pytest.approx((8, 39), abs=4)
    assert sorted(track.label for track in firm(scene)) == ["buoy", "motorboat"]
    assert not scene.grid.free.any()
    assert 25 <= scene.grid.value_at(0, 15) <= 49
    assert [scene.grid.value_at(*place) for place in ((0, -10), (30, 10), (10, 50), (0, 2.5))] == [255] * 4


def test_water_is_free_where_the_radar_agrees():
    grid = watch(world_of(BOAT, BUOY), [CAMERA, Radar(fov_deg=50), *NAVIGATION])[0][-1].grid
    assert grid.is_free(0, 15, 1) and grid.is_free(4, 21)
    assert grid.is_occupied(-5, 19.6)
    assert 25 <= grid.value_at(9, 15) <= 49, "the radar does not look there"
    assert not grid.is_free(-9, 35), "it is behind the buoy"


def test_a_dead_radar_agrees_with_nothing():
    def without_radar(frame):
        return replace(frame, radar_scans=())

    assert not watch(world_of(), [CAMERA, Radar(), *NAVIGATION], change_frame=without_radar)[0][-1].grid.free.any()


@pytest.mark.parametrize("ranger", [Radar(), Lidar()], ids=["radar", "lidar"])
def test_what_the_camera_calls_water_clears_no_cell_that_another_sensor_marks(ranger):
    scenes = watch(world_of(BOAT), [CAMERA, ranger, *NAVIGATION], 0.7, blind_to=["motorboat"])[0]
    assert scenes[-1].grid.occupied[275:283, 208:224].any()
    assert not any(scenes[-1].grid.is_free(x, 40) for x in (6, 8, 10))
    assert any(found.position_m[1] > 38 and not found.label for scene in scenes for found in scene.detections)


def test_a_box_blocks_water_that_the_mask_missed():
    grid = watch(world_of(BUOY), [CAMERA, *NAVIGATION], masks=False)[0][-1].grid
    assert grid.occupied[234:242, 188:193].any()


@pytest.mark.parametrize("ranger", [Radar(), Lidar()], ids=["radar", "lidar"])
def test_a_box_names_the_object_that_it_shows_and_not_the_quay_behind(ranger):
    scenes, oracle = watch(world_of(BUOY, QUAY), [CAMERA, ranger, *NAVIGATION], 1.0)
    named = [labelled(scene, "buoy") for scene in scenes]
    assert all(np.hypot(*(buoy.position_m - (-5, 20))) < 1.5 for buoy in named)
    assert any(set(buoy.sensors) == {"camera", ranger.name} for buoy in named)
    left, top, width, height = cv2.boundingRect((oracle.image.sources == 0).view(np.uint8))
    box = named[-1].image_box
    assert (box.x_min, box.y_min, box.x_max, box.y_max) == pytest.approx((left, top, left + width, top + height))


def test_radar_returns_reach_the_network_on_their_object():
    _, oracle = watch(world_of(BOAT, roll_deg=6), [CAMERA, Radar(), *NAVIGATION])
    rows, columns = np.nonzero(oracle.image.sources == 0)
    x, y, range_m = np.median(oracle.returns, axis=0)
    assert columns.min() < x < columns.max() and rows.min() - 10 < y < rows.max() + 10
    assert range_m == pytest.approx(38, abs=1.5)


def test_radar_corrects_a_camera_that_is_mounted_off_and_the_correction_spreads():
    """The rig says level, and the camera looks 0.5 degrees down: 28 m seems 34 m. The radar sees only the middle."""

    def quay_m(sensors):
        tilted = [replace(CAMERA, rpy_deg=(0, 0.5, 0)), *sensors, *NAVIGATION]
        scene = watch(world_of(QUAY), tilted, rig_changes={"camera": {"rpy_deg": (0, 0, 0)}}, depth_error=1.2)[0][-1]
        range_m = picture(scene.depth_maps[0].png) / 100
        waterline_m = range_m[(range_m > 0).argmax(axis=0), np.arange(range_m.shape[1])]
        ahead_m = waterline_m / np.hypot(1, (np.arange(192) + 0.5 - 96) / 96 * np.tan(np.radians(40)))
        return np.median(ahead_m[86:106]), np.median(ahead_m[50:62])

    assert min(quay_m([])) > 32
    middle_m, aside_m = quay_m([Radar(fov_deg=20)])
    assert middle_m == pytest.approx(28.2, abs=1)
    assert aside_m < 31.5


@pytest.mark.parametrize("lens", [Camera().lens, Lens.from_fov(118, 640, 360), Lens.from_fov(160, 640, 360)])
def test_the_shoreline_stays_put_under_8_degrees_of_roll(lens):
    scenes, _ = watch(world_of(QUAY, roll_deg=8), [Camera(lens=lens, rate_hz=1.5), Imu(tilt_error_deg=0), Gnss()], 7)
    rolls_deg = [np.degrees(np.arcsin(scene.own_ship.world_from_body.rotation[2, 1])) for scene in scenes]
    assert min(rolls_deg) < -5 and max(rolls_deg) > 5
    pixel_m = 28.2**2 / (lens.fy_px * 1.4)  # at the quay
    for scene in scenes:
        places_m = (np.argwhere(scene.grid.occupied)[:, ::-1] + 0.5) * 0.5 + scene.grid.origin_m
        for side in (-1, 1):
            assert np.median(places_m[np.abs(places_m[:, 0] - side * 14) < 4, 1]) == pytest.approx(30, abs=pixel_m)


def test_the_open_horizon_is_no_wall():
    assert not watch(world_of(roll_deg=5), [CAMERA, *NAVIGATION], 1.0)[0][-1].grid.occupied.any()


def test_the_bow_mask_hides_the_own_boat_and_what_lies_under_it():
    own_bow = Body(fleet.kayak(), Course(0, 5, heading_deg=0))
    mask = {"camera": {"bow_mask": ((0.35, 1), (0.4, 0.55), (0.6, 0.55), (0.65, 1))}}
    assert labelled(watch(world_of(own_bow, BUOY), [CAMERA, *NAVIGATION])[0][-1], "kayak")
    scene = watch(world_of(own_bow, BUOY), [CAMERA, *NAVIGATION], rig_changes=mask)[0][-1]
    assert [detection.label for detection in scene.detections] == ["buoy"]
    assert (scene.grid.cells[204:230, 199:201] == 255).all()
    water = picture(scene.water_masks[0].png)
    assert not water[-20, 384] and water[-20, 100] and not water[20, 100]


def test_a_covered_lens_sees_no_water():
    def covered(frame):
        return replace(frame, images=tuple(replace(image, data=np.full_like(image.rgb(), 3)) for image in frame.images))

    scene = watch(world_of(), [CAMERA, *NAVIGATION], change_frame=covered)[0][-1]
    assert scene.status is Status.BLIND and "covered" in scene.sensors[0].detail
    assert (scene.grid.cells == 255).all()


def test_a_camera_of_unknown_height_gives_bearings():
    scene = watch(world_of(BUOY), [CAMERA, *NAVIGATION], rig_changes={"camera": {"position_m": None}})[0][-1]
    buoy = labelled(scene, "buoy")
    assert buoy.position_m is None and np.degrees(buoy.bearing_rad) == pytest.approx(360 - 15.4, abs=1)
    assert scene.status is Status.BLIND and (scene.grid.cells == 255).all()


@pytest.mark.parametrize("seed", range(5))
def test_one_anchor_is_the_product_of_two_gaussians_and_no_mark_grows_less_sure(seed):
    rng = np.random.default_rng(seed)
    seen = InverseRange(rng.uniform(0.01, 0.1, 30), rng.uniform(0.002, 0.02, 30))
    radar = InverseRange(rng.uniform(0.01, 0.1, 1), rng.uniform(0.001, 0.01, 1))
    joined = correct(rng.uniform(-1, 1, 30), seen, Anchors(np.array([7]), radar)).inverse_range
    weights = np.array([seen.sigma_per_m[7], radar.sigma_per_m[0]]) ** -2
    assert joined.per_m[7] == pytest.approx(np.average([seen.per_m[7], radar.per_m[0]], weights=weights))
    assert joined.sigma_per_m[7] == pytest.approx(weights.sum() ** -0.5)
    assert (joined.sigma_per_m <= seen.sigma_per_m).all()


def unheard(frame):
    """The radar works, but has returns only from far away."""
    far = (
        replace(s, xyz_m=np.array([[150, 90, 0]], np.float32), doppler_mps=None, power_db=None)
        for s in frame.radar_scans
    )
    return replace(frame, radar_scans=tuple(far))


def test_camera_and_radar_free_nothing_inside_or_behind_what_a_lidar_sees():
    hull = Body(fleet.quay(6, 6, 3), Course(0, 15))
    sensors = [CAMERA, Radar(), Lidar(), *NAVIGATION]
    grid = watch(world_of(hull), sensors, blind_to=["quay"], change_frame=unheard)[0][-1].grid
    assert not any(grid.is_free(0, y_m) for y_m in range(12, 30))


def test_no_water_is_free_under_a_faint_box():
    sensors, faults = [CAMERA, Radar(), *NAVIGATION], {"masks": False, "existence": 0.15, "change_frame": unheard}
    scene = watch(world_of(BUOY), sensors, **faults)[0][-1]
    assert labelled(scene, "buoy").track_id == 0
    assert scene.grid.is_free(0, 20) and not scene.grid.is_free(-5, 20)


def test_a_radar_that_has_no_returns_agrees_with_nothing():
    def blinded(frame):
        return replace(frame, radar_scans=tuple(replace(s, xyz_m=s.xyz_m * np.nan) for s in frame.radar_scans))

    assert not watch(world_of(BOAT), [CAMERA, Radar(), *NAVIGATION], change_frame=blinded)[0][-1].grid.free.any()


@pytest.mark.parametrize("existences", [(0.15, 0.95), (0.95, 0.15)])
def test_two_cameras_make_one_tracked_object(existences):
    world = world_of(BUOY)
    oracle, sure = watch(world, [CAMERA, *NAVIGATION])[1], itertools.cycle(existences)

    def detect(*arguments):
        oracle.existence = next(sure)
        return oracle.detect(*arguments)

    rig = Rig(sensors={name: CAMERA.describe() for name in "ab"})
    images = [CameraImage(name, 1, picture(oracle.image.data)) for name in "ab"]
    scene = Perception(rig, model=SimpleNamespace(classes=oracle.classes, detect=detect)).step(Frame.of(1, images))
    assert [(set(found.sensors), found.track_id) for found in scene.detections] == [({"a", "b"}, 1)]
