"""`masthead bench`."""

import json
import time
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
from rich.progress import Progress
from rich.table import Table

from masthead.cli.outputs import check_outputs
from masthead.cli.own_daemon import own_daemon
from masthead.cli.terminal import err, out
from masthead.client import Client
from masthead.evaluation.hardware import describe_hardware
from masthead.evaluation.timing import CLIENT_TO_CLIENT, frames_timed, time_frames
from masthead.sim.workload import IMAGE_PX, LIDAR_POINTS, RADAR_POINTS, Workload
from masthead.viewer.table import printable

_SUMS = {"total": "Receipt to publish", CLIENT_TO_CLIENT: "Client to client"}


def run(count: int, config: Path | None, model: str | None, as_json: bool, out_path: Path | None) -> None:
    check_outputs({"--out": out_path}, [config])
    report = _measure(count, config, model)
    text = json.dumps(report, indent=2)
    if out_path:
        out_path.write_text(text + "\n", encoding="utf-8")
    if as_json:
        print(text)
    else:
        _show(report)


def _measure(count: int, config: Path | None, model: str | None) -> dict[str, Any]:
    with own_daemon(model, config):
        pass  # it fills the caches, so that the next start is as every one after the first
    with err.status("Simulating the frames"):
        workload = Workload()
    start_s = time.perf_counter()
    with own_daemon(model, config) as daemon, Client(daemon.address) as client:
        start_up_s, process, resident = time.perf_counter() - start_s, psutil.Process(daemon.pid), [0]
        with Progress(console=err, transient=True, refresh_per_second=1) as progress:
            task = progress.add_task("Timing", total=frames_timed(count))

            def on_frame() -> None:
                resident[0] = max(resident[0], process.memory_info().rss)
                progress.advance(task)

            timing = time_frames(daemon.address, workload.rig, workload.frames(), count, on_frame)
        return {
            "version": version("masthead"),
            "hardware": describe_hardware(),
            "engine": client.status().engine,
            "frame": {
                "simulated": True,
                "image_px": IMAGE_PX,
                "lidar_points": LIDAR_POINTS,
                "radar_points": RADAR_POINTS,
            },
            "frames": count,
            **asdict(timing),
            "memory_mb": resident[0] / 1e6,
            "start_up_s": start_up_s,
        }


def _show(report: dict[str, Any]) -> None:
    machine, spans = report["hardware"], report["milliseconds"]
    for name, text in {
        "Machine": f"{machine['board'] or machine['cpu']}, {machine['cores']} cores, {machine['architecture']}",
        "Engine": report["engine"],
        "Frame": f"simulated: a {IMAGE_PX[1]}p JPEG, {LIDAR_POINTS:,} LiDAR points, {RADAR_POINTS} of radar, an IMU",
        "Tracks": f"{report['confirmed_tracks']} confirmed and {report['tentative_tracks']} tentative",
        "Rate": f"{report['frames_per_s']:.1f} frames a second",
        "Memory": f"{report['memory_mb']:.0f} MB",
        "Start-up": f"{report['start_up_s']:.1f} s with warm caches",
    }.items():
        out.print(printable(f"{name:<10}{text}"), soft_wrap=True)
    table = Table("Stage", box=None, header_style="bold", padding=(0, 3, 0, 0))
    for heading in ("p50 ms", "p99 ms"):
        table.add_column(heading, justify="right")
    for stage in [*sorted(spans.keys() - _SUMS.keys(), key=lambda stage: -spans[stage]["p50"]), *_SUMS]:
        figures = (f"{ms:.1f}" for ms in spans[stage].values())
        table.add_row(_SUMS.get(stage, stage), *figures, style="bold" if stage in _SUMS else "")
    out.print(
        "", table, f"Over {report['frames']} frames. Stages overlap, so they add up to more than the whole.", sep="\n"
    )
