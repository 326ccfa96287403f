"""Messages that wait to be decoded. Senders take turns, so that a flood delays only itself."""

from collections import deque
from typing import TypeAlias

from telefill.roster import Roster

MAX_WAITING_BYTES = 16 * 2**20
_BYTES_PER_MESSAGE, _BYTES_PER_SENDER = 300, 800


Waiting: TypeAlias = tuple[str, bytes, float]  # a topic, a payload, and when it arrived


class _Sender:
    __slots__ = ("bytes", "messages", "name")

    def __init__(self, name: str) -> None:
        self.name, self.bytes = name, _BYTES_PER_SENDER
        self.messages: deque[Waiting] = deque()


class Backlog:
    def __init__(self, max_vehicles: int) -> None:
        self.shed = 0
        self._senders: dict[str, _Sender] = {}
        self._bytes = 0
        self._roster = Roster(2 * max_vehicles, object)
        # However many new names there are, together they get every other turn.
        self._regulars: deque[_Sender] = deque()
        self._newcomers: deque[_Sender] = deque()
        self._regulars_next = True

    def __bool__(self) -> bool:
        return bool(self._senders)

    @property
    def regulars(self) -> int:
        """How many of the senders that wait have been heard before."""
        return len(self._regulars)

    def put(self, name: str, topic: str, payload: bytes, arrived_s: float = 0.0) -> None:
        if (sender := self._senders.get(name)) is None:
            sender = self._senders[name] = _Sender(name)
            self._bytes += sender.bytes
            self._line_up(sender)
        sender.messages.append((topic, payload, arrived_s))
        self._account(sender, _size(topic, payload))
        if self._bytes > MAX_WAITING_BYTES:
            self._shed()

    def take(self) -> Waiting:
        """The next message. Each sender's come in their order."""
        line = (
            self._regulars
            if (self._regulars_next and self._regulars) or not self._newcomers
            else self._newcomers
        )
        self._regulars_next = line is self._newcomers
        sender = line.popleft()
        message = self._pop(sender)
        self._roster.hear(sender.name)
        if sender.messages:
            self._line_up(sender)
        return message

    def _line_up(self, sender: _Sender) -> None:
        (self._regulars if sender.name in self._roster.regulars else self._newcomers).append(sender)

    def _account(self, sender: _Sender, size: int) -> None:
        sender.bytes += size
        self._bytes += size

    def _pop(self, sender: _Sender) -> Waiting:
        message = sender.messages.popleft()
        self._account(sender, -_size(message[0], message[1]))
        if not sender.messages:
            self._bytes -= self._senders.pop(sender.name).bytes
        return message

    def _shed(self) -> None:
        """Whoever holds more than an even share of the room loses the older half. Newcomers count as one."""
        share = MAX_WAITING_BYTES / 2 / (len(self._regulars) + 1)
        for sender in self._regulars:
            if sender.bytes > share:
                self._drop(sender, (len(sender.messages) + 1) // 2)
        if sum(sender.bytes for sender in self._newcomers) > share:
            for place, sender in enumerate(self._newcomers):
                self._drop(sender, (len(sender.messages) + (2 * place < len(self._newcomers))) // 2)
        self._regulars, self._newcomers = (
            deque(sender for sender in line if sender.messages) for line in (self._regulars, self._newcomers)
        )

    def _drop(self, sender: _Sender, count: int) -> None:
        self.shed += count
        for _ in range(count):
            self._pop(sender)


def _size(topic: str, payload: bytes) -> int:
    return len(topic) + len(payload) + _BYTES_PER_MESSAGE
