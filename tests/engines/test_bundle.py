import json
import shutil
from contextlib import closing

import numpy as np
import pytest

from masthead.cli.probe import is_serving
from masthead.client import Client
from masthead.engines.bundle import BUNDLED, COMMERCIAL, Bundle
from masthead.engines.errors import EngineError
from masthead.engines.model import Model
from masthead.messages import InputError
from tests.support import masthead, running_daemon


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(BUNDLED, tmp_path / "my model")


def edit_manifest(folder, **changes):
    path = folder / "bundle.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_bundled_model_is_small_and_matches_pytorch():
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) < 20e6
    with closing(Model(Bundle.open(BUNDLED), "onnxruntime")) as model:
        assert "CC-BY-NC-SA-4.0" in model.description
        assert max(model.check().values()) < 0.001
        assert "CC-BY-NC-SA" in model.bundle.manifest.licence


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "a newer Masthead wrote this bundle"),
        ({"clases": []}, "did you mean 'classes'"),
        ({"classes": ["boat"]}, r"classes is \(1, \d+, 7\), where bundle.json implies \(1, \d+, 1\)"),
        ({"preprocessing": {"width_px": 640, "height_px": 640}}, r"not uint8 \(640, 640, 4\)"),
    ],
)
def test_a_manifest_that_does_not_fit_is_named(folder, changes, message):
    edit_manifest(folder, **changes)
    with pytest.raises(InputError, match=message):
        Bundle.open(folder)


def test_a_manifest_saved_on_windows_is_the_same(folder):
    path = folder / "bundle.json"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert Bundle.open(folder).manifest == Bundle.open(BUNDLED).manifest


@pytest.mark.parametrize(
    ("name", "message"),
    [("bundle.json", "invalid JSON"), ("reference.npz", "not a bundle's reference"), ("model.onnx", "cannot load")],
)
def test_a_file_cut_short_is_named(folder, name, message):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: len(content) // 2])
    with pytest.raises((InputError, EngineError), match=message):
        Model(Bundle.open(folder), "onnxruntime")


def test_a_graph_that_disagrees_with_its_reference_never_serves(folder):
    arrays = dict(np.load(folder / "reference.npz"))
    np.savez(folder / "reference.npz", **arrays | {"water": 1 - arrays["water"]})
    result = masthead("serve", "--listen", "127.0.0.1:0", "--metrics", "none", "--model", folder)
    assert result.returncode == 1 and not result.stdout
    assert "off the bundle's reference in water" in result.stderr


def test_a_config_names_a_bundle_beside_it(folder):
    edit_manifest(folder, name="harbour")
    (config := folder.parent / "daemon.yaml").write_text("model: my model\nruntime: OnnxRuntime\n")
    with running_daemon("--config", config) as daemon, Client(daemon.address) as client:
        assert client.status().engine.startswith("harbour ")
        assert is_serving(daemon.address)
    assert not is_serving(daemon.address)


def test_engines_check():
    result = masthead("engines", "check")
    assert result.returncode == 0 and "matches the reference" in result.stdout
    assert "this has no bundle.json" in masthead("engines", "check", "--model", BUNDLED / "model.onnx").stderr


def test_the_commercial_bundle_is_chosen_by_its_name():
    result = masthead("engines", "check", "--model", "commercial")
    assert result.returncode == 0, result.stderr
    assert "commercial" in result.stdout and "CC-BY-4.0 AND MIT" in result.stdout and "-NC" not in result.stdout
    assert sum(path.stat().st_size for path in COMMERCIAL.iterdir()) < 20e6
