"""`masthead evaluate`."""

import math
from pathlib import Path

from masthead.cli.outputs import check_outputs, write_json
from masthead.cli.terminal import out, table_of_figures, with_progress
from masthead.evaluation.labelled import labelled_cases
from masthead.evaluation.matching import MAX_WATER_M2
from masthead.evaluation.plots import save_plots
from masthead.evaluation.report import Report
from masthead.evaluation.sequences import DURATION_S, score_sequence
from masthead.evaluation.simulated import FIRST_UNSEEN_SEED, simulated_case

_FRAMES_PER_SEQUENCE = 10


def run(source: Path | None, frame_count: int, seed: int | None, plots: Path | None, out_path: Path | None) -> None:
    check_outputs({"--plots": plots, "--out": out_path})
    first_seed = FIRST_UNSEEN_SEED if seed is None else seed
    cases = labelled_cases(source) if source else map(simulated_case, range(first_seed, first_seed + frame_count))
    report = Report()
    for case in with_progress(cases, "Scoring", total=None if source else frame_count):
        report.add(case)
    sequence_seeds = range(first_seed, first_seed + math.ceil(frame_count / _FRAMES_PER_SEQUENCE) * (source is None))
    for each in with_progress(sequence_seeds, "Sailing"):
        report.cells.update(score_sequence(each))

    origin = "real frames, with the road cut away" if source else f"simulated frames from seed {first_seed}"
    out.print(f"{report.frame_count} {origin}. Objects count from 5 returns, out to 100 m.\n", soft_wrap=True)
    scores = report.detection_scores()
    rows = {
        name: [s.objects, s.precision, s.recall, s.f1, s.average_precision, s.whole_share, s.position_rmse_m]
        for name, s in scores.items()
    }
    _print_table(["Objects", "Precision", "Recall", "F1", "AP", "Whole", "RMSE m"], rows)
    out.print(f"False detections of under 5 returns, not counted above: {scores['all'].small_false_detections}")
    if cells := report.cells:
        everything, over_count = scores["all"], sum(area_m2 > MAX_WATER_M2 for area_m2 in report.water_m2)
        out.print(
            f"Small things that are detections of their own: {everything.small_apart_share or 0:.1%} "
            f"of {everything.small_objects}"
        )
        out.print(f"Outlines that cover over {MAX_WATER_M2:g} m² of open water: {over_count} of {len(report.water_m2)}")
        out.print(f"\nThe grid, over {cells['sequences']} sequences of up to {DURATION_S:g} s")
        out.print(
            f"Open water ahead that is free at their ends: {cells['free_ahead'] / max(cells['water_ahead'], 1):.0%}"
        )
        out.print(f"False-clear cells: {cells['false_clear']} of {cells['free']} free")
        out.print(f"Free cells over things under the smallest obstacle's size: {cells['free_over_smaller']}\n")
        _print_table(
            ["Objects", "Box IoU", "Contour IoU"], {n: list(s.values()) for n, s in report.image_scores().items()}
        )
    if plots:
        save_plots(report, plots)
    if out_path:
        write_json(out_path, report.as_dict())


def _print_table(headings: list[str], rows: dict[str, list[float]] | dict[str, list[float | None]]) -> None:
    table = table_of_figures("", headings)
    for name, (count, *figures) in rows.items():
        table.add_row(name, str(count), *("-" if figure is None else f"{figure:.3f}" for figure in figures))
    out.print(table, "")
