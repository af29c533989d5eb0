"""A ray-cast camera, with lens distortion, reflections, glare, haze and night."""

import math
from dataclasses import dataclass, field
from functools import lru_cache

import cv2
import numpy as np

from masthead.geometry import Bytes, Floats, Floats32, Ints, Lens
from masthead.jit import kernel_with
from masthead.messages import CameraImage, Sensor, SensorKind
from masthead.sim.instrument import Instrument
from masthead.sim.raycast import Hits, Scenery
from masthead.sim.world import World, seconds

WATER, SKY = -1, -2
_HOUSING_FROM_OPTICAL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


@dataclass(frozen=True, eq=False)
class SimulatedImage(CameraImage):
    sources: Ints = field(default_factory=lambda: np.empty((0, 0), np.int32))
    """The truth for each pixel: an index into the world's bodies, or WATER or SKY."""
    range_m: Floats32 = field(default_factory=lambda: np.empty((0, 0), np.float32))
    """The true range along each pixel's ray."""

    def rgb(self) -> Bytes:
        return np.asarray(cv2.imdecode(np.frombuffer(self.data, np.uint8), cv2.IMREAD_COLOR_RGB), np.uint8)


@dataclass(frozen=True, kw_only=True)
class Camera(Instrument):
    name: str = "camera"
    position_m: tuple[float, float, float] = (1.8, 0.0, 1.4)
    rate_hz: float = 5.0
    delay_s: float = 0.06
    lens: Lens = field(
        default_factory=lambda: Lens(640, 360, 380, 380, 321, 178, distortion=(-0.16, 0.03, 0.0005, -0.0003))
    )

    def describe(self) -> Sensor:
        return self._sensor(SensorKind.CAMERA, lens=self.lens)

    def sample(self, world: World, stamp_ns: int, rng: np.random.Generator) -> SimulatedImage:
        time_s, weather = seconds(stamp_ns), world.weather
        pose = world.own_pose_at(time_s) @ self.body_from_housing
        sensor_m, directions = pose.translation_m, _rays(self.lens) @ pose.rotation.T
        bearing_rad, elevation_rad = np.radians([weather.sun_bearing_deg, weather.sun_elevation_deg])
        sun = np.array([math.sin(bearing_rad), math.cos(bearing_rad), math.tan(elevation_rad)]) * math.cos(
            elevation_rad
        )

        scenery = world.scenery_at(time_s)
        hits = scenery.cast(sensor_m, sensor_m, directions)
        water_m = np.where(directions[:, 2] < 0, sensor_m[2] / np.maximum(-directions[:, 2], 1e-9), np.inf)
        hits_water = water_m < hits.range_m
        colours = _colours_of(scenery, hits, directions, sun)
        water_hits_m = sensor_m + directions[hits_water] * water_m[hits_water, None]
        bounced, shares = _ripple(water_hits_m, directions[hits_water], time_s, 0.004 + 0.25 * world.sea.wave_height_m)
        mirrored = _colours_of(scenery, scenery.cast(sensor_m, water_hits_m, bounced), bounced, sun)
        colours[hits_water] = shares[:, None] * mirrored + (1 - shares[:, None]) * np.array(
            [0.05, 0.13, 0.15], np.float32
        )

        range_m = np.minimum(water_m, hits.range_m).astype(np.float32)
        haze = 1 - np.exp(-3 * np.minimum(range_m, 1500)[:, None] / np.float32(weather.visibility_m))
        shape = self.lens.height_px, self.lens.width_px
        light = cv2.GaussianBlur((colours + haze * (np.float32(0.78) - colours)).reshape(*shape, 3), (3, 3), 0.6)
        levels = 255 * weather.exposure * light + 2 * rng.standard_normal((*shape, 1), np.float32)
        _, jpeg = cv2.imencode(".jpg", np.clip(levels[..., ::-1], 0, 255).astype(np.uint8))

        sources = scenery.owners[hits.solid]
        sources[np.isinf(range_m)] = SKY
        sources[hits_water | (sources >= len(world.bodies))] = WATER
        return SimulatedImage(
            self.name, stamp_ns, jpeg.tobytes(), sources=sources.reshape(shape), range_m=range_m.reshape(shape)
        )


@lru_cache(maxsize=8)
def _rays(lens: Lens) -> Floats:
    rows, columns = np.mgrid[: lens.height_px, : lens.width_px]
    pixels = np.column_stack([columns.ravel(), rows.ravel()]).astype(np.float64)
    rays: Floats = lens.unproject(pixels) @ _HOUSING_FROM_OPTICAL.T
    return rays


def _colours_of(scenery: Scenery, hits: Hits, directions: Floats, sun: Floats) -> Floats32:
    colours: Floats32 = _shade(scenery.colours, hits.solid, hits.normals, directions, sun)
    return colours


@kernel_with(fastmath=True)
def _shade(solid_colours: Floats, solids: Ints, normals: Floats, directions: Floats, sun: Floats) -> Floats32:
    """Return each ray's colour: a sunlit solid, or else the sky with its clouds and the sun's glare."""
    colours = np.empty((len(solids), 3), np.float32)
    for ray in range(len(solids)):
        x, y, z = directions[ray, 0], directions[ray, 1], max(directions[ray, 2], 0.0)
        if solids[ray] >= 0:
            lit = normals[ray, 0] * sun[0] + normals[ray, 1] * sun[1] + normals[ray, 2] * sun[2]
            for channel in range(3):
                colours[ray, channel] = solid_colours[solids[ray], channel] * (0.55 + 0.45 * max(lit, 0.0))
            continue
        cloud = max(math.sin(3 * x / (z + 0.2) + 1) * math.sin(2.3 * y / (z + 0.2)), 0.0) * min(8 * z, 0.7)
        glare = 0.003 / (1.002 - (x * sun[0] + y * sun[1] + z * sun[2]))
        blue = min(2.2 * z, 1.0) * (1 - cloud)
        colours[ray, 0], colours[ray, 1] = 0.8 - 0.45 * blue + glare, 0.85 - 0.3 * blue + glare
        colours[ray, 2] = 0.9 - 0.05 * blue + glare
    return colours


@kernel_with(fastmath=True)
def _ripple(positions: Floats, directions: Floats, time_s: float, slope: float) -> tuple[Floats, Floats32]:
    """Rays bounced off rippled water, and the share of light that is reflected (Schlick's form)."""
    bounced = np.empty_like(directions)
    shares = np.empty(len(positions), np.float32)
    for ray in range(len(positions)):
        x, y = positions[ray, 0], positions[ray, 1]
        ripple = math.sin(4.1 * x + 2.7 * y + 5 * time_s + 2 * math.sin(0.9 * y - 0.7 * x)) + math.sin(
            1.3 * x - 3.3 * y - 4 * time_s
        )
        grazing = -directions[ray, 2]
        # Wave faces tilted towards the camera fill most of the view.
        up = min(abs(grazing + slope * (0.6 + 0.5 * ripple)), 0.999)
        scale = math.sqrt((1 - up * up) / max(1 - grazing * grazing, 1e-9))
        bounced[ray, 0], bounced[ray, 1], bounced[ray, 2] = scale * directions[ray, 0], scale * directions[ray, 1], up
        shares[ray] = 0.04 + 0.72 * (1 - (grazing + up) / 2) ** 5
    return bounced, shares
