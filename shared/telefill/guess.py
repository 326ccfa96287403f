"""Describing channels and choosing a rate where no config does."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from telefill.arrays import Floats
from telefill.channels import Channel, KindName, Schema
from telefill.config import MAX_RATE_HZ, MIN_RATE_HZ
from telefill.errors import TelefillError
from telefill.kinds import full_turn
from telefill.table import Column, Table, has_value
from telefill.unknowns import USUAL_MARKERS

LARGEST_RADIANS = math.tau + 0.01
SMALLEST_DEGREES_TOLERANCE = 1.0  # nobody tolerates a whole radian
MOST_NAMES_IN_SUMMARY = 40

_PLAIN_KINDS: tuple[KindName, ...] = ("linear", "discrete")
_ANGLES = {"heading", "hdg", "yaw", "course", "cog", "bearing", "azimuth", "direction", "dir", "angle"}
# These wrap only in aerobatics or under water, so the data must show it.
_TILTS = {"roll", "pitch"}
_NOT_ANGLES = {
    "rate",
    "speed",
    "vel",
    "velocity",
    "acc",
    "accel",
    "gyro",
    "rc",
    "stick",
    "std",
    "err",
    "error",
}
_DISCRETE = {
    *("mode", "state", "status", "flag", "flags", "armed", "fix", "type", "id", "seq", "count", "is"),
    *("sats", "satellites", "nsats", "waypoint", "wp"),
}
_QUATERNION_PART = re.compile(r"(.*?(?:q|quat|quaternion|orientation|attitude))[_.\[ ]?([wxyz0-4])\]?", re.I)
_AXIS_PART = re.compile(r"(.+?)[_. ]?(?:[xyz])|(v|vel)[_. ]?[nedu]", re.I)
_SENSORS = {
    "position": {"lat", "latitude", "lon", "lng", "long", "longitude", "alt", "altitude", "height"},
    "attitude": {"roll", "pitch", "yaw", "heading", "hdg"},
    "battery": {"voltage", "current", "power", "battery"},
    "velocity": {"speed", "course", "cog", "v", "vel", "groundspeed"},
    "imu": {"accel", "acc", "gyro"},
}
AMPLE_RATE_HZ = 50.0  # an IMU logged faster must not set the pace for every channel
_ROUND_RATES = np.array([1, 2, 2.5, 3, 4, 5, 10])
# Case is kept in symbols, where it tells mW from MW.
_UNIT_SYMBOLS = {
    "m": "met(?:er|re)s?",
    "km": "kilomet(?:er|re)s?",
    "ft": "f[eo]{2}t",
    "s": "sec(?:ond)?s?",
    "h": "hr|hours?",
    "m/s": "mps",
    "km/h": "kph|kmh",
    "kn": "kts?|knots?",
    "deg": "deg(?:ree)?s?",
    "rad": "rad(?:ian)?s?",
    "V": "v|volts?",
    "A": "a|amp(?:ere)?s?",
    "W": "w|watts?",
    "Pa": "pa|pascals?",
    "hPa": "hpa|mbar",
    "Hz": "hz",
    "%": "percent|pct",
    "C": "c|deg_?c|celsius",
    "F": "f|deg_?f|fahrenheit",
    "/": "per",
}


def same_unit(one: str, other: str) -> bool:
    """Whether two spellings, such as "m/s^2" and "meters/s/s", mean one unit."""
    return _plain_unit(one) == _plain_unit(other)


def is_angle_unit(unit: str) -> bool:
    """Whether an angle may have this unit, as it is spelled."""
    try:
        full_turn("", unit)
    except TelefillError:
        return False
    return True


def merge_channels(trained: Mapping[str, Channel], configured: Mapping[str, Channel]) -> dict[str, Channel]:
    """A model's channels, in its order, then the config's others. The config fills in the details."""
    merged = dict(trained) | dict(configured)
    for name in trained.keys() & configured.keys():
        was, now = trained[name], configured[name]
        if now.kind not in (None, was.kind):
            raise _disagreement(name, "kind", now.kind, was.kind)
        if was.kind == "angle" and now.unit and full_turn(name, now.unit) != full_turn(name, was.unit):
            raise _disagreement(name, "unit", now.unit, was.unit)
        if was.kind != "angle" and now.unit and was.unit and not same_unit(now.unit, was.unit):
            raise _disagreement(name, "unit", now.unit, was.unit)
        sensor = was.sensor if was.kind == "quaternion" else now.sensor or was.sensor
        missing = was.missing if now.missing is None else now.missing
        merged[name] = msgspec.structs.replace(
            now, sensor=sensor, kind=was.kind, unit=now.unit or was.unit, missing=missing
        )
    return merged


def complete(channels: Mapping[str, Channel], data: Mapping[str, Column]) -> Schema:
    """Guess whatever `channels` leave unsaid, from their names and any `data` at hand."""
    quaternions = _quaternion_stems([name for name, channel in channels.items() if channel.kind is None])
    described = {}
    for name, channel in channels.items():
        column = data.get(name, np.empty(0))
        numbers = column[np.isfinite(column)] if column.dtype.kind == "f" else np.empty(0)
        # One marker for "unknown" must not make a heading too large to be an angle.
        markers = USUAL_MARKERS if channel.missing is None else channel.missing
        numbers = numbers[~np.isin(numbers, list(markers))]
        kind = channel.kind
        if kind is None:
            numeric = column.dtype.kind == "f"
            kind = (
                "discrete" if not numeric else "quaternion" if name in quaternions else _kind(name, numbers)
            )
        unit = channel.unit
        if kind == "angle" and not unit:
            unit = (
                "deg"
                if (channel.tolerance or 0) >= SMALLEST_DEGREES_TOLERANCE
                else _angle_unit(name, numbers)
            )
        sensor = channel.sensor or _sensor(name, kind)
        described[name] = msgspec.structs.replace(channel, sensor=sensor, kind=kind, unit=unit)
    # Two quaternions, such as an attitude and its setpoint, cannot share a sensor.
    parts = Counter(each.sensor for each in described.values() if each.kind == "quaternion")
    for name, stem in quaternions.items():
        if parts[described[name].sensor] > 4:
            described[name] = msgspec.structs.replace(described[name], sensor=stem)
    return Schema(described)


def usual_interval_s(times_s: Iterable[Floats]) -> float | None:
    """The mean step between samples, leaving out holes. A median would misjudge rounded stamps."""
    steps = np.concatenate([np.empty(0), *(np.diff(time_s) for time_s in times_s)])
    steps = steps[steps > 0]
    return float(steps[steps <= 2.5 * np.median(steps)].mean()) if len(steps) else None


def channel_intervals_s(tables: Sequence[Table]) -> dict[str, float]:
    """The usual interval of each column that has two samples."""
    times: dict[str, list[Floats]] = {}
    for table in tables:
        for name, column in table.columns.items():
            times.setdefault(name, []).append(np.sort(table.time_s[has_value(column)]))
    return {name: interval for name, each in times.items() if (interval := usual_interval_s(each))}


def rate_hz(tables: Sequence[Table]) -> float:
    """A round rate near that of the fastest channel, unless that is far beyond most others."""
    rates_hz = 1 / np.array([*channel_intervals_s(tables).values()] or [1.0])
    fastest_hz = min(rates_hz.max(), max(np.quantile(rates_hz, 0.5, method="higher"), AMPLE_RATE_HZ))
    choices = _ROUND_RATES * 10.0 ** math.floor(math.log10(fastest_hz))
    nearest = choices[np.abs(np.log(choices / fastest_hz)).argmin()]
    return float(f"{np.clip(nearest, MIN_RATE_HZ, MAX_RATE_HZ):.3g}")


def summary(schema: Schema, names: Iterable[str]) -> str:
    """The description of `names` on one line, sensor by sensor, or of only the telling ones among many."""
    names = list(names)
    if len(names) > MOST_NAMES_IN_SUMMARY:
        kinds = [schema.channels[name].kind for name in names]
        telling = [name for name, kind in zip(names, kinds, strict=True) if kind not in _PLAIN_KINDS]
        counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in _PLAIN_KINDS if kind in kinds)
        return "; ".join(filter(None, [_by_sensor(schema, telling), counts and f"{counts} channels"]))
    return _by_sensor(schema, names)


def _by_sensor(schema: Schema, names: Iterable[str]) -> str:
    sensors: dict[str | None, list[str]] = {}
    for name in names:
        channel = schema.channels[name]
        detail = f"angle, {channel.unit}" if channel.kind == "angle" else channel.kind
        sensors.setdefault(channel.sensor, []).append(name if detail == "linear" else f"{name} ({detail})")
    return "; ".join(f"{sensor}: {', '.join(members)}" for sensor, members in sensors.items())


def _disagreement(name: str, key: str, configured: str | None, trained: str | None) -> TelefillError:
    return TelefillError(
        f"channels.{name}.{key} is '{configured}' in the config but '{trained}' in the model; "
        "correct the config or train again"
    )


def _plain_unit(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit).replace("°", "deg").replace("\u03bc", "u")
    unit = re.sub(r"(?i)deg(?:rees?)? +", "deg", unit)
    for symbol, spellings in _UNIT_SYMBOLS.items():
        unit = re.sub(rf"(?i)(?<![a-z])(?:{spellings})(?![a-z])", symbol, unit)
    return re.sub(r"[\s^*]", "", unit).replace("/s/s", "/s2")


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _quaternion_stems(names: Sequence[str]) -> dict[str, str]:
    stems: dict[str, list[str]] = {}
    for name in names:
        if match := _QUATERNION_PART.fullmatch(name):
            stems.setdefault(match[1], []).append(name)
    return {name: stem for stem, parts in stems.items() if len(parts) == 4 for name in parts}


def _kind(name: str, numbers: Floats) -> KindName:
    words = set(_words(name))
    largest = np.abs(numbers).max(initial=0)
    if not words & _NOT_ANGLES:
        if words & {"lat", "latitude"} and largest <= 90:
            return "latitude"
        if words & {"lon", "lng", "long", "longitude"} and largest <= 360:
            return "longitude"
        if largest <= 360 and (words & _ANGLES or (words & _TILTS and _wraps(name, numbers))):
            return "angle"
    if words & _DISCRETE and (numbers % 1 == 0).all():
        return "discrete"
    return "discrete" if len(numbers) > 20 and set(np.unique(numbers)) == {0, 1} else "linear"


def _wraps(name: str, angles: Floats) -> bool:
    turn = full_turn(name, _angle_unit(name, angles))
    crossings = np.abs(np.diff(angles)) > 0.75 * turn
    return bool(crossings.any() and 0.95 * turn < np.ptp(angles) < 1.001 * turn)


def _angle_unit(name: str, angles: Floats) -> str:
    """Radians until shown otherwise: degrees mistaken for them err by 3 degrees, the reverse by 180."""
    in_degrees = {"deg", "degrees"} & set(_words(name)) or np.abs(angles).max(initial=0) > LARGEST_RADIANS
    return "deg" if in_degrees else "rad"


def _sensor(name: str, kind: KindName) -> str:
    if kind == "quaternion":
        match = _QUATERNION_PART.fullmatch(name)
        return match[1] if match and match[1].lower() != "q" else "attitude"
    axis = _AXIS_PART.fullmatch(name)
    stem = (axis[1] or axis[2]) if axis and (len(name) <= 4 or not name[-2].isalpha()) else name
    first = next(iter(_words(stem)), "other")
    return next((sensor for sensor, words in _SENSORS.items() if first in words), first)
