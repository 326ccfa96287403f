"""A text file in blocks of whole lines, so that reading takes little more memory than its result."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from telefill.errors import TelefillError

BLOCK_BYTES = 4_000_000
TOP_BYTES = 1_000_000
MAX_LINES_IN_A_CELL = 20
UNREADABLE = "\ufffd"
NOT_UTF8 = "is not UTF-8 text; save the file as CSV UTF-8"


def decoded(content: bytes) -> str:
    """Bytes that are no text show as UNREADABLE, so that they cost only their own line."""
    return content.decode("utf-8-sig", errors="replace")


def is_unreadable(line: str) -> bool:
    return UNREADABLE in line or "\0" in line


def top_lines(path: Path, most: int) -> list[bytes]:
    """The first lines with their endings."""
    with path.open("rb") as file:
        top = b"".join(file.readline(TOP_BYTES // 4) for _ in range(most) if file.tell() < TOP_BYTES)
    if not decoded(top[:4096]).strip() and not top[4096:].strip():
        raise TelefillError("the file is empty; a log needs a header and a row per time")
    return top.splitlines(keepends=True)[:most]


def blocks(path: Path, start: int = 0) -> Iterator[bytes]:
    with path.open("rb") as file:
        while True:
            file.seek(start + BLOCK_BYTES)
            size = BLOCK_BYTES + len(file.readline())
            file.seek(start)
            if not (block := file.read(size)):
                return
            if b'"' in block and count(block, '"') % 2:  # a quoted cell may hold line breaks
                block += b"".join(_until_quote(iter(file.readline, b"")))
            start += len(block)
            yield block if b"\n" in block else block.replace(b"\r", b"\n")


def count(block: bytes, character: str) -> int:
    """Several times faster than bytes.count."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def count_lines(block: bytes) -> int:
    return count(block, "\n") + (not block.endswith(b"\n"))


def _until_quote(lines: Iterator[bytes]) -> Iterator[bytes]:
    for _, line in zip(range(MAX_LINES_IN_A_CELL), lines, strict=False):
        yield line
        if line.count(b'"') % 2:
            return
