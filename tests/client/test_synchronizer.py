from dataclasses import replace

import numpy as np
import pytest

from masthead.client import Synchronizer
from masthead.messages import CameraImage, ImuSample, InputError, LidarScan, RadarScan
from tests.support import rig_of

RIG = rig_of(
    camera={"kind": "camera", "fov_deg": 90}, radar={"kind": "radar"}, lidar={"kind": "lidar"}, imu={"kind": "imu"}
)
NOTHING = np.empty((0, 3))
MS = 1_000_000


def samples(alive=lambda name, ms: True):
    for ms in range(3000):
        due = [(10, ImuSample("imu", ms * MS)), (33, CameraImage("camera", ms * MS, b""))]
        due += [(70, RadarScan("radar", ms * MS, NOTHING)), (100, LidarScan("lidar", ms * MS, NOTHING))]
        yield from (sample for period, sample in due if ms % period == 0 and alive(sample.sensor, ms))


def test_a_frame_for_each_sweep_with_nothing_lost_but_older_pictures():
    frames = list(Synchronizer(RIG).frames(samples()))
    assert [frame.stamp_ns for frame in frames[:-1]] == list(range(0, 3000 * MS, 100 * MS))
    assert all(len(frame.images) == 1 and frame.stamp_ns - frame.images[0].stamp_ns < 33 * MS for frame in frames[:-1])
    assert (sum(len(frame.radar_scans) for frame in frames), sum(len(frame.imu_samples) for frame in frames)) == (
        43,
        300,
    )


def test_the_radar_leads_while_the_lidar_is_dead():
    frames = list(Synchronizer(RIG).frames(samples(lambda name, ms: name != "lidar" or not 1000 <= ms < 2000)))
    stamps_ms = np.array([frame.stamp_ns // MS for frame in frames])
    assert np.diff(stamps_ms).min() > 0 and np.diff(stamps_ms).max() <= 250
    assert set(np.diff(stamps_ms[(stamps_ms > 1200) & (stamps_ms < 2000)])) == {70}
    assert all(frame.lidar_scans for frame in frames[-9:-1])


def test_with_only_the_imu_left_frames_still_come():
    assert len(list(Synchronizer(RIG).frames(samples(lambda name, ms: name == "imu")))) == 5


def test_an_unknown_sensor_is_named():
    with pytest.raises(InputError, match="did you mean 'lidar'"):
        Synchronizer(RIG).add(LidarScan("Lidar", 0, NOTHING))


def test_a_leader_whose_stamp_sticks_does_not_stop_time():
    stuck = (replace(s, stamp_ns=min(s.stamp_ns, 1000 * MS)) if s.sensor == "lidar" else s for s in samples())
    frames = list(Synchronizer(RIG).frames(stuck))
    assert frames[-1].stamp_ns > 2900 * MS
    assert all(abs(scan.stamp_ns - frame.stamp_ns) <= 250 * MS for frame in frames for scan in frame.radar_scans)


def test_a_slow_lookout_s_late_scan_still_gets_a_frame_in_order():
    synchronizer = Synchronizer(RIG)
    frames = [synchronizer.add(ImuSample("imu", ms * MS)) for ms in range(0, 2000, 10)]
    frames = list(filter(None, [*frames, synchronizer.add(RadarScan("radar", 300 * MS, NOTHING))]))
    assert frames[-1].radar_scans and frames[-1].stamp_ns > frames[-2].stamp_ns


def test_a_clock_that_steps_back_is_not_hidden():
    scans = [LidarScan("lidar", ms * MS, NOTHING) for ms in (5000, 5100, 4200, 4300)]
    assert [frame.stamp_ns // MS for frame in Synchronizer(RIG).frames(scans)] == [5000, 5100, 4200, 4300]
