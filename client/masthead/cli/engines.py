"""`masthead engines`."""

import logging
import statistics
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from masthead.cli.config_file import read_config
from masthead.cli.terminal import print_line
from masthead.engines.model import Model
from masthead.messages import InputError

_RUNS = 30


def build(config_path: Path | None, model: str | None) -> None:
    with _open_model(config_path, {"model": model, "runtime": "tensorrt"}, rebuild=True) as loaded:
        print_line(f"Built and checked: {loaded.description}")


def check(config_path: Path | None, model: str | None) -> None:
    with _open_model(config_path, {"model": model}, rebuild=False) as loaded:
        errors, seconds = loaded.check(), []
        rgb = loaded.bundle.reference_input[..., :3].copy()
        for _ in range(_RUNS):
            start_s = time.perf_counter()
            loaded.detect(rgb, np.empty((0, 3)))
            seconds.append(time.perf_counter() - start_s)
    worst = max(errors, key=errors.__getitem__)
    for line in (
        f"Engine   {loaded.description}",
        f"Licence  {loaded.bundle.manifest.licence}",
        f"Output   matches the reference; the furthest off is {worst}, by {errors[worst]:.2%}",
        f"Time     {1000 * statistics.median(seconds):.1f} ms median and {1000 * max(seconds):.1f} ms at worst",
    ):
        print_line(line)


def _open_model(config_path: Path | None, overrides: dict[str, str | None], *, rebuild: bool) -> closing[Model]:
    logging.basicConfig(format="%(message)s")
    model = read_config(config_path, overrides).open_model(rebuild=rebuild)
    if model is None:
        raise InputError("model", "it is `none`, so there is no engine")
    return closing(model)
