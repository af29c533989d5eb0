"""`masthead pick` and `masthead label`, on a black box whose truth is known."""

import json
import shutil
from dataclasses import dataclass, replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml

from masthead.client import Client
from masthead.engines.outputs import overlaps
from masthead.messages import Source
from masthead.recordings.black_box import BlackBox
from masthead.sim import Camera, Gnss, Imu, Lidar, Simulator, scenarios
from masthead.sim.camera import WATER
from tests.support import masthead, running_daemon


@dataclass(frozen=True, kw_only=True)
class DullCamera(Camera):
    """It shows every thing in the colour of the water beside it, so the network misses them."""

    def sample(self, world, stamp_ns, rng):
        image = super().sample(world, stamp_ns, rng)
        rgb = cv2.inpaint(image.rgb(), cv2.dilate((image.sources >= 0).view(np.uint8), None), 2, cv2.INPAINT_TELEA)
        return replace(image, data=cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes())


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    folder, images = tmp_path_factory.mktemp("loop"), {}
    simulator = Simulator(scenarios.harbour(), [Lidar(columns=512, rate_hz=5), DullCamera(rate_hz=1), Imu(), Gnss()])
    with (
        running_daemon("--record", folder / "box", "--model", "none") as daemon,
        Client(daemon.address) as client,
        client.feed(simulator.rig, Source.SIMULATION) as feeder,
    ):
        for frame in simulator.frames(16):
            images |= {image.stamp_ns // 10**6: image for image in frame.images}
            feeder.send(frame)
    for command in (
        ("pick", folder / "box", "--out", folder / "picked", "--count", 8),
        ("label", folder / "picked", "--out", folder / "labelled", "--no-teacher", "--licence", "CC0-1.0"),
    ):
        result = masthead(*command)
        assert result.returncode == 0, result.stderr
    return SimpleNamespace(box=folder / "box", picked=folder / "picked", labelled=folder / "labelled", images=images)


def stamp_ms(path):
    return int(path.name.split("-")[0])


def test_the_held_out_images_come_well_after_all_the_others(loop):
    train, valid = ([stamp_ms(p) for p in loop.labelled.glob(f"{split}/images/*")] for split in ("train", "valid"))
    assert len(train) >= 3 and len(valid) >= 2
    assert min(valid) - max(train) >= 5000


def test_things_that_the_network_missed_get_their_true_boxes_and_the_shore_gets_none(loop):
    found = missed = invented = 0
    for path in loop.labelled.glob("*/labels/*.txt"):
        sources, shares = loop.images[stamp_ms(path)].sources, np.loadtxt(path, ndmin=2)[:, 1:]
        boxes = np.hstack([shares[:, :2] - shares[:, 2:] / 2, shares[:, :2] + shares[:, 2:] / 2]) * ((640, 360) * 2)
        rects = np.array([cv2.boundingRect((sources == k).view(np.uint8)) for k in range(6) if (sources == k).any()])
        iou = overlaps(np.hstack([rects[:, :2], rects[:, :2] + rects[:, 2:]]), boxes)
        found, missed = found + (iou.max(axis=1) > 0.3).sum(), missed + (iou.max(axis=1) <= 0.3).sum()
        invented += (iou.max(axis=0) == 0).sum()
    assert found > 2 * missed and invented <= 0.1 * found


def test_the_map_labels_much_of_the_image_and_calls_no_obstacle_water(loop):
    for path in loop.labelled.glob("*/water/*.png"):
        mask, is_water = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), loop.images[stamp_ms(path)].sources == WATER
        assert (mask[is_water] == 255).mean() > 0.3 and (mask[~is_water] == 0).mean() > 0.8
        assert (mask[~is_water] == 255).sum() < 20 and (mask[is_water] == 0).mean() < 0.01


def test_the_folder_says_who_labelled_it_and_carries_the_models_licence(loop):
    about = yaml.safe_load((loop.labelled / "data.yaml").read_text())
    assert about["labels"].startswith("model-labelled")
    assert {"CC0-1.0", "CC-BY-NC-SA-4.0"} <= set(about["licence"].split(" AND "))
    assert (loop.labelled / about["val"]).is_dir()
    assert (loop.labelled / "train/classes.txt").read_text().split() == list(about["names"].values())
    assert not loop.picked.stat().st_mode & 0o077 and not loop.labelled.stat().st_mode & 0o077


def test_labelling_again_keeps_what_a_person_has_mended(loop, tmp_path):
    shutil.copytree(loop.labelled, copy := tmp_path / "labelled")
    mended, lost = sorted(copy.glob("train/labels/*"))[:2]
    mended.write_text("0 0.5 0.5 0.1 0.1\n")
    expected = lost.read_text()
    lost.unlink()
    result = masthead("label", loop.picked, "--out", copy, "--no-teacher")
    assert "Labelled 1 images" in result.stdout
    assert mended.read_text() == "0 0.5 0.5 0.1 0.1\n" and lost.read_text() == expected
    assert (copy / "data.yaml").read_text() == (loop.labelled / "data.yaml").read_text()


def test_labelling_again_keeps_the_numbers_and_keys_of_an_edited_data_yaml(loop, tmp_path):
    shutil.copytree(loop.labelled, copy := tmp_path / "labelled")
    about = yaml.safe_load((copy / "data.yaml").read_text())
    merged = {number: "boat" if name == "buoy" else name for number, name in reversed(about["names"].items())}
    (copy / "data.yaml").write_text(yaml.safe_dump(about | {"names": merged, "test": "mine"}, sort_keys=False))
    assert masthead("label", loop.picked, "--out", copy, "--no-teacher").returncode == 0
    after = yaml.safe_load((copy / "data.yaml").read_text())
    assert merged.items() <= after["names"].items() and after["test"] == "mine"


def test_a_second_pick_adds_nothing_that_would_be_both_learned_and_held_out(loop, tmp_path):
    shutil.copytree(loop.labelled, copy := tmp_path / "labelled")
    for path in sorted(copy.glob("train/labels/*"))[::2]:  # The first pick chose other images.
        path.unlink()
    # A black box's time is the wall clock's, so the voyage's middle is found by its frames.
    times_s = [entry.time_s for entry in BlackBox(loop.box).entries(("/frames",))]
    assert masthead("pick", loop.box, "--out", tmp_path / "picked", "--duration", np.median(times_s)).returncode == 0
    assert "are left out" in masthead("label", tmp_path / "picked", "--out", copy, "--no-teacher").stdout
    train, valid = ([stamp_ms(p) for p in copy.glob(f"{split}/labels/*")] for split in ("train", "valid"))
    assert np.abs(np.subtract.outer(train, valid)).min() >= 5000


def test_bad_input_is_named_and_nothing_is_overwritten(loop, tmp_path):
    def refusal(*arguments):
        result = masthead(*arguments)
        assert result.returncode == 1 and "Traceback" not in result.stderr
        return " ".join(result.stderr.split())

    assert "choose a new or empty folder" in refusal("pick", loop.box, "--out", loop.picked)
    assert "holds other files" in refusal("label", loop.picked, "--out", loop.box, "--no-teacher")
    assert "needs a camera with a position" in refusal("pick", loop.picked, "--out", tmp_path / "none")
    shutil.copytree(loop.picked, copy := tmp_path / "picked")
    evidence = next(copy.glob("evidence/*.json"))
    evidence.write_text(json.dumps({"measured": [{"label": "boat", "corners": [0, 0, 2, 1]}]}))
    assert evidence.name in refusal("label", copy, "--out", tmp_path / "out", "--no-teacher")
    evidence.unlink()
    assert "nothing else can label" in refusal("label", copy, "--out", tmp_path / "out", "--no-teacher")
