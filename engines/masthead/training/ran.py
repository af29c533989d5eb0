"""Trains the association networks (RANs), each by maximizing the likelihood of a target's next value."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from masthead.engines.ran import FEATURES, HIDDEN, HISTORY, MIN_STEP_S, TAIL, TINY, Ran
from masthead.geometry import Floats
from masthead.training.ran_sequences import Sequence

_LENGTH, _BATCH = 16, 128
_LEARNING_RATE = 0.01


class TrainableRan(nn.Module):
    """perception/tracking/recurrent.py in PyTorch, over whole sequences."""

    def __init__(self) -> None:
        super().__init__()
        self.cell, self.output = nn.GRUCell(FEATURES, HIDDEN), nn.Linear(HIDDEN, HISTORY + 3)

    def forward(self, values: Tensor, steps_s: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the mean and variance of each of `values` (n, length, size) except the first."""
        hidden, mean = values.new_zeros(len(values), HIDDEN), values[:, 0]
        history, means, variances = values[:, :1].expand(-1, HISTORY, -1), [], []
        for index in range(values.shape[1] - 1):
            value = values[:, index]
            squares = [(change**2).mean(1) for change in (value - mean.detach(), value - history[:, 0], value)]
            hidden = self.cell(
                (torch.stack([*squares, steps_s[:, index], noise[:, index]], 1) + TINY).log() / 4, hidden
            )
            history = torch.cat([value[:, None], history[:, :-1]], 1)
            outputs = self.output(hidden)
            mean = (outputs[:, :HISTORY].softmax(1)[..., None] * history).sum(1)
            constant, falling, growing = (nn.functional.softplus(outputs[:, HISTORY:]) ** 2 + TINY).T
            means.append(mean)
            variances.append(constant + falling / steps_s[:, index + 1] ** 2 + growing * steps_s[:, index + 1] ** 2)
        return torch.stack(means, 1), torch.stack(variances, 1)

    def frozen(self, stranger_variance: float) -> Ran:
        cell = self.cell
        layers = (cell.weight_ih, cell.bias_ih), (cell.weight_hh, cell.bias_hh), (self.output.weight, self.output.bias)
        from_input, from_hidden, to_output = (torch.cat([w.T, b[None]]).detach().double().numpy() for w, b in layers)
        return Ran(from_input, from_hidden, to_output, np.array(stranger_variance))


def train_ran(
    sequences: list[Sequence], steps: int, seed: int, *, motion: bool, report: Callable[[float], None]
) -> Ran:
    rng, usable = np.random.default_rng(seed), [s.arrays() for s in sequences if len(s.values) > _LENGTH]
    torch.manual_seed(seed)
    network = TrainableRan()
    optimizer = torch.optim.Adam(network.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        drawn = [_draw(usable[index], rng, motion) for index in rng.integers(len(usable), size=_BATCH)]
        values, steps_s, noise = (
            torch.tensor(np.array(part), dtype=torch.float32) for part in zip(*drawn, strict=True)
        )
        means, variances = network(values, steps_s, noise)
        size, squares = values.shape[2], ((values[:, 1:] - means) ** 2).sum(2)
        loss = ((TAIL + size) * (squares / (TAIL * variances)).log1p() + size * variances.log()).mean() / 2
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        report(loss.item())
    return network.frozen(2 * float(np.vstack([values for _, values, _ in usable]).var(axis=0).mean()))


def _draw(
    sequence: tuple[Floats, Floats, Floats], rng: np.random.Generator, motion: bool
) -> tuple[Floats, Floats, Floats]:
    """Sample part of a sequence, skipping measurements as a slower sensor or a flickering target would."""
    times_s, values, noise = sequence
    span = min(round((_LENGTH + 1) * rng.choice([1, 1.5, 4, 12])), len(times_s))
    picked = rng.integers(len(times_s) - span + 1) + np.sort(rng.choice(span, _LENGTH + 1, replace=False))
    values, noise, steps_s = values[picked], noise[picked], np.maximum(np.diff(times_s[picked]), MIN_STEP_S)
    if motion:
        if rng.random() < 0.25:  # add noise like that of a marine radar's plots
            sigma_m = rng.uniform(0.5, 7)
            values, noise = values + rng.normal(0, sigma_m, values.shape), noise + 2 * sigma_m**2
        values, noise = np.diff(values, axis=0) / steps_s[:, None], noise[1:] / steps_s**2
    steps_s[0] = 1.0  # the step that the tracker uses for a first value
    return values[-_LENGTH:], steps_s, noise[-_LENGTH:]
