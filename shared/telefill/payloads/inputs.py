"""The config's `[[inputs]]`: which topics to read, and where their channels are."""

import math
from typing import Literal

import msgspec

from telefill.channels import TIME_KEY, Channel
from telefill.errors import TelefillError
from telefill.topics import VEHICLE, check_filter, check_name

TimeUnit = Literal["s", "ms", "us", "ns"]
Preset = Literal["dji-osd"]
ARRIVAL = "arrival"


class Source(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where one channel is in a payload. Markers are compared before the scale and offset apply."""

    path: str | None = None  # by default the channel's name
    scale: float = 1.0
    offset: float = 0.0
    missing: tuple[float | str, ...] = ()

    def __post_init__(self) -> None:
        if not (self.scale and math.isfinite(self.scale + self.offset)):
            raise TelefillError("an input's scale and offset must be finite, and the scale not 0")


class Input(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    topic: str | None = None
    preset: Preset | None = None
    vehicle: str | None = None
    vehicle_path: str | None = None
    rows: str | None = None
    columns: tuple[str, ...] = ()
    time: str | None = None
    time_unit: TimeUnit | None = None
    channels: dict[str, Source] = msgspec.field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.template:
            raise TelefillError("an input needs a topic or a preset")
        where = f"the input {self.template[:80]!r}"
        check_filter(where, self.template)
        in_topic = self.template.split("/").count(VEHICLE)
        if (
            in_topic + bool(self.vehicle) + bool(self.vehicle_path) != 1
            or self.template.count(VEHICLE) > in_topic
        ):
            raise TelefillError(
                f"{where} must name its vehicle in one way: {VEHICLE} as a whole level of the topic, "
                "a fixed `vehicle` (--vehicle), or a `vehicle_path` in the payload"
            )
        if self.vehicle:
            check_name("vehicle", self.vehicle)
        if TIME_KEY in self.channels:
            raise TelefillError(f"{where}: give the path of the stamp as `time`, not as a channel")

    @property
    def template(self) -> str:
        return self.topic or (DJI_OSD_TOPIC if self.preset else "")

    @property
    def sources(self) -> dict[str, Source]:
        return {name: source for name, (source, _) in self._preset_channels.items()} | self.channels

    @property
    def described(self) -> dict[str, Channel]:
        return {name: each for name, (_, each) in self._preset_channels.items() if name not in self.channels}

    @property
    def _preset_channels(self) -> dict[str, tuple[Source, Channel]]:
        return _DJI_OSD if self.preset else {}


DJI_OSD_TOPIC = "thing/product/{vehicle}/osd"
# Named as the MAVLink bridge names them. DJI's height is above the ellipsoid, and its vertical speed is up.
_DJI_OSD = {
    "lat": (Source(path="latitude"), Channel(sensor="position", kind="latitude", unit="deg")),
    "lon": (Source(path="longitude"), Channel(sensor="position", kind="longitude", unit="deg")),
    "alt": (Source(path="height"), Channel(sensor="position", kind="linear", unit="m")),
    "height": (Source(path="elevation"), Channel(sensor="position", kind="linear", unit="m")),
    "speed": (Source(path="horizontal_speed"), Channel(sensor="velocity", kind="linear", unit="m/s")),
    "vz": (Source(path="vertical_speed", scale=-1), Channel(sensor="velocity", kind="linear", unit="m/s")),
    "heading": (Source(path="attitude_head"), Channel(sensor="attitude", kind="angle", unit="deg")),
    "pitch": (Source(path="attitude_pitch"), Channel(sensor="attitude", kind="linear", unit="deg")),
    "roll": (Source(path="attitude_roll"), Channel(sensor="attitude", kind="angle", unit="deg")),
    "battery_remaining": (Source(path="battery.capacity_percent"), Channel(kind="linear", unit="%")),
    "voltage": (Source(path="battery.batteries.0.voltage", scale=0.001), Channel(kind="linear", unit="V")),
    "gps_sats": (Source(path="position_state.gps_number"), Channel(sensor="gps", kind="discrete")),
    "mode": (Source(path="mode_code"), Channel(kind="discrete")),
}
