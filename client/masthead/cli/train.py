"""`masthead train`."""

from datetime import date
from pathlib import Path
from typing import Any

import cv2
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from masthead.cli.terminal import err, out
from masthead.client.text import printable
from masthead.engines.bundle import Bundle, Manifest, Preprocessing
from masthead.engines.licences import joined_licences
from masthead.messages import InputError
from masthead.messages.errors import suggest
from masthead.server.runtime.process import keep_heap
from masthead.training.curves import History
from masthead.training.data import open_sources
from masthead.training.data.example import Source
from masthead.training.export import export
from masthead.training.network import PRESETS
from masthead.training.recipe import Recipe
from masthead.training.run import is_leader, train

_UNSTATED = "as its training data allows"


def run(
    data: list[Path],
    folder: Path,
    preset: str,
    model: Path | None,
    simulated: int,
    generated: int,
    pretrained: bool,
    settings: dict[str, Any],
) -> None:
    if preset not in PRESETS:
        raise InputError("--preset", suggest(preset, [*PRESETS, "ran"]))
    start = Bundle.open(model) if model else None
    cv2.setNumThreads(1)  # OpenCV's thread pool would compete with PyTorch's
    keep_heap(largest_mb=None)
    sources, recipe = open_sources(data, simulated, generated), Recipe(preset, PRESETS[preset].size_px, **settings)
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

        trained = train(sources, recipe, folder, pretrained=pretrained, report=report, start=start)
    if is_leader():
        if before := trained.history.scores.get(0):
            after = trained.history.scores[max(trained.history.scores)]
            out.print(f"Before: {_figures(before)}\nAfter: {_figures(after)}", soft_wrap=True)
        manifest = Manifest(
            name=preset,
            version=f"{date.today()}.{max(trained.history.losses)}",
            licence=_licence(sources, start),
            classes=trained.classes,
            preprocessing=Preprocessing(width_px=recipe.input_px[0], height_px=recipe.input_px[1]),
        )
        with err.status("Exporting"):
            bundle = export(trained.inference, manifest, folder / "bundle")
        out.print(f"The curves are in {folder / 'curves.png'}. Serve it with --model {bundle.folder}", soft_wrap=True)


def _licence(sources: list[Source], start: Bundle | None) -> str:
    """Join the terms of everything that the weights have learned from."""
    licences = [source.licence or _UNSTATED for source in sources if source.kind == "real"]
    licences += [start.manifest.licence] if start else []
    return joined_licences(licences) or _UNSTATED


def _figures(values: dict[str, float]) -> str:
    return printable(", ".join(f"{name} {value:.3f}" for name, value in values.items()))
