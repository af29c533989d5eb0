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
_AGILITY_PER_S = 0.001  # times the square of the speed
_MOORED_SHARE = 0.1  # of the process noise, for what is surely at rest
_MANOEUVRE_GAIN, _MANOEUVRE_SIGMAS, _MANOEUVRE_MEMORY_S = 20.0, 2.0, 1.5
_MANOEUVRE_S_PER_M = 2.0
_REPORTED_VELOCITY_SIGMA_MPS = 0.3  # An outside tracker's velocity lags a manoeuvre, so it is not taken as exact.
# The speeds of what swings on a mooring, what drifts or is paddled, and what is driven; and how common each is.
_SPEEDS_MPS, _SPEED_SHARES = (0.04, 0.5, 2.5), (0.35, 0.25, 0.4)


@dataclass(slots=True, eq=False)
class Doppler:
    radial_speed_mps: float
    sigma_mps: float
    eye_m: Floats
    """The radar, moved by the offset from the part that it saw to the object's centre."""


@dataclass(slots=True, eq=False)
class Measurement:
    position_m: Floats
    covariance_m2: Floats
    lead_s: float
    """How long after the filter's time it was taken; negative for a late sample."""
    doppler: Doppler | None = None
    velocity_mps: Floats | None = None


@dataclass(frozen=True, eq=False)
class Bearing:
    azimuth_rad: float
    sigma_rad: float
    eye_m: Floats
    lead_s: float


class _TurningEkf(ExtendedKalmanFilter):  # type: ignore[misc]
    x: Floats
    P: Floats
    moved: Floats

    def predict_x(self, u: object = 0) -> None:
        self.x = self.moved

    def correct(self, errors: Floats, jacobian: Floats, noise: Floats) -> None:
        """What `update` gives, compiled: it took a third of a tracker's step."""
        self.x, self.P = _correct(self.x, self.P, errors, jacobian, noise)


_BLANK = _TurningEkf(dim_x=5, dim_z=2)  # to copy, which is quicker than building one
_STARTING_COVARIANCE = np.diag([1e3, 1e3, *[_STARTING_SPEED_SIGMA_MPS] * 2, _STARTING_TURN_SIGMA_RADPS]) ** 2


class MotionFilter:
    def __init__(self, first: Measurement) -> None:
        self._ekf = copy.copy(_BLANK)
        self._ekf.x, self._ekf.P = np.array([*first.position_m.tolist(), 0.0, 0.0, 0.0]), _STARTING_COVARIANCE
        self._pushed = np.zeros(4)
        """The late corrections to vx and vy, the variance that chance gives them, and the agility that they earned."""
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
    def resting(self) -> float:
        """The probability that it is at rest."""
        return _resting(self.state, self.covariance)

    def position_at(self, lead_s: float) -> Floats:
        x_m, y_m, vx_mps, vy_mps, _ = self.state.tolist()
        return np.array([x_m + lead_s * vx_mps, y_m + lead_s * vy_mps])

    def predict(self, step_s: float, drift_m2ps: float) -> None:
        """`drift_m2ps` is how fast the centre of what is seen wanders over the object, which is no motion."""
        agility = _agility(self._pushed, self.state, self.covariance, step_s)
        self._ekf.moved, self._ekf.F, self._ekf.Q = _turn(self.state, step_s, agility, drift_m2ps)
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
        offset_m = self.position_at(bearing.lead_s) - bearing.eye_m
        across = np.array([-offset_m[1], offset_m[0]]) / max(offset_m @ offset_m, 1.0)
        error_rad = math.remainder(bearing.azimuth_rad - math.atan2(offset_m[1], offset_m[0]), math.tau)
        jacobian = np.array([[*across, *(bearing.lead_s * across), 0.0]])
        self._correct(np.array([error_rad]), np.zeros(1), jacobian, np.array([[bearing.sigma_rad**2]]))

    def _correct(self, values: Floats, expected: Floats, jacobian: Floats, noise: Floats) -> None:
        """Corrections that keep pushing the velocity one way, more than chance would, mean a manoeuvre."""
        state, covariance = self.state, self.covariance  # the update replaces them, so these stay as they were
        self._ekf.correct(values - expected, jacobian, noise)
        _push(self._pushed, state, covariance, self.state, self.covariance)

    def doppler_surprise(self, measured: Measurement) -> float:
        """How many standard deviations the Doppler is from what this filter expects."""
        if measured.doppler is None:
            return 0.0
        expected, jacobian = linearize(self.state, measured)
        variance = jacobian[2] @ self.covariance @ jacobian[2] + measured.doppler.sigma_mps**2
        return float(abs(measured.doppler.radial_speed_mps - expected[2]) / math.sqrt(variance))

    def shift(self, offset_m: Floats) -> None:
        """Shifts the position, and leaves the velocity unchanged."""
        self._ekf.x[:2] += offset_m

    def carry(self, change: WorldChange) -> None:
        turn, offset = change.of_states
        self._ekf.x, self._ekf.P = turn @ self.state + offset, turn @ self.covariance @ turn.T


def linearize(state: Floats, measured: Measurement) -> tuple[Floats, Floats]:
    """The measurement that a state would give, and its Jacobian."""
    if measured.doppler is None:
        expected, jacobian = _linearize(state, measured.lead_s, measured.position_m)
        return expected[:2], jacobian[:2]
    return _linearize(state, measured.lead_s, measured.doppler.eye_m)


@kernel
def _linearize(state: Floats, lead: float, eye: Floats) -> tuple[Floats, Floats]:
    x, y, vx, vy = state[0] + lead * state[2], state[1] + lead * state[3], state[2], state[3]
    distance = max(math.hypot(x - eye[0], y - eye[1]), 0.1)
    cos, sin = (x - eye[0]) / distance, (y - eye[1]) / distance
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
    """Each row is made independent of those after it, and then taken as a measurement of its own."""
    new, covariance, errors, rows, noise = state.copy(), covariance.copy(), errors.copy(), jacobian.copy(), noise.copy()
    for row in range(len(errors)):
        for later in range(row + 1, len(errors)):
            share = noise[later, row] / noise[row, row]
            errors[later] -= share * errors[row]
            rows[later] -= share * rows[row]
            noise[later] -= share * noise[row]
        shared, variance, error = np.zeros(5), noise[row, row], errors[row]
        for i, j in np.ndindex(5, 5):
            shared[i] += covariance[i, j] * rows[row, j]
        for i in range(5):
            variance, error = variance + rows[row, i] * shared[i], error - rows[row, i] * (new[i] - state[i])
        for i in range(5):
            new[i] += shared[i] * error / variance
            for j in range(5):
                covariance[i, j] -= shared[i] * shared[j] / variance
    return new, covariance


@kernel
def _push(pushed: Floats, state: Floats, covariance: Floats, new_state: Floats, new_covariance: Floats) -> None:
    for axis in range(2, 4):
        pushed[axis - 2] += new_state[axis] - state[axis]
        pushed[2] += covariance[axis, axis] - new_covariance[axis, axis]


@kernel
def _agility(pushed: Floats, state: Floats, covariance: Floats, step: float) -> float:
    """The factor on this step's process noise. It also ages `pushed`."""
    manoeuvring = pushed[0] ** 2 + pushed[1] ** 2 > _MANOEUVRE_SIGMAS**2 * pushed[2] + 1e-12
    pushed[3] = _MANOEUVRE_GAIN if manoeuvring else pushed[3] * math.exp(-step / _MANOEUVRE_MEMORY_S)
    # Under a coarse sensor a manoeuvre takes longer to show.
    fade = math.exp(-step / (_MANOEUVRE_MEMORY_S + _MANOEUVRE_S_PER_M * math.sqrt(covariance[0, 0])))
    pushed[0], pushed[1], pushed[2] = fade * pushed[0], fade * pushed[1], fade * fade * pushed[2]
    return float(max(pushed[3], 1 - (1 - _MOORED_SHARE) * _resting(state, covariance)))


@kernel
def _turn(state: Floats, step: float, agility: float, drift: float) -> tuple[Floats, Floats, Floats]:
    """The state after a steady turn, with the step's Jacobian and noise."""
    half = state[4] * step / 2
    cos, sin, cos2, sin2 = math.cos(half), math.sin(half), math.cos(2 * half), math.sin(2 * half)
    dx, dy = step * (cos * state[2] - sin * state[3]), step * (sin * state[2] + cos * state[3])
    vx, vy = cos2 * state[2] - sin2 * state[3], sin2 * state[2] + cos2 * state[3]
    fade = math.exp(-step / _TURN_MEMORY_S)
    jacobian = np.array(
        (
            (1.0, 0.0, step * cos, -step * sin, -dy * step / 2),
            (0.0, 1.0, step * sin, step * cos, dx * step / 2),
            (0.0, 0.0, cos2, -sin2, -vy * step),
            (0.0, 0.0, sin2, cos2, vx * step),
            (0.0, 0.0, 0.0, 0.0, fade),
        )
    )
    noise, density = np.zeros((5, 5)), agility * (_ACCELERATION_M2PS3 + _AGILITY_PER_S * min(vx * vx + vy * vy, 100.0))
    for axis in range(2):
        noise[axis, axis], noise[axis + 2, axis + 2] = density * step**3 / 3 + drift * step, density * step
        noise[axis, axis + 2] = noise[axis + 2, axis] = density * step**2 / 2
    noise[4, 4] = math.sqrt(agility) * _TURNING_RAD2PS3 * step
    return np.array((state[0] + dx, state[1] + dy, vx, vy, fade * state[4])), jacobian, noise


@kernel
def _resting(state: Floats, covariance: Floats) -> float:
    logs = np.empty(len(_SPEEDS_MPS))
    for kind, spread in enumerate(_SPEEDS_MPS):
        xx, xy, yy = covariance[2, 2] + spread**2, covariance[2, 3], covariance[3, 3] + spread**2
        squared = (yy * state[2] ** 2 - 2 * xy * state[2] * state[3] + xx * state[3] ** 2) / (xx * yy - xy * xy)
        logs[kind] = math.log(_SPEED_SHARES[kind]) - (squared + math.log(xx * yy - xy * xy)) / 2
    odds = np.exp(logs - logs.max())
    return float(odds[0] / odds.sum())
