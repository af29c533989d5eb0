"""Chooses the folder in which Numba keeps each module's compiled kernels.

Numba checks only a kernel's own file. It misses a change in a kernel or a constant that comes from another file.
So each module gets a folder that is named after all the source that its kernels can use.
"""

import hashlib
import inspect
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

_ROOM_BYTES = 64 * 2**20  # several times what all the kernels need
_TRIAL_BYTES = 2**20  # more than any one kernel needs

_keys: dict[str, str] = {}
_reused: set[Path] = set()


def source_key(function: Callable[..., Any]) -> str:
    """A hash of the function's module, of the options of all kernels, and of what that module imports."""
    module = function.__module__
    if module not in _keys:
        digest = hashlib.sha256(_source(module) + _source("masthead.jit.decorators"))
        for name, value in function.__globals__.items():
            if not name.startswith("__"):
                digest.update(_fingerprint(value))
        _keys[module] = digest.hexdigest()[:16]
    return _keys[module]


def cache_folder(function: Callable[..., Any]) -> Path | None:
    """The folder for a kernel's module, or None if its kernels cannot be kept."""
    return _module_folder(function.__module__, source_key(function))


def delete_reused() -> bool:
    """Deletes the folders that an earlier process filled, since one may be damaged. Returns whether any went."""
    for folder in _reused:
        shutil.rmtree(folder, ignore_errors=True)
    return not all(folder.exists() for folder in _reused)


def _fingerprint(value: object) -> bytes:
    """The part of a global that Numba would compile into a kernel."""
    if is_jitted(value):
        return _keys[inspect.unwrap(value).__module__].encode()  # type: ignore[arg-type]
    if inspect.ismodule(value) and value.__name__.startswith("masthead."):
        return _source(value.__name__)
    if isinstance(value, int | float | tuple | np.generic | np.ndarray):
        return pickle.dumps(value)
    return repr(getattr(value, "_fields", "")).encode() if inspect.isclass(value) else b""


@cache
def _source(module: str) -> bytes:
    return Path(inspect.getfile(sys.modules[module])).read_bytes()


@cache
def _module_folder(module: str, key: str) -> Path | None:
    for root in _roots():
        folder = root / module / key
        # A full disk does not prevent reading what is already there.
        if _can_write(folder, 0, create=False) and any(path.is_file() for path in folder.rglob("*")):
            _reused.add(folder)
            return folder
        if _has_room(root):
            for outdated in set(folder.parent.glob("*")) - {folder}:
                shutil.rmtree(outdated, ignore_errors=True)
            if _can_write(folder, 0, create=True):
                return folder
    return None


def _roots() -> list[Path]:
    """NUMBA_CACHE_DIR if it is set, then the package's own folder, then the user's cache."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111  # never raises
    parents = [numba.config.CACHE_DIR, Path(__file__).with_name("__pycache__"), user_cache]
    return [Path(parent, "masthead", "kernels") for parent in parents if parent]


@cache
def _has_room(root: Path) -> bool:
    """A trial write also finds a quota or a limit on file size, which the free space does not show."""
    return _can_write(root, _TRIAL_BYTES, create=True) and shutil.disk_usage(root).free > _ROOM_BYTES


def _can_write(folder: Path, size_bytes: int, *, create: bool) -> bool:
    try:
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(size_bytes))
    except OSError:
        return False
    return True
