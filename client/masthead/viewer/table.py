"""Shows a scene as a table of tracks, ordered by collision risk."""

import math

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from masthead.client.text import printable
from masthead.messages import RiskLevel, Scene, SensorState, Source, Status, Track, by_risk

_STYLES = {Status.OK: "bold black on green", Status.DEGRADED: "bold black on yellow", Status.BLIND: "bold white on red"}
_RISK_STYLES = {RiskLevel.ALARM: "bold red", RiskLevel.CAUTION: "yellow"}
_MAX_ROWS, _MAX_NAME = 15, 20
_KNOTS_PER_MPS = 3600 / 1852


def scene_table(scene: Scene) -> RenderableType:
    table = Table("Track", "State", box=None, header_style="bold", padding=(0, 1, 0, 0), expand=True)
    for heading in ("Range m", "Bearing", "Speed kn", "Course", "CPA m", "in s"):
        table.add_column(heading, justify="right")
    table.add_column("Seen by", overflow="ellipsis", no_wrap=True, ratio=1)
    tracks = by_risk(scene.tracks)
    for track in tracks[:_MAX_ROWS]:
        table.add_row(*_cells(track, scene), style=_RISK_STYLES.get(track.risk.level, ""))
    tentative, hidden = len(scene.tracks) - len(tracks), max(len(tracks) - _MAX_ROWS, 0)
    footer = f"{len(scene.detections)} detections, {tentative} tentative tracks" + f", {hidden} more rows" * (
        hidden > 0
    )
    return Group(_banner(scene), *_sensor_lines(scene), Text(), table, Text(footer, "dim"))


def _banner(scene: Scene) -> Text:
    banner = Text.assemble((f" {scene.status.name} ", _STYLES[scene.status]))
    if scene.source is Source.UNSPECIFIED:
        return banner.append("  nothing has fed this daemon yet")
    if scene.source is not Source.LIVE:
        banner.append(" ").append(f" {scene.source.name} ", "bold white on blue")
    if scene.expired:
        banner.append(" ").append(" STALE ", _STYLES[Status.BLIND])
    banner.append(f"  scene {scene.sequence}, {scene.age_s:.2f} s old")
    if "total" in scene.stage_seconds:
        banner.append(f", made in {1000 * scene.stage_seconds['total']:.1f} ms")
    return banner


def _sensor_lines(scene: Scene) -> list[Text]:
    working = [printable(health.name) for health in scene.sensors if health.state is SensorState.OK]
    lines = [Text(f"Working: {', '.join(working)}", "green")] if working else []
    lines += [Text(printable(f"The {f.stage} stage failed: {f.cause}"), "red") for f in scene.failures]
    lines += [Text(printable(f"Black box: {scene.black_box_fault}"), "yellow")] if scene.black_box_fault else []
    lines += [
        Text(printable(f"{health.name}: {finding.text}"), "yellow" if finding.degrades else "")
        for health in scene.sensors
        if health.state is SensorState.OK
        for finding in health.findings
    ]
    return lines + [
        Text(printable(f"{health.name}: {health.state.name.lower().replace('_', ' ')}, {health.detail}"), "red")
        for health in scene.sensors
        if health.state is not SensorState.OK
    ]


def _bearing(track: Track, scene: Scene) -> str:
    """From the bow, to port or starboard. Where the bow's direction is unknown, world is north-up, so it is true."""
    if track.bearing_rad is None:
        east_m, north_m = track.position_m - scene.own_ship.position_m
        return f"{round(math.degrees(math.atan2(east_m, north_m))) % 360:03d}T"
    return f"{abs(math.degrees(track.bearing_rad)):.0f}{'S' if track.bearing_rad >= 0 else 'P'}"


def _cells(track: Track, scene: Scene) -> list[Text]:
    course_rad = track.course_over_ground_rad
    speed_mps, approach = track.speed_over_ground_mps, track.closest_approach
    cells = [
        f"{track.id} {'shore' if track.shore else track.name[:_MAX_NAME] or track.label}".strip(),
        track.state.name.lower(),
        f"{track.range_m:.1f}",
        _bearing(track, scene),
        "-" if speed_mps is None else f"{speed_mps * _KNOTS_PER_MPS:.1f}",
        "-" if course_rad is None else f"{round(math.degrees(course_rad)) % 360:03d}",
        "-" if approach is None else f"{approach.distance_m:.0f}",
        "-" if approach is None else f"{approach.time_s:.0f}",
        ", ".join(track.sensors),
    ]
    return [Text(printable(cell)) for cell in cells]
