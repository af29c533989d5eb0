"""Reads the values of `--fault`."""

from masthead.messages import InputError
from masthead.messages.errors import suggest
from masthead.sim.faults import RANDOM_FAULTS

_ALL = "all"


def fault_names(typed: list[str]) -> tuple[str, ...]:
    names = [each.lower().replace("_", "-").replace(" ", "-") for each in typed]
    for name in names:
        if name not in (known := [_ALL, *RANDOM_FAULTS]):
            raise InputError("--fault", suggest(name, known))
    return tuple(RANDOM_FAULTS if _ALL in names else dict.fromkeys(names))
