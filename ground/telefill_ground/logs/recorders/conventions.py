"""The MAVLink bridge's conventions, for whole columns. NaN stands for unknown."""

import numpy as np
from numpy.typing import ArrayLike

from telefill.arrays import Floats
from telefill.mavlink.messages import FIX_2D, FIX_3D, UINT8_MAX

Channels = dict[str, Floats]


def only(valid: ArrayLike, channels: Channels) -> Channels:
    return {name: np.where(valid, values, np.nan) for name, values in channels.items()}


def positive(values: Floats) -> Floats:
    """For volts and pascals, of which an absent sensor reads none."""
    return np.where(values > 0, values, np.nan)


def percentage(values: Floats) -> Floats:
    return np.where((values >= 0) & (values <= 100), values, np.nan)


def place(lat: Floats, lon: Floats, alt: Floats) -> Channels:
    """Before a fix the place is (0, 0), and the altitude is not above the sea."""
    on_earth = (np.abs(lat) <= 90) & (np.abs(lon) <= 180) & ((lat != 0) | (lon != 0))
    return only(on_earth, {"lat": lat, "lon": lon, "alt": alt})


def receiver(fix: Floats, satellites: Floats, solution: Channels) -> Channels:
    """A GPS receiver goes on reporting its last solution when it has no fix."""
    vertical: Channels = {name: solution[name] for name in ("alt", "vz") if name in solution}
    status = {"gps_fix": fix, "gps_sats": np.where(satellites == UINT8_MAX, np.nan, satellites)}
    return only(fix >= FIX_2D, solution) | only(fix >= FIX_3D, vertical) | status


def vector(prefix: str, x: Floats, y: Floats, z: Floats) -> Channels:
    return {f"{prefix}x": x, f"{prefix}y": y, f"{prefix}z": z}


def acceleration(x: Floats, y: Floats, z: Floats) -> Channels:
    """An accelerometer that is absent reads zero on every axis, which not even free fall does."""
    return only((x != 0) | (y != 0) | (z != 0), vector("accel_", x, y, z))


def attitude(roll_deg: Floats, pitch_deg: Floats, yaw_deg: Floats) -> Channels:
    # Rounding comes first, or a heading just west of north would become 360.
    return {"roll": roll_deg, "pitch": pitch_deg, "heading": yaw_deg.round(6) % 360}


def euler_deg(w: Floats, x: Floats, y: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
    """Roll, pitch and yaw; NaN for a quaternion of zeros."""
    square = positive(w * w + x * x + y * y + z * z)
    return (
        np.degrees(np.arctan2(2 * (w * x + y * z), square - 2 * (x * x + y * y))),
        np.degrees(np.arcsin(np.clip(2 * (w * y - z * x) / square, -1, 1))),
        np.degrees(np.arctan2(2 * (w * z + x * y), square - 2 * (y * y + z * z))),
    )
