"""Images that arrive together go to the GPU in one call, and one camera's trouble stays its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from masthead.engines.errors import GpuError
from masthead.engines.tensor_rt import batching, supervisor
from masthead.engines.tensor_rt.batching import Batcher
from tests.engines.models import NO_RADAR, RGB, opened


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(batching, "MAX_WAIT_S", 120)


def together(batcher, run, images):
    """Each image's future. Every thread is expected before any of them runs."""
    barrier = threading.Barrier(len(images))

    def camera(image):
        with batcher.expecting():
            barrier.wait(120)
            return run(image)

    with ThreadPoolExecutor(len(images)) as pool:
        return [pool.submit(camera, image) for image in images]


def test_a_camera_that_fails_before_the_call_costs_only_itself(patient):
    calls = []
    batcher = Batcher(lambda images: calls.append(sorted(images)) or [-image for image in images])
    first, broken, third = together(batcher, lambda number: batcher.run(12 // number), [1, 0, 3])
    assert (first.result(), third.result(), calls) == (-12, -4, [[4, 12]])
    assert isinstance(broken.exception(), ZeroDivisionError)


def test_a_camera_that_hangs_before_the_call_is_left_behind():
    batcher = Batcher(list)
    with batcher.expecting(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(batcher.run, 7).result(120) == 7


def test_a_failed_call_fails_each_of_its_images_and_no_later_one(patient):
    def run_batch(images):
        if len(images) > 1:
            raise GpuError("the GPU fell off the bus")
        return images

    batcher = Batcher(run_batch)
    errors = [future.exception() for future in together(batcher, batcher.run, [1, 2, 3])]
    assert all(isinstance(error, GpuError) and "off the bus" in str(error) for error in errors)
    assert batcher.run(4) == 4


@pytest.mark.parametrize(("max_batch", "waits"), [(8, 1), (2, 2)])
def test_the_gpu_is_waited_for_once_and_each_image_gets_what_it_would_alone(
    gpu, tmp_path, monkeypatch, patient, max_batch, waits
):
    monkeypatch.setattr(supervisor, "MAX_BATCH", max_batch)
    images = [RGB, RGB[:, ::-1].copy(), RGB[::-1].copy()]
    with opened(tmp_path) as model:
        alone = [model.detect(rgb, NO_RADAR) for rgb in images]
        before = gpu.count("synchronize"), gpu.count("allocate")
        futures = together(model._runner.batcher, lambda rgb: model.detect(rgb, NO_RADAR), images)
        assert (gpu.count("synchronize") - waits, gpu.count("allocate")) == before
    for expected, future in zip(alone, futures, strict=True):
        assert np.array_equal(future.result().water, expected.water)
        assert np.array_equal(future.result().boxes, expected.boxes)
