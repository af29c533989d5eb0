import math

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from masthead.perception.tracking import filter as ekf
from masthead.perception.tracking.approach import approach_to_shore, closest_approach

STATES = np.random.default_rng(0).normal(0, [20, 20, 3, 3, 0.1], (20, 5))


def test_the_jacobians_are_derivatives():
    measured = ekf.Measurement(np.zeros(2), np.eye(2), -0.3, ekf.Doppler(0.0, 0.1, np.array([2.0, -1.0])))
    for state in STATES:
        expected = approx_fprime(state, lambda x: ekf.linearize(x, measured)[0], 1e-6)
        np.testing.assert_allclose(ekf.linearize(state, measured)[1], expected, atol=1e-4)
        expected = approx_fprime(state, lambda x: ekf._turn(x, 1.5, 1.0, 0.0)[0], 1e-6)
        np.testing.assert_allclose(ekf._turn(state, 1.5, 1.0, 0.0)[1], expected, atol=1e-4)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_compiled_correction_is_filterpys(size):
    rng, ours, theirs = np.random.default_rng(size), ekf._TurningEkf(5, size), ekf._TurningEkf(5, size)
    root, noise_root, jacobian = rng.normal(size=(5, 5)), rng.normal(size=(size, size)), rng.normal(size=(size, 5))
    errors, noise = rng.normal(size=size), noise_root @ noise_root.T
    ours.x, ours.P = theirs.x, theirs.P = STATES[0], root @ root.T
    ours.correct(errors, jacobian, noise)
    theirs.update(errors, lambda _: jacobian, lambda _: np.zeros(size), noise)
    np.testing.assert_allclose(ours.x, theirs.x)
    np.testing.assert_allclose(ours.P, theirs.P, atol=1e-9)


def follow(place_at, seconds, step_s, sigma_m):
    rng = np.random.default_rng(0)

    def seen(time_s):
        return ekf.Measurement(place_at(time_s) + rng.normal(0, sigma_m, 2), np.eye(2) * sigma_m**2, 0.0)

    motion = ekf.MotionFilter(seen(0.0))
    for time_s in np.arange(step_s, seconds + step_s / 2, step_s):
        motion.predict(step_s, 0.0)
        motion.update(seen(time_s))
    return motion


def test_a_steady_turn_is_followed_without_lag():
    """4 m/s round a 40 m circle."""
    motion = follow(lambda t: 40 * np.array([math.sin(t / 10), -math.cos(t / 10)]), 20, 0.1, 0.2)
    np.testing.assert_allclose(motion.state[2:], [4 * math.cos(2), 4 * math.sin(2), 0.1], atol=0.2)
    assert motion.state[4] == pytest.approx(0.1, abs=0.04)


def test_a_boat_that_casts_off_is_soon_under_way():
    """At rest for 20 s, then 0.5 m/s^2."""

    def place_at(time_s):
        return np.array([0.25 * max(time_s - 20, 0) ** 2, 0.0])

    assert follow(place_at, 20, 0.1, 0.2).rest_probability > 0.9
    motion = follow(place_at, 24, 0.1, 0.2)
    assert motion.rest_probability < 0.01 and motion.state[2] == pytest.approx(2, abs=0.5)


def test_a_bearing_moves_a_target_across_the_line_of_sight_only():
    motion = ekf.MotionFilter(ekf.Measurement(np.array([-50.0, 0.0]), np.eye(2) * 25, 0.0))
    motion.update_bearing(ekf.Bearing(-math.pi + 0.04, 0.001, np.zeros(2), 0.0))
    np.testing.assert_allclose(motion.state[:2], [-50, -2], atol=0.02)
    assert motion.covariance[0, 0] == pytest.approx(25, rel=0.01) and motion.covariance[1, 1] < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_the_closest_approach_and_its_sigmas_match_sampling(seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(0, [[0.4], [0.4], [0.03], [0.03]], (4, 4))
    mean = np.array([60, 25, -4, -0.3])
    samples = rng.multivariate_normal(mean, root @ root.T, 20_000)
    times_s = -np.sum(samples[:, :2] * samples[:, 2:], axis=1) / np.sum(samples[:, 2:] ** 2, axis=1)
    distances_m = np.linalg.norm(samples[:, :2] + times_s[:, None] * samples[:, 2:], axis=1)
    expected = distances_m.mean(), times_s.mean(), distances_m.std(), times_s.std()
    assert tuple(vars(closest_approach(mean[:2], mean[2:], root @ root.T)).values()) == pytest.approx(
        expected, rel=0.03
    )


def test_the_approach_to_shore_is_where_the_course_meets_the_outline():
    quay_m = np.array([[-50.0, 20], [50, 20], [50, 26], [-50, 26]])
    assert approach_to_shore(quay_m, np.array([1.0, 2.0])).time_s == pytest.approx(10)
    near_miss = approach_to_shore(quay_m + np.array([50.7, 0]), np.array([0.0, 2.0]))
    assert near_miss.distance_m == pytest.approx(0.7) and 10 <= near_miss.time_s <= 13
    assert [approach_to_shore(quay_m, np.array(own_mps)) for own_mps in ([3.0, 0.0], [0.0, -2.0], [0.0, 0.05])] == [
        None
    ] * 3
