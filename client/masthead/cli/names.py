"""Reads the names that `--fault` and `--mission` take."""

from collections.abc import Collection

from masthead.messages import InputError
from masthead.messages.errors import suggest
from masthead.sim.faults import RANDOM_FAULTS

_ALL = "all"


def known_name(option: str, typed: str, known: Collection[str]) -> str:
    """The name as `known` spells it, whatever its case and its separators. Raises InputError."""
    if (name := typed.lower().replace("_", "-").replace(" ", "-")) not in known:
        raise InputError(option, suggest(name, known))
    return name


def fault_names(typed: list[str]) -> tuple[str, ...]:
    names = [known_name("--fault", each, [_ALL, *RANDOM_FAULTS]) for each in typed]
    return tuple(RANDOM_FAULTS if _ALL in names else dict.fromkeys(names))
