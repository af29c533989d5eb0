import numpy as np
import pytest

from masthead.geometry.sweep import swept_arcs_rad

COLUMNS, ROWS = 512, 16


def organized(rng, is_lost):
    """A cloud's points and times, with each column's azimuth. It starts anywhere, and turns either way."""
    azimuths_rad = rng.uniform(0, 7) + rng.choice([-1, 1]) * np.arange(COLUMNS) * 2 * np.pi / COLUMNS
    beams_rad = azimuths_rad + np.radians(rng.uniform(-3, 3, (ROWS, 1)))
    ranges_m = rng.uniform(5, 50, beams_rad.shape) * (rng.random(beams_rad.shape) < 0.3) * ~is_lost
    xyz_m = np.stack([ranges_m * np.cos(beams_rad), ranges_m * np.sin(beams_rad), 0 * ranges_m], axis=-1)
    times_ns = np.tile(np.arange(COLUMNS) * 195_312 * ~is_lost, ROWS)
    return xyz_m.reshape(-1, 3).astype(np.float32), times_ns, azimuths_rad


@pytest.mark.parametrize("seed", range(20))
def test_no_lost_column_is_swept_and_most_others_are(seed):
    rng = np.random.default_rng(seed)
    is_lost = np.repeat(rng.permutation(16) < rng.integers(1, 8), COLUMNS // 16)
    xyz_m, times_ns, azimuths_rad = organized(rng, is_lost)
    starts_rad, stops_rad = swept_arcs_rad(xyz_m, times_ns).T
    is_swept = ((azimuths_rad[:, None] - starts_rad) % (2 * np.pi) < stops_rad - starts_rad).any(axis=1)
    assert not (is_swept & is_lost).any() and is_swept.sum() > 0.6 * (~is_lost).sum()


def test_a_whole_cloud_shows_no_loss():
    xyz_m, times_ns, _ = organized(np.random.default_rng(0), np.zeros(COLUMNS, bool))
    assert swept_arcs_rad(xyz_m, times_ns) is None


def test_a_driver_that_times_only_the_returns_shows_no_loss():
    xyz_m, times_ns, _ = organized(np.random.default_rng(0), np.zeros(COLUMNS, bool))
    assert swept_arcs_rad(xyz_m, times_ns * xyz_m.any(axis=1)) is None


@pytest.mark.parametrize("first", range(1, COLUMNS, 37))
def test_one_lost_packet_shows_wherever_it_falls(first):
    is_lost = (np.arange(COLUMNS) >= first) & (np.arange(COLUMNS) < first + 4)
    xyz_m, times_ns, _ = organized(np.random.default_rng(0), is_lost)
    assert swept_arcs_rad(xyz_m, times_ns) is not None
