"""Answers for the network from the simulator's truth, so that geometry is tested apart from learning."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from masthead.engines.outputs import NetworkOutput
from masthead.sim import Simulator
from masthead.sim.camera import WATER
from tests.perception.offline import Perception


class Oracle:
    """Its depth is wrong by `depth_error`, and it says that it may be."""

    def __init__(self, world, camera, depth_error=1.0, blind_to=(), masks=True, existence=0.8):
        self.classes = tuple(dict.fromkeys(body.shape.kind for body in world.bodies)) or ("none",)
        self.world, self.camera, self.depth_error, self.blind_to, self.masks = (
            world,
            camera,
            depth_error,
            blind_to,
            masks,
        )
        self.image = self.returns = None
        self.existence = existence

    def detect(self, rgb, returns):
        self.returns, sources, lens = returns, self.image.sources, self.camera.lens
        kinds = [body.shape.kind for body in self.world.bodies]
        unseen = np.isin(sources, [index for index, kind in enumerate(kinds) if kind in self.blind_to])
        wet = (sources == WATER) | unseen | ((sources >= 0) & (not self.masks))
        boxed = [
            i for i, kind in enumerate(kinds) if kind not in ("quay", "bank", *self.blind_to) and (sources == i).any()
        ]
        rects = np.array([cv2.boundingRect((sources == i).view(np.uint8)) for i in boxed], float).reshape(-1, 4)
        rects[:, 2:] += rects[:, :2]
        # A level pinhole sees water z metres ahead f h / z pixels under the horizon.
        y, x = np.mgrid[: lens.height_px, : lens.width_px]
        ahead_m = np.minimum(self.image.range_m, 1e3) / np.hypot(
            1, np.hypot(x - lens.cx_px, y - lens.cy_px) / lens.fy_px
        )
        drop = lens.fy_px * self.camera.position_m[2] / (ahead_m * self.depth_error) / lens.height_px
        shrunk = partial(cv2.resize, dsize=(192, 112), interpolation=cv2.INTER_AREA)
        return NetworkOutput(
            rects / ((lens.width_px, lens.height_px) * 2),
            np.full(len(boxed), self.existence),
            np.eye(len(self.classes))[[self.classes.index(kinds[i]) for i in boxed]],
            np.eye(16)[np.array(boxed, int) % 16],
            shrunk(wet.astype(np.float32)),
            np.log(shrunk(drop.astype(np.float32))),
            np.full((112, 192), 0.4, np.float32),
        )


def watch(world, sensors, seconds=0.5, rig_changes=None, change_frame=None, air_draught_m=None, **faults):
    """The scenes that hold an image, and the oracle that saw them. `rig_changes` are by sensor."""
    simulator = Simulator(world, sensors, air_draught_m=air_draught_m)
    described = {n: s.model_copy(update=(rig_changes or {}).get(n, {})) for n, s in simulator.rig.sensors.items()}
    rig = simulator.rig.model_copy(update={"sensors": described})
    oracle = Oracle(world, next(sensor for sensor in sensors if sensor.name == "camera"), **faults)
    perception, scenes = Perception(rig, oracle), []
    for frame in simulator.frames(seconds):
        frame = replace(frame, images=frame.images[-1:])
        oracle.image = frame.images[0] if frame.images else oracle.image
        scene = perception.step(change_frame(frame) if change_frame else frame)
        scenes += [scene] if frame.images else []
    return scenes, oracle
