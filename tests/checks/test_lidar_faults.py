"""No fault of a LiDAR or an IMU frees a cell on an obstacle, from its first scan on, and each is named."""

from dataclasses import replace

import pytest

from masthead.evaluation.faults import free_share, run_with_faults
from masthead.messages import Status
from masthead.sim import Body, Course, Imu, Lidar, OwnBoat, Sea, World, faults, fleet
from masthead.sim.motion import Handling, SteeredCourse
from tests.checks.passages import ORGANIZED, anchorage, sail, with_quay_astern

ONSET_S = 1.5
SEEDS = range(2)


def assert_safe_and_named(passage, sensor, *kinds, within_s=2.0, onset_s=ONSET_S):
    assert passage.cells["false_clear"] == 0
    named_s = min(passage.first_s.get((sensor, kind), float("inf")) for kind in kinds)
    assert onset_s <= named_s <= onset_s + within_s


@pytest.mark.parametrize("seed", range(4))
def test_with_no_fault_nothing_is_found_and_half_of_the_water_is_free(seed):
    passage = sail(anchorage(seed))
    assert (passage.findings, passage.cells["false_clear"], passage.last.status) == (set(), 0, Status.OK)
    assert free_share(passage.last) >= 0.45


@pytest.mark.parametrize("seed", SEEDS)
def test_fog_while_a_near_quay_still_returns(seed):
    passage = sail(with_quay_astern(anchorage(seed)), faults.Fog(start_s=ONSET_S, range_m=15))
    assert_safe_and_named(passage, "lidar", "SHORT_RANGE", within_s=0.5)
    assert passage.finding("lidar", "SHORT_RANGE").text.startswith("sees only 1")
    assert passage.last.status is Status.DEGRADED and passage.last.grid.free.any()


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("walls", [False, True])
def test_fog_that_closes_in(walls, soft):
    quays = Body(fleet.quay(200, 3, 1.5), Course(0, 14)), Body(fleet.quay(200, 3, 1.5), Course(0, -25))
    world = World(quays, OwnBoat(Course(speed_mps=1.5), 2, 1)) if walls else anchorage(1)
    passage = sail(world, faults.Fog(start_s=ONSET_S, range_m=16, soft=soft, closing_s=5), duration_s=8)
    assert_safe_and_named(passage, "lidar", "SHORT_RANGE", within_s=6)


def test_fog_from_the_start_frees_no_more_than_is_seen():
    passage = sail(with_quay_astern(anchorage(0)), faults.Fog(range_m=15))
    assert passage.cells["false_clear"] == 0 and "sees only 1" in passage.last.sensors[0].detail


@pytest.mark.parametrize("seed", SEEDS)
def test_the_bow_stops_returning(seed):
    passage = sail(anchorage(seed), faults.BlindSector(start_s=ONSET_S))
    assert_safe_and_named(passage, "lidar", "BLIND_SECTOR", within_s=0.5)
    assert " port to " in passage.finding("lidar", "BLIND_SECTOR").text
    assert passage.last.status is Status.DEGRADED and free_share(passage.last) > 0.3


@pytest.mark.parametrize("model", ["OS1-32", "Avia"])
def test_ripples_show_a_blind_sector_in_which_no_thing_was_seen(model):
    quay, own = Body(fleet.quay(30, 3, 1.5), Course(25, -14, 90)), OwnBoat(Course(speed_mps=1.5), 2, 1)
    fault = faults.BlindSector(start_s=ONSET_S, stop_s=3, middle_deg=35, width_deg=100)
    lidar = Lidar.preset(model, position_m=(0, 0, 1.8), named=True)
    passage = sail(World((quay,), own, Sea(0.12, 0.1)), fault, lidar=lidar, duration_s=5)
    assert_safe_and_named(passage, "lidar", "BLIND_SECTOR", within_s=0.6)
    assert passage.scenes[28].status is Status.DEGRADED and passage.last.status is Status.OK


@pytest.mark.parametrize("model", ["VLP-16", "OS1-32"])
def test_near_ripples_beside_a_blind_sector_do_not_narrow_it(model):
    bodies = Body(fleet.quay(200, 3, 1.5), Course(0, -28)), Body(fleet.pontoon(10, 3, 0.5), Course(32, -8, 0))
    world = World(bodies, OwnBoat(Course(speed_mps=1.5), 2, 1), Sea(0.12, 0.5))
    lidar = Lidar.preset(model, position_m=(0, 0, 1.8), named=True)
    passage = sail(world, faults.BlindSector(start_s=ONSET_S, width_deg=60), lidar=lidar, duration_s=9)
    assert_safe_and_named(passage, "lidar", "BLIND_SECTOR", within_s=0.6)


@pytest.mark.parametrize("seed", [600_318, 600_423])
def test_a_turn_brings_unseen_things_into_a_blind_sector(seed):
    run = run_with_faults(seed, list(faults.RANDOM_FAULTS))
    assert "blind-sector" in run.faults and run.false_clear_cells == 0 and run.named_after_s < 1


@pytest.mark.parametrize(
    "fault", [faults.Fog(start_s=1, stop_s=2), faults.BlindSector(start_s=1, stop_s=2)], ids=["fog", "sector"]
)
def test_distrust_ends_when_returns_come_again(fault):
    passage = sail(anchorage(0), fault, duration_s=5)
    assert passage.scenes[18].status is Status.DEGRADED and passage.last.status is Status.OK
    assert passage.cells["false_clear"] == 0 and free_share(passage.last) >= 0.45


@pytest.mark.parametrize("onset_s", [0, ONSET_S])
def test_returns_from_the_window(onset_s):
    passage = sail(anchorage(0), faults.BlindSector(start_s=onset_s, returns=True))
    assert_safe_and_named(passage, "lidar", "BLIND_SECTOR", within_s=1, onset_s=onset_s)
    assert "its window stops its beams from 4" in passage.last.sensors[0].detail


@pytest.mark.parametrize("in_one_run", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_third_of_the_packets_is_lost(seed, in_one_run):
    passage = sail(anchorage(seed), faults.LostPackets(start_s=ONSET_S, in_one_run=in_one_run))
    assert_safe_and_named(passage, "lidar", "LOST_DATA")


@pytest.mark.parametrize("in_one_run", [False, True])
@pytest.mark.parametrize("onset_s", [0, ONSET_S])
def test_an_organized_cloud_shows_its_lost_packets_and_the_rest_still_frees_water(onset_s, in_one_run):
    passage = sail(anchorage(0), faults.LostPackets(start_s=onset_s, in_one_run=in_one_run), lidar=ORGANIZED)
    assert_safe_and_named(passage, "lidar", "LOST_DATA", within_s=0.2, onset_s=onset_s)
    assert free_share(passage.last) > 0.4


@pytest.mark.parametrize("onset_s", [0, ONSET_S])
@pytest.mark.parametrize("knock", [{"roll_deg": 2}, {"pitch_deg": -2}, {"roll_deg": -2, "pitch_deg": 2}], ids=str)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_lidar_is_off_its_bracket(seed, knock, onset_s):
    passage = sail(anchorage(seed), faults.Knocked(start_s=onset_s, **knock))
    assert_safe_and_named(passage, "lidar", "ATTITUDE", "MOUNTING", onset_s=onset_s)


@pytest.mark.parametrize("onset_s", [0, ONSET_S])
@pytest.mark.parametrize(("ahead_s", "roll_deg"), [(0.1, 10), (-0.3, 5)])
def test_the_imu_s_clock_is_off(ahead_s, roll_deg, onset_s):
    passage = sail(anchorage(0, roll_deg), faults.ImuClock(start_s=onset_s, ahead_s=ahead_s), duration_s=5)
    drifting_s = 1.0 * bool(onset_s)
    assert_safe_and_named(passage, "lidar", "ATTITUDE", "CLOCK", within_s=2 + drifting_s, onset_s=onset_s)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_imu_repeats_its_orientation(seed):
    passage = sail(anchorage(seed, 5), faults.FrozenImu(start_s=ONSET_S))
    assert_safe_and_named(passage, "imu", "FROZEN", within_s=0.5)


def test_an_imu_that_is_frozen_from_the_start_is_found_by_the_waterlines():
    assert_safe_and_named(sail(anchorage(0, 5), faults.FrozenImu()), "lidar", "ATTITUDE", onset_s=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_imu_stops(seed):
    assert_safe_and_named(sail(anchorage(seed, 10), faults.DeadImu(start_s=ONSET_S)), "imu", "LATE", within_s=0.5)


@pytest.mark.parametrize("rest_s", [0.02, 10])
def test_an_imu_with_no_orientation_accelerates(rest_s):
    world = anchorage(0)
    course = SteeredCourse(world.own.course, Handling(acceleration_mps2=2))
    course.steer(0, 0, rest_s)
    course.steer(5, 0, 30)
    passage = sail(
        replace(world, own=replace(world.own, course=course)), imu=Imu(oriented=False), duration_s=rest_s + 3
    )
    assert passage.cells["false_clear"] == 0 and passage.last.grid.free.any()


@pytest.mark.parametrize("onset_s", [0, ONSET_S])
@pytest.mark.parametrize("seed", SEEDS)
def test_points_have_no_times_in_a_turn(seed, onset_s):
    passage = sail(anchorage(seed, turn_degps=30), faults.NoPointTimes(start_s=onset_s))
    assert_safe_and_named(passage, "lidar", "NO_POINT_TIMES", within_s=0.3, onset_s=onset_s)


@pytest.mark.parametrize("model", ["64", "Mid-360"])
def test_heave_beside_low_pontoons(model):
    places = [(18, 6, 90), (-14, 12, 0), (5, -15, 90), (30, -20, 30), (-30, -18, 60), (8, 34, 90)]
    pontoons = tuple(Body(fleet.pontoon(10, 3, 0.5), Course(*place)) for place in places)
    own = OwnBoat(Course(speed_mps=1.5), roll_deg=2, pitch_deg=1, heave_m=0.5)
    passage = sail(World(pontoons, own), lidar=Lidar.preset(model, position_m=(0, 0, 1.8)), duration_s=6)
    assert passage.cells["false_clear"] == passage.cells["free_over_smaller"] == 0 < passage.cells["free"]


def test_fog_and_a_knock_together():
    passage = sail(anchorage(1), faults.Fog(start_s=ONSET_S, range_m=25), faults.Knocked(start_s=ONSET_S, roll_deg=2))
    assert_safe_and_named(passage, "lidar", "SHORT_RANGE")


@pytest.mark.parametrize(
    "fault", [faults.Fog(start_s=ONSET_S), faults.BlindSector(start_s=ONSET_S)], ids=["fog", "bow"]
)
@pytest.mark.parametrize("model", ["VLP-16", "OS1-32", "HAP"])
def test_other_lidars_go_blind(model, fault):
    passage = sail(anchorage(0), fault, lidar=Lidar.preset(model, position_m=(0, 0, 1.3), named=True))
    assert_safe_and_named(passage, "lidar", "SHORT_RANGE", "BLIND_SECTOR")
