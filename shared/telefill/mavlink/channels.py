"""The channels of an autopilot, named so that `guess` arrives at the same kinds and sensors."""

import re
from collections.abc import Mapping

from telefill.channels import FILLED_SUFFIX, STD_SUFFIX, Channel, KindName

NAMED_SENSOR = "named"


def _channels(names: str, sensor: str, unit: str | None, kind: KindName = "linear") -> dict[str, Channel]:
    return dict.fromkeys(names.split(), Channel(sensor=sensor, kind=kind, unit=unit))


CHANNELS: Mapping[str, Channel] = {
    **_channels("lat", "position", "deg", "latitude"),
    **_channels("lon", "position", "deg", "longitude"),
    **_channels("alt height position_x position_y position_z", "position", "m"),
    **_channels("vx vy vz", "velocity", "m/s"),
    **_channels("airspeed", "airspeed", "m/s"),
    **_channels("roll heading", "attitude", "deg", "angle"),
    **_channels("pitch", "attitude", "deg"),
    **_channels("accel_x accel_y accel_z", "imu", "m/s2"),
    **_channels("gyro_x gyro_y gyro_z", "imu", "rad/s"),
    **_channels("voltage", "battery", "V"),
    **_channels("current", "battery", "A"),
    **_channels("battery_remaining", "battery", "%"),
    **_channels("pressure pressure2", "pressure", "Pa"),
    **_channels("gps_fix gps_sats", "gps", None, "discrete"),
}


def named_channel(name: str) -> str:
    """The prefix keeps a sender's own names clear of `timestamp` and of every channel above."""
    channel = f"{NAMED_SENSOR}_{re.sub(r'[^0-9A-Za-z]', '_', name)}"
    return channel + "_" if channel.endswith((FILLED_SUFFIX, STD_SUFFIX)) else channel


def sensor_of(name: str, configured: Mapping[str, Channel]) -> str:
    """The config's sensor for a channel. One that the config leaves out stays with its siblings."""
    usual = _usual_sensor(name)
    siblings = [name] if name in configured else [each for each in configured if _usual_sensor(each) == usual]
    return (configured[siblings[0]].sensor if siblings else None) or usual or name


def _usual_sensor(name: str) -> str | None:
    if name in CHANNELS:
        return CHANNELS[name].sensor
    return NAMED_SENSOR if name.startswith(f"{NAMED_SENSOR}_") else None
