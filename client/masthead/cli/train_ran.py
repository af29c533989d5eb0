"""`masthead train --preset ran`."""

from collections import defaultdict
from contextlib import closing
from pathlib import Path

import torch
from rich.progress import Progress

from masthead.cli.terminal import err, out
from masthead.engines.bundle import BUNDLED, Bundle
from masthead.engines.model import Model
from masthead.engines.ran import Rans
from masthead.engines.ran_file import save_rans
from masthead.training.ran import train_ran
from masthead.training.ran_sequences import Sequence, simulate_sequences

_FIRST_SEED = 100


def run(folder: Path, bundle: Path | None, worlds: int, steps: int, seed: int) -> None:
    torch.set_num_threads(1)  # the networks are too small to gain from more threads
    folder.mkdir(parents=True, exist_ok=True)
    sequences: dict[str, list[Sequence]] = defaultdict(list)
    with closing(Model(Bundle.open(bundle or BUNDLED))) as model, Progress(console=err, transient=True) as progress:
        for world in progress.track(range(_FIRST_SEED, _FIRST_SEED + worlds), description="Simulating"):
            for name, found in simulate_sequences(world, model).items():
                sequences[name] += found
        rans, task = {}, progress.add_task("Training", total=steps * len(sequences))
        for name, found in sequences.items():
            losses: list[float] = []

            def report(loss: float, losses: list[float] = losses) -> None:
                losses.append(loss)
                progress.advance(task)

            rans[name] = train_ran(found, steps, seed, motion=name == "motion", report=report)
            out.print(f"{name}: {len(found)} targets; the loss fell from {losses[0]:.2f} to {losses[-1]:.2f}")
    save_rans(Rans(**rans), folder / "ran.npz")
    out.print(f"Use them with `association_weights: {folder / 'ran.npz'}` in the daemon's config.", soft_wrap=True)
