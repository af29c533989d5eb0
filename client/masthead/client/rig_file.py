"""Reads the rig file."""

from os import PathLike
from pathlib import Path

from masthead.client.calibration_file import load_lens
from masthead.client.yaml_file import read_yaml
from masthead.messages import InputError, Rig


def load_rig(path: str | PathLike[str]) -> Rig:
    """Reads a rig, and the calibration files that it names. Raises InputError, naming the key and the cause."""
    path = Path(path)
    content = read_yaml(path)
    sensors = content.get("sensors")
    for name, keys in sensors.items() if isinstance(sensors, dict) else ():
        if isinstance(keys, dict) and "calibration" in keys:
            if "lens" in keys or not isinstance(keys["calibration"], str):
                raise InputError(f"{path}: sensors.{name}.calibration", "give a file's name, and no lens beside it")
            file, _, camera = keys.pop("calibration").partition("#")
            keys["lens"] = load_lens(path.parent / Path(file).expanduser(), camera)
    try:
        return Rig.from_dict(content)
    except InputError as error:
        raise InputError(f"{path}: {error.field}", error.cause) from None
