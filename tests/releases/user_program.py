"""A user's program that makes every call of the client. It prints what it got, as JSON.

It may use only what the first release had. Its arguments are the daemon's address and a .npy file of one LiDAR scan.
"""

import asyncio
import json
import sys
import time
from contextlib import aclosing, closing

import numpy as np

from masthead.client import AsyncClient, Client, NotLiveError
from masthead.messages import Frame, ImuSample, Layer, LidarScan, NavigationFix, Rig, Source, Status

ADDRESS, XYZ_M = sys.argv[1], np.load(sys.argv[2])
LIDAR = {"kind": "lidar", "position_m": [0, 0, 2], "fov_deg": 360, "range_m": 60}
BEAMS = {"vertical_fov_deg": [-20, 4], "resolution_deg": [0.4, 0.4]}
WATCHES = {"plain": {}, "compressed": {"compress": True}, "budget": {"max_bytes_per_s": 1500}}
LAG_NS = 3_000_000_000


def rig_with(lidar):
    return Rig.from_dict({"sensors": {lidar: LIDAR | BEAMS, "imu": {"kind": "imu"}, "gnss": {"kind": "navigation"}}})


def frames(lidar):
    """Frames without end, whose stamps start LAG_NS behind this machine's clock."""
    stamp_ns, rng = time.time_ns() - LAG_NS, np.random.default_rng(0)
    while True:
        # A scan that repeats exactly would be taken for a frozen sensor's.
        scan = LidarScan(lidar, stamp_ns, XYZ_M + rng.normal(0, 1e-4, XYZ_M.shape).astype(np.float32))
        imu = ImuSample("imu", stamp_ns, np.array([0.0, 0.0, 0.0, 1.0]))
        fix = NavigationFix("gnss", stamp_ns, local_m=np.zeros(2), heading_rad=np.pi / 2)
        yield Frame.of(stamp_ns, [scan, imu, fix])
        stamp_ns += 100_000_000


def describe(scene):
    return {
        "source": scene.source.name,
        "status": scene.status.name,
        "sensors": {sensor.name: sensor.state.name for sensor in scene.sensors},
        "tracks": [[track.state.name, *track.position_m] for track in scene.tracks],
        "detections": [list(detection.position_m) for detection in scene.detections],
        "free": scene.grid.is_free(10, -10, radius_m=1.5),
        "occupied": any(scene.grid.is_occupied(*point) for track in scene.tracks for point in track.outline_m),
        "omitted": scene.omitted,
        "age_s": scene.age_s,
    }


def describe_status(status):
    return [list(status.rig.sensors), status.source.name, status.engine, status.feeder_connected]


def use_blocking(source, host_clock):
    started_s = time.monotonic()
    with Client(ADDRESS, allow_replay=True) as client:
        with client.feed(rig_with("old"), source, host_clock=host_clock) as feeder:
            first = feeder.send(next(frames("old"))).scene
            got = {"first": describe(first), "first_within_s": time.monotonic() - started_s}
            feeder.set_rig(rig_with("mast"))
            supply = frames("mast")
            got["reply"] = describe([feeder.post(next(supply)).result() for _ in range(8)][-1].scene)
            got["status"] = describe_status(client.status())

            def seeing(read):
                """The daemon goes blind when input stops, so a read that came too late is made again."""
                for _ in range(50):
                    feeder.send(next(supply))
                    if (scene := read()).status is not Status.BLIND:
                        break
                return describe(scene)

            def watch(**options):
                with closing(client.watch(**options)) as scenes:
                    return next(scenes)

            got["scene"] = seeing(client.scene)
            got["tracks only"] = seeing(lambda: client.scene([Layer.TRACKS]))
            for name, options in WATCHES.items():
                got[name] = seeing(lambda options=options: watch(**options))
            with Client(ADDRESS) as planner:
                try:
                    got["steers"] = seeing(planner.scene)["status"] != "BLIND"
                except NotLiveError:
                    got["steers"] = False
        return got


async def use_asyncio(source, host_clock):
    started_s = time.monotonic()
    async with AsyncClient(ADDRESS, allow_replay=True) as client:
        async with client.feed(rig_with("old"), source, host_clock=host_clock) as feeder:
            first = (await feeder.send(next(frames("old")))).scene
            got = {"first": describe(first), "first_within_s": time.monotonic() - started_s}
            await feeder.set_rig(rig_with("mast"))
            supply = frames("mast")
            got["reply"] = describe([await feeder.send(next(supply)) for _ in range(8)][-1].scene)
            got["status"] = describe_status(await client.status())

            async def seeing(read):
                for _ in range(50):
                    await feeder.send(next(supply))
                    if (scene := await read()).status is not Status.BLIND:
                        break
                return describe(scene)

            async def watch(**options):
                async with aclosing(client.watch(**options)) as scenes:
                    return await anext(scenes)

            got["scene"] = await seeing(client.scene)
            got["tracks only"] = await seeing(lambda: client.scene([Layer.TRACKS]))
            for name, options in WATCHES.items():
                got[name] = await seeing(lambda options=options: watch(**options))
            async with AsyncClient(ADDRESS) as planner:
                try:
                    got["steers"] = (await seeing(planner.scene))["status"] != "BLIND"
                except NotLiveError:
                    got["steers"] = False
        return got


runs = []
for source in (Source.LIVE, Source.REPLAY):
    for host_clock in (True, False):
        feed = {"source": source.name, "host_clock": host_clock}
        runs.append({"style": "blocking", **feed, **use_blocking(source, host_clock)})
        runs.append({"style": "asyncio", **feed, **asyncio.run(use_asyncio(source, host_clock))})
files = [module.__file__ for name, module in sys.modules.items() if name.startswith("masthead.")]
print(json.dumps({"runs": runs, "files": files, "lag_s": LAG_NS * 1e-9}))
