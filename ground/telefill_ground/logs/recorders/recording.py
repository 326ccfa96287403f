"""What each format's module makes of a file, before it becomes one table."""

import mmap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from telefill.arrays import Floats, Ints
from telefill.table import Column

Bytes: TypeAlias = bytes | mmap.mmap
Fields: TypeAlias = Mapping[str, Column]
# Whether the user asked for a field of this kind of message.
Wanted: TypeAlias = Callable[[str], bool]


@dataclass(frozen=True)
class Topic:
    """The records of one kind from one sender, in the order they were recorded."""

    kind: str
    places: Ints  # in the file: they order the records of all topics
    time_s: Floats  # NaN for a record with no stamp
    fields: Fields
    instance: str = ""  # empty for the first

    @property
    def name(self) -> str:
        return f"{self.kind}[{self.instance}]" if self.instance else self.kind

    def take(self, rows: Column) -> "Topic":
        fields = {name: column[rows] for name, column in self.fields.items()}
        return replace(self, places=self.places[rows], time_s=self.time_s[rows], fields=fields)

    def holding(self, fields: Fields) -> "Topic":
        return replace(self, fields=fields)

    def numbers(self, *names: str) -> Floats:
        """The first of these fields that the firmware logs, or else NaN throughout."""
        for name in names:
            if name in self.fields and self.fields[name].dtype != object:
                return self.fields[name].astype(np.float64)
        return np.full(len(self.places), np.nan)

    def has_integers(self, name: str) -> bool:
        return name in self.fields and self.fields[name].dtype.kind in "iub"


@dataclass(kw_only=True)
class Recording:
    topics: list[Topic]  # with the log's own field names
    defaults: list[Topic]  # with channels as fields; a channel comes from the first name that knows it
    unlabelled: list[Topic] = field(default_factory=list)  # also read by default, in unknown units
    skipped_bytes: int = 0
    notes: list[str] = field(default_factory=list)
    restarts: list[int] | None = None  # places where the clock starts again, if the format can tell


def first_instances(topics: Iterable[Topic], kind: str) -> list[Topic]:
    """Several, where one file holds several logs."""
    found = [topic for topic in topics if topic.kind == kind]
    return [topic for topic in found if topic.instance == min(each.instance for each in found)]
