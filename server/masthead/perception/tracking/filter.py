"""One target's motion: an EKF over position, Cartesian velocity and rate of turn.

Geo-RVF filters speed and course, which is singular at rest, and most things afloat are at rest.
"""

import copy
import math
from dataclasses import dataclass

import numpy as np
from filterpy.kalman import ExtendedKalmanFilter

from masthead.geometry import Floats
from masthead.jit import kernel
from masthead.perception.ownship import WorldChange

_STARTING_SPEED_SIGMA_MPS, _STARTING_TURN_SIGMA_RADPS = 4.0, 0.04
_ACCELERATION_M2PS3, _TURNING_RAD2PS3, _TURN_MEMORY_S = 0.01, 3e-4, 15.0
_SPEED_NOISE_PER_S = 0.001  # process noise that is proportional to the square of the speed
_MOORED_SHARE = 0.1  # of the process noise, for a target that is certainly at rest
_MANOEUVRE_GAIN, _MANOEUVRE_SIGMAS, _MANOEUVRE_MEMORY_S = 20.0, 2.0, 1.5
_MANOEUVRE_S_PER_M = 2.0
_REPORTED_VELOCITY_SIGMA_MPS = 0.3  # An outside tracker's velocity lags a manoeuvre, so it is not taken as exact.
# Typical speeds, and prior probabilities, of three kinds of target: moored, drifting or paddled, and powered.
_SPEEDS_MPS, _SPEED_SHARES = (0.04, 0.5, 2.5), (0.35, 0.25, 0.4)


@dataclass(slots=True, eq=False)
class Doppler:
    radial_speed_mps: float
    sigma_mps: float
    sensor_m: Floats
    """The radar's position, shifted by the offset from the part that it detected to the object's centre."""


@dataclass(slots=True, eq=False)
class Measurement:
    position_m: Floats
    covariance_m2: Floats
    lead_s: float
    """The measurement's time minus the filter's time. Negative for a late sample."""
    doppler: Doppler | None = None
    velocity_mps: Floats | None = None


@dataclass(frozen=True, eq=False)
class Bearing:
    azimuth_rad: float
    sigma_rad: float
    sensor_m: Floats
    lead_s: float


class _TurningEkf(ExtendedKalmanFilter):  # type: ignore[misc]
    x: Floats
    P: Floats
    predicted_x: Floats

    def predict_x(self, u: object = 0) -> None:
        self.x = self.predicted_x

    def correct(self, errors: Floats, jacobian: Floats, noise: Floats) -> None:
        """A compiled equivalent of filterpy's `update`, which took a third of the tracker's time."""
        self.x, self.P = _correct(self.x, self.P, errors, jacobian, noise)


_TEMPLATE = _TurningEkf(dim_x=5, dim_z=2)  # copying this is faster than building a new filter
_STARTING_COVARIANCE = np.diag([1e3, 1e3, *[_STARTING_SPEED_SIGMA_MPS] * 2, _STARTING_TURN_SIGMA_RADPS]) ** 2


class MotionFilter:
    def __init__(self, first: Measurement) -> None:
        self._ekf = copy.copy(_TEMPLATE)
        self._ekf.x, self._ekf.P = np.array([*first.position_m.tolist(), 0.0, 0.0, 0.0]), _STARTING_COVARIANCE
        self._manoeuvre_stats = np.zeros(4)
        """For manoeuvre detection: recent corrections to vx and vy, their expected variance, and the noise scale."""
        self.update(first)

    @property
    def state(self) -> Floats:
        """x, y, vx, vy, and the rate of turn, anticlockwise."""
        state: Floats = self._ekf.x
        return state

    @property
    def covariance(self) -> Floats:
        covariance: Floats = self._ekf.P
        return covariance

    @property
    def rest_probability(self) -> float:
        """The probability that it is at rest."""
        return _rest_probability(self.state, self.covariance)

    def position_at(self, lead_s: float) -> Floats:
        x_m, y_m, vx_mps, vy_mps, _ = self.state.tolist()
        return np.array([x_m + lead_s * vx_mps, y_m + lead_s * vy_mps])

    def predict(self, step_s: float, drift_m2ps: float) -> None:
        """Predicts the state `step_s` ahead.

        `drift_m2ps` is process noise for the centre of the visible part, which wanders over the object without any real
        motion.
        """
        noise_scale = _process_noise_scale(self._manoeuvre_stats, self.state, self.covariance, step_s)
        self._ekf.predicted_x, self._ekf.F, self._ekf.Q = _turn(self.state, step_s, noise_scale, drift_m2ps)
        self._ekf.predict()

    def update(self, measured: Measurement) -> None:
        if measured.velocity_mps is not None:
            noise = _REPORTED_VELOCITY_SIGMA_MPS**2 * np.eye(2)
            self._correct(measured.velocity_mps, self.state[2:4], np.eye(2, 5, 2), noise)
        values, noise = measured.position_m, measured.covariance_m2
        if measured.doppler is not None:
            values, noise = np.array([*values, measured.doppler.radial_speed_mps]), np.zeros((3, 3))
            noise[:2, :2], noise[2, 2] = measured.covariance_m2, measured.doppler.sigma_mps**2
        self._correct(values, *linearize(self.state, measured), noise)

    def update_bearing(self, bearing: Bearing) -> None:
        offset_m = self.position_at(bearing.lead_s) - bearing.sensor_m
        across = np.array([-offset_m[1], offset_m[0]]) / max(offset_m @ offset_m, 1.0)
        error_rad = math.remainder(bearing.azimuth_rad - math.atan2(offset_m[1], offset_m[0]), math.tau)
        jacobian = np.array([[*across, *(bearing.lead_s * across), 0.0]])
        self._correct(np.array([error_rad]), np.zeros(1), jacobian, np.array([[bearing.sigma_rad**2]]))

    def _correct(self, values: Floats, expected: Floats, jacobian: Floats, noise: Floats) -> None:
        """Updates the state, and records the correction to the velocity.

        Corrections that keep the same direction, more than noise would explain, indicate a manoeuvre.
        """
        state, covariance = self.state, self.covariance  # the update does not change these arrays in place
        self._ekf.correct(values - expected, jacobian, noise)
        _add_correction(self._manoeuvre_stats, state, covariance, self.state, self.covariance)

    def doppler_error_sigmas(self, measured: Measurement) -> float:
        """How many standard deviations the Doppler is from what this filter expects."""
        if measured.doppler is None:
            return 0.0
        expected, jacobian = linearize(self.state, measured)
        variance = jacobian[2] @ self.covariance @ jacobian[2] + measured.doppler.sigma_mps**2
        return float(abs(measured.doppler.radial_speed_mps - expected[2]) / math.sqrt(variance))

    def velocity_error_sigmas(self, measured: Measurement) -> float:
        """How many standard deviations a reported velocity is from this filter's."""
        if measured.velocity_mps is None:
            return 0.0
        error_mps = measured.velocity_mps - self.state[2:4]
        covariance = self.covariance[2:4, 2:4] + _REPORTED_VELOCITY_SIGMA_MPS**2 * np.eye(2)
        return math.sqrt(error_mps @ np.linalg.solve(covariance, error_mps))

    def shift(self, offset_m: Floats) -> None:
        """Shifts the position, and leaves the velocity unchanged."""
        self._ekf.x[:2] += offset_m

    def set_velocity(self, velocity_mps: Floats, sigma_mps: float) -> None:
        """Starts the velocity afresh, and leaves the position unchanged."""
        _set_velocity(self._ekf.x, self._ekf.P, self._manoeuvre_stats, velocity_mps, sigma_mps)

    def change_world(self, change: WorldChange) -> None:
        matrix, offset = change.state_transform
        self._ekf.x, self._ekf.P = matrix @ self.state + offset, matrix @ self.covariance @ matrix.T


def linearize(state: Floats, measured: Measurement) -> tuple[Floats, Floats]:
    """The measurement that a state would give, and its Jacobian."""
    if measured.doppler is None:
        expected, jacobian = _linearize(state, measured.lead_s, measured.position_m)
        return expected[:2], jacobian[:2]
    return _linearize(state, measured.lead_s, measured.doppler.sensor_m)


@kernel
def _linearize(state: Floats, lead: float, sensor: Floats) -> tuple[Floats, Floats]:
    x, y, vx, vy = state[0] + lead * state[2], state[1] + lead * state[3], state[2], state[3]
    distance = max(math.hypot(x - sensor[0], y - sensor[1]), 0.1)
    cos, sin = (x - sensor[0]) / distance, (y - sensor[1]) / distance
    radial = cos * vx + sin * vy
    by_x, by_y = (vx - cos * radial) / distance, (vy - sin * radial) / distance
    rows = (
        (1.0, 0.0, lead, 0.0, 0.0),
        (0.0, 1.0, 0.0, lead, 0.0),
        (by_x, by_y, cos + lead * by_x, sin + lead * by_y, 0.0),
    )
    return np.array((x, y, radial)), np.array(rows)


@kernel
def _correct(
    state: Floats, covariance: Floats, errors: Floats, jacobian: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """A sequential Kalman update: each row is decorrelated from the later rows, then applied as a scalar."""
    new, covariance, errors, rows, noise = state.copy(), covariance.copy(), errors.copy(), jacobian.copy(), noise.copy()
    for row in range(len(errors)):
        for later in range(row + 1, len(errors)):
            share = noise[later, row] / noise[row, row]
            errors[later] -= share * errors[row]
            rows[later] -= share * rows[row]
            noise[later] -= share * noise[row]
        cross_covariance, variance, error = np.zeros(5), noise[row, row], errors[row]
        for i, j in np.ndindex(5, 5):
            cross_covariance[i] += covariance[i, j] * rows[row, j]
        for i in range(5):
            variance, error = variance + rows[row, i] * cross_covariance[i], error - rows[row, i] * (new[i] - state[i])
        for i in range(5):
            new[i] += cross_covariance[i] * error / variance
            for j in range(5):
                covariance[i, j] -= cross_covariance[i] * cross_covariance[j] / variance
    return new, covariance


@kernel
def _set_velocity(state: Floats, covariance: Floats, stats: Floats, velocity: Floats, sigma: float) -> None:
    state[2], state[3], state[4] = velocity[0], velocity[1], 0.0
    covariance[2:], covariance[:, 2:], stats[:] = 0.0, 0.0, 0.0
    covariance[2, 2] = covariance[3, 3] = sigma**2
    covariance[4, 4] = _STARTING_TURN_SIGMA_RADPS**2


@kernel
def _add_correction(
    stats: Floats, state: Floats, covariance: Floats, new_state: Floats, new_covariance: Floats
) -> None:
    for axis in range(2, 4):
        stats[axis - 2] += new_state[axis] - state[axis]
        stats[2] += covariance[axis, axis] - new_covariance[axis, axis]


@kernel
def _process_noise_scale(stats: Floats, state: Floats, covariance: Floats, step: float) -> float:
    """Returns the factor on this step's process noise, and decays `stats` in place."""
    manoeuvring = stats[0] ** 2 + stats[1] ** 2 > _MANOEUVRE_SIGMAS**2 * stats[2] + 1e-12
    stats[3] = _MANOEUVRE_GAIN if manoeuvring else stats[3] * math.exp(-step / _MANOEUVRE_MEMORY_S)
    # With a coarse sensor, a manoeuvre takes longer to detect.
    decay = math.exp(-step / (_MANOEUVRE_MEMORY_S + _MANOEUVRE_S_PER_M * math.sqrt(covariance[0, 0])))
    stats[0], stats[1], stats[2] = decay * stats[0], decay * stats[1], decay * decay * stats[2]
    return float(max(stats[3], 1 - (1 - _MOORED_SHARE) * _rest_probability(state, covariance)))


@kernel
def _turn(state: Floats, step: float, noise_scale: float, drift: float) -> tuple[Floats, Floats, Floats]:
    """The state after a steady turn, with the step's Jacobian and noise."""
    half = state[4] * step / 2
    cos, sin, cos2, sin2 = math.cos(half), math.sin(half), math.cos(2 * half), math.sin(2 * half)
    dx, dy = step * (cos * state[2] - sin * state[3]), step * (sin * state[2] + cos * state[3])
    vx, vy = cos2 * state[2] - sin2 * state[3], sin2 * state[2] + cos2 * state[3]
    decay = math.exp(-step / _TURN_MEMORY_S)
    jacobian = np.array(
        (
            (1.0, 0.0, step * cos, -step * sin, -dy * step / 2),
            (0.0, 1.0, step * sin, step * cos, dx * step / 2),
            (0.0, 0.0, cos2, -sin2, -vy * step),
            (0.0, 0.0, sin2, cos2, vx * step),
            (0.0, 0.0, 0.0, 0.0, decay),
        )
    )
    noise, density = (
        np.zeros((5, 5)),
        noise_scale * (_ACCELERATION_M2PS3 + _SPEED_NOISE_PER_S * min(vx * vx + vy * vy, 100.0)),
    )
    for axis in range(2):
        noise[axis, axis], noise[axis + 2, axis + 2] = density * step**3 / 3 + drift * step, density * step
        noise[axis, axis + 2] = noise[axis + 2, axis] = density * step**2 / 2
    noise[4, 4] = math.sqrt(noise_scale) * _TURNING_RAD2PS3 * step
    return np.array((state[0] + dx, state[1] + dy, vx, vy, decay * state[4])), jacobian, noise


@kernel
def _rest_probability(state: Floats, covariance: Floats) -> float:
    logs = np.empty(len(_SPEEDS_MPS))
    for kind, spread in enumerate(_SPEEDS_MPS):
        xx, xy, yy = covariance[2, 2] + spread**2, covariance[2, 3], covariance[3, 3] + spread**2
        squared = (yy * state[2] ** 2 - 2 * xy * state[2] * state[3] + xx * state[3] ** 2) / (xx * yy - xy * xy)
        logs[kind] = math.log(_SPEED_SHARES[kind]) - (squared + math.log(xx * yy - xy * xy)) / 2
    odds = np.exp(logs - logs.max())
    return float(odds[0] / odds.sum())
