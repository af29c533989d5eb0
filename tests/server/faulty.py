"""`masthead`, with parts that fail on demand. A file in the folder FAULTS names the part and holds the fault.

| Fault      | The part                                       |
| throw      | raises an error                                |
| throw once | raises an error, and deletes the file          |
| hang       | waits until the file is deleted                |
| slow       | takes 0.65 s longer                            |
| hang once  | waits for ever, and deletes the file           |
| freeze     | holds the GIL for ever, as a C extension might |
"""

import ctypes
import os
import threading
import time
from pathlib import Path

from masthead.cli import main
from masthead.engines.onnx_runtime import OnnxRunner
from masthead.perception import pipeline, sensing
from masthead.perception.lidar import LidarStage
from masthead.perception.ownship import Navigator
from masthead.perception.tracking import Tracker
from masthead.perception.world import GridMaker, WorldMap
from masthead.server import processor


def rig_to_fail(part, owner, name, applies=lambda *_: True):
    work, order = getattr(owner, name), Path(os.environ["FAULTS"], part)

    def failing(*arguments, **options):
        if order.exists() and applies(*arguments):
            fault = order.read_text()
            if fault.endswith("once"):
                order.unlink()
            if fault.startswith("throw"):
                raise ValueError("as ordered")
            if fault == "slow":
                time.sleep(0.65)
                return work(*arguments, **options)
            order.with_suffix(".reached").touch()
            if fault == "freeze":
                ctypes.PyDLL(None).pause()
            if fault == "hang once":
                threading.Event().wait()
            while order.exists():
                time.sleep(0.02)
        return work(*arguments, **options)

    setattr(owner, name, failing)


rig_to_fail("lidar", LidarStage, "measure", lambda _, scan, *more: scan.sensor == "lidar")
rig_to_fail("tracking", Tracker, "step")
rig_to_fail("map", WorldMap, "update")
rig_to_fail("grid", GridMaker, "make")
rig_to_fail("own_ship", Navigator, "update")
rig_to_fail("fusion", pipeline, "fuse")
rig_to_fail("images", sensing, "decode_image", lambda image: image.sensor == "bow")
rig_to_fail("contours", pipeline, "image_contours")
rig_to_fail("network", OnnxRunner, "run")
rig_to_fail("encode", processor, "encode_scene")
main()
