"""AIS reports beside what the sensors see, through a real daemon."""

import math

import numpy as np
import pytest

from masthead.messages import Contact, ContactScan, Frame, ImuSample, LidarScan, NavigationFix, Source, Status
from masthead.messages import TrackState as State
from masthead.sim import Course, Gnss, Imu, Lidar, OwnBoat, Simulator, World, fleet
from masthead.sim.faults import LostFix
from masthead.sim.harbours import placed
from masthead.sim.world import seconds
from tests.server.test_contacts import HOME, place
from tests.support import DECLARED, TICK_NS, afresh, firm, post, rig_of, scan_boxes
from tests.world.voyages import EAST, basin

AIS = {"kind": "contacts", "ais": True}
ALONE = rig_of(ais=AIS, gnss={"kind": "navigation"})
WITH_LIDAR = rig_of(lidar=DECLARED, imu={"kind": "imu"}, gnss={"kind": "navigation"}, ais=AIS)
QUAY = (-45, -44, -30, 30, 0, 3)


def vessel(east_m, north_m, velocity_mps=(0, 0), heading_deg=None, length_m=20.0, width_m=5.0, mmsi=9, **more):
    heading_rad = None if heading_deg is None else math.radians(heading_deg)
    return Contact(None, place(east_m, north_m), velocity_mps, length_m, width_m, heading_rad, mmsi, **more)


def heard(client, reports, times_s, rig=ALONE):
    """The scene at each time, with no lookout. `reports` maps a time to its contacts."""
    with client.feed(rig, Source.REPLAY) as feeder:
        for time_s in times_s:
            stamp_ns = time_s * 10**9
            samples = (
                NavigationFix("gnss", stamp_ns, HOME),
                ContactScan("ais", stamp_ns, contacts=reports.get(time_s, ())),
            )
            yield feeder.send(Frame.of(stamp_ns, samples)).scene


def seen(client, boxes, reports, ticks):
    """The last scene of a boat that faces east. `reports` maps a tick to its contacts."""
    xyz_m = scan_boxes(boxes)
    with client.feed(WITH_LIDAR, Source.REPLAY) as feeder:
        for tick in range(ticks):
            at_ns = tick * TICK_NS
            samples = [
                LidarScan("lidar", at_ns, afresh(xyz_m, tick)),
                ImuSample("imu", at_ns, np.array([0.0, 0, 0, 1])),
                NavigationFix("gnss", at_ns, HOME, heading_rad=math.pi / 2),
                ContactScan("ais", at_ns, contacts=reports.get(tick, ())),
            ]
            scene = feeder.send(Frame.of(at_ns, samples)).scene
    return scene


@pytest.mark.parametrize(("speed_mps", "gone_by_s"), [(0, 570), (1, 390)])
def test_a_vessel_is_one_track_between_reports_three_minutes_apart_and_then_goes(client, speed_mps, gone_by_s):
    reports = {t: (vessel(500, speed_mps * t, (0, speed_mps), 0, name="ANNA" * (t == 0)),) for t in (0, 180)}
    scenes = dict(zip(range(0, 600, 2), heard(client, reports, range(0, 600, 2)), strict=True))
    for time_s in range(0, 360, 2):
        (track,) = scenes[time_s].tracks
        assert (track.id, track.mmsi, track.name, track.length_m, track.width_m) == (1, 9, "ANNA", 20, 5)
        assert (*track.position_m, track.unseen_s) == pytest.approx((500, speed_mps * time_s, time_s % 180), abs=0.5)
    fresh, old = scenes[2].tracks[0], scenes[178].tracks[0]
    assert (fresh.state, old.state, old.covariance[0, 0] > fresh.covariance[0, 0]) == (
        State.CONFIRMED,
        State.COASTING,
        True,
    )
    assert not scenes[gone_by_s].tracks
    assert {(scene.status, scene.grid.free.any()) for scene in scenes.values()} == {(Status.BLIND, False)}


def test_a_report_that_is_sent_again_keeps_its_age(client):
    reports = {0: (vessel(0, 300, (2, 0), age_s=50.0),), 10: (vessel(0, 300, (2, 0), age_s=60.0, name="LATE NAME"),)}
    (track,) = list(heard(client, reports, range(12)))[-1].tracks
    assert (*track.position_m, track.unseen_s) == pytest.approx((122, 300, 61), abs=0.5)
    assert track.name == "LATE NAME"


def test_the_own_mmsi_and_vessels_out_of_range_are_no_tracks(client):
    reports = {0: (vessel(3, 0, mmsi=7), vessel(900, 0, mmsi=8), vessel(13_000, 0, mmsi=9))}
    (scene,) = heard(client, reports, [0], ALONE.model_copy(update={"mmsi": 7}))
    assert [track.mmsi for track in scene.tracks] == [8]


def test_a_report_that_is_metres_off_names_the_seen_hull_and_neither_moves_it_nor_closes_water(client):
    boxes, report = [(20, 38, 10, 15, 0, 2), QUAY], (vessel(29, 4, heading_deg=90, name="ANNA"),)
    plain, named = (seen(client, boxes, reports, 30) for reports in ({}, {10: report, 20: report}))
    (before,), (after,) = ([t for t in firm(scene) if t.position_m[0] > 0] for scene in (plain, named))
    assert (after.id, after.mmsi, after.name, after.length_m, after.sensors) == (
        before.id,
        9,
        "ANNA",
        20,
        ("lidar", "ais"),
    )
    assert np.array_equal(after.outline_m, before.outline_m)
    assert np.array_equal(named.grid.cells, plain.grid.cells)
    assert named.grid.is_free(29, 4)


def test_a_ship_s_report_does_not_vanish_into_a_buoy_or_a_quay_beside_it(client):
    reports = {
        10: (
            vessel(24, 8, heading_deg=90, length_m=30.0, width_m=8.0),
            vessel(-49, 0, length_m=9.0, width_m=3.0, mmsi=5),
        )
    }
    scene = seen(client, [post(20, 0), QUAY], reports, 25)
    assert {track.mmsi: track.sensors for track in scene.tracks if track.mmsi} == {9: ("ais",), 5: ("ais",)}


def test_a_moored_barge_with_no_heading_does_not_close_the_fairway(client):
    scene = seen(client, [QUAY, (50, 51, -30, 30, 0, 3)], {5: (vessel(0, 40, length_m=110.0, width_m=11.0),)}, 25)
    (barge,) = (track for track in scene.tracks if track.mmsi)
    assert (barge.length_m, barge.risk.level.name) == (110, "NONE")
    assert (barge.outline_m.max(axis=0).round(1).tolist(), scene.grid.is_free(20, 0)) == ([5.5, 45.5], True)


@pytest.mark.parametrize("period_s", [2, 180])
def test_a_vessel_keeps_one_id_as_it_comes_into_view_and_leaves_it(client, period_s):
    boat = placed(fleet.motorboat(9), -64, 22, 0, 5.0)
    world = World((boat, placed(fleet.quay(60), 0, -25)), OwnBoat())
    simulator = Simulator(world, [Lidar(columns=512, range_m=45), Imu(), Gnss(origin=HOME)])
    rig, states = rig_of(**simulator.rig.model_dump(exclude_defaults=True)["sensors"], ais=AIS), []
    with client.feed(rig, Source.REPLAY) as feeder:
        for index, frame in enumerate(simulator.frames(27)):
            east_m = -64 + 5 * seconds(frame.stamp_ns)
            report = vessel(east_m + 4, 25, (5, 0), 90, 9.0, 3.0)
            scan = ContactScan("ais", frame.stamp_ns, contacts=(report,) * (index % (10 * period_s) == 1))
            scene = feeder.send(frame.with_samples([*frame.samples(), scan])).scene
            near = [track for track in firm(scene) if math.dist(track.position_m, (east_m, 22)) < 12]
            states += [(len(near), track.id, "lidar" in track.sensors) for track in near if track.mmsi == 9]
    assert len(states) >= index - 1
    assert len({track_id for _, track_id, _ in states}) == 1
    assert [is_seen for *_, is_seen in (states[0], states[len(states) // 2], states[-1])] == [False, True, False]
    assert sum(count > 1 for count, *_ in states) <= 5


def test_a_vessel_that_was_last_heard_long_ago_does_not_close_water_that_is_seen_empty(client):
    reports = {10: (vessel(115, 0, (-1, 0), 270, age_s=100.0), vessel(-60, 0, heading_deg=0, mmsi=5))}
    scene = seen(client, [QUAY, (50, 51, -30, 30, 0, 3)], reports, 25)
    assert [track.position_m[0] for track in scene.tracks if track.mmsi == 9] == pytest.approx([13.6], abs=0.5)
    assert (scene.grid.is_free(13.6, 0), scene.grid.is_occupied(-60, 0)) == (True, True)


def test_a_slow_vessel_is_not_paired_with_a_thing_that_stands(client):
    scene = seen(client, [(29, 32, 14, 17, 0, 2), QUAY], {25: (vessel(30, 0, (-0.9, 0), 270, 12.0, 4.0),)}, 30)
    assert [track.sensors for track in scene.tracks if track.mmsi] == [("ais",)]


def test_two_vessels_with_one_mmsi_are_two_tracks(client):
    reports = {0: (vessel(200, 0, (-5, 0)),), 2: (vessel(9000, 0),), 4: (vessel(180, 0, (-5, 0)),)}
    *_, scene = heard(client, reports, range(6))
    assert [(track.id, track.mmsi, round(track.position_m[0])) for track in scene.tracks] == [(1, 9, 175), (2, 9, 9000)]


def test_a_radar_s_plot_on_a_ship_s_stern_leaves_the_hull_where_it_is(client):
    with client.feed(rig_of(radar={"kind": "contacts"}, gnss={"kind": "navigation"}, ais=AIS), Source.REPLAY) as feeder:
        for at_ns in range(0, 10 * 10**9, 10**9):
            ship = ContactScan("ais", at_ns, contacts=(vessel(120, 60, (0, 0), 90, 200.0, 30.0),))
            plot = ContactScan("radar", at_ns, contacts=(Contact(np.array([25.0, 60.0]), from_north=True),))
            scene = feeder.send(
                Frame.of(at_ns, [NavigationFix("gnss", at_ns, HOME, heading_rad=1.0), ship, plot])
            ).scene
    (track,) = scene.tracks
    assert (track.sensors, *track.position_m.round()) == (("radar", "ais"), 25, 60)
    assert (track.outline_m[:, 0].min(), track.outline_m[:, 0].max()) == pytest.approx((20, 220), abs=1)


def test_a_lost_fix_is_named_though_the_compass_goes_on(client):
    with client.feed(ALONE, Source.REPLAY) as feeder:
        for time_s in range(6):
            fix = NavigationFix("gnss", time_s * 10**9, HOME if time_s < 2 else None, heading_rad=0.0)
            scan = ContactScan("ais", fix.stamp_ns, contacts=(vessel(400, 0),) * (time_s == 0))
            ais, gnss = feeder.send(Frame.of(fix.stamp_ns, [fix, scan])).scene.sensors
    assert (ais.state.name, [(each.text, each.degrades) for each in gnss.findings]) == (
        "INVALID",
        [("it has given no position for 4 s", True)],
    )


def test_a_vessel_stays_while_the_own_position_is_dead_reckoned(client):
    sensors = [Lidar.preset("VLP-16", columns=512), Imu(), Gnss(origin=HOME)]
    simulator = Simulator(World(basin(), OwnBoat(Course(0, 0, EAST, 1), 1)), sensors, faults=[LostFix(start_s=2)])
    rig = rig_of(**simulator.rig.model_dump(exclude_defaults=True)["sensors"], ais=AIS)
    with client.feed(rig, Source.REPLAY) as feeder:
        for index, frame in enumerate(simulator.frames(7)):
            north_m = 3 * seconds(frame.stamp_ns)
            scan = ContactScan("ais", frame.stamp_ns, contacts=(vessel(500, north_m, (0, 3)),) * (index % 20 == 5))
            scene = feeder.send(frame.with_samples([*frame.samples(), scan])).scene
    assert "DEAD_RECKONING" in [finding.kind.name for sensor in scene.sensors for finding in sensor.findings]
    (track,) = (track for track in scene.tracks if track.mmsi)
    assert track.position_m == pytest.approx((500, north_m), abs=2)
