"""The files that a command writes."""

import json
from collections.abc import Iterable
from pathlib import Path

from masthead.messages import InputError


def check_outputs(outputs: dict[str, Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Raises InputError if an output cannot be written, or is also an input or another output.

    Call it before any work is done. `outputs` maps each option's name to its path.
    """
    taken = {path.resolve() for path in inputs if path is not None}
    for option, path in outputs.items():
        if path is None:
            continue
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(option, f"cannot write {path}: name a file in a folder that exists")
        if path.resolve() in taken:
            raise InputError(option, f"{path} is also an input or another output, and would be overwritten")
        taken.add(path.resolve())


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
