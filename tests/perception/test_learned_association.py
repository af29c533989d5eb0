import numpy as np
import pytest

from masthead.engines.ran import blank_memory
from masthead.engines.ran_file import BUNDLED_RANS, load_rans
from masthead.messages import Frame, InputError
from masthead.perception import PerceptionConfig
from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import Measurements, Observation, Shape, Viewpoint
from masthead.perception.ownship import Navigator
from masthead.perception.tracking import Tracker, TrackerInput
from tests.support import LIDAR, rig_of


def test_the_motion_network_smooths_noise_and_knows_how_well():
    rng, ran = np.random.default_rng(0), load_rans().motion
    memory, last_m = None, rng.normal(0, 0.2, (200, 2))
    for step in range(1, 30):
        place_m = np.array([0.3 * step, 0]) + rng.normal(0, 0.2, (200, 2))
        values, last_m = (place_m - last_m) / 0.1, place_m
        memory = memory or blank_memory(values)
        errors, claimed = values - memory.mean, memory.variance(np.full(200, 0.1))
        memory = ran.learn(memory, values, np.full(200, 0.1), np.full(200, 8.0))
    assert errors.std() < 1.25 * (values - (3, 0)).std()
    assert 0.4 < np.sqrt(claimed.mean()) / errors.std() < 1.6


@pytest.mark.parametrize(("association", "swapped"), [("kalman", True), ("appearance", False)])
def test_appearance_settles_what_position_cannot(association, swapped):
    """A tall thing and a low one change places while neither is seen."""
    tracker, navigator, fed = (
        Tracker(load_rans(), PerceptionConfig(association=association)),
        Navigator(rig_of(lidar=LIDAR)),
        [],
    )
    for time_s, tall_y_m in [(tick / 10, 0.4) for tick in range(12)] + [(3.0, -0.15)]:
        viewpoint, objects = Viewpoint("lidar", time_s, np.zeros(2), 2.0, 0.3, 0.01), []
        for y_m, top_m in ((tall_y_m, 5.0), (-tall_y_m, 0.4)):
            box, outline_m = np.array([30, y_m, 0.2, 0.2, 0]), np.array([[29.9, y_m - 0.1], [30.1, y_m + 0.1]])
            objects.append(
                FusedObject([Observation(viewpoint, Shape.OUTLINE, box, outline_m, 0.9, (0, top_m))], box, outline_m)
            )
        scan = Measurements(viewpoint, [], np.array([[90], [0], [0]], np.float32), np.zeros(1, bool), dense=True)
        given = TrackerInput(navigator.update(Frame(round(time_s * 1e9))), None, objects, [scan], [], {"lidar": 0.1})
        fed.append(tracker.step(given).track_ids[objects[0]])
    assert (fed[-1] != fed[0]) == swapped


def test_weights_that_are_not_ours_are_named(tmp_path):
    arrays = dict(np.load(BUNDLED_RANS))
    for name, changes, message in (("newer", {"format": 2}, "format 2"), ("odd", {"shape.to_output": [1]}, "shape")):
        np.savez(tmp_path / name, **arrays | changes)
        with pytest.raises(InputError, match=message):
            load_rans(tmp_path / f"{name}.npz")
