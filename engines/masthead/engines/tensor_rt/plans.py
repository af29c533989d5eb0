"""Built plans on disk. A plan is good only for its graph, its TensorRT and its GPU."""

import hashlib
import os
import re
from pathlib import Path

from masthead.engines.errors import EngineError

_DIGEST_BYTES = 32


def plan_path(folder: Path, graph: bytes, version: str, gpu: str) -> Path:
    key = f"{hashlib.sha256(graph).hexdigest()[:16]}-{version}-{gpu}"
    return folder / f"{re.sub(r'[^A-Za-z0-9.]+', '-', key)}.plan"


def read_plan(path: Path) -> bytes:
    """Raises EngineError. TensorRT trusts a plan's bytes, so a damaged one must never reach it."""
    content = path.read_bytes()
    if hashlib.sha256(content[_DIGEST_BYTES:]).digest() != content[:_DIGEST_BYTES]:
        raise EngineError("the file is damaged or cut short")
    return content[_DIGEST_BYTES:]


def write_plan(path: Path, plan: bytes) -> None:
    """Whole or not at all, whenever the power goes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(f".{os.getpid()}.part")
    try:
        with unfinished.open("wb") as file:
            file.write(hashlib.sha256(plan).digest() + plan)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
