"""`masthead trial`."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from masthead.cli.names import fault_names, known_name
from masthead.cli.outputs import write_json
from masthead.cli.own_daemon import own_daemon
from masthead.cli.terminal import out, table_of_figures, with_progress
from masthead.client import Client
from masthead.engines.cores import usable_cores
from masthead.evaluation.trial import plan
from masthead.evaluation.trial.judge import Ending, sail
from masthead.evaluation.trial.picture import save_picture
from masthead.messages import InputError
from masthead.messages.lidar_models import model_name
from masthead.sim.missions import MISSIONS

_MAX_JOBS = 4
Row = dict[str, Any]

_address = ""  # In each worker process, that of its own daemon.


def run(
    count: int,
    missions: list[str],
    rigs: list[str],
    heights_m: list[float],
    speeds_mps: list[float],
    faults: list[str],
    seed: int | None,
    config: Path | None,
    model: str | None,
    folder: Path,
) -> bool:
    """Returns whether no run ended in a collision."""
    rigs = [_rig_name(rig) for rig in rigs] or list(plan.USUAL_RIGS)
    choices = [known_name("--mission", name, MISSIONS) for name in missions] or list(MISSIONS), rigs
    first_seed = plan.FIRST_UNSEEN_SEED if seed is None else seed
    endless = plan.plan_runs(
        *choices, heights_m or plan.USUAL_HEIGHTS_M, speeds_mps or plan.USUAL_SPEEDS_MPS, first_seed
    )
    runs = [replace(each, fault_names=fault_names(faults)) for each in itertools.islice(endless, count)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError("--out", f"cannot make the folder {folder}: {error.strerror}") from None

    has_camera = any(each.rig == plan.CAMERA_AND_RADAR for each in runs)
    results = _sail_all(runs, config, model or (None if has_camera else "none"), folder)
    rows = list(with_progress(results, "Sailing", total=count))
    write_json(folder / "runs.json", rows)

    out.print(f"{count} simulated missions from seed {first_seed}. Clearance is from the hull.\n", soft_wrap=True)
    _print_table("Rig", rows, lambda row: f"{row['rig']} at {row['height_m']:g} m")
    _print_table("Mission", rows, lambda row: str(row["mission"]))
    wrong, free = (sum(row[key] for row in rows) for key in ("false_clear_cells", "free_cells"))
    out.print(f"False-clear cells: {wrong} of {free} free")
    finding_count, sailed_s = sum(len(row["findings"]) for row in rows), sum(row["time_s"] for row in rows)
    out.print(f"Findings about sensors: {finding_count} in {sailed_s / 60:.0f} minutes")
    out.print(f"A picture of each run, and runs.json, are in {folder}", soft_wrap=True, markup=False)
    return all(row["ending"] != Ending.COLLISION for row in rows)


def _rig_name(typed: str) -> str:
    try:
        return plan.CAMERA_AND_RADAR if typed.lower() == plan.CAMERA_AND_RADAR else model_name(typed)
    except ValueError as error:
        raise InputError("--rig", f"{str(error).partition(';')[0]}, or {plan.CAMERA_AND_RADAR}") from None


def _sail_all(runs: list[plan.Run], config: Path | None, model: str | None, folder: Path) -> Iterator[Row]:
    """Each process has a daemon of its own, and the two take turns on one core."""
    jobs, context = min(len(usable_cores()), _MAX_JOBS, len(runs)), get_context("spawn")
    with ExitStack() as stack:
        addresses = context.SimpleQueue()
        for _ in range(jobs):
            addresses.put(stack.enter_context(own_daemon(model, config)).address)
        pool = ProcessPoolExecutor(jobs, context, _take_address, (addresses,))
        stack.callback(pool.shutdown, cancel_futures=True)
        yield from pool.map(partial(_sail, folder=folder), runs)


def _take_address(addresses: Any) -> None:
    global _address
    _address = addresses.get()


def _sail(run: plan.Run, folder: Path) -> Row:
    # The simulator's time stands still while it waits, so a scene's age on this machine's clock means nothing.
    with Client(_address, allow_replay=True, allow_expired=True) as client:
        voyage = sail(run, client)
    save_picture(voyage, folder / f"{run.title}.png")
    return {key: value for key, value in asdict(run).items() if key != "fault_names"} | {
        "faults": list(run.faults),
        "findings": voyage.findings,
        "ending": voyage.ending.value,
        "time_s": round(voyage.time_s, 1),
        "least_clearance_m": round(voyage.least_clearance_m, 2) if math.isfinite(voyage.least_clearance_m) else None,
        "free_cells": voyage.cells["free"],
        "false_clear_cells": voyage.cells["false_clear"],
    }


def _print_table(title: str, rows: list[Row], group_of: Callable[[Row], str]) -> None:
    headings = "Runs", "Completed", "Stuck", "Collisions", "Least\nclearance", "Median\ntime"
    table = table_of_figures(title, headings)
    for name in dict.fromkeys(map(group_of, rows)):
        table.add_row(name, *_summary([row for row in rows if group_of(row) == name]))
    table.add_row("All", *_summary(rows))
    out.print(table, "")


def _summary(rows: list[Row]) -> Iterable[str]:
    clearances_m = [row["least_clearance_m"] for row in rows if row["least_clearance_m"] is not None]
    times_s = [row["time_s"] for row in rows if row["ending"] == Ending.COMPLETED]
    return (
        str(len(rows)),
        *(str(sum(row["ending"] == ending for row in rows)) for ending in Ending),
        f"{min(clearances_m):.1f} m" if clearances_m else "-",
        f"{statistics.median(times_s):.0f} s" if times_s else "-",
    )
