"""The edge daemon's loop: messages into the stream, rows and a status out."""

import dataclasses
import logging
import math
import time
from collections import deque
from collections.abc import Iterable
from importlib import metadata

import numpy as np

from telefill import wire
from telefill.errors import TelefillError
from telefill.stream import Row, Stream
from telefill.topics import NODE, VEHICLE, check_name
from telefill_edge.link import Broker, Link, Subscription

STATUS_VERSION = 1
STATUS_EVERY_S = 1.0
LONGEST_WAIT_S = 0.25  # how long a stop request can go unnoticed
FLUSH_TIMEOUT_S = 3.0
# Rows cost far less in batches, so a fleet waits a little for more of them to fall due.
BATCH_WAIT_PER_VEHICLE_S, LONGEST_BATCH_WAIT_S = 0.0005, 0.04
LOG_BAD_PAYLOADS_EVERY_S = 10.0
LAGS_KEPT = 2000

log = logging.getLogger(__name__)


class Runtime:
    def __init__(self, stream: Stream, broker: Broker, node: str) -> None:
        self._stream = stream
        self._node = check_name("node", node)
        topics = stream.config.topics
        self._templates = {"live": topics.live, "dense": topics.dense}
        self._vehicle_level = topics.vehicle_level
        self._status_topic = topics.status.replace(NODE, node)
        self._software = metadata.version("telefill")
        self._checksum = stream.model.bundle.checksum if stream.model else None
        self._started_s = time.monotonic()
        self._lags_s: deque[float] = deque(maxlen=LAGS_KEPT)
        self._last_bad_payload: str | None = None
        self._logged_s = -math.inf
        self._stopping = False
        will = wire.encode({"version": STATUS_VERSION, "node": node, "online": 0})
        subscription = Subscription([topics.sensor_filter], self._receive)
        self._link = Link(broker, stream.config.mqtt, subscription, will=(self._status_topic, will))

    def stop(self) -> None:
        """Ask `run` to flush and return. Safe in a signal handler."""
        self._stopping = True

    def run(self) -> None:
        stream, link = self._stream, self._link
        next_batch_s = next_status_s = -math.inf
        connections, model_error = 0, None
        while not self._stopping:
            wake_s = min(max(stream.next_due_s, next_batch_s), next_status_s)
            link.poll(min(wake_s - time.monotonic(), LONGEST_WAIT_S))
            now_s = time.monotonic()
            if now_s >= max(stream.next_due_s, next_batch_s):
                self._publish(stream.pull(now_s))
                next_batch_s = now_s + self._batch_wait_s()
            if link.connections != connections:
                connections, next_status_s = link.connections, now_s
                log.info("ready: listening to %s on %s", stream.config.topics.sensor_filter, link.broker)
            if now_s >= next_status_s:
                if stream.health.error not in (None, model_error):
                    log.warning("the model failed (%s); interpolating instead", stream.health.error)
                model_error, next_status_s = stream.health.error, now_s + STATUS_EVERY_S
                link.retain(self._status_topic, self._status(online=True))
        self._shut_down()

    def _shut_down(self) -> None:
        link = self._link
        if link.ready:
            link.poll(0)
        self._publish(self._stream.flush())
        # A clean goodbye cancels the will, so it is said only once the status is known to be out.
        if link.ready and link.drain(FLUSH_TIMEOUT_S):
            link.retain(self._status_topic, self._status(online=False))
            if link.drain(FLUSH_TIMEOUT_S):
                link.close()
        counters = self._stream.counters
        log.info(
            "stopped: %d messages in (%d bad), %d live and %d dense rows out (%d not delivered)",
            *(counters.messages, counters.bad_payloads, counters.live_rows, counters.dense_rows),
            link.dropped + link.backlog,
        )

    def _batch_wait_s(self) -> float:
        others = max(len(self._stream.vehicles) - 1, 0)
        return min(
            others * BATCH_WAIT_PER_VEHICLE_S, LONGEST_BATCH_WAIT_S, 0.25 / (self._stream.rate_hz or 1)
        )

    def _receive(self, topic: str, payload: bytes) -> None:
        now_s = time.monotonic()
        try:
            vehicle = topic.split("/")[self._vehicle_level]
            if vehicle not in self._stream.vehicles:
                self._check_vehicle(vehicle)
            self._stream.push(vehicle, payload, now_s)
        except TelefillError as error:
            self._last_bad_payload = f"{topic[:200]!r}: {error}"
            if now_s - self._logged_s >= LOG_BAD_PAYLOADS_EVERY_S:
                self._logged_s = now_s
                log.warning("dropped a message on %s", self._last_bad_payload)

    def _check_vehicle(self, name: str) -> None:
        try:
            check_name("vehicle", name)
        except TelefillError:
            self._stream.counters.messages += 1
            self._stream.counters.bad_payloads += 1
            raise

    def _publish(self, rows: Iterable[Row]) -> None:
        for vehicle, stream, fields, due_s in rows:
            self._link.publish(self._templates[stream].replace(VEHICLE, vehicle), wire.encode(fields))
            self._lags_s.append(time.monotonic() - due_s)

    def _status(self, *, online: bool) -> bytes:
        stream, model = self._stream, self._stream.model
        lags_ms = np.sort(self._lags_s or [0.0]) * 1e3
        return wire.encode(
            {
                "version": STATUS_VERSION,
                "node": self._node,
                "online": int(online),
                "telefill": self._software,
                "uptime_s": round(time.monotonic() - self._started_s, 1),
                "model": self._checksum,
                "architecture": model.manifest.architecture if model else None,
                "provider": model.provider if model else None,
                "filling_with": "model" if model and not stream.health.error else "interpolation",
                "model_error": stream.health.error,
                "rate_hz": stream.rate_hz,
                "delay_s": stream.config.stream_delay_s,
                "channels": len(stream.channels.schema),
                "vehicles": len(stream.vehicles),
                "lag_p50_ms": round(float(lags_ms[len(lags_ms) // 2]), 3),
                "lag_p99_ms": round(float(lags_ms[int(len(lags_ms) * 0.99)]), 3),
                "last_bad_payload": self._last_bad_payload,
                "ignored_keys": sorted(stream.channels.ignored_keys),
                "counters": dataclasses.asdict(stream.counters)
                | {
                    "model_failed_rows": stream.health.failed_rows,
                    "dropped_rows": self._link.dropped,
                    "reconnects": max(self._link.connections - 1, 0),
                },
            }
        )
