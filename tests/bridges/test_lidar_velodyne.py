"""A Velodyne's packets, made from simulated scans."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from masthead.messages import InputError
from masthead.sim import Simulator, scenarios
from tests.bridges.lidar_packets import VLP16, VLP16_PACKET, decode_all, is_swept, vlp16_packets
from tests.support import TICK_NS

VelodyneDecoder = pytest.importorskip("masthead.decoders.velodyne", exc_type=ImportError).VelodyneDecoder
HOUR_NS, PACKET_NS, WALL_NS = 3600 * 10**9, TICK_NS // 75, 1_800_000_000 * 10**9


@pytest.fixture(scope="module")
def scan():
    return next(Simulator(scenarios.harbour(), [VLP16]).samples(0.1))


def turns(scan, count, device_ns=5 * TICK_NS, wall_ns=WALL_NS, **options):
    """(packet, arrival) for each packet of some turns."""
    packets = [p for turn in range(count) for p in vlp16_packets(scan, device_ns + turn * TICK_NS, **options)]
    return [(packet, wall_ns + (index + 1) * count * TICK_NS // len(packets)) for index, packet in enumerate(packets)]


def decoded(arrivals):
    return decode_all(VelodyneDecoder("lidar"), arrivals)


def test_each_point_comes_back_with_its_ring_and_time(scan):
    decoder, arrivals = VelodyneDecoder("lidar"), turns(scan, 3)
    closed = [(index, found) for index, arrival in enumerate(arrivals) for found in decoder.add(*arrival)]
    assert [index for index, _ in closed] == [74, 149, 224] and not decoder.flush()
    for turn, (_, found) in enumerate(closed):
        distances_m, nearest = KDTree(scan.xyz_m).query(found.xyz_m)
        assert len(found.xyz_m) == len(scan.xyz_m) > 1000
        assert (distances_m < 0.015 + 0.0013 * np.linalg.norm(found.xyz_m, axis=1)).all()
        assert (found.ring == scan.ring[nearest]).all() and (found.intensity == 40).all()
        assert np.abs(found.time_offset_s - scan.time_offset_s[nearest]).max() < 1e-4
        assert found.stamp_ns == pytest.approx(WALL_NS + turn * TICK_NS, abs=2 * PACKET_NS, rel=0)
        assert is_swept(found, np.arange(360)).all()
    beams = {"vertical_fov_deg": [-15, 15], "resolution_deg": [0.199, 2]}
    assert decoder.rig_keys == {"fov_deg": 360, "range_m": 50, **beams}


def test_a_packet_across_the_seam_is_shared_by_two_scans(scan):
    def turned(packet):
        record = np.frombuffer(packet, VLP16_PACKET).copy()
        record["blocks"]["azimuth"] = (record["blocks"]["azimuth"] + 230) % 36_000
        record["blocks"]["returns"]["range"] = 5000
        return record.tobytes()

    scans, _ = decoded([(turned(packet), at_ns) for packet, at_ns in turns(scan, 3)])
    assert [len(found.xyz_m) for found in scans[1:]] == pytest.approx([1800 * 16] * 2, abs=8)
    assert all(is_swept(found, np.arange(360)).all() for found in scans[1:])


def test_both_returns_are_kept(scan):
    (single,), _ = decoded(turns(scan, 1))
    (dual,), skipped = decoded(turns(scan, 1, second_m=3.0))
    assert len(dual.xyz_m) == 2 * len(single.xyz_m) and not skipped and is_swept(dual, np.arange(360)).all()
    assert KDTree(dual.xyz_m).query(single.xyz_m)[0].max() < 0.03
    assert dual.time_offset_s.max() == pytest.approx(single.time_offset_s.max(), abs=1e-4)


def test_the_top_of_the_hour_changes_nothing(scan):
    usual, _ = decoded(turns(scan, 3))
    wrapped, skipped = decoded(turns(scan, 3, HOUR_NS - 3 * TICK_NS // 2))
    assert not skipped and [found.stamp_ns for found in wrapped] == [found.stamp_ns for found in usual]
    assert np.allclose(wrapped[1].time_offset_s, usual[1].time_offset_s, atol=2e-6)


def test_lost_packets_are_not_swept(scan):
    arrivals = turns(scan, 3)
    scans, _ = decoded(arrivals[:90] + arrivals[91:140] + arrivals[150:])  # one packet, and the end of the turn
    lost_deg = 179.5 - np.flatnonzero(~is_swept(scans[1], 179.5 - np.arange(360)))
    assert lost_deg.tolist() == [*np.arange(107.5, 103, -1), *np.arange(-132.5, -180, -1)]
    assert is_swept(scans[2], np.arange(360)).all()


def test_reordered_repeated_and_late_packets(scan):
    arrivals = turns(scan, 2)
    usual, _ = decoded(arrivals)
    order = [*range(10), 12, 10, 11, 11, *range(13, 73), 74, 75, 73, *range(76, 150)]
    scans, skipped = decoded([(arrivals[index][0], arrivals[max(order[: n + 1])][1]) for n, index in enumerate(order)])
    assert skipped == ["it came twice", "it came after its scan was closed"]
    assert is_swept(scans[0], [0, 125, -168, -173]).tolist() == [True, True, True, False]
    assert np.array_equal(scans[1].xyz_m, usual[1].xyz_m) and (np.diff(scans[0].time_offset_s) >= 0).all()


def test_an_azimuth_window_is_learnt_and_then_closes_its_scan(scan):
    decoder = VelodyneDecoder("lidar")
    window = [(index, arrival) for index, arrival in enumerate(turns(scan, 6)) if 19 <= index % 75 < 56]
    closed = [(index, found) for index, arrival in window for found in decoder.add(*arrival)]
    assert [index % 75 for index, _ in closed] == [19, 19, 19, 55, 55, 55]
    assert is_swept(closed[-1][1], [-91, -87, 0, 87, 91, 180]).tolist() == [False, True, True, True, False, False]
    scans, _ = decode_all(decoder, turns(scan, 8)[6 * 75 :])
    assert is_swept(scans[-1], np.arange(-179.5, 180)).all()


def test_a_packet_that_leaps_over_the_outside_of_a_window_is_split(scan):
    """A real sensor fills each packet, so one holds the end of a turn's window and the start of the next."""
    whole = np.frombuffer(b"".join(packet for packet, _ in turns(scan, 4)), VLP16_PACKET)
    blocks, times_us = whole["blocks"].ravel(), (whole["time_us"][:, None] + np.arange(12) * 1e5 / 900).ravel()
    fired = np.flatnonzero((blocks["azimuth"] > 27_000) | (blocks["azimuth"] < 9000))[: 12 * 149].reshape(-1, 12)
    packets = whole[: len(fired)].copy()
    packets["blocks"], packets["time_us"] = blocks[fired], times_us[fired[:, 0]]
    decoder = VelodyneDecoder("lidar")
    arrivals = [
        (packet.tobytes(), int(times_us[last] * 1000)) for packet, last in zip(packets, fired[:, -1], strict=True)
    ]
    scans, skipped = decode_all(decoder, arrivals)
    ahead = scan.xyz_m[:, 0] > 0
    assert not skipped and [len(found.xyz_m) for found in scans[:3]] == pytest.approx([ahead.sum()] * 3, abs=4)
    assert all(found.time_offset_s.max() < 0.052 and found.xyz_m[:, 0].min() > -0.5 for found in scans)
    assert np.diff([found.stamp_ns for found in scans]) == pytest.approx([TICK_NS] * 3, abs=PACKET_NS)
    assert is_swept(scans[1], [-91, -89, 89, 91]).tolist() == [False, True, True, False]
    assert (decoder.rig_keys["fov_deg"], decoder.rig_keys["fov_center_deg"]) == (178, 0)


def test_a_backlog_keeps_its_age(scan):
    arrivals = turns(scan, 4)
    scans, _ = decoded(arrivals[:75] + [(packet, WALL_NS + 30 * TICK_NS) for packet, _ in arrivals[75:]])
    assert np.diff([found.stamp_ns for found in scans]) == pytest.approx([TICK_NS] * 3, abs=PACKET_NS)


@pytest.mark.parametrize(("step_s", "silence_s"), [(-600, 20), (3, 20), (-0.6, 0), (900, 0)])
def test_a_restart_or_a_step_of_its_clock_leaves_scans_on_time(scan, step_s, silence_s):
    again_ns = WALL_NS + (1 + 10 * silence_s) * TICK_NS
    scans, _ = decoded(turns(scan, 1, 10**12) + turns(scan, 3, 10**12 + int(step_s * 1e9), again_ns))
    assert scans[-1].stamp_ns == pytest.approx(again_ns + 2 * TICK_NS, abs=2 * PACKET_NS, rel=0)
    assert is_swept(scans[-1], np.arange(360)).all()


def test_one_very_late_packet_is_no_restart(scan):
    arrivals, (old, *_) = turns(scan, 1, 10**12), vlp16_packets(replace(scan, stamp_ns=10**12 - 20 * TICK_NS))
    (found,), skipped = decoded([*arrivals[:30], (old, arrivals[30][1]), *arrivals[30:]])
    assert len(skipped) == 1 and is_swept(found, np.arange(360)).all()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda packet: packet[:512], "1206 bytes, not 512"),
        (lambda packet: packet[:-1] + b"\xa1", "product 0xa1 is not"),
        (lambda packet: b"\0" + packet[1:], "not laid out"),
        (lambda packet: packet[:100] * 12 + packet[1200:], "turns at 0.0 Hz"),
    ],
)
def test_a_bad_packet_is_refused_with_its_cause(scan, spoil, cause):
    with pytest.raises(InputError, match=cause):
        VelodyneDecoder("lidar").add(spoil(vlp16_packets(scan)[0]), WALL_NS)
