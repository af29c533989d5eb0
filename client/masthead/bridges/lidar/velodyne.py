"""A Velodyne LiDAR: velodyne:udp://HOST:PORT."""

from collections.abc import Mapping

from masthead.bridges.inlet import Inlet
from masthead.bridges.lidar.address import parse_address
from masthead.bridges.lidar.listener import Listener
from masthead.bridges.link import Link, OutputOptions
from masthead.decoders.velodyne import VelodyneDecoder
from masthead.messages import Sensor, SensorKind


class VelodyneLink(Link):
    KINDS = (SensorKind.LIDAR,)

    def __init__(self, address: str, sensors: Mapping[str, Sensor], output: OutputOptions | None) -> None:
        super().__init__(address, sensors, output)
        self._address = parse_address(address, sensors, ("sensor", "interface"))

    def run(self, inlet: Inlet) -> None:
        ((name, sensor),) = self.sensors.items()
        Listener(self._address, sensor, inlet).run(VelodyneDecoder(name))
