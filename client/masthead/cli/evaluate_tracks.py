"""`masthead evaluate --tracks`."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from rich.table import Table

from masthead.cli.config_file import read_config
from masthead.cli.outputs import check_outputs, write_json
from masthead.cli.terminal import out, with_progress
from masthead.evaluation.autoferry import find_scenarios
from masthead.evaluation.roadstead import FIRST_UNSEEN_SEED
from masthead.evaluation.track_scores import TrackScorer
from masthead.evaluation.tracked import DURATION_S, autoferry_run, simulated_run
from masthead.messages import InputError

_NAMES = {
    "targets": "Targets",
    "mota": "MOTA",
    "idf1": "IDF1",
    "switches": "ID switches",
    "fragmentations": "Fragmentations",
    "time_to_confirm_s": "Time to confirm, median s",
    "false_tracks_per_hour": "False tracks an hour",
    "speed_rmse_mps": "Speed RMSE, m/s",
    "speed_rmse_in_radar_sector_mps": "  in the radar's sector",
    "position_in_95": "Positions inside their 95% ellipse",
    "velocity_in_95": "Velocities inside theirs",
}
_FRAMES_A_SECOND = 10


def run(
    source: Path | None, frames: int | None, seed: int | None, config: Path | None, model: str | None, path: Path | None
) -> None:
    check_outputs({"--out": path})
    scenarios = find_scenarios(source) if source else []
    if source and not scenarios:
        raise InputError(str(source), "tracks are scored on Autoferry's scenarios, and it has no *_detections.json")
    first_seed, seconds = FIRST_UNSEEN_SEED if seed is None else seed, max((frames or 900) / _FRAMES_A_SECOND, 1)
    seeds, duration_s = range(first_seed, first_seed + max(round(seconds / DURATION_S), 1)), min(seconds, DURATION_S)
    scorer = TrackScorer()
    with closing(read_config(config, {"model": "none" if source else model}).open_toolkit()) as toolkit:
        runs = (
            (autoferry_run(scenario, toolkit) for scenario in scenarios)
            if source
            else (simulated_run(seed, toolkit, duration_s) for seed in seeds)
        )
        for scoring_frames in with_progress(runs, "Scoring", total=len(scenarios or seeds)):
            scorer.add_run(scoring_frames)

    origin = (
        f"{len(scenarios)} real scenarios" if source else f"{len(seeds)} simulated roadsteads from seed {first_seed}"
    )
    figures, table = asdict(scorer.score()), Table(origin, "", box=None, header_style="bold", pad_edge=False)
    for key, figure in figures.items():
        if figure is not None:
            table.add_row(_NAMES[key], f"{figure:.3f}" if isinstance(figure, float) else str(figure))
    out.print(table)
    if path:
        write_json(path, figures)
