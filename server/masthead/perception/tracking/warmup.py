"""Calls the tracker's kernels that a few frames do not reach, with the types that real frames bring."""

import numpy as np

from masthead.engines.ran import FEATURES, HIDDEN, HISTORY, Ran
from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import Observation, Shape, Viewpoint
from masthead.perception.motion import Columns, ScanHistory
from masthead.perception.records import new_rows
from masthead.perception.tracking import merging
from masthead.perception.tracking.approach import approaches_to_shore
from masthead.perception.tracking.association import NO_PAIRS
from masthead.perception.tracking.boxes import under_box, under_point
from masthead.perception.tracking.chains import find_chains
from masthead.perception.tracking.extent import Extent, corners_m, is_slender, reset_extent, size_m
from masthead.perception.tracking.filter import Filter, set_velocity, update_bearing
from masthead.perception.tracking.measuring import Objects, SensorNumbers
from masthead.perception.tracking.outlines import Polygons
from masthead.perception.tracking.recurrent import Memories
from masthead.perception.tracking.shadows import Shadow, are_hidden
from masthead.perception.tracking.targets import Targets
from masthead.perception.tracking.vessel_limits import max_beam_m


def warm_up_rare_kernels() -> None:
    """These run only once a thing has stood for a while, has got under way, is long, is split, or is in a crowd."""
    history, columns = ScanHistory(), Columns(np.ones((1, 4)), 0, -1.0)
    history.time_s = columns.time_s
    history.has_entered(columns, 1 + 0j)
    history.fits_rest([columns], np.zeros(2, np.uint8), 1 + 0j)
    ekf, extent = new_rows(Filter, 1)[0], new_rows(Extent, 1)[0]
    set_velocity(ekf, 0j, 1.0)
    update_bearing(ekf, 0.0, 1.0, 1j, 0.0)
    reset_extent(extent, max_beam_m(1.0, 1.0), 1.0, 0.0)
    is_slender(*size_m(extent))
    approaches_to_shore(Polygons.of([corners_m(extent)]), np.zeros(1, np.int64), 0j, 1 + 0j)
    are_hidden(new_rows(Shadow, 1), corners_m(extent), np.zeros(4))
    under_box(np.ones((1, 7)), 0, 1.0, np.ones((1, 7)), np.ones(1, np.bool_))
    under_point(0j, 1.0, np.ones((1, 5)), np.ones(1, np.bool_))
    nothing = Targets(), Objects([], 0.0, SensorNumbers()), NO_PAIRS.indices, NO_PAIRS
    merging.owners_of_parts(*nothing)
    merging.owners_at_rest(*nothing, 0.0)
    seen = Observation(Viewpoint("", 0.0, np.zeros(2), 1.0, 1.0, 1.0), Shape.OUTLINE, np.ones(5), np.ones((1, 2)), 1.0)
    row = Objects([FusedObject([seen], seen.box, seen.outline_m)] * 3, 0.0, SensorNumbers())
    find_chains(row, np.arange(3), Targets())
    gates = np.ones((FEATURES + 1, 3 * HIDDEN)), np.ones((HIDDEN + 1, 3 * HIDDEN))
    ran = Ran(*gates, np.ones((HIDDEN + 1, HISTORY + 3)), np.ones(()))
    Memories(ran, 1, 1).surprise(np.arange(1), np.ones((1, 1)), np.ones(1))
