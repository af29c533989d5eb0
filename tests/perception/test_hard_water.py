"""Hard cases on simulated water, all under the default config."""

from collections import Counter

import numpy as np
import pytest

from masthead.evaluation.scene_checks import fill, iou
from masthead.perception.camera import Band
from masthead.perception.proximity import ProximityGrid
from masthead.sim import (
    Body,
    Camera,
    Course,
    Gnss,
    Imu,
    Lidar,
    OwnBoat,
    Sea,
    Simulator,
    Weather,
    World,
    fleet,
    scenarios,
)
from tests.perception.offline import Perception
from tests.support import firm, places


def run(world, *sensors, duration_s=0.2):
    simulator = Simulator(world, [*sensors, Imu(), Gnss()])
    perception = Perception(simulator.rig)
    for frame in simulator.frames(duration_s):
        yield frame, perception.step(frame)


def first_scene(world, *sensors):
    return next(scene for frame, scene in run(world, *sensors) if frame.lidar_scans)


def owners(scene, world):
    """How many detections lie on each body."""

    def outside_m(body, detection):
        in_body_m = body.pose_at(world.sea, 0.0).inverse().apply([*detection.position_m, 0])[:2]
        return np.max(np.abs(in_body_m) - body.shape.footprint_m.max(axis=0))

    afloat = [found for found in scene.detections if found.bottom_m < 5]  # not a foremast whose deck is out of sight
    return Counter(int(np.argmin([outside_m(body, found) for body in world.bodies])) for found in afloat)


@pytest.mark.parametrize("model", ["64", "128", "paper"])
@pytest.mark.parametrize(
    ("heading_deg", "apart_m"),
    [(0, (0, 6.6)), (90, (0, 2.82)), (270, (0, 2.82)), (80, (-0.49, 2.777)), (110, (0.964, 2.65))],
    ids=["end to end", "sterns", "bows", "turned to port", "turned to starboard"],
)
def test_moored_boats_are_two_while_a_grazing_hull_and_a_striped_pontoon_are_one_each(model, heading_deg, apart_m):
    half_m = np.array(apart_m) / 2  # 0.6 m between the hulls
    world = World(
        (
            Body(fleet.motorboat(6), Course(20 - half_m[0], -half_m[1], heading_deg)),
            Body(fleet.motorboat(6), Course(20 + half_m[0], half_m[1], heading_deg)),
            Body(fleet.ship(100, fleet.WHITE), Course(62, 48, heading_deg=62)),
            Body(fleet.pontoon(12, 3), Course(17, -15, heading_deg=130)),
        )
    )
    assert owners(first_scene(world, Lidar.preset(model)), world) == {0: 1, 1: 1, 2: 1, 3: 1}


@pytest.mark.parametrize("seed", [0, 1])
def test_among_whitecaps_with_8_degrees_of_roll_only_the_buoy_is_confirmed(seed):
    world = World(
        (Body(fleet.buoy(), Course(18, 6)),), OwnBoat(roll_deg=8, pitch_deg=2), Sea(0.1, 0.05, whitecaps=8, seed=seed)
    )
    scenes = [scene for _, scene in run(world, Lidar(columns=1024), duration_s=8)]
    assert sum(len(scene.detections) > 1 for scene in scenes) > 20  # the whitecaps are seen
    assert {track.id for scene in scenes for track in firm(scene)} == {firm(scenes[-1])[0].id}
    np.testing.assert_allclose(places(firm(scenes[-1])), [[18, 6]], atol=0.5)


def test_rain_and_spray_confirm_nothing():
    world = World(
        (Body(fleet.buoy(), Course(18, 6)),), OwnBoat(roll_deg=5), Sea(0.3, 0.2), Weather(rain_returns=200, spray=True)
    )
    for _, scene in run(world, Lidar(columns=1024), duration_s=5):
        assert all(np.linalg.norm(track.position_m - [18, 6]) < 1 for track in firm(scene))
        assert scene.sensors[0].clutter_count > 100


@pytest.mark.parametrize("model", ["16", "64", "128", "paper", "rosette"])
def test_every_pattern_gives_the_same_objects(model):
    world = World(
        (
            Body(fleet.buoy(0.6), Course(14, 3)),
            Body(fleet.motorboat(7), Course(25, -4, heading_deg=20)),
            Body(fleet.quay(16), Course(42, 9, heading_deg=20)),
        )
    )
    scene = first_scene(world, Lidar.preset(model))
    assert owners(scene, world) == {0: 1, 1: 1, 2: 1}
    assert scene.grid.free.any() == (model != "rosette")  # its holes could hide a boat


def test_two_lidars_give_one_detection_and_each_clears_its_own_side():
    world = World(
        (Body(fleet.motorboat(9), Course(0, 20)), Body(fleet.buoy(), Course(20, 0)), Body(fleet.buoy(), Course(-20, 0)))
    )
    fore = Lidar(name="fore", position_m=(2, 0, 2), fov_deg=190, columns=950)
    aft = Lidar(name="aft", position_m=(-2, 0, 2), rpy_deg=(0, 0, 180), fov_deg=200, columns=1000)
    scene = next(scene for frame, scene in run(world, fore, aft, duration_s=0.3) if len(frame.lidar_scans) == 2)
    assert owners(scene, world) == {0: 1, 1: 1, 2: 1}
    boat = max(scene.detections, key=lambda detection: detection.box.length_m)
    assert set(boat.sensors) == {"fore", "aft"}
    assert boat.box.length_m == pytest.approx(9, abs=0.6)
    assert scene.grid.is_free(15, -8) and scene.grid.is_free(-15, -8)


def test_a_lidar_that_hangs_upside_down_sees_a_boat_whole():
    world = World((Body(fleet.motorboat(9), Course(20, 0)),))
    assert owners(first_scene(world, Lidar(rpy_deg=(180, 0, 0))), world) == {0: 1}


@pytest.mark.parametrize(("exposure", "salient"), [(1.0, True), (0.01, False)])
def test_a_contour_leaves_out_the_reflection_and_at_night_the_box_stands(exposure, salient):
    world = World((Body(fleet.buoy(0.8), Course(12, 1)),), weather=Weather(exposure=exposure))
    frame, scene = next(run(world, Lidar(), Camera()))
    (detection,), truth = scene.detections, frame.images[0].sources == 0
    assert detection.image_box.y_max == pytest.approx(np.nonzero(truth)[0].max(), abs=4)
    if salient:
        assert iou(truth, fill(detection.image_contour_px, truth.shape)) > 0.75
    else:
        assert not len(detection.image_contour_px)


def test_the_band_widens_stage_one_for_far_returns_near_the_horizon():
    band = Band(left_rad=0.5, span_rad=1.0, left_slope=0.0, right_slope=0.0, half_height=0.05)
    points_m = np.array(
        [[80, 0, 1], [80, 2.8, 1], [80, 20, 9], [80, 22.8, 9], [20, 0, 0], [-80, 0, 1]], np.float32
    ).T.copy()
    grid = ProximityGrid(0.5, 0.02, 200)
    assert band.contains(points_m).tolist() == [True, True, False, False, False, False]
    assert [grid.label(grid.cells(points_m), wide)[1] for wide in (None, band.contains(points_m))] == [6, 5]


def test_on_calm_water_hulls_and_their_mirror_images_do_not_tilt_the_surface_over_a_pontoon():
    world = scenarios.assorted(100_117)
    pontoons = [body for body in world.bodies if body.shape.kind == "pontoon"]
    grid = first_scene(world, Lidar(position_m=(0, 0, 2.0))).grid
    assert world.sea.return_share == 0 and grid.free.any()
    assert pontoons and not any(grid.is_free(body.course.x_m, body.course.y_m) for body in pontoons)
