"""The loop of `telefill run`: messages into the stream, rows out."""

import dataclasses
import logging
import math
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from telefill import wire
from telefill.payloads import lines
from telefill.payloads.timing import Decoded
from telefill.stream import Row, Stream
from telefill.topics import NODE, VEHICLE
from telefill.turns import ROWS_PER_BATCH
from telefill_edge.daemon import FLUSH_TIMEOUT_S, Daemon, node_name
from telefill_edge.link import Broker, Subscription
from telefill_edge.reception import Reception
from telefill_edge.shard import Shard

if TYPE_CHECKING:  # its cryptography costs memory that a node with no --trust never uses
    from telefill_edge.updates.inbox import Inbox

# Rows cost far less in batches, so a fleet waits a little for more of them to fall due.
BATCH_WAIT_PER_VEHICLE_S, LONGEST_BATCH_WAIT_S = 0.0005, 0.05
# Waking for each message of a large fleet would cost more than decoding it.
FEWEST_VEHICLES_TO_GATHER, GATHER_EVERY_S, GATHER_EVERY_PERIODS = 32, 0.01, 0.05
ROWS_PER_FLUSH = 512
CHECK_INSTALLER_EVERY_S = 0.01
FEWEST_DISCARDS = 15

log = logging.getLogger(__name__)


class Runtime(Daemon):
    def __init__(
        self, stream: Stream, broker: Broker, shard: Shard | None = None, inbox: "Inbox | None" = None
    ) -> None:
        topics = stream.config.topics
        known = [] if stream.channels.grows else stream.channels.schema.names
        self._reception = Reception(stream.config, [topics.sensors], known, self._take, self.refuse, shard)
        self._reception.expect(stream.channels.schema.names)
        self._inbox, self._inbox_topic = inbox, topics.inbox.replace(NODE, node_name(stream.config))
        # A node that trusts no key does not even listen.
        filters = [*self._reception.subscription.filters, *[self._inbox_topic] * bool(inbox)]
        super().__init__(broker, stream.config, Subscription(filters, self._receive))
        self._as_lines = stream.config.output_format == "line"
        self._stream = stream
        self._templates = {"live": topics.live, "dense": topics.dense}
        self._model_name = stream.models.name
        self._next_batch_s = -math.inf
        self._explained_discards = False
        self._model_error = stream.health.error

    def step(self, longest_wait_s: float) -> None:
        stream, reception = self._stream, self._reception
        if self._inbox and self._inbox.installer.busy:
            longest_wait_s = min(longest_wait_s, CHECK_INSTALLER_EVERY_S)
        batch_s = max(stream.next_due_s, self._next_batch_s)
        wake_s = min(batch_s, reception.next_due_s, (now_s := time.monotonic()) + longest_wait_s)
        if wake_s > now_s:
            if now_s < stream.prepare_from_s:
                wake_s = min(wake_s, stream.prepare_from_s)
            elif stream.prepare(batch_s + self._batch_wait_s() / 2):  # a batch may start late
                wake_s = now_s
            elif len(stream.vehicles) >= FEWEST_VEHICLES_TO_GATHER:
                every_s = min(GATHER_EVERY_S, GATHER_EVERY_PERIODS / (stream.rate_hz or 1))
                self.link.gather(min(self._next_batch_s, wake_s), every_s)
        self.link.poll(wake_s - time.monotonic())
        # Rows go by the time of this read, as samples that came since would be missing from any due later.
        reception.release(now_s := time.monotonic())
        if now_s >= max(stream.next_due_s, self._next_batch_s):
            for rows in stream.pull_batches(now_s, briefly=True):
                self._publish(rows)
            self._advise()
            self._next_batch_s = now_s + self._batch_wait_s() * (stream.next_due_s > now_s)
        if self._inbox:
            self._attend(self._inbox, now_s)

    def finish(self) -> None:
        if self.link.ready:
            self.link.poll(0)
        self._reception.release(math.inf)
        rows, deadline_s = self._stream.flush(), time.monotonic() + FLUSH_TIMEOUT_S
        # A fleet's last rows are more than the outbox holds.
        for start in range(0, len(rows), ROWS_PER_FLUSH):
            self._publish(rows[start : start + ROWS_PER_FLUSH])
            self.link.poll_until(
                lambda: not (self.link.backlog and self.link.ready), deadline_s - time.monotonic()
            )
        counters = self._counters()
        log.info(
            "stopped: %d messages in (%d bad), %d live and %d dense rows out",
            *(counters[key] for key in ("messages", "bad_payloads", "live_rows", "dense_rows")),
        )

    def status(self) -> dict[str, object]:
        stream, model = self._stream, self._stream.model or self._stream.models.default
        if stream.health.error not in (None, self._model_error):
            log.warning("the model failed (%s); interpolating instead", stream.health.error)
        self._model_error = stream.health.error
        self._explain_discards()
        drift = stream.watch.report()
        lags_ms = np.sort(self.link.lags_s or [0.0]) * 1e3
        return {
            "model": self._model_name,
            **(self._inbox.status() if self._inbox else {"trusted_keys": []}),
            "architecture": model.manifest.architecture if model else None,
            "provider": model.provider if model else None,
            "filling_with": "model" if model and not stream.health.error else "interpolation",
            "model_error": stream.health.error,
            "drift": drift,
            "benched": [
                name
                for name, streams in drift.items()
                if any(each["model_in_use"] < 1 for each in streams.values())
            ],
            "rate_hz": stream.rate_hz,
            "delay_s": stream.config.stream_delay_s(),
            "channels": len(stream.channels.schema),
            "vehicles": len(stream.vehicles),
            "lag_p50_ms": round(float(lags_ms[len(lags_ms) // 2]), 3),
            "lag_p99_ms": round(float(lags_ms[int(len(lags_ms) * 0.99)]), 3),
            "ignored_keys": sorted(stream.channels.ignored_keys),
            "counters": self._counters()
            | {
                "model_failed_rows": stream.health.failed_rows,
                "model_swaps": self._inbox.swaps if self._inbox else 0,
                "refused_pushes": self._inbox.refusals if self._inbox else 0,
                "dropped_rows": self.link.dropped,
                "reconnects": max(self.link.connections - 1, 0),
            },
        }

    def _explain_discards(self) -> None:
        counters = self._stream.counters
        discarded = counters.repeated + counters.stray_stamps
        if not self._explained_discards and discarded > max(FEWEST_DISCARDS, counters.messages / 4):
            self._explained_discards = True
            log.warning(
                "%d of %d messages repeat a time or fit no clock, and are dropped; stamp each row finely, "
                'or set `time` (a path, or "arrival") under [[inputs]]',
                *(discarded, counters.messages),
            )

    def _counters(self) -> dict[str, int]:
        return self._reception.counted_with(dataclasses.asdict(self._stream.counters))

    def _batch_wait_s(self) -> float:
        vehicles, rate_hz = len(self._stream.vehicles), self._stream.rate_hz or 1
        if vehicles <= 1:
            return 0.0
        full_batch_s = ROWS_PER_BATCH / (len(self._templates) * vehicles * rate_hz)
        return min(
            (vehicles - 1) * BATCH_WAIT_PER_VEHICLE_S, LONGEST_BATCH_WAIT_S, 0.25 / rate_hz, full_batch_s
        )

    def _receive(self, topic: str, payload: bytes) -> None:
        if self._inbox and topic == self._inbox_topic:
            self._inbox.receive(payload, time.monotonic())
        else:
            self._reception.receive(topic, payload, self.link.arrived_s)

    def _attend(self, inbox: "Inbox", now_s: float) -> None:
        if inbox.step(now_s):
            self._model_name = self._stream.models.name
            self._reception.expect(self._stream.models.channels)
            self.announce()
            log.info(
                "now filling with %s", f"model {self._model_name}" if self._model_name else "interpolation"
            )
        while inbox.receipts:
            self.link.publish_first(
                self._stream.config.topics.receipt.replace(NODE, self.node),
                wire.encode(inbox.receipts.popleft()),
            )

    def _take(self, decoded: Decoded) -> None:
        self._stream.push(decoded.vehicle, decoded.message, decoded.arrived_s)

    def _advise(self) -> None:
        stream = self._stream
        for vehicle, advice in stream.take_advice().items():
            self.link.publish_first(stream.config.topics.rate.replace(VEHICLE, vehicle), wire.encode(advice))
        rows_per_s = len(self._templates) * len(stream.vehicles) * (stream.rate_hz or 0)
        stream.backlog_s = self.link.backlog / rows_per_s if rows_per_s else 0.0

    def _publish(self, rows: Iterable[Row]) -> None:
        self.link.publish_all(
            (
                self._templates[stream].replace(VEHICLE, vehicle),
                lines.encode(vehicle, fields) if self._as_lines else wire.encode(fields),
                due_s,
            )
            for vehicle, stream, fields, due_s in rows
        )
