"""Each target's motion: an EKF over position, Cartesian velocity and rate of turn.

Geo-RVF filters speed and course, which is singular at rest, and most things afloat are at rest.
"""

import cmath
import math

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.ownship import WorldChange
from masthead.perception.records import Rows
from masthead.perception.tracking.measuring import Measurement
from masthead.perception.vectors import dot, norm, unit

DOPPLER_SIGMA_MPS = 0.15
REPORTED_VELOCITY_SIGMA_MPS = 0.3
"""An outside tracker's velocity lags a manoeuvre, so it is not taken as exact."""

_STARTING_SIGMA_M, _STARTING_SPEED_SIGMA_MPS, _STARTING_TURN_SIGMA_RADPS = 1e3, 4.0, 0.04
_ACCELERATION_M2PS3, _TURNING_RAD2PS3, _TURN_MEMORY_S = 0.01, 3e-4, 15.0
_SPEED_NOISE_PER_S, _MAX_NOISY_SPEED_MPS = 0.001, 10.0  # process noise that is proportional to the square of the speed
_MOORED_SHARE = 0.1  # of the process noise, for a target that is certainly at rest
_MANOEUVRE_GAIN, _MANOEUVRE_SIGMAS, _MANOEUVRE_MEMORY_S = 20.0, 2.0, 1.5
_MANOEUVRE_S_PER_M = 2.0
_MIN_RANGE_M = 0.1
# Typical speeds, and prior probabilities, of three kinds of target: moored, drifting or paddled, and powered.
_SPEEDS_MPS, _SPEED_SHARES = (0.04, 0.5, 2.5), (0.35, 0.25, 0.4)


class Filter:
    """A record of one target's filter."""

    position_m = velocity_mps = 0j
    turn_radps = 0.0
    """Anticlockwise."""
    covariance = np.diag([_STARTING_SIGMA_M] * 2 + [_STARTING_SPEED_SIGMA_MPS] * 2 + [_STARTING_TURN_SIGMA_RADPS]) ** 2
    """Of x, y, vx, vy and the rate of turn."""
    corrections_mps, corrections_variance = 0j, 0.0
    """Recent corrections to the velocity. If they add up to more than noise would explain, it is manoeuvring."""
    manoeuvre_gain = 0.0
    last_bearing_s = -math.inf


def position_variances_m2(filters: Rows) -> Floats:
    """The sum of the variances of x and y."""
    covariances: Floats = filters["covariance"]
    return covariances[..., 0, 0] + covariances[..., 1, 1]


def velocity_variances(filters: Rows) -> Floats:
    """The sum of the variances of vx and vy."""
    covariances: Floats = filters["covariance"]
    return covariances[..., 2, 2] + covariances[..., 3, 3]


def change_world(filters: Rows, change: WorldChange) -> None:
    turn, matrix = complex(*change.rotation[:, 0]), change.state_transform[0]
    filters["position_m"] = turn * filters["position_m"] + complex(*change.translation_m)
    filters["velocity_mps"] = turn * filters["velocity_mps"] + complex(*change.velocity_mps)
    filters["covariance"] = matrix @ filters["covariance"] @ matrix.T


def update_bearing(ekf: Filter, azimuth_rad: float, sigma_rad: float, sensor_m: complex, lead_s: float) -> None:
    offset_m = complex(ekf.position_m + lead_s * ekf.velocity_mps - sensor_m)
    across = 1j * offset_m / max(abs(offset_m) ** 2, 1.0)
    error_rad = math.remainder(azimuth_rad - cmath.phase(offset_m), math.tau)
    _correct(ekf, across, lead_s * across, error_rad, sigma_rad**2)


def velocity_error_sigmas(filters: Rows, measured: Rows) -> Floats:
    """How many standard deviations each reported velocity is from its filter's. NaN where none is reported."""
    error_mps = measured["velocity_mps"] - filters["velocity_mps"]
    covariances = filters["covariance"][:, 2:4, 2:4] + REPORTED_VELOCITY_SIGMA_MPS**2 * np.eye(2)
    dx, dy, (xx, xy, _, yy) = error_mps.real, error_mps.imag, covariances.reshape(-1, 4).T
    sigmas: Floats = np.sqrt((yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy))
    return sigmas


@kernel_no_alloc
def rest_probability(ekf: Filter) -> float:
    """The probability that the target is at rest."""
    covariance, vx, vy = ekf.covariance, ekf.velocity_mps.real, ekf.velocity_mps.imag
    odds = total = least_squared = 0.0
    for kind in range(2, -1, -1):  # The fastest kind has the least error. Taking that off keeps the total above 0.
        spread = _SPEEDS_MPS[kind] * _SPEEDS_MPS[kind]
        xx, xy, yy = covariance[2, 2] + spread, covariance[2, 3], covariance[3, 3] + spread
        squared = (yy * vx * vx - 2 * xy * vx * vy + xx * vy * vy) / (xx * yy - xy * xy)
        least_squared = squared if kind == 2 else least_squared
        odds = _SPEED_SHARES[kind] * math.exp((least_squared - squared) / 2) / math.sqrt(xx * yy - xy * xy)
        total += odds
    return odds / total


@kernel_no_alloc
def set_velocity(ekf: Filter, velocity_mps: complex, sigma_mps: float) -> None:
    """Starts the velocity afresh, and leaves the position unchanged."""
    ekf.velocity_mps, ekf.turn_radps = velocity_mps, 0.0
    ekf.corrections_mps, ekf.corrections_variance, ekf.manoeuvre_gain = 0j, 0.0, 0.0
    covariance = ekf.covariance
    for i in range(2, 5):
        for j in range(5):
            covariance[i, j] = covariance[j, i] = 0.0
        covariance[i, i] = sigma_mps * sigma_mps if i < 4 else _STARTING_TURN_SIGMA_RADPS * _STARTING_TURN_SIGMA_RADPS


@kernel_no_alloc
def predict(filters: Rows, step_s: float, drifts_m2ps: Floats) -> None:
    """Predicts each state `step_s` ahead, in a steady turn.

    `drifts_m2ps` are process noise for the centre of the visible part, which wanders over an object without any real
    motion.
    """
    turn_decay, gain_decay = math.exp(-step_s / _TURN_MEMORY_S), math.exp(-step_s / _MANOEUVRE_MEMORY_S)
    for row in range(len(filters)):
        ekf: Filter = filters[row]
        covariance, pushed = ekf.covariance, dot(ekf.corrections_mps, ekf.corrections_mps)
        is_manoeuvring = pushed > _MANOEUVRE_SIGMAS * _MANOEUVRE_SIGMAS * ekf.corrections_variance + 1e-12
        ekf.manoeuvre_gain = _MANOEUVRE_GAIN if is_manoeuvring else ekf.manoeuvre_gain * gain_decay
        noise_scale = max(ekf.manoeuvre_gain, 1 - (1 - _MOORED_SHARE) * rest_probability(ekf))
        # With a coarse sensor, a manoeuvre takes longer to detect.
        decay = math.exp(-step_s / (_MANOEUVRE_MEMORY_S + _MANOEUVRE_S_PER_M * math.sqrt(covariance[0, 0])))
        ekf.corrections_mps = decay * ekf.corrections_mps
        ekf.corrections_variance = decay * decay * ekf.corrections_variance

        half_turn = unit(ekf.turn_radps * step_s / 2)
        chord, turn = step_s * half_turn, half_turn * half_turn
        moved, velocity = chord * ekf.velocity_mps, turn * ekf.velocity_mps
        ekf.position_m, ekf.velocity_mps, ekf.turn_radps = ekf.position_m + moved, velocity, turn_decay * ekf.turn_radps
        for _ in range(2):  # F P F', as twice: multiply each row by the Jacobian, and transpose.
            for i in range(5):
                line = covariance[i]
                by_velocity, by_turn = complex(line[2], line[3]), complex(0.0, step_s * line[4])
                shift, turned = chord * by_velocity + 0.5 * moved * by_turn, turn * by_velocity + velocity * by_turn
                line[0], line[1] = line[0] + shift.real, line[1] + shift.imag
                line[2], line[3], line[4] = turned.real, turned.imag, turn_decay * line[4]
                for j in range(i):
                    line[j], covariance[j, i] = covariance[j, i], line[j]

        speed = min(norm(velocity), _MAX_NOISY_SPEED_MPS)
        noise = noise_scale * (_ACCELERATION_M2PS3 + _SPEED_NOISE_PER_S * speed * speed) * step_s
        for axis in range(2):
            covariance[axis, axis] += noise * step_s * step_s / 3 + drifts_m2ps[row] * step_s
            covariance[axis, axis + 2] = covariance[axis + 2, axis] = covariance[axis, axis + 2] + noise * step_s / 2
            covariance[axis + 2, axis + 2] += noise
        covariance[4, 4] += math.sqrt(noise_scale) * _TURNING_RAD2PS3 * step_s


@kernel_no_alloc
def update(filters: Rows, rows: Ints, measured: Rows) -> None:
    """Updates the filter in each row with its measurement: any velocity, and then the position and any Doppler."""
    for k in range(len(rows)):
        ekf: Filter = filters[rows[k]]
        seen: Measurement = measured[k]
        for axis in range(0 if math.isnan(seen.velocity_mps.real) else 2):
            along = 1j if axis else 1 + 0j
            error = dot(along, seen.velocity_mps - ekf.velocity_mps)
            _correct(ekf, 0j, along, error, REPORTED_VELOCITY_SIGMA_MPS * REPORTED_VELOCITY_SIGMA_MPS)
        position, velocity = ekf.position_m, ekf.velocity_mps
        radial_error, by_position, by_velocity = _linearize_doppler(ekf, seen)
        # The second row is y less the share of x that correlates with it, so the two errors are independent.
        share = seen.xy_m2 / seen.xx_m2
        for axis in range(2):
            along, variance = (complex(-share, 1.0), seen.yy_m2 - share * seen.xy_m2) if axis else (1 + 0j, seen.xx_m2)
            error = dot(along, seen.position_m - ekf.position_m - seen.lead_s * ekf.velocity_mps)
            _correct(ekf, along, seen.lead_s * along, error, variance)
        if not math.isnan(radial_error):
            radial_error -= dot(by_position, ekf.position_m - position) + dot(by_velocity, ekf.velocity_mps - velocity)
            _correct(ekf, by_position, by_velocity, radial_error, DOPPLER_SIGMA_MPS * DOPPLER_SIGMA_MPS)


@kernel_no_alloc
def _linearize_doppler(ekf: Filter, seen: Measurement) -> tuple[float, complex, complex]:
    """The measured radial speed less the expected one, and the gradients of the expected one."""
    offset = ekf.position_m + seen.lead_s * ekf.velocity_mps - seen.center_m + seen.from_radar_m
    per_range = 1 / max(norm(offset), _MIN_RANGE_M)
    outward = per_range * offset
    radial = dot(outward, ekf.velocity_mps)
    by_position = per_range * (ekf.velocity_mps - radial * outward)
    return seen.radial_speed_mps - radial, by_position, outward + seen.lead_s * by_position


@kernel_no_alloc
def _spread(ekf: Filter, by_position: complex, by_velocity: complex) -> tuple[tuple[float, ...], float]:
    """For a scalar that has those gradients: its covariance with each number of the state, and its variance."""
    gradient = by_position.real, by_position.imag, by_velocity.real, by_velocity.imag
    x = y = vx = vy = turn = 0.0
    for i in range(4):
        line, by = ekf.covariance[i], gradient[i]
        x = x + by * line[0]
        y = y + by * line[1]
        vx = vx + by * line[2]
        vy = vy + by * line[3]
        turn = turn + by * line[4]
    return (x, y, vx, vy, turn), dot(complex(x, y), by_position) + dot(complex(vx, vy), by_velocity)


@kernel_no_alloc
def _correct(ekf: Filter, by_position: complex, by_velocity: complex, error: float, noise: float) -> None:
    """The Kalman update for one scalar, with those gradients and that variance."""
    shared, variance = _spread(ekf, by_position, by_velocity)
    weight, with_velocity = 1 / (variance + noise), complex(shared[2], shared[3])
    ekf.position_m += weight * error * complex(shared[0], shared[1])
    ekf.velocity_mps += weight * error * with_velocity
    ekf.turn_radps += weight * error * shared[4]
    ekf.corrections_mps += weight * error * with_velocity
    ekf.corrections_variance += weight * dot(with_velocity, with_velocity)
    for i in range(5):
        for j in range(5):
            ekf.covariance[i, j] -= shared[i] * shared[j] * weight


@kernel_no_alloc
def doppler_error_sigmas(ekf: Filter, seen: Measurement) -> float:
    """How many standard deviations the Doppler is from what the filter expects. NaN with no Doppler."""
    error, by_position, by_velocity = _linearize_doppler(ekf, seen)
    return abs(error) / math.sqrt(_spread(ekf, by_position, by_velocity)[1] + DOPPLER_SIGMA_MPS * DOPPLER_SIGMA_MPS)
