"""What `masthead bridge` does whatever the protocol."""

import socket
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from masthead.bridges import Bridge, OutputOptions
from masthead.bridges.inlet import Inlet
from masthead.bridges.output import Output
from masthead.client import Client, DaemonError
from masthead.messages import InputError, Scene, SensorState, Status
from tests.bridges.support import free_port, running_bridge, scene_where, state_of
from tests.bridges.test_nmea import udp_device
from tests.support import eventually, rig_of, running_daemon

UDP = "nmea:udp://127.0.0.1:9"


@pytest.mark.parametrize(
    ("sensors", "outputs", "message"),
    [
        ({}, [], "--to: give an output"),
        ({}, ["mavlnk:udpout:127.0.0.1:9"], "did you mean 'mavlink'"),
        ({}, ["mavlink:udpout:127.0.0.1"], "expected an address such as"),
        ({}, ["mavlink:udpout:127.0.0.1:99999"], "expected an address such as"),
        ({}, [f"mavlink:{sys.executable}"], "is a file"),
        ({}, ["mavlink:flight.tlog"], "masthead replay"),
        ({}, ["nmea:127.0.0.1:9"], "expected nmea:udp://HOST:PORT"),
        ({}, ["v4l2:/dev/video0"], "only a source"),
        ({"a": {"kind": "imu"}}, [UDP], "none of its sensors has a `source`"),
        (
            {"a": {"kind": "imu", "source": UDP}},
            [],
            "sensors.a.source: nmea gives navigation or contacts data, not imu",
        ),
        ({"a": {"kind": "contacts", "source": UDP}}, [], "sensors.a.ais: say which"),
        ({"a": {"kind": "navigation", "source": UDP}}, [UDP], "give each its own"),
        ({name: {"kind": "navigation", "source": UDP} for name in "ab"}, [], "sensors.b: it would take the same"),
    ],
)
def test_a_wrong_address_or_sensor_is_named_before_anything_opens(sensors, outputs, message):
    with pytest.raises(InputError) as refusal:
        Bridge(rig_of(**sensors) if sensors else None, outputs, OutputOptions())
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("module", "output", "extra"), [("pymavlink", "mavlink:udpout:127.0.0.1:9", "mavlink"), ("pyais", UDP, "nmea")]
)
def test_a_missing_extra_is_named_and_outputs_need_no_other(module, output, extra):
    def run(hidden, last_line):
        program = f"import sys; sys.modules.update(dict.fromkeys({hidden})); {last_line}"
        return subprocess.run([sys.executable, "-c", program, "bridge", "--to", output], capture_output=True, text=True)

    assert f"install masthead[{extra}]" in run([module], "from masthead.cli import main; main()").stderr
    make = "from masthead.bridges import *; Bridge(None, sys.argv[-1:], OutputOptions())"
    assert run(["numba", "cv2", "scipy", "rosbags", "av"], make).stderr == ""


def test_a_link_that_reads_well_does_not_say_that_its_failing_output_works(caplog):
    inlet, answers = Inlet("boat", SimpleNamespace(put=lambda _: None), threading.Event()), iter([False] * 3 + [True])

    def watch(_):
        inlet.put(None)
        if not next(answers):
            raise DaemonError("no daemon")
        inlet.stopping.set()
        return [Scene(status=Status.OK)]

    link = SimpleNamespace(LAYERS=(), MAX_RATE_HZ=0, output=OutputOptions(), write=lambda *_: None)
    client = SimpleNamespace(watch=watch, status=lambda: SimpleNamespace(rig=None), as_of_now=lambda scene: scene)
    inlet.stopping.wait = lambda _: inlet.stopping.is_set()
    with caplog.at_level("INFO", "masthead.bridge"):
        Output(link, client, inlet).run()
    assert caplog.messages == ["boat: no daemon; trying again", "boat: it works again"]


def test_it_waits_for_a_daemon_and_outlives_its_restart():
    server, port = f"127.0.0.1:{free_port(socket.SOCK_STREAM)}", free_port()
    sensors = {"gnss": {"kind": "navigation", "source": f"NMEA:udp://127.0.0.1:{port}"}, "imu": {"kind": "imu"}}
    with running_bridge(server, sensors=sensors) as bridge, udp_device(port):
        eventually(lambda: "no answer from a daemon" in bridge.log())
        for _ in range(2):
            with running_daemon("--model", "none", listen=server), Client(server) as client:
                scene = scene_where(server, lambda scene: state_of(scene, "gnss") is SensorState.OK)
                assert state_of(scene, "imu") is SensorState.NEVER_SEEN
                assert client.status().rig.sensors["gnss"].source is None
    assert "imu has no `source`" in bridge.log()
