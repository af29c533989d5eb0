"""The kernels that relate targets to objects and to each other, against slow and obvious versions."""

import math

import numpy as np
import pytest

from masthead.perception.coverage import Coverage, Sector
from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import Observation, Shape, Viewpoint
from masthead.perception.records import new_rows
from masthead.perception.shapes import nearest_boxes, with_axes
from masthead.perception.tracking import doubts, duplicates, merging
from masthead.perception.tracking.association import Pairs
from masthead.perception.tracking.boxes import ON_M, under_box, under_point
from masthead.perception.tracking.lifecycle import LOST
from masthead.perception.tracking.measuring import Objects, SensorNumbers, centers_of
from masthead.perception.tracking.shadows import Shadow
from masthead.perception.tracking.targets import Details, Targets
from masthead.perception.tracking.visibility import record_misses

pytestmark = pytest.mark.parametrize("seed", range(4))

COUNT, VIEW = 40, Viewpoint("lidar", 0.0, np.zeros(2), 2.0, 0.3, 0.01)


def random_boxes(rng):
    return rng.uniform([0, 0, 2, 0, -1.5], [25, 25, 8, 2, 1.5], (COUNT, 5))


def find_under(boxes, reach_m, others, among):
    return np.append(among, -1)[nearest_boxes(boxes, np.zeros(len(boxes)) + reach_m, others[among])]


def crowd(seed):
    """Targets and objects that overlap in every way, and some pairs of them."""
    rng, targets = np.random.default_rng(seed), Targets()
    seen = [Observation(VIEW, Shape(rng.choice([0, 2])), box, box[None, :2], 0.9) for box in random_boxes(rng)]
    objects = Objects([FusedObject([each], each.box, each.outline_m) for each in seen], 0.0, SensorNumbers())
    targets.add([Details(each) for each in seen])
    targets.boxes, lifecycles = random_boxes(rng), targets.lifecycles
    targets.filters["position_m"], targets.summaries["length_m"] = targets.boxes[:, :2] @ (1, 1j), targets.boxes[:, 2]
    targets.filters["covariance"] = np.eye(5) * rng.uniform(0.01, 0.5, (COUNT, 1, 1))
    for name in ("is_hull", "is_slender", "may_move"):
        targets.summaries[name] = rng.random(COUNT) < 0.6
    lifecycles["is_confirmed"], lifecycles["is_weak"] = rng.random((2, COUNT)) < 0.6
    lifecycles["sensor_bits"], lifecycles["hits"], lifecycles["streak"] = rng.integers(1, 4, (3, COUNT))
    lifecycles["score"], lifecycles["existence_sum"] = 2.0, rng.random(COUNT)
    return rng, targets, objects, Pairs(np.arange(10, COUNT), rng.permutation(np.arange(10, COUNT)))


def test_the_box_under_a_box_or_a_point_is_the_nearest_candidate(seed):
    rng = np.random.default_rng(seed)
    boxes, others, is_candidate = random_boxes(rng), random_boxes(rng), rng.random(COUNT) < 0.5
    found = [under_box(with_axes(boxes), k, 0.8, with_axes(others), is_candidate) for k in range(COUNT)]
    assert found == find_under(boxes, 0.8, others, is_candidate.nonzero()[0]).tolist()
    found = [under_point(complex(*box[:2]), 0.8, others, is_candidate) for box in boxes]
    assert found == find_under(centers_of(boxes), 0.8, others, is_candidate.nonzero()[0]).tolist()


def test_a_part_lies_on_a_confirmed_target_that_is_no_smaller(seed):
    _, targets, objects, pairs = crowd(seed)
    summaries, expected = targets.summaries, {}
    for index, seen in enumerate(objects.rows[:10]):
        may_own = summaries["is_hull"] & summaries["may_move"] if seen.shape == 0 else summaries["is_slender"]
        among = pairs.rows[(may_own & targets.lifecycles["is_confirmed"])[pairs.rows]]
        reach_m = ON_M + 2 * (seen.xx_m2 * seen.yy_m2 - seen.xy_m2**2) ** 0.25
        row = find_under(objects.boxes[[index]], reach_m, targets.boxes, among).item()
        if row >= 0 and seen.length_m <= targets.boxes[row, 2] + 1:
            expected[index] = row
    assert merging.owners_of_parts(targets, objects, np.arange(10), pairs) == expected != {}


def test_a_confirmed_target_inside_anothers_object_is_not_missed(seed):
    _, targets, objects, pairs = crowd(seed)
    under = find_under(centers_of(targets.boxes[:10]), ON_M, objects.boxes, pairs.indices)
    shares = (under >= 0) & targets.lifecycles["is_confirmed"][:10]
    missed, is_shared = merging.find_missed(targets, objects, pairs, 1.0)
    assert (missed.tolist(), set(is_shared.nonzero()[0])) == ((~shares).nonzero()[0].tolist(), set(under[shares]))


def test_a_duplicate_is_missed_and_lies_on_a_detected_hull(seed):
    rng, targets, _, _ = crowd(seed)
    targets.lifecycles["last_hit_s"], targets.lifecycles["state"][:5] = rng.choice([7.0, 8.9, 9.0], COUNT), LOST
    last_hit_s, is_alive = targets.lifecycles["last_hit_s"], np.arange(COUNT) >= 5
    missed, hulls = (
        (is_alive & (last_hit_s == 7)).nonzero()[0],
        is_alive & (last_hit_s == 9) & targets.summaries["is_hull"],
    )
    reach_m = np.sqrt(2 * targets.filters["covariance"][missed, 0, 0])
    kept = find_under(targets.boxes[missed], reach_m, targets.boxes, hulls.nonzero()[0])
    assert duplicates.duplicates(targets, 9.0) == list(zip(kept[kept >= 0], missed[kept >= 0], strict=True)) != []


def test_ghosts_and_extra_clusters_are_held_back(seed):
    rng, targets, _, _ = crowd(seed)
    lifecycles, summaries, shapes = targets.lifecycles, targets.summaries, rng.integers(5, size=COUNT)
    targets.outlines["shape"], targets.outlines["sensor_m"], targets.outlines["range_sigma_m"] = shapes, 9 + 3j, 0.5
    centers, is_confirmed = centers_of(targets.boxes), lifecycles["is_confirmed"]
    reflectors, hulls = ((is_confirmed & summaries[name]).nonzero()[0] for name in ("is_slender", "is_hull"))
    is_faint = ((shapes == Shape.CLUSTER) & lifecycles["is_weak"]) | (shapes == Shape.POINT)
    halfway = (centers + np.array([9, 3, 0, 0, 0])) / 2
    is_ghost = is_faint & (lifecycles["sensor_bits"] < 3) & (find_under(halfway, 1.2, targets.boxes, reflectors) >= 0)
    is_extra = np.isin(shapes, (Shape.CLUSTER, Shape.WIDTH)) & (find_under(centers, ON_M, targets.boxes, hulls) >= 0)
    doubts.hold_back_echoes(targets, 1.0, 2.5)
    is_held = ~is_confirmed & (is_ghost | is_extra)
    np.testing.assert_array_equal(lifecycles["score"], np.where(is_held, 1.25, 2.0))
    np.testing.assert_array_equal(lifecycles["streak"] == 0, is_held)


def test_a_scan_misses_what_its_sensor_has_detected_and_has_in_view(seed):
    _, targets, _, _ = crowd(seed)
    sectors, lifecycles, rows = [Sector(2.5, 1.2, 12.0), Sector(0.0, 0.0)], targets.lifecycles, np.arange(COUNT)
    coverage = [Coverage(f"{k}", 0.0, np.array([12.0, 9.0]), sector=sector) for k, sector in enumerate(sectors)]
    shadows = new_rows(Shadow, 1)
    shadows["nearest_m"] = 20.0
    places_m = targets.filters["position_m"]
    offsets_m, is_clear = places_m - (12 + 9j), np.abs(places_m) - targets.boxes[:, 2] / 2 <= 21
    in_view = [(np.abs(np.angle(offsets_m / np.exp(2.5j))) < 1.2) & (np.abs(offsets_m) < 12) & is_clear, is_clear]
    is_missed = (lifecycles["sensor_bits"] & [[1], [2]] > 0) & (in_view | ~lifecycles["is_confirmed"])
    record_misses(targets, rows, coverage, SensorNumbers(), shadows)
    np.testing.assert_array_equal(lifecycles["missed_scans"][:, :2].T, is_missed)
    penalties = np.minimum(0.3, 0.7 * lifecycles["existence_sum"] / lifecycles["hits"])
    np.testing.assert_allclose(lifecycles["score"], 2 - penalties * is_missed.any(axis=0))


def test_targets_keep_their_records_and_outlines_as_others_come_and_go(seed):
    rng, targets, outlines_m = np.random.default_rng(seed), Targets(), {}
    for _ in range(20):
        for row in targets.add([None] * rng.choice([0, 1, 7, 12, 30])):
            assert (targets.lifecycles["id"][row], targets.lifecycles["measured_s"][row]) == (0, -math.inf)
            targets.lifecycles["id"][row] = number = len(outlines_m) + 1
            outlines_m[number] = rng.normal(size=(rng.integers(1, 6), 2)) @ (1, 1j)
            targets.set_outline(row, outlines_m[number])
        targets.summarize()
        ids = targets.lifecycles["id"].copy()
        if rng.random() < 0.5:
            targets.keep(kept := (rng.random(len(targets)) < 0.7).nonzero()[0])
            ids = ids[kept]
        vertices_m, starts = targets.pack_outlines()
        assert targets.lifecycles["id"].tolist() == ids.tolist()
        for row, number in enumerate(ids):
            np.testing.assert_array_equal(vertices_m[starts[row] : starts[row + 1]], outlines_m[number])
            np.testing.assert_array_equal(targets.outline_m(row), outlines_m[number])
