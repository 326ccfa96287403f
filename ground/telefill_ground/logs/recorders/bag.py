"""An MCAP file of ROS 2 or JSON messages."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from telefill.channels import MAX_CHANNELS
from telefill_ground.logs.recorders import ros
from telefill_ground.logs.recorders.json_topic import JsonTopic
from telefill_ground.logs.recorders.mcap_file import McapFile, Source
from telefill_ground.logs.recorders.recording import Bytes, Recording, Topic, Wanted
from telefill_ground.logs.recorders.ros_topic import RosTopic

_JSON, _ROS = "json", "cdr"
_TRIES_TO_OPEN_TOPIC = 10  # its first messages may be the damaged ones
_HOUSEKEEPING_TOPICS = {"rosout", "parameter_events", "clock", "diagnostics"}
_HOUSEKEEPING_FIELD = re.compile(r"(^|\.)(header|stamp|layout)\.|covariance")


def load(data: Bytes, wanted: Wanted) -> Recording:
    recording = _load(data, wanted, custom=False)
    if any(np.isfinite(column).any() for topic in recording.defaults for column in topic.fields.values()):
        return recording
    return recording if recording.unlabelled else _load(data, wanted, custom=True)


def _load(data: Bytes, wanted: Wanted, *, custom: bool) -> Recording:
    """With `custom`, the numbers of every ROS topic are read by default."""
    file = McapFile(data)
    readers: dict[Source, RosTopic | JsonTopic | None] = {}
    failures: Counter[Source] = Counter()
    damaged_bytes: Counter[Source] = Counter()
    read: set[Source] = set()
    for source, message in file.messages():
        try:
            if source not in readers:
                if failures[source] >= _TRIES_TO_OPEN_TOPIC:
                    continue
                name = source.topic.removeprefix("/")
                opened = JsonTopic(name) if source.encoding == _JSON else RosTopic(name, source, message)
                needed = isinstance(opened, JsonTopic) or opened.parts or custom or wanted(name)
                readers[source] = opened if needed else None
            if reader := readers[source]:
                reader.add(message)
                read.add(source)
        except Exception:  # the ROS decoder has no error of its own, and raises nearly any
            failures[source] += 1
            damaged_bytes[source] += len(message.body)

    topics = {reader: reader.topic() for source, reader in readers.items() if reader and source in read}
    from_ros = {reader: topic for reader, topic in topics.items() if isinstance(reader, RosTopic)}
    parts = [part for reader, topic in from_ros.items() for part in reader.standard_parts(topic)]
    defaults, notes = ros.defaults(parts)
    unlabelled = [
        _numbers(topic) for topic in from_ros.values() if custom and topic.kind not in _HOUSEKEEPING_TOPICS
    ]
    if sum(len(topic.fields) for topic in unlabelled) > MAX_CHANNELS:
        unlabelled = []  # too many to be meant; the user is asked to choose
    from_json = [topic for reader, topic in topics.items() if reader not in from_ros]
    if unread := [f"{source.topic!r} ({_encoding(source)!r})" for source in failures if source not in read]:
        notes.insert(
            0, f"cannot decode {', '.join(unread)}: only ROS 2 messages with ros2msg schemas, and JSON"
        )
    return Recording(
        topics=list(topics.values()),
        defaults=defaults,
        unlabelled=unlabelled + ([] if defaults else _plainly_named(from_json)),
        skipped_bytes=file.skipped_bytes + sum(damaged_bytes[source] for source in read),
        notes=notes,
    )


def _encoding(source: Source) -> str:
    return source.schema_encoding if source.encoding == _ROS else source.encoding


def _numbers(topic: Topic) -> Topic:
    return topic.holding(
        {
            f"{topic.name}.{name}": column
            for name, column in topic.fields.items()
            if column.dtype != object and not _HOUSEKEEPING_FIELD.search(name)
        }
    )


def _plainly_named(topics: Sequence[Topic]) -> list[Topic]:
    """A key keeps its own name, unless another topic has it too."""
    users = Counter(name for name, _ in {(name, topic.name) for topic in topics for name in topic.fields})
    return [
        topic.holding(
            {
                name if users[name] == 1 else f"{topic.name}.{name}": each
                for name, each in topic.fields.items()
            }
        )
        for topic in topics
    ]
