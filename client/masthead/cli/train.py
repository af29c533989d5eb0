"""`masthead train`."""

from datetime import date
from pathlib import Path
from typing import Any

import cv2
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from masthead.cli.terminal import err, out
from masthead.engines.bundle import Manifest, Preprocessing
from masthead.messages import InputError
from masthead.messages.errors import suggest
from masthead.server.runtime.process import keep_heap
from masthead.training.curves import History
from masthead.training.data import open_sources
from masthead.training.export import export
from masthead.training.network import PRESETS
from masthead.training.recipe import Recipe
from masthead.training.run import is_leader, train
from masthead.viewer.table import printable


def run(
    data: list[Path], folder: Path, preset: str, simulated: int, pretrained: bool, settings: dict[str, Any]
) -> None:
    if preset not in PRESETS:
        raise InputError("--preset", suggest(preset, [*PRESETS, "ran"]))
    cv2.setNumThreads(1)  # OpenCV's thread pool would compete with PyTorch's
    keep_heap(largest_mb=None)
    sources, recipe = open_sources(data, simulated), Recipe(preset, PRESETS[preset].size_px, **settings)
    folder.mkdir(parents=True, exist_ok=True)
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=err, disable=not is_leader(), speed_estimate_period=600) as progress:
        task = progress.add_task("Loading", total=recipe.steps)

        def report(history: History) -> None:
            step = max(history.losses)
            progress.update(task, completed=step, description=_figures(history.losses[step]))
            if step in history.scores or not err.is_terminal:
                err.print(
                    f"Step {step}: {_figures(history.losses[step] | history.scores.get(step, {}))}", soft_wrap=True
                )

        trained = train(sources, recipe, folder, pretrained=pretrained, report=report)
    if is_leader():
        manifest = Manifest(
            name=preset,
            version=f"{date.today()}.{max(trained.history.losses)}",
            licence=" AND ".join(sorted({s.licence for s in sources if s.licence})) or "as its training data allows",
            classes=trained.classes,
            preprocessing=Preprocessing(width_px=recipe.input_px[0], height_px=recipe.input_px[1]),
        )
        with err.status("Exporting"):
            bundle = export(trained.inference, manifest, folder / "bundle")
        out.print(f"The curves are in {folder / 'curves.png'}. Serve it with --model {bundle.folder}", soft_wrap=True)


def _figures(values: dict[str, float]) -> str:
    return printable(", ".join(f"{name} {value:.3f}" for name, value in values.items()))
