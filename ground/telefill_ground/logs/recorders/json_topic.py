"""One topic of JSON objects, such as telefill writes."""

import json
from dataclasses import replace

import msgspec
import numpy as np

from telefill.arrays import LARGEST_TIME_S, Floats
from telefill.channels import TIME_KEY
from telefill_ground.logs.recorders.mcap_file import Message
from telefill_ground.logs.recorders.recording import Topic
from telefill_ground.logs.recorders.rows import Rows, flattened

_NESTED = {dict, list}
_MOST_STEP_RATIO = 100  # between the stamps and the times of logging; milliseconds would give 1000


class JsonTopic:
    def __init__(self, name: str) -> None:
        self.name = name
        self._rows = Rows()

    def add(self, message: Message) -> None:
        try:
            fields = msgspec.json.decode(message.body)
        except msgspec.DecodeError:
            fields = json.loads(bytes(message.body))  # which accepts the bare NaN that Python writes
        if not _NESTED.isdisjoint(map(type, fields.values())):
            fields = flattened(fields)
        self._rows.add(message.place, message.logged_ns / 1e9, fields)

    def topic(self) -> Topic:
        """At `timestamp` where that is in seconds, and otherwise at the time of logging."""
        topic = self._rows.topic(self.name)
        stamps_s = topic.numbers(TIME_KEY)
        topic = topic.holding(
            {name: each for name, each in topic.fields.items() if name.split(".")[0] != TIME_KEY}
        )
        sound = np.abs(stamps_s) <= LARGEST_TIME_S
        if not sound.any() or 0 < _MOST_STEP_RATIO * _usual_step(topic.time_s) < _usual_step(stamps_s[sound]):
            return topic
        return replace(topic, time_s=np.where(sound, stamps_s, np.nan))


def _usual_step(time_s: Floats) -> float:
    return float(np.median(np.abs(np.diff(time_s)))) if len(time_s) > 1 else 0.0
