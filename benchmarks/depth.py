"""Geo-RVF's Table 2: what radar adds to vision's depth, in the simulator and on WaterScenes.

python benchmarks/depth.py [--frames N] [--model BUNDLE] [WATERSCENES]
"""

import argparse
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from masthead.engines.bundle import BUNDLED, Bundle
from masthead.engines.model import Model
from masthead.evaluation.case import admit_alone
from masthead.evaluation.scene_checks import count_cells
from masthead.messages import Frame
from masthead.perception import PerceptionConfig
from masthead.perception.camera import View
from masthead.perception.camera.boxes import find_boxes, without_objects
from masthead.perception.camera.correction import Correction
from masthead.perception.camera.depth import measure_depth
from masthead.perception.camera.image_points import by_vision
from masthead.perception.camera.lifting import lift
from masthead.perception.camera.panorama import COLUMNS
from masthead.perception.camera.stage import radar_in_view
from masthead.perception.coverage import FAN_FREE, FAN_LIKELY
from masthead.perception.measurements import InverseRange
from masthead.perception.ownship import Navigator
from masthead.perception.radar import RadarStage
from masthead.recordings import open_recording
from masthead.recordings.table_file import read_columns
from masthead.server.runtime.toolkit import Toolkit
from masthead.server.session import Session
from masthead.sim import Camera, Gnss, Imu, Radar, SimulatedImage, Simulator, scenarios
from masthead.sim.camera import WATER

FIRST_UNSEEN_SEED = 300_000
MAX_RANGE_M = 100.0
CONFIG = PerceptionConfig()


def measure(model, rig, frame):
    """The view, its depth, and every image point's inverse range by each method."""
    motion = Navigator(rig).update(frame)
    radars = [RadarStage("radar", rig).measure(frame.radar_scans[0], motion)]
    view = View.of(frame.images[0], rig.sensors["camera"], motion)
    output = model.detect(view.rgb, radar_in_view(view, radars))
    water = without_objects(output.water, output)
    depth = measure_depth(view, output, water, find_boxes(view, output, water), [radars[0].measurements])

    vision, at, anchor = depth.vision, depth.anchors.point, depth.anchors.inverse_range
    nearest_m = np.array([depth.returns.distance_m[max(a, 0) : b + 1].min(initial=np.inf) for a, b in depth.columns])
    weighed = vision.per_m.copy()
    weighed[at] += (anchor.per_m - weighed[at]) / (1 + (anchor.sigma_per_m / vision.sigma_per_m[at]) ** 2)
    methods = {
        "Network alone": by_vision(
            replace(depth.points, afloat=np.zeros_like(depth.points.afloat)), view, output
        ).per_m,
        "Vision: network and water plane": vision.per_m,
        "+ hard radar": np.where(np.isfinite(nearest_m), 1 / nearest_m, vision.per_m),
        "+ probabilistic radar": weighed,
        "+ diffusion": depth.correction.inverse_range.per_m,
    }
    return view, depth, methods


def distance_m(per_m):
    """Capped, so that one waterline taken for the horizon does not swamp the mean."""
    return 1 / np.maximum(per_m, 1 / (2 * MAX_RANGE_M))


def true_waterlines_m(image, depth):
    """The distance of what stands at each waterline that the camera found, or NaN where nothing does."""
    x, y = np.rint(depth.points.pixels[depth.far]).astype(int).T
    rows, x = np.clip(y[:, None] + np.arange(-4, 3), 0, len(image.sources) - 1), x.clip(0, image.sources.shape[1] - 1)
    range_m = np.where(image.sources[rows, x[:, None]] >= 0, image.range_m[rows, x[:, None]], np.inf).min(axis=1)
    level_m = range_m * depth.points.horizontal_share[depth.far]
    return np.where(depth.runs.blocked & (level_m < MAX_RANGE_M), level_m, np.nan)


def water_overlap(world, camera, image, view, depth, per_m):
    """Square metres of visible water within range: those in both the fan and the truth, and those in either."""
    exact = Correction(InverseRange(per_m, np.full_like(per_m, 1e-9)), np.zeros(2))
    fan = lift(view, replace(depth, correction=exact), [], CONFIG)
    steps = round(MAX_RANGE_M / CONFIG.grid_resolution_m)
    ranges_m = (np.arange(steps) + 0.5) * CONFIG.grid_resolution_m
    places = np.exp(1j * (fan.first_rad + (np.arange(COLUMNS) + 0.5) * fan.width_rad))[:, None] * ranges_m
    pose = world.own_pose_at(0.0) @ camera.describe().body_from_sensor
    offsets_m = np.column_stack(
        [places.real.ravel(), places.imag.ravel(), np.full(places.size, -pose.translation_m[2])]
    )
    pixels = camera.lens.project(offsets_m @ pose.rotation)
    x, y = np.rint(np.where(view.contains(pixels)[:, None], pixels, 0)).astype(int).T
    wet = (view.contains(pixels) & (image.sources[y, x] == WATER)).reshape(places.shape)
    said = np.isin(fan.cells[:, :steps], (FAN_LIKELY, FAN_FREE))
    return np.array([(ranges_m * (said & wet)).sum(), (ranges_m * (said | wet)).sum()])


def simulated(model, seeds):
    errors_m, overlaps, cells = defaultdict(list), defaultdict(float), defaultdict(int)
    for seed in seeds:
        world, camera = replace(scenarios.assorted(seed, fov_deg=80, shore_share=0.7), own_shape=None), Camera()
        simulator = Simulator(world, [camera, Radar(), Imu(), Gnss()], seed)
        samples = list(simulator.samples(0.2, most={"camera": 1, "radar": 1}))
        image = next(sample for sample in samples if isinstance(sample, SimulatedImage))
        frame = admit_alone(simulator.rig, Frame.of(image.stamp_ns, samples))
        view, depth, methods = measure(model, simulator.rig, frame)
        truth_m = true_waterlines_m(image, depth)
        for name, per_m in methods.items():
            errors_m[name] += list(np.abs(distance_m(per_m[depth.far]) - truth_m)[np.isfinite(truth_m)])
            overlaps[name] += water_overlap(world, camera, image, view, depth, per_m)
        grid = Session(simulator.rig, Toolkit(CONFIG, model)).step(frame).scene.grid
        for name, count in count_cells(grid, world, 0.0).items():
            cells[name] += count
    print(f"Simulated: {len(seeds)} frames, {len(errors_m[name := 'Network alone'])} waterline points")
    for name, (both, either) in overlaps.items():
        print(f"  {name:32} mean {np.mean(errors_m[name]):5.2f} m  median {np.median(errors_m[name]):5.2f} m", end="")
        print(f"  BEV IoU {both / either:.3f}")
    print(f"  Grid cells, from camera and radar: {dict(cells)}")


def real(model, folder, split, withhold):
    """Against the nearest withheld return of a labelled object, in each sector where that object has a waterline."""
    errors_m, rng = defaultdict(list), np.random.default_rng(0)
    for take, table in zip(open_recording(folder).takes, sorted((folder / "radar").glob("*.csv")), strict=True):
        frame, labels = admit_alone(take.rig, take.frame), read_columns(table, ["label"])["label"]
        scan = frame.radar_scans[0]
        withheld = withhold(scan.xyz_m, rng)
        kept = replace(scan, **{name: getattr(scan, name)[~withheld] for name in ("xyz_m", "doppler_mps", "power_db")})
        view, depth, methods = measure(model, take.rig, replace(frame, radar_scans=(kept,)))
        truth_m = take.rig.sensors["radar"].body_from_sensor.apply(scan.xyz_m[withheld & (labels >= 0)])
        places = (truth_m - view.world_from_camera.translation_m)[:, :2] @ (1, 1j)
        columns = np.floor(depth.runs.sectors.place(np.angle(places)))
        for column in np.unique(columns):
            edges = np.flatnonzero((depth.runs.column == column) & depth.runs.blocked)
            if len(edges) == 1 and (nearest_m := np.abs(places[columns == column]).min()) < MAX_RANGE_M:
                for name, per_m in methods.items():
                    errors_m[name].append(abs(distance_m(per_m[edges[0]]) - nearest_m))
    print(f"Real, with {split} withheld: {len(errors_m['Network alone'])} waterline points")
    for name, errors in errors_m.items():
        print(f"  {name:32} mean {np.mean(errors):5.2f} m  median {np.median(errors):5.2f} m")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path, nargs="?", default=Path("../shared/data/waterscenes-raw"))
    parser.add_argument("--frames", type=int, default=200)
    parser.add_argument("--seed", type=int, default=FIRST_UNSEEN_SEED)
    parser.add_argument("--model", type=Path, default=BUNDLED)
    arguments = parser.parse_args()
    with closing(Model(Bundle.open(arguments.model))) as model:
        simulated(model, range(arguments.seed, arguments.seed + arguments.frames))
        real(model, arguments.folder, "half the returns", lambda xyz_m, rng: rng.random(len(xyz_m)) < 0.5)
        real(
            model,
            arguments.folder,
            "every other 5 degrees",
            lambda xyz_m, _: np.degrees(np.arctan2(xyz_m[:, 0], xyz_m[:, 2])) % 10 < 5,
        )


if __name__ == "__main__":
    main()
