"""Vessels and shores that are too long to show their motion, or their lack of it, all at once."""

from dataclasses import replace

import numpy as np
import pytest

from masthead.evaluation import harbour
from masthead.evaluation.outlines import OpenWater, distance_m, solid_outlines_m
from masthead.messages import RiskLevel
from masthead.perception.coverage import Sector
from masthead.perception.measurements import Viewpoint
from masthead.perception.motion import Pool
from masthead.perception.radar.parts import cut_bays
from masthead.perception.tracking.radar_hulls import RadarHullFinder
from masthead.server.session import Session
from masthead.sim import Body, Course, Gnss, Imu, OwnBoat, Radar, Simulator, World, fleet, harbours
from masthead.sim.harbours import placed
from tests.support import firm
from tests.world.voyages import EAST, last, lidar, steered, voyage

BARGE = fleet.crate(60, 9, 1.2)


def own(speed_mps):
    return OwnBoat(Course(0, 0, EAST, speed_mps), 1, 0.5)


@pytest.mark.parametrize(("model", "height_m"), [("VLP-16", 1.8), ("Mid-360", 0.6)])
@pytest.mark.parametrize(
    "vessel",
    [placed(fleet.ship(60), 30, -45, 90, 3), placed(BARGE, 25, -45, 90, 2), placed(BARGE, -18, 13, -4, 2)],
    ids=["a ship crosses", "a barge crosses", "a barge keeps pace"],
)
def test_all_of_a_long_vessel_has_its_velocity(model, height_m, vessel):
    world = World((vessel,), own(2))
    counts = harbour.score_passing(world, list(harbour.sail(world, lidar(model, height_m), 6))[40:])
    assert counts["right"] >= 16 and counts["right"] + counts["mixed"] == 20


@pytest.mark.parametrize("place_m", [(9, 15), (-2, 8.5)], ids=["ahead of it", "beside it"])
def test_a_buoy_close_to_a_passing_barge_is_not_part_of_it(place_m):
    bodies = placed(BARGE, -32, 15, 0, 2), placed(fleet.buoy(), *place_m)
    scene = last(voyage(bodies, own(0), [lidar("OS1-64", 1.8)], 4))
    barge, buoy = sorted(firm(scene), key=lambda track: -np.ptp(track.outline_m))
    assert barge.velocity_mps == pytest.approx((2, 0), abs=0.3) and not buoy.velocity_mps.any()
    assert buoy.position_m == pytest.approx(place_m, abs=0.6)


def test_a_radar_leaves_the_fairway_of_a_basin_open():
    walls = [placed(fleet.quay(60, 4, 2), 30, y_m) for y_m in (-14, 14)] + [placed(fleet.quay(32, 4, 2), 62, 0, 90)]
    water = OpenWater(World(tuple(walls)), 0)
    for _, scene in voyage(walls, own(1.2), [Radar()], 5):
        assert all(track.risk.level is not RiskLevel.ALARM for track in firm(scene))
        assert all(water.under_m2(track.outline_m) < 80 for track in firm(scene))
    assert distance_m(np.array([[x_m, 0] for x_m in range(50)]), [np.float32(t.outline_m) for t in firm(scene)]) > 6


def test_a_radars_outlines_keep_out_of_a_distant_corner():
    walls = [placed(fleet.quay(60, 4, 2), 70, y_m) for y_m in (-14, 14)] + [placed(fleet.quay(32, 4, 2), 102, 0, 90)]
    solids_m, scenes = solid_outlines_m(walls, 0), list(voyage(walls, own(2), [Radar(rate_hz=10)], 10))[30:]
    reaches_m = [max(distance_m(at_m[None], solids_m) for t in firm(s) for at_m in t.outline_m) for _, s in scenes]
    assert np.median(reaches_m) < 3


def without_doppler(frame, _):
    return replace(frame, radar_scans=tuple(replace(scan, doppler_mps=None) for scan in frame.radar_scans))


@pytest.mark.parametrize(
    ("ship", "rate_hz"),
    [
        (placed(fleet.ship(60), 60, -35, 90, 3), 10),
        (placed(fleet.ship(100), 150, -60, 90, 5), 10),
        (placed(fleet.ship(60), 100, -50, 90, 4), 2),
    ],
    ids=["near", "far", "a slow radar"],
)
def test_a_ship_that_crosses_has_its_velocity_from_a_radar_with_no_doppler(ship, rate_hz):
    for time_s, scene in voyage([ship], own(1), [Radar(rate_hz=rate_hz)], 7, change=without_doppler):
        if time_s > 5:
            (track,) = firm(scene)
            assert track.velocity_mps == pytest.approx(ship.velocity_at(time_s)[:2], abs=0.8)


def wall_in_view(start_m, speed_mps, own_mps=0j, half_width_rad=np.pi, nearer_m=()):
    """The hulls found where 40 m of a line at x = 100 m gives returns, and that stretch goes north."""
    pools = []
    for time_s in np.arange(8) / 2:
        places_m = 100 + 1j * (start_m + speed_mps * time_s + np.linspace(0, 40, 30))
        view = Viewpoint("radar", time_s, np.zeros(2), 1.0, 0.3, np.radians(1))
        pools.append(Pool(time_s, np.append(places_m, nearer_m), view, Sector(0.0, half_width_rad)))
    return RadarHullFinder().find(pools, own_mps, 0.0)


def test_a_stretch_of_wall_that_slides_is_not_taken_for_a_ship():
    (hull,) = wall_in_view(-30.5, 3)
    assert (hull.center_m, hull.velocity_mps) == pytest.approx((100, 3j))
    assert not wall_in_view(-30.5, 3, own_mps=3j) and not wall_in_view(-30.5, 3, own_mps=-3j, nearer_m=(50,))
    assert not wall_in_view(-30.5, 3, half_width_rad=0.19)
    assert not wall_in_view(-30.5, 3, nearer_m=(50 - 10j, 50 + 10j))


def test_a_ship_that_meets_the_boat_at_its_speed_is_no_double_echo_if_nothing_lies_halfway():
    (hull,) = wall_in_view(-30.5, 3, own_mps=-3j)
    assert hull.velocity_mps == pytest.approx(3j)


def radar_scenes(world, duration_s, *, has_doppler, seed=0):
    simulator = Simulator(world, [Radar(rate_hz=10), Imu(rate_hz=20), Gnss()], seed)
    session = Session(simulator.rig)
    for frame in simulator.frames(duration_s):
        yield session.step(frame if has_doppler else without_doppler(frame, None)).scene


@pytest.mark.parametrize(
    ("world", "has_doppler", "duration_s"),
    [
        (World((placed(fleet.quay(600), 200, -18, 0),), own(3)), False, 4),
        (World((placed(fleet.bank(500), 150, 20, 0),), own(4)), False, 4),
        (harbours.marina(2, 5), True, 4),
        (harbours.marina(3, 2), True, 8.5),
    ],
    ids=["hops along a quay", "hops along a bank", "hops against the Doppler", "a pontoon's double echo"],
)
def test_a_radar_gives_a_still_harbour_no_speed(world, has_doppler, duration_s):
    for scene in radar_scenes(world, duration_s, has_doppler=has_doppler):
        assert not any(track.velocity_mps.any() for track in firm(scene))


def test_boats_in_a_line_are_no_wall_to_a_radar_with_no_doppler():
    boats = tuple(placed(fleet.motorboat(8), 60, y_m, 90, 4) for y_m in (-20, -34, -48))
    *_, scene = radar_scenes(World(boats, own(2)), 2.5, has_doppler=False)
    assert [track.velocity_mps[1] for track in firm(scene)] == pytest.approx([4, 4, 4], abs=1)


def test_the_berths_that_a_boat_has_left_are_no_wall_to_a_radar_with_no_doppler():
    moored = (placed(fleet.motorboat(9), 54.5, y_m) for y_m in (-10, -5, 5, 10))
    world = World((placed(fleet.sailboat(10), 42, 0, 150, 1), *moored), own(0))
    *_, scene = radar_scenes(world, 5, has_doppler=False, seed=930000)
    (moving,) = (track for track in firm(scene) if track.velocity_mps.any())
    assert moving.velocity_mps == pytest.approx(world.bodies[0].velocity_at(5)[:2], abs=0.4)


def test_a_boat_that_comes_on_behind_a_pontoon_is_not_its_double_echo():
    world = World((placed(fleet.motorboat(5), 60, 0, 180, 1), placed(fleet.pontoon(30), 32, 0, 90)), own(1))
    *_, scene = radar_scenes(world, 3, has_doppler=True, seed=930000)
    assert [track.velocity_mps[0] for track in firm(scene) if track.velocity_mps.any()] == pytest.approx([-1], abs=0.4)


def test_a_bridge_stays_at_rest_while_a_boat_passes_close_under_it():
    bodies = placed(fleet.motorboat(8), 34, 4, 180, 2), placed(fleet.bridge(24, 4.4), 25, 0, 90)
    for time_s, scene in voyage(bodies, own(0), [lidar("OS1-64", 1.8, columns=1024)], 6):
        moving = [track for track in firm(scene) if track.velocity_mps.any()]
        assert all(np.ptp(track.outline_m[:, 1]) < 10 for track in moving)
        assert time_s < 1.5 or [track.velocity_mps[0] for track in moving] == pytest.approx([-2], abs=0.5)


@pytest.mark.parametrize(("model", "x_m"), [("VLP-16", 42), ("OS1-64", 27)])
def test_the_mirror_image_of_a_high_bridge_raises_no_alarm(model, x_m):
    bridge = placed(fleet.bridge(24, 4.5), x_m, 0, 90)
    for _, scene in voyage([bridge], own(3), [lidar(model, 1.8, columns=1024)], 4, air_draught_m=2.5):
        assert all(track.risk.level is not RiskLevel.ALARM for track in scene.tracks)


@pytest.mark.parametrize("seed", range(5))
def test_a_radars_cluster_is_cut_only_where_it_bends_and_stands_still(seed):
    rng = np.random.default_rng(seed)
    wall = np.arange(0, 30, 0.7) + 0j
    corner = np.concatenate([wall, 1j * wall])
    places = np.concatenate([wall + 50j, corner, corner - 60]) * np.exp(1j * rng.uniform(0, 7))
    points_m = np.float32([places.real, places.imag, 0 * places.real]) + rng.normal(0, 0.1, (3, len(places)))
    before = np.repeat([0, 1, 2], [len(wall), len(corner), len(corner)]).astype(np.int32)
    labels = before.copy()
    whole_lengths_m = cut_bays(np.float32(points_m), labels, np.array([True, True, False]), 0.0)
    assert np.array_equal(labels[before != 1], before[before != 1])
    assert set(labels) == set(range(len(whole_lengths_m))) and len(whole_lengths_m) > 3
    assert np.array_equal(whole_lengths_m[labels] > 29, before == 1)


@pytest.mark.parametrize("gap_m", [1, 2])
def test_a_ship_does_not_take_the_quay_that_it_passes(gap_m):
    bodies = placed(fleet.ship(40), -25, 14, 0, 2), placed(fleet.quay(120, 4, 2), 0, 19.9 + gap_m)
    for _, scene in voyage(bodies, own(0), [lidar("VLP-16", 1.8)], 5):
        moving = [track for track in firm(scene) if track.velocity_mps.any()]
        assert all(np.ptp(track.outline_m[:, 0]) < 42 for track in moving)
    assert [track.velocity_mps[0] for track in moving] == pytest.approx([2], abs=0.3)


def test_a_ship_that_turns_has_its_new_course():
    ship = Body(fleet.ship(40), Course(-20, 15, EAST, 3, ((4, 0), (15, -3))))
    time_s, scene = list(voyage([ship], own(0), [lidar("Mid-360", 0.6)], 12))[-1]
    assert firm(scene)[0].velocity_mps == pytest.approx(ship.velocity_at(time_s)[:2], abs=0.5)


def test_a_quay_stays_at_rest_as_a_narrow_view_sweeps_over_it():
    quay, boat = placed(fleet.quay(80, 4, 2), 14, 0, 90), steered(0, (0, 0, 3), (0, 8, 13))
    for _, scene in voyage([quay], boat, [lidar("HAP", 1.2)], 12):
        assert not any(track.velocity_mps.any() for track in firm(scene))
