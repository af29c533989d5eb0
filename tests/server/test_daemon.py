import asyncio
import signal
import subprocess
import sys
import threading
import time

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from masthead.client import Client
from masthead.messages import Source, Status
from masthead.server import Daemon, DaemonConfig
from masthead.server.ingest import Admitted, Arrival, Ingest
from masthead.v1.perception_pb2_grpc import PerceptionStub
from tests.support import ROOT, boat_rig, level_frame, masthead, post, running_daemon, scan_boxes, scrape

SPANS = ("queue_wait", "receipt_to_publish", "capture_to_publish")


def test_health_and_reflection(daemon):
    with grpc.insecure_channel(daemon.address) as channel:
        for service in ("", "masthead.v1.Perception"):
            health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
            assert health.status == health.SERVING
        described = ProtoReflectionDescriptorDatabase(channel).FindFileContainingSymbol("masthead.v1.Perception")
    assert [method.name for method in described.service[0].method] == ["Feed", "Watch", "GetScene", "GetStatus", "Mark"]


def test_status_and_metrics_show_a_feed(daemon, client):
    def counts():
        spans = {span: scrape(daemon, f"masthead_{span}_seconds_count") for span in SPANS}
        return spans | {s: scrape(daemon, "masthead_stage_seconds_count", stage=s) for s in ("lidar", "network")}

    before = counts()
    with client.feed(boat_rig(), Source.REPLAY) as feeder:
        scene = feeder.send(level_frame(0, scan_boxes([post(20, 0)]))).scene
        status = client.status()
    assert (status.rig, status.feeder_connected, status.engine[:8]) == (boat_rig(), True, "compact ")
    assert [health.name for health in status.sensors] == ["lidar", "imu", "gnss"]
    assert {"decode", "lidar", "network", "total"} <= scene.stage_seconds.keys()
    added = {name: count - before[name] for name, count in counts().items()}
    assert added == dict.fromkeys([*SPANS, "lidar"], 1) | {"network": 0}


def test_it_starts_blind_reads_its_config_and_stops_on_sigterm(tmp_path):
    config = tmp_path / "masthead.yaml"
    config.write_text("perception: {grid_size_m: 50, grid_resolution_m: 0.25}\n")
    with running_daemon("--config", config) as daemon, Client(daemon.address) as client:
        assert (client.scene().status, client.status().rig) == (Status.BLIND, None)
        with client.feed(boat_rig()) as feeder:
            assert feeder.send(level_frame(0, None)).scene.grid.cells.shape == (200, 200)
        daemon.process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(30) == 0


def test_it_keeps_to_loopback():
    assert (DaemonConfig().listen, DaemonConfig().metrics) == (("127.0.0.1:50051",), "127.0.0.1:9464")
    for settings in ({"listen": "0.0.0.0:50051"}, {"listen": "127.0.0.1:1, [::]:2"}, {"metrics": "boat.local:9464"}):
        with pytest.raises(ValueError, match="needs mutual TLS"):
            DaemonConfig(**settings)


def test_a_port_in_use_is_an_error(daemon):
    result = masthead("serve", "--listen", daemon.address, "--metrics", "none")
    assert (result.returncode, result.stderr) == (1, f"error: cannot listen on {daemon.address}: the port is in use\n")


@pytest.mark.parametrize(
    ("arrivals", "ages_s"),
    [
        ([(5, 900), (6, 901), (7, 904), (8, 904.1)], [0, 0, 2, 1.1]),
        ([(5, 900), (6, 903), (-33, 904), (-32, 905), (-31, 906)], [0, 2, 0, 0]),
    ],
    ids=["a stall", "a clock that steps back"],
)
def test_a_backlog_shows_without_a_common_clock(arrivals, ages_s):
    ingest = Ingest(boat_rig(), Source.LIVE)
    results = [ingest.admit(level_frame(10 * stamp_s, None), (), Arrival(at_s)) for stamp_s, at_s in arrivals]
    assert [each.age_s for each in results if isinstance(each, Admitted)] == pytest.approx(ages_s, abs=0.01)


def test_no_kernel_compiles_after_the_warm_up():
    """In a process of its own, since other tests hand the kernels other types."""
    result = subprocess.run(
        [sys.executable, "-m", "tests.server.compiled_late"], cwd=ROOT, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout.strip()) == (0, "[]"), result.stderr


def test_until_it_is_warm_it_is_not_serving_and_takes_no_frames(monkeypatch):
    warm = threading.Event()
    monkeypatch.setattr("masthead.server.daemon.load_kernels", lambda config: warm.wait(60))
    monkeypatch.setattr("gc.freeze", lambda: None)

    def probe(daemon):
        while not daemon.addresses:
            time.sleep(0.01)
        with grpc.insecure_channel(daemon.addresses[0]) as channel:
            health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), wait_for_ready=True)
            with pytest.raises(grpc.RpcError) as refusal:
                next(PerceptionStub(channel).Feed(iter([])))
        threading.Timer(0.3, warm.set).start()
        with Client(daemon.addresses[0]) as client, client.feed(boat_rig()):
            return health.status, refusal.value.code(), warm.is_set()

    async def main():
        daemon, stop = Daemon(DaemonConfig(listen="127.0.0.1:0", metrics=None)), asyncio.Event()
        serving = asyncio.create_task(daemon.run(stop, lambda _: None, print))
        try:
            return await asyncio.to_thread(probe, daemon)
        finally:
            warm.set()
            stop.set()
            await serving

    assert asyncio.run(main()) == (health_pb2.HealthCheckResponse.NOT_SERVING, grpc.StatusCode.ABORTED, True)
