"""Reads the YAML that people type and that calibration tools write."""

import re
from pathlib import Path
from typing import Any

import yaml

from masthead.messages import InputError, limits


class _Loader(yaml.SafeLoader):
    """A YAML loader that rejects duplicate keys, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        if len(node.value) > 1000:  # merges of merges grow without bound
            raise yaml.MarkedYAMLError(problem="a mapping has over 1000 keys", problem_mark=node.start_mark)


_Loader.add_constructor("tag:yaml.org,2002:opencv-matrix", _Loader.construct_yaml_map)  # type: ignore[type-var]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > limits.MAX_RIG_BYTES:
            raise InputError(str(path), f"the file is over the limit of {limits.MAX_RIG_BYTES} bytes")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(str(path), error.strerror or str(error)) from None
    except UnicodeDecodeError:
        raise InputError(str(path), "this is not UTF-8 text; save it as UTF-8") from None


def read_yaml(path: Path, *, may_be_empty: bool = False) -> dict[Any, Any]:
    """Read a YAML mapping. Raises InputError, naming the line."""
    text = re.sub(r"^%YAML:1\.0", "#", read_text(path), flags=re.MULTILINE)  # OpenCV's own spelling of the directive
    text = text.rstrip().removesuffix("\n---")  # `ros2 topic echo` ends each message with this
    try:
        content = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; indent with spaces, not tabs" if "\\t" in str(error.problem) else ""
        if not hint and "\xa0" in text:
            hint = "; the file has no-break spaces, as text from a web page does: retype them"
        raise InputError(f"{path}{line}", f"{error.problem}{hint}") from None
    except RecursionError:
        raise InputError(str(path), "it is nested too deeply") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(str(path), f"this is not YAML: {error}") from None
    if content is None and may_be_empty:
        return {}
    if not isinstance(content, dict):
        raise InputError(str(path), "expected `key: value` lines")
    return content
