"""Samples written as ROS drivers and recorders would write them. It shares no code with the readers."""

import io
import math
from functools import cache

import numpy as np
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from masthead.messages import CameraImage, ImuSample, LidarScan, NavigationFix, RadarScan, SensorKind

START_NS = 1_700_000_000 * 10**9
OPTICAL = Rotation.from_euler("xyz", [-90, 0, -90], degrees=True)
TOPICS = {
    "lidar": "/mast/points",
    "radar": "/radar/points",
    "camera": "/bow/image_raw/compressed",
    "imu": "/imu/data",
    "gnss": "/odometry",
}
_DATATYPES = {"u1": 2, "u2": 4, "u4": 6, "f4": 7, "f8": 8}


@cache
def store(ros1=False):
    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if ros1:
        types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return types


def make(name, *fields, ros1=False, **named):
    return store(ros1).types[name.replace("/", "/msg/")](*fields, **named)


def header(stamp_ns, frame="", ros1=False):
    return make(
        "std_msgs/Header", *[0] * ros1, make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame, ros1=ros1
    )


def vector(values):
    return make("geometry_msgs/Vector3", *map(float, values))


def quaternion(xyzw):
    return make("geometry_msgs/Quaternion", *map(float, xyzw))


def cloud(stamp_ns, xyz, frame="", ros1=False, **more):
    columns = {**dict(zip("xyz", np.float32(xyz).reshape(-1, 3).T, strict=True)), **more}
    points = np.rec.fromarrays(list(columns.values()), names=list(columns))
    fields = [
        make("sensor_msgs/PointField", name, offset, _DATATYPES[dtype.str[1:]], 1)
        for name, (dtype, offset) in points.dtype.fields.items()
    ]
    data = np.frombuffer(points.tobytes(), np.uint8)
    size = 1, len(points), fields, False, points.itemsize, len(data)
    return make("sensor_msgs/PointCloud2", header(stamp_ns, frame, ros1), *size, data, True)


def imu(stamp_ns, xyzw=None, gyro=(0, 0, 0), acceleration=(0, 0, 9.81), frame=""):
    zeros = np.zeros(9)
    orientation = quaternion((0, 0, 0, 0) if xyzw is None else xyzw)
    return make(
        "sensor_msgs/Imu", header(stamp_ns, frame), orientation, zeros, vector(gyro), zeros, vector(acceleration), zeros
    )


def odometry(stamp_ns, place_m, yaw_rad, velocity_mps=(0, 0), frame=""):
    turn = Rotation.from_euler("z", yaw_rad)
    pose = make(
        "geometry_msgs/Pose", make("geometry_msgs/Point", *map(float, place_m), 0.0), quaternion(turn.as_quat())
    )
    twist = make("geometry_msgs/Twist", vector(turn.inv().apply([*velocity_mps, 0])), vector((0, 0, 0)))
    return make(
        "nav_msgs/Odometry",
        header(stamp_ns, "odom"),
        frame,
        make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
        make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
    )


def nav_sat_fix(stamp_ns, latitude_deg, longitude_deg, status=0):
    state = make("sensor_msgs/NavSatStatus", status, 1)
    return make("sensor_msgs/NavSatFix", header(stamp_ns), state, latitude_deg, longitude_deg, 0.0, np.zeros(9), 0)


def picture(stamp_ns, data=None, frame="", size_px=(64, 48)):
    if not isinstance(data, bytes):
        pixels = np.full((size_px[1], size_px[0], 3), 120, np.uint8) if data is None else data
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        data = file.getvalue()
    return make("sensor_msgs/CompressedImage", header(stamp_ns, frame), "png", np.frombuffer(data, np.uint8))


def camera_info(size_px=(64, 48), k=(50, 50, 32, 24), d=(), frame="", model="plumb_bob", p=None, roi=(0, 0, 0, 0)):
    (fx, fy, cx, cy), (px, py, pcx, pcy) = k, p or k
    matrices = d, [fx, 0, cx, 0, fy, cy, 0, 0, bool(fx)], np.eye(3).ravel(), [px, 0, pcx, 0, 0, py, pcy, 0, 0, 0, 1, 0]
    region = make("sensor_msgs/RegionOfInterest", *roi, False)
    arrays = (np.array(values, float) for values in matrices)
    return make("sensor_msgs/CameraInfo", header(START_NS, frame), *size_px[::-1], model, *arrays, 0, 0, region)


def tf(*links):
    """Each is parent, child, translation, and a Rotation or a quaternion."""
    stamped = []
    for parent, child, translation, turn in links:
        xyzw = turn.as_quat() if isinstance(turn, Rotation) else turn
        transform = make("geometry_msgs/Transform", vector(translation), quaternion(xyzw))
        stamped.append(make("geometry_msgs/TransformStamped", header(0, parent), child, transform))
    return make("tf2_msgs/TFMessage", stamped)


def rpy(*degrees):
    return Rotation.from_euler("xyz", degrees or (0, 0, 0), degrees=True)


def message_of(sample):
    stamp_ns, frame = sample.stamp_ns, sample.sensor
    match sample:
        case LidarScan():
            return cloud(stamp_ns, sample.xyz_m, frame, ring=sample.ring, time=sample.time_offset_s)
        case RadarScan():
            return cloud(stamp_ns, sample.xyz_m, frame, doppler=sample.doppler_mps, power=sample.power_db)
        case CameraImage():
            return picture(stamp_ns, sample.data, f"{frame}_optical")
        case ImuSample():
            return imu(
                stamp_ns, sample.orientation_xyzw, sample.angular_velocity_radps, sample.acceleration_mps2, frame
            )
        case NavigationFix():
            return odometry(stamp_ns, sample.local_m, math.pi / 2 - sample.heading_rad, sample.velocity_mps, frame)


def simulated_records(sensors, samples):
    """Topic, log time and message. base_link is 0.4 m above the water, which nothing in them reveals."""
    links, records = [], []
    for sensor in sensors:
        links.append(("base_link", sensor.name, np.subtract(sensor.position_m, (0, 0, 0.4)), rpy(*sensor.rpy_deg)))
        if sensor.describe().kind is SensorKind.CAMERA:
            lens, frame = sensor.lens, f"{sensor.name}_optical"
            links.append((sensor.name, frame, (0, 0, 0), OPTICAL))
            k = lens.fx_px, lens.fy_px, lens.cx_px, lens.cy_px
            records.append(
                ("/bow/camera_info", camera_info((lens.width_px, lens.height_px), k, lens.distortion, frame))
            )
    delays_ns = {sensor.name: round(sensor.delay_s * 1e9) for sensor in sensors}
    fixed = [(topic, samples[0].stamp_ns, message) for topic, message in [("/tf_static", tf(*links)), *records]]
    return fixed + [(TOPICS[s.sensor], s.stamp_ns + delays_ns[s.sensor], message_of(s)) for s in samples]


def write_ros2(path, records, storage="SQLITE3", compression=None):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    return _write(path, writer, records, ros1=False)


def write_ros1(path, records, compression=None, chunk_bytes=20_000):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = chunk_bytes
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    return _write(path, writer, records, ros1=True)


def _write(path, writer, records, ros1):
    types, connections = store(ros1), {}
    with writer:
        for topic, log_ns, message in records:
            name = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=types)
            writer.write(
                connections[topic], log_ns, (types.serialize_ros1 if ros1 else types.serialize_cdr)(message, name)
            )
    return path
