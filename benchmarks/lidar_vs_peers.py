"""Our whole LiDAR stage against Open3D's voxel filter and DBSCAN, and PCL's and Euclidean clustering, turn about.

The peers are given only the points above z = -1.3 m, already in their own containers, and may use every core.
PCL needs g++ and Debian's libpcl-dev.
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import open3d

from masthead.messages import Frame, LidarScan, Rig
from masthead.perception import PerceptionConfig
from masthead.perception.lidar import LidarStage
from masthead.perception.ownship import Navigator
from masthead.server.runtime.process import keep_heap

SCAN = Path(__file__).parents[2] / "shared/data/kitti-object/velodyne/000001.bin"


def timed(work):
    def run():
        start_s = time.perf_counter()
        return work(), time.perf_counter() - start_s

    return run


def masthead(xyz_m):
    rig = Rig.from_dict({"sensors": {"lidar": {"kind": "lidar", "position_m": [0, 0, 1.73]}}})
    scan, stage = LidarScan("lidar", 0, xyz_m), LidarStage("lidar", rig, PerceptionConfig())
    motion = Navigator(rig).update(Frame.of(0, [scan]))
    return timed(lambda: len(stage.measure(scan, motion).measurements.observations))


def open3d_dbscan(xyz_m):
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz_m.astype(np.float64)))
    return timed(lambda: int(np.max(cloud.voxel_down_sample(0.15).cluster_dbscan(eps=0.5, min_points=3))) + 1)


def pcl_euclidean(xyz_m, headers, stack):
    program = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "pcl_clusters"
    libraries = [f"-lpcl_{name}" for name in ("segmentation", "filters", "search", "kdtree", "common")]
    source = Path(__file__).with_name("pcl_clusters.cpp")
    subprocess.run(
        ["g++", "-O3", f"-I{headers}", "-I/usr/include/eigen3", source, "-o", program, *libraries], check=True
    )
    pcl = stack.enter_context(subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    pcl.stdin.write(np.int32(len(xyz_m)).tobytes() + xyz_m.tobytes())

    def run():
        pcl.stdin.write(b"\n")
        pcl.stdin.flush()
        count, seconds = pcl.stdout.readline().split()
        return int(count), float(seconds)

    return run


def main(stack):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", nargs="?", type=Path, default=SCAN)
    parser.add_argument("--rounds", type=int, default=20)
    arguments = parser.parse_args()
    keep_heap()  # as in the daemon; it serves Open3D too
    xyz_m = np.fromfile(arguments.scan, np.float32).reshape(-1, 4)[:, :3].copy()
    raised_m = xyz_m[xyz_m[:, 2] > -1.3]
    runs = {"Masthead": masthead(xyz_m), "Open3D": open3d_dbscan(raised_m)}
    if headers := max(Path("/usr/include").glob("pcl-*"), default=None):
        runs["PCL"] = pcl_euclidean(raised_m, headers, stack)

    print(f"{arguments.scan.name}: {len(xyz_m)} points. Objects:", {name: run()[0] for name, run in runs.items()})
    for title, pause_s in (("Back to back", 0.0), ("Paced, with cold caches", 0.03)):
        seconds = {name: [] for name in runs}
        for _ in range(arguments.rounds):
            for name, run in runs.items():
                time.sleep(0.05)  # OpenMP's threads spin for a while after their work
                for _ in range(5):
                    time.sleep(pause_s)
                    seconds[name].append(run()[1])
        ms = {name: 1000 * np.median(times) for name, times in seconds.items()}
        print(f"{title}:", ", ".join(f"{name} {ms[name]:.1f} ms ({ms[name] / ms['Masthead']:.1f})" for name in ms))


if __name__ == "__main__":
    with ExitStack() as resources:
        main(resources)
