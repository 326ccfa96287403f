"""Finding the whole records in a file that has no checksums and may be damaged anywhere.

The formats' libraries stop at damage or decode it as values, and none says how much was lost.
"""

import re
from array import array
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from telefill.arrays import Ints
from telefill.table import Column
from telefill_ground.logs.recorders.recording import Bytes

# From a place, reports the start of each plausible record in a row, and returns the end of the last.
Follow: TypeAlias = Callable[[int, Callable[[int], None]], int]

_BLANKS = b"\x00\xff"  # what a card or a flash chip holds where nothing was written
_LONGEST_HEADER_BYTES = 9
_KIND_BYTES = 3  # the start of a record, which tells its kind well enough
_RECORDS_TO_COMPARE = 1000


class Records(NamedTuple):
    starts: Ints
    skipped_bytes: int


def find_records(data: Bytes, start: int, follow: Follow, header: re.Pattern[bytes], run: int) -> Records:
    """After damage, reading resumes at a `header` that begins `run` records in a row."""
    starts = array("q")
    end, skipped = follow(start, starts.append), 0
    while end < len(data):
        if starts and _is_overwritten(data, starts, end, header):
            end = starts.pop()
        damage = search_from = end
        end = len(data)
        while candidate := header.search(data, search_from + 1):
            search_from, found = candidate.start(), array("q")
            reached = follow(search_from, found.append)
            if len(found) >= run or (found and reached == len(data)):
                starts += found
                end = reached
                break
        else:
            search_from = len(data)
        skipped += search_from - damage
    return Records(np.frombuffer(starts, np.int64), skipped)


def gather(data: Bytes, starts: Ints, dtype: np.dtype[np.generic]) -> Column:
    """The value or structure at each of `starts`."""
    if not len(starts):
        return np.empty(0, dtype)
    windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(data, np.uint8), dtype.itemsize)
    return np.frombuffer(windows[starts], dtype)


def _is_overwritten(data: Bytes, starts: "array[int]", end: int, header: re.Pattern[bytes]) -> bool:
    """Whether the damage that shows at `end` may have begun inside the record before it."""
    if header.match(data, end):
        return False
    blank = data[end : end + 1]
    if blank not in _BLANKS or data[end : end + _KIND_BYTES].strip(blank):
        return len(data) - end > _LONGEST_HEADER_BYTES
    # Many a whole record ends in zeros, so only more of them than its predecessor had are suspect.
    last = data[starts[-1] : end]
    for start in reversed(starts[-_RECORDS_TO_COMPARE:-1]):
        if data[start : start + _KIND_BYTES] == last[:_KIND_BYTES]:
            return len(last.rstrip(blank)) < len(data[start : start + len(last)].rstrip(blank))
    return False
