"""What the daemons share in taking messages: the subscription, taking turns, decoding and refusals."""

import logging
import math
import time
from collections.abc import Callable, Collection, Sequence

from telefill import wire
from telefill.config import Config
from telefill.errors import TelefillError
from telefill.payloads.decoder import MAX_TOPIC_LENGTH, Decoder
from telefill.payloads.timing import Decoded
from telefill_edge.backlog import Backlog
from telefill_edge.link import Subscription
from telefill_edge.shard import Shard

EXPLAIN_SILENCE_AFTER_S = 10.0
# Decoding stops here, so that a flood of input cannot starve the output. It gets less time than
# reading, since only what has been read can take turns.
LONGEST_DECODING_S = 0.005
# A fleet whose messages come together gets longer, or its rows would be filled while their samples wait.
DECODING_PER_VEHICLE_S, LONGEST_FLEET_DECODING_S = 0.0001, 0.05

log = logging.getLogger(__name__)


class Reception:
    """`take` counts the messages that it raises on. `refuse` hears of those and of undecodable ones."""

    def __init__(
        self,
        config: Config,
        templates: Sequence[str],
        known: Collection[str],
        take: Callable[[Decoded], None],
        refuse: Callable[[str, TelefillError], None],
        shard: Shard | None = None,
    ) -> None:
        self.undecodable = 0
        self._decoder = Decoder(config, templates, known, time.time() - time.monotonic())
        self._take, self._refuse, self._shard = take, refuse, shard
        self._backlog = Backlog(config.mqtt.max_vehicles)
        self._released_s = -math.inf
        self.expect = self._decoder.expect
        self._explain_at_s = time.monotonic() + EXPLAIN_SILENCE_AFTER_S
        self.subscription = Subscription(self._decoder.filters, self.receive)

    @property
    def next_due_s(self) -> float:
        return -math.inf if self._backlog else self._decoder.timing.next_due_s

    def release(self, now_s: float) -> None:
        """Pass on what has arrived and waited long enough; at infinity, everything."""
        fleet_s = min(self._backlog.regulars * DECODING_PER_VEHICLE_S, LONGEST_FLEET_DECODING_S)
        deadline_s = now_s + max(fleet_s, LONGEST_DECODING_S)
        self._decoder.timing.unix_offset_s = time.time() - time.monotonic()
        while self._backlog:
            topic, payload, arrived_s = self._backlog.take()
            # A clock that was set by an older time would run ahead of its samples that still wait.
            self._decode(topic, payload, max(arrived_s, self._released_s))
            if time.monotonic() > deadline_s:
                break
        self._released_s = time.monotonic()
        if now_s >= self._decoder.timing.next_due_s:
            for decoded in self._decoder.timing.pull(now_s):
                self._pass_on(decoded.vehicle, decoded)
        if self._explain_at_s <= now_s < math.inf:
            self._explain_at_s = math.inf
            log.info(
                "nothing has arrived on %s; `telefill init --broker URL` shows what a broker carries",
                ", ".join(self.subscription.filters),
            )

    def counted_with(self, counters: dict[str, int]) -> dict[str, int]:
        refused = {key: counters[key] + self.undecodable for key in ("messages", "bad_payloads")}
        return counters | refused | {"shed": self._backlog.shed}

    def receive(self, topic: str, payload: bytes, arrived_s: float | None = None) -> None:
        self._explain_at_s = math.inf
        vehicle = self._decoder.vehicle_of(topic)
        if vehicle is None or self._is_mine(vehicle):
            # A payload over the limit is refused by its size alone, so it need take no more room.
            kept = payload[: wire.MAX_PAYLOAD_BYTES + 1]
            self._backlog.put(vehicle or topic[:MAX_TOPIC_LENGTH], topic, kept, arrived_s or time.monotonic())

    def _is_mine(self, vehicle: str) -> bool:
        return self._shard is None or self._shard.has(vehicle)

    def _decode(self, topic: str, payload: bytes, arrived_s: float) -> None:
        try:
            messages = self._decoder.read(topic, payload, arrived_s)
        except TelefillError as error:
            self.undecodable += 1
            self._refuse(topic, error)
            return
        for decoded in messages:
            self._pass_on(topic, decoded)

    def _pass_on(self, topic: str, decoded: Decoded) -> None:
        try:
            if self._is_mine(decoded.vehicle):
                self._take(decoded)
        except TelefillError as error:
            self._refuse(topic, error)
