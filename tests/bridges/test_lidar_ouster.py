"""An Ouster's packets, against ouster-sdk and with a network's faults."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from masthead.decoders.ouster import OusterDecoder
from masthead.decoders.ouster_imu import OusterImuDecoder
from masthead.decoders.ouster_layouts import PROFILES
from masthead.decoders.ouster_metadata import load_metadata, parse_metadata
from masthead.messages import InputError
from tests.bridges.lidar_packets import captured, decode_all, is_swept, ouster_metadata, ouster_packets
from tests.support import ROOT, TICK_NS

SDK = ROOT / ".venv/ouster"
CAPTURES = ["OS-0-32-U1_v2.2.0_1024x10", "OS-1-128_v2.3.0_1024x10_lb_n3", "windowed_frame1"]
FORMS = [*PROFILES, "RNG19_RFL8_SIG16_NIR16+STANDARD", "RNG15_RFL8_NIR8+FUSA"]
WALL_NS, DEGREES = 1_800_000_000 * 10**9, np.arange(-179.5, 180)


@pytest.fixture(scope="module")
def sdk(data, tmp_path_factory):
    if not SDK.is_dir():
        pytest.skip("ouster-sdk is not installed; run scripts/install_ouster_for_tests.sh")
    out = tmp_path_factory.mktemp("sdk") / "out.pickle"
    command = [sys.executable, ROOT / "tests/bridges/lidar_counterpart.py", out, data / "ouster-pcaps", *FORMS]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(SDK)}, check=True)
    return pickle.loads(out.read_bytes())


def assert_same(scans, theirs):
    assert len(scans) == len(theirs) > 0
    for scan, points in zip(scans, theirs, strict=True):
        ours = np.column_stack([scan.xyz_m, scan.intensity, scan.ring, scan.time_offset_s])
        ours, wanted = (rows[np.lexsort(rows.T[4:])] for rows in (ours, points))
        assert ours.shape == wanted.shape and np.array_equal(ours[:, 3:5], wanted[:, 3:5])
        assert np.abs(ours[:, :3] - wanted[:, :3]).max() < 3e-4 and np.abs(ours[:, 5] - wanted[:, 5]).max() < 1e-6


def assert_same_imu(arrivals, theirs):
    samples, skipped = decode_all(OusterImuDecoder("imu"), arrivals)
    ours = [[*sample.angular_velocity_radps, *sample.acceleration_mps2] for sample in samples]
    assert not skipped and np.shape(ours) == theirs.shape and np.allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("name", CAPTURES)
def test_a_real_capture_gives_the_sdks_points(sdk, data, name):
    datagrams = captured(data / f"ouster-pcaps/{name}.pcap")
    decoder = OusterDecoder("lidar", load_metadata(data / f"ouster-pcaps/{name}.json"))
    scans, skipped = decode_all(decoder, [datagram for datagram in datagrams if len(datagram[0]) > 48])
    assert not skipped
    assert_same(scans, sdk[name]["scans"])
    assert_same_imu([datagram for datagram in datagrams if len(datagram[0]) == 48], sdk[name]["imu"])


@pytest.mark.parametrize("form", FORMS)
def test_each_profile_gives_the_sdks_points(sdk, form):
    decoder = OusterDecoder("lidar", parse_metadata(sdk[form]["metadata"], form))
    scans, skipped = decode_all(
        decoder, [(p, WALL_NS + index * TICK_NS // 32) for index, p in enumerate(sdk[form]["packets"])]
    )
    assert not skipped
    assert_same(scans, sdk[form]["scans"])
    if "+" in form:
        assert_same_imu(
            [(p, WALL_NS + index * TICK_NS // 8) for index, p in enumerate(sdk[form]["imu_packets"])], sdk[form]["imu"]
        )


def decoder_for(**metadata):
    return OusterDecoder("lidar", parse_metadata(ouster_metadata(**metadata), "test"))


def turns(count, columns=512, turn_ns=TICK_NS, device_ns=10**12, wall_ns=WALL_NS, **header):
    """(packet, arrival) for each packet of some turns inside a round wall."""
    ranges_mm = np.full((columns, 32), 20_000)
    packets = [
        p for n in range(count) for p in ouster_packets(ranges_mm, n, device_ns + n * turn_ns, turn_ns, **header)
    ]
    return [(packet, wall_ns + (index + 1) * turn_ns * 16 // columns) for index, packet in enumerate(packets)]


def closings(decoder, arrivals, kept):
    return [(index, scan) for index, at in enumerate(arrivals) if kept(index % 32) for scan in decoder.add(*at)]


def test_a_scan_closes_with_its_last_packet_once_the_mode_is_confirmed():
    closed = closings(decoder_for(), turns(3), lambda _: True)
    assert [index for index, _ in closed] == [32, 63, 95]
    assert [scan.stamp_ns - WALL_NS for _, scan in closed] == pytest.approx([0, TICK_NS, 2 * TICK_NS], abs=300_000)
    assert all(len(scan.xyz_m) == 512 * 32 and is_swept(scan, DEGREES).all() for _, scan in closed)


@pytest.mark.parametrize(
    ("window", "kept", "last", "center_deg"),
    [([128, 383], range(8, 24), 23, 0), ([384, 127], [*range(8), *range(24, 32)], 31, -180)],
)
def test_a_window_closes_with_its_last_packet(window, kept, last, center_deg):
    decoder = decoder_for(window=window)
    index, scan = closings(decoder, turns(2), lambda index: index in kept)[-1]
    assert index == 32 + last
    assert (decoder.rig_keys["fov_deg"], decoder.rig_keys["fov_center_deg"]) == (170, center_deg)
    assert is_swept(scan, [0, 84, 90, 96, 180]).tolist() == [last == 23] * 2 + [False] + [last == 31] * 2


def test_a_window_wider_than_the_metadatas_is_read_whole():
    scans, _ = decode_all(decoder_for(window=[128, 383]), turns(3))
    assert len(scans[-1].xyz_m) == 512 * 32


def test_no_beam_is_missing_from_what_counts_as_swept():
    arrivals = turns(3)
    (_, scan, whole), skipped = decode_all(decoder_for(), arrivals[:40] + arrivals[41:62] + arrivals[64:])
    assert not skipped and is_swept(whole, DEGREES).all()
    azimuths_deg = np.degrees(np.arctan2(scan.xyz_m[:, 1], scan.xyz_m[:, 0]))
    hits = np.histogram2d(azimuths_deg, scan.ring, [np.arange(-180, 181), np.arange(33)])[0]
    seen_by_all, swept = (hits > 0).all(axis=1), is_swept(scan, DEGREES - 0.5) & is_swept(scan, DEGREES + 0.5)
    assert seen_by_all[swept].all() and seen_by_all.sum() - swept.sum() <= 4
    assert (~swept).sum() == pytest.approx(3 * 11.25 + 2 * 8.4, abs=3)


def test_reordered_repeated_and_late_packets():
    arrivals, order = turns(3), [*range(40), 42, 40, 41, 41, *range(43, 62), 63, 64, 62, *range(65, 96)]
    scans, skipped = decode_all(
        decoder_for(), [(arrivals[i][0], arrivals[max(order[: n + 1])][1]) for n, i in enumerate(order)]
    )
    assert skipped == ["it came twice", "it came after its scan was closed"]
    assert [len(scan.xyz_m) // (16 * 32) for scan in scans] == [32, 31, 32]
    assert is_swept(scans[1], [80, -163]).tolist() == [True, False]


def test_a_backlog_keeps_its_age():
    arrivals = turns(4)
    scans, _ = decode_all(decoder_for(), arrivals[:40] + [(p, WALL_NS + 30 * TICK_NS) for p, _ in arrivals[40:]])
    assert np.diff([scan.stamp_ns for scan in scans]) == pytest.approx([TICK_NS] * 3, abs=10**6)


def test_a_restart_in_the_same_mode_needs_no_new_metadata():
    again_ns = WALL_NS + 200 * TICK_NS
    scans, skipped = decode_all(decoder_for(), turns(2) + turns(2, device_ns=10**9, wall_ns=again_ns, initialization=2))
    assert not skipped and len(scans) == 4 and abs(scans[2].stamp_ns - again_ns) < 10**6


@pytest.mark.parametrize("initialization", [1, 2])
@pytest.mark.parametrize(
    ("stated", "columns", "rate_hz"),
    [("1024x10", 512, 20), ("512x20", 1024, 10), ("1024x10", 512, 10), ("1024x10", 2048, 10), ("1024x10", 1024, 20)],
)
def test_metadata_of_another_mode_gives_no_points(stated, columns, rate_hz, initialization):
    arrivals = turns(4, columns, 10**9 // rate_hz, initialization=initialization)
    scans, skipped = decode_all(decoder_for(mode=stated), arrivals)
    assert not scans and skipped and all(f"mode {stated}" in cause for cause in skipped)


@pytest.mark.parametrize(
    ("metadata", "header", "cause"),
    [
        ({"profile": "LEGACY"}, {}, "6400 bytes, and LEGACY with 32 beams has 6464"),
        ({}, {"serial": 8}, "from sensor 8"),
    ],
)
def test_metadata_of_another_profile_or_sensor_gives_no_points(metadata, header, cause):
    scans, skipped = decode_all(decoder_for(**metadata), turns(2, **header))
    assert not scans and cause in skipped[0]


def test_damaged_packets_are_skipped_or_decoded_and_never_crash():
    rng, spoilt = np.random.default_rng(0), []
    for packet, at_ns in turns(12):
        data = np.frombuffer(packet, np.uint8).copy()
        data[rng.choice([0, 32, 32 + 15 * 396]) + rng.integers(12)] = rng.integers(256)
        spoilt.append((data.tobytes() if rng.random() < 0.2 else packet, at_ns))
    scans, skipped = decode_all(decoder_for(), spoilt)
    assert skipped and len(scans) >= 6 and all(np.abs(scan.time_offset_s).max() < 0.2 for scan in scans)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data_format": {"udp_profile_lidar": "RNG23_NEW"}}, "the profile 'RNG23_NEW' is not one of LEGACY"),
        ({"lidar_mode": None}, "lidar_mode: Field required"),
        ({"beam_azimuth_angles": [0, 0]}, "must give each beam its direction"),
        ({"beam_altitude_angles": [float("nan")] * 32}, "beam_altitude_angles.0"),
        ({"data_format": {"column_window": [0, 512]}}, "must fit the lidar_mode"),
        ({"lidar_to_sensor_transform": [0] * 16}, "must turn about z only"),
    ],
)
def test_bad_metadata_is_refused_with_its_cause(changes, cause):
    with pytest.raises(InputError, match=cause):
        parse_metadata(json.dumps(json.loads(ouster_metadata()) | changes), "os.json")


def test_unevenly_spaced_beams_are_not_declared_as_even():
    content = json.loads(ouster_metadata(rows=8)) | {"beam_altitude_angles": [20, 5, 1, 0, -1, -2, -6, -20]}
    assert "vertical_fov_deg" not in parse_metadata(json.dumps(content), "test").rig_keys


def test_an_extrinsic_does_not_move_the_points():
    mounting = [0, -1, 0, 2, 1, 0, 0, 0, 0, 0, 1, 1.8, 0, 0, 0, 1]
    content = json.loads(ouster_metadata()) | {"extrinsic": mounting, "ouster-sdk": {"extrinsic": mounting}}
    mounted = OusterDecoder("lidar", parse_metadata(json.dumps(content), "test"))
    plain_m, mounted_m = (decode_all(decoder, turns(2))[0][0].xyz_m for decoder in (decoder_for(), mounted))
    assert np.array_equal(plain_m, mounted_m)
