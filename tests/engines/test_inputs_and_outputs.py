import numpy as np
import pytest

from masthead.engines.depth import range_times_drop
from masthead.engines.detector import run_network
from masthead.engines.inputs import fitted_size_px, with_heat
from masthead.engines.outputs import overlaps
from masthead.geometry import Lens


@pytest.mark.parametrize("seed", range(5))
def test_the_heat_is_a_sum_of_gaussians_that_narrow_with_range(seed):
    rng = np.random.default_rng(seed)
    returns = rng.uniform([-10, -10, 2], [90, 60, 150], (30, 3))
    rgb = rng.integers(0, 256, (48, 80, 3), np.uint8)
    y, x = np.mgrid[:48, :80, :1][:2] + 0.5
    sigma = np.clip(120 / returns[:, 2], 2, 8)
    dx, dy = (x - returns[:, 0]) / sigma, (y - returns[:, 1]) / sigma
    heat = (np.exp(-(dx**2 + dy**2) / 2) * (np.abs(dx) <= 3) * (np.abs(dy) <= 3)).sum(axis=2)
    pixels = with_heat(rgb, returns)
    assert (pixels[..., :3] == rgb).all()
    np.testing.assert_allclose(pixels[..., 3], 255 * np.sqrt(np.minimum(heat / 3, 1)), atol=1.01)


def test_an_image_is_stretched_only_a_little():
    assert fitted_size_px((1920, 1080), (768, 448)) == fitted_size_px((640, 480), (768, 448)) == (768, 448)
    assert fitted_size_px((1242, 375), (768, 448)) == (768, 313)
    assert fitted_size_px((1, 16000), (768, 448)) == (1, 448)


def test_overlap_is_the_shared_cells_over_all_cells():
    rng = np.random.default_rng(0)
    boxes = np.sort(rng.integers(0, 12, (30, 2, 2)), axis=1).reshape(-1, 4)
    cells = [{(x, y) for x in range(left, right) for y in range(top, bottom)} for left, top, right, bottom in boxes]
    expected = [[len(a & b) / max(len(a | b), 1) for b in cells] for a in cells[:7]]
    np.testing.assert_allclose(overlaps(boxes[:7].astype(float), boxes.astype(float)), expected)
    assert overlaps(np.empty((0, 4)), np.ones((3, 4))).shape == (0, 3)


def test_outputs_come_back_in_the_images_own_terms():
    """A 64 x 128 image fills 43 x 64 of a 128 x 64 input. Two anchors agree, one is in the padding, one is nested."""

    def run(pixels):
        assert pixels[10, 42, 0] == 7 and pixels[10, 43, 0] == 114 and pixels[..., 3].argmax() == 32 * 128 + 21
        tensors = {
            "existence": [[0.6, 0.6, 0.9, 0.2]],
            "classes": [[[1, 0], [0.5, 0.5], [0, 1], [1, 0]]],
            "boxes": [[[10, 16, 21, 32], [11.5, 16, 22, 32], [60, 0, 70, 9], [12, 18, 16, 24]]],
            "appearance": np.ones((1, 4, 8, 16)),
            "water": np.tile(np.arange(32), (1, 16, 1)),
            "log_drop": np.full((1, 8, 16), np.log(16)),
            "log_drop_sigma": np.ones((1, 8, 16)),
        }
        return {name: np.array(values, np.float32) for name, values in tensors.items()}

    output = run_network(run, (128, 64), np.full((128, 64, 3), 7, np.uint8), np.array([[32.0, 65, 50]]))
    np.testing.assert_allclose(output.boxes, [[0.25, 0.25, 0.5, 0.5]])
    assert (output.classes[0], output.scores[0]) == pytest.approx((0, 0.45))
    assert output.water.shape == (16, 11) and np.exp(output.log_drop) == pytest.approx(0.25)
    np.testing.assert_allclose(output.appearance, 0.5)


@pytest.mark.parametrize("fov_deg", [60, 118, 170])
@pytest.mark.parametrize("bearing_deg", [0, 25])
def test_the_drop_of_far_water_is_its_pixels_below_the_horizon(fov_deg, bearing_deg):
    lens, bearing_rad = Lens.from_fov(fov_deg, 640, 360), np.radians(bearing_deg)
    place_m = np.array([[40 * np.sin(bearing_rad), 1.2, 40 * np.cos(bearing_rad)]])
    pixels = lens.project(place_m)
    range_m = range_times_drop(lens, pixels, lens.unproject(pixels), 1.2) / (pixels[0, 1] - lens.cy_px)
    assert range_m == pytest.approx(np.linalg.norm(place_m), rel=1e-3)
