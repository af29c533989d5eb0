import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from masthead.engines.bundle import Bundle, Manifest, Preprocessing
from masthead.engines.cpu_graph import rewrite_for_cpu
from masthead.engines.detector import run_network
from masthead.engines.onnx_runtime import OnnxRunner
from masthead.training.augment.framing import reframe
from masthead.training.batches import collate
from masthead.training.data.example import UNKNOWN
from masthead.training.data.simulated import open_simulated
from masthead.training.data.waterscenes import CLASSES
from masthead.training.export import export
from masthead.training.inference import InferenceNetwork
from masthead.training.losses import Objective
from masthead.training.network import PRESETS, GeoRvf, anchors
from masthead.training.network.depthwise import DepthwiseConv
from masthead.training.recipe import Recipe
from masthead.training.trainer import Trainer
from masthead.training.validation import validate
from tests.support import masthead, read_scenes

SMALL_PX = 256, 128


@pytest.fixture(scope="module")
def views():
    rng, examples = np.random.default_rng(0), [entry.load() for entry in open_simulated(3).train]
    return [reframe(example, SMALL_PX, 1.0, example.objects[0].box_px[:2], rng) for example in examples]


def test_the_paper_preset_is_the_papers_size():
    network = GeoRvf(PRESETS["paper"].backbone(), 7).eval().requires_grad_(False)
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 640, 640, 4, dtype=torch.uint8), anchors(640, 640))
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(9.5e6, rel=0.25)
    assert counter.get_total_flops() == pytest.approx(10.3e9, rel=0.25)


def test_the_paper_preset_overfits_exports_and_serves(views, tmp_path):
    recipe = Recipe("paper", SMALL_PX, steps=320, batch=3, learning_rate=0.004)
    trainer, batch = Trainer(recipe, len(CLASSES), torch.device("cpu"), pretrained=False), collate(views, CLASSES)
    losses = torch.stack([trainer.step(batch) for _ in range(recipe.steps)])
    assert (losses[-1] < 0.6 * losses[0]).all()
    look = partial(run_network, InferenceNetwork(trainer.averaged, SMALL_PX).run, SMALL_PX)
    scores = validate(lambda view: look(view.rgb, view.returns), views, CLASSES)
    assert scores["mAP50"] > 0.85 and scores["water IoU"] > 0.95

    shape = Preprocessing(width_px=640, height_px=640)
    manifest = Manifest(name="paper", version="test", licence="", classes=CLASSES, preprocessing=shape)
    bundle = export(InferenceNetwork(trainer.averaged, (640, 640)), manifest, tmp_path / "bundle")
    assert b"site-packages" not in bundle.graph(half=False)
    for avx512 in (False, True):
        assert max(bundle.check(OnnxRunner(rewrite_for_cpu(bundle.graph(half=False), avx512=avx512))).values()) < 0.001
    result = masthead("demo", "--seconds", 0.5, "--model", bundle.folder, "--out", tmp_path / "scenes.jsonl")
    assert result.returncode == 0, result.stderr
    assert any(scene["water_masks"] for scene in read_scenes(tmp_path / "scenes.jsonl"))


def test_a_task_with_no_label_adds_neither_term(views):
    batch = collate(views, CLASSES)
    batch.log_drop.fill_(torch.nan)
    batch = batch._replace(objects=batch.objects[:0])
    network, objective, anchors_px = GeoRvf(PRESETS["compact"].backbone(), 7), Objective(), anchors(*SMALL_PX)
    total, losses = objective(network(batch.pixels, anchors_px), batch, anchors_px)
    total.backward()
    assert losses.isnan().tolist() == (objective.log_variances.grad == 0).tolist() == [False, False, True, True]
    assert all(p.grad.isfinite().all() for p in (*network.parameters(), *objective.parameters()) if p.requires_grad)


def test_unknown_pixels_teach_nothing_of_water(views):
    assert (collate(views, CLASSES).water[:, 1] > 0).any()
    unknown = [type(view)(view.rgb, np.full_like(view.surface, UNKNOWN), []) for view in views]
    assert not collate(unknown, CLASSES).water[:, 1].any()


@pytest.mark.parametrize(("kernel", "stride"), [((5, 5), 1), ((5, 5), 2), ((3, 3), 2), ((1, 11), 1)])
def test_the_quick_depthwise_gradients_are_pytorchs(kernel, stride):
    torch.manual_seed(0)
    layer, features = DepthwiseConv(8, kernel, stride), torch.randn(2, 8, 14, 12, requires_grad=True)
    quick, plain = (
        torch.autograd.grad(layer.train(training)(features).sin().sum(), (features, layer.weight))
        for training in (True, False)
    )
    torch.testing.assert_close(quick, plain, atol=1e-4, rtol=1e-4)


def test_training_under_torchrun_resumes_alone_and_exports(tmp_path):
    options = ["train", "--out", tmp_path, "--simulated", 2, "--generated", 2, "--batch", 2, "--no-pretrained"]
    torchrun = "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"
    command = [sys.executable, "-m", *torchrun, "-m", "masthead.cli", *map(str, options), "--steps", "3"]
    subprocess.run(command, check=True, timeout=600)
    result = masthead(*options, "--steps", 5)
    assert result.returncode == 0, result.stderr
    assert list(torch.load(tmp_path / "checkpoint.pt")["history"]["losses"]) == [3, 5]
    assert Bundle.open(tmp_path / "bundle").manifest.version.endswith(".5")
    assert (tmp_path / "curves.png").stat().st_size
    assert "choose another folder" in masthead(*options, "--preset", "paper").stderr
