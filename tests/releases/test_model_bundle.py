"""A release's model bundle opens whole, and gives the outputs that it stored."""

import json
from contextlib import closing

from masthead.engines.bundle import Bundle
from masthead.engines.model import Model
from masthead.engines.onnx_runtime import OnnxRunner


def test_its_manifest_and_both_graphs_are_kept_and_it_takes_the_fast_path(release, caplog):
    folder = release / "engines/masthead/engines/compact"
    bundle = Bundle.open(folder)
    assert bundle.manifest.model_dump(mode="json") == json.loads((folder / "bundle.json").read_text())
    with closing(Model(bundle, "onnxruntime")) as model:
        assert max(model.check().values()) < 0.001
    assert not caplog.records
    assert bundle.graph(half=True) == (folder / "model.fp16.onnx").read_bytes()
    bundle.check(OnnxRunner(bundle.graph(half=True)))
