"""Water stays free while nothing could have reached it unseen."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from masthead.evaluation.sequences import count_water_ahead
from masthead.messages import CellReason, Status
from masthead.sim import Body, Camera, Course, Gnss, Imu, OwnBoat, Radar, Simulator, World, fleet
from masthead.sim.missions import make_mission
from tests.perception.offline import Perception
from tests.perception.oracle import watch
from tests.world.voyages import (
    EAST,
    NORTH,
    SOUTH,
    WEST,
    basin,
    free_cells_on,
    last,
    lidar,
    reason,
    steered,
    voyage,
    with_points,
)

UNDER_WAY = OwnBoat(Course(-10, 0, EAST, 2), roll_deg=1)


def is_likely(scene, x_m, y_m):
    return 25 <= scene.grid.value_at(x_m, y_m) <= 49


@pytest.mark.parametrize("named", [False, True], ids=["keys of 0.1", "named"])
@pytest.mark.parametrize(
    ("model", "height_m"), [("VLP-16", 0.6), ("VLP-16", 1.8), ("OS1-32", 1.8), ("Mid-360", 0.6), ("HAP", 0.6)]
)
def test_sparse_beams_add_up_to_free_water(model, height_m, named):
    scene = last(voyage(basin(), UNDER_WAY, [lidar(model, height_m, named=named)], 5))
    cells = count_water_ahead(scene, World(basin()), 5)
    assert cells["free_ahead"] >= 0.7 * cells["water_ahead"] and scene.sensors[0].detail == ""


def test_the_blind_ring_is_unknown_at_launch_and_free_under_way_and_after_stopping():
    scenes = [s for _, s in voyage(basin(), steered(-25, (0, 0, 2), (3, 0, 9), (0, 0, 25)), [lidar("VLP-16", 1.8)], 24)]
    assert reason(scenes[15], -22, 0) == ("BLIND_RING", "lidar") and scenes[15].grid.value_at(-22, 0) == 255
    assert reason(scenes[15], 0, 26)[0] == "HIDDEN"
    for scene in scenes[80:]:
        assert scene.grid.is_free(*scene.own_ship.position_m, radius_m=4)
    assert reason(scene, *scene.own_ship.position_m) == ("REMEMBERED", "lidar")


@pytest.mark.parametrize(("model", "height_m"), [("VLP-16", 1.8), ("OS1-64", 0.6), ("Mid-360", 0.6)])
@pytest.mark.parametrize("speed_mps", [5, 15])
def test_a_passing_boat_is_on_no_free_cell_while_the_scene_is_valid(model, height_m, speed_mps):
    boat = Body(fleet.motorboat(8), Course(-70, 15, EAST, speed_mps))
    own, shore = OwnBoat(roll_deg=1), Body(fleet.quay(120), Course(0, -30, EAST))
    for time_s, scene in voyage([boat, shore], own, [lidar(model, height_m)], 110 / speed_mps):
        assert not any(free_cells_on(boat, scene, time_s + later_s) for later_s in (-0.05, 0, 0.5))
        for track, later_s in itertools.product([t for t in scene.tracks if t.position_m[1] > 0], (0, 0.5, 1)):
            assert not any(scene.grid.is_free(*point_m) for point_m in track.outline_m + later_s * track.velocity_mps)
    assert scene.grid.is_free(0, 9)


@pytest.mark.parametrize("model", ["VLP-16", "OS1-64", "Mid-360"])
@pytest.mark.parametrize("shape", [fleet.crate(3, 1.4, 0.6, fleet.RED), fleet.motorboat(5)], ids=["low", "cabin"])
def test_a_boat_from_behind_a_pier_is_never_on_free_water_in_the_blind_ring(model, shape):
    # Own boat sails west along the open side of the pier's lee, so that water was seen to be clear. It stops at (0, 0).
    pier, own = Body(fleet.quay(20, 2, 3), Course(6, 24, NORTH)), steered(-20, (3, 0, 7.2), (0, 0, 30))
    own = replace(own, course=mirrored(own.course))
    boat = Body(shape, Course(9 + 4 * 12 * 0.3, 20 + 4 * 12 * 0.954, 197.5, 4))
    entered = False
    for time_s, scene in voyage([pier, boat, Body(fleet.quay(90), Course(0, -28, EAST))], own, [lidar(model, 1.8)], 21):
        assert not free_cells_on(boat, scene, time_s)
        entered |= np.linalg.norm(boat.truth_at(World().sea, time_s).position_m - scene.own_ship.position_m) < 3.5
        assert not 10 < time_s < 10.1 or scene.grid.is_free(*scene.own_ship.position_m, radius_m=3)
    assert entered


def mirrored(course):
    class Mirrored:
        def at(self, times_s):
            places_m, yaws_rad = course.at(times_s)
            return places_m * (-1, 1), np.pi - yaws_rad

    return Mirrored()


def test_the_lee_of_a_pier_is_not_free_though_it_was_clear():
    pier = Body(fleet.quay(10, 2, 3), Course(0, 13, NORTH))
    scenes = [s for _, s in voyage([pier, *basin()], OwnBoat(Course(12, 0, WEST, 3)), [lidar("OS1-64", 1.8)], 8)]
    assert scenes[10].grid.is_free(4, 16) and not scenes[-1].grid.is_free(4, 16)
    assert reason(scenes[-1], 4, 16) == ("HIDDEN", "lidar")


@pytest.mark.parametrize(("model", "speed_mps"), [("VLP-16", 2), ("VLP-16", 0.2), ("OS1-32", 0.2), ("Mid-360", 0.7)])
def test_a_low_boat_that_stops_in_the_blind_ring_keeps_it_from_being_free(model, speed_mps):
    start_m = 16 if model == "Mid-360" else 9
    stop_s = 9 + start_m / speed_mps

    class Drifting(Course):
        def at(self, times_s):
            return super().at(np.clip(times_s, 9, stop_s) - 9)

        def speed_at(self, time_s):
            return self.speed_mps * (9 < time_s < stop_s)

    boat, own = (
        Body(fleet.crate(2, 1, 0.6), Drifting(2, start_m, SOUTH, speed_mps)),
        steered(-24, (4, 0, 6.7), (0, 0, 99)),
    )
    end_s = stop_s + max(32, 10 / speed_mps)  # By then its drift would have taken it out of the ring.
    for time_s, scene in voyage([boat, *basin(45, 32)], own, [lidar(model, 1.8)], end_s):
        assert not free_cells_on(boat, scene, time_s)
        assert not 8.8 < time_s < 8.9 or scene.grid.is_free(2, 0, 1)
    assert reason(scene, 2, 0) == ("BLIND_RING", "lidar")


def test_a_mid_360_on_a_mast_keeps_its_ring_between_buoys():
    buoys = [Body(fleet.crate(0.6, 0.6, 0.6), Course(x_m, y_m)) for x_m in (-10, 0, 10) for y_m in (-4, 4)]
    scene = last(voyage([*buoys, *basin(60)], steered(-36, (4, 0, 9.7), (0, 0, 30)), [lidar("Mid-360", 1.8)], 22))
    assert scene.grid.is_free(*scene.own_ship.position_m, radius_m=2)


@pytest.mark.parametrize("seed", [301, 303, 319])
def test_the_first_scan_of_an_undeclared_pattern_that_does_not_repeat_frees_nothing(seed):
    mission = make_mission("channel" if seed == 301 else "high-bridge", seed, 2)
    world = World(mission.bodies, OwnBoat(mission.start, mission.roll_deg, mission.roll_deg / 2), mission.sea)
    simulator = Simulator(world, [lidar("Mid-360", 1.8), Imu(), Gnss()], seed)
    assert not Perception(simulator.rig).step(next(simulator.frames(1))).grid.free.any()


def test_a_berth_in_a_corner_of_a_basin_has_free_water_ahead():
    pontoons = [Body(fleet.pontoon(12, 1.5, 0.5), Course(-1, 2.8)), Body(fleet.pontoon(2, 30, 0.5), Course(-6, 0))]
    for time_s, scene in voyage([*pontoons, *basin(50, 35)], OwnBoat(roll_deg=1), [lidar("OS1-64", 0.6)], 3):
        assert scene.grid.is_free(10, -2, 1), time_s


@pytest.mark.parametrize(("late_s", "is_free"), [(0.3, True), (0.8, False)])
def test_scans_that_come_a_little_late_free_water_and_later_ones_are_named(late_s, is_free):
    def delay(frame, _):
        return replace(
            frame, lidar_scans=tuple(replace(s, stamp_ns=s.stamp_ns - round(late_s * 1e9)) for s in frame.lidar_scans)
        )

    scene = last(voyage(basin(), OwnBoat(), [lidar("OS1-32", 0.6)], 3, change=delay))
    assert scene.grid.is_free(8, 0, 2) == is_free and ("0.8 s late" in scene.sensors[0].detail) != is_free


def test_the_blind_ring_survives_a_dropped_scan_but_not_a_long_outage():
    def ring_is_free(outage_s, end_s):
        def drop(frame, time_s):
            return replace(frame, lidar_scans=()) if 8 < time_s < 8 + outage_s else frame

        own = steered(-20, (3, 0, 5), (0, 0, 20))
        scene = last(voyage(basin(), own, [lidar("VLP-16", 1.8)], end_s, change=drop))
        return scene.grid.is_free(*scene.own_ship.position_m, radius_m=3)

    assert ring_is_free(0.5, 8.8) and ring_is_free(2, 18) and not ring_is_free(6, 18)


def test_a_lidar_that_stops_frees_nothing_though_a_radar_goes_on():
    def drop(frame, time_s):
        return replace(frame, lidar_scans=()) if time_s > 3 else frame

    for time_s, scene in voyage(basin(), UNDER_WAY, [lidar("OS1-32", 1.8), Radar()], 4.5, change=drop):
        assert time_s < 3.4 or not scene.grid.free.any()
    assert scene.status is Status.DEGRADED


def test_with_nothing_in_range_silence_is_likely_water_with_the_reason():
    scene = last(voyage([], UNDER_WAY, [lidar("OS1-128", 1.8)], 1))
    assert is_likely(scene, 10, 0) and is_likely(scene, -30, 9) and not scene.grid.free.any()
    assert reason(scene, 10, 0) == ("UNCONFIRMED", "lidar")
    assert scene.status is Status.OK and "nothing is in range" in scene.sensors[0].detail


def test_silence_is_free_where_a_radar_agrees():
    scene = last(voyage([], UNDER_WAY, [lidar("OS1-128", 1.8), Radar()], 5))
    assert scene.grid.is_free(0, 0, 1.5) and scene.grid.is_free(10, 0) and is_likely(scene, -10, 20)


def test_silence_is_free_where_a_camera_agrees():
    scene = watch(World(own=OwnBoat(Course(heading_deg=EAST))), [lidar("OS1-64", 1.8), Camera(), Imu(), Gnss()], 1)[0][
        -1
    ]
    assert scene.grid.is_free(15, 0, 2) and is_likely(scene, -15, 0)


@pytest.mark.parametrize(
    ("points_m", "detail"),
    [(np.empty((0, 3)), "sees nothing"), (np.random.default_rng(0).normal(0, 0.1, (300, 3)), "its own window")],
)
def test_a_lidar_that_is_covered_under_way_gives_no_water_though_a_radar_agrees(points_m, detail):
    def cover(frame, time_s):
        return with_points(frame, lambda _: (points_m + 1e-4 * time_s).astype("f4")) if time_s > 2 else frame

    buoy = Body(fleet.crate(1, 1, 1), Course(15, 4))
    for time_s, scene in voyage([buoy, *basin()], UNDER_WAY, [lidar("OS1-64", 1.8), Radar()], 5, change=cover):
        assert time_s < 2.4 or (scene.grid.cells >= 50).all()
    assert detail in scene.sensors[0].detail and scene.grid.is_occupied(14.6, 4)


@pytest.mark.parametrize(
    ("sensor", "rig_changes", "detail"),
    [
        (lidar("VLP-16", 1.8), {"lidar": {"vertical_fov_deg": None, "resolution_deg": None}}, "declare its model"),
        (lidar("OS1-64", 1.8), {"imu": {"angle_sigma_deg": 1.5}}, "only within 10 m: roll and pitch"),
        (lidar("OS1-64", 1.8), {"lidar": {"range_m": 12}}, "only within 12 m: that is its range_m"),
        (lidar("Mid-360", 2.4, named=True), {}, "within 15 m is under its lowest beam"),
    ],
)
def test_health_says_why_little_water_is_free(sensor, rig_changes, detail):
    assert detail in last(voyage(basin(), OwnBoat(), [sensor], 2, rig_changes=rig_changes)).sensors[0].detail


def test_with_no_position_nothing_adds_up_and_health_says_so():
    scene = last(voyage(basin(), UNDER_WAY, [lidar("Mid-360", 0.6)], 2, change=lambda f, _: replace(f, fixes=())))
    assert not scene.grid.free.any() and "no position and heading" in scene.sensors[0].detail
    assert reason(scene, 10, 0) == ("BETWEEN_BEAMS", "lidar")


def test_a_lower_top_speed_lets_water_stay_free_out_of_view():
    def abeam(top_speed_mps):
        own = OwnBoat(Course(-20, 0, EAST, 3))
        return reason(last(voyage(basin(), own, [lidar("HAP", 0.6)], 7, top_speed_mps=top_speed_mps)), 1, 1)[0]

    assert (abeam(5), abeam(0.5)) == ("REACHABLE", "REMEMBERED")


def test_rows_that_differ_from_the_data_sheet_are_taken_from_the_returns():
    # The rig says 45 degrees, and the unit has 42.4 and looks 0.6 degrees high.
    sensor, buoys = (
        lidar("OS1-32", 1.8, vertical_fov_deg=(-20.6, 21.8)),
        [Body(fleet.crate(0.6, 0.6, 0.5), Course(x, x / 3 - 9)) for x in range(14, 44, 3)],
    )
    declared = {"lidar": {"vertical_fov_deg": (-22.5, 22.5), "resolution_deg": (0.35, 45 / 31)}}
    for time_s, scene in voyage([*buoys, *basin()], OwnBoat(), [sensor], 1, rig_changes=declared):
        assert not any(free_cells_on(buoy, scene, time_s) for buoy in buoys)


def test_every_cell_s_reason_fits_its_value():
    sensors, bodies = [lidar("VLP-16", 1.8), Radar()], [Body(fleet.motorboat(), Course(10, 12, WEST, 4)), *basin(70)]
    grid = last(voyage(bodies, UNDER_WAY, sensors, 3)).grid
    given = {
        name: {CellReason(r).name for r in np.unique(grid.reasons[flags])}
        for name, flags in {"free": grid.free, "occupied": grid.occupied, "unknown": grid.cells == 255}.items()
    }
    assert given["free"] == {"SEEN", "REMEMBERED"} and given["occupied"] <= {"SEEN", "REMEMBERED", "TRACK"}
    assert {"OUT_OF_VIEW", "HIDDEN", "BLIND_RING", "BETWEEN_BEAMS", "REACHABLE"} <= given["unknown"]
    assert not given["unknown"] & {"SEEN", "REMEMBERED", "UNCONFIRMED"}
