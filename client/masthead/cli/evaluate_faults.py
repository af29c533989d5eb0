"""`masthead evaluate --fault`."""

import statistics
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from masthead.cli.names import fault_names
from masthead.cli.outputs import check_outputs, write_json
from masthead.cli.terminal import out, table_of_figures, with_progress
from masthead.engines.cores import usable_cores
from masthead.evaluation.faults import DURATION_S, FIRST_UNSEEN_SEED, FaultyRun, run_with_faults

_MAX_JOBS = 4
_IN_TIME_S = 2.0


def run(faults: list[str], count: int, seed: int | None, out_path: Path | None) -> None:
    check_outputs({"--out": out_path})
    names, first_seed = fault_names(faults), FIRST_UNSEEN_SEED if seed is None else seed
    with ProcessPoolExecutor(min(len(usable_cores()), _MAX_JOBS, count), get_context("spawn")) as pool:
        results = pool.map(partial(run_with_faults, names=names), range(first_seed, first_seed + count))
        runs = list(with_progress(results, "Sailing", total=count))
    if out_path:
        write_json(out_path, [asdict(each) for each in runs])

    out.print(f"{count} simulated runs of {DURATION_S:g} s from seed {first_seed}, with one or two faults each.\n")
    headings = "Runs", "With a\nfalse clear", "False-clear\ncells", "Named\nin 2 s", "Median\ntime", "Free"
    table = table_of_figures("Fault", headings)
    for name in names:
        if affected := [each for each in runs if name in each.faults]:
            table.add_row(name, *_summary(affected))
    table.add_row("All", *_summary(runs))
    out.print(table, "")
    out.print(f"Free cells in all: {sum(each.free_cells for each in runs)}")
    out.print(f"Runs with a finding before any fault: {sum(bool(each.early_findings) for each in runs)}")


def _summary(runs: list[FaultyRun]) -> list[str]:
    times_s = [each.named_after_s for each in runs if each.named_after_s is not None]
    return [
        str(len(runs)),
        str(sum(each.false_clear_cells > 0 for each in runs)),
        str(sum(each.false_clear_cells for each in runs)),
        f"{sum(time_s <= _IN_TIME_S for time_s in times_s) / len(runs):.0%}",
        f"{statistics.median(times_s):.1f} s" if times_s else "-",
        f"{statistics.fmean(each.free_share for each in runs):.0%}",
    ]
