"""The kernels of the camera and of fusion, against slow, obvious versions."""

import math
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.optimize import linear_sum_assignment

from masthead.geometry import Lens, Pose, rotation_from_axes, rotation_from_rpy
from masthead.messages import ImageBox
from masthead.perception.camera import View, horizon, lifting, plausibility
from masthead.perception.camera.anchors import Anchors, Returns
from masthead.perception.camera.correction import correct
from masthead.perception.camera.image_points import ImagePoints, by_vision, sample
from masthead.perception.camera.maps import water_mask
from masthead.perception.camera.panorama import COLUMNS, Sectors
from masthead.perception.camera.saliency import salient_contours
from masthead.perception.camera.tiles import TILE_PX, smooth_lab_tiles
from masthead.perception.coverage import FAN_FREE, FAN_LIKELY, FAN_OCCUPIED
from masthead.perception.fusion import FusedObject, fuse, image_boxes
from masthead.perception.fusion.matching import match_boxes
from masthead.perception.measurements import (
    ImageObjects,
    InverseRange,
    Measurements,
    Observation,
    Recognition,
    Shape,
    Viewpoint,
)

LENS = Lens.from_fov(90, 640, 360)
POSE = Pose(rotation_from_rpy(0.05, 0.02, 0.0) @ rotation_from_axes("RDF"), np.array([0.0, 0.0, 2.0]))
VIEW = View("camera", 0.0, np.zeros((180, 320, 3), np.uint8), LENS, POSE, 0.01)
LIDAR = Viewpoint("lidar", 0.0, np.zeros(2), 2.0, 0.05, 0.002)


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


def square(x_m, y_m, side_m, viewpoint=LIDAR, shape=Shape.OUTLINE, existence=0.9):
    outline_m = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * side_m / 2 + (x_m, y_m)
    z_range_m = (0.1, 1.5) if shape is Shape.OUTLINE else None
    return Observation(viewpoint, shape, np.array([x_m, y_m, side_m, side_m, 0.0]), outline_m, existence, z_range_m)


def objects_of(parts):
    return [FusedObject([part], part.box, part.outline_m) for part in parts]


def test_a_map_is_sampled_bilinearly(rng):
    cells, pixels = np.float32(rng.random((18, 32))), rng.uniform(-50, (700, 400), (300, 2))
    expected = map_coordinates(cells, ((pixels + 0.5) / 20 - 0.5).T[::-1], order=1, mode="nearest")
    np.testing.assert_allclose(sample(cells, VIEW, pixels), expected, atol=1e-6)
    expected[~VIEW.contains(pixels)] = np.nan
    np.testing.assert_allclose(sample(cells, VIEW, pixels, nan_outside=True), expected, atol=1e-6)


def test_a_point_afloat_is_ranged_by_the_product_of_the_network_and_the_plane(rng):
    pixels = rng.uniform((0, 200), (639, 359), (100, 2))
    maps = np.float32(rng.uniform(((-3,), (0.1,)), ((-1,), (0.5,)), (2, 18 * 32))).reshape(2, 18, 32)
    output, directions = (
        SimpleNamespace(log_drop=maps[0], log_drop_sigma=maps[1]),
        LENS.unproject(pixels) @ POSE.rotation.T,
    )
    network = by_vision(ImagePoints.of(pixels, directions, np.zeros(100, bool)), VIEW, output)
    fused = by_vision(ImagePoints.of(pixels, directions), VIEW, output)

    level = np.hypot(*directions.T[:2])
    plane_per_m, angle_rad = -directions[:, 2] / level / 2, math.hypot(0.01, math.radians(0.3), 0.9 / LENS.fy_px)
    variances = np.array([network.sigma_per_m, np.hypot(angle_rad / level**2, 0.07 * plane_per_m) / 2]) ** 2
    inflation = np.maximum((plane_per_m - network.per_m) ** 2 / variances.sum(axis=0), 1)
    np.testing.assert_allclose(fused.per_m, np.average([network.per_m, plane_per_m], 0, 1 / variances))
    np.testing.assert_allclose(fused.sigma_per_m**2, inflation / (1 / variances).sum(axis=0))


@pytest.mark.parametrize("width_rad", [0.012, 0.03])
def test_each_sector_holds_its_nearest_return(rng, width_rad):
    sectors, camera_m = Sectors(rng.uniform(-4, 4), width_rad), rng.normal(size=2)
    place = rng.integers(-30, COLUMNS + 30, 400) + 0.5
    azimuth_rad, distance_m = sectors.azimuth_rad(place), rng.uniform(2, 500, 400)
    points_m = np.float32([distance_m * np.cos(azimuth_rad), distance_m * np.sin(azimuth_rad), 0 * place])
    points_m[:2] += camera_m[:, None]
    is_clutter = rng.random(400) < 0.2
    found = Returns.of([Measurements(LIDAR, [], points_m, is_clutter)], camera_m, sectors)
    used = ~is_clutter & (distance_m < 400)
    expected_m = [distance_m[used & (place == column + 0.5)].min(initial=np.inf) for column in range(COLUMNS)]
    np.testing.assert_allclose(found.nearest_m, expected_m, rtol=1e-5)


def test_anchors_correct_the_other_points_as_a_gaussian_process(rng):
    azimuth_rad, at = rng.uniform(-1, 1, 40), rng.permutation(40)[:12]
    vision = InverseRange(rng.uniform(0.01, 0.1, 40), rng.uniform(0.002, 0.02, 40))
    radar = InverseRange(rng.uniform(0.01, 0.1, 12), rng.uniform(0.001, 0.01, 12))
    corrected = correct(azimuth_rad, vision, Anchors(at, radar)).inverse_range

    turn_rad, log_m = azimuth_rad - azimuth_rad[:, None], np.log(vision.distance_m(1.0))
    apart2 = (2 * np.sin(turn_rad / 2) / math.radians(8)) ** 2 + ((log_m - log_m[:, None]) / 0.35) ** 2
    prior = 0.4 * np.cos(turn_rad) + 0.5 * np.exp(-apart2 / 2) + 0.1 * np.eye(40)
    prior *= np.outer(vision.sigma_per_m, vision.sigma_per_m)
    gain = prior[:, at] @ np.linalg.inv(prior[np.ix_(at, at)] + np.diag(radar.sigma_per_m**2))
    np.testing.assert_allclose(corrected.per_m, vision.per_m + gain @ (radar.per_m - vision.per_m[at]), atol=1e-6)
    np.testing.assert_allclose(corrected.sigma_per_m**2, np.diag(prior - gain @ prior[at]), rtol=1e-4)


def test_a_fan_is_free_only_in_whole_clear_steps_that_a_radar_covers(rng):
    columns, azimuths_rad = rng.integers(0, 20, 40), np.linspace(-1, 1, 20)
    spans, clear = rng.uniform(-5, 70, (3, 2, 40)), rng.integers(-1, 70, 20).astype(float)
    spans[2, 1], spans[2, 0, :20], spans[1, 0, 0] = spans[2, 0] + 2, np.inf, np.nan
    cells, radar = (
        np.zeros((20, 60), np.uint8),
        np.array([[-3.0, 1.0, math.cos(0.2), math.sin(0.2), math.cos(0.7), 45]]),
    )
    lifting._paint(columns, spans, azimuths_rad, radar, clear, cells)

    steps, expected = np.arange(60), np.zeros_like(cells)
    places = (np.exp(1j * azimuths_rad)[:, None] * (steps + 1) - (-3 + 1j)) * np.exp(-0.2j)
    confirmed = (np.abs(np.angle(places)) < 0.7) & (np.abs(places) < 45) & (steps < clear[:, None])
    for value, (starts, stops) in zip((FAN_LIKELY, FAN_FREE, FAN_OCCUPIED), spans, strict=True):
        for column, start, stop in zip(columns, starts, stops, strict=True):
            filled, touched = (start <= steps) & (steps + 1 <= stop), (start < steps + 1) & (steps < stop)
            expected[column, {FAN_LIKELY: filled, FAN_FREE: filled & confirmed[column]}.get(value, touched)] = value
    assert FAN_FREE in expected and np.array_equal(cells, expected)


def test_the_dry_gap_beneath_a_box(rng):
    wet, corners, gaps = rng.random((40, 60)) < 0.01, np.sort(rng.uniform(0, (60, 40), (30, 2, 2)), 1), np.empty(30)
    plausibility._measure_gaps(corners.reshape(-1, 4), wet, gaps)
    for gap, ((left, top), (right, bottom)) in zip(gaps, corners, strict=True):
        rows = np.flatnonzero(wet[:, int(left) : math.ceil(right)].any(axis=1))
        row = rows[rows >= int(bottom - (bottom - top) / 4)].min(initial=40)
        assert gap == pytest.approx(max(row - bottom - 0.6, 0) / (bottom - top + 0.6))


def test_the_horizon_s_edges_are_the_two_highest_peaks_of_the_gradient(rng):
    strip, rows, strong = np.float32(rng.integers(0, 766, (96, 48, 3))), np.empty((2, 48)), np.empty((2, 48), bool)
    strip[:10, :20] = np.nan
    horizon._find_peaks(strip, np.zeros(96), rows, strong)
    gradient = np.pad(
        np.nan_to_num(np.abs(strip[4:] + strip[3:-1] - strip[1:-3] - strip[:-4]).sum(2)), ((2, 2), (0, 0))
    )
    peaks = gradient * ((gradient >= np.roll(gradient, 1, 0)) & (gradient > np.roll(gradient, -1, 0)))
    best = np.argsort(-peaks, axis=0, kind="stable")[:2]
    assert np.array_equal(rows + 47.5, best)
    assert np.array_equal(strong, (2 * gradient < np.take_along_axis(peaks, best, 0)[:, None]).sum(axis=1) > 48)


def test_the_water_mask_is_a_png_file_of_any_width(rng):
    water = np.float32(rng.random((9, rng.integers(5, 12))))
    expected = cv2.resize(np.uint8(np.rint(255 * water)), None, fx=4, fy=4) > 127
    png = np.frombuffer(water_mask(VIEW, water).png, np.uint8)
    assert np.array_equal(cv2.imdecode(png, cv2.IMREAD_UNCHANGED), 255 * expected)


def slow_contour(rgb, left, top, right, bottom):
    """For a box of whole pixels with a border of 6 pixels, which is too small to be shrunk."""
    region = cv2.GaussianBlur(
        cv2.cvtColor(rgb[top - 6 : bottom + 7, left - 6 : right + 7], cv2.COLOR_RGB2Lab), (3, 3), 0.6
    )
    distances = [
        np.linalg.norm(region - np.roll(border.mean(axis=1, keepdims=True), shift, 0), axis=2)
        for border in (region[:, :5], region[:, -6:])
        for shift in (-1, 0, 1)
    ]
    taper = np.sin(np.pi * (np.arange(right - left) + 0.5) / (right - left))
    inside = np.uint8(np.min(distances, axis=0).astype(int)[6:-7, 6:-7] * np.outer(taper, taper))
    mask = np.pad(np.uint8(inside > max(0.35 * cv2.threshold(inside, 0, 1, cv2.THRESH_OTSU)[0], 4)), (6, 7))
    closed = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    outline = max(cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=cv2.contourArea)
    return np.add(cv2.approxPolyDP(outline, 0.7, closed=True)[:, 0], (left - 6, top - 6))


def test_contours_that_are_found_together_are_those_found_alone(rng):
    rgb = np.uint8(rng.normal(120, 2, (100, 400, 3)))
    boxes_px = np.array([(left, 30, left + 38, 68) for left in range(20, 340, 60)] + [(350, 30, 353, 68)])
    for left in boxes_px[1:-1, 0].tolist():
        cv2.ellipse(
            rgb, (left + 19, 49), rng.integers(11, 17, 2).tolist(), rng.uniform(0, 90), 0, 360, (200, 30, 30), -1
        )
    plain, *contours_px, thin = salient_contours(rgb, boxes_px.astype(float))
    assert plain is None and thin is None
    for contour_px, box_px in zip(contours_px, boxes_px[1:-1], strict=True):
        np.testing.assert_allclose(contour_px, slow_contour(rgb, *box_px))
    cut_px = salient_contours(rgb, boxes_px[1:2].astype(float), np.array([55.2]))[0]
    assert cut_px[:, 1].max() == 55


def test_an_image_box_bounds_the_projected_outline(rng):
    parts = [square(*each) for each in rng.uniform((8, -4, 0.3), (30, 4, 5), (10, 3))]
    *boxes, behind = image_boxes(objects_of([*parts, square(-10, 0, 2)]), [VIEW])
    assert behind is None
    for box, part in zip(boxes, parts, strict=True):
        corners_m = np.vstack([np.insert(part.outline_m, 2, z_m, axis=1) for z_m in (0, 1.5)])
        (x_px, y_px), pads_px = VIEW.project(corners_m).T, 0.1 * LENS.fx_px / np.hypot(*corners_m.T[:2])
        expected = np.clip([min(x_px - pads_px), min(y_px), max(x_px + pads_px), max(y_px)], 0, (640, 360) * 2)
        assert (box.x_min, box.y_min, box.x_max, box.y_max) == pytest.approx(expected)


def test_boxes_are_matched_for_the_greatest_benefit(rng):
    places = rng.uniform(10, 40, 25) * np.exp(1j * rng.uniform(2.5, 3.8, 25))  # across the seam of azimuth
    objects = objects_of([square(place.real, place.imag, rng.uniform(1, 4)) for place in places])
    azimuth_rad, half_rad = np.angle(places[:15]) + rng.normal(0, 0.02, 15), rng.uniform(0.02, 0.15, 15)
    feet, existence = InverseRange(1 / np.abs(places[:15]), rng.uniform(0.002, 0.02, 15)), rng.uniform(0.1, 1, 15)
    recognitions = [Recognition("boat", each, each, np.ones(1), ImageBox(0, 0, 1, 1)) for each in existence]
    found = ImageObjects(recognitions, azimuth_rad, half_rad, feet, np.ones(15, bool), np.zeros((15, 15), bool))

    corners, pad_rad = np.array([each.outline_m @ (1, 1j) for each in objects]), math.radians(0.5) + 0.002
    turns_rad, nearest_m = np.angle(corners * np.exp(-1j * azimuth_rad)[:, None, None]), np.abs(corners).min(axis=1)
    low_rad, high_rad, box_rad = turns_rad.min(2) - pad_rad, turns_rad.max(2) + pad_rad, half_rad[:, None] + pad_rad
    overlap_rad = (np.minimum(high_rad, box_rad) - np.maximum(low_rad, -box_rad)).clip(1e-9)
    sigma_per_m = np.hypot(feet.sigma_per_m[:, None], 0.08 / nearest_m + 0.5 / nearest_m**2)
    cost = ((1 / nearest_m - feet.per_m[:, None]) / sigma_per_m) ** 2 / 2 + 0.1
    cost -= 4 * np.log(overlap_rad / (high_rad - low_rad)) + 1.5 * np.log(overlap_rad / (2 * box_rad))
    benefit = (6 - cost).clip(0) * (existence**2 * (existence >= 0.3))[:, None]
    pairs = zip(*linear_sum_assignment(benefit, maximize=True), strict=True)
    expected = {row: [objects[column]] for row, column in pairs if benefit[row, column]}
    assert expected and match_boxes(objects, np.zeros(2), found) == expected


def test_an_object_grows_to_hold_each_part_that_an_equal_sensor_adds():
    other, radar = (Viewpoint(name, -0.01, np.zeros(2), 2.0, 0.05, 0.002) for name in ("other", "radar"))
    scans = [
        Measurements(LIDAR, [square(10, 0, 2), square(30, 0, 2), square(50, 0, 2)]),
        Measurements(other, [square(12, 0, 2, other), square(32, 0, 2, other, existence=0.5), square(8, 0, 2, other)]),
        Measurements(radar, [square(51, 0, 3, radar, Shape.CLUSTER, 0.6)]),
    ]
    objects = fuse(scans).objects
    np.testing.assert_allclose(
        [each.box[:4] for each in objects], [(10, 0, 6, 2), (31, 0, 4, 2), (50, 0, 2, 2)], atol=1e-5
    )
    assert [each.existence for each in objects] == pytest.approx([0.99, 0.95, 0.96])
    assert [each.sensors for each in objects] == [("lidar", "other"), ("lidar", "other"), ("lidar", "radar")]


def test_tiles_are_opencvs_shrunk_and_blurred_regions(rng):
    rgb = rng.integers(0, 256, (200, 300, 3), np.uint8)
    starts_px = np.vstack([[0, 0], [298, 198], rng.integers(0, 100, (8, 2))])
    stops_px = np.vstack([[300, 200], [300, 200], starts_px[2:] + rng.integers(2, (200, 100), (8, 2))])
    sizes = np.minimum(stops_px - starts_px, TILE_PX)
    tiles = smooth_lab_tiles(rgb, starts_px, stops_px, sizes)
    for tile, (left, top), (right, bottom), (width, height) in zip(tiles, starts_px, stops_px, sizes, strict=True):
        shrunk = cv2.resize(rgb[top:bottom, left:right], (width, height), interpolation=cv2.INTER_AREA)
        errors = tile[:height, :width] - cv2.GaussianBlur(cv2.cvtColor(shrunk, cv2.COLOR_RGB2Lab), (3, 3), 0.6).astype(
            int
        )
        assert np.abs(errors).max() <= 2 and np.abs(errors).mean() < 0.1
        assert not tile[height:].any() and not tile[:, width:].any()
