"""Keeps compiled kernels between runs, as one zip file for each module.

Numba's own cache is not enough. It misses a change in a kernel or constant that comes from another file, it crashes
on a damaged file, and it fails on a full or read-only disk. So Numba works in a scratch folder that this process has
to itself. The folder is filled from zip files, whose names hold a hash of the source and whose checksums show damage.
"""

import atexit
import contextlib
import hashlib
import inspect
import logging
import os
import pickle
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import psutil
from numba.extending import is_jitted

SHARED_SCRATCH = "_MASTHEAD_KERNEL_SCRATCH"
"""The environment variable that gives a compiling child its parent's scratch folder."""

_SCRATCH_PREFIX = "masthead-kernels-"
_SCRATCH_BYTES = 48 * 2**20  # about twice what all the kernels need
_TRIAL_BYTES = 2**20  # more than any one kernel needs

_log = logging.getLogger(__name__)
_keys: dict[str, str] = {}
_saved: dict[Path, set[tuple[Path, int]]] = {}  # For each module's folder, the files that its zip file holds.


def source_key(function: Callable[..., Any]) -> str:
    """A hash of the function's module, of the options of all kernels, and of what that module imports."""
    module = function.__module__
    if module not in _keys:
        digest = hashlib.sha256(_source(module) + _source("masthead.jit.decorators"))
        digest.update(repr(numba.config.BOUNDSCHECK).encode())
        for name, value in function.__globals__.items():
            if not name.startswith("__"):
                digest.update(_fingerprint(value))
        _keys[module] = digest.hexdigest()[:16]
    return _keys[module]


def cache_folder(function: Callable[..., Any]) -> Path | None:
    """The folder for Numba to keep this kernel in, or None if there is no room for one."""
    return _module_folder(f"{function.__module__}-{source_key(function)}")


def count_kernels(numba_folder: str) -> int:
    """Numba writes one index for each compiled kernel."""
    return len(list(Path(numba_folder).glob("*.nbi")))


def save_kernels() -> None:
    """Saves the modules that have newly compiled kernels, wherever that is possible."""
    for folder, saved in list(_saved.items()):
        with contextlib.suppress(OSError):  # A kernel may be compiling, and so replacing a file.
            if (files := _files(folder)) != saved and any(_write_zip(folder, root) for root in _roots()):
                _saved[folder] = files


def close_cache() -> None:
    """Saves the kernels and removes the scratch folder. It runs at a normal exit, but not at `os._exit`."""
    save_kernels()
    if scratch := scratch_folder():
        shutil.rmtree(scratch, ignore_errors=True)
    _saved.clear()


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


def _roots() -> list[Path]:
    """Where zip files go: in NUMBA_CACHE_DIR if it is set, or else beside the package or in the user's cache."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111  # never raises
    parents = [Path(__file__).with_name("__pycache__"), Path(user_cache)]
    if numba.config.CACHE_DIR:
        parents = [Path(numba.config.CACHE_DIR)]
    return [parent / "masthead" / "kernels" for parent in parents]


@cache
def scratch_folder() -> Path | None:
    """A new private folder. Memory is tried first, since the disk may be full or read-only."""
    if SHARED_SCRATCH in os.environ:
        return Path(os.environ[SHARED_SCRATCH])
    for parent in ("/dev/shm", None):
        with contextlib.suppress(OSError):
            with tempfile.TemporaryFile(dir=parent) as trial:  # This finds a limit that the free space does not show.
                trial.write(bytes(_TRIAL_BYTES))
            place = Path(parent or tempfile.gettempdir())
            for left in place.glob(f"{_SCRATCH_PREFIX}*"):  # A process that is killed leaves its folder behind.
                owner = left.name.removeprefix(_SCRATCH_PREFIX).partition("-")[0]
                if owner.isdecimal() and not psutil.pid_exists(int(owner)):
                    shutil.rmtree(left, ignore_errors=True)
            if shutil.disk_usage(place).free > _SCRATCH_BYTES:
                folder = Path(tempfile.mkdtemp(prefix=f"{_SCRATCH_PREFIX}{os.getpid()}-", dir=place))
                atexit.register(close_cache)
                return folder
    return None


@cache
def _module_folder(name: str) -> Path | None:
    if (scratch := scratch_folder()) is None:
        return None
    folder = scratch / name
    if SHARED_SCRATCH in os.environ:  # The parent has filled it, and will save it.
        return folder
    # A zip file that could not be replaced may be damaged or incomplete, so the newest is tried first.
    paths = [path for root in _roots() if os.path.isfile(path := root / f"{name}.zip")]  # noqa: PTH113  # never raises
    for path in sorted(paths, key=os.path.getmtime, reverse=True):
        try:
            with zipfile.ZipFile(path) as archive:
                archive.extractall(folder)
            break
        except Exception as error:  # Damage can raise errors of many types.
            _log.warning("The kernels in %s are damaged, so they are compiled again: %s", path, error)
            shutil.rmtree(folder, ignore_errors=True)
    _saved[folder] = _files(folder)
    return folder


def _files(folder: Path) -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def _write_zip(folder: Path, root: Path) -> bool:
    """Replaces the module's zip file in one step, and deletes those of its older source. Returns whether it could."""
    path, unfinished = root / f"{folder.name}.zip", root / f"{folder.name}.{os.getpid()}.part"
    try:
        root.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as file:
            with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:  # A Jetson can wake up in 1970.
                for member, _ in _files(folder):
                    archive.write(member, member.relative_to(folder))
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
        for outdated in set(root.glob(f"{folder.name.rpartition('-')[0]}-*")) - {path}:
            outdated.unlink(missing_ok=True)
    except OSError:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        return False
    return True
