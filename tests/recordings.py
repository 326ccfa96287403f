"""Building logs of autopilots and robots, and looking into what was read from them."""

import io
import json
import struct

import pytest
from mcap.writer import Writer
from mcap_ros2.writer import Writer as RosWriter
from pymavlink import DFReader
from pymavlink.dialects.v20 import all as mavlink
from pyulog import ULog

from telefill.table import has_value

EPOCH_S = 1_800_000_000


def samples(log, name):
    known = has_value(log.table.columns[name])
    return log.table.time_s[known], log.table.columns[name][known]


def values(log, name):
    return samples(log, name)[1].tolist()


def firsts(log, names):
    return pytest.approx([values(log, name)[0] for name in names.split()], abs=1e-4)


def ulog(formats, records, began_s=0):
    """`formats` has each topic's fields after its stamp; a record is topic, instance, time and values."""

    def record(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    codes = {"float": "f", "double": "d", "int32_t": "i", "uint8_t": "B", "bool": "?"}
    parts, numbers = [ULog.HEADER_BYTES + struct.pack("<BQ", 1, round(began_s * 1e6))], {}
    parts += [
        record("F", f"{name}:uint64_t timestamp;{fields};".encode()) for name, fields in formats.items()
    ]
    for name, instance, time_s, *cells in records:
        if (name, instance) not in numbers:
            numbers[name, instance] = len(numbers)
            parts.append(record("A", struct.pack("<BH", instance, numbers[name, instance]) + name.encode()))
        types = [field.split()[0].rstrip("]").partition("[") for field in formats[name].split(";")]
        layout = "<HQ" + "".join(count + codes[kind] for kind, _, count in types)
        parts.append(record("D", struct.pack(layout, numbers[name, instance], round(time_s * 1e6), *cells)))
    return b"".join(parts)


def dataflash(formats, records):
    """`formats` has each message's type letters and field names; a record is its name and raw values."""
    layouts = {
        name: "<" + "".join(DFReader.FORMAT_TO_STRUCT[code][0] for code in codes)
        for name, (codes, _) in formats.items()
    }
    numbers = {name: number for number, name in enumerate(formats, 1)}
    described = [(128, 89, "FMT", "BBnNZ", "Type,Length,Name,Format,Columns")]
    described += [
        (numbers[name], 3 + struct.calcsize(layouts[name]), name, *formats[name]) for name in formats
    ]
    return b"".join(
        b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", number, length, *(text.encode() for text in texts))
        for number, length, *texts in described
    ) + b"".join(
        b"\xa3\x95" + bytes([numbers[name]]) + struct.pack(layouts[name], *cells) for name, *cells in records
    )


def text_log(formats, records):
    lines = [f"FMT, {number}, 0, {name}, {', '.join(formats[name])}" for number, name in enumerate(formats)]
    return "".join(
        f"{line}\r\n" for line in [*lines, *(", ".join(map(str, row)) for row in records)]
    ).encode()


def tlog(records):
    """A record is the time of arrival, system, component and message."""
    return b"".join(
        struct.pack(">Q", round((EPOCH_S + time_s) * 1e6)) + message.pack(mavlink.MAVLink(None, *sender))
        for time_s, *sender, message in records
    )


def heartbeat(vehicle=2, autopilot=3):
    return mavlink.MAVLink_heartbeat_message(vehicle, autopilot, 0, 0, 4, 3)


def attitude(time_s, roll):
    return mavlink.MAVLink_attitude_message(round(time_s * 1e3) % 2**32, roll, 0, 0, 0, 0, 0)


ROS_TYPES = {
    "std_msgs/Header": "builtin_interfaces/Time stamp;string frame_id",
    "geometry_msgs/Vector3": "float64 x;float64 y;float64 z",
    "geometry_msgs/Quaternion": "float64 x;float64 y;float64 z;float64 w",
    "geometry_msgs/Pose": "geometry_msgs/Vector3 position;geometry_msgs/Quaternion orientation",
    "geometry_msgs/PoseWithCovariance": "geometry_msgs/Pose pose",
    "geometry_msgs/PoseStamped": "std_msgs/Header header;geometry_msgs/Pose pose",
    "geometry_msgs/Twist": "geometry_msgs/Vector3 linear",
    "geometry_msgs/TwistWithCovariance": "geometry_msgs/Twist twist",
    "nav_msgs/Odometry": "geometry_msgs/PoseWithCovariance pose;geometry_msgs/TwistWithCovariance twist",
    "sensor_msgs/Imu": "std_msgs/Header header;geometry_msgs/Quaternion orientation;"
    "geometry_msgs/Vector3 angular_velocity;geometry_msgs/Vector3 linear_acceleration",
    "sensor_msgs/NavSatStatus": "int8 status",
    "sensor_msgs/NavSatFix": "sensor_msgs/NavSatStatus status;float64 latitude;float64 longitude",
    "sensor_msgs/BatteryState": "float32 voltage;float32 current;float32 percentage;float32[] cell_voltage",
    "sensor_msgs/FluidPressure": "std_msgs/Header header;float64 fluid_pressure",
    "px4_msgs/VehicleAirData": "uint64 timestamp;float32 baro_pressure_pa",
    "boat/Sonde": "std_msgs/Header header;float32 oxygen;string probe;uint8[] picture",
    "boat/Hull": "sensor_msgs/FluidPressure barometer",
}


def bag(records, **options):
    """A record is the time of logging, topic, type and message."""
    file, schemas = io.BytesIO(), {}
    writer = RosWriter(file, **options)
    nested = "".join(f"\n{'=' * 80}\nMSG: {name}\n{fields}" for name, fields in ROS_TYPES.items())
    for time_s, topic, kind, message in records:
        if kind not in schemas:
            definition = (ROS_TYPES[kind] + nested).replace(";", "\n")
            schemas[kind] = writer.register_msgdef(kind.replace("/", "/msg/"), definition)
        writer.write_message(topic, schemas[kind], message, log_time=round(time_s * 1e9))
    writer.finish()
    return file.getvalue()


def json_bag(records, **options):
    file, channels = io.BytesIO(), {}
    writer = Writer(file, **options)
    writer.start()
    for time_s, topic, message in records:
        if topic not in channels:
            channels[topic] = writer.register_channel(topic, "json", 0)
        writer.add_message(channels[topic], round(time_s * 1e9), json.dumps(message).encode(), 0)
    writer.finish()
    return file.getvalue()
