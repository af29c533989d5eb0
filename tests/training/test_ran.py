import numpy as np
import torch

from masthead.engines.ran import blank_memory
from masthead.engines.ran_file import load_rans
from masthead.training.ran import TrainableRan
from tests.support import masthead


def test_numpy_gives_what_pytorch_does():
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), TrainableRan().double()
    values, (steps_s, noise) = rng.normal(size=(5, 12, 3)), rng.uniform(0.05, 2, (2, 5, 12))
    means, variances = (part.detach().numpy() for part in network(*map(torch.from_numpy, (values, steps_s, noise))))
    ran, memory = network.frozen(1.0), blank_memory(values[:, 0])
    for index in range(11):
        memory = ran.learn(memory, values[:, index], steps_s[:, index], noise[:, index])
        np.testing.assert_allclose(memory.mean, means[:, index])
        np.testing.assert_allclose(memory.variance(steps_s[:, index + 1]), variances[:, index])


def test_the_command_trains_all_three(tmp_path):
    result = masthead("train", "--preset", "ran", "--out", tmp_path, "--worlds", 1, "--steps", 20)
    assert result.returncode == 0, result.stderr
    assert load_rans(tmp_path / "ran.npz").looks.stranger_variance > 0
