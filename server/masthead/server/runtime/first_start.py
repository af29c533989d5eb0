"""Loads the kernels, and first compiles on several cores those that are not in the cache."""

import sys

from masthead.engines.bundle import BUNDLED, Bundle
from masthead.engines.cores import usable_cores
from masthead.engines.ran_file import load_rans
from masthead.jit.parallel import NotCompiledError, compile_in_children, join_parent, only_from_cache
from masthead.messages import SensorKind
from masthead.server.runtime.toolkit import Toolkit
from masthead.server.runtime.warmup import warm_up

# Frames of these sensors need different kernels. Each child begins with another set, and goes on to the rest.
_SENSOR_SETS = (
    (SensorKind.LIDAR,),
    (SensorKind.CONTACTS,),
    (SensorKind.CAMERA, SensorKind.RADAR),
)


def load_kernels(toolkit: Toolkit) -> None:
    bundle = toolkit.model.bundle if toolkit.model else None
    try:
        with only_from_cache():
            return warm_up(toolkit, bundle)
    except NotCompiledError:
        child_count = min(len(usable_cores()), len(_SENSOR_SETS))
        compile_in_children(__name__, [str(first) for first in range(child_count)])
    return warm_up(toolkit, bundle)


def _compile(first: int) -> None:
    """Every bundle and config gives the kernels the same types, so the defaults serve."""
    join_parent()
    toolkit, bundle = Toolkit(rans=load_rans()), Bundle.open(BUNDLED)
    for kinds in _SENSOR_SETS[first:] + _SENSOR_SETS[:first]:
        warm_up(toolkit, bundle, kinds)
    warm_up(toolkit, bundle)


if __name__ == "__main__":
    _compile(int(sys.argv[1]))
