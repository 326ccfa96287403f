"""Finding MAVLink 1 and 2 frames in bytes, and making the only two that the bridge sends."""

from collections.abc import Iterable, Iterator
from typing import Any

from pymavlink.dialects.v20 import all as dialect

from telefill.mavlink.framing import V1_MARKER, V2_HEADER_BYTES, frame_at, next_marker
from telefill_edge.mavlink.ports import Peer

MAX_PEERS = 256
SET_MESSAGE_INTERVAL: int = dialect.MAV_CMD_SET_MESSAGE_INTERVAL
OWN_COMPONENT: int = dialect.MAV_COMP_ID_USER1
_IDS: dict[str, int] = {message.msgname: number for number, message in dialect.mavlink_map.items()}


class Reader:
    """pymavlink checks each frame, and decodes the wanted ones.

    Its own search for frames is not used: it decodes those that nobody wants, and after a damaged
    one it discards the good ones that the false length covers.
    """

    def __init__(self, wanted: Iterable[str]) -> None:
        self.frames = 0
        self.skipped_bytes = 0
        self._wanted = {_IDS[kind] for kind in wanted}
        self._decode = dialect.MAVLink(None).decode
        # A serial-to-UDP adapter cuts frames anywhere, so each sender has its own unfinished one.
        self._unfinished: dict[Peer, bytes] = {}

    def messages(self, data: bytes, peer: Peer) -> Iterator[Any]:
        data = self._unfinished.pop(peer, b"") + data
        start, size = 0, len(data)
        while size - start >= V2_HEADER_BYTES:
            if frame := frame_at(data, start):
                end, number, _ = frame
                if end > size:
                    break
                self.frames += 1
                if number in self._wanted:
                    yield self._decode(bytearray(data[start:end]))
            else:
                end = next_marker(data, start)
                self.skipped_bytes += end - start
            start = end
        if start < size:
            if len(self._unfinished) >= MAX_PEERS:
                del self._unfinished[next(iter(self._unfinished))]
            self._unfinished[peer] = data[start:]


def is_version_1(message: Any) -> bool:
    return bool(message.get_msgbuf()[0] == V1_MARKER)


class Writer:
    def __init__(self, system: int) -> None:
        self._sender = dialect.MAVLink(None, system, OWN_COMPONENT)

    def heartbeat(self, *, version_1: bool) -> bytes:
        """Not a ground station's, which would hold off the failsafe for losing the real one."""
        kind, autopilot = dialect.MAV_TYPE_GENERIC, dialect.MAV_AUTOPILOT_INVALID
        return self._pack(
            self._sender.heartbeat_encode(kind, autopilot, 0, 0, dialect.MAV_STATE_ACTIVE), version_1
        )

    def set_interval(
        self, target: tuple[int, int], kind: str, interval_s: float, *, version_1: bool
    ) -> bytes:
        # Some PX4 versions read a further parameter as the link's data rate, so the rest are zero.
        parameters = _IDS[kind], round(interval_s * 1e6), 0, 0, 0, 0, 0
        return self._pack(
            self._sender.command_long_encode(*target, SET_MESSAGE_INTERVAL, 0, *parameters), version_1
        )

    def _pack(self, message: Any, version_1: bool) -> bytes:
        frame = bytes(message.pack(self._sender, force_mavlink1=version_1))
        self._sender.seq = (self._sender.seq + 1) % 256
        return frame
