"""Stores plans (serialized engines) on disk. A plan is valid only for one graph, TensorRT version and GPU."""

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
    """Reads a plan, and raises EngineError if its checksum is wrong. TensorRT does not validate a plan's bytes."""
    content = path.read_bytes()
    if hashlib.sha256(content[_DIGEST_BYTES:]).digest() != content[:_DIGEST_BYTES]:
        raise EngineError("the file is damaged or cut short")
    return content[_DIGEST_BYTES:]


def write_plan(path: Path, plan: bytes) -> None:
    """Writes a plan atomically, so that a power cut cannot leave part of one."""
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
