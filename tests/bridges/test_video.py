"""Cameras, through mediamtx and ffmpeg, and through FFmpeg's V4L2 reader on a fake device."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import numpy as np
import psutil
import pytest
import simplejpeg

pytest.importorskip("av")

import av

from masthead.bridges.video.address import parse_address
from masthead.bridges.video.reports import CameraError
from masthead.bridges.video.sources import open_source
from masthead.messages import CameraImage, Layer, SensorState
from masthead.perception.camera import decode_image
from tests.bridges.support import free_port, running_bridge, scene_where, state_of
from tests.bridges.video_support import (
    CAMERA,
    MISSING,
    camera,
    is_whole,
    lossy_relay,
    paint,
    read_time_ns,
    redirector,
    rtsp_server,
    running_link,
    worker_process,
)
from tests.support import eventually, running_daemon

needs_rtsp = pytest.mark.skipif(bool(MISSING), reason=f"not installed: {', '.join(MISSING)}")
PASSWORD = "Zq7@x#&+=!$(k)"


@pytest.fixture(scope="module")
def daemon():
    """On a busy machine a network would be too slow, and that fault would hide the camera's own."""
    with running_daemon("--model", "none") as running:
        yield running


@pytest.fixture(scope="module")
def server():
    with rtsp_server() as running:
        yield running


def fresh_thumbnail(daemon):
    since_ns = time.time_ns()

    def is_fresh(scene):
        return scene.thumbnails and read_time_ns(scene.thumbnails[0].jpeg) > since_ns

    return scene_where(daemon.address, is_fresh, [Layer.THUMBNAIL]).thumbnails[0]


def wait_for_state(daemon, state):
    scene_where(daemon.address, lambda scene: state_of(scene, "bow") is state)


def refusal_of(source):
    with pytest.raises(CameraError) as refusal:
        open_source(parse_address(source))
    return str(refusal.value)


def more_pictures(link, count=3):
    wanted = len(link.pictures) + count
    eventually(lambda: len(link.pictures) >= wanted)
    return link.pictures[-1]


@needs_rtsp
def test_pictures_reach_the_daemon_again_after_the_camera_and_the_server_restart(daemon, client):
    port, login = free_port(socket.SOCK_STREAM), ("admin", PASSWORD)
    source = f"rtsp://admin:{quote(PASSWORD, safe='@&+=!$')}@127.0.0.1:{port}/bow"
    with running_bridge(daemon.address, sensors={"bow": CAMERA | {"source": source}}) as bridge:
        with rtsp_server(port, login) as server:
            with camera(server.url, size_px=(1280, 720), rate_hz=10):
                thumbnail = fresh_thumbnail(daemon)
                assert (thumbnail.width_px, thumbnail.height_px) == (960, 540)
            wait_for_state(daemon, SensorState.LATE)
            with camera(server.url):
                assert fresh_thumbnail(daemon).width_px == 384
                server.process.kill()
                wait_for_state(daemon, SensorState.LATE)
        with rtsp_server(port, login) as server, camera(server.url):
            fresh_thumbnail(daemon)
            wait_for_state(daemon, SensorState.OK)
        status, [worker] = client.status(), psutil.Process(bridge.process.pid).children()
        assert status.rig.sensors["bow"].clock_offset_s == -0.1
        assert "Zq7" not in f"{status} {status.rig.model_dump()} {worker.cmdline()} {worker.environ()}"
    assert "Zq7" not in bridge.log() and "it works again" in bridge.log()
    assert not worker.is_running()


@needs_rtsp
def test_a_wrong_password_is_named_and_not_shown(daemon):
    with rtsp_server(login=("admin", "right")) as server:
        source = f"rtsp://admin:Zq7wrong@127.0.0.1:{server.port}/bow?key=Zq7"
        with running_bridge(daemon.address, sensors={"bow": CAMERA | {"source": source}}) as bridge:
            eventually(lambda: "refused the user name or password" in bridge.log())
    assert "Zq7" not in bridge.log()


@needs_rtsp
def test_a_frozen_picture_shows_in_health(daemon, server):
    url, still = f"{server.url}-frozen", paint(0)
    sensors = {"bow": CAMERA | {"source": url}}
    with camera(url, "mjpeg", painter=lambda *_: still), running_bridge(daemon.address, sensors=sensors):
        wait_for_state(daemon, SensorState.FROZEN)


@needs_rtsp
def test_a_stall_does_not_make_old_pictures_look_new(server):
    with camera(server.url) as encoder, running_link(server.url) as link:
        more_pictures(link)
        for process in (encoder, worker_process()):
            process.send_signal(signal.SIGSTOP)
            time.sleep(1.5)
            process.send_signal(signal.SIGCONT)
            resumed_ns = time.time_ns()
            while read_time_ns(more_pictures(link, 1).jpeg) < resumed_ns:
                pass
    # A stamp made on arrival would be out by the whole stall.
    assert max(picture.stamp_ns - read_time_ns(picture.jpeg) for picture in link.pictures) < 0.75e9


@needs_rtsp
@pytest.mark.parametrize("encoder", ["h264 with B-frames", "h265", "mjpeg"])
def test_lost_packets_give_no_damaged_picture(server, encoder):
    url = f"{server.url}-{encoder[:4]}"
    with camera(url, encoder), lossy_relay(server.port) as relay, running_link(f"{relay.url}-{encoder[:4]}") as link:
        more_pictures(link)
        skipped = link.counts["skipped"]
        for count in (1, 4):
            relay.lose = count
            eventually(lambda: not relay.lose)
            more_pictures(link)
    assert all(is_whole(picture.jpeg) for picture in link.pictures)
    assert link.counts["skipped"] > skipped
    times_ns = [read_time_ns(picture.jpeg) for picture in link.pictures]
    assert min(np.diff(times_ns)) >= 0.09e9  # In order, and every second one of 20 a second.


@needs_rtsp
@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_certificate_is_trusted_by_its_fingerprint_or_by_the_system_and_not_otherwise(monkeypatch):
    port = free_port(socket.SOCK_STREAM)
    source = f"rtsps://127.0.0.1:{port}/bow"
    with rtsp_server(tls_port=port) as server, camera(server.url):
        certificate = server.folder / "server.crt"
        printed = subprocess.check_output(["openssl", "x509", "-in", certificate, "-noout", "-fingerprint", "-sha256"])
        with running_link(f"{source}#fingerprint={printed.decode().strip().partition('=')[2]}") as link:
            assert is_whole(more_pictures(link).jpeg)
        assert "is not trusted" in refusal_of(source)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        open_source(parse_address(source)).close()
        assert "another fingerprint" in refusal_of(f"{source}#fingerprint={'0' * 64}")
        assert "Hostname mismatch" in refusal_of(source.replace("127.0.0.1", "localhost"))


@needs_rtsp
def test_a_redirect_takes_the_password_only_to_the_same_host():
    with rtsp_server(login=("admin", "Zq7")) as server, camera(server.url), redirector(server.url) as port:
        with running_link(f"rtsp://admin:Zq7@127.0.0.1:{port}/old") as link:
            assert is_whole(more_pictures(link).jpeg)
        assert "redirects to 127.0.0.1, which asks for a password" in refusal_of(f"rtsp://admin:Zq7@localhost:{port}")


@needs_rtsp
@pytest.mark.skipif(not hasattr(av.Packet, "get_sidedata"), reason="this PyAV does not give sender reports")
def test_sender_reports_count_a_delay_that_arrivals_cannot_show(server):
    url = f"{server.url}-sender"
    with (
        camera(url),
        lossy_relay(server.port, reported_delay_s=0.4) as relay,
        running_link(f"{relay.url}-sender#clock=sender") as link,
    ):
        more_pictures(link)
    assert all(picture.received_ns - picture.stamp_ns >= 0.4e9 for picture in link.pictures)


def test_a_redirect_opens_no_file_and_a_silent_peer_does_not_hold_up_a_stop(tmp_path):
    os.mkfifo(fifo := tmp_path / "video")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        with running_link(f"rtsp://{host}/bow"):
            for location in (f"file://{host}{fifo}", f"http://{host}/bow"):
                with listener.accept()[0] as peer:
                    assert peer.recv(4096).startswith(b"OPTIONS ")
                    peer.sendall(b"RTSP/1.0 200 OK\r\nCSeq: 1\r\n\r\n")
                    assert peer.recv(4096).startswith(b"DESCRIBE ")
                    peer.sendall(f"RTSP/1.0 302 Moved\r\nCSeq: 2\r\nLocation: {location}\r\n\r\n".encode())
            silent = listener.accept()[0]
            assert silent.recv(4096).startswith(b"OPTIONS ")  # To open the FIFO would have blocked for ever.
        with silent:
            assert silent.recv(4096) == b""


@pytest.fixture(scope="module")
def fake_driver(tmp_path_factory):
    if not (shutil.which("cc") and Path("/usr/include/linux/videodev2.h").exists()):
        pytest.skip("there is no C compiler with Linux's headers")
    library = tmp_path_factory.mktemp("v4l2") / "fake_v4l2.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("fake_v4l2.c")], check=True)
    return library


@pytest.fixture
def fake_device(fake_driver, tmp_path, monkeypatch):
    def make(code, buffers, age_ms=0, clock=time.CLOCK_MONOTONIC):
        monkeypatch.setenv("LD_PRELOAD", str(fake_driver))
        monkeypatch.setenv("FAKE_V4L2", f"{code} {max(map(len, buffers))} {age_ms} {clock}")
        (device := tmp_path / "video0").write_bytes(b"".join(buffer.ljust(2**17, b"\0") for buffer in buffers))
        return f"v4l2:{device}"

    return make


def test_a_webcams_jpeg_passes_through_with_the_drivers_stamp(fake_device):
    rgb = np.dstack([paint(0, 320, 180)] * 3)
    whole = simplejpeg.encode_jpeg(rgb, colorsubsampling="422")
    bare = whole[: whole.index(b"\xff\xc4")] + whole[whole.index(b"\xff\xda") :]  # without its Huffman tables
    source = fake_device("MJPG", [bare, bare[:-500], bare, bare], age_ms=300)
    with running_link(f"{source}?size=320x180&rate=10") as link:
        more_pictures(link, 4)
        eventually(lambda: link.counts["skipped"])
    assert all(p.jpeg == bare and p.received_ns - p.stamp_ns >= 0.3e9 for p in link.pictures)
    assert np.array_equal(decode_image(CameraImage("bow", 0, bare)).data, simplejpeg.decode_jpeg(whole))


def test_a_raw_device_on_another_clock(fake_device):
    yuyv = np.dstack([16 + paint(0, 320, 180) * 0.859, np.full((180, 320), 128)]).astype(np.uint8).tobytes()
    with running_link(fake_device("YUYV", [yuyv] * 4, clock=time.CLOCK_REALTIME)) as link:
        picture = more_pictures(link)
    assert np.abs(simplejpeg.decode_jpeg(picture.jpeg, "GRAY")[..., 0] - paint(0, 320, 180).astype(int)).mean() < 3
    assert 0 <= picture.received_ns - picture.stamp_ns < 60e9


def test_a_devices_faults_are_named_and_its_process_is_replaced(fake_device, caplog):
    source = fake_device("YUYV", [b""] * 4)
    with running_link(f"{source}?format=h264"):
        eventually(lambda: "does not give the format h264" in caplog.text)
        Path(source.removeprefix("v4l2:")).unlink()
        eventually(lambda: "No such file" in caplog.text)
        worker_process().kill()
        eventually(lambda: re.search("ended with status -9.*No such file", caplog.text, re.DOTALL))


def test_a_process_that_waits_in_a_driver_is_ended(fake_device, caplog, monkeypatch):
    monkeypatch.setattr("masthead.bridges.video.link._SILENCE_S", 0.4)
    with running_link(f"{fake_device('YUYV', [b''] * 4)}?rate=1"):
        eventually(lambda: "no picture has come" in caplog.text)
