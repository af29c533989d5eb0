"""Turns a survey into a draft rig by running each check in order. Later checks rely on earlier ones."""

from collections.abc import Mapping

import numpy as np

from masthead.messages import InputError
from masthead.recordings.inspection import beams, choosing, doppler, heights, hull, imu, mounting, ranges, timing
from masthead.recordings.inspection.draft import Draft, Entry
from masthead.recordings.inspection.navigation import check_heading
from masthead.recordings.inspection.survey import Survey


@np.errstate(all="ignore")  # a recording may hold any values, and each check drops those that are not finite
def draft_rig(survey: Survey, heights_m: Mapping[str, float] | None = None) -> Draft:
    """Draft a rig from a survey. Raises InputError.

    `heights_m` gives heights above calm water, by sensor name or topic. The key "" means the first LiDAR, or else the
    first camera or radar.
    """
    if survey.own_rig is not None:
        if heights_m:
            raise InputError("height", "this data set's own calibration gives its heights")
        by_topic = {sampled.stream.topic: sampled for sampled in survey.streams}
        keys = survey.own_rig.model_dump(mode="json", exclude_defaults=True)["sensors"]
        return Draft(survey, [Entry(name, by_topic[name], keys[name]) for name in keys if name in by_topic])
    draft = Draft(survey, choosing.entries_of(survey))
    mounting.read_transforms(draft)
    choosing.choose(draft)
    ranges.check_units(draft)
    mounting.check_mounts(draft)
    imu.check_imus(draft)
    timing.check_clocks(draft)
    check_heading(draft)
    doppler.check_doppler(draft)
    heights.set_heights(draft, heights_m or {})
    beams.propose_beams(draft)
    hull.propose_hull(draft)
    return draft
