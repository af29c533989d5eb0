"""A training run and its folder: the checkpoint, the curves and the bundle."""

import itertools
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from masthead.engines.bundle import Bundle
from masthead.engines.cores import usable_cores
from masthead.engines.detector import run_network
from masthead.messages import InputError
from masthead.training.augment import Augmenter
from masthead.training.batches import Batches
from masthead.training.curves import History, draw_curves
from masthead.training.data.example import Source
from masthead.training.inference import InferenceNetwork
from masthead.training.losses import TASKS
from masthead.training.recipe import Recipe
from masthead.training.trainer import Trainer
from masthead.training.validation import validate
from masthead.training.warm_start import load_bundle

_LOG_EVERY, _SAVE_EVERY, _VALIDATE_EVERY = 50, 250, 2000
_MAX_VALIDATED = 500  # frames, while training


@dataclass(frozen=True)
class Trained:
    inference: InferenceNetwork
    classes: tuple[str, ...]
    history: History


def is_leader() -> bool:
    """Whether this is torchrun's first process, the only one that reports and writes files."""
    return os.environ.get("RANK", "0") == "0"


def train(
    sources: list[Source],
    recipe: Recipe,
    folder: Path,
    *,
    pretrained: bool,
    report: Callable[[History], None],
    start: Bundle | None = None,
) -> Trained:
    """Train a network, resuming from the folder's checkpoint if it has one, and otherwise from `start`."""
    known = start.manifest.classes if start else ()
    classes = tuple(dict.fromkeys(itertools.chain(known, *(source.classes for source in sources))))
    checkpoint, history = folder / "checkpoint.pt", History()
    run = {"preset": recipe.preset, "classes": classes} | ({"teacher": True} if recipe.teacher else {})
    if start:  # Resuming without it would lose its licence.
        run["start"] = f"{start.manifest.name} {start.manifest.version}"
    with _process_group() as (device, rank):
        saved = _read_checkpoint(checkpoint, run, device) if checkpoint.exists() else None
        augmenter = Augmenter(sources, recipe.input_px, recipe.seed, fine_tuning=start is not None)
        batches = Batches(augmenter, recipe, classes, rank)
        load = None
        if start and not saved:
            load = partial(load_bundle, bundle=start, pixels=batches[0].pixels)
        trainer = Trainer(recipe, len(classes), device, pretrained=pretrained and not saved, start=load)
        if saved:
            trainer.load_state_dict(saved["learner"])
            history = History(**saved["history"])
        trained = Trained(InferenceNetwork(trainer.averaged, recipe.input_px), classes, history)
        if load and rank == 0:
            history.scores[0] = _score(trained, sources)

        steps = range(trainer.steps_done, recipe.steps)
        recent = []
        on_gpu = device.type == "cuda"
        for batch in DataLoader(batches, None, sampler=steps, num_workers=_worker_count(device), pin_memory=on_gpu):
            recent.append(trainer.step(batch))
            step, last = trainer.steps_done, trainer.steps_done == recipe.steps
            if step % _LOG_EVERY == 0 or last:
                means = torch.stack(recent).nanmean(0).tolist()
                history.losses[step], recent = dict(zip(TASKS, means, strict=True)), []
            if rank == 0 and (step % _VALIDATE_EVERY == 0 or last):
                history.scores[step] = _score(trained, sources)
            if rank == 0 and (step % _SAVE_EVERY == 0 or last):
                folder.mkdir(parents=True, exist_ok=True)
                unfinished = checkpoint.with_suffix(".part")
                torch.save({"run": run, "learner": trainer.state_dict(), "history": asdict(history)}, unfinished)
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
def _process_group() -> Iterator[tuple[torch.device, int]]:
    """Join torchrun's process group, if there is one, and yield this process's device and rank."""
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


def _worker_count(device: torch.device) -> int:
    """Return the number of data loader workers. A GPU needs every spare core; on a CPU they would slow the training."""
    return min(len(usable_cores()) // torch.cuda.device_count(), 12) if device.type == "cuda" else 0


def _score(trained: Trained, sources: list[Source]) -> dict[str, float]:
    entries = list(itertools.chain.from_iterable(source.validation for source in sources))
    examples = (entry.load() for entry in entries[:: len(entries) // _MAX_VALIDATED + 1])
    run, input_px = trained.inference.run, trained.inference.input_px
    return validate(lambda example: run_network(run, input_px, example.rgb, example.returns), examples, trained.classes)
