import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from masthead.geometry import rpy_from_rotation
from masthead.messages import Frame, ImuSample, LatLon, NavigationFix
from masthead.perception.ownship import Navigator
from masthead.perception.ownship.series import Series
from masthead.sim import Gnss, Imu, Simulator, scenarios
from masthead.sim.world import seconds
from tests.support import LIDAR, TICK_NS, boat_rig, rig_of


def tilted(tick, *rpy_deg):
    return ImuSample("imu", tick * TICK_NS, Rotation.from_euler("xyz", rpy_deg, degrees=True).as_quat())


def fix(tick, east_m, north_m, heading_deg=None):
    heading_rad = None if heading_deg is None else math.radians(heading_deg)
    return NavigationFix("gnss", tick * TICK_NS, local_m=np.array([east_m, north_m], float), heading_rad=heading_rad)


def test_attitude_and_position_are_interpolated_to_a_sample_s_time():
    samples = [tilted(0, 0, 4, 0), tilted(2, 8, 0, 0), fix(0, 100, 200, 90), fix(2, 101, 200, 90)]
    pose = Navigator(boat_rig()).update(Frame.of(0, samples)).pose_at(0.05)
    np.testing.assert_allclose(np.degrees(rpy_from_rotation(pose.rotation)), [2, 3, 0], atol=1e-6)
    np.testing.assert_allclose(pose.translation_m, [100.25, 200, 0])


@pytest.mark.parametrize(("period_ticks", "delay_ticks"), [(1, 0), (10, 0), (10, 8)])
def test_a_position_is_adrift_only_once_a_fix_is_overdue(period_ticks, delay_ticks):
    navigator, adrift_ticks = Navigator(boat_rig()), []
    for tick in range(delay_ticks, 80):
        taken = tick - delay_ticks
        fixes = [fix(taken, taken / 5, 0, 90)] * (taken % period_ticks == 0 and taken <= 50)
        adrift_ticks += [tick] * navigator.update(Frame.of(tick * TICK_NS, fixes)).is_adrift
    assert adrift_ticks[0] - (50 + period_ticks + delay_ticks) in (5, 6)


def adrift_ticks_of(fixes_at, count=200):
    navigator = Navigator(boat_rig())
    return [tick for tick in range(count) if navigator.update(Frame.of(tick * TICK_NS, fixes_at(tick))).is_adrift]


def heading_alone(tick):
    return NavigationFix("gnss", tick * TICK_NS, heading_rad=math.pi / 2)


@pytest.mark.parametrize("step_m", [0, 0.2])
@pytest.mark.parametrize(
    ("period_ticks", "burst_ticks", "delay_ticks", "jitter_ticks"),
    [(1, 1, 0, 0), (1, 10, 0, 0), (2, 8, 3, 0), (1, 1, 8, 0), (10, 1, 3, 4), (20, 1, 0, 0), (20, 1, 1, 3)],
)
def test_a_healthy_receiver_is_never_adrift(step_m, period_ticks, burst_ticks, delay_ticks, jitter_ticks):
    rng, arrivals = np.random.default_rng(0), {}
    for taken in range(0, 200, period_ticks):
        tick = math.ceil(taken / burst_ticks) * burst_ticks + delay_ticks + rng.integers(jitter_ticks + 1)
        arrivals.setdefault(tick, []).append(fix(taken, taken * step_m, 0))
    assert not adrift_ticks_of(lambda tick: [*arrivals.get(tick, []), heading_alone(tick)])


def test_neither_an_outage_nor_a_heading_puts_off_the_time_when_a_fix_is_overdue():
    def fixes_at(tick):
        return [fix(tick, tick / 5, 0)] * (tick <= 30 or 50 <= tick <= 55) + [heading_alone(max(tick - 5, 0))]

    assert {37, 49, 62} <= set(adrift_ticks_of(fixes_at, 70))


def test_a_second_receiver_takes_over_before_the_position_is_adrift():
    navigator = Navigator(boat_rig(spare={"kind": "navigation"}))
    for tick in range(40):
        first = fix(tick, tick / 5, 0, 90)
        fixes = [first] * (tick < 10) + [replace(first, sensor="spare")]
        assert navigator.update(Frame.of(tick * TICK_NS, fixes)).position_is_measured


def test_heading_is_interpolated_through_north():
    motion = Navigator(boat_rig()).update(Frame.of(TICK_NS, [fix(0, 0, 0, 350), fix(2, 0, 0, 10)]))
    assert motion.own_ship.world_from_body.yaw_rad == pytest.approx(math.pi / 2)
    assert not motion.own_ship.attitude_valid


def test_the_antenna_s_lever_arm_is_taken_out():
    rig = rig_of(lidar=LIDAR, gnss={"kind": "navigation", "position_m": [-2, 0, 1]})
    np.testing.assert_allclose(Navigator(rig).update(Frame.of(0, [fix(0, 10, 10, 0)])).own_ship.position_m, [10, 12])


def test_latitude_and_longitude_are_taken_about_the_first_fix():
    fixes = [
        NavigationFix("gnss", tick * TICK_NS, LatLon(60 + tick * 1e-4, 10 + tick * 1e-4), heading_rad=0.0)
        for tick in (0, 1)
    ]
    own = Navigator(boat_rig()).update(Frame.of(TICK_NS, fixes)).own_ship
    assert own.origin == LatLon(60, 10)
    np.testing.assert_allclose(own.position_m, [5.58, 11.14], atol=0.01)  # a degree at 60 N: 55.80 and 111.41 km


def test_with_no_heading_world_is_the_bow_s_and_says_so():
    own = Navigator(boat_rig()).update(Frame.of(0, [tilted(0, 0, 0, 70), fix(0, 50, 60)])).own_ship
    assert (own.attitude_valid, own.heading_valid, own.position_valid) == (True, False, False)
    np.testing.assert_allclose([*own.position_m, own.world_from_body.yaw_rad], 0, atol=1e-9)


def test_validity_ends_when_the_samples_do():
    navigator = Navigator(boat_rig())
    assert navigator.update(Frame.of(0, [tilted(0, 0, 0, 0), fix(0, 0, 0, 0)])).own_ship.position_valid
    own = navigator.update(Frame.of(30 * TICK_NS, [])).own_ship
    assert not (own.attitude_valid or own.heading_valid or own.position_valid)


@pytest.mark.parametrize(
    ("oriented", "rpy_deg", "bound_deg"), [(True, (90, 0, 0), 0.4), (False, (0, 0, 0), 2), (False, (90, 0, 30), 2)]
)
def test_attitude_follows_a_rolling_boat_however_the_imu_is_mounted(oriented, rpy_deg, bound_deg):
    simulator = Simulator(scenarios.harbour(), [Imu(oriented=oriented, rpy_deg=rpy_deg), Gnss()])
    navigator, errors_deg = Navigator(simulator.rig), []
    for frame in simulator.frames(15):
        rotation = navigator.update(frame).own_ship.world_from_body.rotation
        truth = simulator.world.own_pose_at(seconds(frame.stamp_ns)).rotation
        errors_deg.append(np.degrees(np.linalg.norm(rotation[2] - truth[2])))
    assert max(errors_deg[len(errors_deg) // 2 :]) < bound_deg


@pytest.mark.parametrize("seed", range(5))
def test_a_series_interpolates_and_then_extrapolates_for_a_while(seed):
    rng, series = np.random.default_rng(seed), Series(hold_s=0.3, rate_window_s=1e-3)
    times_s, values = np.cumsum(rng.uniform(0.01, 0.2, 15)), rng.normal(size=(2, 15))
    for time_s, row in zip(times_s, values.T, strict=True):
        series.add(time_s, *row)
    snapshot, rate = series.snapshot(), np.diff(values)[:, -1] / np.diff(times_s)[-1]
    series.shift(1.0, 1.0)
    for asked_s in rng.uniform(-1, times_s[-1] + 1, (20, 1)) + rng.uniform(0, 0.3, 4):
        beyond_s = (asked_s - asked_s.clip(times_s[0], times_s[-1])).clip(-0.3, 0.3)
        expected = np.array([np.interp(asked_s, times_s, each) for each in values]) + np.outer(rate, beyond_s)
        np.testing.assert_allclose(snapshot(asked_s), expected)
        np.testing.assert_allclose(np.transpose([series.at(each_s) for each_s in asked_s]), expected + 1)
