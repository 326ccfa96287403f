"""Telling MAVLink 1 and 2 frames from other bytes. It needs the `mavlink` extra."""

import re
from mmap import mmap

from pymavlink.dialects.v20 import all as dialect

V1_MARKER, V2_MARKER = b"\xfe\xfd"
V1_HEADER_BYTES, V2_HEADER_BYTES, CRC_BYTES, _SIGNATURE_BYTES = 6, 10, 2, 13
_MARKER = re.compile(b"[\xfe\xfd]")
_CRC_SEEDS = {number: bytes([message.crc_extra]) for number, message in dialect.mavlink_map.items()}


def frame_at(data: bytes | mmap, start: int) -> tuple[int, int, bytes] | None:
    """The end, message number and sender (system, component) of the frame that begins at `start`.

    A frame that ends beyond `data` is unfinished, so its checksum is not checked.
    """
    head = data[start : start + V2_HEADER_BYTES]
    if head[0] == V1_MARKER:
        number, sender, header, signature = head[5], head[3:5], V1_HEADER_BYTES, 0
    elif head[0] == V2_MARKER and (signed := head[2]) <= 1:
        number, sender = int.from_bytes(head[7:], "little"), head[5:7]
        header, signature = V2_HEADER_BYTES, signed * _SIGNATURE_BYTES
    else:
        return None
    if number not in _CRC_SEEDS:
        return None
    crc_at = start + header + head[1]
    end = crc_at + CRC_BYTES + signature
    if end <= len(data):
        crc = dialect.x25crc(data[start + 1 : crc_at] + _CRC_SEEDS[number]).crc
        if crc != data[crc_at] | data[crc_at + 1] << 8:
            return None
    return end, number, sender


def next_marker(data: bytes | mmap, start: int) -> int:
    """The first place after `start` where a frame may begin, or the end of `data`."""
    marker = _MARKER.search(data, start + 1)
    return marker.start() if marker else len(data)
