"""The recent scans of every LiDAR and radar, kept for as long as the boat's position ties them together."""

from collections import defaultdict
from collections.abc import Sequence

from masthead.perception.coverage import Coverage
from masthead.perception.measurements import Measurements, Observation, Shape
from masthead.perception.motion.history import Columns, ScanHistory
from masthead.perception.motion.radar_history import RadarHistory
from masthead.perception.motion.radar_trail import RadarTrail
from masthead.perception.ownship import Motion
from masthead.perception.ownship.scatter import PositionScatter


class RecentScans:
    def __init__(self) -> None:
        self._histories: dict[str, ScanHistory] = defaultdict(ScanHistory)
        self.radars: dict[str, RadarHistory] = defaultdict(RadarHistory)
        """Those that have no Doppler."""
        self.trails: dict[str, RadarTrail] = defaultdict(RadarTrail)
        self._scatter = PositionScatter()
        self.is_anchored, self.own_mps, self.scatter_m = False, 0j, 0.0

    def add(
        self, motion: Motion, scans: Sequence[Measurements], coverage: Sequence[Coverage], *, same_world: bool
    ) -> None:
        own, continues = motion.own_ship, same_world and self.is_anchored
        self.is_anchored = own.position_valid
        self.own_mps = 0j if own.velocity_mps is None else complex(*own.velocity_mps.tolist())
        self.scatter_m = self._scatter.update(motion, continues=continues)
        for history in () if continues else self._histories.values():
            history.forget()
        if not continues:
            self.radars.clear()
            self.trails.clear()
        covered = {(each.sensor, each.time_s): each for each in coverage}
        for scan in scans if self.is_anchored else ():
            if not (searched := covered.get((scan.viewpoint.sensor, scan.viewpoint.time_s))):
                continue
            if searched.beams:
                self._histories[searched.sensor].add(scan, searched.beams, self.own_mps, self.scatter_m)
            elif scan.observations and scan.observations[0].shape is Shape.CLUSTER:
                self.trails[searched.sensor].add(scan, searched.sector, self.own_mps)
                if all(each.radial_speed_mps is None for each in scan.observations):
                    self.radars[searched.sensor].add(scan, searched.sector)

    def returns_of(self, parts: Sequence[Observation]) -> tuple[ScanHistory, Columns] | None:
        """The returns of an object's first sensor, if that is a LiDAR whose scan has just been added."""
        view = parts[0].viewpoint
        history = self._histories.get(view.sensor)
        if history is None or history.time_s != view.time_s:
            return None
        return history, history.columns([part.label for part in parts if part.viewpoint is view])
