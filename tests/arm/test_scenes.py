"""An emulated ARM daemon and this computer's take the same frames. `make test-arm` runs this.

The scenes are not equal bit for bit, since the two processors fuse and order their arithmetic differently.
"""

import os

import numpy as np
import pytest

from masthead.client import Client
from masthead.engines.bundle import BUNDLED, Bundle
from masthead.geometry import Lens
from masthead.messages import Source, Status
from masthead.sim import Camera, Gnss, Imu, Lidar, Radar, Simulator, scenarios
from tests.support import MASTHEAD, firm, running_daemon

POSITION_TOLERANCE_M = 0.01
VELOCITY_TOLERANCE_MPS = 0.02
SCORE_TOLERANCE = 0.01
CHANGED_CELL_SHARE = 0.001  # of the known cells; rounding can move a return into the next cell
DURATION_S = 1.2  # enough to confirm tracks and clear water
TIMEOUT_S = 600  # the most that a stage can be given


@pytest.fixture(scope="module")
def voyage():
    """The images have the network's own size. On ARM, OpenCV's resizing can round a pixel the other way."""
    width_px, height_px = Bundle.open(BUNDLED).manifest.input_px
    camera = Camera(lens=Lens(width_px, height_px, 400, 400, width_px / 2, height_px / 2))
    simulator = Simulator(scenarios.harbour(), [Lidar(columns=1024), Radar(), camera, Imu(), Gnss()])
    return simulator.rig, list(simulator.frames(DURATION_S))


def scenes_of(program, options, rig, frames):
    settings = os.environ | {"MASTHEAD_STAGE_TIMEOUT_S": str(TIMEOUT_S)}
    with (
        running_daemon(*options, program=program, env=settings) as daemon,
        Client(daemon.address, timeout_s=TIMEOUT_S) as client,
        client.feed(rig, Source.SIMULATION) as feeder,
    ):
        return [feeder.send(frame).scene for frame in frames]


def assert_agree(arm_items, native_items, *same, **tolerances):
    """The fields named in `same` must be equal, and the others within their tolerances."""
    assert len(arm_items) == len(native_items)
    for arm, native in zip(arm_items, native_items, strict=True):
        for name in same:
            assert getattr(arm, name) == getattr(native, name), name
        for name, tolerance in tolerances.items():
            values = (np.array(getattr(item, name), float) for item in (arm, native))  # None becomes NaN.
            np.testing.assert_allclose(*values, rtol=0, atol=tolerance, err_msg=name)


def assert_grids_agree(arm, native):
    np.testing.assert_array_equal(arm.origin_m, native.origin_m)
    changed = (arm.free != native.free) | (arm.occupied != native.occupied)
    assert changed.sum() <= CHANGED_CELL_SHARE * (native.free | native.occupied).sum()


@pytest.mark.parametrize("has_model", [False, True], ids=["no model", "default model"])
def test_the_scenes_on_arm_are_those_on_this_computer(voyage, has_model):
    options = [] if has_model else ["--model", "none"]
    native_scenes = scenes_of(MASTHEAD, options, *voyage)
    last = native_scenes[-1]
    assert last.status is Status.OK and firm(last) and last.grid.free.any() and last.grid.occupied.any()
    assert any(each.image_box and each.label for scene in native_scenes for each in scene.detections) is has_model

    arm_scenes = scenes_of([os.environ["ARM_PYTHON"], *MASTHEAD[1:]], options, *voyage)
    assert_agree(arm_scenes, native_scenes, "stamp_ns", "status", "failures")
    for arm, native in zip(arm_scenes, native_scenes, strict=True):
        assert_agree(arm.sensors, native.sensors, "name", "state")
        assert_agree(
            arm.detections,
            native.detections,
            "sensors",
            "label",
            position_m=POSITION_TOLERANCE_M,
            score=SCORE_TOLERANCE,
        )
        assert_agree(
            arm.tracks,
            native.tracks,
            "id",
            "state",
            position_m=POSITION_TOLERANCE_M,
            velocity_mps=VELOCITY_TOLERANCE_MPS,
        )
        assert_grids_agree(arm.grid, native.grid)
