import cv2
import numpy as np
import pytest
import torch

from masthead.engines.bundle import BUNDLED, Bundle
from masthead.messages import InputError
from masthead.training.data.generated import generate
from masthead.training.inference import InferenceNetwork
from masthead.training.network import PRESETS, GeoRvf
from masthead.training.warm_start import load_bundle
from tests.support import masthead

BUNDLE = Bundle.open(BUNDLED)
PIXELS = torch.from_numpy(BUNDLE.reference_input)[None]


@pytest.mark.parametrize("training", [False, True])
def test_a_bundle_read_back_gives_its_own_outputs_and_has_room_for_a_new_class(training):
    known = len(BUNDLE.manifest.classes)
    network = GeoRvf(PRESETS["compact"].backbone(), known + 1)
    load_bundle(network, BUNDLE, PIXELS)
    with torch.no_grad():
        existence, classes, boxes, _, water, *_ = InferenceNetwork(network, BUNDLE.manifest.input_px).train(training)(
            PIXELS
        )
    shares = classes[..., :known] / classes[..., :known].sum(-1, keepdim=True)
    for name, output in {"existence": existence, "classes": shares, "boxes": boxes, "water": water}.items():
        expected = BUNDLE.reference_output[name]
        assert np.linalg.norm(output.numpy() - expected) < 0.03 * np.linalg.norm(expected), name


def test_a_bundle_of_another_preset_is_refused():
    with pytest.raises(InputError, match="not of this --preset"):
        load_bundle(GeoRvf(PRESETS["paper"].backbone(), 7), BUNDLE, PIXELS)


def test_fine_tuning_reports_before_and_after_and_keeps_the_classes_and_the_licence(tmp_path):
    example = generate(3)
    boxes = [obj.box_px / (example.size_px * 2) for obj in example.objects]
    for split in ("train", "valid"):
        for folder in ("images", "labels"):
            (tmp_path / split / folder).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / split / "images/a.png"), example.rgb[..., ::-1])
        np.savetxt(tmp_path / split / "labels/a.txt", [[0, *(b[:2] + b[2:]) / 2, *(b[2:] - b[:2])] for b in boxes])
    (tmp_path / "data.yaml").write_text("names: [swan]\nlicence: CC0-1.0")
    options = "--steps", 2, "--batch", 2, "--simulated", 0, "--generated", 0, "--no-pretrained", "--teacher"
    result = masthead("train", tmp_path, "--model", BUNDLED, "--out", tmp_path / "run", *options)
    assert result.returncode == 0, result.stderr
    assert "Before: AP25" in result.stdout and "After: AP25" in result.stdout
    assert torch.load(tmp_path / "run/checkpoint.pt")["history"]["scores"][0]["AP25, any class"] > 0.2
    manifest = Bundle.open(tmp_path / "run/bundle").manifest
    assert manifest.classes == (*BUNDLE.manifest.classes, "swan")
    assert set(manifest.licence.split(" AND ")) == {"CC0-1.0", *BUNDLE.manifest.licence.split(" AND ")}
    assert "'start'" in masthead("train", tmp_path, "--out", tmp_path / "run", *options).stderr
