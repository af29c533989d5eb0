"""The training hyperparameters, and the schedules of image size and learning rate."""

import math
from dataclasses import dataclass

_CROP_PX = 384, 224
_WARMUP_STEPS = 300
_WHOLE_FRAMES_FROM = 0.85
_DECAY_FROM = 0.4
_FINAL_RATE = 0.02


@dataclass(frozen=True)
class Recipe:
    preset: str
    input_px: tuple[int, int]
    steps: int
    batch: int
    """Crops per step, in each process."""
    learning_rate: float
    seed: int = 0
    compiled: bool = False
    teacher: bool = False
    """Whether the backbone also learns to predict DINOv2's features."""
    frozen_norms: bool = False
    """Whether batch norms keep their statistics. A short run with small batches cannot estimate them again."""

    def views_at(self, step: int) -> tuple[tuple[int, int], int]:
        """Return the size and number of views at a step.

        Crops give more objects for the same compute. Training ends on whole frames, which the network sees in service.
        """
        if step >= _WHOLE_FRAMES_FROM * self.steps:
            return self.input_px, max(round(self.batch * 0.375), 2)
        return (min(_CROP_PX[0], self.input_px[0]), min(_CROP_PX[1], self.input_px[1])), self.batch

    def rate_at(self, step: int) -> float:
        warm = min((step + 1) / min(_WARMUP_STEPS, self.steps / 10), 1.0)
        decayed = max(step / self.steps - _DECAY_FROM, 0) / (1 - _DECAY_FROM)
        return self.learning_rate * warm * (_FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * decayed)) / 2)
