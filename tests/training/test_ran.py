import numpy as np
import torch

from masthead.engines.ran_file import load_rans
from masthead.perception.tracking.recurrent import Memories
from masthead.training.ran import TrainableRan
from tests.support import masthead


def test_the_tracker_gives_what_pytorch_does():
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), TrainableRan().double()
    values, (steps_s, noise) = rng.normal(size=(5, 12, 3)), rng.uniform(0.05, 2, (2, 5, 12))
    steps_s[:, 0] = 1.0  # as the tracker takes it for a first value
    means, variances = (part.detach().numpy() for part in network(*map(torch.from_numpy, (values, steps_s, noise))))
    memories, times_s = Memories(network.frozen(1.0), 3, 5), steps_s.cumsum(axis=1)
    for index in range(11):
        memories.learn(np.arange(5), *(each[:, index].copy() for each in (values, noise, times_s)))
        np.testing.assert_allclose(memories.means, means[:, index])
        np.testing.assert_allclose(memories.variances(steps_s[:, index + 1]), variances[:, index])


def test_the_command_trains_all_three(tmp_path):
    result = masthead("train", "--preset", "ran", "--out", tmp_path, "--worlds", 1, "--steps", 20)
    assert result.returncode == 0, result.stderr
    assert load_rans(tmp_path / "ran.npz").looks.stranger_variance > 0
