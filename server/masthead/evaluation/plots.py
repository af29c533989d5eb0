"""Plots an evaluation as one PNG."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from masthead.evaluation import scores
from masthead.evaluation.report import Report


def save_plots(report: Report, path: Path) -> None:
    figure = Figure((13, 8), dpi=100, layout="constrained")
    (by_range, by_condition), (curves, errors) = figure.subplots(2, 2)
    bands = scores.by_range(report.outcomes)
    _dots(by_range, "By range", bands)
    _dots(by_condition, "By condition", scores.by_condition(report.outcomes) or {"all": scores.score(report.outcomes)})

    curves.plot(*scores.curve(report.outcomes), drawstyle="steps-post")
    curves.set(title="Detections ranked by existence", xlabel="recall", ylabel="precision", xlim=(0, 1))
    errors.bar(list(bands), [band.position_rmse_m or 0.0 for band in bands.values()])
    errors.set(title="From the centre of what was seen to the true centre", ylabel="RMSE, m")
    figure.suptitle(f"{report.frame_count} {'simulated' if report.cells else 'real'} frames")
    figure.savefig(path, format="png")


def _dots(axes: Axes, title: str, groups: dict[str, scores.Score]) -> None:
    for name, marker in (("precision", "o"), ("recall", "s"), ("average_precision", "^")):
        values = np.array([getattr(score, name) for score in groups.values()], np.float64)
        axes.plot(values, list(groups), marker, label=name.replace("_", " "))
    axes.set_title(title)
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.legend()
