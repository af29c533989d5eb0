"""A run's losses and scores, step by step."""

from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure


@dataclass(frozen=True)
class History:
    losses: dict[int, dict[str, float]] = field(default_factory=dict)
    scores: dict[int, dict[str, float]] = field(default_factory=dict)


def draw_curves(history: History, path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for axes, title, steps in ((left, "Training loss", history.losses), (right, "Validation", history.scores)):
        names = [name for name in next(iter(steps.values()), {}) if not name.startswith("AP50 ")]
        for name in names:
            axes.plot([*steps], [values.get(name) for values in steps.values()], ".-", markersize=3, label=name)
        axes.set(title=title, xlabel="Step")
        axes.grid(alpha=0.3)
        if names:
            axes.legend()
    left.set_yscale("log")
    figure.savefig(path)
