"""The trend of an outline's sides."""

import cmath

import numpy as np
import pytest

from masthead.perception.records import new_rows
from masthead.perception.tracking.measuring import Measurement
from masthead.perception.tracking.travel import Travel, add_outlines

HULL_M = np.array([0, -3 - 2j, -40 - 2j, -40 + 2j, -3 + 2j])


def trend_of(outlines_m):
    travels, measured = new_rows(Travel, 1), new_rows(Measurement, 1)
    for tick, places_m in enumerate(outlines_m):
        measured["time_s"], measured["vertex_count"], measured["least_travel_m"] = tick / 10, len(places_m), 1.0
        add_outlines(travels, np.zeros(1, np.int64), measured, places_m, 0.0)
    return travels[0]


@pytest.mark.parametrize("seed", range(20))
def test_a_sharp_bow_gives_the_velocity_though_the_stern_fades(seed):
    rng = np.random.default_rng(seed)
    course, speed_mps = cmath.rect(1, rng.uniform(0, 7)), rng.uniform(1, 5)
    fading_m = rng.uniform(0, 10, (30, 1)) * (HULL_M.real == -40)
    trend = trend_of(
        (HULL_M + fading_m + speed_mps * np.arange(30)[:, None] / 10 + rng.normal(0, 0.03, (30, 5))) * course
    )
    assert (trend.sharp_end / course).real > 0.7
    assert abs(trend.velocity_mps - speed_mps * course) < 0.15 * speed_mps


@pytest.mark.parametrize("tick", range(3, 28, 4))
def test_an_end_that_hops_once_is_not_sharp(tick):
    hopped = (np.arange(30)[:, None] >= tick) * (HULL_M.real == 0)
    trend = trend_of(HULL_M + 6 * hopped + np.random.default_rng(tick).uniform(0, 5, (30, 1)) * (HULL_M.real == -40))
    assert not trend.sharp_end
