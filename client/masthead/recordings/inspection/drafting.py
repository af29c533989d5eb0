"""From a survey to a rig: each check in turn, the later ones relying on the earlier."""

from collections.abc import Mapping

import numpy as np

from masthead.messages import InputError
from masthead.recordings.inspection import beams, choosing, doppler, heights, hull, imu, mounting, ranges, timing
from masthead.recordings.inspection.draft import Draft, Entry
from masthead.recordings.inspection.navigation import check_heading
from masthead.recordings.inspection.survey import Survey


@np.errstate(all="ignore")  # a recording may hold any bits, and each check drops what is not finite
def draft_rig(survey: Survey, heights_m: Mapping[str, float] | None = None) -> Draft:
    """`heights_m` are above calm water, by sensor name or topic; "" stands for the first lookout. Raises InputError."""
    if survey.own_rig is not None:
        if heights_m:
            raise InputError("height", "this data set's own calibration gives its heights")
        probes = {probe.stream.topic: probe for probe in survey.probes}
        keys = survey.own_rig.model_dump(mode="json", exclude_defaults=True)["sensors"]
        return Draft(survey, [Entry(name, probes[name], keys[name]) for name in keys if name in probes])
    draft = Draft(survey, choosing.entries_of(survey))
    mounting.read_transforms(draft)
    choosing.choose(draft)
    ranges.check_units(draft)
    mounting.check_mounts(draft)
    imu.check_imus(draft)
    timing.check_clocks(draft)
    check_heading(draft)
    doppler.check_doppler(draft)
    heights.place(draft, heights_m or {})
    beams.propose_beams(draft)
    hull.propose_hull(draft)
    return draft
