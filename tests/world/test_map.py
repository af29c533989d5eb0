"""What is seen is remembered until it is seen to have gone."""

from dataclasses import replace

import numpy as np
import pytest

from masthead.messages import CellReason, RadarScan
from masthead.sim import Body, Camera, Course, Gnss, Imu, OwnBoat, Radar, World, fleet
from masthead.sim.motion import Handling, SteeredCourse
from tests.perception.offline import Perception
from tests.perception.oracle import watch
from tests.support import boat_rig, level_frame, post, scan_boxes
from tests.world.voyages import EAST, NORTH, basin, free_cells_on, last, lidar, occupied_near, reason, steered, voyage

BUOY, DOCK = fleet.crate(0.55, 0.55, 0.55, fleet.RED), fleet.pontoon(2.5, 8, 0.4)


@pytest.mark.parametrize("model", ["VLP-16", "Mid-360", "HAP"])
@pytest.mark.parametrize("shape", [BUOY, DOCK], ids=["buoy", "dock"])
def test_a_low_thing_stays_occupied_while_the_boat_lies_beside_it(model, shape):
    thing = Body(shape, Course(shape.length_m / 2, 0, EAST))  # Its near side is at x = 0.
    own = steered(-22, (3, 0, 7), (0, 0, 20))
    for time_s, scene in voyage([thing, *basin()], own, [lidar(model, 1.8)], 19):
        assert time_s < 3 or not free_cells_on(thing, scene, time_s)
        assert time_s < 6 or occupied_near(scene, 0.1, 0)
    assert -3 < scene.own_ship.position_m[0] < -1.5
    assert ("REMEMBERED", "lidar") in (reason(scene, 0.1, y_m) for y_m in (-0.2, 0.2))


def test_a_quay_stays_occupied_when_a_forward_looking_lidar_turns_away():
    own = steered(-4, (0, 0, 2), (0, 30, 8), (0, 0, 14))
    scene = last(voyage([Body(fleet.quay(30), Course(3, 0, NORTH)), *basin()], own, [lidar("HAP", 0.6)], 14))
    assert abs(scene.own_ship.world_from_body.yaw_rad) > 3
    assert all(occupied_near(scene, 0, y_m) for y_m in range(-5, 6))


@pytest.mark.parametrize(("clearance_m", "passable"), [(2.4, False), (4.0, True)])
def test_water_is_free_only_up_to_the_air_draught(clearance_m, passable):
    bridge = Body(fleet.bridge(44, clearance_m, deck_m=0.4, width_m=2), Course(1, 0, NORTH))
    own = steered(-32, (3, 0, 10.2), (0, 0, 18))
    for time_s, scene in voyage([bridge, *basin()], own, [lidar("VLP-16", 0.6)], 17, air_draught_m=3):
        if time_s > 5:
            assert passable or not any(scene.grid.is_free(x_m, y_m) for x_m in (0.2, 1, 1.8) for y_m in (-3, 0, 3))
    assert -4 < scene.own_ship.position_m[0] < -2
    assert (occupied_near(scene, 0.1, 0), scene.grid.is_free(1, 0, 2)) == (not passable, passable)


def test_a_bridge_that_is_above_the_highest_beam_at_launch_leaves_its_water_unknown():
    bridge = Body(fleet.bridge(10, 2.4, width_m=2), Course(3, 0, NORTH))
    scene = last(voyage([bridge, *basin()], OwnBoat(), [lidar("VLP-16", 0.6)], 2, air_draught_m=3))
    assert not scene.grid.is_free(3, 0) and reason(scene, 3, 0) == ("BLIND_RING", "lidar")
    assert scene.grid.is_free(-5, 0), "nothing stands there that could hold up a bridge"


@pytest.mark.parametrize(("model", "height_m"), [("VLP-16", 0.6), ("OS1-64", 1.8), ("Mid-360", 0.6)])
def test_the_berth_of_a_boat_that_leaves_is_free_within_2_s(model, height_m):
    course = SteeredCourse(Course(0, 12, EAST), Handling(acceleration_mps2=2))
    course.steer(0, 0, 4)
    course.steer(3, 0, 14)
    course.speed_at = lambda _: 0.0  # It skews the boat within a sweep, which does not matter here.
    course.x_m = course.speed_mps = 0
    boat = Body(fleet.motorboat(7), course)
    berth_m, freed_s, left_s = np.arange(-3.0, 4), {}, {}
    for time_s, scene in voyage([boat, *basin()], OwnBoat(roll_deg=1), [lidar(model, height_m)], 12):
        assert not free_cells_on(boat, scene, time_s)
        for x_m in berth_m:
            if boat.outline_at(time_s)[:, 0].min() > x_m + 1:
                left_s.setdefault(x_m, time_s)
            if scene.grid.is_free(x_m, 12):
                freed_s.setdefault(x_m, time_s)
    assert all(freed_s[x_m] - left_s[x_m] <= 2 for x_m in berth_m)
    assert not occupied_near(scene, 0, 12, 5)


@pytest.mark.parametrize(("model", "height_m"), [("VLP-16", 1.8), ("OS1-32", 0.6), ("Mid-360", 0.6)])
def test_a_boat_that_passes_leaves_no_trail(model, height_m):
    boat = Body(fleet.motorboat(8), Course(-22, 9, EAST, 2))  # Any faster, and its wake gives returns.
    for time_s, scene in voyage([boat, *basin()], OwnBoat(roll_deg=1), [lidar(model, height_m)], 18):
        stern_m = boat.outline_at(time_s - 2)[:, 0].min()
        assert not any(occupied_near(scene, x_m, 9, 2) for x_m in np.arange(-26, stern_m - 2, 2))
    assert scene.grid.is_free(0, 8.5)


def test_a_boat_that_passes_behind_a_pontoon_leaves_no_trail():
    bodies = [Body(fleet.motorboat(8), Course(-12, 16, EAST, 2)), Body(fleet.pontoon(60), Course(0, 9, EAST))]
    scene = last(voyage(bodies, OwnBoat(roll_deg=1), [lidar("OS1-64", 1.8)], 13))
    assert not any(occupied_near(scene, x_m, 16, 2) for x_m in range(-15, 5, 2))
    assert all(occupied_near(scene, x_m, 7.8) for x_m in range(-15, 15))


def test_what_a_radar_saw_is_remembered_out_of_view_and_fades_in_view():
    rig = boat_rig(radar={"kind": "radar", "position_m": [0, 0, 1], "fov_deg": 100, "range_m": 60})
    perception, rng = Perception(rig), np.random.default_rng(0)

    def step(tick, heading_deg, *places_m):
        echo = np.array([(*place_m, 0) for place_m in places_m]) + rng.normal(0, 0.01, 3)
        frame = level_frame(tick, None, RadarScan("radar", tick * 10**8, echo.astype("f4")), heading_deg=heading_deg)
        return perception.step(replace(frame, imu_samples=()))

    for tick in range(20):
        step(tick, 90, (20.2, 0.2))
    for tick in range(20, 120):
        scene = step(tick, 90 - min(4 * (tick - 20), 120), (50, 0))
    assert scene.grid.is_occupied(20.2, 0.2) and reason(scene, 20.2, 0.2) == ("REMEMBERED", "radar")
    for tick in range(120, 200):
        scene = step(tick, -30 + min(4 * (tick - 120), 120), (50, 0))
    assert not scene.grid.is_occupied(20.2, 0.2)


def test_what_a_camera_saw_is_remembered_when_it_turns_away():
    world = World((Body(fleet.buoy(0.8), Course(12, 0)),), steered(0, (0, 0, 4), (0, 35, 8), roll_deg=0))
    scene = watch(world, [Camera(), Radar(), Imu(), Gnss()], 8, change_frame=lambda f: replace(f, radar_scans=()))[0][
        -1
    ]
    assert occupied_near(scene, 11.3, 0, 1.0)
    assert {scene.sensors[i].name for i in scene.grid.sensors[scene.grid.reasons == CellReason.REMEMBERED]} == {
        "camera"
    }


def remembered_post():
    """A post that was seen for a second, and is then under the lowest beam."""
    perception = Perception(boat_rig())
    for tick in range(10):
        perception.step(level_frame(tick, scan_boxes([post(6.25, 0.25, 0.4, 0.6), post(30, 9, 3)])))
    for tick in range(10, 30):
        x_m = min(0.4 * (tick - 9), 4)
        scene = perception.step(
            level_frame(tick, scan_boxes([post(30 - x_m, 9, 3), post(6.25 - x_m, 0.25, 0.4, 0.6)]), at_m=(x_m, 0))
        )
    assert reason(scene, 6.25, 0.25) == ("REMEMBERED", "lidar")
    return perception, scan_boxes([post(26, 9, 3)])


def test_a_jump_of_the_receiver_carries_the_map_with_the_boat():
    perception, xyz_m = remembered_post()
    assert perception.step(level_frame(30, xyz_m, at_m=(4 + 40.3, -7.1))).grid.is_occupied(6.25, 0.25), "one wild fix"
    scene = perception.step(level_frame(31, xyz_m, at_m=(4 + 40.3, -7.1)))
    assert scene.grid.is_occupied(6.25 + 40.3, 0.25 - 7.1) and not scene.grid.is_occupied(6.25, 0.25)


def test_a_jump_of_the_compass_turns_the_map_with_the_boat():
    perception, xyz_m = remembered_post()
    scene = perception.step(level_frame(30, xyz_m, at_m=(4, 0), heading_deg=0))
    assert occupied_near(scene, 4 - 0.25, 2.25) and not occupied_near(scene, 6.25, 0.25)


def test_the_map_is_set_aside_while_there_is_no_position():
    perception, xyz_m = remembered_post()
    for tick in range(30, 70):  # One post is too little to carry the position on.
        scene = perception.step(replace(level_frame(tick, xyz_m), fixes=()))
    assert not scene.own_ship.position_valid and not occupied_near(scene, 2.25, 0.25)
    assert occupied_near(perception.step(level_frame(70, xyz_m, at_m=(4, 0))), 6.25, 0.25)


def test_a_buoy_stays_on_the_map_though_the_fixes_scatter():
    rng, buoy = np.random.default_rng(0), Body(BUOY, Course(0.3, 0))

    def scatter(frame, _):
        return replace(frame, fixes=tuple(replace(f, local_m=f.local_m + rng.normal(0, 0.3, 2)) for f in frame.fixes))

    own = steered(-22, (3, 0, 7), (0, 0, 20))
    for time_s, scene in voyage([buoy, *basin()], own, [lidar("VLP-16", 1.8)], 14, change=scatter):
        assert time_s < 6 or (scene.grid.is_occupied(0.2, 0) and not free_cells_on(buoy, scene, time_s))
