"""What is drawn for a scene's detections, tracks and own boat."""

import numpy as np

from masthead.geometry import Floats, Pose, planar_rotation
from masthead.messages import OrientedBox, Rig, RiskLevel, Scene, TrackState
from masthead.recordings.export.drawing import Drawing, Label, Line

RED, AMBER, GREEN, MAGENTA, BLUE = (255, 30, 30), (255, 160, 0), (0, 190, 80), (230, 60, 230), (40, 110, 255)
_PALE_GREEN = 150, 200, 160
_RISK_COLOURS = {RiskLevel.ALARM: RED, RiskLevel.CAUTION: AMBER}
_SQUARE = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1], [1, 1]]) / 2
_ARROW_M = np.array([[2, 0], [-1, 0.8], [-0.5, 0], [-1, -0.8], [2, 0]])
_MARK_M, _VECTOR_S, _LABEL_M, _WARNING_M = 1.0, 10.0, 2.0, 8.0


def boxes(scene: Scene) -> Drawing:
    drawing = Drawing()
    for detection in scene.detections:
        if detection.position_m is None:
            continue
        box = detection.box or OrientedBox(detection.position_m, _MARK_M, _MARK_M, 0.0)
        corners_m = box.center_m + _SQUARE * (box.length_m, box.width_m) @ planar_rotation(box.yaw_rad).T
        bottom_m, top_m = (
            _at_height(corners_m, detection.bottom_m or 0.0),
            _at_height(corners_m, detection.top_m or 0.0),
        )
        drawing.lines.append(Line(np.concatenate([bottom_m, top_m]), MAGENTA))
        drawing.lines += [Line(np.array([bottom_m[i], top_m[i]]), MAGENTA) for i in (1, 2, 3)]
    return drawing


def tracks(scene: Scene) -> Drawing:
    drawing = Drawing()
    for track in scene.tracks:
        is_confirmed = not track.is_tentative
        rgb = _RISK_COLOURS.get(track.risk.level, GREEN if is_confirmed else _PALE_GREEN)
        outline_m = track.outline_m if len(track.outline_m) > 1 else track.position_m + _MARK_M * _SQUARE[:4]
        drawing.lines.append(Line(_at_height(np.concatenate([outline_m, outline_m[:1]])), rgb))
        if is_confirmed and not track.shore:
            vector_m = _at_height(np.array([track.position_m, track.position_m + _VECTOR_S * track.velocity_mps]))
            drawing.lines.append(Line(vector_m, rgb))
            words = track.id, track.name or track.mmsi or track.label, track.state is TrackState.COASTING and "(unseen)"
            text = " ".join(str(word) for word in words if word)
            drawing.labels.append(Label(vector_m[0], rgb, text, str(track.id), _LABEL_M))
    return drawing


def boat(world_from_body: Pose, rig: Rig | None, warning: str) -> Drawing:
    """An arrow along the bow, the hull's boxes on the water, and any warning in large letters."""
    outlines_m = [_ARROW_M]
    for box in rig.hull if rig else ():
        low_m, high_m = np.array(box.min_m[:2]), np.array(box.max_m[:2])
        outlines_m.append((low_m + high_m) / 2 + _SQUARE * (high_m - low_m))
    lines = [Line(world_from_body.apply(_at_height(outline_m)), RED if warning else BLUE) for outline_m in outlines_m]
    return Drawing(lines, [Label(world_from_body.translation_m, RED, warning, warning, _WARNING_M)] if warning else [])


def _at_height(points_m: Floats, z_m: float = 0.0) -> Floats:
    return np.column_stack([points_m, np.full(len(points_m), z_m)])
