"""Draws one run: the truth, the boat's path, and the last grid."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from masthead.evaluation.outlines import solid_outlines_m
from masthead.evaluation.trial.judge import Voyage
from masthead.messages import CellReason
from masthead.sim.missions import AIR_DRAUGHT_M
from masthead.viewer.colours import BACKGROUND, FOREGROUND, FREE, LIKELY_WATER, OCCUPIED, UNKNOWN, legend_patches

_PATH = "#5ee6c0"
_NOT_FREE = {
    CellReason.OUT_OF_VIEW: BACKGROUND,
    CellReason.HIDDEN: UNKNOWN,
    CellReason.BETWEEN_BEAMS: "#59626b",
    CellReason.BLIND_RING: "#3f7a4f",
    CellReason.REACHABLE: "#8a3b3b",
    CellReason.UNCONFIRMED: LIKELY_WATER,
    CellReason.TRACK: "#b0559a",
    CellReason.CLUTTER: "#ffffff",
}
_MARGIN_M = 18.0


def save_picture(voyage: Voyage, path: Path) -> None:
    figure = new_figure((7, 7.6), legend_columns=6)
    axes = figure.subplots()
    draw_voyage(axes, voyage, f"{voyage.run.title}: {voyage.ending.value} after {voyage.time_s:.0f} s")
    axes.set_xlabel("east, m", color=FOREGROUND)
    axes.set_ylabel("north, m", color=FOREGROUND)
    figure.savefig(path, format="png")


def new_figure(size_inches: tuple[float, float], legend_columns: int) -> Figure:
    figure = Figure(size_inches, dpi=100, facecolor=BACKGROUND, layout="constrained")
    keys = {"path": _PATH, "free": FREE, "occupied": OCCUPIED}
    keys |= {reason.name.lower().replace("_", " "): colour for reason, colour in _NOT_FREE.items()}
    handles = legend_patches(keys)
    figure.legend(
        handles=handles,
        loc="outside lower center",
        ncols=legend_columns,
        fontsize=8,
        frameon=False,
        labelcolor=FOREGROUND,
    )
    return figure


def draw_voyage(axes: Axes, voyage: Voyage, title: str) -> None:
    grid, mission = voyage.last_scene.grid, voyage.mission
    if grid.reasons is not None:
        palette = np.array([to_rgb(_NOT_FREE.get(reason, FREE)) for reason in (CellReason.SEEN, *CellReason)])
        colours = palette[grid.reasons]
        colours[grid.occupied & (grid.reasons != CellReason.TRACK)] = to_rgb(OCCUPIED)
        (west_m, south_m), size_m = grid.origin_m, len(grid.cells) * grid.resolution_m
        axes.imshow(colours, origin="lower", extent=(west_m, west_m + size_m, south_m, south_m + size_m))

    outlines_m = solid_outlines_m(mission.bodies, voyage.time_s, AIR_DRAUGHT_M)
    axes.add_collection(PolyCollection(outlines_m, facecolors="none", edgecolors=FOREGROUND, linewidths=0.6))
    wakes_m = [body.course.at(np.array([0.0, voyage.time_s]))[0] for body in mission.bodies if body.course.speed_mps]
    axes.add_collection(LineCollection(wakes_m, colors=FOREGROUND, linewidths=0.6, linestyles="dashed"))
    route_m, path_m = np.array([(0, 0), *mission.waypoints_m]), np.array(voyage.path)[:, 1:]
    axes.plot(*route_m.T, ":x", color=FOREGROUND, linewidth=0.8)
    axes.plot(*path_m.T, "-o", color=_PATH, markevery=[-1])

    places_m = np.vstack([route_m, path_m])
    middle_m, half_m = (places_m.min(axis=0) + places_m.max(axis=0)) / 2, np.ptp(places_m, axis=0).max() / 2 + _MARGIN_M
    axes.set(xlim=middle_m[0] + [-half_m, half_m], ylim=middle_m[1] + [-half_m, half_m], aspect=1, facecolor=BACKGROUND)
    axes.tick_params(colors=FOREGROUND, labelsize=8)
    axes.set_title(title, color=FOREGROUND, size=10)
