"""A real RTSP server and encoder, whose pictures carry their capture time in their pixels."""

import os
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import simplejpeg
import yaml

from masthead.bridges.inlet import Inlet
from masthead.bridges.video import CameraLink
from tests.bridges.support import free_port
from tests.support import eventually, rig_of

MISSING = [program for program in ("mediamtx", "ffmpeg") if not shutil.which(program)]
CAMERA = {"kind": "camera", "position_m": [0, 0, 1.5], "fov_deg": 90}
_X264 = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p -threads 1"
ENCODERS = {
    "h264": f"{_X264} -tune zerolatency",
    "h264 with B-frames": f"{_X264} -bf 2 -x264-params b-adapt=0:rc-lookahead=0:sync-lookahead=0",
    "h265": "-c:v libx265 -preset ultrafast -pix_fmt yuv420p -tune zerolatency -x265-params log-level=none",
    "mjpeg": "-c:v mjpeg -pix_fmt yuvj420p -huffman default -force_duplicated_matrix 1 -q:v 5 -threads 1",
}
_NTP_TO_UNIX_S = 2_208_988_800
_BITS = 24  # of the time in milliseconds, which wraps after four hours


def paint(time_ns, width_px=384, height_px=216):
    """A grey picture. Its top quarter is the time as black and white bars, and the rest is a moving texture."""
    time_ms = time_ns // 10**6
    bars = 255 * (time_ms >> np.arange(width_px) * _BITS // width_px & 1)
    across = np.sin((np.arange(width_px) + time_ms // 10 % 6283) / 20)
    picture = np.outer(8 + 7 * np.sin(np.arange(height_px) / 9), 8 + 7 * across).astype(np.uint8)
    picture[: height_px // 4] = bars
    return picture


def read_time_ns(jpeg):
    grey = simplejpeg.decode_jpeg(jpeg, "GRAY")[..., 0]
    bars = grey[len(grey) // 8, ((np.arange(_BITS) + 0.5) * grey.shape[1] / _BITS).astype(int)] > 127
    now_ms = time.time_ns() // 10**6
    return (now_ms - (now_ms - int(bars @ 2 ** np.arange(_BITS))) % 2**_BITS) * 10**6


def is_whole(jpeg):
    """Whether it is what was painted at the time that it shows."""
    grey = simplejpeg.decode_jpeg(jpeg, "GRAY")[..., 0]
    error = np.abs(grey.astype(int) - paint(read_time_ns(jpeg), *grey.shape[::-1]))
    return np.mean(error > 40) < 0.002


@contextmanager
def killed_after(command, **popen):
    with subprocess.Popen(command, **popen) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def rtsp_server(port=None, login=None, tls_port=None):
    """Anyone may publish. With `login`, a user and a password, only that user may read.

    With `tls_port`, it signs its own certificate for 127.0.0.1, which is server.crt in its folder.
    """
    port = port or free_port(socket.SOCK_STREAM)
    user, password = login or ("any", "")
    config = dict.fromkeys(["api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt"], False) | {
        "logLevel": "error",
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "readTimeout": "60s",
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": user, "pass": password, "permissions": [{"action": "read"}]},
        ],
        "paths": {"all_others": {}},
    }
    with tempfile.TemporaryDirectory() as folder:
        if tls_port:  # It reads server.key and server.crt.
            request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=camera -keyout server.key -out server.crt"
            request += " -addext subjectAltName=IP:127.0.0.1"
            subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
            config |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{tls_port}"}
        Path(folder, "mediamtx.yml").write_text(yaml.safe_dump(config))
        with killed_after(["mediamtx", "mediamtx.yml"], cwd=folder) as process:
            eventually(lambda: process.poll() is not None or _listens(tls_port or port))
            assert process.poll() is None
            yield SimpleNamespace(port=port, process=process, url=f"rtsp://127.0.0.1:{port}/bow", folder=Path(folder))


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def camera(url, encoder="h264", size_px=(384, 216), rate_hz=20, options="", painter=paint):
    """Yields ffmpeg's process. While that is stopped, pictures queue up and keep their times, as in a real camera."""
    source = f"-f rawvideo -pix_fmt gray -s {size_px[0]}x{size_px[1]} -r {rate_hz} -probesize 32 -i -"
    output = f"{ENCODERS[encoder]} -g {rate_hz // 2} {options} -f rtsp -rtsp_transport tcp {url}"

    def film(pipe):
        due_ns = time.time_ns()
        with suppress(BrokenPipeError), os.fdopen(pipe, "wb") as file:
            while True:
                picture = painter(due_ns := due_ns + 10**9 // rate_hz, *size_px)
                time.sleep(max(due_ns - time.time_ns(), 0) * 1e-9)
                file.write(picture)
                file.flush()

    reading, writing = os.pipe()
    with killed_after(f"ffmpeg -v fatal {source} {output}".split(), stdin=reading) as process:
        os.close(reading)
        threading.Thread(target=film, args=(writing,), daemon=True).start()
        yield process


@contextmanager
def lossy_relay(port, reported_delay_s=None):
    """Passes on RTSP. Set `lose` to a number of video packets, and it drops the next so many.

    With `reported_delay_s`, it sends the sender reports itself, and they say that each packet took so long.
    """
    relay = SimpleNamespace(lose=0)

    def to_client(server, client):
        with suppress(OSError), server.makefile("rb") as stream:
            while data := stream.read(1):
                if data == b"s" and stream.peek(1).startswith(b"="):  # Some cameras' titles are not UTF-8.
                    data += stream.read(2)[:1] + b"\xe9"
                if data == b"$":  # Then come a channel, which is 0 for video, and a length.
                    data += stream.read(3)
                    data += stream.read(int.from_bytes(data[2:], "big"))
                if data.startswith(b"$\0") and reported_delay_s:
                    ntp_time = round((time.time() - reported_delay_s + _NTP_TO_UNIX_S) * 2**32)
                    report = struct.pack(">BBH4sQ4s8x", 0x80, 200, 6, data[12:16], ntp_time, data[8:12])
                    client.sendall(b"$\1\0\x1c" + report)
                if data.startswith(b"$\0") and relay.lose:
                    relay.lose -= 1
                elif not (data.startswith(b"$\1") and reported_delay_s):
                    client.sendall(data)

    def serve(listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server:
                    threading.Thread(target=to_client, args=(server, client), daemon=True).start()
                    with suppress(OSError):
                        while data := client.recv(4096):
                            server.sendall(data)
                        server.shutdown(socket.SHUT_RDWR)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay.url = f"rtsp://127.0.0.1:{listener.getsockname()[1]}/bow"
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        yield relay
        listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def redirector(location):
    """A server that sends every reader elsewhere, in a reply that comes a few bytes at a time. Yields its port."""

    def serve(listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as peer, suppress(OSError):
                    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    peer.recv(4096)
                    peer.sendall(b"RTSP/1.0 200 OK\r\nCSeq: 1\r\n\r\n")
                    peer.recv(4096)
                    reply = f"RTSP/1.0 302 Moved\r\nCSeq: 2\r\nLocation: {location}\r\n\r\n".encode()
                    for start in range(0, len(reply), 10):
                        peer.sendall(reply[start : start + 10])
                        time.sleep(0.01)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def running_link(source, **keys):
    """A link with no daemon, to see every picture. The stamps are without the rig's `clock_offset_s`."""
    pictures = []

    def put(image):
        pictures.append(SimpleNamespace(jpeg=image.data, stamp_ns=image.stamp_ns, received_ns=time.time_ns()))

    def run():
        while not inlet.stopping.is_set():
            try:
                link.run(inlet)
            except Exception as error:
                inlet.note_fault(error)

    link = CameraLink(source, rig_of(bow=CAMERA | keys).sensors, None)
    inlet = Inlet("bow", SimpleNamespace(put=put), threading.Event())
    (thread := threading.Thread(target=run)).start()
    try:
        yield SimpleNamespace(pictures=pictures, counts=inlet.counts)
    finally:
        inlet.stopping.set()
        thread.join()


def worker_process():
    """That of the one running link."""
    [worker] = [child for child in psutil.Process().children() if "video.worker" in " ".join(child.cmdline())]
    return worker
