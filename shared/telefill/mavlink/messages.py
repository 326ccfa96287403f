"""From one message's fields to channel values in ordinary units. NaN stands for unknown."""

import math
from collections.abc import Callable, Mapping
from math import nan
from typing import Any, TypeAlias

Message: TypeAlias = Mapping[str, Any]
Values: TypeAlias = dict[str, float]

ARDUPILOT = 3
USUAL_COMPONENT = 1  # of an autopilot
UINT8_MAX, UINT16_MAX = 255, 65535
MILLI_G = 9.80665e-3
FIX_2D, FIX_3D = 2, 3
_NO_AUTOPILOT = 8
# A ground station, an onboard computer, a gimbal, a transponder and a camera: some name an autopilot.
_NOT_VEHICLES = {6, 18, 26, 27, 30}
# In the order of their bits in HIGHRES_IMU's fields_updated.
_IMU_FIELDS = {
    **{f"accel_{axis}": f"{axis}acc" for axis in "xyz"},
    **{f"gyro_{axis}": f"{axis}gyro" for axis in "xyz"},
}
_PRESSURE_UPDATED = 512


def is_autopilot(heartbeat: Message) -> bool:
    return heartbeat["autopilot"] != _NO_AUTOPILOT and heartbeat["type"] not in _NOT_VEHICLES


def _known(value: int, unknown: int) -> float:
    return nan if value == unknown else value


def _angles(roll: float, pitch: float, yaw: float) -> Values:
    # Rounding comes first, or a heading just west of north would become 360.
    heading = round(math.degrees(yaw), 4) % 360
    return {"roll": math.degrees(roll), "pitch": math.degrees(pitch), "heading": heading}


def _attitude_quaternion(message: Message) -> Values:
    norm = math.hypot(*(parts := [message[f"q{part}"] for part in "1234"])) or nan
    w, x, y, z = (part / norm for part in parts)
    return _angles(
        math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        math.asin(min(max(2 * (w * y - z * x), -1), 1)),
        math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    )


def _place(message: Message) -> Values:
    """Before a fix the place is (0, 0), and the altitude is not above the sea."""
    lat, lon = message["lat"] / 1e7, message["lon"] / 1e7
    if abs(lat) > 90 or abs(lon) > 180 or lat == lon == 0:
        return {}
    return {"lat": lat, "lon": lon, "alt": message["alt"] / 1e3}


def _global_position(message: Message) -> Values:
    return _place(message) | {
        "height": message["relative_alt"] / 1e3,
        "vx": message["vx"] / 100,
        "vy": message["vy"] / 100,
        "vz": message["vz"] / 100,
        "heading": _known(message["hdg"], UINT16_MAX) / 100 % 360,
    }


def _local_position(message: Message) -> Values:
    place = {f"position_{axis}": message[axis] for axis in "xyz"}
    return place | {name: message[name] for name in ("vx", "vy", "vz")}


def _gps(message: Message) -> Values:
    fix = message["fix_type"]
    values = {"gps_fix": fix, "gps_sats": _known(message["satellites_visible"], UINT8_MAX)}
    if fix >= FIX_2D:
        speed = _known(message["vel"], UINT16_MAX) / 100
        course = math.radians(_known(message["cog"], UINT16_MAX) / 100)
        values |= _place(message) | {"vx": speed * math.cos(course), "vy": speed * math.sin(course)}
    if fix < FIX_3D:
        values.pop("alt", None)
    return values


def _pressure(hectopascals: float) -> float:
    return round(hectopascals * 100, 2) if hectopascals > 0 else nan


def _highres_imu(message: Message) -> Values:
    updated = message["fields_updated"] or UINT16_MAX  # some senders never set it
    values = {
        name: message[field] for bit, (name, field) in enumerate(_IMU_FIELDS.items()) if updated >> bit & 1
    }
    return values | {"pressure": _pressure(message["abs_pressure"]) if updated & _PRESSURE_UPDATED else nan}


def _scaled_imu(message: Message) -> Values:
    # An accelerometer that is absent reads zero on every axis, which not even free fall does.
    if not (message["xacc"] or message["yacc"] or message["zacc"]):
        return {}
    return {
        name: message[field] * (MILLI_G if name.startswith("accel") else 1e-3)
        for name, field in _IMU_FIELDS.items()
    }


def _battery(millivolts: float, message: Message) -> Values:
    return {
        "voltage": millivolts / 1e3 or nan,  # ArduPilot sends 0 when it has no monitor
        "current": _known(message["current_battery"], -1) / 100,
        "battery_remaining": _known(message["battery_remaining"], -1),
    }


def _battery_status(message: Message) -> Values:
    cells = [*message["voltages"], *message.get("voltages_ext", ())]
    return _battery(sum(cell for cell in cells if cell != UINT16_MAX), message)


# Where several messages hold one channel, the first here is preferred.
READERS: Mapping[str, Callable[[Message], Values]] = {
    "ATTITUDE": lambda message: _angles(message["roll"], message["pitch"], message["yaw"]),
    "ATTITUDE_QUATERNION": _attitude_quaternion,
    "GLOBAL_POSITION_INT": _global_position,
    "LOCAL_POSITION_NED": _local_position,
    "GPS_RAW_INT": _gps,
    "VFR_HUD": lambda message: {"airspeed": message["airspeed"]},
    "SCALED_PRESSURE": lambda message: {"pressure": _pressure(message["press_abs"])},
    "SCALED_PRESSURE2": lambda message: {"pressure2": _pressure(message["press_abs"])},
    "HIGHRES_IMU": _highres_imu,
    "SCALED_IMU": _scaled_imu,
    "RAW_IMU": _scaled_imu,  # from ArduPilot only: others leave it unscaled
    "BATTERY_STATUS": _battery_status,
    "SYS_STATUS": lambda message: _battery(_known(message["voltage_battery"], UINT16_MAX), message),
}
