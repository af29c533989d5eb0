"""Sets the sensors' heights above the water. tf gives only relative positions; the user supplies the waterline."""

from collections.abc import Mapping

from masthead.messages import InputError, SensorKind
from masthead.messages.errors import suggest
from masthead.recordings.inspection.draft import Draft, Entry

_NEED_HEIGHT = (SensorKind.LIDAR, SensorKind.CAMERA, SensorKind.RADAR)
_MAX_HEIGHT_M = 60.0


def set_heights(draft: Draft, heights_m: Mapping[str, float]) -> None:
    needing_height = [entry for kind in _NEED_HEIGHT for entry in draft.used(kind)]
    given_m = {
        _entry_named(draft, needing_height, name).name: _checked(height_m) for name, height_m in heights_m.items()
    }
    # The height of tf's base frame, from the first sensor that has a given height and is in the tf tree.
    bases_m = [
        given_m[entry.name] - entry.base_from_sensor.translation_m[2]
        for entry in draft.entries
        if entry.name in given_m and entry.base_from_sensor is not None
    ]
    for entry in draft.entries:
        x_m, y_m, z_m = entry.base_from_sensor.translation_m if entry.base_from_sensor else (0.0, 0.0, 0.0)
        source = "x and y from tf" if entry.base_from_sensor else "x and y are NOT known: measure them"
        if entry.name in given_m:
            entry.set("position_m", _rounded(x_m, y_m, given_m[entry.name]), f"{source}; z as you gave it")
        elif bases_m and entry.base_from_sensor is not None:
            if entry in needing_height and bases_m[0] + z_m < 0.01:
                cause = f"by tf, that puts {entry.name} at {bases_m[0] + z_m:.2f} m, which is not above the water"
                raise InputError("height", f"{cause}; give its own as {entry.name}=METRES")
            entry.set("position_m", _rounded(x_m, y_m, bases_m[0] + z_m), "from tf and the height you gave")
        else:
            if any(_rounded(x_m, y_m)):
                entry.set("position_xy_m", _rounded(x_m, y_m), "from tf; delete it when you give position_m")
            if entry in needing_height:
                entry.propose("position_m", [*_rounded(x_m, y_m), "HEIGHT"], "MISSING: its height above calm water")
    _report_missing(draft, [entry for entry in needing_height if "position_m" not in entry.keys])


def _report_missing(draft: Draft, missing: list[Entry]) -> None:
    joined = [entry for entry in missing if entry.base_from_sensor is not None]
    draft.unmeasured = [entry.name for entry in missing if entry not in joined[1:]]
    if missing:
        options = " ".join(f"--height {name}=METRES" for name in draft.unmeasured)
        fault = "The height above the water is unknown, so no water is reported free from there."
        advice = f"Measure it, and inspect again with {options}; or complete position_m in the rig."
        if any(entry.kind is SensorKind.LIDAR for entry in missing):
            advice += " Only with a height can a hull mask be proposed."
        draft.add_finding(", ".join(entry.name for entry in missing), fault, advice)


def _entry_named(draft: Draft, needing_height: list[Entry], name: str) -> Entry:
    if not name and needing_height:
        return needing_height[0]
    for entry in draft.used():
        if name == entry.name or name.lstrip("/") == entry.topic.lstrip("/"):
            return entry
    if not name:
        raise InputError("height", "the recording has no LiDAR, camera or radar to give it to")
    raise InputError("height", f"the rig has no sensor {name[:64]!r}; {suggest(name, (e.name for e in draft.used()))}")


def _checked(height_m: float) -> float:
    if not 0.01 <= height_m <= _MAX_HEIGHT_M:
        raise InputError("height", f"expected 0.01 to {_MAX_HEIGHT_M:g} metres above the water, not {height_m:g}")
    return height_m


def _rounded(*values_m: float) -> list[float]:
    return [round(float(value_m), 4) + 0.0 for value_m in values_m]
