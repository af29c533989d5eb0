"""A training run and its folder: the checkpoint, the curves and the bundle."""

import itertools
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from masthead.engines.detector import run_network
from masthead.messages import InputError
from masthead.training.augment import Augmenter
from masthead.training.batches import Batches
from masthead.training.curves import History, draw_curves
from masthead.training.data.example import Source
from masthead.training.learner import Learner
from masthead.training.losses import TASKS
from masthead.training.recipe import Recipe
from masthead.training.served import Served
from masthead.training.validation import validate

_LOG_EVERY, _SAVE_EVERY, _VALIDATE_EVERY = 50, 250, 2000
_MAX_VALIDATED = 500  # frames, while training


@dataclass(frozen=True)
class Trained:
    served: Served
    classes: tuple[str, ...]
    history: History


def is_leader() -> bool:
    """Of torchrun's processes, only the first reports and writes."""
    return os.environ.get("RANK", "0") == "0"


def train(
    sources: list[Source], recipe: Recipe, folder: Path, *, pretrained: bool, report: Callable[[History], None]
) -> Trained:
    """Goes on from the folder's checkpoint, if it has one."""
    classes = tuple(dict.fromkeys(label for source in sources for label in source.classes))
    checkpoint, history = folder / "checkpoint.pt", History()
    run = {"preset": recipe.preset, "classes": classes}
    with _joined() as (device, rank):
        saved = _read_checkpoint(checkpoint, run, device) if checkpoint.exists() else None
        learner = Learner(recipe, len(classes), device, pretrained=pretrained and not saved)
        if saved:
            learner.load_state_dict(saved["learner"])
            history = History(**saved["history"])
        trained = Trained(Served(learner.averaged, recipe.input_px), classes, history)

        batches = Batches(Augmenter(sources, recipe.input_px, recipe.seed), recipe, classes, rank)
        steps = range(learner.steps_done, recipe.steps)
        recent = []
        for batch in DataLoader(batches, None, sampler=steps, num_workers=_loaders(device)):
            recent.append(learner.learn(batch))
            step, last = learner.steps_done, learner.steps_done == recipe.steps
            if step % _LOG_EVERY == 0 or last:
                means = torch.stack(recent).nanmean(0).tolist()
                history.losses[step], recent = dict(zip(TASKS, means, strict=True)), []
            if rank == 0 and (step % _VALIDATE_EVERY == 0 or last):
                history.scores[step] = _score(trained, sources)
            if rank == 0 and (step % _SAVE_EVERY == 0 or last):
                folder.mkdir(parents=True, exist_ok=True)
                unfinished = checkpoint.with_suffix(".part")
                torch.save({"run": run, "learner": learner.state_dict(), "history": asdict(history)}, unfinished)
                unfinished.replace(checkpoint)
                draw_curves(history, folder / "curves.png")
            if rank == 0 and not recent:
                report(history)
    return trained


def _read_checkpoint(path: Path, run: object, device: torch.device) -> dict[str, Any]:
    try:
        saved: dict[str, Any] = torch.load(path, device)
        if saved["run"] == run:
            return saved
    except (RuntimeError, EOFError, KeyError, TypeError, pickle.UnpicklingError):
        raise InputError(str(path), "it is damaged, or not from `masthead train`; choose another folder") from None
    raise InputError(str(path), f"it is of {saved['run']}, not {run}; choose another folder")


@contextmanager
def _joined() -> Iterator[tuple[torch.device, int]]:
    """This process's device and rank, among torchrun's processes or alone."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if not torch.distributed.is_torchelastic_launched():
        yield device, 0
        return
    torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device, torch.distributed.get_rank()
    finally:
        torch.distributed.destroy_process_group()


def _loaders(device: torch.device) -> int:
    """A GPU needs every spare core to keep it fed. On a CPU they would take from the training itself."""
    return min((os.cpu_count() or 1) // torch.cuda.device_count(), 12) if device.type == "cuda" else 0


def _score(trained: Trained, sources: list[Source]) -> dict[str, float]:
    entries = list(itertools.chain.from_iterable(source.validation for source in sources))
    examples = (entry.load() for entry in entries[:: len(entries) // _MAX_VALIDATED + 1])
    run, input_px = trained.served.run, trained.served.input_px
    return validate(lambda example: run_network(run, input_px, example.rgb, example.returns), examples, trained.classes)
