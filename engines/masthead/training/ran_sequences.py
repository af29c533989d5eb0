"""The tracker's measurements of each simulated target over time, for training the association networks."""

from dataclasses import dataclass, field, replace

import numpy as np

from masthead.engines.detector import Detector
from masthead.geometry import Floats
from masthead.messages import CameraImage
from masthead.perception import InlineRunner, PerceptionConfig, Pipeline
from masthead.perception.checks import SensorTiming
from masthead.perception.shapes import nearest_boxes
from masthead.perception.tracking.learned import Features, looks_features, shape_features
from masthead.perception.tracking.measuring import Objects, SensorNumbers, centers_of
from masthead.sim import Camera, Gnss, Imu, Lidar, Radar, Simulator
from masthead.sim.camera import SimulatedImage
from masthead.sim.traffic import roadstead
from masthead.sim.world import seconds

_DURATION_S = 20.0
_MATCH_M = 1.0
_LIDARS = ("64", "16", "128")


@dataclass
class Sequence:
    times_s: list[float] = field(default_factory=list)
    values: list[Floats] = field(default_factory=list)
    noise: list[float] = field(default_factory=list)

    def arrays(self) -> tuple[Floats, Floats, Floats]:
        return np.array(self.times_s), np.array(self.values), np.array(self.noise)


def simulate_sequences(seed: int, model: Detector, duration_s: float = _DURATION_S) -> dict[str, list[Sequence]]:
    """Simulates one world, and returns the sequences for each network, by its name.

    The "motion" sequences hold positions and their variances.
    """
    world = roadstead(seed, duration_s)
    lidar = Lidar.preset(_LIDARS[seed % len(_LIDARS)], columns=1024)
    simulator = Simulator(world, [lidar, Radar(rate_hz=10), Camera(rate_hz=2.5), Imu(), Gnss()], seed)
    pipeline = Pipeline(simulator.rig, PerceptionConfig(), model)
    timing = {name: SensorTiming.nominal(name, sensor) for name, sensor in simulator.rig.sensors.items()}
    found: dict[tuple[str, int], Sequence] = {}
    for frame in simulator.frames(duration_s):
        inputs = pipeline.step(
            replace(frame, images=tuple(map(_decoded, frame.images))), timing, InlineRunner()
        ).tracker_input
        assert inputs is not None
        truths = [body.truth_at(world.sea, seconds(frame.stamp_ns)).box for body in world.bodies[1:]]
        boxes = np.array([(*box.center_m, box.length_m, box.width_m, box.yaw_rad) for box in truths])
        tracked = sorted((fused for fused in inputs.objects if fused.tracked), key=lambda fused: fused.existence)
        objects = Objects(tracked, inputs.motion.time_s, SensorNumbers())
        bodies = nearest_boxes(centers_of(objects.boxes), np.full(len(tracked), _MATCH_M), boxes).tolist()
        best = np.array(list({body: index for index, body in enumerate(bodies) if body >= 0}.values()), np.int64)
        measured = objects.rows.take(best)
        places = Features(np.arange(len(best)), objects.boxes[best, :2], measured["xx_m2"] + measured["yy_m2"])
        by_name = {"motion": places, "shape": shape_features(objects, best), "looks": looks_features(objects, best)}
        for name, features in by_name.items():
            for k, values, noise in zip(*features, strict=True) if features else ():
                sequence = found.setdefault((name, bodies[best[k]]), Sequence())
                sequence.times_s.append(measured["time_s"][k])
                sequence.values.append(values)
                sequence.noise.append(noise)
    return {name: [s for (kind, _), s in found.items() if kind == name] for name in ("motion", "shape", "looks")}


def _decoded(image: CameraImage) -> CameraImage:
    assert isinstance(image, SimulatedImage)
    return replace(image, data=image.rgb())
