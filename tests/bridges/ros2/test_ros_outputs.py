"""What a plain rclpy node reads from a real bridge and daemon."""

import itertools
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from masthead.client import Client
from masthead.messages import Contact, ContactScan, Frame, ImuSample, Source
from tests.bridges.ros2.boat import (
    BUOY_M,
    OUTPUTS,
    PLACE_M,
    SCAN_M,
    SENSORS,
    every_tick,
    heard,
    in_world,
    messages,
    points_of,
    publishing,
    value_at,
    xyz,
)
from tests.bridges.support import running_bridge, scene_where
from tests.recordings import writing
from tests.support import boat_rig, eventually, level_frame

OPEN_WATER_M = (0, 12)
ERROR, DELETE_ALL = b"\x02", 3


def sees_water(grid):
    return value_at(grid, in_world(OPEN_WATER_M)) == 0


def is_unknown(grid):
    return set(grid.data) == {-1}


def is_blind(diagnostics):
    return diagnostics.status[0].level == ERROR


def has_near(points_m, place_m):
    return bool((np.linalg.norm(np.reshape(points_m, (-1, 2)) - place_m, axis=1) < 0.7).any())


def places_m(cloud):
    return np.column_stack([points_of(cloud)[axis] for axis in "xy"])


@contextmanager
def feeding(server, source=Source.LIVE, more=lambda _: [], age_ns=0, **sensors):
    """Feeds the daemon from outside ROS."""
    with Client(server) as client, client.feed(boat_rig(**sensors), source) as feeder:

        def feed(now_ns):
            samples = [*level_frame(now_ns // 10**8, SCAN_M, at_m=PLACE_M).samples(), *more(now_ns)]
            feeder.post(Frame.of(now_ns - age_ns, [replace(sample, stamp_ns=now_ns - age_ns) for sample in samples]))

        with every_tick(feed):
            yield


def test_a_buoy_to_starboard_is_in_its_place_in_every_output_at_any_heading(ros_python, server, peer):
    makers = {}
    with running_bridge(server, "--to", "ros2", sensors=SENSORS, executable=ros_python), publishing(peer, makers):
        for heading_deg in (0, 30, 90, 225):
            makers |= messages(heading_deg)
            assert_buoy_is_placed(peer, heading_deg)


def assert_buoy_is_placed(peer, heading_deg):
    buoy_m, water_m = in_world(BUOY_M, heading_deg), in_world(OPEN_WATER_M, heading_deg)
    bow = in_world((1, 0), heading_deg) - PLACE_M

    def faces_the_heading(odometry):
        return np.allclose(
            Rotation.from_quat(xyz(odometry.pose.pose.orientation, "xyzw")).apply([1, 0, 0])[:2], bow, atol=0.01
        )

    def shows_buoy(grid):
        near = [value_at(grid, buoy_m + np.array([x_m, y_m])) for x_m in (-0.4, 0, 0.4) for y_m in (-0.4, 0, 0.4)]
        return 100 in near and value_at(grid, water_m) == 0

    odometry = heard(peer, "odometry", faces_the_heading)
    assert xyz(odometry.pose.pose.position)[:2] == pytest.approx(PLACE_M, abs=0.05)
    assert (odometry.header.frame_id, odometry.child_frame_id) == ("masthead_world", "base_link")
    grid = heard(peer, "grid", shows_buoy)
    assert set(grid.data) == {-1, 0, 100} and xyz(grid.info.origin.orientation, "xyzw").tolist() == [0, 0, 0, 1]
    obstacles = heard(peer, "obstacles", lambda cloud: has_near(places_m(cloud), BUOY_M))
    assert obstacles.header.frame_id == "base_link" and not has_near(places_m(obstacles), BUOY_M * [1, -1])
    tracks = heard(peer, "tracks", lambda cloud: has_near(places_m(cloud), buoy_m))
    assert tracks.header.frame_id == grid.header.frame_id == "masthead_world"
    heard(peer, "markers", lambda all_: has_near([xyz(p, "xy") for m in all_.markers for p in m.points], buoy_m))

    # The chain hangs below base_link, so the boat's own tree keeps its parent.
    frame, place_m = grid.header.frame_id, np.array([*buoy_m, 0])
    links = {each.child_frame_id: each for each in heard(peer, "tf").transforms}
    while link := links.get(frame):
        turn = Rotation.from_quat(xyz(link.transform.rotation, "xyzw"))
        frame, place_m = link.header.frame_id, turn.apply(place_m) + xyz(link.transform.translation)
    assert frame == "base_link" and place_m[:2] == pytest.approx(BUOY_M, abs=0.2)


def test_the_odometry_has_the_turn_rate(ros_python, server, peer):
    ticks = itertools.count()
    with (
        running_bridge(server, "--to", "ros2", "--allow-replay", executable=ros_python),
        Client(server) as client,
        client.feed(boat_rig(), Source.SIMULATION) as feeder,
    ):

        def turn_to_port(_):
            tick = next(ticks)
            yaw = Rotation.from_euler("z", tick, degrees=True)
            frame = level_frame(tick, yaw.inv().apply(SCAN_M).astype(np.float32), heading_deg=(90 - tick) % 360)
            feeder.send(replace(frame, imu_samples=(ImuSample("imu", frame.stamp_ns, yaw.as_quat()),)))

        with every_tick(turn_to_port):
            odometry = heard(peer, "odometry")
    assert np.degrees(xyz(odometry.twist.twist.angular)) == pytest.approx([0, 0, 10], abs=0.1)


def test_blindness_a_replay_and_shutdown_each_leave_nothing_to_steer_by(ros_python, server, peer):
    def assert_blind():
        heard(peer, "diagnostics", is_blind)
        assert heard(peer, "grid", is_unknown).info.width == width
        deleted, warning = heard(peer, "markers", lambda all_: all_.markers[-1].text == "BLIND").markers
        assert deleted.action == DELETE_ALL and warning.header.frame_id == "base_link"
        peer.call("unsubscribe")
        for _ in range(2):  # A newcomer gets the latched grid, and nothing else while the next one comes.
            assert not any(peer.take(*OUTPUTS[name]) for name in ("obstacles", "tracks", "odometry", "tf"))
            assert is_unknown(heard(peer, "grid"))

    with running_bridge(server, "--to", "ros2", executable=ros_python) as bridge:
        with feeding(server):
            width = heard(peer, "grid", sees_water).info.width
            heard(peer, "diagnostics", lambda diagnostics: not is_blind(diagnostics))
        assert_blind()
        with feeding(server, Source.REPLAY):
            eventually(lambda: "refusing the scenes of a replay" in bridge.log())
            assert_blind()
        with feeding(server):
            heard(peer, "grid", sees_water)
            heard(peer, "diagnostics", lambda diagnostics: not is_blind(diagnostics))
            bridge.process.terminate()
            bridge.process.wait()
            heard(peer, "diagnostics", lambda diagnostics: "has stopped" in diagnostics.status[0].message)
            assert heard(peer, "grid", is_unknown).info.width == width


def test_names_stamps_and_the_blind_ring(ros_python, server, peer):
    name, at_rest = "<b>A\x1b[2J\x00{0}%s ØRN", np.zeros(2)

    def vessel(_):
        return [
            ContactScan("ais", 0, contacts=(Contact(np.array([40.0, 30.0]), None, at_rest, mmsi=257000001, name=name),))
        ]

    def checked(*corners_m):
        points = [writing.make("geometry_msgs/Point32", float(x_m), float(y_m), 0.0) for x_m, y_m in corners_m]
        peer.publish("/masthead/checked_water", writing.make("geometry_msgs/Polygon", points))

    with (
        running_bridge(server, "--to", "ros2", executable=ros_python),
        feeding(server, more=vessel, age_ns=3 * 10**8, ais={"kind": "contacts"}),
    ):
        cloud = heard(peer, "tracks", lambda cloud: points_of(cloud)["mmsi"].any())
        assert time.time() - cloud.header.stamp.sec - cloud.header.stamp.nanosec * 1e-9 > 0.3
        (track,) = points_of(cloud)[points_of(cloud)["mmsi"] == 257000001]
        text = track["name"].decode()
        assert text.startswith("<b>A") and text.endswith("{0}%s ØRN") and text.isprintable()
        heard(peer, "markers", lambda all_: any(marker.text.endswith(text) for marker in all_.markers))

        ahead_m, astern_m, hidden_m = in_world((2, 0)), in_world((-2, 0)), in_world(1.2 * BUOY_M)
        grid = heard(peer, "grid", sees_water)
        assert value_at(grid, ahead_m) == value_at(grid, astern_m) == -1
        heard(peer, "markers", lambda all_: any(marker.ns == "blind_ring" for marker in all_.markers))
        grid = heard(
            peer, "grid", lambda g: checked((0, -30), (30, -30), (30, 30), (0, 30)) or not value_at(g, ahead_m)
        )
        assert value_at(grid, astern_m) == value_at(grid, hidden_m) == -1
        grid = heard(peer, "grid", lambda g: checked() or not value_at(g, astern_m))
        assert value_at(grid, hidden_m) == -1


def test_a_simulation_goes_out_when_allowed_under_a_namespace(ros_python, server, peer):
    address = "ros2:?base_frame=wamv/base_link&namespace=/wamv"
    makers = messages() | {"/clock": lambda ns: writing.make("rosgraph_msgs/Clock", writing.header(ns).stamp)}
    start_ns = time.time_ns() - 10**9
    makers = {topic: lambda ns, make=make: make(ns - start_ns) for topic, make in makers.items()}
    with (
        running_bridge(server, "--to", address, "--allow-replay", sensors=SENSORS, executable=ros_python),
        publishing(peer, makers),
    ):
        scene_where(server, lambda scene: scene.source is Source.SIMULATION)
        odometry = eventually(lambda: peer.take("/wamv/masthead/odometry", "nav_msgs/msg/Odometry"))
    assert (odometry.header.frame_id, odometry.child_frame_id) == ("wamv/masthead_world", "wamv/base_link")
    assert odometry.header.stamp.sec < 1000, "a simulator's tf is on its own clock"
