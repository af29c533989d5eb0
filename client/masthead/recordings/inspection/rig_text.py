"""Writes a draft as a commented rig file.

Names come from the recording, so they are quoted and never written with a line break.
"""

import math
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import yaml

from masthead.client.text import printable
from masthead.recordings.inspection.draft import Draft, Entry, Remedy

_FIRST_KEYS = ("kind", "source", "topic", "topic_units", "position_m", "position_xy_m", "rpy_deg", "axes")
_WIDTH = 116


def rig_text(draft: Draft) -> str:
    origin = f"under {draft.base_frame}" if draft.base_frame else "at a point of your choice"
    lines = [
        *_comment(f"Written by `masthead inspect` from {draft.survey.source.resolve().name}."),
        *_comment(f"Positions are in metres forward, to port and up, from the waterline {origin}."),
    ]
    if to_do := [finding for finding in draft.findings if finding.remedy is Remedy.USER]:
        lines += ["#", f"# {Remedy.USER.value}:"]
        lines += [line for finding in to_do for line in _comment(str(finding), "# - ", "#   ")]
    lines += ["", "sensors:"]
    for entry in sorted(draft.entries, key=lambda entry: bool(entry.left_out)):
        if entry.left_out:
            lines += _comment(f"Left out: {entry.left_out}.", "  # ", "  # ")
        lines += [f"  {'# ' * bool(entry.left_out)}{line}" for line in _sensor(entry)]
        lines.append("")
    if draft.hull:
        lines += _comment("Whatever is inside these boxes is never reported. Uncomment only what is the boat itself.")
        lines += ["# hull:", *(f"#   - {_value(box.model_dump(mode='json'))}" for box in draft.hull), ""]
    lines.append("# air_draught_m: HEIGHT    # of the boat's highest point, so that bridges are not obstacles")
    return "\n".join(lines) + "\n"


def _sensor(entry: Entry) -> Iterator[str]:
    yield f"{_value(entry.name)}:"
    keys = {**entry.proposals, **entry.keys}
    for key in sorted(keys, key=lambda key: _FIRST_KEYS.index(key) if key in _FIRST_KEYS else len(_FIRST_KEYS)):
        remark = f"    # {printable(entry.remarks[key])}" if entry.remarks.get(key) else ""
        if isinstance(keys[key], dict):
            yield f"  {key}:{remark}"
            yield from (f"    {inner}: {_value(value)}" for inner, value in keys[key].items())
        else:
            yield f"  {'' if key in entry.keys else '# '}{key}: {_value(keys[key])}{remark}"


def _value(value: Any) -> str:
    """Format a value as YAML on one line."""
    needs_quotes = isinstance(value, str) and not re.fullmatch(r"[\w/]+", value, re.ASCII)
    listed = yaml.safe_dump(
        [value], default_flow_style=True, default_style='"' if needs_quotes else None, sort_keys=False, width=math.inf
    )
    return listed.strip()[1:-1]


def _comment(text: str, first: str = "# ", rest: str = "# ") -> list[str]:
    return textwrap.wrap(printable(text), _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)
