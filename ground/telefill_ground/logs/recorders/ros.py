"""The default channels, from standard ROS messages wherever they are nested.

ROS has east, north, up and forward, left, up; the bridge has north, east, down and forward, right, down.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from telefill.arrays import Floats
from telefill_ground.logs.recorders import conventions, px4
from telefill_ground.logs.recorders.conventions import Channels, only, positive, vector
from telefill_ground.logs.recorders.recording import Topic

PLACE = "latitude and longitude"  # stands for the type of any other message that has both
_PX4_PACKAGE = "px4_msgs/"
# These carry a sensor's type of message, but not what the vehicle measured of itself.
_NOT_MEASURED = re.compile(
    r"(?<![a-z])(setpoint|cmd|command|goal|target|desired|home|origin|initialpose|diff|in)(?![a-z])", re.I
)
_Z_DOWN_FRAME = re.compile(r"(ned|frd)$", re.I)
_FIXED_FRAME = re.compile(r"(map|odom|world|enu|ned)$", re.I)
_FIXED_VELOCITY_TOPIC = re.compile(r"(velocity_local|gps_vel)$")
_HALF_G = 4.9
_MOST_SHARE = 1.5


class Part(NamedTuple):
    """A standard message: a whole topic, or a field of one."""

    type_name: str
    topic: Topic


def _triple(topic: Topic, name: str) -> list[Floats]:
    return [topic.numbers(f"{name}.{axis}") for axis in "xyz"]


def _quaternion(topic: Topic, name: str) -> list[Floats]:
    return [topic.numbers(f"{name}.{axis}") for axis in "wxyz"]


def _frame(topic: Topic) -> str:
    return str(topic.fields.get("header.frame_id", [""])[0])


def _attitude(quaternion: Sequence[Floats], *, z_down: bool) -> Channels:
    if not np.any(quaternion[1:]):
        return {}  # the field's default, which a sender without an attitude leaves
    roll, pitch, yaw = conventions.euler_deg(*quaternion)
    return conventions.attitude(roll, pitch, yaw) if z_down else conventions.attitude(roll, -pitch, 90 - yaw)


def _fixed_vector(prefix: str, parts: Sequence[Floats], *, z_down: bool) -> Channels:
    x, y, z = parts
    return vector(prefix, x, y, z) if z_down else vector(prefix, y, x, -z)


def _has_z_down(imu: Topic) -> bool:
    """Many drivers pass on an aircraft's axes: gravity pulls the wrong way while the attitude is upright."""
    w, x, y, z = _quaternion(imu, "orientation")
    upright = w * w + z * z > x * x + y * y
    falls_up = upright & (imu.numbers("linear_acceleration.z") < -_HALF_G)
    return bool(_Z_DOWN_FRAME.search(_frame(imu)) or (np.any([x, y, z]) and falls_up.mean() > 0.5))


def _imu(topic: Topic) -> Channels:
    z_down = _has_z_down(topic)
    signs = np.array([[1], [1], [1]] if z_down else [[1], [-1], [-1]])
    estimates = {
        "orientation": _attitude(_quaternion(topic, "orientation"), z_down=z_down),
        "linear_acceleration": conventions.acceleration(*signs * _triple(topic, "linear_acceleration")),
        "angular_velocity": vector("gyro_", *signs * _triple(topic, "angular_velocity")),
    }
    channels: Channels = {}
    for name, estimate in estimates.items():
        channels |= only(topic.numbers(f"{name}_covariance[0]") != -1, estimate)
    return channels


def _place(topic: Topic) -> Channels:
    place = conventions.place(*map(topic.numbers, ("latitude", "longitude", "altitude")))
    return only(~(topic.numbers("status.status") < 0), place)


def _satellite_fix(topic: Topic) -> Channels:
    # No fix, a fix and an augmented fix, in MAVLink's numbers.
    status = topic.numbers("status.status")
    return _place(topic) | {"gps_fix": np.select([status < 0, status == 0, status > 0], [1, 3, 4], np.nan)}


def _pose(topic: Topic, name: str) -> Channels:
    z_down = bool(_Z_DOWN_FRAME.search(_frame(topic)))
    position = _fixed_vector("position_", _triple(topic, f"{name}.position"), z_down=z_down)
    return position | _attitude(_quaternion(topic, f"{name}.orientation"), z_down=z_down)


def _odometry(topic: Topic) -> Channels:
    """Its velocity is along the vehicle's own axes."""
    quaternion = np.array(_quaternion(topic, "pose.pose.orientation"))
    w, *axis = quaternion / np.linalg.norm(quaternion, axis=0)
    velocity = np.array(_triple(topic, "twist.twist.linear"))
    velocity += 2 * np.cross(axis, np.cross(axis, velocity, axis=0) + w * velocity, axis=0)
    z_down = bool(_Z_DOWN_FRAME.search(_frame(topic)))
    return _pose(topic, "pose.pose") | _fixed_vector("v", list(velocity), z_down=z_down)


def _twist(topic: Topic) -> Channels:
    if not (_FIXED_FRAME.search(_frame(topic)) or _FIXED_VELOCITY_TOPIC.search(topic.kind)):
        return {}
    return _fixed_vector(
        "v", _triple(topic, "twist.linear"), z_down=bool(_Z_DOWN_FRAME.search(_frame(topic)))
    )


def _battery(topic: Topic) -> Channels:
    """In ROS, a discharging current is negative, and `percentage` is meant to be a share of 1."""
    share = topic.numbers("percentage")
    return {
        "voltage": positive(topic.numbers("voltage")),
        "current": -topic.numbers("current"),
        "battery_remaining": conventions.percentage(share if (share > _MOST_SHARE).any() else 100 * share),
    }


# Where several messages hold one channel, the first here is preferred.
_READERS: Mapping[str, Callable[[Topic], Channels]] = {
    "sensor_msgs/Imu": _imu,
    "sensor_msgs/NavSatFix": _satellite_fix,
    PLACE: _place,
    "nav_msgs/Odometry": _odometry,
    "geometry_msgs/PoseStamped": lambda topic: _pose(topic, "pose"),
    "geometry_msgs/PoseWithCovarianceStamped": lambda topic: _pose(topic, "pose.pose"),
    "geometry_msgs/TwistStamped": _twist,
    "sensor_msgs/BatteryState": _battery,
    "sensor_msgs/FluidPressure": lambda topic: {"pressure": positive(topic.numbers("fluid_pressure"))},
    "mavros_msgs/VfrHud": lambda topic: {"airspeed": topic.numbers("airspeed")},
    "mavros_msgs/Altitude": lambda topic: {"height": topic.numbers("relative")},
}


def is_standard(type_name: str, topic_name: str) -> bool:
    if type_name.startswith(_PX4_PACKAGE):
        return _px4_kind(type_name) in px4.KINDS
    return type_name in _READERS and not _NOT_MEASURED.search(topic_name)


def defaults(parts: Sequence[Part]) -> tuple[list[Topic], list[str]]:
    """Of several topics of one type, the one with the most messages comes first. Also returns notes."""
    parts = sorted(parts, key=lambda part: -len(part.topic.places))
    # PX4's messages are those of its own log, and in the bridge's axes already.
    bridged = [
        replace(topic, kind=_px4_kind(type_name), instance=topic.kind)
        for type_name, topic in parts
        if type_name.startswith(_PX4_PACKAGE)
    ]
    found = [replace(topic, kind=topic.instance, instance="") for topic in px4.defaults(bridged)]
    for type_name, read in _READERS.items():
        found += [part.topic.holding(read(part.topic)) for part in parts if part.type_name == type_name]
    notes = [
        f"{topic.name} has z down, unlike ROS's convention; its axes are taken as they are"
        for type_name, topic in parts
        if type_name == "sensor_msgs/Imu" and _has_z_down(topic)
    ]
    return found, notes


def _px4_kind(type_name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", type_name.removeprefix(_PX4_PACKAGE)).lower()
