"""What `run` and `sample` share in taking messages: the subscription, decoding and refusals."""

import logging
import math
import time
from collections.abc import Callable, Collection, Sequence

from telefill.config import Config
from telefill.errors import TelefillError
from telefill.payloads.decoder import Decoder
from telefill.payloads.timing import Decoded
from telefill_edge.link import Subscription

EXPLAIN_SILENCE_AFTER_S = 10.0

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
    ) -> None:
        self.undecodable = 0
        self._decoder = Decoder(config, templates, known, time.time() - time.monotonic())
        self._take, self._refuse = take, refuse
        self._explain_at_s = time.monotonic() + EXPLAIN_SILENCE_AFTER_S
        self.subscription = Subscription(self._decoder.filters, self._receive)

    @property
    def next_due_s(self) -> float:
        return self._decoder.timing.next_due_s

    def release(self, now_s: float) -> None:
        """Pass on what has waited long enough; at infinity, everything."""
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
        return counters | {key: counters[key] + self.undecodable for key in ("messages", "bad_payloads")}

    def _receive(self, topic: str, payload: bytes) -> None:
        now_s, self._explain_at_s = time.monotonic(), math.inf
        self._decoder.timing.unix_offset_s = time.time() - now_s
        try:
            messages = self._decoder.read(topic, payload, now_s)
        except TelefillError as error:
            self.undecodable += 1
            self._refuse(topic, error)
            return
        for decoded in messages:
            self._pass_on(topic, decoded)

    def _pass_on(self, topic: str, decoded: Decoded) -> None:
        try:
            self._take(decoded)
        except TelefillError as error:
            self._refuse(topic, error)
