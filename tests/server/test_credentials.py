"""Mutual TLS, roles and the Unix socket, all on loopback."""

import os
import socket
import ssl
import stat
import urllib.request

import grpc
import pytest

from masthead.client import Client, DaemonError, DaemonUnavailableError
from masthead.messages import InputError, Role, Source
from masthead.messages.credentials import Credentials
from masthead.server.runtime.certificates import issue, open_daemon_credentials
from masthead.server.runtime.listening import serving_metrics
from masthead.server.runtime.metrics import Metrics
from masthead.v1 import perception_pb2 as pb
from masthead.v1.perception_pb2_grpc import PerceptionStub
from tests.support import boat_rig, eventually, level_frame, masthead, post, running_daemon, scan_boxes


@pytest.fixture(scope="module")
def certs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boat") / "certs"
    assert masthead("certs", folder, "--host", "boat.local", "--watcher", "harbour").returncode == 0
    return folder


@pytest.fixture(scope="module")
def secure(certs):
    listen = f"127.0.0.1:0,unix:{certs.parent}/socket"
    settings = {**os.environ, "MASTHEAD_MAX_WATCHERS": "1"}
    with running_daemon("--certs", certs / "daemon", "--model", "none", listen=listen, env=settings) as daemon:
        yield daemon


def test_each_holder_does_its_own_work(secure, certs):
    with Client(secure.address, certs=certs / "feeder") as client, client.feed(boat_rig(), Source.REPLAY) as feeder:
        sent = feeder.send(level_frame(3, scan_boxes([post(20, 0)]))).scene
    for holder in ("planner", "watcher", "watcher-harbour"):
        with Client(secure.address, certs=certs / holder, allow_replay=True) as client:
            assert client.scene().stamp_ns == sent.stamp_ns
    assert masthead("watch", "--once", "--server", secure.address, "--certs", certs / "watcher").returncode == 0


@pytest.mark.parametrize("holder", ["watcher", "planner"])
def test_only_a_feeder_can_feed(secure, certs, holder):
    with Client(secure.address, certs=certs / holder, role=Role.FEEDER) as client:
        with pytest.raises(DaemonError, match=f"only a feeder can feed, and this is a {holder}"):
            client.feed(boat_rig())
        assert not client.status().feeder_connected


def test_no_tls_is_refused_with_a_hint(secure):
    with Client(secure.address) as client, pytest.raises(DaemonUnavailableError, match="Does it need certificates"):
        client.status()


def test_no_certificate_another_authority_s_and_the_daemon_s_own_are_refused(secure, certs, tmp_path):
    issue(tmp_path, [], [])

    def call(holder):
        pair = [(holder / name).read_bytes() for name in ("tls.key", "tls.crt")] if holder else []
        tls = grpc.ssl_channel_credentials((certs / "watcher/ca.crt").read_bytes(), *pair)
        with grpc.secure_channel(secure.address, tls, [("grpc.enable_http_proxy", 0)]) as channel:
            return PerceptionStub(channel).GetStatus(pb.GetStatusRequest(), timeout=30)

    assert call(certs / "watcher").version
    for holder in (None, tmp_path / "feeder", certs / "daemon"):
        with pytest.raises(grpc.RpcError):
            call(holder)
    with Client(secure.address, certs=tmp_path / "planner") as client, pytest.raises(DaemonError, match="authority"):
        client.status()


def test_a_watcher_s_certificate_cannot_take_a_planner_s_place(secure, certs):
    with Client(secure.address, certs=certs / "watcher", role=Role.PLANNER, allow_replay=True) as client:
        eventually(lambda: client.status().watcher_count == 0)
        next(scenes := client.watch())
        assert (client.status().watcher_count, client.status().planner_count) == (1, 0)
        with pytest.raises(DaemonError, match="the limit is 1 watchers"):
            client.scene()
        with Client(secure.address, certs=certs / "planner", allow_replay=True) as planner:
            assert next(planner.watch()).sequence > 0
        scenes.close()


def test_the_unix_socket_is_for_its_owner_and_group_and_is_not_taken_from_a_running_daemon(secure, certs):
    assert stat.S_IMODE((certs.parent / "socket").stat().st_mode) == 0o660
    second = masthead("serve", "--listen", secure.addresses[1], "--metrics", "none")
    assert (second.returncode, "the socket is in use" in second.stderr) == (1, True)
    with Client(secure.addresses[1]) as client, client.feed(boat_rig(), Source.REPLAY) as feeder:
        assert feeder.send(level_frame(0, None)).scene


def test_metrics_beyond_loopback_need_a_certificate(certs, monkeypatch):
    monkeypatch.setattr("masthead.server.runtime.listening.is_local", lambda address: False)

    def read(context):
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        with urllib.request.build_opener(*handlers).open(url, timeout=30) as page:
            return page.read()

    with serving_metrics("127.0.0.1:0", Metrics().registry, Credentials.open(certs / "daemon")) as url:
        with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(url).port)):  # a peer that stalls
            assert b"masthead_build_info" in read(
                Credentials.open(certs / "watcher").ssl_context(ssl.PROTOCOL_TLS_CLIENT)
            )
        with pytest.raises(OSError):
            read(ssl.create_default_context(cafile=certs / "watcher/ca.crt"))


def test_issuing_again_adds_and_overwrites_nothing(certs):
    before = {path: path.read_bytes() for path in certs.glob("*/*")}
    made = issue(certs, ["boat.local"], [(Role.PLANNER, "spare")])
    assert [folder.name for folder, new in made.items() if new] == ["planner-spare"]
    assert before == {path: path.read_bytes() for path in before}
    assert {stat.S_IMODE(key.stat().st_mode) for key in certs.glob("*/tls.key")} == {0o600}


@pytest.mark.parametrize(
    ("hosts", "named", "cause"),
    [
        (["boat:50051"], [], "leave out any port"),
        (["other.local"], [], "does not name other.local"),
        ([], [(Role.WATCHER, "../up")], "letters, digits"),
    ],
)
def test_what_cannot_be_issued_is_named(certs, hosts, named, cause):
    with pytest.raises(InputError, match=cause):
        issue(certs, hosts, named)


def test_a_wrong_folder_is_named(certs, tmp_path):
    with pytest.raises(InputError, match="one holder's folder"):
        Client(certs=certs)
    with pytest.raises(InputError, match="cannot serve"):
        open_daemon_credentials(certs / "watcher")
    for name, holder in (("ca.crt", "watcher"), ("tls.crt", "watcher"), ("tls.key", "planner")):
        (tmp_path / name).write_bytes((certs / holder / name).read_bytes())
    with pytest.raises(InputError, match="do not belong together"):
        Client(certs=tmp_path)
