"""An azimuth window that faces any way, from a LiDAR's packets to the daemon's scene."""

from dataclasses import replace

import numpy as np
import pytest

from masthead.decoders.lidar_packets import unset_keys
from masthead.decoders.ouster import OusterDecoder
from masthead.decoders.ouster_metadata import parse_metadata
from masthead.messages import FindingKind, Frame, InputError, Status
from masthead.viewer.coverage import coverages
from tests.bridges.lidar_packets import VLP16_PACKET, decode_all, is_swept, ouster_metadata, ouster_packets
from tests.support import TICK_NS, boat_rig, level_frame, rig_of

MAST = {"kind": "lidar", "position_m": [0, 0, 1]}


def ouster_scene(client, window, lost=(), **mounting):
    """The rig, and the scene after 2 s inside a round wall. `lost` has the places in each turn of lost packets."""
    decoder = OusterDecoder("lidar", parse_metadata(ouster_metadata(window=window), "test"))
    first, last = window
    arrivals = [
        (packet, turn * TICK_NS + (place + 1) * TICK_NS // 32)
        for turn in range(1, 21)
        for place, packet in enumerate(
            ouster_packets(np.full((512, 32), 20_000 + turn % 7) * (np.arange(32) < 17), turn, turn * TICK_NS)
        )
        if (16 * place - first) % 512 <= (last - first) % 512 and place not in lost
    ]
    rig = boat_rig(lidar=MAST | mounting | decoder.rig_keys)
    with client.feed(rig) as feeder:
        for tick, scan in enumerate(decode_all(decoder, arrivals)[0]):
            level = level_frame(tick, scan.xyz_m)
            scene = feeder.send(
                Frame.of(level.stamp_ns, [*level.imu_samples, *level.fixes, replace(scan, stamp_ns=level.stamp_ns)])
            ).scene
    return rig, scene


@pytest.mark.parametrize(
    ("window", "mounting", "bearing_deg"),
    [([32, 223], {}, 90), ([416, 95], {}, 180), ([32, 223], {"axes": "BRU"}, -90)],
)
def test_an_off_centre_window_is_no_loss_and_frees_only_its_own_water(client, window, mounting, bearing_deg):
    rig, scene = ouster_scene(client, window, **mounting)
    assert scene.status is Status.OK, scene.sensors
    bearings_rad = np.radians(bearing_deg + np.array([-45, 0, 45, 90, 180, -90]))
    is_free = [scene.grid.is_free(7 * np.cos(each), 7 * np.sin(each)) for each in bearings_rad]
    assert is_free == [True] * 3 + [False] * 3
    (drawn,) = coverages(scene, rig)
    assert np.cos(drawn.axis_rad - bearings_rad[1]) > 0.999


def test_a_loss_inside_an_off_centre_window_is_reported(client):
    _, scene = ouster_scene(client, [32, 223], lost=(7, 8))
    assert FindingKind.LOST_DATA in [finding.kind for sensor in scene.sensors for finding in sensor.findings]
    assert not scene.grid.is_free(0, 7)


@pytest.mark.parametrize(("first_deg", "center_deg"), [(30, -90), (120, 180), (250, 50)])
def test_a_velodyne_states_the_window_that_it_sweeps(first_deg, center_deg):
    """Its azimuths run clockwise, and the window is 120 degrees wide."""
    velodyne = pytest.importorskip("masthead.decoders.velodyne")
    blocks = np.arange(5 * 900)
    fired = blocks[(40 * blocks - 100 * first_deg) % 36_000 < 12_040]
    fired = fired[: len(fired) // 12 * 12].reshape(-1, 12)
    packets = np.zeros(len(fired), VLP16_PACKET)
    packets["blocks"]["flag"], packets["blocks"]["azimuth"] = 0xEEFF, 40 * fired % 36_000
    packets["blocks"]["returns"]["range"] = 5000
    packets["time_us"], packets["mode"], packets["product"] = fired[:, 0] * 1e5 / 900, 0x37, 0x22
    decoder = velodyne.VelodyneDecoder("lidar")
    scans, _ = decode_all(decoder, [(packet.tobytes(), int(packet["time_us"]) * 1000) for packet in packets])
    width_deg, stated_deg = decoder.rig_keys["fov_deg"], decoder.rig_keys["fov_center_deg"]
    assert width_deg == pytest.approx(120, abs=2) and np.cos(np.radians(stated_deg - center_deg)) > 0.999
    assert is_swept(scans[-2], stated_deg + np.arange(0.5, width_deg) - width_deg / 2).all()


def test_the_rig_s_own_field_of_view_is_not_moved():
    stated = {"fov_deg": 120, "fov_center_deg": 90}
    assert unset_keys(rig_of(lidar=MAST).sensors["lidar"], stated) == stated
    assert unset_keys(rig_of(lidar=MAST | {"fov_deg": 60}).sensors["lidar"], stated) == {}


def test_only_a_lidar_has_a_window():
    with pytest.raises(InputError, match="fov_center_deg is for a LiDAR"):
        rig_of(radar={"kind": "radar", "fov_deg": 90, "fov_center_deg": 45})
