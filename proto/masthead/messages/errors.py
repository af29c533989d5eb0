"""Errors that are meant for users."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pydantic import BaseModel, ValidationError

from masthead.messages import limits


class MastheadError(Exception):
    """The base of every error whose message says all that a user needs."""


@dataclass(frozen=True)
class Fault:
    """One refused part of a frame."""

    field: str
    cause: str
    sensor: str = ""
    repeat: bool = False
    clock_offset_s: float | None = None

    def __str__(self) -> str:
        return f"{self.field}{f' ({self.sensor})' if self.sensor else ''}: {self.cause}"


class InputError(MastheadError, ValueError):
    """Bad input. Trying again with the same input will not help."""

    def __init__(self, field: str, cause: str, *, repeat: bool = False, clock_offset_s: float | None = None) -> None:
        super().__init__(f"{field}: {cause}")
        self.field = field
        self.cause = cause
        self.fault = Fault(field, cause, "", repeat, clock_offset_s)

    def fault_in(self, place: str, sensor: str) -> Fault:
        """The fault of a sample at `place` in a frame, such as "images[2]"."""
        return replace(self.fault, field=f"{place}.{self.field}", sensor=sensor[: limits.MAX_NAME_LENGTH])


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that is not among the known ones."""
    choices = sorted(known)
    close = difflib.get_close_matches(word[:64].lower(), choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"expected one of {', '.join(choices)}"


def explain(error: ValidationError, model: type[BaseModel]) -> InputError:
    """Converts pydantic's first error to an InputError. An unknown key goes first, since it causes other errors."""
    unknown = [e for e in error.errors() if e["type"] in ("extra_forbidden", "unexpected_keyword_argument")]
    first = (unknown or error.errors())[0]
    field = ".".join(str(part)[:64] for part in first["loc"]) or model.__name__.lower()
    if unknown:
        schema = model.model_json_schema()
        keys = {key for part in [schema, *schema["$defs"].values()] for key in part.get("properties", ())}
        if first["loc"][-1] in keys:
            return InputError(field, "this key belongs at another level; check the indentation")
        return InputError(field, f"unknown key; {suggest(str(first['loc'][-1]), keys)}")
    if first["type"] == "value_error":
        return InputError(field, first["msg"].removeprefix("Value error, "))
    given = first["input"]
    shown = f", not {str(given)[:64]!r}" if isinstance(given, str | int | float) else ""
    return InputError(field, first["msg"][0].lower() + first["msg"][1:] + shown)
