"""ArduPilot's binary log: arrays of structures, which NumPy decodes by pymavlink's table of types."""

import re
import struct
from collections.abc import Callable

import numpy as np
from pymavlink.DFReader import FORMAT_TO_STRUCT

from telefill.arrays import Ints
from telefill.table import Column
from telefill_ground.logs.recorders import ardupilot, framing
from telefill_ground.logs.recorders.ardupilot import Layout, Messages
from telefill_ground.logs.recorders.recording import Bytes, Recording, Wanted

_MARK = b"\xa3\x95"
_HEADER = re.compile(re.escape(_MARK))
_HEADER_BYTES = 3
_FORMAT_NUMBER = 128
_FORMAT = struct.Struct("<3xBB4s16s64s")
_ARRAY_CODE = "a"


def load(data: Bytes, wanted: Wanted) -> Recording:
    layouts = _Layouts(data)
    starts, skipped = framing.find_records(data, 0, layouts.follow, _HEADER, run=2)
    numbers = np.frombuffer(data, np.uint8)[starts + len(_MARK)]
    decoded = []
    for number, history in layouts.history.items():
        if not any(layout.kind in ardupilot.KINDS or wanted(layout.kind) for _, layout in history):
            continue
        places = starts[numbers == number]
        redefinitions = places.searchsorted([place for place, _ in history[1:]])
        for (_, layout), own in zip(history, np.split(places, redefinitions), strict=True):
            decoded.append(_decode(data, layout, own))
    return ardupilot.interpret(decoded, skipped)


class _Layouts:
    def __init__(self, data: Bytes) -> None:
        # Logs that were joined into one file may give one number several layouts, each from its place on.
        self.history: dict[int, list[tuple[int, Layout]]] = {}
        self._data = data
        self._format_header = _MARK + bytes([_FORMAT_NUMBER])
        self._lengths = {self._format_header: _FORMAT.size}

    def follow(self, start: int, found: Callable[[int], None]) -> int:
        data, size, lengths, format_header = self._data, len(self._data), self._lengths, self._format_header
        while length := lengths.get(header := data[start : start + _HEADER_BYTES]):
            if start + length > size:
                break
            if header == format_header:
                self._define(start)
            found(start)
            start += length
        return start

    def _define(self, start: int) -> None:
        number, length, *texts = _FORMAT.unpack_from(self._data, start)
        kind, codes, names = map(_text, texts)
        if number == _FORMAT_NUMBER or length < _HEADER_BYTES:
            return
        known = set(codes) <= FORMAT_TO_STRUCT.keys() and _structure(codes).itemsize <= length - _HEADER_BYTES
        # With a type that is unknown here, its records can still be stepped over.
        layout = Layout(number, kind, codes if known else "", tuple(names.split(",")))
        self._lengths[_MARK + bytes([number])] = length
        history = self.history.setdefault(number, [])
        if not history or history[-1][1] != layout:
            history.append((start, layout))


def _structure(codes: str) -> np.dtype[np.generic]:
    types = [FORMAT_TO_STRUCT[code][0] for code in codes]
    return np.dtype([("", f"S{each[:-1]}" if each.endswith("s") else f"<{each}") for each in types])


def _decode(data: Bytes, layout: Layout, places: Ints) -> Messages:
    if not layout.codes or not len(places):
        return Messages(layout, places[:0], {})
    structure = _structure(layout.codes)
    records = framing.gather(data, places + _HEADER_BYTES, structure)
    fields = {
        name: _column(records[f"f{index}"], code)
        for index, (name, code) in enumerate(zip(layout.names, layout.codes, strict=False))
        if code != _ARRAY_CODE
    }
    return Messages(layout, places, fields)


def _column(raw: Column, code: str) -> Column:
    if raw.dtype.kind == "S":
        return np.array([_text(cell) for cell in raw.tolist()], object)
    scale = FORMAT_TO_STRUCT[code][1]
    # Dividing gives the nearest number to the decimal that was meant; multiplying by 0.01 does not.
    return raw / round(1 / scale) if scale else raw


def _text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode(errors="replace")
