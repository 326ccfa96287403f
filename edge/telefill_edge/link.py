"""The connection to an MQTT broker: polled by its owner, reconnecting by itself, with a bounded outbox."""

import logging
import math
import secrets
import select
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from telefill.config import Mqtt
from telefill.errors import TelefillError
from telefill_edge.broker import Broker
from telefill_edge.client import MAX_PACKET_BYTES, Client

__all__ = ["Broker", "Link", "Subscription"]

KEEPALIVE_S = 10
CONNECT_TIMEOUT_S = 5.0
SHORTEST_RETRY_S, LONGEST_RETRY_S = 0.1, 1.0
MAX_OUTBOX_BYTES = 8 * 2**20
MAX_UNACKNOWLEDGED = 500
MESSAGES_PER_WRITE = 64
# Few enough to be decoded in a moment, so that no row is filled while its sample lies here.
MOST_GATHERED_BYTES = 8192
LAGS_KEPT = 2000
# Reading stops here, so that a flood of input cannot starve the output.
LONGEST_READ_S = 0.02
_CONNECTING_POLL_S = 0.005
_BYTES_PER_QUEUED_MESSAGE = 200

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Subscription:
    filters: Sequence[str]
    receive: Callable[[str, bytes], None]  # must not raise
    with_retained: bool = False  # a retained message is history, not a fresh sample


class Link:
    """Nothing happens between calls: the owner calls `poll` in its own loop."""

    def __init__(
        self,
        broker: Broker,
        settings: Mqtt,
        subscription: Subscription | None = None,
        will: tuple[str, bytes] | None = None,
        *,
        reports_problems: bool = False,
    ) -> None:
        self.broker = broker
        self.ready = False  # connected, and subscribed if there is a subscription
        self.connections = 0
        self.dropped = 0
        self.lags_s: deque[float] = deque(maxlen=LAGS_KEPT)  # from due until the socket had it whole
        self.problem: str | None = None
        self._settings = settings
        self._subscription = subscription
        self._reports_problems = reports_problems
        self._outbox: deque[tuple[str, bytes, float]] = deque()
        self._leaving_due_s: list[float] = []  # of the messages that paho holds
        self._outbox_bytes = 0
        self._urgent: dict[str, tuple[bytes, bool]] = {}
        self._last_sent: mqtt.MQTTMessageInfo | None = None
        self._was_open = False
        self._dialling: threading.Thread | None = None  # while it runs, the client is its alone
        self._refusal: str | None = None
        self._retry_at_s, self._retry_s = -math.inf, SHORTEST_RETRY_S

        protocol = mqtt.MQTTv5 if settings.version == "5" else mqtt.MQTTv311
        # Two clients with one id would keep evicting each other.
        client = Client(f"telefill-{secrets.token_hex(7)}", protocol, self._on_message)
        client.connect_timeout = CONNECT_TIMEOUT_S
        client.max_queued_messages = client.max_inflight_messages = MAX_UNACKNOWLEDGED
        client.on_socket_open = self._on_socket_open
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        if broker.tls:
            client.tls_set_context(broker.tls)
        if will:
            client.will_set(*will, qos=1, retain=True)
        self._client = client

    @property
    def backlog(self) -> int:
        return len(self._outbox)

    @property
    def arrived_s(self) -> float:
        """When the message that is being received came."""
        return self._client.arrived_s

    def publish(self, topic: str, payload: bytes) -> None:
        """Send now if the broker is keeping up, else queue, dropping the oldest beyond the limit."""
        self.publish_all([(topic, payload, time.monotonic())])

    def publish_all(self, messages: Iterable[tuple[str, bytes, float]]) -> None:
        """As `publish`, in few writes. Each is a topic, a payload, and the time at which it fell due."""
        for message in messages:
            self._outbox.append(message)
            self._outbox_bytes += len(message[1]) + _BYTES_PER_QUEUED_MESSAGE
        self._send_queued()
        while self._outbox_bytes > MAX_OUTBOX_BYTES:
            self._take_oldest()
            self.dropped += 1

    def publish_first(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        """Send ahead of the outbox. It goes stale, so a newer one replaces it and an outage drops it."""
        if self.ready:
            self._urgent[topic] = payload, retain
            self._send_queued()

    @property
    def descriptors(self) -> list[int]:
        """What another link's `poll` should wake on, so that one thread can serve both."""
        connection = None if self._dialling else self._client.socket()
        return [connection.fileno()] if connection else []

    def gather(self, until_s: float, every_s: float) -> None:
        """Wait, only taking in the input now and then: the next `poll` reads it for less than one by one.

        It counts as having come at the start of its pause, so that no lag is hidden.
        """
        client = self._client
        # At QoS 1 the broker sends little more until it has its answers.
        if self._settings.qos or not (self.ready and self.descriptors) or self._outbox or client.want_write():
            return
        while client.unparsed_bytes < MOST_GATHERED_BYTES and (now_s := time.monotonic()) < until_s:
            time.sleep(min(every_s, until_s - now_s))
            while client.unparsed_bytes < MOST_GATHERED_BYTES and client.fetch(now_s):
                pass

    def poll(self, timeout_s: float, wake_on: Sequence[int] = ()) -> None:
        """Do the network's work, waiting up to `timeout_s` for some, or for input on `wake_on`."""
        client = self._client
        connection = None if self._dialling else client.socket()
        if connection is None:
            self._reconnect(timeout_s, wake_on)
            return
        writers = [connection] if client.want_write() else []
        readers = [connection.fileno(), *wake_on]
        wait_s = 0 if client.unparsed_bytes else max(timeout_s, 0)
        readable, writable, _ = select.select(readers, writers, [], wait_s)
        if readers[0] in readable:
            client.fetch()
        if client.unparsed_bytes:
            self._read()
        if writable:
            client.loop_write()
        client.loop_misc()
        if self._refusal and not self.connections:
            raise TelefillError(f"{self.broker} refused {self._refusal}")
        self._send_queued()

    def wait_until_ready(self, timeout_s: float | None = None) -> None:
        if not self.poll_until(lambda: self.ready, CONNECT_TIMEOUT_S if timeout_s is None else timeout_s):
            problem = self.problem or "no answer"
            advice = "" if ";" in problem else "; is the broker running?"
            raise TelefillError(f"cannot reach {self.broker} ({problem}){advice}")

    def drain(self, timeout_s: float) -> bool:
        """Wait until everything published has left. False if time ran out."""
        return self.poll_until(self._drained, timeout_s)

    def report_undelivered(self) -> None:
        if undelivered := self.dropped + self.backlog:
            log.warning("%d messages were not delivered to %s", undelivered, self.broker)

    def close(self) -> None:
        if not self._dialling:
            self._client.disconnect()

    def _drained(self) -> bool:
        sent = self._last_sent
        acknowledged = sent is None or sent.rc != MQTTErrorCode.MQTT_ERR_SUCCESS or sent.is_published()
        return not (self._outbox or self._urgent or self._client.want_write()) and acknowledged

    def poll_until(self, done: Callable[[], bool], timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while not done() and (left_s := deadline_s - time.monotonic()) > 0:
            self.poll(min(left_s, 0.05))
        return done()

    def _read(self) -> None:
        client, deadline_s = self._client, time.monotonic() + LONGEST_READ_S
        while client.socket() and time.monotonic() < deadline_s and (client.unparsed_bytes or client.fetch()):
            try:
                client.parse()
            except Exception:  # paho raises all kinds on a packet that is not MQTT
                log.debug("unreadable packet", exc_info=True)
                client.disconnect()
                return

    def _send_queued(self) -> None:
        # paho's own queue for QoS 0 has no bound, so it gets more only when it is empty.
        client = self._client
        while self.ready and client.socket() and not client.want_write():
            if self._leaving_due_s:
                now_s = time.monotonic()
                self.lags_s.extend([now_s - due_s for due_s in self._leaving_due_s])
                self._leaving_due_s = []
            if self._urgent:
                payload, retain = self._urgent.pop(topic := next(iter(self._urgent)))
                self._last_sent = client.publish(topic, payload, qos=int(retain), retain=retain)
            elif not self._outbox:
                return
            elif self._settings.qos:
                sent = client.publish(*self._outbox[0][:2], qos=self._settings.qos)
                if sent.rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
                    return
                self._last_sent = sent
                self._leaving_due_s = [self._take_oldest()[2]]
            else:
                leaving = [self._take_oldest() for _ in range(min(len(self._outbox), MESSAGES_PER_WRITE))]
                self._leaving_due_s = [message[2] for message in leaving]
                self._last_sent = client.publish_together([message[:2] for message in leaving])

    def _take_oldest(self) -> tuple[str, bytes, float]:
        message = self._outbox.popleft()
        self._outbox_bytes -= len(message[1]) + _BYTES_PER_QUEUED_MESSAGE
        return message

    def _reconnect(self, timeout_s: float, wake_on: Sequence[int]) -> None:
        if self._dialling:
            self._dialling.join(max(min(timeout_s, _CONNECTING_POLL_S), 0))
            if not self._dialling.is_alive():
                self._dialling = None
            return
        if self._was_open:
            self._was_open = self.ready = False
            self._urgent.clear()
            self._client.forget_input()
            if not self._settings.qos:  # else paho sends them again
                self.dropped += len(self._leaving_due_s)
            self._leaving_due_s = []
            doubt = "this client's certificate (--cert-file)" if self.broker.tls else "a link without TLS"
            closed = f"it closed at once; does it accept MQTT {self._settings.version}, and {doubt}?"
            self._report(
                f"it refused {self._refusal}"
                if self._refusal
                else "the connection was lost"
                if self.connections
                else closed
            )
        wait_s = self._retry_at_s - time.monotonic()
        if wait_s > 0:
            select.select(wake_on, [], [], max(min(wait_s, timeout_s), 0))
            return
        # A name lookup or a TLS handshake can take seconds, in which rows and other links must go on.
        self._dialling = threading.Thread(target=self._dial, daemon=True)
        self._dialling.start()

    def _dial(self) -> None:
        properties = None
        if self._settings.version == "5":
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.MaximumPacketSize = MAX_PACKET_BYTES
        try:
            self._client.connect(self.broker.host, self.broker.port, KEEPALIVE_S, properties=properties)
            self._was_open = True
        except ssl.SSLCertVerificationError as error:
            self._report(
                f"its certificate is not trusted ({error.verify_message}); "
                "check --ca-file, the host's name and this machine's date"
            )
        except OSError as error:
            in_handshake = self.broker.tls and isinstance(error, ssl.SSLError | ConnectionResetError)
            self._report(
                (error.strerror or str(error)) + ("; does that port speak TLS?" if in_handshake else "")
            )
        self._retry_at_s = time.monotonic() + self._retry_s
        self._retry_s = min(2 * self._retry_s, LONGEST_RETRY_S)

    def _report(self, problem: str) -> None:
        if problem != self.problem and self._reports_problems:
            log.warning("%s: %s (trying again)", self.broker, problem)
        self.problem = problem

    def _become_ready(self) -> None:
        self.ready, self.problem, self._refusal = True, None, None
        self.connections += 1
        self._retry_s = SHORTEST_RETRY_S

    def _on_socket_open(self, _client: mqtt.Client, _userdata: Any, connection: Any) -> None:
        # Rows leave in bursts, which Nagle's algorithm would hold back for 20 ms and more.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _on_connect(
        self, client: mqtt.Client, _userdata: Any, _flags: Any, reason: ReasonCode, _properties: Any
    ) -> None:
        if reason.is_failure:
            if reason.getName() not in ("Server unavailable", "Server busy"):
                self._refusal = f"the connection ({reason}); check the user name, password and MQTT version"
        elif self._subscription:
            # A broker forgets subscriptions when it restarts.
            client.subscribe([(each, int(self._settings.qos)) for each in self._subscription.filters])
        else:
            self._become_ready()

    def _on_subscribe(
        self, client: mqtt.Client, _userdata: Any, _id: int, reasons: list[ReasonCode], _properties: Any
    ) -> None:
        if any(reason.is_failure for reason in reasons):
            self._refusal = "the subscription; check its access rules"
            client.disconnect()
        else:
            self._become_ready()

    def _on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        if self._subscription and (self._subscription.with_retained or not retained):
            self._subscription.receive(topic, payload)
