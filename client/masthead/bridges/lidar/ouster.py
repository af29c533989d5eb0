"""An Ouster LiDAR, or its IMU: ouster:udp://HOST:PORT?metadata=FILE, or ?sensor=ADDRESS."""

from collections.abc import Mapping
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from masthead.bridges.inlet import Inlet
from masthead.bridges.lidar.address import parse_address
from masthead.bridges.lidar.listener import Listener
from masthead.bridges.link import Link, OutputOptions
from masthead.decoders.ouster import OusterDecoder
from masthead.decoders.ouster_imu import OusterImuDecoder
from masthead.decoders.ouster_metadata import MAX_METADATA_BYTES, OusterMetadata, load_metadata, parse_metadata
from masthead.messages import Sensor, SensorKind

_METADATA_PATH = "/api/v1/sensor/metadata"
_HTTP_TIMEOUT_S = 5.0


class OusterLink(Link):
    KINDS = (SensorKind.LIDAR, SensorKind.IMU)

    def __init__(self, address: str, sensors: Mapping[str, Sensor], output: OutputOptions | None) -> None:
        super().__init__(address, sensors, output)
        self._address = parse_address(address, sensors, ("metadata", "sensor", "interface"))
        ((self._name, self._sensor),) = sensors.items()
        if self._address.metadata:
            load_metadata(Path(self._address.metadata))
        elif self._sensor.kind is SensorKind.LIDAR and not self._address.sensor_host:
            raise ValueError("an Ouster's packets need its metadata; add ?metadata=FILE.json or ?sensor=ADDRESS")

    def run(self, inlet: Inlet) -> None:
        is_imu = self._sensor.kind is SensorKind.IMU
        decoder = OusterImuDecoder(self._name) if is_imu else OusterDecoder(self._name, self._read_metadata())
        Listener(self._address, self._sensor, inlet).run(decoder)

    def _read_metadata(self) -> OusterMetadata:
        """This is done at each connection, since the sensor's mode may have changed."""
        if self._address.metadata:
            return load_metadata(Path(self._address.metadata))
        host = self._address.sensor_host or ""
        try:  # This client uses no proxy and follows no redirect.
            with closing(HTTPConnection(host, self._address.http_port, _HTTP_TIMEOUT_S)) as connection:
                connection.request("GET", _METADATA_PATH)
                response = connection.getresponse()
                text = response.read(MAX_METADATA_BYTES + 1)
        except (OSError, HTTPException) as error:
            raise OSError(f"cannot get the metadata from {host}: {error}") from None
        if response.status != HTTPStatus.OK:
            raise OSError(
                f"{host} answers {response.status} to GET {_METADATA_PATH}; with old firmware, give metadata="
            )
        return parse_metadata(text, host)
