"""`masthead`, with stages that fail on demand: a file in the folder FAULTS names the stage and holds the fault."""

import os
import time
from pathlib import Path

from masthead.cli import main
from masthead.perception.grid import GridMapper
from masthead.perception.lidar import LidarStage
from masthead.perception.ownship import Navigator
from masthead.perception.tracking import Tracker
from masthead.server import admission


def rig_to_fail(stage, owner, name):
    work, order = getattr(owner, name), Path(os.environ["FAULTS"], stage)

    def failing(*arguments, **options):
        if order.exists():
            fault = order.read_text()
            if fault == "throw":
                raise ZeroDivisionError("as ordered")
            order.with_suffix(".reached").touch()
            while order.exists():
                time.sleep(0.02)
        return work(*arguments, **options)

    setattr(owner, name, failing)


rig_to_fail("lidar", LidarStage, "finish")
rig_to_fail("tracking", Tracker, "step")
rig_to_fail("grid", GridMapper, "finish")
rig_to_fail("own_ship", Navigator, "update")
rig_to_fail("images", admission, "decode_image")
main()
