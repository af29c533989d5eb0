"""The kernels that keep the map's and the water's cells, against slow and obvious versions."""

import copy

import numpy as np
import pytest

from masthead.messages import CellReason
from masthead.perception.coverage import FAN_FREE, FAN_LIKELY, FAN_OCCUPIED, Coverage, Fan, Sector
from masthead.perception.measurements import Measurements, Viewpoint
from masthead.perception.world import sight, watching
from masthead.perception.world.obstacle_layers import AWASH, FAINT, IN_SIGHT, PASSING, REMEMBERED, SOLID, ZERO_CM
from masthead.perception.world.obstacles import ObstacleMap
from masthead.perception.world.raster import Raster
from masthead.perception.world.rendering import Canvas
from masthead.perception.world.splatting import splat
from masthead.perception.world.water import WatchedWater
from masthead.perception.world.water_layers import MEMORY, SILENT, TIMER_COUNT, UNSEEN_RUN, WATCHED

SIDE = 40
CELLS = SIDE**2
seeds = pytest.mark.parametrize("seed", range(3))


def some(rng, *values):
    return rng.choice(np.array(values, np.uint8), CELLS)


def random_water(rng):
    """Water that covers a whole raster, with every mix of values."""
    water, nothing = WatchedWater(Raster(SIDE, 0.5), 5.0), np.zeros((SIDE, SIDE), np.uint8)
    water.advance(0, nothing, nothing)
    water.watch(sight.Sight(np.s_[0:SIDE, 0:SIDE], *[nothing] * 5), 0, silent=False)
    flat = water.flat
    for timer in flat[:TIMER_COUNT]:
        timer[:] = rng.choice([0, 0, 7, 290], CELLS)
    flat.lost_threat[:], flat.from_silence[:] = some(rng, 0, 0, 0, 1), some(rng, 0, 1)
    flat.views[:], flat.watcher[:], flat.flags[:] = some(rng, *range(7)), some(rng, 1, 2), some(rng, *range(128))
    flat.tilts[:], flat.evidence[:] = some(rng, 0, 0x0F, 0xF0), some(rng, 0, 100, 200)
    return water


def random_sight(rng):
    """Flat views, flags, evidence and tilts."""
    views = some(rng, *range(7))
    in_sight = views > sight.BESIDE
    flags = some(rng, *range(32)) * (views > 0)
    return views, flags, some(rng, 0, 60, 240) * in_sight, some(rng, 0, 0x0F, 0xFF) * in_sight


def assert_same(layers, expected):
    for name, values in layers._asdict().items():
        np.testing.assert_array_equal(values, getattr(expected, name), name)


def weakened(threat, evidence):
    return max(int(threat) - int(evidence) * UNSEEN_RUN // sight.CERTAIN, 0)


@seeds
def test_the_better_view_takes_a_cell_and_looking_away_gives_it_up(seed):
    rng = np.random.default_rng(seed)
    flat, (views, flags, *_) = random_water(rng).flat, random_sight(rng)
    slow, craft, new_craft = copy.deepcopy(flat), some(rng, 0, 90), some(rng, 0, 240)
    expected_craft = np.maximum(craft, new_craft)
    for k in range(CELLS):
        if slow.watcher[k] == 2:
            slow.views[k], slow.flags[k] = 0, slow.flags[k] & sight.HEADROOM | WATCHED
        if views[k] > slow.views[k] or (views[k] == slow.views[k] > 0 and slow.flags[k] & sight.UNSHOWN):
            slow.views[k], slow.watcher[k] = views[k], 2
            slow.flags[k] = int(slow.flags[k]) & ~(sight.UNSHOWN | SILENT) | int(flags[k]) & sight.UNSHOWN | WATCHED
        slow.flags[k] |= int(flags[k]) & ~sight.UNSHOWN
    watching.look_away(flat.views, flat.flags, flat.watcher, 2, WATCHED)
    watching.take_views(
        flat, craft, 0, SIDE, *(each.reshape(SIDE, -1) for each in (views, flags, new_craft)), 2, WATCHED
    )
    assert_same(flat, slow)
    np.testing.assert_array_equal(craft, expected_craft)


@seeds
@pytest.mark.parametrize("silent", [False, True])
def test_evidence_adds_up_until_a_cell_is_cleared(seed, silent):
    rng = np.random.default_rng(seed)
    flat, looked, hits = random_water(rng).flat, random_sight(rng), some(rng, 0, 0, PASSING, FAINT, SOLID)
    slow = copy.deepcopy(flat)
    for k, (view, flags, evidence, tilts) in enumerate(np.transpose(looked).tolist()):
        is_hidden, is_silent = view <= sight.BESIDE, silent or bool(flags & sight.UNSHOWN)
        if view == sight.OUT_OF_VIEW:
            continue
        if hits[k] >= FAINT and not (flags & sight.IN_RING and (slow.open[k] or not is_hidden)):
            slow.cleared[k] = slow.confirmed[k] = 0
        total = int(slow.evidence[k]) + evidence
        if evidence or tilts:
            slow.small_threat[k] = weakened(slow.small_threat[k], evidence)
            slow.tilts[k] |= tilts
            slow.from_silence[k] |= is_silent
            slow.evidence[k] = min(total, sight.CERTAIN)
        if clears := slow.tilts[k] == sight.ALL_TILTS or total >= sight.CERTAIN:
            slow.cleared[k] = MEMORY
            if not slow.from_silence[k] or (evidence == sight.CERTAIN and not is_silent):
                slow.confirmed[k] = MEMORY
        if clears or is_hidden:
            slow.tilts[k] = slow.evidence[k] = slow.from_silence[k] = 0
    watching.add_evidence(flat, hits, 0, SIDE, *(each.reshape(SIDE, -1) for each in looked), silent)
    assert_same(flat, slow)


@seeds
def test_returns_unclear_cells_and_hidden_water_starts_threats(seed):
    rng = np.random.default_rng(seed)
    flat, hits, states = random_water(rng).flat, some(rng, 0, 0, 0, *range(6)), some(rng, 0, 0, 0, 0, *range(8))
    nearby, seen, slow = some(rng, 0, 1, IN_SIGHT, REMEMBERED), some(rng, 0, 60, 240), copy.deepcopy(flat)
    entered, stirs, hiding, clear = found = np.empty((4, CELLS), np.uint8)
    expected = np.zeros_like(found)
    for k in range(CELLS):
        has_room, view = nearby[k] < IN_SIGHT, slow.views[k]
        expected[0, k] = hits[k] == SOLID and slow.open[k] > 0
        expected[1, k] = hits[k] >= FAINT and (nearby[k] < REMEMBERED or slow.open[k] > 0)
        if hits[k] or states[k]:
            slow.tilts[k] = slow.evidence[k] = slow.from_silence[k] = 0
        if states[k] & REMEMBERED or (hits[k] in (PASSING, FAINT, SOLID) and not slow.open[k]):
            slow.cleared[k] = slow.confirmed[k] = 0
        slow.craft_threat[k] = weakened(slow.craft_threat[k], seen[k]) if has_room else 0
        if view == sight.HIDDEN or (view == sight.OUT_OF_VIEW and (slow.small_threat[k] or not slow.cleared[k])):
            expected[2, k], slow.small_threat[k] = has_room, UNSEEN_RUN if has_room else 0
        elif slow.cleared[k]:
            if slow.agreed[k]:
                slow.confirmed[k] = slow.cleared[k]
            if view == sight.BLIND_RING:
                slow.cleared[k], slow.open[k] = MEMORY, MEMORY if slow.open[k] else 0
                if slow.confirmed[k] and not slow.flags[k] & SILENT:
                    slow.confirmed[k] = MEMORY
            expected[3, k] = slow.confirmed[k] > 0 and not (states[k] or slow.small_threat[k] or slow.lost_threat[k])
    slow.craft_threat[expected[2] > 0], slow.open[expected[3] > 0] = UNSEEN_RUN, MEMORY
    slow.small_threat[(expected[1] > 0) & (slow.flags & (sight.SURE | sight.IN_RING) == 0)] = UNSEEN_RUN

    watching.take_hits(flat, hits, states, nearby, entered, stirs)
    watching.settle(flat, states, nearby, seen, hiding, clear)
    watching.restart_timers(flat, hiding, stirs, clear)
    assert_same(flat, slow)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("barred_view", [sight.BLIND_RING, -1])
def test_a_threat_spreads_only_where_there_is_room(barred_view):
    rng = np.random.default_rng(0)
    flat, crowding = random_water(rng).flat, some(rng, *range(4))
    passable = (crowding < IN_SIGHT) & (flat.views.astype(int) != barred_view)
    expected = np.maximum(flat.small_threat, flat.craft_threat * passable)
    watching.spread(flat.small_threat, flat.craft_threat, crowding, flat.views, barred_view)
    np.testing.assert_array_equal(flat.small_threat, expected)


@seeds
def test_a_cell_is_free_only_if_all_is_well_with_it(seed):
    rng = np.random.default_rng(seed)
    water, canvas = random_water(rng), Canvas(Raster(SIDE, 0.5))
    water.flat.craft_threat[:] *= rng.random(CELLS) < 0.05
    canvas.draw_water(water)
    cell, grid = water.layers, canvas.grid
    is_empty = (cell.flags & WATCHED > 0) & (cell.flags & sight.HEADROOM > 0) & (cell.cleared > 0)
    is_empty &= ~np.isin(cell.views, [sight.HIDDEN, sight.BESIDE])
    is_empty &= (cell.small_threat == 0) & (cell.lost_threat == 0) & (water.craft_reach() == 0)
    is_sure = (cell.confirmed > 0) & ((cell.agreed > 0) | (cell.flags & (SILENT | sight.UNSHOWN) == 0))
    assert grid.free.any()
    np.testing.assert_array_equal(grid.free, is_empty & is_sure)
    np.testing.assert_array_equal(grid.reasons == CellReason.UNCONFIRMED, is_empty & ~is_sure)
    np.testing.assert_array_equal(grid.sensors[is_empty], cell.watcher[is_empty] - 1)


def scan(points_m, *, dense):
    """Solid returns from a sensor at the raster's centre, with the coverage of one that can take them back."""
    view, flags = Viewpoint("s", 0.0, np.full(2, 10.0), 0.0, 0.6, 0.0), np.ones(points_m.shape[1], bool)
    measured = Measurements(view, returns_m=points_m.astype("f4"), is_clutter=~flags, is_solid=flags, dense=dense)
    return measured, Coverage("s", 0.0, view.position_m, Sector(0.5, 1.0, small_obstacle_range_m=50))


def offsets_m():
    """From the raster's centre to each cell's, as x + iy."""
    return (np.dstack(np.mgrid[:SIDE, :SIDE][::-1]) * 0.5 + 0.25 - 10) @ [1, 1j]


@seeds
def test_dense_returns_leave_their_heights_and_roll_with_the_raster(seed):
    rng, obstacles = np.random.default_rng(seed), ObstacleMap(Raster(SIDE, 0.5))
    age, highs = np.full((SIDE, SIDE), 99), np.zeros((SIDE, SIDE), int)
    for dx, dy in rng.integers(-9, 10, (12, 2)).tolist():
        obstacles.shift(dx, dy)
        rows, columns = np.s_[9 + dy : 9 + dy + SIDE, 9 + dx : 9 + dx + SIDE]
        age, highs = np.pad(age + 1, 9, constant_values=99)[rows, columns], np.pad(highs, 9)[rows, columns]
        places, heights_m = rng.integers(-3, SIDE + 3, (2, 200)), rng.integers(1, 9, 200) / 4
        for (column, row), height_m in zip(places.T.tolist(), heights_m, strict=True):
            if min(column, row) >= 0 and max(column, row) < SIDE:
                age[row, column], highs[row, column] = 0, max(highs[row, column], ZERO_CM + 100 * height_m)
        obstacles.begin(10)
        obstacles.mark(*scan(np.vstack([places * 0.5 - 9.75, heights_m]), dense=True), 0, 0.25, 0.1)

        layers = obstacles.layers
        assert sorted(layers.live[: layers.live_count[0]]) == np.flatnonzero(age < 99).tolist()
        np.testing.assert_array_equal(obstacles.states(), IN_SIGHT * (age < 3))
        np.testing.assert_array_equal(layers.cells["high"], highs.ravel())
        assert AWASH not in obstacles.hits


@seeds
def test_coarse_returns_mark_their_error_and_fade_only_in_view(seed):
    points_m, obstacles = np.random.default_rng(seed).uniform(-11, 11, (3, 150)), ObstacleMap(Raster(SIDE, 0.5))
    measured, coverage = scan(points_m, dense=False)
    for _ in range(15):
        obstacles.begin(10)
        obstacles.mark(measured, coverage, 0, 0.05, 0.1)
        obstacles.tally(0)
    is_near = (np.abs(offsets_m()[..., None] - (points_m[0] + 1j * points_m[1])) <= 0.6).any(axis=2)
    np.testing.assert_array_equal(obstacles.states(), (IN_SIGHT | REMEMBERED) * is_near)
    for _ in range(30):
        obstacles.begin(10)
        obstacles.fade(coverage, 0, 0.1)
    in_view = (np.abs(np.angle(offsets_m()) - 0.5) < 1) & (np.abs(offsets_m()) > 10)
    assert (is_near & in_view).any()
    np.testing.assert_array_equal(obstacles.states(), REMEMBERED * (is_near & ~in_view))


@pytest.mark.parametrize("seed", range(10))
def test_a_splat_has_the_fan_s_values_and_frees_only_cells_that_are_wholly_free(seed):
    rng = np.random.default_rng(seed)
    blocks = rng.choice(np.array([0, FAN_LIKELY, FAN_FREE, FAN_FREE, FAN_OCCUPIED], np.uint8), (4, 4))
    fan = Fan(rng.uniform(-7, 7), 0.02, np.pad(blocks.repeat(25, axis=0).repeat(4, axis=1), ((0, 0), (0, 5))))
    values = splat(Raster(SIDE, 0.5), np.full(2, 10.0), fan).values

    def fan_at(places_m):
        sectors = (np.angle(places_m) - fan.first_rad) % (2 * np.pi) // fan.width_rad
        return np.pad(fan.cells, (0, 400))[sectors.astype(int), (np.abs(places_m) / 0.5).astype(int)]

    is_marked = np.abs(offsets_m()) > 0.5
    middles, corners = (
        fan_at(offsets_m()),
        fan_at(offsets_m()[..., None] + 0.24 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])),
    )
    assert (values[is_marked & (middles > 0)] > 0).all()
    assert (values[is_marked & (middles == FAN_OCCUPIED)] == FAN_OCCUPIED).all()
    assert (corners[values == FAN_FREE] == FAN_FREE).all()
    assert (values[middles == 0] != FAN_LIKELY).all()
