"""The fields that the user asked for, beyond the default channels."""

import re
from collections.abc import Sequence

from telefill.errors import TelefillError, suggestion
from telefill_ground.logs.recorders.recording import Topic

LIST = "list"
_FIRST_INSTANCE = re.compile(r"^([^.\[]+)\[0\](?=\.|$)")
_AFTER_KIND = re.compile(r"(?:[.\[]|(?<=\*)).*")  # a star may reach into the field's name


class Selection:
    """Names such as `GPS.HDop`, `BARO[1].*` or `GPS`, in any case. Only `*` and `?` are special."""

    def __init__(self, names: Sequence[str]) -> None:
        self.lists = LIST in names
        self._globs = {
            name: _FIRST_INSTANCE.sub(r"\1", name).removeprefix("/") for name in names if name != LIST
        }
        self._patterns = {name: _pattern(glob, r"(\..*|\[\d+\])?") for name, glob in self._globs.items()}
        self._kinds = [_pattern(_AFTER_KIND.sub("", glob)) for glob in self._globs.values()]

    def wants(self, kind: str) -> bool:
        return self.lists or any(pattern.fullmatch(kind.split(".")[0]) for pattern in self._kinds)

    def chosen(self, topic: Topic) -> Topic:
        """With only the chosen fields, under their full names."""
        fields = {f"{topic.name}.{name}": column for name, column in topic.fields.items()}
        return topic.holding({name: column for name, column in fields.items() if self._matching(name)})

    def unmatched(self, topics: Sequence[Topic]) -> list[str]:
        matched = {
            asked
            for topic in topics
            for name in topic.fields
            for asked in self._matching(f"{topic.name}.{name}")
        }
        return [asked for asked in self._globs if asked not in matched]

    def _matching(self, name: str) -> list[str]:
        return [asked for asked, pattern in self._patterns.items() if pattern.fullmatch(name)]


def unknown_field(asked: str, topics: Sequence[Topic]) -> TelefillError:
    names = {
        f"{topic.name}.{name}".lower(): f"{topic.name}.{name}" for topic in topics for name in topic.fields
    }
    # `suggestion` compares in lower case, but its answer should be spelled as in the log.
    hint = re.sub("(?s)'(.*)'", lambda nearest: repr(names[nearest[1]]), suggestion(asked, names))
    return TelefillError(f"has no field '{asked}' (--field {LIST} shows them all); {hint}")


def listing(topics: Sequence[Topic]) -> list[str]:
    return [
        f"{topic.name} ({len(topic.places):,} records): {' '.join(topic.fields)}"
        for topic in sorted(topics, key=lambda topic: topic.name)
    ]


def _pattern(glob: str, ending: str = "") -> re.Pattern[str]:
    return re.compile(re.escape(glob).replace(r"\*", ".*").replace(r"\?", ".") + ending, re.I | re.DOTALL)
