"""Judges how far and in which directions a LiDAR sees, by the things that it has seen before.

Things do not vanish. Where they stop returning and nothing behind them returns either, the LiDAR has gone blind.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import convolve1d, minimum_filter1d

from masthead.geometry import Flags, Floats, Floats32
from masthead.jit import kernel_no_alloc
from masthead.messages import Finding, FindingKind, Sensor
from masthead.perception.arcs import blind_sectors, describe_sectors, number_arcs
from masthead.perception.checks import witnesses as table
from masthead.perception.checks.dimming import Dimming
from masthead.perception.checks.ripples import Ripples
from masthead.perception.checks.witnesses import RANGE, Roll, Witnesses, X, Y
from masthead.perception.coverage import SECTORS, Beams
from masthead.perception.measurements import SensorOutput
from masthead.perception.ownship import WorldChange

_LATELY_S = 1.5  # A far thing can lie between two rows for half a roll.
_LATELY_IN_FOG_S, _TRUSTED_IN_FOG = 0.5, 0.8  # Fog hides a small, dark thing sooner than a large one.
_SUSPECT_RETURNS, _SURE_RETURNS = 30, 40  # that are missing from one scan, and from all scans since the loss
_SURE_MISSES, _SURE_SCATTERED_MISSES = 3, 5
_SAME_EDGE_DEG, _SWEPT_PAST_DEG, _MIN_EDGE_WITNESSES = 4, 15, 5
_MARGIN_M, _RECOVERED_RATIO = 2.0, 1.3
_EDGE_DEG = 12  # A silent arc is wider than the fault, so a return near its end shows no recovery.
_FLICKER_S, _FLICKER_SHARE, _STEADY_SHARE, _MIN_FLICKER_WEIGHT = 1.5, 0.06, 0.02, 60.0
_FAINT_BEYOND_M, _FAINT_S = 25.0, 20.0
_FOAM_M = 0.45  # A wake's foam can be this high, and does vanish.
_ACROSS_STEPS, _ACROSS_STEP_M = 8, 0.15  # to each side of a witness
_SHORT_SHARE, _OPEN_DEG, _NAMED_DEG = 0.6, 30, 6


class VisibilityCheck:
    def __init__(self, sensor: Sensor) -> None:
        self._body_from_housing = sensor.body_from_housing.rotation
        self._witnesses, self._dimming, self._ripples = Witnesses(), Dimming(), Ripples()
        self._furthest: deque[tuple[float, float]] = deque()  # times and ranges; the ranges fall
        self._lost_at_m = np.full(360, np.inf)  # by azimuth, the range at which a thing was lost
        self._blind = np.zeros(360, np.bool_)
        self._fog_from_m, self._lost_returns, self._lost_s = math.inf, 0.0, -math.inf
        self._weights, self._time_s, self._flickers = (0.0, 0.0), -math.inf, False

    def check(self, output: SensorOutput, changes: Sequence[WorldChange | None], *, is_anchored: bool) -> SensorOutput:
        """The output, with its coverage cut to what can be trusted.

        World has had `changes` since the last scan. None is a change that is not known.
        """
        for change in changes:
            self._witnesses.carry(change)
        if not (output.coverage and (beams := output.coverage.beams)):
            return output
        time_s, is_scattered = output.coverage.time_s, beams.layout.scattered
        roll = self._witnesses.call_roll(output.coverage.position_m, time_s, beams, is_anchored=is_anchored)
        furthest_m = max(_furthest_m(output), beams.surface.measured_to_m)
        self._forgive(roll.furthest_m, furthest_m)

        unexplained = roll.missing.compress(roll.missing[:, table.LOST_AT] >= 0, axis=0)
        due = unexplained.compress(unexplained[:, table.DUE] > 0, axis=0)
        vanished = due.compress(due[:, table.HOW] == table.AT_ONCE, axis=0)
        sure = _surely_lost(vanished, is_scattered=is_scattered)
        if not len(sure):
            sure = _cut_off(due)
        if len(sure):
            self._distrust(sure, roll.furthest_m, furthest_m)
            self._lost_s = time_s
        elif not len(unexplained):
            self._lapse(time_s)
        silenced = self._ripples.update(beams, roll.furthest_m)
        if np.count_nonzero(is_lost := np.isfinite(silenced.lost_at_m)):
            self._blind |= _arcs_with(silenced.now, is_lost)
            self._lost_at_m = np.minimum(self._lost_at_m, silenced.lost_at_m)
        in_view = unexplained
        if np.count_nonzero(self._blind):
            in_view = unexplained[~self._blind[unexplained[:, table.AZIMUTH].astype(int)]]
        self._dimming.update(time_s, roll.present, in_view)
        in_fog = math.isfinite(self._fog_from_m) or self._dimming.is_named
        seen_m = min(self._shown_m(time_s, furthest_m, _LATELY_IN_FOG_S if in_fog else _LATELY_S), self._dimming.edge_m)
        shown_m = seen_m * (_TRUSTED_IN_FOG if in_fog else 1.0)
        reach_m = min(beams.reach_m, shown_m if in_fog else math.inf)
        if beams.silent and vanished[:, table.COUNT].sum() >= _SUSPECT_RETURNS:
            reach_m = 0.0
        blind = self._blind | silenced.now | self._flicker(time_s, roll, is_scattered=is_scattered)
        if len(vanished) and not is_scattered:
            suspect = vanished[(vanished[:, table.DUE] == 1) & (vanished[:, table.MISSES] < _SURE_MISSES)]
            if suspect[:, table.COUNT].sum() >= _SUSPECT_RETURNS:
                blind |= _arcs_with(_is_silent(roll.furthest_m, suspect), _degrees(suspect))

        layout = beams.layout
        if np.count_nonzero(blind):
            layout = layout._replace(open_directions=layout.open_directions & ~blind)
        by_sector_m = _short_of(unexplained, output.coverage.position_m, shown_m + _MARGIN_M)
        trusted = replace(beams, layout=layout, reach_m=reach_m, shown_m=shown_m, sees_m=by_sector_m)
        return replace(
            output,
            coverage=replace(output.coverage, beams=trusted),
            findings=[*output.findings, *self._findings(beams, seen_m, in_fog=in_fog)],
            remark=_remark(beams, seen_m),
        )

    def _distrust(self, lost: Floats, by_azimuth_m: Floats32, furthest_m: float) -> None:
        degrees, nearest_m = _degrees(lost), float(lost[:, table.RANGE].min())
        self._lost_returns = max(self._lost_returns * self._blind.any(), lost[:, table.COUNT].sum())
        is_short = furthest_m < nearest_m + _MARGIN_M
        if is_short and not math.isfinite(self._fog_from_m):
            self._fog_from_m = max(nearest_m, _RECOVERED_RATIO * furthest_m)
            self._furthest.clear()
        # What is lost on all sides is lost to range. Otherwise the cause may also be on the window.
        was_fog_alone = bool(self._furthest) and not self._blind.any()
        if not (is_short and furthest_m > 0 and (_widest_gap_deg(degrees) < 180 or was_fog_alone)):
            self._blind |= _arcs_with(_is_silent(by_azimuth_m, lost), degrees & ~self._blind)
            np.minimum.at(self._lost_at_m, lost[:, table.AZIMUTH].astype(int), lost[:, table.RANGE])
        else:
            self._lost_at_m[:], self._blind[:] = np.inf, False

    def _forgive(self, by_azimuth_m: Floats32, furthest_m: float) -> None:
        """Distrust ends where returns come again."""
        if furthest_m >= self._fog_from_m:
            self._fog_from_m = math.inf
        if not np.count_nonzero(self._blind):
            return
        arcs, is_lost = number_arcs(self._blind), np.isfinite(self._lost_at_m)
        for number in np.unique(arcs[is_lost & self._blind]).tolist():
            arc = np.roll(np.arange(360), -int(np.argmin(arcs == number)))
            arc = arc[arcs[arc] == number]
            first, last = np.flatnonzero(is_lost[arc])[[0, -1]]
            sees = by_azimuth_m[arc] > self._lost_at_m[arc].min() / 2
            self._blind[arc[sees]] = False
            edge = min((last - first) // 4, _EDGE_DEG)
            if sees[first + edge : last - edge + 1].any():
                self._lost_at_m[arc] = np.inf
        self._blind = _arcs_with(self._blind, np.isfinite(self._lost_at_m))
        self._lost_at_m[~self._blind] = np.inf

    def _lapse(self, time_s: float) -> None:
        """Nothing that was lost is still due. Water beyond the furthest return is only likely even so."""
        self._fog_from_m = math.inf
        was_faint = self._lost_returns < _SUSPECT_RETURNS and self._lost_at_m.min() > _FAINT_BEYOND_M
        if was_faint and time_s - self._lost_s > _FAINT_S:  # It may just have gone out of range.
            self._lost_at_m[:], self._blind[:] = np.inf, False

    def _shown_m(self, time_s: float, furthest_m: float, within_s: float) -> float:
        recent = self._furthest
        while recent and recent[-1][1] <= furthest_m:
            recent.pop()
        recent.append((time_s, furthest_m))
        while time_s - recent[0][0] > within_s:
            recent.popleft()
        return recent[0][1]

    def _flicker(self, time_s: float, roll: Roll, *, is_scattered: bool) -> bool:
        """Whether things keep missing from single scans. A pattern that does not repeat has such holes by nature."""
        kept, self._time_s = math.exp(min(self._time_s - time_s, 0.0) / _FLICKER_S), time_s
        present = kept * self._weights[0] + roll.present_weight
        flickered = kept * self._weights[1] + roll.flickered_weight * (not is_scattered)
        self._weights = present, flickered
        if flickered > max(_FLICKER_SHARE * present, _MIN_FLICKER_WEIGHT):
            self._flickers = True
        elif flickered < _STEADY_SHARE * present:
            self._flickers = False
        return self._flickers

    def _findings(self, beams: Beams, shown_m: float, *, in_fog: bool) -> list[Finding]:
        if self._flickers:
            text = "things keep missing from single scans, so data is being lost and it frees no water"
            return [Finding(FindingKind.LOST_DATA, f"{text}; mend the link, or send each scan's sweep")]
        findings = []
        if in_fog:
            text = f"sees only {shown_m:.0f} m" if shown_m else "sees nothing"
            text += ": things further off have stopped returning"
            findings.append(Finding(FindingKind.SHORT_RANGE, text, range_m=float(shown_m)))
        may_be_blind = shown_m and np.count_nonzero(self._blind) >= _NAMED_DEG
        if may_be_blind and (blind := self._blind & beams.layout.open_directions.any(axis=0)).sum() >= _NAMED_DEG:
            sectors = blind_sectors(blind, self._body_from_housing)
            text = f"no returns {describe_sectors(sectors)}, where things were"
            findings.append(Finding(FindingKind.BLIND_SECTOR, text, blind_sectors=sectors))
        return findings


def _furthest_m(output: SensorOutput) -> float:
    """The range of the furthest corner of any object. Stray returns make none."""
    observations = [each.outline_m for each in output.measurements.observations]
    if not observations:
        return 0.0
    corners_m = np.concatenate(observations, dtype=np.float64).view(complex)  # x + iy
    return float(np.abs(corners_m - complex(*output.measurements.viewpoint.position_m.tolist())).max())


def _remark(beams: Beams, shown_m: float) -> str:
    """Fog that was there from the start cannot be told from a wide, empty water."""
    if not 0 < shown_m < _SHORT_SHARE * beams.reach_m or beams.silent:
        return ""
    blocked_deg = np.isfinite(minimum_filter1d(beams.shadows.blocked_m, 10, mode="wrap")).mean() * 360
    text = f"sees only {shown_m:.0f} m, or nothing lies further; beyond that its water is only likely"
    return text * bool(beams.layout.open_directions.any(axis=0).sum() - blocked_deg > _OPEN_DEG)


def _surely_lost(vanished: Floats, *, is_scattered: bool) -> Floats:
    """The witnesses that have been missed time after time, if together they have lost many returns."""
    if not len(vanished):
        return vanished
    is_sure = vanished[:, table.MISSES] >= (_SURE_SCATTERED_MISSES if is_scattered else _SURE_MISSES)
    sure: Floats = vanished[is_sure & (vanished[:, table.TOP] + vanished[:, table.SPAN] > _FOAM_M)]
    return (
        sure if len(sure) > is_scattered and sure[:, table.COUNT] @ sure[:, table.MISSES] >= _SURE_RETURNS else sure[:0]
    )


def _cut_off(due: Floats) -> Floats:
    """The witnesses that slid out of view at one azimuth of the housing, as a wall does into a blind sector.

    The stern of a passing boat loses its witnesses too, but not at one azimuth.
    """
    if len(due) < _MIN_EDGE_WITNESSES:
        return due[:0]
    lost: Floats = due[(due[:, table.HOW] == table.AT_AN_EDGE) & (due[:, table.DUE] == 1)]
    if len(lost) < _MIN_EDGE_WITNESSES:
        return lost[:0]
    counts = np.bincount(lost[:, table.LOST_AT].astype(int), minlength=360)
    edge_deg = convolve1d(counts, np.ones(2 * _SAME_EDGE_DEG + 1), mode="wrap").argmax()
    lost = lost[np.abs((lost[:, table.LOST_AT] - edge_deg + 180) % 360 - 180) <= _SAME_EDGE_DEG]
    depths_deg = np.abs((lost[:, table.AZIMUTH] - edge_deg + 180) % 360 - 180)
    is_cut = len(lost) >= _MIN_EDGE_WITNESSES and np.ptp(depths_deg) >= _SWEPT_PAST_DEG
    cut: Floats = lost[is_cut & (depths_deg > 2 * _SAME_EDGE_DEG)]
    return cut


def _short_of(witnesses: Floats, scanner_m: Floats, sees_m: float) -> Floats32:
    """For each sector, a range that stops short of these. They stay on the map until their loss is explained."""
    by_sector_m = np.full(SECTORS, sees_m, np.float32)
    _shorten(witnesses, scanner_m[0], scanner_m[1], by_sector_m)
    return by_sector_m


@kernel_no_alloc
def _shorten(witnesses: Floats, x0: float, y0: float, by_sector: Floats32) -> None:
    for witness in witnesses:
        azimuth, short = math.atan2(witness[Y] - y0, witness[X] - x0), np.float32(witness[RANGE] - _MARGIN_M)
        for step in range(-_ACROSS_STEPS, _ACROSS_STEPS + 1):
            middle = int(((azimuth + step * _ACROSS_STEP_M / witness[RANGE]) / math.tau + 1.5) * SECTORS)
            for sector in range(middle - 1, middle + 2):
                by_sector[sector % SECTORS] = min(by_sector[sector % SECTORS], short)


def _degrees(witnesses: Floats) -> Flags:
    return np.bincount(witnesses[:, table.AZIMUTH].astype(int), minlength=360) > 0


def _is_silent(by_azimuth_m: Floats32, lost: Floats) -> Flags:
    is_silent: Flags = (by_azimuth_m <= lost[:, table.RANGE].min() / 2) | _degrees(lost)
    return is_silent


def _arcs_with(flags: Flags, marks: Flags) -> Flags:
    """The unbroken arcs of `flags` that hold one of the `marks`."""
    numbers = number_arcs(flags)
    return flags & np.isin(numbers, numbers[marks])


def _widest_gap_deg(flags: Flags) -> int:
    degrees = np.flatnonzero(flags)
    return int(np.diff(degrees, append=degrees[0] + 360).max())
