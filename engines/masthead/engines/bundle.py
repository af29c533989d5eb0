"""A model bundle: a folder with ONNX graphs, a manifest, and a reference input with its expected outputs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, ValidationError, field_validator

from masthead.engines.array_file import read_arrays
from masthead.engines.errors import EngineError
from masthead.engines.runner import OUTPUT_NAMES, Runner, Tensors
from masthead.geometry import Bytes
from masthead.messages import InputError, limits
from masthead.messages.errors import explain
from masthead.messages.rig import Settings

BUNDLED = Path(__file__).with_name("compact")
COMMERCIAL = Path(__file__).with_name("commercial")
MANIFEST, GRAPH, HALF_GRAPH, REFERENCE = "bundle.json", "model.onnx", "model.fp16.onnx", "reference.npz"

_MAX_MANIFEST_BYTES = 2**18
_MAX_REFERENCE_BYTES = 2**29
# Limits on each output's relative error. Half precision stays well under them, and a broken engine is far over.
_TOLERANCE, _BOX_TOLERANCE = 0.1, 0.01

_Name = Annotated[str, Field(min_length=1, max_length=limits.MAX_NAME_LENGTH)]


class Preprocessing(Settings):
    width_px: int = Field(ge=32, le=4096)
    height_px: int = Field(ge=32, le=4096)
    channels: Literal["rgb+radar"] = "rgb+radar"


class Manifest(Settings):
    format: Literal[1] = 1
    name: _Name
    version: _Name
    licence: str = Field(max_length=1000)
    classes: tuple[_Name, ...] = Field(min_length=1, max_length=1000)
    preprocessing: Preprocessing

    @field_validator("format", mode="before")
    @classmethod
    def _not_newer(cls, number: object) -> object:
        if isinstance(number, int) and number > 1:
            raise ValueError(f"a newer Masthead wrote this bundle, in format {number}; this one reads format 1")
        return number

    @property
    def input_px(self) -> tuple[int, int]:
        return self.preprocessing.width_px, self.preprocessing.height_px


@dataclass(frozen=True, eq=False)
class Bundle:
    folder: Path
    manifest: Manifest
    reference_input: Bytes
    reference_output: Tensors

    @staticmethod
    def open(folder: Path) -> "Bundle":
        """Reads and validates a bundle's folder. Raises InputError.

        The name of a bundle that comes with Masthead stands for it, unless there is a folder of that name.
        """
        if not folder.exists():
            folder = {BUNDLED.name: BUNDLED, COMMERCIAL.name: COMMERCIAL}.get(folder.name, folder)
        for name in (MANIFEST, GRAPH, REFERENCE):
            if not (folder / name).is_file():
                raise InputError(str(folder), f"a model is a bundle's folder, and this has no {name}")
        manifest, tensors = _read_manifest(folder / MANIFEST), _read_reference(folder / REFERENCE)
        pixels, expected = tensors.pop("pixels"), (*manifest.input_px[::-1], 4)
        if pixels.shape != expected or pixels.dtype != np.uint8:
            raise InputError(str(folder / REFERENCE), f"pixels is {pixels.dtype} {pixels.shape}, not uint8 {expected}")
        _check_shapes({name: tensor.shape for name, tensor in tensors.items()}, manifest, folder)
        return Bundle(folder, manifest, pixels, {name: t.astype(np.float32) for name, t in tensors.items()})

    def graph(self, *, half: bool) -> bytes:
        """Returns the float16 graph if `half` is set and the bundle has one, and otherwise the float32 graph."""
        return (self.folder / (HALF_GRAPH if half and (self.folder / HALF_GRAPH).exists() else GRAPH)).read_bytes()

    def check(self, runner: Runner) -> dict[str, float]:
        """Returns each output's relative error on the reference input. Raises EngineError if one is too large."""
        outputs, errors = runner.run(self.reference_input), {}
        for name, expected in self.reference_output.items():
            if name not in outputs or outputs[name].shape != expected.shape:
                raise EngineError(f"{runner.description} gives no {name} of the reference's shape, {expected.shape}")
            errors[name] = float(np.linalg.norm(outputs[name] - expected) / (np.linalg.norm(expected) + 1e-6))
            if not errors[name] <= (_BOX_TOLERANCE if name == "boxes" else _TOLERANCE):
                raise EngineError(f"{runner.description} is {errors[name]:.0%} off the bundle's reference in {name}")
        return errors


def describe_bundle(folder: Path, manifest: Manifest, pixels: Bytes, outputs: Tensors) -> None:
    """Writes the manifest and reference beside the graphs. `outputs` are what the source framework gives `pixels`."""
    halves = {name: outputs[name].astype(np.float16) for name in OUTPUT_NAMES}
    np.savez_compressed(folder / REFERENCE, allow_pickle=False, pixels=pixels, **halves)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _read_manifest(path: Path) -> Manifest:
    if path.stat().st_size > _MAX_MANIFEST_BYTES:
        raise InputError(str(path), f"the file is over the limit of {_MAX_MANIFEST_BYTES} bytes")
    try:
        return Manifest.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(str(path), "this is not UTF-8 text; save it as UTF-8") from None
    except ValidationError as error:
        raise InputError(str(path), str(explain(error, Manifest))) from None


def _read_reference(path: Path) -> dict[str, np.ndarray]:
    try:
        arrays = read_arrays(path, _MAX_REFERENCE_BYTES)
        return {name: arrays[name] for name in ("pixels", *OUTPUT_NAMES)}
    except (KeyError, ValueError) as error:
        raise InputError(str(path), f"this is not a bundle's reference: {error}") from None


def _check_shapes(shapes: dict[str, tuple[int, ...]], manifest: Manifest, folder: Path) -> None:
    """Checks the reference's shapes against the manifest. The graph is later checked against the reference."""
    anchors, depth = shapes["existence"][-1:], shapes["log_drop"][-2:]
    expected = {
        "existence": (1, *anchors),
        "classes": (1, *anchors, len(manifest.classes)),
        "boxes": (1, *anchors, 4),
        "appearance": (1, *(0, 0, 0, *shapes["appearance"][1:])[-3:]),
        "water": (1, *(0, 0, *shapes["water"][1:])[-2:]),
        "log_drop": (1, *depth),
        "log_drop_sigma": (1, *depth),
    }
    for name, shape in expected.items():
        if shapes[name] != shape:
            raise InputError(str(folder), f"the output {name} is {shapes[name]}, where {MANIFEST} implies {shape}")
