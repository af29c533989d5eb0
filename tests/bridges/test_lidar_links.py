"""LiDAR packets over loopback, through a real bridge to a real daemon."""

import itertools
import shutil
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from masthead.bridges import Bridge, OutputOptions, clock
from masthead.bridges.inlet import Inlet
from masthead.bridges.lidar.ouster import OusterLink
from masthead.client import Client, load_rig
from masthead.decoders.ouster_layouts import column_type
from masthead.messages import FindingKind, InputError, Layer, Role, SensorState, Status
from masthead.messages.grid import UNKNOWN
from masthead.sim import Simulator, fleet
from masthead.sim.motion import Course
from masthead.sim.world import Body, World
from tests.bridges.lidar_packets import VLP16, captured, is_swept, ouster_metadata, ouster_packets, vlp16_packets
from tests.bridges.support import free_port, running_bridge, scene_where, state_of
from tests.support import LIDAR, TICK_NS, eventually, rig_of


@contextmanager
def sending(datagrams_of, host="127.0.0.1"):
    """Sends the (packet, port) pairs of `datagrams_of(turn)` each tick. Turns count on the wall clock."""
    stopping = threading.Event()

    def send():
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.bind((host, 0))
            while not stopping.wait(-time.time() % 0.1 + 0.001):
                for packet, port in datagrams_of(time.time_ns() // TICK_NS):
                    sender.sendto(packet, ("127.0.0.1", port))

    (thread := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def scene_with(daemon, holds):
    return scene_where(daemon.address, lambda scene: scene.status is not Status.BLIND and holds(scene), [Layer.GRID])


def places(bearings_deg, ranges_m):
    """The places at these angles from the bow, anticlockwise. With no position, world is the boat's own frame."""
    return [(r * np.cos(b), r * np.sin(b)) for b in np.radians(bearings_deg) for r in ranges_m]


def free_share(scene, bearings_deg, ranges_m=(5, 6, 7)):
    return np.mean([scene.grid.is_free(*place) for place in places(bearings_deg, ranges_m)])


def wall(turn, columns=512, **header):
    return ouster_packets(
        np.full((columns, 32), 20_000 + turn % 7) * (np.arange(32) < 17), turn, turn * TICK_NS, **header
    )


def test_a_velodyne_is_fed_and_outlives_a_restart_and_a_rival(daemon):
    pytest.importorskip("velodyne_decoder")
    scan = next(Simulator(World(bodies=(Body(fleet.buoy(), Course(6, 10)),)), [VLP16]).samples(0.1))
    port = free_port()

    def velodyne(boot_turn):
        def datagrams(turn):
            moved = replace(scan, xyz_m=scan.xyz_m * (1 + 0.0005 * (turn % 7)))
            return [(p, port) for p in [b"junk", *vlp16_packets(moved, (turn - boot_turn) * TICK_NS)]]

        return datagrams

    def sees_buoy(scene):
        return any(np.hypot(*(found.position_m - (6, 10))) < 1 for found in scene.detections)

    def wait_for(holds):
        return scene_where(daemon.address, holds, [Layer.DETECTIONS])

    with running_bridge(
        daemon.address, sensors={"vlp": LIDAR | {"source": f"velodyne:udp://127.0.0.1:{port}"}}
    ) as bridge:
        with sending(velodyne(0)):
            wait_for(lambda scene: state_of(scene, "vlp") and sees_buoy(scene))
        wait_for(lambda scene: scene.status is Status.BLIND)
        with sending(velodyne(time.time_ns() // TICK_NS)):
            wait_for(lambda scene: scene.status is not Status.BLIND and sees_buoy(scene))
            with sending(velodyne(0), "127.0.0.2"):
                eventually(lambda: "127.0.0.1 and 127.0.0.2 both send" in bridge.log())
                wait_for(lambda scene: scene.status is Status.BLIND)
    assert "1206 bytes, not 4" in bridge.log()


def test_a_real_ouster_capture_with_its_imu(daemon, data, tmp_path):
    name, ports = "OS-1-128_v2.3.0_1024x10_lb_n3", {8448: free_port(), 48: free_port()}
    datagrams = [packet for packet, _ in captured(data / f"ouster-pcaps/{name}.pcap")][:74]

    def again(turn):
        for packet in map(bytearray, datagrams):
            if len(packet) == 48:
                np.frombuffer(packet, "<u8", 3)[:] += turn * TICK_NS
            else:
                packet[2:4] = (turn % 2**16).to_bytes(2, "little")
                columns = np.frombuffer(packet, column_type("RNG15_RFL8_NIR8", 128), 16, 32)
                columns["time_ns"] += turn * TICK_NS
                columns["pixels"]["range"] += np.uint32(turn % 7) * (columns["pixels"]["range"] & 0x7FFF > 0)
            yield packet, ports[len(packet)]

    metadata = shutil.copy(data / f"ouster-pcaps/{name}.json", tmp_path)
    sensors = {
        "os1": LIDAR | {"range_m": 25, "source": f"ouster:udp://127.0.0.1:{ports[8448]}?metadata={metadata}"},
        "os1_imu": {"kind": "imu", "source": f"ouster:udp://127.0.0.1:{ports[48]}"},
    }
    with running_bridge(daemon.address, sensors=sensors), sending(again):
        scene_with(daemon, lambda scene: state_of(scene, "os1_imu") is SensorState.OK and scene.own_ship.attitude_valid)
        scene_with(daemon, lambda scene: any(scene.grid.is_occupied(*at) for at in places(range(0, 360, 9), range(30))))
        with Client(daemon.address, role=Role.WATCHER) as client:
            fed = client.status().rig.sensors["os1"]
    assert (fed.fov_deg, fed.vertical_fov_deg, fed.resolution_deg, fed.range_m) == (
        360,
        (-21.82, 20.95),
        (0.352, 0.337),
        25,
    )


def test_lost_packets_leave_unknown_water_and_a_backlog_is_not_new(daemon, tmp_path):
    port, imu_port, path = free_port(), free_port(), tmp_path / "os.json"
    path.write_text(ouster_metadata())

    def lossy(turn):  # Nothing arrives from the port side.
        level = np.array([0, 0, 1, 0, 0, 0] + 1e-5 * np.random.default_rng(turn).normal(size=(10, 6)), "<f4")
        imu = [np.full(3, turn * TICK_NS + n * 10**7, "<u8").tobytes() + level[n].tobytes() for n in range(10)]
        return [(p, imu_port) for p in imu] + [(p, port) for n, p in enumerate(wall(turn)) if not 6 <= n < 10]

    sensors = {
        "os": {"kind": "lidar", "position_m": [0, 0, 1], "source": f"ouster:udp://127.0.0.1:{port}?metadata={path}"},
        "os_imu": {"kind": "imu", "source": f"ouster:udp://127.0.0.1:{imu_port}"},
    }
    with running_bridge(daemon.address, sensors=sensors) as bridge:
        with sending(lossy):
            scene = scene_with(daemon, lambda scene: state_of(scene, "os") and free_share(scene, range(-110, -70)) == 1)
            assert all(scene.grid.value_at(*place) == UNKNOWN for place in places(range(70, 110), (5, 7, 12)))
            assert FindingKind.LOST_DATA in [finding.kind for finding in scene.sensors[0].findings]
            bridge.process.send_signal(signal.SIGSTOP)
            time.sleep(0.3)
        stopped_ns = time.time_ns()
        time.sleep(1.2)
        bridge.process.send_signal(signal.SIGCONT)
        for _ in range(10):
            scene = scene_where(daemon.address, lambda _: True)
            assert scene.status is Status.BLIND or scene.stamp_ns < stopped_ns
            time.sleep(0.03)


def test_metadata_comes_from_the_sensor_and_again_when_its_mode_changes(daemon):
    port, requests, sensor = free_port(), [], {"columns": 512}

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(ouster_metadata(mode=f"{sensor['columns']}x10").encode())

    def across_deg():
        with Client(daemon.address, role=Role.WATCHER) as client:
            rig = client.status().rig
        return rig and "os2" in rig.sensors and (rig.sensors["os2"].resolution_deg or [None])[0]

    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        source = f"ouster:udp://127.0.0.1:{port}?sensor=127.0.0.1:{server.server_port}"
        with (
            running_bridge(daemon.address, sensors={"os2": LIDAR | {"source": source}}) as bridge,
            sending(lambda turn: zip(wall(turn, **sensor), itertools.repeat(port))),
            sending(lambda turn: zip(wall(turn), itertools.repeat(port)), "127.0.0.2"),
        ):
            eventually(lambda: across_deg() == 0.703)
            sensor["columns"] = 1024
            eventually(lambda: across_deg() == 0.352)
            scene_with(daemon, lambda scene: any(scene.grid.is_occupied(*at) for at in places([0], (19.5, 20))))
        server.shutdown()
    assert set(requests) == {"/api/v1/sensor/metadata"}
    assert "not those of mode 512x10" in bridge.log() and "it is from 127.0.0.2" in bridge.log()


def test_an_unfinished_scan_is_not_held_and_a_clock_that_is_set_is_followed(tmp_path, monkeypatch):
    port, path, scans = free_port(), tmp_path / "os.json", []
    path.write_text(ouster_metadata())
    link = OusterLink(f"ouster:udp://127.0.0.1:{port}?metadata={path}", rig_of(os=LIDAR).sensors, None)
    inlet = Inlet("os", SimpleNamespace(put=scans.append, amend=lambda *_: None), threading.Event())
    with ThreadPoolExecutor() as pool, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:

        def send_a_packet():
            sender.sendto(wall(0)[8], ("127.0.0.1", port))

        running = pool.submit(link.run, inlet)
        try:
            eventually(lambda: send_a_packet() or scans)
            assert is_swept(scans[0], [84.4, 0]).tolist() == [True, False]
            monkeypatch.setattr(
                clock, "time", SimpleNamespace(**vars(time) | {"time_ns": lambda: time.time_ns() + 3600 * 10**9})
            )
            for turn in range(1, 4):
                for packet in wall(turn):
                    sender.sendto(packet, ("127.0.0.1", port))
            eventually(lambda: scans[-1].stamp_ns > time.time_ns() + 3000 * 10**9)
        finally:
            inlet.stopping.set()
    assert running.exception() is None


def test_the_metadata_file_is_relative_to_the_rig(tmp_path):
    (folder := tmp_path / "a & b 100%").mkdir()
    (folder / "os 1.json").write_text(ouster_metadata())
    (folder / "rig.yaml").write_text(
        "sensors:\n  os:\n    kind: lidar\n    source: ouster:udp://127.0.0.1:7502?metadata=os 1.json"
    )
    Bridge(rig := load_rig(folder / "rig.yaml"), [], OutputOptions())
    (folder / "os 1.json").unlink()
    with pytest.raises(InputError, match=r"a & b 100%/os 1\.json: No such file"):
        Bridge(rig, [], OutputOptions())


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("ouster:udp://127.0.0.1:7502", "need its metadata"),
        ("ouster:127.0.0.1:7502", "expected ouster:udp://HOST:PORT"),
        ("ouster:udp://:7502?sensor=127.0.0.1", "expected ouster:udp://HOST:PORT"),
        ("ouster:udp://127.0.0.1:99999", "Port out of range"),
        ("ouster:udp://127.0.0.1:7502?meta=a.json", "cannot use 'meta'"),
        ("ouster:udp://127.0.0.1:7502?sensor=http://127.0.0.1/", "name or IPv4 address"),
        ("ouster:udp://239.1.2.3:7502?sensor=127.0.0.1", "needs interface=ADDRESS"),
        ("ouster:udp://239.1.2.3:7502?sensor=127.0.0.1&interface=eth0", "needs interface=ADDRESS"),
        ("ouster:udp://127.0.0.1:7502?sensor=127.0.0.1&interface=127.0.0.1", "is a multicast group"),
    ],
)
def test_a_bad_source_is_refused_with_its_cause(source, cause):
    with pytest.raises(InputError, match=f"sensors.os.source: .*{cause}"):
        Bridge(rig_of(os=LIDAR | {"source": source}), [], OutputOptions())
