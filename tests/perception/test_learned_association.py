import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import multivariate_t

from masthead.engines.ran import HIDDEN, HISTORY, TAIL, TINY
from masthead.engines.ran_file import BUNDLED_RANS, load_rans
from masthead.messages import Frame, InputError
from masthead.perception import PerceptionConfig
from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import Measurements, Observation, Shape, Viewpoint
from masthead.perception.ownship import Navigator
from masthead.perception.tracking import Tracker, TrackerInput
from masthead.perception.tracking.recurrent import Memories
from tests.support import LIDAR, rig_of


@pytest.mark.parametrize(("name", "size"), [("motion", 2), ("shape", 3), ("looks", 16)])
def test_a_network_is_a_gru_that_weighs_the_last_values(name, size):
    rng, ran = np.random.default_rng(size), getattr(load_rans(), name)
    values, (steps_s, noise) = rng.normal(size=(12, size)), rng.uniform(0.05, 2, (2, 12))
    steps_s[0], memories, row = 1.0, Memories(ran, size, 2), np.array([1])
    hidden, history, mean = np.zeros(HIDDEN), [values[0]] * HISTORY, values[0]
    for value, step_s, variance, time_s in zip(values, steps_s, noise, steps_s.cumsum(), strict=True):
        squares = np.mean(np.square([value - mean, value - history[0], value]), axis=1)
        features = np.log(np.array([*squares, step_s, variance]) + TINY) / 4
        given, kept = (np.split([*x, 1] @ w, 3) for x, w in ((features, ran.from_input), (hidden, ran.from_hidden)))
        update, candidate = expit(given[1] + kept[1]), np.tanh(given[2] + expit(given[0] + kept[0]) * kept[2])
        hidden, history = update * hidden + (1 - update) * candidate, [value, *history[:-1]]
        outputs = [*hidden, 1] @ ran.to_output
        mean = softmax(outputs[:HISTORY]) @ history
        memories.learn(row, value[None], np.array([variance]), np.array([time_s]))
        np.testing.assert_allclose(memories.means[1], mean)
    variance = (np.logaddexp(0, outputs[HISTORY:]) ** 2 + TINY) @ [1, 1 / 0.3**2, 0.3**2]
    own, stranger = (multivariate_t(mean, each, TAIL).logpdf(values[0]) for each in (variance, ran.stranger_variance))
    found = memories.surprise(np.arange(2), values[[0, 0]], np.full(2, time_s + 0.3))
    np.testing.assert_allclose(found.own - found.stranger, [np.nan, stranger - own])


def test_the_motion_network_smooths_noise_and_knows_how_well():
    rng, memories = np.random.default_rng(0), Memories(load_rans().motion, 2, 200)
    last_m = rng.normal(0, 0.2, (200, 2))
    for step in range(1, 30):
        place_m = np.array([0.3 * step, 0]) + rng.normal(0, 0.2, (200, 2))
        values, last_m = (place_m - last_m) / 0.1, place_m
        errors, claimed = values - memories.means, memories.variances(np.full(200, 0.1))
        memories.learn(np.arange(200), values, np.full(200, 8.0), np.full(200, step / 10))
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
