"""The default channels, from PX4's topics under the names that its versions give their fields."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from telefill.arrays import Floats
from telefill_ground.logs.recorders import conventions
from telefill_ground.logs.recorders.conventions import Channels, only, positive, vector
from telefill_ground.logs.recorders.recording import Topic, first_instances

_LOCAL, _HOME, _BAROMETER = "vehicle_local_position", "home_position", "sensor_baro"
_MOST_HECTOPASCALS = 2000


def _array(topic: Topic, name: str, length: int = 3) -> list[Floats]:
    return [topic.numbers(f"{name}[{index}]") for index in range(length)]


def _unless_invalid(topic: Topic, flag: str, channels: Channels) -> Channels:
    """Firmware that lacks the flag logs only valid values."""
    return only(topic.numbers(flag) != 0, channels)


def _global_position(topic: Topic) -> Channels:
    place = conventions.place(*map(topic.numbers, ("lat", "lon", "alt")))
    altitude = _unless_invalid(topic, "alt_valid", {"alt": place["alt"]})
    velocity = vector("v", *map(topic.numbers, ("vel_n", "vel_e", "vel_d")))
    return _unless_invalid(topic, "lat_lon_valid", place) | altitude | velocity


def _local_position(topic: Topic) -> Channels:
    x, y, z, vx, vy, vz = map(topic.numbers, ("x", "y", "z", "vx", "vy", "vz"))
    return (
        _unless_invalid(topic, "xy_valid", {"position_x": x, "position_y": y})
        | _unless_invalid(topic, "z_valid", {"position_z": z})
        | _unless_invalid(topic, "v_xy_valid", {"vx": vx, "vy": vy})
        | _unless_invalid(topic, "v_z_valid", {"vz": vz})
    )


def _gps(topic: Topic) -> Channels:
    if "latitude_deg" in topic.fields:
        place = conventions.place(*map(topic.numbers, ("latitude_deg", "longitude_deg", "altitude_msl_m")))
    else:
        lat, lon, alt = map(topic.numbers, ("lat", "lon", "alt"))
        place = conventions.place(lat / 1e7, lon / 1e7, alt / 1e3)
    velocity = vector("v", *map(topic.numbers, ("vel_n_m_s", "vel_e_m_s", "vel_d_m_s")))
    solution = place | _unless_invalid(topic, "vel_ned_valid", velocity)
    return conventions.receiver(topic.numbers("fix_type"), topic.numbers("satellites_used"), solution)


def _imu(topic: Topic) -> Channels:
    gyro = vector("gyro_", *_array(topic, "gyro_rad"))
    return conventions.acceleration(*_array(topic, "accelerometer_m_s2")) | gyro


def _battery(topic: Topic) -> Channels:
    voltage, current = positive(topic.numbers("voltage_v")), topic.numbers("current_a")
    channels = {
        "voltage": voltage,
        "current": np.where(current == -1, np.nan, current),
        "battery_remaining": conventions.percentage(100 * topic.numbers("remaining")),
    }
    return only(voltage > 0, channels)


def _pascals(topic: Topic) -> Floats:
    """The field changed from hectopascals to pascals and kept its name."""
    pressure = positive(topic.numbers("pressure"))
    return np.where(pressure < _MOST_HECTOPASCALS, 100 * pressure, pressure)


def _airspeed(topic: Topic) -> Channels:
    return {"airspeed": topic.numbers("calibrated_airspeed_m_s", "indicated_airspeed_m_s")}


# Where several topics hold one channel, the first here is preferred.
_READERS: Mapping[str, Callable[[Topic], Channels]] = {
    _LOCAL: _local_position,
    "vehicle_global_position": _global_position,
    "vehicle_gps_position": _gps,
    "sensor_gps": _gps,
    "vehicle_attitude": lambda topic: conventions.attitude(*conventions.euler_deg(*_array(topic, "q", 4))),
    "sensor_combined": _imu,
    "vehicle_acceleration": lambda topic: conventions.acceleration(*_array(topic, "xyz")),
    "vehicle_angular_velocity": lambda topic: vector("gyro_", *_array(topic, "xyz")),
    "battery_status": _battery,
    "vehicle_air_data": lambda topic: {"pressure": positive(topic.numbers("baro_pressure_pa"))},
    _BAROMETER: lambda topic: {"pressure": _pascals(topic)},
    "airspeed_validated": _airspeed,
    "airspeed": _airspeed,
}
KINDS = {*_READERS, _HOME}


def defaults(topics: Sequence[Topic]) -> list[Topic]:
    found = [
        topic.holding(read(topic))
        for kind, read in _READERS.items()
        for topic in first_instances(topics, kind)
    ]
    homes = first_instances(topics, _HOME)
    found += [topic.holding(_height(topic, homes)) for topic in first_instances(topics, _LOCAL)]
    second = [topic for topic in topics if topic.name == f"{_BAROMETER}[1]"]
    return found + [topic.holding({"pressure2": _pascals(topic)}) for topic in second]


def _height(local: Topic, homes: Sequence[Topic]) -> Channels:
    """Above the newest home, or above the origin until there is one."""
    home_z = np.zeros(len(local.places))
    for home in homes:
        levels = np.nan_to_num(_unless_invalid(home, "valid_alt", {"z": home.numbers("z")})["z"])
        newest = home.places.searchsorted(local.places) - 1
        # The home of before the log began is written among its first records, in no particular order.
        known = (newest >= 0) | (home.time_s[0] <= local.time_s) & (home is homes[0])
        home_z = np.where(known, levels[newest.clip(0)], home_z)
    return _unless_invalid(local, "z_valid", {"height": home_z - local.numbers("z")})
