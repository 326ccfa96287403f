"""The records of an MCAP file in the order they were written, with or without its index or its end."""

import io
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import lz4.frame  # type: ignore[import-untyped]
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Schema

from telefill_ground.logs.recorders import framing
from telefill_ground.logs.recorders.recording import Bytes

MAX_CHUNK_BYTES = 2**30
_MAGIC = b"\x89MCAP0\r\n"
_PREFIX = struct.Struct("<BQ")  # opcode and length
_MESSAGE = struct.Struct("<BQH4xQ8x")  # the prefix, channel and time of logging
_CHUNK = struct.Struct("<9x16xQII")  # size and checksum of the contents, and length of the compression's name
_LENGTH = struct.Struct("<Q")
_HEADER = re.compile(rb"[\x03-\x07](?!\x00{4}).{4}\x00{4}", re.DOTALL)
_FIRST_PRIVATE_OPCODE = 0x80
_SCHEMA_OPCODE, _CHANNEL_OPCODE, _MESSAGE_OPCODE, _CHUNK_OPCODE, _LAST_OPCODE = map(
    int, (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK, max(Opcode))
)


class Source(NamedTuple):
    topic: str
    encoding: str
    schema_name: str
    schema_encoding: str
    schema: bytes


class Message(NamedTuple):
    place: int
    logged_ns: int
    body: memoryview


class McapFile:
    def __init__(self, data: Bytes) -> None:
        self.skipped_bytes = 0
        self._data = data
        self._count = 0
        self._schemas: dict[int, Schema] = {}
        self._sources: dict[int, Source] = {}
        # If a channel's record is lost to damage, the summary at the end has another.
        self._orphans: dict[int, list[Message]] = defaultdict(list)

    def messages(self) -> Iterator[tuple[Source, Message]]:
        yield from self._messages_in(self._data, nested=False)
        self.skipped_bytes += sum(len(each.body) for lost in self._orphans.values() for each in lost)

    def _messages_in(self, data: Bytes, *, nested: bool) -> Iterator[tuple[Source, Message]]:
        starts, skipped = framing.find_records(data, 0, lambda *args: _follow(data, *args), _HEADER, run=3)
        self.skipped_bytes += skipped
        view = memoryview(data)
        for start in starts.tolist():
            opcode = data[start]
            if opcode == _MESSAGE_OPCODE:
                _, length, channel, logged_ns = _MESSAGE.unpack_from(data, start)
                self._count += 1
                message = Message(
                    self._count, logged_ns, view[start + _MESSAGE.size : start + _PREFIX.size + length]
                )
                if source := self._sources.get(channel):
                    yield source, message
                else:
                    self._orphans[channel].append(message)
            elif opcode == _CHUNK_OPCODE and not nested:
                yield from self._messages_in(self._inflated(data, start), nested=True)
            elif opcode in (_SCHEMA_OPCODE, _CHANNEL_OPCODE):
                end = start + _PREFIX.size + _PREFIX.unpack_from(data, start)[1]
                yield from self._define(opcode, data[start + _PREFIX.size : end])

    def _define(self, opcode: int, body: bytes) -> Iterator[tuple[Source, Message]]:
        try:
            if opcode == _SCHEMA_OPCODE:
                schema = Schema.read(ReadDataStream(io.BytesIO(body)))
                self._schemas[schema.id] = schema
                return
            channel = Channel.read(ReadDataStream(io.BytesIO(body)))
            schema = self._schemas[channel.schema_id] if channel.schema_id else Schema(0, b"", "", "")
        except (McapError, KeyError, ValueError, struct.error):
            self.skipped_bytes += len(body)
            return
        source = Source(channel.topic, channel.message_encoding, schema.name, schema.encoding, schema.data)
        self._sources[channel.id] = source
        yield from ((source, message) for message in self._orphans.pop(channel.id, ()))

    def _inflated(self, data: Bytes, start: int) -> bytes:
        """A compressed chunk's records. Of one that the end of the file cuts, as many as are there."""
        size, checksum, name_length = _CHUNK.unpack_from(data, start)
        name_end = start + _CHUNK.size + name_length
        compression, (length,) = data[start + _CHUNK.size : name_end], _LENGTH.unpack_from(data, name_end)
        if not compression:
            return b""  # `_follow` has stepped into it
        packed = data[name_end + _LENGTH.size : name_end + _LENGTH.size + length]
        is_cut, contents = len(packed) < length, b""
        try:
            if size <= MAX_CHUNK_BYTES:
                contents = _decompressed(compression, packed.rstrip(b"\0") if is_cut else packed, size)
        except (zstandard.ZstdError, RuntimeError):
            pass
        if contents and (is_cut or checksum in (0, zlib.crc32(contents))):
            return contents
        self.skipped_bytes += len(packed) if size else 0
        return b""


def _decompressed(compression: bytes, packed: bytes, size: int) -> bytes:
    if compression == b"zstd":
        return zstandard.ZstdDecompressor().stream_reader(packed).read(size)
    if compression == b"lz4":
        return bytes(lz4.frame.LZ4FrameDecompressor().decompress(packed, max_length=size))
    return b""


def _follow(data: Bytes, start: int, found: Callable[[int], None]) -> int:
    size = len(data)
    while True:
        if data[start : start + 1] == _MAGIC[:1] and data[start : start + len(_MAGIC)] == _MAGIC:
            end = start + len(_MAGIC)
        elif size - start < _PREFIX.size:
            return start
        else:
            opcode, length = _PREFIX.unpack_from(data, start)
            end = start + _PREFIX.size + length
            if opcode == _CHUNK_OPCODE:
                end = _chunk_end(data, start, end)
            shortest = _MESSAGE.size if opcode == _MESSAGE_OPCODE else _PREFIX.size + 1
            known = 0 < opcode <= _LAST_OPCODE or opcode >= _FIRST_PRIVATE_OPCODE
            if not known or not start + shortest <= end <= size:
                return start
        found(start)
        start = end


def _chunk_end(data: Bytes, start: int, end: int) -> int:
    """Where the next record starts: inside a chunk that is not compressed. `start` if this is no chunk."""
    if start + _CHUNK.size > len(data):
        return start
    name_length = _CHUNK.unpack_from(data, start)[2]
    contents: int = start + _CHUNK.size + name_length + _LENGTH.size
    if contents > len(data) or contents + _LENGTH.unpack_from(data, contents - _LENGTH.size)[0] != end:
        return start
    return min(end, len(data)) if name_length else contents
