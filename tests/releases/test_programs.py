"""A program that follows a release's docs keeps working."""

import json
import shutil
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import numpy as np
import pytest

from masthead.client import Client
from tests.releases.support import (
    POST_M,
    await_line,
    feeding_live,
    listings,
    python_listing,
    replace_once,
    run,
    running,
)
from tests.support import ROOT, eventually, firm, post, scan_boxes

AT_THE_POST = pytest.approx(POST_M, abs=0.5)
DRIVER = """
import itertools, time
import numpy as np
xyz_m = np.load("scan.npy")
for count in itertools.count():
    on_cloud(time.time_ns(), xyz_m + np.float32(1e-4 * (count % 10)))
    time.sleep(0.1)
"""


def numbers(text):
    return [float(word) for word in text.split()]


def test_the_readmes_planner_prints_tracks_and_free_water(release, library, address):
    planner = replace_once(python_listing(release / "README.md", "client.watch("), "127.0.0.1:50051", address)
    with feeding_live(address), running(library, planner) as process:
        await_line(process, "OK free: True")
        position, velocity = await_line(process, r"track \d+ at \[(.+)\], moving \[(.+)\] m/s")
    assert numbers(position) == AT_THE_POST
    assert numbers(velocity) == pytest.approx([0, 0], abs=0.3)


def test_the_asyncio_listing_reads_tracks(release, library, address):
    listing = replace_once(python_listing(release / "docs/api.md", "AsyncClient("), "127.0.0.1:50051", address)
    listing = replace_once(listing, "...", "print(scene.grid.cells.size, *(t.position_m for t in scene.tracks))")
    imports = "import asyncio\nfrom masthead.client import AsyncClient\nfrom masthead.messages import Layer\n"
    program = f"{imports}async def main():\n{textwrap.indent(listing, '    ')}asyncio.run(main())"
    with feeding_live(address), running(library, program) as process:
        cell_count, position = await_line(process, r"(\d+) \[(.+)\]")
    assert numbers(position) == AT_THE_POST and cell_count == "0"


def test_the_feeder_listing_gives_tracks(release, library, address, tmp_path):
    listing = replace_once(python_listing(release / "docs/api.md", ".feed(rig)"), "Client()", f"Client({address!r})")
    (tmp_path / "rig.yaml").write_text(listings(release / "docs/rig.md", "yaml")[0])
    np.save(tmp_path / "scan.npy", scan_boxes([post(-10, 15)], height_m=1.73))
    with Client(address, allow_replay=True) as client, running(library, listing + DRIVER, tmp_path) as process:

        def tracks():
            assert process.poll() is None, "the feeder ended"
            scene = client.scene()
            return [sensor.name for sensor in scene.sensors] == ["bow", "mast"] and firm(scene)

        (track,) = eventually(tracks)
    assert track.position_m == pytest.approx((-10, 15), abs=0.5)


def test_every_call_of_the_client_gets_the_right_content(library, address, tmp_path):
    np.save(tmp_path / "scan.npy", scan_boxes([post(*POST_M)]))
    report = json.loads(run(library, Path(__file__).with_name("user_program.py"), address, tmp_path / "scan.npy"))
    assert report["files"] and all(Path(file).is_relative_to(library) for file in report["files"])
    assert len(report["runs"]) == 8
    for got in report["runs"]:
        feed, live = (got["style"], got["source"], got["host_clock"]), got["source"] == "LIVE"
        assert list(got["first"]["sensors"]) == ["old", "imu", "gnss"], feed
        if live and got["host_clock"]:
            assert got["first"]["age_s"] >= report["lag_s"], feed
        else:
            assert 0 < got["first"]["age_s"] <= got["first_within_s"], feed
        assert got["status"] == [["mast", "imu", "gnss"], got["source"], "none", True], feed
        assert got["steers"] == live, feed
        for call in ("reply", "scene", "tracks only", "plain", "compressed", "budget"):
            scene, where = got[call], (*feed, call)
            assert (scene["source"], scene["status"]) == (got["source"], "OK"), where
            assert scene["sensors"] == {"mast": "OK", "imu": "OK", "gnss": "OK"}, where
            assert [(state, position) for state, *position in scene["tracks"]] == [("CONFIRMED", AT_THE_POST)], where
            assert scene["free"] == scene["occupied"] == (call != "tracks only"), where
            assert bool(scene["omitted"]) == (call == "budget"), where
            has_detections = call != "tracks only" and "detections" not in scene["omitted"]
            assert scene["detections"] == [AT_THE_POST] * has_detections, where
            assert scene["age_s"] > 0, where


def test_the_proto_files_have_no_breaking_change(release):
    buf = shutil.which("buf", path=sysconfig.get_path("scripts")) or "buf"
    done = subprocess.run([buf, "breaking", "--against", release], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
