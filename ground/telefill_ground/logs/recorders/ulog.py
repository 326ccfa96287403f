"""PX4's ULog. pyulog decodes the whole records of the wanted topics, and is shown no others."""

import contextlib
import io
import re
import struct
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pyulog import ULog

from telefill.arrays import US_PER_S, Ints
from telefill.errors import TelefillError
from telefill.mavlink.clock import LONGEST_REORDERING_S
from telefill_ground.logs.recorders import framing, px4
from telefill_ground.logs.recorders.recording import Bytes, Recording, Topic, Wanted

_FILE_HEADER = struct.Struct("<8xQ")  # ends in the time at which logging began
_RECORD_START = struct.Struct("<HBH")  # length, type, and the subscription of a data record
_HEADER_BYTES = 3
_DATA, _FORMAT, _SUBSCRIPTION, _FLAGS = b"DFAB"
# By type, for records that are only stepped over. Generous, but few random bytes pass for one.
_MOST_BYTES = {
    kind: most
    for kinds, most in {b"OR": 2, b"S": 8, b"PQ": 300, b"ILC": 2048, b"M": 8192}.items()
    for kind in kinds
}
_HEADER = re.compile(rb".[\x00-\x27](?:D|A...[a-z]|F[a-z]\w{0,99}:)", re.DOTALL)
_INCOMPATIBLE_FLAGS, _DATA_APPENDED = slice(8, 16), 1


def load(data: Bytes, wanted: Wanted) -> Recording:
    # Logs that were joined into one file each have their own header and numbering.
    starts = [header.start() for header in re.finditer(re.escape(ULog.HEADER_BYTES), data)]
    if not starts:
        raise TelefillError("has no ULog header; check that it is a whole, unencrypted PX4 log")
    topics, skipped = [], starts[0]
    for start, end in zip(starts, [*starts[1:], len(data)], strict=True):
        if end - start < _FILE_HEADER.size:
            skipped += end - start
            continue
        part = _Part(data if end - start == len(data) else data[start:end])
        records = framing.find_records(part.data, _FILE_HEADER.size, part.follow, _HEADER, run=3)
        found = part.decode(records.starts, lambda kind: kind in px4.KINDS or wanted(kind))
        topics += [replace(topic, places=topic.places + start) for topic in found]
        skipped += records.skipped_bytes
    return Recording(topics=topics, defaults=px4.defaults(topics), skipped_bytes=skipped)


class _Part:
    def __init__(self, data: Bytes) -> None:
        self.data = data
        self._formats: dict[str, ULog.MessageFormat] = {}
        self._definitions = [ULog.HEADER_BYTES + b"\x01" + bytes(8)]
        self._subscriptions: dict[int, tuple[str, bytes]] = {}
        self._lengths: dict[int, int] = {}

    def follow(self, start: int, found: Callable[[int], None]) -> int:
        data, size, unpack, lengths = self.data, len(self.data), _RECORD_START.unpack_from, self._lengths
        last_start = size - _RECORD_START.size
        while start <= last_start:
            length, kind, subscription = unpack(data, start)
            end = start + _HEADER_BYTES + length
            if end > size:
                break
            if kind == _DATA:
                if lengths.get(subscription) != length:
                    break
            elif not length or not (length <= _MOST_BYTES.get(kind, 0) or self._define(kind, start, end)):
                break
            found(start)
            start = end
        return start

    def decode(self, starts: Ints, wanted: Wanted) -> list[Topic]:
        heads = framing.gather(self.data, starts, np.dtype("<u2,u1,<u2"))
        numbers = np.where(heads["f1"] == _DATA, heads["f2"].astype(np.int32), -1)
        places = {
            number: starts[numbers == number]
            for number, (kind, _) in self._subscriptions.items()
            if wanted(kind)
        }
        clean = [*self._definitions, *(self._subscriptions[number][1] for number in places)]
        for number, own in places.items():
            record = np.dtype(f"V{_HEADER_BYTES + self._lengths[number]}")
            clean.append(framing.gather(self.data, own, record).tobytes())
        with contextlib.redirect_stdout(io.StringIO()):
            decoded = ULog(io.BytesIO(b"".join(clean))).data_list
        began_s = _FILE_HEADER.unpack_from(self.data)[0] / US_PER_S
        return [_topic(each, places[each.msg_id], began_s) for each in decoded]

    def _define(self, kind: int, start: int, end: int) -> bool:
        """Whether this is a sound record of one of the types that others depend on."""
        record = self.data[start:end]
        body = record[_HEADER_BYTES:]
        try:
            if kind == _FORMAT:
                layout = ULog.MessageFormat(body, None)
                self._formats[layout.name] = layout
                self._definitions.append(record)
            elif kind == _SUBSCRIPTION:
                number, name = int.from_bytes(body[1:3], "little"), body[3:].decode()
                if number not in self._subscriptions:
                    self._lengths[number] = 2 + self._logged_bytes(name)
                    self._subscriptions[number] = name, record
            elif kind == _FLAGS and start == _FILE_HEADER.size:
                if int.from_bytes(body[_INCOMPATIBLE_FLAGS], "little") & ~_DATA_APPENDED:
                    raise TelefillError("uses a ULog feature that is unknown here; export it as CSV")
            else:
                return False
        except (KeyError, IndexError, ValueError, RecursionError):
            return False
        return True

    def _logged_bytes(self, name: str) -> int:
        fields = list(self._formats[name].fields)
        while fields[-1][2].startswith("_padding"):
            fields.pop()
        # pyulog takes this for granted, and gives up on the whole file where it is not so.
        if ("uint64_t", 0, "timestamp") not in fields or len({field[2] for field in fields}) < len(fields):
            raise ValueError(name)
        if not 0 < (size := self._bytes_of(fields)) < 2**16:
            raise ValueError(name)
        return size

    def _bytes_of(self, fields: list[tuple[str, int, str]]) -> int:
        return sum(
            max(count, 1)
            * (
                self._bytes_of(self._formats[kind].fields)
                if kind in self._formats
                else ULog.get_field_size(kind)
            )
            for kind, count, _ in fields
        )


def _topic(decoded: ULog.Data, places: Ints, began_s: float) -> Topic:
    fields = {name: column for name, column in decoded.data.items() if "_padding" not in name}
    stamps_us = fields.pop("timestamp")
    time_s = stamps_us / US_PER_S
    # Some topics are never stamped, and the logger begins with each one's last message, however old.
    if began_s > LONGEST_REORDERING_S:
        time_s[stamps_us == 0] = np.nan
    if (
        time_s[0] < began_s - LONGEST_REORDERING_S
        and not (time_s[1:2] < began_s - LONGEST_REORDERING_S).any()
    ):
        time_s[0] = began_s
    return Topic(decoded.name, places, time_s, fields, str(decoded.multi_id or ""))
