"""One target's motion: an EKF over position and Cartesian velocity.

Geo-RVF filters speed and course, which is singular at rest, and most things afloat are at rest.
"""

import math
from dataclasses import dataclass

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter

from masthead.geometry import Floats
from masthead.perception.ownship import WorldChange

_STARTING_SPEED_SIGMA_MPS = 5.0


@dataclass(frozen=True, eq=False)
class Doppler:
    radial_speed_mps: float
    sigma_mps: float
    eye_m: Floats
    """The radar, moved by the offset from the part that it saw to the object's centre."""


@dataclass(frozen=True, eq=False)
class Measurement:
    position_m: Floats
    covariance_m2: Floats
    lead_s: float
    """How long after the filter's time it was taken; negative for a late sample."""
    doppler: Doppler | None = None


def motion_model(step_s: float, acceleration_m2ps3: float) -> tuple[Floats, Floats]:
    """F and Q of constant velocity with white acceleration."""
    transition = np.kron([[1.0, step_s], [0.0, 1.0]], np.eye(2))
    noise = np.kron([[step_s**3 / 3, step_s**2 / 2], [step_s**2 / 2, step_s]], np.eye(2)) * acceleration_m2ps3
    return np.asarray(transition, np.float64), np.asarray(noise, np.float64)


class MotionFilter:
    def __init__(self, first: Measurement) -> None:
        self._ekf = ExtendedKalmanFilter(dim_x=4, dim_z=2)
        self._ekf.x = np.array([*first.position_m, 0.0, 0.0])
        self._ekf.P = np.diag([1e6, 1e6, _STARTING_SPEED_SIGMA_MPS**2, _STARTING_SPEED_SIGMA_MPS**2])
        self.update(first)

    @property
    def state(self) -> Floats:
        """x, y, vx, vy."""
        state: Floats = self._ekf.x
        return state

    @property
    def covariance(self) -> Floats:
        covariance: Floats = self._ekf.P
        return covariance

    def predict(self, transition: Floats, noise: Floats) -> None:
        self._ekf.F, self._ekf.Q = transition, noise
        self._ekf.predict()

    def update(self, measured: Measurement) -> None:
        values, noise = measured.position_m, measured.covariance_m2
        if measured.doppler is not None:
            values = np.array([*values, measured.doppler.radial_speed_mps])
            noise = np.zeros((3, 3))
            noise[:2, :2], noise[2, 2] = measured.covariance_m2, measured.doppler.sigma_mps**2
        self._ekf.update(values, _jacobian, _expected, noise, args=(measured,), hx_args=(measured,))

    def doppler_surprise(self, measured: Measurement) -> float:
        """How many standard deviations the Doppler is from what this filter expects."""
        if measured.doppler is None:
            return 0.0
        row = _jacobian(self.state, measured)[2]
        error_mps = measured.doppler.radial_speed_mps - _expected(self.state, measured)[2]
        return float(abs(error_mps) / math.sqrt(row @ self.covariance @ row + measured.doppler.sigma_mps**2))

    def shift(self, offset_m: Floats) -> None:
        """Move the position without a word to the velocity."""
        self._ekf.x[:2] += offset_m

    def carry(self, change: WorldChange) -> None:
        turn = np.kron(np.eye(2), change.rotation)
        self._ekf.x = turn @ self.state + [*change.translation_m, *change.velocity_mps]
        self._ekf.P = turn @ self.covariance @ turn.T


def _line_of_sight(state: Floats, measured: Measurement, doppler: Doppler) -> tuple[Floats, float]:
    offset_m = state[:2] + measured.lead_s * state[2:] - doppler.eye_m
    range_m = max(math.hypot(*offset_m), 0.1)
    return offset_m / range_m, range_m


def _expected(state: Floats, measured: Measurement) -> Floats:
    position_m = state[:2] + measured.lead_s * state[2:]
    if measured.doppler is None:
        return position_m
    direction, _ = _line_of_sight(state, measured, measured.doppler)
    return np.array([*position_m, direction @ state[2:]])


def _jacobian(state: Floats, measured: Measurement) -> Floats:
    rows = [[1.0, 0.0, measured.lead_s, 0.0], [0.0, 1.0, 0.0, measured.lead_s]]
    if measured.doppler is not None:
        direction, range_m = _line_of_sight(state, measured, measured.doppler)
        by_position = (state[2:] - direction * (direction @ state[2:])) / range_m
        rows.append([*by_position, *(direction + measured.lead_s * by_position)])
    return np.array(rows)
