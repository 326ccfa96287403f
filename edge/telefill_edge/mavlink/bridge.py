"""The loop of `telefill mavlink`: one thread between the autopilot's port and the broker."""

import logging
import math
import select
import time

from telefill.config import Config
from telefill.errors import TelefillError
from telefill.topics import VEHICLE, vehicle_level
from telefill_edge.daemon import Daemon
from telefill_edge.link import Broker, Subscription
from telefill_edge.mavlink.ports import Port
from telefill_edge.mavlink.relay import Options, Relay

SPEAK_EVERY_S = 0.05
RESTORE_TIMEOUT_S = 6.0
EXPLAIN_SILENCE_AFTER_S = 10.0

log = logging.getLogger(__name__)


class Bridge(Daemon):
    def __init__(self, port: Port, broker: Broker, config: Config, options: Options) -> None:
        advice = Subscription([config.topics.rate.replace(VEHICLE, options.vehicle or "+")], self._advise)
        super().__init__(broker, config, advice if options.obey else None, node_suffix="-mavlink")
        self._port, self._obeys = port, options.obey
        self._relay = Relay(config, options, self.link.publish, port.write)
        self._vehicle_level = vehicle_level(config.topics.rate)
        self._next_speech_s = -math.inf
        self._explain_at_s = time.monotonic() + EXPLAIN_SILENCE_AFTER_S
        self._exchange()  # a port that cannot be opened is an error before anything is published
        log.info("waiting for an autopilot's heartbeat on %s", port.name)

    def step(self, longest_wait_s: float) -> None:
        self.link.poll(
            min(longest_wait_s, SPEAK_EVERY_S if self._obeys else math.inf), self._port.descriptors
        )
        self._exchange()

    def finish(self) -> None:
        relay, deadline_s = self._relay, time.monotonic() + RESTORE_TIMEOUT_S
        relay.leave()
        while not relay.has_left and time.monotonic() < deadline_s:
            select.select(self._port.descriptors, [], [], SPEAK_EVERY_S)
            self._exchange()
        self._port.close()
        for autopilot in relay.autopilots.values():
            if altered := ", ".join(autopilot.rates.altered):
                log.warning(
                    "%s did not confirm its usual rate of %s; a reboot restores it",
                    autopilot.vehicle,
                    altered,
                )
        counters = relay.counters()
        log.info(
            "stopped: %d frames in, %d samples and %d commands out",
            *(counters["frames"], counters["samples"], counters["commands"]),
        )

    def status(self) -> dict[str, object]:
        now_s = time.monotonic()
        return {
            "port": self._port.name,
            "port_problem": self._port.problem,
            "obeying": int(self._obeys),
            "autopilots": {each.vehicle: each.status(now_s) for each in self._relay.autopilots.values()},
            "counters": self._relay.counters()
            | {
                "port_reopenings": max(self._port.openings - 1, 0),
                "dropped_samples": self.link.dropped,
                "reconnects": max(self.link.connections - 1, 0),
            },
        }

    def _exchange(self) -> None:
        for data, peer in self._port.read():
            self._relay.receive(data, peer, time.monotonic())
        if (now_s := time.monotonic()) >= self._next_speech_s:
            self._next_speech_s = now_s + SPEAK_EVERY_S
            self._relay.speak(now_s)
        if now_s >= self._explain_at_s:
            self._explain_at_s = math.inf
            if not self._relay.samples and not self._port.problem:
                log.warning("no samples yet from %s: %s", self._port.name, self._why_silent())

    def _why_silent(self) -> str:
        counters = self._relay.counters()
        if self._relay.autopilots:
            return "the autopilot streams none of the messages; set its stream rates for this link"
        if counters["frames"]:
            return "MAVLink arrives, but no heartbeat of a wanted autopilot; check --system"
        if counters["skipped_bytes"]:
            return "what arrives is not MAVLink; check --baud"
        return (
            "nothing arrives; check the address (udp:0.0.0.0:PORT hears other machines), or try --heartbeat"
        )

    def _advise(self, topic: str, payload: bytes) -> None:
        try:
            self._relay.advise(topic.split("/")[self._vehicle_level], payload, time.monotonic())
        except TelefillError as error:
            self.refuse(topic, error)
