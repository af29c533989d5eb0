"""The radar's kernels against slow, obvious versions."""

import numpy as np
import pytest
from scipy.spatial import distance_matrix

from masthead.geometry import rotation_from_rpy
from masthead.messages import RadarScan, Rig
from masthead.perception.measurements import Viewpoint
from masthead.perception.radar.clusters import Clusters, split_by_doppler
from masthead.perception.radar.clutter import RecentScans
from masthead.perception.radar.multipath import doubled_echoes, doubled_returns
from masthead.perception.radar.parts import cut_bays
from masthead.perception.radar.returns import ReturnReader


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


def spoilt(rng, values):
    return np.float32(np.where(rng.random(values.shape) < 0.1, rng.choice([np.nan, np.inf, 3e4], values.shape), values))


def test_returns_are_kept_if_in_range_and_off_the_hull_and_lose_own_motion(rng):
    radar = {"kind": "radar", "position_m": [1, 0, 1], "rpy_deg": [5, 0, 30], "invert_doppler": True}
    rig = Rig.from_dict({"sensors": {"radar": radar}, "hull": [{"min_m": [-2, -1, 0], "max_m": [2, 1, 2]}]})
    xyz_m, doppler_mps, power_db = (spoilt(rng, rng.normal(0, 2, shape)) for shape in ((200, 3), 200, 200))
    xyz_m[0], rotation, own_mps = 0, rotation_from_rpy(*rng.normal(size=3)), rng.normal(size=3)
    found = ReturnReader("radar", rig).read(RadarScan("radar", 0, xyz_m, doppler_mps, power_db), rotation, own_mps)

    in_body_m = rig.sensors["radar"].body_from_sensor.apply(np.nan_to_num(xyz_m))
    kept = (np.abs(xyz_m) < 2e4).all(axis=1) & (np.abs(in_body_m - (0, 0, 1)) > (2, 1, 1)).any(axis=1)
    offsets_m, raw_mps = rotation @ xyz_m[kept].T, np.where(np.abs(doppler_mps) < 200, -doppler_mps, np.nan)[kept]
    speeds_mps = raw_mps + own_mps @ offsets_m / np.linalg.norm(offsets_m, axis=0)
    np.testing.assert_allclose(found.points_m, offsets_m, atol=1e-5)
    np.testing.assert_allclose(found.values, [raw_mps, speeds_mps, np.nan_to_num(power_db[kept])])


def test_clusters_are_split_at_each_gap_in_doppler(rng):
    labels, doppler_mps = rng.integers(0, 8, 60, np.int32), rng.uniform(-5, 5, 60)
    split = split_by_doppler(labels, doppler_mps)
    for a, b in rng.integers(0, 60, (300, 2)):
        low, high = sorted(doppler_mps[[a, b]])
        between = np.sort(doppler_mps[(labels == labels[a]) & (low <= doppler_mps) & (doppler_mps <= high)])
        assert (split.labels[a] == split.labels[b]) == (labels[a] == labels[b] and (np.diff(between) <= 1).all())
    assert set(split.labels) == set(range(split.size))


def test_means_leave_out_what_is_unknown_or_dropped(rng):
    labels, values = np.int32(np.arange(60) % 6), rng.normal(size=(3, 60))
    values[0, labels == 0] = values[1, :20] = np.nan
    means = Clusters(labels, 6).without(np.arange(60) == 2).means(values)
    expected = [np.ma.masked_invalid(values[:, labels == k]).mean(axis=1).filled(np.nan) for k in (0, 1, 3, 4, 5)]
    np.testing.assert_allclose(means.T, expected)


def test_a_lone_return_is_new_if_the_last_two_scans_had_none_near(rng):
    recent, places_m = RecentScans(), [np.full((1, 2), 1e6)]
    for count in (150, 0, 150, 150, 150):
        points_m, is_lone = np.float32(rng.uniform(-30, 30, (3, count))), rng.random(count) < 0.7
        viewpoint = Viewpoint("radar", 0.0, rng.normal(size=2), 0.0, 0.3, 0.06)
        places_m.append(points_m[:2].T + viewpoint.position_m)
        nearest_m = distance_matrix(places_m[-1], np.vstack(places_m[-3:-1])).min(axis=1)
        expected = is_lone & (nearest_m > np.maximum(1, 0.06 * np.hypot(*points_m[:2])))
        assert np.array_equal(recent.find_new(points_m, is_lone, viewpoint), expected)


def test_doubled_echoes(rng):
    range_m, bearing_rad, doppler_mps, power_db = rng.uniform((5, 0, -1, 0), (30, 0.3, 1, 20), (60, 4)).T.copy()
    boxes = np.zeros((60, 5))
    boxes[:, 0], boxes[:, 1] = range_m * np.cos(bearing_rad), range_m * np.sin(bearing_rad)
    pairs = (np.abs(bearing_rad - bearing_rad[:, None]) < np.radians(3)) & (power_db < power_db[:, None] - 3)
    pairs &= np.abs(range_m - 2 * range_m[:, None]) < 1.5 + 0.03 * range_m
    pairs &= np.abs(doppler_mps - 2 * doppler_mps[:, None]) < 0.4
    assert pairs.any() and np.array_equal(doubled_echoes(boxes, doppler_mps, power_db), pairs.any(axis=0))
    is_asked, power_db = rng.random(60) < 0.7, 3 * power_db
    found = doubled_returns(np.float32(boxes.T[:3]), doppler_mps, power_db, is_asked)
    pairs &= 10 ** (power_db / 10) < 10 ** (power_db[:, None] / 10) / 2**4
    assert pairs.any() and np.array_equal(found, pairs.any(axis=0) & is_asked)


def parts_of(places, members):
    offsets = places[members] - places[members].mean()
    turned = offsets * np.exp(-0.5j * np.angle((offsets**2).sum()))
    reach = 1 + 0.02 * abs(places[members].mean())
    ends = turned[[turned.real.argmin(), turned.imag.argmin(), turned.real.argmax(), turned.imag.argmax()]]
    has_bay = any(np.abs(turned - (a + b) / 2).min() > reach for a in ends for b in ends)
    if len(members) < 4 or np.ptp(turned.imag) < 1.5 * reach or not has_bay:
        return [members.tolist()]
    return parts_of(places, members[turned.real > 0]) + parts_of(places, members[turned.real <= 0])


def test_a_cluster_is_halved_until_no_part_has_a_bay(rng):
    places = np.complex64(np.cumsum(np.exp(1j * np.cumsum(rng.normal(0, 0.4, 120)))))
    labels, points_m = np.zeros(120, np.int32), np.float32([places.real, places.imag, 0 * places.real])
    count = len(cut_bays(points_m, labels, np.array([True]), 0.02))
    parts = [np.flatnonzero(labels == label).tolist() for label in range(count)]
    assert count > 1 and sorted(parts) == sorted(parts_of(np.complex128(places), np.arange(120)))
