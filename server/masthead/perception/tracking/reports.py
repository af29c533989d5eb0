"""Matches reports to tracks. A report is a contact with a name, a velocity or a size.

Its error is often larger than the gap between two objects, so position alone cannot say which one it is. Reports are
therefore matched apart from other objects, and one track can take both a report and a sensor's object in one frame.
"""

import math

import numpy as np

from masthead.geometry import Flags, Ints
from masthead.perception.tracking.association import NO_PAIRS, Pairs, assign, gate
from masthead.perception.tracking.filter import velocity_error_sigmas
from masthead.perception.tracking.measuring import Objects
from masthead.perception.tracking.targets import Targets

_MAX_VELOCITY_SIGMAS = 4.0


def match_reports(targets: Targets, objects: Objects, reports: Ints) -> Pairs:
    if not len(targets) or not len(reports):
        return NO_PAIRS
    candidates, costs = gate(targets, objects, reports)
    errors = velocity_error_sigmas(targets.filters.take(candidates.rows), objects.rows.take(candidates.indices))
    return assign(candidates, np.where(errors > _MAX_VELOCITY_SIGMAS, math.inf, costs))


def is_of_same_scan(targets: Targets, objects: Objects, candidates: Pairs, reported: Pairs) -> Flags:
    """Whether each object's own sensor has just reported on the target. Then they are two objects."""
    sensors, reporters = objects.rows["sensor"], np.full(len(targets), -1)
    reporters[reported.rows] = sensors[reported.indices]
    is_same: Flags = reporters[candidates.rows] == sensors[candidates.indices]
    return is_same
