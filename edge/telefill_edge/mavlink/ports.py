"""Serial, UDP and TCP connections that never wait for data, and come back by themselves.

pymavlink's own are not used: they print, sleep between retries, spin at the end of a stream, and
run a path as a program if it looks like one.
"""

import errno
import logging
import math
import os
import select
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import serial

from telefill.errors import TelefillError

Peer: TypeAlias = tuple[Any, ...] | None  # who sent some bytes, where there can be several senders

LOOPBACK = "127.0.0.1"
RETRY_S = 0.5
CONNECT_TIMEOUT_S = 2.0
TCP_DEAD_AFTER_S = 10.0
UDP_BUFFER_BYTES = 2**20  # holds what arrives while the thread waits to connect to the broker
READ_BYTES = 2**16
MAX_READS = 64  # at a time, so that a flood cannot starve the broker's link
_FORMS = "use a serial device, udp:[HOST:]PORT, udpout:HOST:PORT or tcp:HOST:PORT"

log = logging.getLogger(__name__)


class Port(ABC):
    must_speak_first = False
    dead_after_s = math.inf

    def __init__(self, name: str) -> None:
        self.name = name
        self.problem: str | None = None
        self.openings = 0
        self._channel: Any = None
        self._retry_at_s = self._active_s = -math.inf

    @property
    def descriptors(self) -> list[int]:
        return [self._channel.fileno()] if self._channel else []

    def read(self) -> Iterator[tuple[bytes, Peer]]:
        """Whatever has arrived. This is also what opens the port, and opens it again."""
        now_s = time.monotonic()
        try:
            if self._channel is None:
                if now_s < self._retry_at_s:
                    return
                self._channel, self._active_s = self._open(), now_s
                self.openings += 1
            for _ in range(MAX_READS):
                if not select.select([self._channel], [], [], 0)[0]:
                    break
                with suppress(BlockingIOError):
                    received = self._receive()
                    self._active_s, self.problem = now_s, None
                    yield received
            if now_s - self._active_s > self.dead_after_s:
                raise TimeoutError(f"nothing heard for {self.dead_after_s:g} s")
        except OSError as error:
            self._fail(error)

    def write(self, frame: bytes, peer: Peer) -> None:
        """A frame that cannot leave is lost, as it might be on the way. `read` finds a dead port."""
        if self._channel:
            with suppress(OSError):
                self._send(frame, peer)

    def close(self) -> None:
        if self._channel:
            with suppress(OSError):
                self._channel.close()
        self._channel = None

    @abstractmethod
    def _open(self) -> Any: ...

    @abstractmethod
    def _may_pass(self, error: OSError) -> bool:
        """Whether a failure at the very start is worth waiting out."""

    def _receive(self) -> tuple[bytes, Peer]:
        if data := os.read(self._channel.fileno(), READ_BYTES):
            return data, None
        raise ConnectionError("the other end closed")

    def _send(self, frame: bytes, peer: Peer) -> None:
        os.write(self._channel.fileno(), frame)

    def _fail(self, error: OSError) -> None:
        # pyserial repeats the path and the number in its own text.
        number = error.errno or 0
        problem = os.strerror(number) if number > 0 else error.strerror or str(error)
        if not self.openings and self.problem is None and not self._may_pass(error):
            raise TelefillError(f"cannot open {self.name}: {problem}")
        if problem != self.problem:
            log.warning("%s: %s (trying again)", self.name, problem)
        self.close()
        self.problem, self._retry_at_s = problem, time.monotonic() + RETRY_S


class Serial(Port):
    def __init__(self, path: str, baud: int) -> None:
        super().__init__(path)
        self._baud = baud

    def _open(self) -> Any:
        try:
            return serial.Serial(self.name, self._baud, timeout=0, exclusive=True)
        except (ValueError, OverflowError) as error:
            raise OSError(f"it does not take --baud {self._baud}") from error
        except serial.SerialException as error:
            if error.errno == errno.EWOULDBLOCK:
                raise OSError("another program is using it") from error
            raise

    def _may_pass(self, error: OSError) -> bool:
        return error.errno == errno.ENOENT  # a USB autopilot may still be booting


class _Socket(Port):
    def __init__(self, scheme: str, host: str, number: int) -> None:
        super().__init__(f"{scheme}:[{host}]:{number}" if ":" in host else f"{scheme}:{host}:{number}")
        self._address = host, number

    def _may_pass(self, error: OSError) -> bool:
        return True


class Tcp(_Socket):
    dead_after_s = TCP_DEAD_AFTER_S  # a peer that loses power says no goodbye

    def _open(self) -> socket.socket:
        connection = socket.create_connection(self._address, CONNECT_TIMEOUT_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setblocking(False)
        return connection


class UdpOut(_Socket):
    must_speak_first = True  # or the autopilot cannot know where to send

    def _open(self) -> socket.socket:
        choices = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)
        # Autopilots speak IPv4, and a datagram cannot tell which of a name's addresses is alive.
        family, *_, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
        connection = socket.socket(family, socket.SOCK_DGRAM)
        try:
            self._attach(connection, address)
        except OSError:
            connection.close()
            raise
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, UDP_BUFFER_BYTES)
        connection.setblocking(False)
        return connection

    def _attach(self, connection: socket.socket, address: Any) -> None:
        connection.connect(address)

    def _receive(self) -> tuple[bytes, Peer]:
        received: tuple[bytes, Peer] = self._channel.recvfrom(READ_BYTES)
        return received


class UdpIn(UdpOut):
    must_speak_first = False

    def _attach(self, connection: socket.socket, address: Any) -> None:
        # Without SO_REUSEADDR, which would silently take the packets of a ground station on this port.
        connection.bind(address)

    def _may_pass(self, error: OSError) -> bool:
        return False

    def _send(self, frame: bytes, peer: Peer) -> None:
        if peer:
            self._channel.sendto(frame, peer)


_SOCKETS: dict[str, type[_Socket]] = {"udp": UdpIn, "udpin": UdpIn, "udpout": UdpOut, "tcp": Tcp}


def port_for(text: str, baud: int) -> Port:
    scheme, _, address = text.partition(":")
    if scheme not in _SOCKETS:
        path = Path(text)
        if path.is_char_device() or (text.startswith("/dev/") and not path.exists()):
            return Serial(text, baud)
        raise TelefillError(f"{text[:200]!r} is not a connection to an autopilot; {_FORMS}")
    try:
        parts = urlsplit("//" + (f":{address}" if address.isdecimal() else address.removeprefix("//")))
        host, number = parts.hostname or LOOPBACK, parts.port
        host.encode("idna")
        if not number or parts.path or parts.query or parts.fragment or "@" in address:
            raise ValueError
    except ValueError:
        raise TelefillError(f"{text[:200]!r} needs a host and a port from 1 to 65535; {_FORMS}") from None
    return _SOCKETS[scheme](scheme, host, number)
