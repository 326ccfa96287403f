"""The bridge without its sockets: bytes and advice in, samples and commands out. It is handed the time."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from telefill import wire
from telefill.advising.advice import AdvisedRates
from telefill.config import Config
from telefill.mavlink import CHANNELS, MESSAGE_TYPES, Translator, is_autopilot
from telefill.mavlink.clock import SILENT_AFTER_S
from telefill.mavlink.messages import READERS, USUAL_COMPONENT
from telefill.topics import as_level, check_name
from telefill_edge.mavlink import frames
from telefill_edge.mavlink.ports import Peer
from telefill_edge.mavlink.rates import Rates

HEARTBEAT_EVERY_S = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    vehicle: str | None = None
    system: int | None = None
    raw: bool = False
    obey: bool = False
    max_rate_hz: float
    heartbeat: bool = False
    source_system: int

    def __post_init__(self) -> None:
        if self.vehicle is not None:
            check_name("--vehicle", self.vehicle)


class Autopilot:
    def __init__(self, vehicle: str, system: int, component: int, config: Config, options: Options) -> None:
        self.vehicle, self.system, self.component = vehicle, system, component
        self.translator = Translator(config.channels)
        self.advice = AdvisedRates()
        self.rates = Rates(vehicle, options.max_rate_hz)
        self.topics: dict[str, str] = {}
        self.peer: Peer = None
        self.version_1 = False

    def is_heard(self, now_s: float) -> bool:
        return now_s - self.translator.clock.heard_s <= SILENT_AFTER_S

    def wanted_hz(self, now_s: float) -> dict[str, float]:
        """A message runs for its fastest sensor, and as usual if one of them has no advice."""
        advised = self.advice.in_force(now_s)
        return {
            kind: max(advised[sensor] for sensor in sensors)
            for kind, sensors in self.translator.sensors_by_type().items()
            if sensors <= advised.keys()
        }

    def status(self, now_s: float) -> dict[str, object]:
        def hertz(interval_s: float | None) -> float | None:
            return round(1 / interval_s, 2) if interval_s else None

        clock, paces = self.translator.clock, self.rates.paces
        return {
            "system": self.system,
            "silent_s": round(now_s - clock.heard_s, 1),
            "reboots": clock.reboots,
            "unix_offset_s": clock.unix_offset_s and round(clock.unix_offset_s, 3),
            "rates_hz": {kind: hertz(pace.measured_s()) for kind, pace in paces.items()},
            "asked_hz": {kind: hertz(paces[kind].asked_s) for kind in self.rates.altered},
        }


class Relay:
    def __init__(
        self,
        config: Config,
        options: Options,
        publish: Callable[[str, bytes], None],
        write: Callable[[bytes, Peer], None],
    ) -> None:
        self.autopilots: dict[int, Autopilot] = {}
        self.samples = 0
        self._config, self._options, self._publish, self._write = config, options, publish, write
        self._reader = frames.Reader([*MESSAGE_TYPES, "COMMAND_ACK"])
        self._writer = frames.Writer(options.source_system)
        self._passed_over: set[int] = set()
        self._next_heartbeat_s = -math.inf if options.heartbeat else math.inf
        self._leaving = False
        for name in config.channels.keys() & CHANNELS.keys():
            if (unit := config.channels[name].unit) not in (None, sent := CHANNELS[name].unit) and sent:
                log.warning("channels.%s.unit is '%s' in the config, but it is sent in %s", name, unit, sent)

    def receive(self, data: bytes, peer: Peer, now_s: float) -> None:
        for message in self._reader.messages(data, peer):
            kind, system, component = message.get_type(), message.get_srcSystem(), message.get_srcComponent()
            fields = vars(message)
            if kind == "HEARTBEAT" and is_autopilot(fields):
                self._meet(system, component)
            autopilot = self.autopilots.get(system)
            if autopilot is None or autopilot.component != component:
                continue
            autopilot.peer = peer
            if kind == "COMMAND_ACK":
                if self._answers_us(message):
                    autopilot.rates.acknowledge(message.result, now_s)
                continue
            if kind == "HEARTBEAT":
                autopilot.version_1 = frames.is_version_1(message)
            self._forward(autopilot, kind, fields, now_s)

    def advise(self, vehicle: str, payload: bytes, now_s: float) -> None:
        """Advice for a vehicle on another link is ignored. Bad advice raises TelefillError."""
        for autopilot in self.autopilots.values():
            if autopilot.vehicle == vehicle:
                autopilot.advice.receive(payload, now_s)

    def speak(self, now_s: float) -> None:
        """Send whatever is due. Without `obey` or `heartbeat`, nothing ever is."""
        autopilots = self.autopilots.values()
        if now_s >= self._next_heartbeat_s:
            self._next_heartbeat_s = now_s + HEARTBEAT_EVERY_S
            for peer, version_1 in (
                {each.peer: each.version_1 for each in autopilots} or {None: False}
            ).items():
                self._write(self._writer.heartbeat(version_1=version_1), peer)
        for each in autopilots if self._options.obey else ():
            if (self._leaving or each.is_heard(now_s)) and (
                command := each.rates.next_command(each.wanted_hz(now_s), now_s)
            ):
                target = each.system, each.component
                self._write(self._writer.set_interval(target, *command, version_1=each.version_1), each.peer)

    def leave(self) -> None:
        """Start restoring rates. Go on with `receive` and `speak` until `has_left`."""
        self._leaving = True
        for autopilot in self.autopilots.values():
            autopilot.rates.leave()

    @property
    def has_left(self) -> bool:
        return all(autopilot.rates.has_left for autopilot in self.autopilots.values())

    def counters(self) -> dict[str, int]:
        autopilots = self.autopilots.values()
        return {
            "frames": self._reader.frames,
            "skipped_bytes": self._reader.skipped_bytes,
            "samples": self.samples,
            "unstamped": sum(each.translator.unstamped for each in autopilots),
            "refused_names": sum(each.translator.refused_names for each in autopilots),
            "commands": sum(each.rates.commands for each in autopilots),
            "denied": sum(each.rates.denied for each in autopilots),
            "unanswered": sum(each.rates.unanswered for each in autopilots),
        }

    def _meet(self, system: int, component: int) -> None:
        options, known = self._options, self.autopilots.get(system)
        # A command to system or component 0 would go to all of them.
        if not system or not component or options.system not in (None, system):
            return
        if known and (component != USUAL_COMPONENT or known.component == USUAL_COMPONENT):
            return
        if not known and options.vehicle and self.autopilots:
            if system not in self._passed_over:
                self._passed_over.add(system)
                log.warning(
                    "ignoring system %d: --vehicle names one autopilot; choose it with --system", system
                )
            return
        vehicle = options.vehicle or f"mav{system}"
        self.autopilots[system] = Autopilot(vehicle, system, component, self._config, options)
        log.info("system %d, component %d is vehicle %s", system, component, vehicle)

    def _answers_us(self, ack: Any) -> bool:
        # MAVLink 1 and older firmware leave the target at 0.
        return (
            ack.command == frames.SET_MESSAGE_INTERVAL
            and ack.target_system in (0, self._options.source_system)
            and ack.target_component in (0, frames.OWN_COMPONENT)
        )

    def _forward(self, autopilot: Autopilot, kind: str, fields: dict[str, Any], now_s: float) -> None:
        translator, topics = autopilot.translator, autopilot.topics
        reboots, was_heard = translator.clock.reboots, autopilot.is_heard(now_s)
        for sensor, sample in translator.translate(kind, fields, now_s):
            if sensor not in topics:
                topics[sensor] = self._config.topics.sensor_topic(
                    autopilot.vehicle, as_level(sensor), raw=self._options.raw
                )
            self._publish(topics[sensor], wire.encode(sample))
            self.samples += 1
        if rebooted := translator.clock.reboots != reboots:
            log.info("%s has rebooted", autopilot.vehicle)
        # After a silence longer than its uptime was, a reboot does not show in the stamps.
        if rebooted or not was_heard:
            autopilot.rates.start_over()
        if kind in READERS and translator.sent_s is not None:
            autopilot.rates.observe(kind, translator.sent_s, now_s)
