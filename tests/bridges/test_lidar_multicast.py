"""LiDAR packets by multicast, in a network namespace that has only its own loopback."""

import itertools
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from masthead.bridges.inlet import Inlet
from masthead.bridges.lidar.ouster import OusterLink
from tests.bridges.lidar_packets import ouster_metadata, ouster_packets
from tests.bridges.ros2.graph import ISOLATED
from tests.support import LIDAR, ROOT, TICK_NS, eventually, rig_of

GROUP, OTHER_GROUP, PORT = "239.1.2.3", "239.1.2.4", 7502


def test_each_link_hears_its_own_group_and_two_can_share_one(tmp_path):
    if subprocess.run(["env", *ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("this needs `unshare` and `ip`, and the right to make a network namespace")
    (path := tmp_path / "os.json").write_text(ouster_metadata())
    program = "import sys, tests.bridges.test_lidar_multicast as test; test.listen_to_groups(sys.argv[1])"
    subprocess.run([*ISOLATED, sys.executable, "-c", program, path], cwd=ROOT, check=True)


def listen_to_groups(metadata):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    stopping, ranges_m = threading.Event(), {GROUP: 20, OTHER_GROUP: 10}

    def listen(group, scans, interface="127.0.0.1"):
        source = f"ouster:udp://{group}:{PORT}?interface={interface}&metadata={metadata}"
        feed = SimpleNamespace(put=scans.append, amend=lambda *_: None)
        OusterLink(source, rig_of(os=LIDAR).sensors, None).run(Inlet("os", feed, stopping))

    def send_turns():
        turn = next(turns)
        for group, range_m in ranges_m.items():
            for packet in ouster_packets(np.full((512, 32), 1000 * range_m), turn, turn * TICK_NS)[-2:]:
                sender.sendto(packet, (group, PORT))

    heard, turns = [(GROUP, []), (GROUP, []), (OTHER_GROUP, [])], itertools.count()
    with ThreadPoolExecutor(len(heard)) as pool, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
        running = [pool.submit(listen, *each) for each in heard]
        try:
            eventually(lambda: send_turns() or all(len(scans) > 2 for _, scans in heard))
        finally:
            stopping.set()
    assert [each.exception() for each in running] == [None] * len(heard)
    for group, scans in heard:
        assert np.allclose(np.linalg.norm(np.vstack([scan.xyz_m for scan in scans]), axis=1), ranges_m[group], atol=0.1)
    with pytest.raises(OSError, match=r"cannot listen on .* at the interface 192\.0\.2\.1"):
        listen(GROUP, [], "192.0.2.1")
