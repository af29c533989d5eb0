"""Our whole LiDAR stage against Open3D's voxel filter and DBSCAN, on one KITTI scan, turn about.

Open3D is given only the points above z = -1.3 m, already in its own container, and may use every core.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import open3d

from masthead.messages import Frame, LidarScan, Rig
from masthead.perception import PerceptionConfig
from masthead.perception.lidar import LidarStage
from masthead.perception.ownship import Navigator
from masthead.server.tuning import keep_heap

SCAN = Path(__file__).parents[2] / "shared/data/kitti-object/velodyne/000001.bin"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", nargs="?", type=Path, default=SCAN)
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()
    keep_heap()  # as in the daemon; it serves the peer too
    xyz_m = np.fromfile(arguments.scan, np.float32).reshape(-1, 4)[:, :3].copy()

    rig = Rig.from_dict({"sensors": {"lidar": {"kind": "lidar", "position_m": [0, 0, 1.73]}}})
    scan = LidarScan("lidar", 0, xyz_m)
    motion, _ = Navigator(rig).update(Frame.of(0, [scan]))
    stage = LidarStage("lidar", rig, PerceptionConfig())
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz_m[xyz_m[:, 2] > -1.3].astype(np.float64)))

    def ours() -> int:
        return len(stage.look(scan, motion).observations)

    def peer() -> int:
        return int(np.max(cloud.voxel_down_sample(0.15).cluster_dbscan(eps=0.5, min_points=3))) + 1

    print(f"{arguments.scan.name}: {len(xyz_m)} points, {ours()} objects; Open3D finds {peer()}")
    for title, pause_s in (("back to back", 0.0), ("paced, with cold caches", 0.03)):
        seconds = {ours: [], peer: []}
        for _ in range(arguments.rounds):
            for run, times in seconds.items():
                time.sleep(0.05)  # OpenMP's threads spin for a while after their work
                for _ in range(5):
                    time.sleep(pause_s)
                    start = time.perf_counter()
                    run()
                    times.append(time.perf_counter() - start)
        our_ms, peer_ms = (1000 * np.median(times) for times in seconds.values())
        print(f"{title}: Masthead {our_ms:.1f} ms, Open3D {peer_ms:.1f} ms, ratio {peer_ms / our_ms:.1f}")


if __name__ == "__main__":
    main()
