"""One ROS 2 topic: mcap-ros2-support decodes each message, and its fields become columns."""

from array import array
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
from mcap.records import Schema
from mcap_ros2.decoder import DecoderFactory

from telefill.mavlink.clock import LONGEST_LAG_S
from telefill.table import Column
from telefill_ground.logs.recorders import ros
from telefill_ground.logs.recorders.mcap_file import Message, Source
from telefill_ground.logs.recorders.recording import Topic
from telefill_ground.logs.recorders.rows import LONGEST_ARRAY, as_column

_BATCH_MESSAGES = 4096  # as Python objects, messages take many times the memory of their columns
_LEAST_SHARE_OF_SOUND_STAMPS = 0.5


class RosTopic:
    def __init__(self, name: str, source: Source, first: Message) -> None:
        """Raises whatever the decoder does if it cannot read the schema or the message."""
        schema = Schema(id=1, data=source.schema, encoding=source.schema_encoding, name=source.schema_name)
        decode = DecoderFactory().decoder_for(source.encoding, schema)
        if decode is None:
            raise ValueError(source.schema_encoding)
        self.name, self._decode = name, decode
        self.parts: dict[
            str, str
        ] = {}  # the type of each standard message, by the start of its fields' names
        self._lengths = dict(self._leaves(decode(bytes(first.body)), "", inside_part=False))
        self._cells = attrgetter(*self._lengths, "__class__")  # with one name it would return no tuple
        self._places, self._logged_ns = array("q"), array("Q")
        self._rows: list[tuple[Any, ...]] = []
        self._batches: list[dict[str, Column]] = []

    def add(self, message: Message) -> None:
        self._rows.append(self._cells(self._decode(bytes(message.body))))
        self._places.append(message.place)
        self._logged_ns.append(message.logged_ns)
        if len(self._rows) >= _BATCH_MESSAGES:
            self._pack()

    def topic(self) -> Topic:
        """At its messages' own stamps, unless they are unset, stuck, or from another clock than the bag's."""
        self._pack()
        fields = {name: np.concatenate([batch[name] for batch in self._batches]) for name in self._batches[0]}
        logged_s = np.array(self._logged_ns) / 1e9
        topic = Topic(self.name, np.array(self._places, np.int64), logged_s, fields)
        header = min(
            (name for name in fields if name.endswith("stamp.sec")), key=len, default=""
        ).removesuffix("sec")
        stamps_s = topic.numbers(f"{header}sec") + topic.numbers(f"{header}nanosec") / 1e9
        sound = np.abs(stamps_s - logged_s) <= LONGEST_LAG_S
        if len(np.unique(stamps_s[sound])) <= _LEAST_SHARE_OF_SOUND_STAMPS * len(sound):
            return topic
        return replace(topic, time_s=np.where(sound, stamps_s, logged_s))

    def standard_parts(self, topic: Topic) -> Iterator[ros.Part]:
        for start, type_name in self.parts.items():
            fields = {
                name.removeprefix(start): each
                for name, each in topic.fields.items()
                if name.startswith(start)
            }
            yield ros.Part(type_name, replace(topic, kind=f"{self.name}.{start}".rstrip("."), fields=fields))

    def _leaves(self, message: Any, start: str, *, inside_part: bool) -> Iterator[tuple[str, int | None]]:
        """The name of each number, text and short array of numbers, with an array's length."""
        if not inside_part:
            type_name = message._type.replace("/msg/", "/")
            has_place = {"latitude", "longitude"} <= set(message.__slots__)
            for candidate in (type_name, ros.PLACE) if has_place else (type_name,):
                if not inside_part and ros.is_standard(candidate, f"{self.name}.{start}"):
                    self.parts[start], inside_part = candidate, True
        for name in message.__slots__:
            value = getattr(message, name)
            if isinstance(value, SimpleNamespace):
                yield from self._leaves(value, f"{start}{name}.", inside_part=inside_part)
            elif isinstance(value, int | float | str):
                yield start + name, None
            elif 0 < len(value) <= LONGEST_ARRAY and isinstance(value[0], int | float):
                yield start + name, len(value)

    def _pack(self) -> None:
        if not self._rows:
            return
        batch = {}
        for (name, length), cells in zip(self._lengths.items(), zip(*self._rows, strict=True), strict=False):
            if length is None:
                batch[name] = as_column(cells)
            else:
                even = [
                    each if len(each) == length else [*each, *[np.nan] * length][:length] for each in cells
                ]
                matrix = np.array([list(each) for each in even] if isinstance(cells[0], bytes) else even)
                batch |= {f"{name}[{index}]": matrix[:, index] for index in range(length)}
        self._batches.append(batch)
        self._rows = []
