"""What users stored with a release opens whole."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import yaml

from masthead.client import Client, DaemonError, DaemonUnavailableError, load_rig
from masthead.messages import (
    CameraImage,
    ContactScan,
    Frame,
    ImuSample,
    LidarScan,
    NavigationFix,
    RadarScan,
    Source,
    Status,
)
from masthead.sim import Body, Camera, Course, Gnss, Imu, OwnBoat, Radar, Simulator, World, fleet
from tests.releases.support import await_line, feeding_live, listings, python_listing, replace_once, run, running
from tests.support import MASTHEAD, ROOT, eventually, firm, post, running_daemon, scan_boxes

CALIBRATION = """
image_width: 640
image_height: 360
camera_matrix: {rows: 3, cols: 3, data: [400, 0, 322, 0, 401, 178, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.1, 0.02, 0.001, 0.002, 0]}
"""
# These are the keys that the docs explain and no listing uses.
OTHER_RIG_KEYS = """
sensors:
  stern: {kind: camera, position_xy_m: [-2, 0.1], rpy_deg: [1, 2, 180], bow_mask: [[0.3, 1], [0.5, 0.7], [0.7, 1]],
          lens: {width_px: 640, height_px: 360, fx_px: 300, fy_px: 301, cx_px: 320, cy_px: 180, model: fisheye,
                 distortion: [0.01, 0, 0, 0], skew_px: 0.1}}
  mast:  {kind: lidar, position_m: [0, 0, 2], topic_units: mm, rate_hz: 20, clock_offset_s: 0.01,
          range_sigma_m: 0.05, angle_sigma_deg: 0.2}
  radar: {kind: radar, invert_doppler: true}
  imu:   {kind: imu, topic_units: [g, deg/s]}
  arpa:  {kind: contacts, north_referenced: true}
  gnss:  {kind: navigation}
"""
# The docs list the defaults, which would hide a key that is ignored. No value here is a default.
CHANGED_CONFIG = """
listen: [127.0.0.1:0, localhost:0]
metrics: none
certs: certs/daemon
scene_valid_s: 60
stage_timeout_s: 120
max_planners: 3
max_watchers: 5
runtime: onnxruntime
engines_folder: plans
model: my-bundle
association_weights: ran.npz
perception: {grid_size_m: 120, grid_resolution_m: 0.4, smallest_obstacle_m: 0.6, association: both}
"""
READ_RIGS = """
import json, sys
from masthead.client import load_rig
def meaning(rig):
    poses = {name: sensor.body_from_sensor for name, sensor in rig.sensors.items()}
    axes = {name: pose.apply([[1, 0, 0], [0, 1, 0], [0, 0, 1]]).round(9).tolist() for name, pose in poses.items()}
    return {**rig.model_dump(mode="json"), "axes in body": axes}
print(json.dumps({path: meaning(load_rig(path)) for path in sys.argv[1:]}))
"""
# No command prints the settings that a daemon has read, so this calls the reader of `masthead serve`.
READ_CONFIGS = """
import json, pathlib, sys
from masthead.cli.config_file import read_config
configs = {path: read_config(pathlib.Path(path), {}).model_dump(mode="json") for path in sys.argv[1:]}
# The bundled model and weights lie wherever the library does.
import masthead.engines
print(json.dumps(configs).replace(masthead.engines.__path__[0], "bundled"))
"""


@pytest.fixture(scope="session")
def stored(release, tmp_path_factory):
    """A user's folder: the release's YAML listings, its model and weights, and certificates that it issued."""
    folder = tmp_path_factory.mktemp("stored")
    for page in [release / "README.md", *release.glob("docs/*.md")]:
        for index, listing in enumerate(listings(page, "yaml")):
            content = yaml.safe_load(listing)
            is_sensors = all(isinstance(keys, dict) and "kind" in keys for keys in content.values())
            kind = "rig" if is_sensors or "sensors" in content else "config"
            (folder / f"{kind}-{page.stem}-{index}.yaml").write_text("sensors:\n" * is_sensors + listing)
    assert any(folder.glob("rig-*")) and any(folder.glob("config-*"))
    (folder / "rig-other-keys.yaml").write_text(OTHER_RIG_KEYS)
    (folder / "ost.yaml").write_text(CALIBRATION)
    (folder / "changed.yaml").write_text(CHANGED_CONFIG)
    shutil.copy(release / "engines/masthead/engines/ran.npz", folder)
    manifest = shutil.copytree(release / "engines/masthead/engines/compact", folder / "my-bundle") / "bundle.json"
    # A name of its own tells this bundle from the one that the daemon comes with.
    manifest.write_text(replace_once(manifest.read_text(), '"compact"', '"my-bundle"'))
    run(release, "from masthead.cli import main; main()", "certs", folder / "certs", "--host", "boat.local")
    return folder


@pytest.fixture(scope="session")
def stored_daemon(stored):
    with running_daemon("--config", stored / "changed.yaml") as daemon:
        yield daemon


@pytest.fixture
def feeders_client(stored, stored_daemon):
    with Client(stored_daemon.address, certs=stored / "certs/feeder") as client:
        eventually(lambda: not client.status().feeder_connected)
        yield client


def flattened(content, prefix=""):
    if isinstance(content, dict | list) and content:
        items = content.items() if isinstance(content, dict) else enumerate(content)
        return {path: leaf for key, value in items for path, leaf in flattened(value, f"{prefix}/{key}").items()}
    return {prefix: content}


def sample_of(name, sensor):
    """One sample. A LiDAR sees a post 20 m ahead."""
    stamp_ns = 10**9
    return {
        "camera": lambda: CameraImage(name, stamp_ns, np.random.default_rng(0).integers(0, 256, (360, 640, 3), "u1")),
        "lidar": lambda: LidarScan(name, stamp_ns, scan_boxes([post(20, 0)], height_m=sensor.position_m[2])),
        "radar": lambda: RadarScan(name, stamp_ns, np.empty((0, 3), np.float32)),
        "imu": lambda: ImuSample(name, stamp_ns, np.array([0.0, 0.0, 0.0, 1.0])),
        "navigation": lambda: NavigationFix(name, stamp_ns, local_m=np.zeros(2), heading_rad=np.pi / 2),
        "contacts": lambda: ContactScan(name, stamp_ns, np.empty((0, 2), np.float32)),
    }[sensor.kind.value]()


@pytest.mark.parametrize(
    ("reader", "patterns"), [(READ_RIGS, ["rig-*"]), (READ_CONFIGS, ["config-*", "changed.*"])], ids=["rigs", "configs"]
)
def test_no_key_is_lost_or_changed(release, stored, reader, patterns):
    paths = [path.name for pattern in patterns for path in stored.glob(pattern)]
    then, now = (flattened(json.loads(run(library, reader, *paths, cwd=stored))) for library in (release, ROOT))
    assert {key: now.get(key, "lost") for key in then} == then


def test_a_daemon_with_the_docs_config_takes_the_docs_rigs(stored):
    for config in stored.glob("config-*"):
        settings = yaml.safe_load(config.read_text())
        # Its addresses give way to the command line's. The stages get time enough for a busy machine.
        patient = {**os.environ, "MASTHEAD_STAGE_TIMEOUT_S": "120"}
        with running_daemon("--config", config, env=patient) as daemon, Client(daemon.address) as client:
            for path in stored.glob("rig-*"):
                rig = load_rig(path)
                with client.feed(rig, Source.REPLAY) as feeder:
                    reply = feeder.send(Frame.of(10**9, [sample_of(*sensor) for sensor in rig.sensors.items()]))
                    assert client.status().rig == rig, path.name
                scene = reply.scene
                assert not reply.faults and scene.status is Status.OK, (path.name, scene and scene.sensors)
                assert [sensor.name for sensor in scene.sensors] == list(rig.sensors)
                assert scene.valid_for_s == settings["scene_valid_s"]
                assert scene.grid.resolution_m == settings["perception"]["grid_resolution_m"]
                if "mast" in rig.sensors:
                    (found,) = (detection for detection in scene.detections if "mast" in detection.sensors)
                    ahead_m = scene.own_ship.world_from_body.apply([20, 0, 0])[:2]
                    assert found.position_m == pytest.approx(ahead_m, abs=0.5), path.name


def test_the_model_and_weights_give_labelled_tracks(feeders_client):
    bodies = Body(fleet.motorboat(7), Course(8, 30, heading_deg=90)), Body(fleet.buoy(), Course(-5, 18))
    simulator = Simulator(World(bodies, OwnBoat(Course(0, 0, heading_deg=0))), [Camera(), Radar(), Imu(), Gnss()])
    with feeders_client.feed(simulator.rig, Source.SIMULATION) as feeder:
        scenes = [feeder.send(frame).scene for frame in simulator.frames(1.5)]
    assert feeders_client.status().engine.startswith("my-bundle ")
    assert not any(scene.failures for scene in scenes)
    scene = [scene for scene in scenes if scene.water_masks][-1]
    tracks = {track.label: track for track in firm(scene)}
    assert tracks["boat"].position_m == pytest.approx((8, 30), abs=2.5)
    assert tracks["buoy"].position_m == pytest.approx((-5, 18), abs=1)
    assert scene.grid.is_free(0, 12, 1) and scene.depth_maps
    assert (scene.valid_for_s, scene.grid.resolution_m, scene.grid.cells.shape) == (60, 0.4, (300, 300))


def test_the_daemon_reads_the_weights_that_the_config_names(stored, tmp_path):
    """Otherwise the test above would pass on the bundled weights."""
    (tmp_path / "cut.npz").write_bytes((stored / "ran.npz").read_bytes()[:1000])
    (tmp_path / "config.yaml").write_text("{listen: '127.0.0.1:0', metrics: none, association_weights: cut.npz}")
    command = [*MASTHEAD, "serve", "--config", tmp_path / "config.yaml"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and "cut.npz" in done.stderr.replace("\n", "")


def test_the_shore_listing_watches_with_the_certificates(release, library, stored, stored_daemon, feeders_client):
    listing = python_listing(release / "docs/shore.md", "certs=")
    listing = replace_once(listing, "boat.local:50051", stored_daemon.address)
    with feeding_live(stored_daemon.address, certs=stored / "certs/feeder"), running(library, listing, stored) as shore:
        (age_s,) = await_line(shore, r"(\S+) s old, 1 tracks, without .*")
        assert float(age_s) >= 0 and feeders_client.status().watcher_count == 1


def test_the_certificates_keep_their_roles(stored, stored_daemon):
    for holder in ("planner", "watcher"):
        with Client(stored_daemon.address, certs=stored / "certs" / holder) as client:
            assert client.status().engine.startswith("my-bundle ")
            with pytest.raises(DaemonError, match=f"only a feeder can feed, and this is a {holder}"):
                client.feed(load_rig(stored / "rig-other-keys.yaml"))
    with Client(stored_daemon.address) as client, pytest.raises(DaemonUnavailableError):
        client.status()
