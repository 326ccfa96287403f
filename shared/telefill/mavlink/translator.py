"""One autopilot's messages, turned into a stamped sample per sensor."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from telefill.channels import TIME_KEY, Channel
from telefill.mavlink.channels import named_channel, sensor_of
from telefill.mavlink.clock import BootClock
from telefill.mavlink.messages import ARDUPILOT, READERS, Message, Values

MAX_NAMED_VALUES = 64
ABSENT_AFTER_S = 30.0
DECIMALS = 7  # of a latitude; beyond them is only the noise of float32 and of converting units
NAMED_TYPES = ("NAMED_VALUE_FLOAT", "NAMED_VALUE_INT")
MESSAGE_TYPES = (*READERS, *NAMED_TYPES, "HEARTBEAT", "SYSTEM_TIME")
_RANKS = {kind: rank for rank, kind in enumerate(MESSAGE_TYPES)}
# A receiver's stamp is that of its last fix, and a script's is whatever its author chose.
_FOLLOWERS = {"GPS_RAW_INT", *NAMED_TYPES}


@dataclass(slots=True)
class _Source:
    """The type of message that feeds a channel."""

    sensor: str
    kind: str
    fed_s: float


class Translator:
    """Hand it the autopilot's own messages in order of arrival, with pymavlink's field names."""

    def __init__(self, configured: Mapping[str, Channel] | None = None) -> None:
        self.clock = BootClock()
        self.sent_s: float | None = None  # when the last message left, on the autopilot's clock
        self.unstamped = 0
        self.refused_names = 0
        self._configured = configured or {}
        self._sources: dict[str, _Source] = {}
        self._first_at_stamp: dict[str, tuple[float, str]] = {}
        self._names: dict[str, str] = {}
        self._interleaved: set[str] = set(NAMED_TYPES)
        self._scales_raw_imu = False

    def translate(self, kind: str, message: Message, now_s: float) -> list[tuple[str, Values]]:
        """Each sensor in the message, with its known values and a timestamp."""
        if kind not in _RANKS:
            return []
        leads = kind not in _FOLLOWERS
        stamp_s = self.clock.stamp_s(kind, message, now_s, leads=leads)
        self.sent_s = stamp_s if leads else self.clock.estimate_s(now_s)
        values = self._read(kind, message)
        if stamp_s is None:
            self.unstamped += bool(values)
            return []
        if not leads and kind not in NAMED_TYPES and self.sent_s is not None:
            # A receiver that loses its fix says so under the stamp of its last good one.
            first_s, first = self._first_at_stamp.get(kind, (None, None))
            if stamp_s != first_s:
                self._first_at_stamp[kind] = stamp_s, str(values)
            elif str(values) != first:
                stamp_s = self.sent_s

        samples: dict[str, Values] = {}
        for name, value in values.items():
            if not math.isfinite(value):
                continue
            source = self._sources.get(name)
            if source is None:
                source = self._sources[name] = _Source(sensor_of(name, self._configured), kind, now_s)
            elif _RANKS[kind] > _RANKS[source.kind] and now_s - source.fed_s < ABSENT_AFTER_S:
                continue
            source.kind, source.fed_s = kind, now_s
            if source.sensor not in samples:
                samples[source.sensor] = {TIME_KEY: round(stamp_s, 6)}
            samples[source.sensor][name] = value if kind in NAMED_TYPES else round(value, DECIMALS)
        return list(samples.items())

    def sensors_by_type(self) -> dict[str, set[str]]:
        """The sensors that each message in use feeds.

        Left out are those that take turns between names or instances: what arrives of them does not
        show their interval.
        """
        sensors: dict[str, set[str]] = {}
        for source in self._sources.values():
            if source.kind not in self._interleaved:
                sensors.setdefault(source.kind, set()).add(source.sensor)
        return sensors

    def _read(self, kind: str, message: Message) -> Values:
        if kind in NAMED_TYPES:
            return self._named(message["name"], message["value"])
        if kind == "HEARTBEAT":
            self._scales_raw_imu = message["autopilot"] == ARDUPILOT
        if message.get("id"):  # a second battery or IMU
            self._interleaved.add(kind)
            return {}
        if kind not in READERS or (kind == "RAW_IMU" and not self._scales_raw_imu):
            return {}
        return READERS[kind](message)

    def _named(self, name: str, value: float) -> Values:
        if name not in self._names:
            channel = named_channel(name)
            if not name or len(self._names) >= MAX_NAMED_VALUES or channel in self._names.values():
                self.refused_names += 1
                return {}
            self._names[name] = channel
        # Its scale is unknown, so it keeps just the digits that a float32 holds.
        return {self._names[name]: value if isinstance(value, int) else float(str(np.float32(value)))}
