"""A seeded simulator of a boat, its sensors and the water around it."""

from masthead.sim import faults, fleet, harbours, scenarios
from masthead.sim.camera import Camera, SimulatedImage
from masthead.sim.lidar import Lidar, SimulatedScan
from masthead.sim.motion import Course, OwnBoat, Sea
from masthead.sim.navigation import Gnss, Imu
from masthead.sim.radar import Radar
from masthead.sim.simulator import Simulator, standard_sensors
from masthead.sim.world import Body, Weather, World

__all__ = [
    "Body", "Camera", "Course", "Gnss", "Imu", "Lidar", "OwnBoat", "Radar", "Sea", "SimulatedImage", "SimulatedScan",
    "Simulator", "Weather", "World", "faults", "fleet", "harbours", "scenarios", "standard_sensors",
]  # fmt: skip
