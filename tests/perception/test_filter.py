import math

import numpy as np
import pytest
from filterpy.kalman import ExtendedKalmanFilter
from scipy.optimize import approx_fprime

from masthead.perception.records import new_rows
from masthead.perception.tracking import filter as ekf
from masthead.perception.tracking.approach import approaches_to_shore, closest_approaches
from masthead.perception.tracking.measuring import Measurement
from masthead.perception.tracking.outlines import Polygons

COUNT = 12
ONLY_ROW = np.zeros(1, np.int64)


def random_filters(rng):
    filters, states = new_rows(ekf.Filter, COUNT), rng.normal(0, [20, 20, 3, 3, 0.1], (COUNT, 5))
    roots = rng.normal(0, [[1], [1], [0.5], [0.5], [0.02]], (COUNT, 5, 5))
    filters["position_m"], filters["velocity_mps"] = states[:, :2] @ (1, 1j), states[:, 2:4] @ (1, 1j)
    filters["turn_radps"], filters["covariance"] = states[:, 4], roots @ roots.transpose(0, 2, 1)
    return filters


def state_of(ours):
    place_m, velocity_mps = ours.position_m, ours.velocity_mps
    return np.array([place_m.real, place_m.imag, velocity_mps.real, velocity_mps.imag, ours.turn_radps])


def filterpys(ours):
    theirs = ExtendedKalmanFilter(dim_x=5, dim_z=3)
    theirs.x, theirs.P = state_of(ours), ours.covariance.copy()
    return theirs


def jacobian_of(function, state):
    return (approx_fprime(state, function, 1e-5) + approx_fprime(state, function, -1e-5)) / 2


def rest_probability_of(state, covariance):
    densities = []
    for speed_mps, share in ((0.04, 0.35), (0.5, 0.25), (2.5, 0.4)):
        spread = covariance[2:4, 2:4] + speed_mps**2 * np.eye(2)
        squared = state[2:4] @ np.linalg.solve(spread, state[2:4])
        densities.append(share * math.exp(-squared / 2) / math.sqrt(np.linalg.det(spread)))
    return densities[0] / sum(densities)


@pytest.mark.parametrize("step_s", [0.1, 1.5])
def test_the_prediction_is_filterpys(step_s):
    def turned(state):
        velocity_mps, half_turn = complex(*state[2:4]), np.exp(0.5j * state[4] * step_s)
        place_m, velocity_mps = complex(*state[:2]) + step_s * half_turn * velocity_mps, half_turn**2 * velocity_mps
        turn_radps = state[4] * math.exp(-step_s / 15)
        return np.array([place_m.real, place_m.imag, velocity_mps.real, velocity_mps.imag, turn_radps])

    filters, drifts_m2ps = random_filters(np.random.default_rng(0)), np.linspace(0, 0.1, COUNT)
    before = list(map(filterpys, filters))
    ekf.predict(filters, step_s, drifts_m2ps)
    for ours, theirs, drift_m2ps in zip(filters, before, drifts_m2ps, strict=True):
        state, scale = theirs.x, 1 - 0.9 * rest_probability_of(theirs.x, theirs.P)
        density = scale * (0.01 + 0.001 * min(state[2:4] @ state[2:4], 100))
        theirs.F = jacobian_of(turned, state)
        theirs.Q = np.diag([drift_m2ps, drift_m2ps, 0, 0, math.sqrt(scale) * 3e-4]) * step_s
        theirs.Q[:4, :4] += density * np.kron([[step_s**3 / 3, step_s**2 / 2], [step_s**2 / 2, step_s]], np.eye(2))
        theirs.predict()
        np.testing.assert_allclose(state_of(ours), turned(state))
        np.testing.assert_allclose(ours.covariance, theirs.P, atol=1e-6)


@pytest.mark.parametrize("has_velocity", [False, True])
@pytest.mark.parametrize("has_doppler", [False, True])
def test_the_update_is_filterpys(has_doppler, has_velocity):
    rng, size, radar_m, lead_s = np.random.default_rng(1), 2 + has_doppler, np.array([2.0, -1.0]), -0.3

    def expected(state):
        place_m = state[:2] + lead_s * state[2:4]
        return np.array([*place_m, (place_m - radar_m) @ state[2:4] / math.dist(place_m, radar_m)])[:size]

    filters, rows, measured = random_filters(rng), rng.permutation(COUNT), new_rows(Measurement, COUNT)
    references = [filterpys(filters[row]) for row in rows]
    for seen, theirs in zip(measured, references, strict=True):
        values, root = expected(theirs.x) + rng.normal(size=size), rng.normal(size=(2, 2))
        noise = np.eye(size) * ekf.DOPPLER_SIGMA_MPS**2
        noise[:2, :2] = root @ root.T
        seen.position_m, seen.from_radar_m, seen.lead_s = complex(*values[:2]), -complex(*radar_m), lead_s
        seen.xx_m2, seen.xy_m2, seen.yy_m2 = noise[0, 0], noise[0, 1], noise[1, 1]
        seen.radial_speed_mps = values[2] if has_doppler else math.nan
        if has_velocity:
            velocity_mps, error = theirs.x[2:4] + rng.normal(size=2), np.eye(2) * ekf.REPORTED_VELOCITY_SIGMA_MPS**2
            seen.velocity_mps = complex(*velocity_mps)
            theirs.update(velocity_mps, lambda _: np.eye(2, 5, 2), lambda state: state[2:4], error)
        theirs.update(values, lambda state: jacobian_of(expected, state), expected, noise)
    ekf.update(filters, rows, measured)
    for ours, theirs in zip(filters[rows], references, strict=True):
        np.testing.assert_allclose(state_of(ours), theirs.x, atol=1e-6)
        np.testing.assert_allclose(ours.covariance, theirs.P, atol=1e-6)
        assert ekf.rest_probability(ours) == pytest.approx(rest_probability_of(theirs.x, theirs.P), abs=1e-5)


def see(filters, place_m, sigma_m):
    measured = new_rows(Measurement, 1)
    measured["position_m"], measured["xx_m2"], measured["yy_m2"] = place_m, sigma_m**2, sigma_m**2
    ekf.update(filters, ONLY_ROW, measured)


def follow(place_at, seconds, step_s, sigma_m):
    rng, filters = np.random.default_rng(0), new_rows(ekf.Filter, 1)
    for time_s in np.arange(0, seconds + step_s / 2, step_s):
        ekf.predict(filters, step_s * (time_s > 0), np.zeros(1))
        see(filters, place_at(time_s) + complex(*rng.normal(0, sigma_m, 2)), sigma_m)
    return filters[0]


def test_a_steady_turn_is_followed_without_lag():
    """4 m/s round a 40 m circle."""
    motion = follow(lambda t: 40 * complex(math.sin(t / 10), -math.cos(t / 10)), 20, 0.1, 0.2)
    np.testing.assert_allclose(state_of(motion)[2:], [4 * math.cos(2), 4 * math.sin(2), 0.1], atol=0.2)
    assert motion.turn_radps == pytest.approx(0.1, abs=0.04)


def test_a_boat_that_casts_off_is_soon_under_way():
    """At rest for 20 s, then 0.5 m/s^2."""

    def place_at(time_s):
        return 0.25 * max(time_s - 20, 0) ** 2

    assert ekf.rest_probability(follow(place_at, 20, 0.1, 0.2)) > 0.9
    motion = follow(place_at, 24, 0.1, 0.2)
    assert ekf.rest_probability(motion) < 0.01 and motion.velocity_mps.real == pytest.approx(2, abs=0.5)


def test_a_bearing_moves_a_target_across_the_line_of_sight_only():
    see(filters := new_rows(ekf.Filter, 1), -50, 5)
    ekf.update_bearing(motion := filters[0], -math.pi + 0.04, 0.001, 0j, 0.0)
    np.testing.assert_allclose(state_of(motion)[:2], [-50, -2], atol=0.02)
    assert motion.covariance[0, 0] == pytest.approx(25, rel=0.01) and motion.covariance[1, 1] < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_the_closest_approach_and_its_sigmas_match_sampling(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(0, [[0.4], [0.4], [0.03], [0.03]], (4, 4))
    samples = rng.multivariate_normal([60, 25, -4, -0.3], root @ root.T, 20_000)
    times_s = -np.sum(samples[:, :2] * samples[:, 2:], axis=1) / np.sum(samples[:, 2:] ** 2, axis=1)
    distances_m = np.linalg.norm(samples[:, :2] + times_s[:, None] * samples[:, 2:], axis=1)
    expected = distances_m.mean(), times_s.mean(), distances_m.std(), times_s.std()
    found = closest_approaches(np.array([60 + 25j]), np.array([-4 - 0.3j]), (root @ root.T)[None])
    assert found[0] == pytest.approx(expected, rel=0.03)


def test_the_approach_to_shore_is_where_the_course_meets_the_outline():
    def approach(own_m, own_mps):
        quay = Polygons.of([np.array([-50 + 20j, 50 + 20j, 50 + 26j, -50 + 26j])])
        return approaches_to_shore(quay, ONLY_ROW, own_m, own_mps)[0, :2]

    assert approach(0j, 1 + 2j) == pytest.approx([0, 10])
    distance_m, time_s = approach(-50.7 + 0j, 2j)
    assert distance_m == pytest.approx(0.7) and 10 <= time_s <= 13
    assert np.isnan([approach(0j, own_mps) for own_mps in (3 + 0j, -2j, 0.05j)]).all()
