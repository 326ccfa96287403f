"""Bringing one node to a model, over a link that loses messages. It is handed the time."""

import math
import secrets
from collections.abc import Callable

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from telefill import wire
from telefill.pushing import messages
from telefill.pushing.messages import Ask, Chunk, Order, Receipt
from telefill.text import printable

# Fewer are sent at once where they take longer than this, so that a slow link still carries the rest.
CHUNKS_IN_FLIGHT, LONGEST_TRIP_S = 8, 2.0
SHORTEST_PATIENCE_S, LONGEST_PATIENCE_S = 0.5, 8.0


class Cargo:
    def __init__(self, checksum: str, content: bytes) -> None:
        self.checksum, self.chunks = checksum, messages.split(content)
        self.hashes = b"".join(map(messages.hash_of, self.chunks))


class Delivery:
    """With no cargo, it is a rollback."""

    def __init__(
        self,
        node: str,
        cargo: Cargo | None,
        key: Ed25519PrivateKey,
        send: Callable[[bytes], None],
        now_s: float,
        only_from: str | None = None,
    ) -> None:
        self.outcome: str | None = None
        self.succeeded = False
        self.chunks_left = len(cargo.chunks) if cargo else 0
        self.progressed_s = now_s
        self._node, self._cargo, self._key, self._send = node, cargo, key, send
        self._target = cargo.checksum if cargo else None
        self._only_from = only_from
        self._was: str | None = None
        self._in_flight: dict[int, float] = {}  # when each chunk was sent
        self._window = 1
        self._trip_s = 0.0
        self._patience_s, self._ask_at_s = SHORTEST_PATIENCE_S, -math.inf
        self._order_id, self._ordered_s = secrets.token_hex(8), -math.inf

    def step(self, now_s: float) -> None:
        """If the node has been silent, ask how things stand."""
        if self.outcome is None and now_s >= self._ask_at_s:
            self._send(wire.encode(Ask(order=self._order_id, asked_s=now_s)))
            self._ask_at_s = now_s + self._patience_s
            self._patience_s = min(2 * self._patience_s, LONGEST_PATIENCE_S)

    def receive(self, receipt: Receipt, now_s: float) -> None:
        if receipt.order != self._order_id or self.outcome is not None:
            return
        self._was = self._was or receipt.model
        if receipt.state == "refused":
            self.outcome = f"refused: {printable(receipt.reason, 500)}"
        elif receipt.state == "done":
            was = "as it already did" if self._was == receipt.model else f"in place of {_model(self._was)}"
            note = receipt.reason and f"; {printable(receipt.reason, 500)}"
            self.outcome, self.succeeded = f"runs {_model(receipt.model)}, {was}{note}", True
        elif receipt.state != "challenge":
            self._send_missing(receipt, now_s)
        elif receipt.asked_s is None or receipt.asked_s > self._ordered_s:
            self._order(receipt, now_s)
        self._patience_s = min(max(2 * self._trip_s, SHORTEST_PATIENCE_S), LONGEST_PATIENCE_S)
        self._ask_at_s = now_s + self._patience_s

    def _order(self, receipt: Receipt, now_s: float) -> None:
        if self._only_from not in (None, self._was):
            self.outcome, self.succeeded = f"runs {_model(receipt.model)}, and is left so", True
            return
        # Named once, so that a rollback which is repeated after a restart goes no further.
        self._target = self._target or receipt.previous
        if self._target is None:
            self.outcome = f"has no earlier model; it runs {_model(receipt.model)}"
            return
        order = Order(
            node=self._node,
            challenge=receipt.challenge,
            action="install" if self._cargo else "rollback",
            model=self._target,
            hashes=self._cargo.hashes if self._cargo else b"",
        )
        signed = messages.sign(order, self._key)
        self._order_id, self._ordered_s = signed.id, now_s
        self._in_flight.clear()
        self._send(wire.encode(signed))

    def _send_missing(self, receipt: Receipt, now_s: float) -> None:
        chunks = self._cargo.chunks if self._cargo else []
        missing = [place for place in receipt.missing if 0 <= place < len(chunks)]
        if receipt.left < self.chunks_left:
            self.progressed_s = now_s
        self.chunks_left = receipt.left
        # Messages keep their order, so a chunk is lost if something sent after it has been answered.
        arrived_s = [self._in_flight.pop(place) for place in self._in_flight.keys() - missing]
        if arrived_s:
            self._trip_s = now_s - max(arrived_s)
            wider = 1 if self._trip_s < LONGEST_TRIP_S else -1
            self._window = min(max(self._window + wider, 1), CHUNKS_IN_FLIGHT)
        answered_s = max([*arrived_s, receipt.asked_s or -math.inf])
        self._in_flight = {place: sent_s for place, sent_s in self._in_flight.items() if sent_s >= answered_s}
        for place in missing:
            if place not in self._in_flight and len(self._in_flight) < self._window:
                self._in_flight[place] = now_s
                self._send(wire.encode(Chunk(data=chunks[place])))


def _model(checksum: str) -> str:
    return "no trained model" if checksum == messages.NO_MODEL else printable(checksum)
