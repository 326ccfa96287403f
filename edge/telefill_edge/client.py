"""paho's client, made to read and write many packets in one system call.

By itself it makes three or four calls for each message read and one for each written, which in a
fleet cost more than filling the rows. All that depends on its private methods is in this file.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import lru_cache

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

MAX_PACKET_BYTES = 2**20
# More than a TLS record, so that nothing decrypted is left where `select` cannot see it.
BYTES_PER_READ = 2**15


class Client(mqtt.Client):
    """`parse` reads what `fetch` has taken from the socket, and hands each message to `receive`."""

    def __init__(
        self, client_id: str, protocol: MQTTProtocolVersion, receive: Callable[[str, bytes, bool], None]
    ) -> None:
        """`receive` takes a topic, a payload, and whether they were retained."""
        super().__init__(
            CallbackAPIVersion.VERSION2, client_id, protocol=protocol, reconnect_on_failure=False
        )
        self._no_properties = b"\0" if protocol == mqtt.MQTTv5 else b""
        self._receive = receive
        self.on_message = lambda _client, _data, each: receive(each.topic, bytes(each.payload), each.retain)
        self.forget_input()

    def forget_input(self) -> None:
        self.unparsed_bytes = 0  # the connection's end counts as one
        self.arrived_s = time.monotonic()  # when the bytes that are being parsed came
        self._fetched: deque[tuple[bytes, float]] = deque()
        self._parsing, self._place = b"", 0

    def fetch(self, arrived_s: float | None = None) -> bool:
        """Take what the socket holds, as having come then or else now. False if that was nothing."""
        try:
            data = super()._sock_recv(BYTES_PER_READ)
        except BlockingIOError:
            return False
        except OSError:
            data = b""  # paho takes either for a lost connection
        self._fetched.append((data, arrived_s or time.monotonic()))
        self.unparsed_bytes += len(data) or 1
        return bool(data)

    def parse(self) -> None:
        """One packet, or as much of it as has come. The usual one costs a sixth of what paho makes it."""
        self._take_up_fetched()
        if not self._in_packet["command"] and (
            found := _plain_message(self._parsing, self._place, self._no_properties)
        ):
            topic, payload, end = found
            self.unparsed_bytes -= end - self._place
            self._place = end
            self._receive(topic, payload, False)
        else:
            self.loop_read()

    def publish_together(self, messages: Iterable[tuple[str, bytes]]) -> mqtt.MQTTMessageInfo:
        """At QoS 0, where a message is its topic and payload behind their length (MQTT, section 3.3)."""
        parts: list[bytes] = []
        for topic, payload in messages:
            parts += _header(topic, self._no_properties, len(payload)), payload
        sent = mqtt.MQTTMessageInfo(0)
        sent.rc = self._packet_queue(mqtt.PUBLISH, b"".join(parts), 0, 0, sent)
        return sent

    def _take_up_fetched(self) -> None:
        if self._place == len(self._parsing) and self._fetched:
            # MQTT 3.1.1 cannot refuse a packet by its size, and paho would keep all 256 MB of one.
            # What is left of it is still over every limit on payloads.
            del self._in_packet["packet"][MAX_PACKET_BYTES:]
            (self._parsing, self.arrived_s), self._place = self._fetched.popleft(), 0

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self.unparsed_bytes:
            raise BlockingIOError
        self._take_up_fetched()
        data = self._parsing[self._place : self._place + bufsize]
        self._place += len(data)
        self.unparsed_bytes -= len(data) or 1
        return data


def _plain_message(data: bytes, start: int, no_properties: bytes) -> tuple[str, bytes, int] | None:
    """The topic, payload and end of a whole message at QoS 0, of under 16 kB, with no flag or property."""
    if len(data) < start + 5 or data[start] != mqtt.PUBLISH:
        return None
    length, body = data[start + 1], start + 2
    if length > 0x7F:
        if data[body] > 0x7F:
            return None
        length, body = length & 0x7F | data[body] << 7, body + 1
    topic_end, end = body + 2 + (data[body] << 8 | data[body + 1]), body + length
    payload = topic_end + len(no_properties)
    if not body + 2 < topic_end <= payload <= end <= len(data) or data[topic_end:payload] != no_properties:
        return None
    return data[body + 2 : topic_end].decode(), data[payload:end], end


def _header(topic: str, properties: bytes, payload_bytes: int) -> bytes:
    name = topic.encode()
    return b"".join(
        (
            _start(2 + len(name) + len(properties) + payload_bytes),
            len(name).to_bytes(2, "big"),
            name,
            properties,
        )
    )


@lru_cache(maxsize=1024)
def _start(length: int) -> bytes:
    """The packet's type, then its length: seven bits a byte, with the eighth set while more follow."""
    start: list[int] = [mqtt.PUBLISH]
    while length > 0x7F:
        start.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*start, length])
