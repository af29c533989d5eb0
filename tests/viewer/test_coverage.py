"""What a check finds of a sensor's view reaches the chart."""

import numpy as np
import pytest

from masthead.geometry import rotation_from_rpy
from masthead.messages import Finding, FindingKind, Scene, SensorHealth, SensorKind, SensorState, Status
from masthead.messages.codec import decode_scene, encode_scene
from masthead.perception.arcs import blind_sectors, describe_sectors
from masthead.viewer.coverage import coverages
from tests.support import boat_rig

AZIMUTHS_DEG = np.arange(-179.5, 180)


def covered(arcs_deg):
    return np.any([(AZIMUTHS_DEG - start) % 360 < width for start, width in arcs_deg], axis=0)


def charted(finding):
    health = SensorHealth("lidar", SensorKind.LIDAR, SensorState.OK, findings=(finding,))
    return next(coverages(decode_scene(encode_scene(Scene(0, Status.DEGRADED, sensors=(health,)))), boat_rig()))


@pytest.mark.parametrize("arcs_deg", [[(-45, 90)], [(0, 30), (150, 60)], [(-180, 20)], [(-180, 360)]])
@pytest.mark.parametrize("upside_down", [False, True])
def test_the_chart_has_a_finding_s_sectors(arcs_deg, upside_down):
    sectors = blind_sectors(covered(arcs_deg), rotation_from_rpy(np.pi * upside_down, 0, np.pi / 2))
    drawn_deg = np.degrees(charted(Finding(FindingKind.BLIND_SECTOR, "", blind_sectors=sectors)).blind_rad)
    assert (covered(drawn_deg) == np.roll(covered(arcs_deg)[:: -1 if upside_down else 1], 90)).all()


def test_the_words_run_clockwise_from_the_widest_sector():
    words = describe_sectors(blind_sectors(covered([(0, 30), (120, 60), (-80, 40)]), np.eye(3)))
    assert words == "from the stern to 120 port and from 40 starboard to 80 starboard and from 30 port to the bow"


@pytest.mark.parametrize("range_m", [0.0, 15.0])
def test_the_chart_has_a_finding_s_range(range_m):
    assert charted(Finding(FindingKind.SHORT_RANGE, "", range_m=range_m)).range_m == range_m
