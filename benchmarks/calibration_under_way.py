"""How well the daemon finds a LiDAR's mounting and clock in 30 s in a simulated harbour, with 3 degrees of roll.

Usage: python benchmarks/calibration_under_way.py [RUNS] [FIRST_SEED]
"""

import math
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from masthead.evaluation.faults import scenes_of
from masthead.sim import Gnss, Imu, Lidar, OwnBoat, Simulator, World
from masthead.sim.faults import ImuClock, Knocked
from masthead.sim.missions import make_mission
from masthead.sim.motion import Course

MODELS = ("VLP-16", "OS1-32", "OS1-64", "Mid-360", "HAP")
HARBOURS = ("marina", "channel", "high-bridge")
FIRST_UNSEEN_SEED = 700_000


def errors(seed: int) -> tuple[str, float, float, float, float]:
    """The LiDAR, the true tilt and what is left of it in degrees, and the same for the clock in milliseconds."""
    rng, model = np.random.default_rng(seed), MODELS[seed % len(MODELS)]
    mission = make_mission(HARBOURS[seed % len(HARBOURS)], seed, 1.5)
    x_m, y_m = mission.waypoints_m[-1]
    own = OwnBoat(Course(0, 0, math.degrees(math.atan2(x_m, y_m)), 1.2), roll_deg=3, pitch_deg=1.5, swing_deg=2)
    tilt_deg = rng.uniform(0.5, 3) * np.exp(1j * rng.uniform(0, math.tau))
    ahead_s = rng.choice([-1, 1]) * rng.uniform(0.04, 0.3)
    faults = Knocked(roll_deg=tilt_deg.real, pitch_deg=tilt_deg.imag), ImuClock(ahead_s=ahead_s)
    lidar = Lidar.preset(model, position_m=(0, 0, rng.uniform(0.8, 2)), named=True)
    simulator = Simulator(World(mission.bodies, own, mission.sea), [lidar, Imu(), Gnss()], seed, faults=faults)
    for _, scene in scenes_of(simulator, 30):
        findings = scene.sensors[0].findings
    found_deg = next((complex(*each.rpy_deg[:2]) for each in findings if each.rpy_deg), 0)
    found_s = next((each.clock_offset_s for each in findings if each.clock_offset_s), 0)
    return model, abs(tilt_deg), abs(found_deg - tilt_deg), 1000 * ahead_s, 1000 * abs(found_s - ahead_s)


if __name__ == "__main__":
    count, first = (int(each) for each in [*sys.argv[1:], *[30, FIRST_UNSEEN_SEED][len(sys.argv) - 1 :]])
    with ProcessPoolExecutor(2) as pool:
        rows = list(pool.map(errors, range(first, first + count)))
    print("Each run has both faults. An error that is not reported counts in full.")
    for model in MODELS:
        tilts_deg, clocks_ms = (np.array([row[k] for row in rows if row[0] == model]) for k in (2, 4))
        print(
            f"{model:8} tilt: {(tilts_deg <= 0.3).sum()} of {len(tilts_deg)} within 0.3 deg, "
            f"median {np.median(tilts_deg):.2f}, worst {tilts_deg.max():.2f}; "
            f"clock: {(clocks_ms <= 20).sum()} within 20 ms, "
            f"median {np.median(clocks_ms):.0f}, worst {clocks_ms.max():.0f}"
        )
