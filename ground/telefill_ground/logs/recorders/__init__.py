"""Logs of autopilots and robots, in which each sensor has its own times."""

import re
from functools import partial
from pathlib import Path

from telefill_ground.logs.log import Reader
from telefill_ground.logs.recorders.reading import read

ENDINGS: tuple[str, ...] = (".ulg", ".bin", ".log", ".tlog", ".mcap")  # that mark a file in a folder as a log

_HEAD_BYTES = 4096
# By the module that reads the format.
_SIGNATURES = {
    "ulog": re.compile(rb"\AULog\x01\x12\x35"),
    "bag": re.compile(rb"\A\x89MCAP0\r\n"),
    # Microseconds since 1970, then a frame.
    "tlog": re.compile(rb"\A\x00[\x00-\x0f].{6}(?:\xfd.[\x00\x01]\x00|\xfe)", re.DOTALL),
    "dataflash": re.compile(rb"\xa3\x95\x80\x80\x59FMT\x00"),
    "dataflash_text": re.compile(rb"^(?:\xef\xbb\xbf)?FMT, ?\d+, ?\d+, ?\w{1,4}, ?[A-Za-z]+,", re.MULTILINE),
}
# For a file whose start is damaged. Not `.log`, which tables use too.
_BY_ENDING = {".ulg": "ulog", ".bin": "dataflash", ".tlog": "tlog", ".mcap": "bag"}
_TEXT_TABLE = re.compile(rb"[^\x00-\x08\n]*\n[^\x00-\x08]+\Z")


def reader_for(path: Path) -> Reader | None:
    """None if the file is none of these formats."""
    if not path.is_file():
        return None  # looking into a pipe would use up its start
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    by_content = (name for name, signature in _SIGNATURES.items() if signature.search(head))
    name = next(by_content, None if _TEXT_TABLE.match(head) else _BY_ENDING.get(path.suffix.lower()))
    return partial(read, name) if name else None
