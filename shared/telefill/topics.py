"""MQTT topic names, and the checks that keep a node from hearing its own output."""

import msgspec

from telefill.errors import TelefillError

VEHICLE = "{vehicle}"
NODE = "{node}"
MAX_NAME_LENGTH = 128


def as_level(name: str) -> str:
    """`name`, changed as little as it takes to be one level of a topic."""
    return "".join(c if c.isprintable() and c not in "/+#" else "_" for c in name[:MAX_NAME_LENGTH]) or "_"


def check_name(what: str, name: str) -> str:
    if as_level(name) != name:
        raise TelefillError(
            f"{what} {name[:40]!r} cannot be part of a topic; "
            f"use 1 to {MAX_NAME_LENGTH} printable characters without '/', '+' or '#'"
        )
    return name


class Topics(msgspec.Struct, frozen=True, kw_only=True):
    sensors: str = "drone/{vehicle}/sensors/#"
    live: str = "drone/{vehicle}/live"
    dense: str = "drone/{vehicle}/dense"
    status: str = "telefill/{node}/status"

    def __post_init__(self) -> None:
        for key in ("sensors", "live", "dense"):
            if getattr(self, key).split("/").count(VEHICLE) != 1:
                raise TelefillError(f"topics.{key} needs {VEHICLE} once, as a whole level")
        levels = self.sensors.split("/")
        if "#" in levels[:-1] or any(len(level) > 1 and set(level) & set("+#") for level in levels):
            raise TelefillError("topics.sensors: '+' must be a whole level, and '#' the whole last one")
        if self.sensors.startswith("$share/"):
            raise TelefillError("topics.sensors: a shared subscription would split a vehicle's samples")
        for key in ("live", "dense", "status"):
            topic = getattr(self, key)
            if not topic or set(topic) & set("+#\0"):
                raise TelefillError(f"topics.{key} is published to, so it cannot be empty or hold '+' or '#'")
            if _can_match(self.sensor_filter, topic):
                raise TelefillError(
                    f"topics.sensors matches topics.{key}: telefill would fill its own output"
                )
        if self.live == self.dense:
            raise TelefillError("topics.live and topics.dense must differ")

    @property
    def sensor_filter(self) -> str:
        return self.sensors.replace(VEHICLE, "+")

    @property
    def vehicle_level(self) -> int:
        return self.sensors.split("/").index(VEHICLE)

    def sensor_topic(self, vehicle: str, sensor: str) -> str:
        """A topic that `sensor_filter` matches, for publishing as a sensor would."""
        names = {VEHICLE: vehicle, "+": sensor, "#": sensor}
        return "/".join(names.get(level, level) for level in self.sensors.split("/"))


def _can_match(topic_filter: str, template: str) -> bool:
    wanted, levels = topic_filter.split("/"), template.split("/")
    if wanted[-1] == "#":
        wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
    return len(wanted) == len(levels) and all(
        want in ("+", level) or VEHICLE in level or NODE in level
        for want, level in zip(wanted, levels, strict=True)
    )
