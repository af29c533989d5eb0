import numpy as np
import pytest

from masthead.geometry import Pose
from masthead.sim import fleet
from masthead.sim.raycast import Scenery
from masthead.training.augment import source_shares
from masthead.training.data.example import OBSTACLE, WATER, Entry, Source, window
from masthead.training.data.generated import generate
from masthead.training.scenery.mesh import Paint, box, join
from masthead.training.scenery.raster import Viewpoint, rasterize

VIEW = Viewpoint((160, 120), focal_px=100.0, horizon_px=50.0, height_m=1.5)
GREY = Paint(np.full(3, 0.5))


@pytest.mark.parametrize("at_m", [(1, 9, 0), (3, 1, 0)], ids=["ahead", "partly behind the camera"])
def test_the_rasterizer_agrees_with_the_simulators_ray_caster(at_m):
    triangle, depth_m = rasterize(box((0, 0, -0.5), (3, 8, 2.7), GREY).placed(at_m), VIEW)
    right, up = np.broadcast_arrays(*VIEW.rays())
    rays = np.stack([right, np.ones_like(up), up], -1).reshape(-1, 3).astype(np.float64)
    lengths, camera_m = np.linalg.norm(rays, axis=1), np.array([0, 0, VIEW.height_m])
    scenery = Scenery([(fleet.crate(3, 8, 2.2), Pose(np.eye(3), np.array(at_m, float)), np.zeros(3))])
    ahead_m = (scenery.cast(camera_m, camera_m, rays / lengths[:, None]).range_m / lengths).reshape(up.shape)
    seen = np.isfinite(ahead_m) & (VIEW.height_m + up * ahead_m >= 0)
    assert seen.sum() > 1000 and ((triangle >= 0) != seen).mean() < 0.002
    np.testing.assert_allclose(depth_m[seen & (triangle >= 0)], ahead_m[seen & (triangle >= 0)], rtol=1e-4)


def test_a_reflection_hangs_from_the_waterline():
    wall = box((0, 10.5, -0.5), (4, 1, 2.5), GREY)  # its face is 10 m off, and 2 m high
    direct, mirrored = (np.flatnonzero(rasterize(wall, VIEW, mirrored=m)[0][:, 80] >= 0) for m in (False, True))
    assert (direct[0], direct[-1], mirrored[-1]) == (45, 64, 84)


def test_joined_things_keep_their_own_labels():
    cube = box((0, 0, 0), (1, 1, 1), GREY)
    boat = join([cube, cube.labelled("sailor")]).labelled("boat")
    scene = join([boat, cube, boat])
    firsts = scene.parts[:: len(cube.parts)]
    assert [scene.labels[part] for part in firsts] == ["boat", "sailor", "", "boat", "sailor"]
    assert len(set(firsts)) == 5


@pytest.mark.parametrize("seed", range(6))
def test_a_scenes_labels_agree_with_each_other(seed):
    example = generate(seed)
    assert (example.rgb == generate(seed).rgb).all()
    assert all((example.surface[window(obj.box_px)][obj.mask] == OBSTACLE).all() for obj in example.objects)
    rows = np.nonzero(water := (example.surface == WATER) & (example.drop_px > 10))[0]
    assert np.ptp(rows - example.drop_px[water]) < 0.01, "the water's drop must count from one horizon"
    assert ((example.returns[:, :2] >= 0) & (example.returns[:, :2] < example.size_px)).all()


@pytest.mark.parametrize(
    ("counts", "shares"),
    [
        ({"real": 1000, "simulated": 5, "generated": 5}, [0.45, 0.1, 0.45]),
        ({"real": 50_000, "generated": 5}, [0.9, 0.1]),
        ({"real": 5, "simulated": 5}, [0.9, 0.1]),
        ({"simulated": 5}, [1]),
    ],
)
def test_generated_scenes_give_way_as_real_images_grow_in_number(counts, shares):
    sources = [Source(kind, ("buoy",), [Entry((), None)] * count, kind=kind) for kind, count in counts.items()]
    assert source_shares(sources) == pytest.approx(shares)
