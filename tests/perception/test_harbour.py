"""Objects and tracks in a harbour, under the default config."""

import math

import numpy as np
import pytest

from masthead.evaluation import harbour
from masthead.evaluation.outlines import OpenWater, distance_m
from masthead.messages import Frame, NavigationFix, RadarScan, RiskLevel, by_risk
from masthead.sim import Body, Course, OwnBoat, Simulator, Weather, World, fleet, harbours, scenarios, standard_sensors
from masthead.sim.harbours import placed
from masthead.sim.world import seconds
from tests.perception.offline import Perception
from tests.support import TICK_NS, boat_rig, firm, level_frame, places, post, rig_of, scan_boxes
from tests.world.voyages import EAST, NORTH, WEST, last, lidar, voyage

RIGS = [("VLP-16", 1.8), ("OS1-64", 1.8), ("Mid-360", 0.6)]
QUAY = (-45, 45, 12, 18, 0, 2)


def speeds(scene):
    return [math.hypot(*track.velocity_mps) for track in firm(scene)]


def on(body, things):
    return [each for each in things if distance_m(each.position_m[None], [np.float32(body.outline_at(0))]) < 0.5]


@pytest.mark.parametrize("large", [QUAY, (-6, 6, 12, 16, 0, 1.5)], ids=["quay", "boat"])
@pytest.mark.parametrize(
    "small",
    [(1, 1.5, 8.5, 9, 0, 0.35), (1, 1.5, 7.5, 8, 0, 0.35), (-1, 3, 9.4, 10, 0, 0.4)],
    ids=["swimmer at 3 m", "swimmer at 4 m", "kayak at 2 m"],
)
def test_a_small_thing_beside_a_large_one_has_a_detection_and_a_track_of_its_own(large, small):
    perception, xyz_m = Perception(boat_rig()), scan_boxes([large, small])
    for tick in range(20):
        scene = perception.step(level_frame(tick, xyz_m))
    for things in (scene.detections, firm(scene)):
        (own,) = [each for each in things if each.outline_m[:, 1].min() < 11]
        assert own.outline_m[:, 1].max() < small[3] + 0.1


@pytest.mark.parametrize("ground_m", [0, 0.3, 0.7])
def test_a_person_2_m_from_some_steps_is_not_part_of_the_building(ground_m):
    steps = [(14 + 0.3 * k, 26, -5, 5, ground_m, ground_m + 0.2 * (k + 1)) for k in range(5)]
    person = (11.6, 12, 0.7, 1.2, ground_m, ground_m + 1.7)
    scene = Perception(boat_rig()).step(level_frame(0, scan_boxes([*steps, (16, 26, -5, 5, ground_m, 8), person])))
    (own,) = [each for each in scene.detections if each.outline_m[:, 0].min() < 13]
    assert own.box.length_m < 0.7


def test_a_swimmer_under_a_tree_is_not_part_of_it():
    swimmer = placed(fleet.crate(0.5, 0.5, 0.35), 0, 9)
    bodies = [placed(fleet.quay(60), 0, 15), placed(fleet.tree(2.2, 1.8), 0, 12, -90), swimmer]
    scene = last(voyage(bodies, OwnBoat(), [lidar("OS1-64", 1.2)], 0.5))
    assert any(each.top_m < 0.5 for each in on(swimmer, scene.detections))


@pytest.mark.parametrize(("model", "height_m"), RIGS)
def test_a_quay_and_a_boat_alongside_stay_at_rest_and_keep_their_ids(model, height_m):
    quay, boat = placed(fleet.quay(90), 0, 14.5), placed(fleet.motorboat(10), 0, 9.55)
    own, boat_ids, quay_ids = OwnBoat(Course(-16, 0, EAST, 2), 1, 0.5), set(), set()
    for time_s, scene in voyage([quay, boat], own, [lidar(model, height_m)], 16):
        assert max(speeds(scene), default=0) < 0.1
        assert all(track.risk.level is RiskLevel.NONE for track in scene.tracks)
        if time_s > 1:
            boat_ids |= {track.id for track in firm(scene) if track.outline_m[:, 1].min() < 8.5}
            quay_ids |= {track.id for track in firm(scene) if np.ptp(track.outline_m[:, 0]) > 20}
    assert len(boat_ids) == 1 and not boat_ids & quay_ids


@pytest.mark.parametrize(("model", "height_m"), RIGS)
@pytest.mark.parametrize("speed_mps", [2, 5])
def test_down_a_fairway_all_is_at_rest_and_outlines_keep_off_the_water(model, height_m, speed_mps):
    world = harbours.marina(speed_mps, speed_mps)
    scenes = list(harbour.sail(world, lidar(model, height_m), 6))
    score = harbour.score_marina(world, scenes)
    assert (score.with_false_speed, score.with_false_alarm, score.with_water_covered) == (0, 0, 0)
    assert len(firm(scenes[-1])) > 10
    assert all(distance_m(s.own_ship.position_m[None], [np.float32(t.outline_m) for t in s.tracks]) > 1 for s in scenes)


def test_at_rest_in_a_berth_with_a_scattered_pattern_all_is_at_rest():
    bodies = [
        placed(fleet.walkway(40, 2, 0.5), 0, 6),
        placed(fleet.quay(60), 0, -25),
        placed(fleet.sailboat(9), 3.8, 0, 90),
    ]
    bodies += [placed(fleet.walkway(9, 0.8, 0.45), x_m, 0.5, 90) for x_m in (-11, -2, 7, 16)]
    bodies += [placed(fleet.motorboat(8), x_m, 0, 90) for x_m in (-4.4, 9.4)]
    world = World(tuple(bodies))
    for _, scene in voyage(bodies, OwnBoat(Course(0, 0, NORTH), 1, 0.5), [lidar("Mid-360", 0.6)], 10):
        assert max(speeds(scene), default=0) < 0.1
        assert all(track.risk.level is not RiskLevel.ALARM and track.risk.clearance_m > 0 for track in firm(scene))
    assert max(OpenWater(world, 0).under_m2(track.outline_m) for track in firm(scene)) < 15


@pytest.mark.parametrize(("model", "height_m"), RIGS)
@pytest.mark.parametrize("swimmer", [False, True])
def test_a_boat_that_leaves_its_berth_and_a_swimmer_have_their_velocity_within_2_s(model, height_m, swimmer):
    world = harbours.departure(3, swimmer=swimmer)
    assert harbour.delay_to_right_velocity_s(world, harbour.sail(world, lidar(model, height_m), 7)) <= 2


@pytest.mark.parametrize(("shape", "speed_mps", "x_m"), [(fleet.motorboat(7), 1.5, 40), (fleet.kayak(), 0.7, 30)])
def test_a_lone_craft_that_gives_few_returns_is_shown_to_move(shape, speed_mps, x_m):
    craft, own = placed(shape, x_m, -12, 90, speed_mps), OwnBoat(Course(0, 0, EAST, 2), 1, 0.5)
    scene = last(voyage([craft], own, [lidar("Mid-360", 0.6)], 7))
    np.testing.assert_allclose(by_risk(scene.tracks)[0].velocity_mps, (0, speed_mps), atol=0.35)


@pytest.mark.parametrize("place_m", [(10, 14), (30, 14), (30, 18)])
def test_a_scan_line_that_slides_over_a_lone_pontoon_is_not_motion(place_m):
    pontoon, own = placed(fleet.pontoon(20, 3, 0.45), *place_m), OwnBoat(Course(0, 0, EAST, 2), 1, 0.5)
    assert not any(any(speeds(scene)) for _, scene in voyage([pontoon], own, [lidar("VLP-16", 1.8)], 8))


@pytest.mark.parametrize(("model", "height_m"), RIGS)
def test_a_downpour_close_round_the_boat_makes_no_track(model, height_m):
    world = World((), OwnBoat(Course(0, 0, EAST, 2), 1), weather=Weather(rain_returns=600))
    assert not any(firm(scene) for scene in harbour.sail(world, lidar(model, height_m), 4))


def test_a_boat_that_stops_is_at_rest_again_under_the_same_id():
    perception, found = Perception(boat_rig()), []
    for tick in range(90):
        x_m = 0.1 * np.clip(tick - 20, 0, 30)
        (track,) = perception.step(level_frame(tick, scan_boxes([(x_m, x_m + 6, 15, 17, 0, 1.5)]))).tracks
        found.append((track.id, track.velocity_mps[0]))
    assert {track_id for track_id, _ in found} == {1}
    assert [found[tick][1] for tick in (19, 45, 89)] == pytest.approx([0, 1, 0], abs=0.15)


@pytest.mark.parametrize("drop_count", [300, 800])
@pytest.mark.parametrize("power", [0.5, 1], ids=["even in area", "even in range"])
def test_rain_out_to_20_m_leaves_one_track_and_no_lasting_cells(drop_count, power):
    rng, perception, buoy = np.random.default_rng(0), Perception(boat_rig()), scan_boxes([post(15, 0)])
    for tick in range(60):
        range_m, around = 1 + 19 * rng.random(drop_count) ** power, rng.uniform(0, math.tau, drop_count)
        rain = np.column_stack([range_m * np.cos(around), range_m * np.sin(around), rng.uniform(-1.7, 1, drop_count)])
        scene = perception.step(level_frame(tick, np.vstack([buoy, rain]).astype(np.float32)))
        assert len(firm(scene)) <= 1 and scene.sensors[0].clutter_count > 0.9 * drop_count
    np.testing.assert_allclose(places(firm(scene)), [[14.8, 0]], atol=0.4)
    assert scene.grid.occupied.sum() < 20


@pytest.mark.parametrize("seed", range(6))
def test_a_radars_echoes_off_a_bank_make_nothing_that_moves(seed):
    rng = np.random.default_rng(seed)
    perception = Perception(rig_of(radar={"kind": "radar"}, gnss={"kind": "navigation"}))
    for tick in range(100):
        xyz_m = np.column_stack([rng.uniform(-5, 100, 150), 15 + rng.exponential(1.5, 150), np.zeros(150)])
        doppler_mps = -3 * xyz_m[:, 0] / np.linalg.norm(xyz_m, axis=1) + rng.normal(0, 0.1, 150)
        fix = NavigationFix("gnss", tick * TICK_NS, None, np.array([0.3 * tick, 0]), math.pi / 2, np.array([3.0, 0]))
        scene = perception.step(Frame.of(fix.stamp_ns, [fix, RadarScan("radar", fix.stamp_ns, xyz_m, doppler_mps)]))
        assert max(speeds(scene), default=0) < 0.1
    assert firm(scene)


@pytest.mark.parametrize("step", [1, 10], ids=["10 Hz", "1 Hz"])
def test_a_boat_that_crosses_with_no_doppler_is_shown_to_move_by_its_travel(step):
    perception = Perception(rig_of(radar={"kind": "radar", "rate_hz": 10 / step}, gnss={"kind": "navigation"}))
    for tick in range(81):
        xyz_m = np.array([(40, 0.3 * tick + dy_m, 0) for dy_m in (-6.5, -6, -5.5)], np.float32)
        fix = NavigationFix("gnss", tick * TICK_NS, None, np.zeros(2), math.pi / 2, np.zeros(2))
        scene = perception.step(
            Frame.of(fix.stamp_ns, [fix, *[RadarScan("radar", fix.stamp_ns, xyz_m)] * (tick % step == 0)])
        )
    np.testing.assert_allclose(firm(scene)[0].velocity_mps, (0, 3), atol=0.2)


def test_the_demo_has_no_occupied_patches_on_the_empty_sea():
    world = scenarios.harbour()
    simulator = Simulator(world, [sensor for sensor in standard_sensors() if sensor.name != "camera"])
    perception = Perception(simulator.rig)
    for frame in simulator.frames(36):
        grid, time_s = perception.step(frame).grid, seconds(frame.stamp_ns)
        if time_s > 33:
            cells_m = (np.argwhere(grid.occupied)[:, ::-1] + 0.5) * grid.resolution_m + grid.origin_m
            # A vessel's cells reach a little ahead and astern, and a radar's are as wide as its error.
            bodies_m = [np.float32(body.outline_at(time_s - ago_s)) for body in world.bodies for ago_s in (-2, 0, 2)]
            far_m = cells_m[np.linalg.norm(cells_m - world.own_pose_at(time_s).translation_m[:2], axis=1) > 40]
            assert max(distance_m(cell_m[None], bodies_m) for cell_m in far_m) < 5


def test_a_boat_head_on_ranks_first_and_then_one_that_keeps_pace_abeam():
    head_on, abeam = Body(fleet.motorboat(7), Course(88, 0, WEST, 2)), Body(fleet.motorboat(6), Course(0, 6, EAST, 2))
    buoys = [placed(fleet.buoy(0.6), x_m, -13) for x_m in (16, 24)]
    scenes = list(voyage([head_on, abeam, *buoys], OwnBoat(Course(0, 0, EAST, 2), 1), [lidar("OS1-128", 1.8)], 7))
    for time_s, scene in scenes[30:]:
        first, second, *others = by_risk(scene.tracks)
        assert first.position_m[0] > 60 and first.risk.level is RiskLevel.ALARM
        assert (first.risk.clearance_m, first.risk.time_s) == pytest.approx((0, 21 - time_s), abs=2)
        assert second.risk.level is RiskLevel.CAUTION and second.risk.clearance_m == pytest.approx(4.1, abs=1.5)
        assert [track.risk.level for track in others] == [RiskLevel.NONE] * 2
        assert all(track.risk.clearance_m == pytest.approx(11.7, abs=1) for track in others)


@pytest.mark.parametrize(("model", "height_m"), RIGS[:2])
def test_a_kayak_that_follows_2_m_astern_of_a_boat_keeps_its_own_track(model, height_m):
    bodies = placed(fleet.kayak(), -8, 10, 0, 1.5), placed(fleet.motorboat(8), 0, 10, 0, 1.5)
    scene = last(voyage(bodies, OwnBoat(Course(0, 0, EAST), 1, 0.5), [lidar(model, height_m)], 4))
    assert sorted(track.position_m[0] for track in firm(scene)) == pytest.approx([-2, 6], abs=1)
    assert speeds(scene) == pytest.approx([1.5, 1.5], abs=0.3)
