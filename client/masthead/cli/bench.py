"""`masthead bench`."""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
from rich.progress import Progress
from rich.table import Column, Table

from masthead.cli.outputs import check_outputs
from masthead.cli.own_daemon import own_daemon
from masthead.cli.terminal import err, out
from masthead.client import Client
from masthead.client.text import printable
from masthead.engines.cores import usable_cores
from masthead.evaluation.hardware import describe_hardware
from masthead.evaluation.timing import CLIENT_TO_CLIENT, NOT_NETWORK, WARM_UP_FRAMES, measure_throughput, time_frames
from masthead.sim.workload import IMAGE_PX, LIDAR_POINTS, RADAR_POINTS, Workload

_SUMS = {"total": "Receipt to publish", NOT_NETWORK: "  without the network", CLIENT_TO_CLIENT: "Client to client"}
_FEWER_CORES = (1, 2, 4, 6)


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
        pass  # This fills the caches, so that the next start is a warm one.
    with err.status("Simulating the frames"):
        workload = Workload()
    cores, rates = usable_cores(), []
    core_counts = [n for n in _FEWER_CORES if n < len(cores) and sys.platform == "linux"] + [len(cores)]
    with Progress(console=err, transient=True, refresh_per_second=1) as progress:
        total = WARM_UP_FRAMES + count + len(core_counts) * (WARM_UP_FRAMES + count // 2)
        advance = partial(progress.advance, progress.add_task("Timing", total=total))
        latency = _measure_latency(workload, count, config, model, advance)
        for core_count in core_counts:
            with own_daemon(model, config, cores=cores[:core_count]) as daemon:
                frames = workload.frames()
                rate = measure_throughput(daemon.address, daemon.pid, workload.rig, frames, count // 2, advance)
            rates.append({"cores": core_count, **asdict(rate)})
    return {
        "version": version("masthead"),
        "hardware": describe_hardware(),
        "frame": {"simulated": True, "image_px": IMAGE_PX, "lidar_points": LIDAR_POINTS, "radar_points": RADAR_POINTS},
        "frames": count,
        **latency,
        "frames_per_s": rates[-1]["frames_per_s"],
        "rates": rates,
    }


def _measure_latency(
    workload: Workload, count: int, config: Path | None, model: str | None, advance: Callable[[], object]
) -> dict[str, Any]:
    start_s, resident_bytes = time.perf_counter(), []
    with own_daemon(model, config) as daemon, Client(daemon.address) as client:
        start_up_s, process = time.perf_counter() - start_s, psutil.Process(daemon.pid)

        def on_frame() -> None:
            resident_bytes.append(process.memory_info().rss)
            advance()

        timing = time_frames(daemon.address, workload.rig, workload.frames(), count, on_frame)
        engine = client.status().engine
    return {"engine": engine, **asdict(timing), "memory_mb": max(resident_bytes) / 1e6, "start_up_s": start_up_s}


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
    stages = _table("Stage", "p50 ms", "p99 ms")
    for stage in [*sorted(spans.keys() - _SUMS.keys(), key=lambda stage: -spans[stage]["p50"]), *_SUMS]:
        figures = (f"{ms:.1f}" for ms in spans[stage].values())
        stages.add_row(_SUMS.get(stage, stage), *figures, style="bold" if stage in _SUMS else "")
    rates = _table("Cores allowed", "Frames a second", "Cores busy")
    for rate in report["rates"]:
        rates.add_row(str(rate["cores"]), f"{rate['frames_per_s']:.1f}", f"{rate['cores_busy']:.1f}")
    remark = f"Over {report['frames']} frames. Stages overlap, so they add up to more than the whole."
    out.print("", stages, remark, "", rates, sep="\n")


def _table(first_heading: str, *figure_headings: str) -> Table:
    figures = (Column(heading, justify="right") for heading in figure_headings)
    return Table(first_heading, *figures, box=None, header_style="bold", padding=(0, 3, 0, 0))
