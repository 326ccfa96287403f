"""Whole numbers and names in as few bits as they need. docs/frame.md gives the codes."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from operator import eq

from telefill.errors import TelefillError

MAX_NUMBER_BITS = 200
# Five bits each. The two codes after these end a name, and announce any other byte.
_LETTERS = b"abcdefghijklmnopqrstuvwxyz_.01"
_END, _ESCAPE = 30, 31


def fixed(number: int, width: int) -> str:
    return format(number, f"0{width}b")


@lru_cache(maxsize=4096)
def unsigned(number: int, order: int = 0) -> str:
    """The exponential-Golomb code, as in H.264."""
    digits = format(number + (1 << order), "b")
    return "0" * (len(digits) - 1 - order) + digits


def zigzag(number: int) -> int:
    return 2 * number if number >= 0 else -2 * number - 1


def signed(number: int, order: int = 0) -> str:
    return unsigned(zigzag(number), order)


def series(numbers: Sequence[int]) -> str:
    """Numbers whose count is known, after the order that suits their median."""
    if not numbers:
        return ""
    order = sorted(numbers)[len(numbers) // 2].bit_length()
    return unsigned(order, 2) + "".join([unsigned(number, order) for number in numbers])


def blob(content: bytes) -> str:
    return unsigned(len(content), 3) + fixed(int.from_bytes(content, "big"), 8 * len(content))


@lru_cache(maxsize=1024)
def name(text: str, previous: str) -> str:
    spelled = text.encode()
    shared = sum(takewhile(bool, map(eq, spelled, previous.encode())))
    codes = [
        fixed(_LETTERS.index(byte), 5) if byte in _LETTERS else fixed(_ESCAPE, 5) + fixed(byte, 8)
        for byte in spelled[shared:]
    ]
    return unsigned(shared) + "".join(codes) + fixed(_END, 5)


def as_bytes(bits: str) -> bytes:
    padding = -len(bits) % 8
    return (int(bits, 2) << padding).to_bytes((len(bits) + padding) // 8, "big")


class Reader:
    """Each method undoes the function of its name."""

    def __init__(self, content: bytes) -> None:
        self._bits = fixed(int.from_bytes(content, "big"), 8 * len(content))
        self._place = 0

    @property
    def left(self) -> int:
        return len(self._bits) - self._place

    def fixed(self, width: int) -> int:
        start, self._place = self._place, self._place + width
        if self._place > len(self._bits):
            raise TelefillError("it ends too soon")
        return int(self._bits[start : self._place] or "0", 2)

    def unsigned(self, order: int = 0) -> int:
        zeros = self._bits.find("1", self._place) - self._place
        if zeros < 0 or zeros + order > MAX_NUMBER_BITS:
            raise TelefillError("it ends too soon" if zeros < 0 else "a number is too large")
        return self.fixed(2 * zeros + 1 + order) - (1 << order)

    def signed(self, order: int = 0) -> int:
        return unzigzag(self.unsigned(order))

    def series(self, count: int) -> list[int]:
        order = self.unsigned(2) if count else 0
        return [self.unsigned(order) for _ in range(count)]

    def blob(self) -> bytes:
        size = self.unsigned(3)
        return self.fixed(8 * size).to_bytes(size, "big")

    def name(self, previous: str) -> str:
        spelled = bytearray(previous.encode()[: self.unsigned()])
        while (code := self.fixed(5)) != _END:
            spelled.append(self.fixed(8) if code == _ESCAPE else _LETTERS[code])
        return spelled.decode()


def unzigzag(number: int) -> int:
    return -(number + 1) // 2 if number % 2 else number // 2
