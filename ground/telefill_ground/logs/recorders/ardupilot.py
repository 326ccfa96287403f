"""What ArduPilot's messages mean, in binary and text logs alike, from firmware of 2013 onwards."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from telefill.arrays import US_PER_S, Floats, Ints
from telefill.errors import TelefillError
from telefill.mavlink.messages import FIX_2D
from telefill_ground.logs.recorders import conventions
from telefill_ground.logs.recorders.conventions import Channels, only, positive, vector
from telefill_ground.logs.recorders.recording import Fields, Recording, Topic, first_instances

_UNITS, _INSTANCE_UNIT = "FMTU", "#"
_INSTANCE_FIELDS = {"I", "Inst", "Instance", "C", "IMU"}
_CONTROL_RATE_HZ = 10
_EACH_SECOND = "DU32"
_WEEK_S = 7 * 24 * 3600


class Layout(NamedTuple):
    """What an FMT message says of another."""

    number: int
    kind: str
    codes: str  # a letter for the type of each field
    names: tuple[str, ...]


class Messages(NamedTuple):
    layout: Layout
    places: Ints
    fields: Fields


def _attitude(topic: Topic) -> Channels:
    return conventions.attitude(*map(topic.numbers, ("Roll", "Pitch", "Yaw")))


def _place(topic: Topic) -> Channels:
    return conventions.place(*map(topic.numbers, ("Lat", "Lng", "Alt")))


def _estimator(topic: Topic) -> Channels:
    north, east, down = map(topic.numbers, ("PN", "PE", "PD"))
    horizontal = only((north != 0) | (east != 0), {"position_x": north, "position_y": east})
    return vector("v", *map(topic.numbers, ("VN", "VE", "VD"))) | horizontal | {"position_z": down}


def _gps(topic: Topic) -> Channels:
    speed, course = topic.numbers("Spd"), np.radians(topic.numbers("GCrs"))
    velocity = vector("v", speed * np.cos(course), speed * np.sin(course), topic.numbers("VZ"))
    channels = conventions.receiver(topic.numbers("Status"), topic.numbers("NSats"), _place(topic) | velocity)
    # This is the autopilot's own estimate, which needs no fix.
    return channels | {"height": topic.numbers("RelAlt", "RAlt")}


def _imu(topic: Topic) -> Channels:
    gyro = vector("gyro_", *map(topic.numbers, ("GyrX", "GyrY", "GyrZ")))
    return conventions.acceleration(*map(topic.numbers, ("AccX", "AccY", "AccZ"))) | gyro


def _battery(topic: Topic) -> Channels:
    # Old firmware logs whole hundredths.
    volts, amperes = (
        topic.numbers(name) / (100 if topic.has_integers(name) else 1) for name in ("Volt", "Curr")
    )
    remaining = conventions.percentage(topic.numbers("RemPct"))
    return {"voltage": positive(volts), "current": amperes, "battery_remaining": remaining}


# Where several messages hold one channel, the first here is preferred.
_READERS: Mapping[str, Callable[[Topic], Channels]] = {
    "ATT": _attitude,
    "POS": lambda topic: _place(topic) | {"height": topic.numbers("RelHomeAlt", "RelAlt")},
    **dict.fromkeys(("XKF1", "NKF1", "EKF1"), lambda topic: _estimator(topic) | _attitude(topic)),
    "GPS": _gps,
    "AHR2": _attitude,
    "IMU": _imu,
    "BAT": _battery,
    "CURR": _battery,
    "ARSP": lambda topic: {"airspeed": topic.numbers("Airspeed")},
    "CTUN": lambda topic: {"height": topic.numbers("Alt", "BarAlt")},
    "BARO": lambda topic: {"pressure": positive(topic.numbers("Press")), "height": topic.numbers("Alt")},
}
KINDS = {*_READERS, "BAR2", _UNITS, _EACH_SECOND}


def interpret(decoded: Sequence[Messages], skipped_bytes: int) -> Recording:
    units = {
        int(number): str(letters)
        for each in decoded
        if each.layout.kind == _UNITS and {"FmtType", "UnitIds"} <= each.fields.keys()
        for number, letters in zip(each.fields["FmtType"], each.fields["UnitIds"], strict=True)
        if number == number
    }
    topics = [
        topic
        for each in decoded
        if len(each.places) and each.layout.kind != _UNITS
        for topic in _instances(each, units.get(each.layout.number, ""))
    ]
    notes = []
    if topics and not any(np.isfinite(topic.time_s).any() for topic in topics):
        topics, note = _with_borrowed_clock(topics)
        notes.append(note)
    defaults = [
        topic.holding(read(topic))
        for kind, read in _READERS.items()
        for topic in first_instances(topics, kind)
    ]
    second = [topic for topic in topics if topic.name in ("BARO[1]", "BAR2")]
    defaults += [topic.holding({"pressure2": positive(topic.numbers("Press"))}) for topic in second]
    return Recording(topics=topics, defaults=defaults, skipped_bytes=skipped_bytes, notes=notes)


def _instances(messages: Messages, units: str) -> Iterator[Topic]:
    layout, places, fields = messages
    topic = Topic(layout.kind, places, np.empty(0), fields)
    stamp, per_s = _stamp_field(fields)
    others = {name: column for name, column in fields.items() if name != stamp}
    topic = replace(topic, time_s=topic.numbers(stamp) / per_s, fields=others)

    marked = [name for name, unit in zip(layout.names, units, strict=False) if unit == _INSTANCE_UNIT]
    name = next(iter(marked or _INSTANCE_FIELDS.intersection(layout.names[1:2])), "")
    if not topic.has_integers(name):
        yield topic
        return
    for instance in np.unique(fields[name]):
        yield replace(topic.take(fields[name] == instance), instance=str(instance or ""))


def _stamp_field(fields: Fields) -> tuple[str, float]:
    if "TimeUS" in fields:
        return "TimeUS", US_PER_S
    # In a GPS message, TimeMS is the time of the week.
    return "T" if "NSats" in fields else "TimeMS", 1e3


def _with_borrowed_clock(topics: Sequence[Topic]) -> tuple[list[Topic], str]:
    """Firmware of 2013 stamps nothing. One message is given times, and the others fall between them."""
    for kind, clock, source in (
        ("GPS", _time_of_week_s, "GPS time of week"),
        ("CTUN", partial(_counted_s, topics), f"counting CTUN messages at {_CONTROL_RATE_HZ} Hz"),
    ):
        timed = [replace(topic, time_s=clock(topic)) if topic.kind == kind else topic for topic in topics]
        if sum(np.isfinite(topic.time_s).sum() for topic in timed) > 1:
            return timed, f"its messages have no stamps; times are estimated from {source}"
    raise TelefillError("has no stamps, and no GPS or CTUN messages to tell the time by; log one of them")


def _time_of_week_s(gps: Topic) -> Floats:
    time_s = gps.numbers("Time", "TimeMS") / 1e3
    known = (time_s > 0) & (gps.numbers("Status") >= FIX_2D)
    time_s[known] = np.unwrap(time_s[known], period=_WEEK_S)
    return np.where(known, time_s, np.nan)


def _counted_s(topics: Sequence[Topic], control: Topic) -> Floats:
    """CTUN stops while a copter is disarmed. The message of each second goes on, and times that pause."""
    seconds = np.zeros(len(control.places))
    for topic in first_instances(topics, _EACH_SECOND):
        seconds[1:] += np.diff(topic.places.searchsorted(control.places))
    paused_s: Floats = np.where(seconds > 1, seconds, 0).cumsum()
    return paused_s + np.arange(len(control.places)) / _CONTROL_RATE_HZ
