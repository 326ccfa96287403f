"""Which of a record's paths are which channels."""

import difflib
import logging
import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from telefill import wire
from telefill.channels import TIME_KEY
from telefill.errors import TelefillError
from telefill.kinds import LARGEST_VALUE
from telefill.payloads.inputs import Source
from telefill.payloads.shapes import TAGS, Record
from telefill.payloads.stamps import is_surely_time

MAX_PATH_LENGTH, MAX_PLANNED_PATHS, MOST_CLASHES_SAID = 300, 50_000, 32
_AXES = set("wxyz")
# Envelopes that say nothing of what they hold.
_ENVELOPES = re.compile(r"(?:(?:data|values|fields|payload|message|msg|host)\.)+")

log = logging.getLogger(__name__)


def with_axes_under(topic_path: str, record: Record) -> Record:
    """A bare `x` says nothing of its sensor, so its topic must."""
    if record.series or _AXES.isdisjoint(record.fields):
        return record
    fields = {
        f"{topic_path}.{path}" if path in _AXES else path: value for path, value in record.fields.items()
    }
    return Record(fields, topic_path)


class Naming:
    """With no mapping, a path is the known channel that it ends in, or else a channel of its own name."""

    def __init__(self, known: Collection[str]) -> None:
        self._known = {name.casefold(): name for name in known} | {name: name for name in known}
        self._path_of: dict[tuple[str, str], str] = {}  # by vehicle and channel
        self._plans: dict[tuple[object, ...], list[tuple[str, str]]] = {}
        self._planned_paths = 0
        self._clashes_said: set[str] = set()

    def named(self, vehicle: str, record: Record, taken: tuple[str | None, ...]) -> dict[str, Any]:
        """`taken` are the paths of its time and vehicle."""
        fields, shape = record.fields, (record.series, taken, *record.fields)
        if not (plan := self._plans.get(shape) or self._plans.get((vehicle, shape))):
            if max(map(len, fields), default=0) > MAX_PATH_LENGTH:
                raise TelefillError(f"a path is over the limit of {MAX_PATH_LENGTH} characters")
            if self._planned_paths > MAX_PLANNED_PATHS:
                self._plans, self._path_of, self._planned_paths = {}, {}, 0
            plan = self._plan(vehicle, record, taken)
            is_flat = not any("." in path or name != path for name, path in plan)
            self._plans[shape if is_flat else (vehicle, shape)] = plan
            self._planned_paths += len(fields) + 1
        return {name: fields[path] for name, path in plan}

    def mapped(self, vehicle: str, record: Record, sources: Mapping[str, Source]) -> dict[str, Any]:
        """A source's path may leave out envelopes, and the series or all of it but the measurement."""
        paths, found = {}, {}
        for path in record.fields:
            short = _without_envelope(path, record)
            paths[short] = paths[f"{record.series.partition('.')[0]}.{short}"] = path
        for name, source in sources.items():
            wanted = source.path or name
            full = wanted if wanted in record.fields else paths.get(wanted)
            if full and (not record.series or self._claims(vehicle, name, full, must_warn=True)):
                found[name] = _converted(record.fields[full], source)
        return found

    def _plan(self, vehicle: str, record: Record, taken: tuple[str | None, ...]) -> list[tuple[str, str]]:
        paths_of: dict[str, list[str]] = {}
        for path in record.fields:
            name = self._name(path, record)
            no_reading = is_surely_time(path) or (record.series and path.startswith(TAGS))
            if path not in taken and (name in self._known or not no_reading):
                paths_of.setdefault(name, []).append(path)
        for name in self._known.keys() & paths_of.keys():
            if len(paths := paths_of[name]) > 1 and name not in paths:
                self._warn(
                    f"{paths[0][:100]!r} and {paths[1][:100]!r} both end in {name}, so neither is read"
                )
        # Two paths never feed one channel, as their values would take turns.
        return [
            (name if path == name or (len(paths) == 1 and self._claims(vehicle, name, path)) else path, path)
            for name, paths in paths_of.items()
            for path in paths
        ]

    def _name(self, path: str, record: Record) -> str:
        parts = path.split(".")
        if len(parts) > 1 and parts[-1] == "value":
            parts.pop()
        for start in range(len(parts)) if self._known else ():
            for name in (".".join(parts[start:]), "_".join(parts[start:])):
                if known := self._known.get(name) or self._known.get(name.casefold()):
                    return known
        name = _without_envelope(".".join(parts), record)
        return path if name == TIME_KEY else name

    def _claims(self, vehicle: str, name: str, path: str, *, must_warn: bool = False) -> bool:
        if len(self._path_of) > MAX_PLANNED_PATHS:
            self._path_of.clear()
        owner = self._path_of.setdefault((vehicle, name), path)
        if owner != path and (must_warn or name in self._known):
            self._warn(f"{name} is read from {owner[:100]!r}, so not from {path[:100]!r}")
        return owner == path

    def _warn(self, clash: str) -> None:
        if clash not in self._clashes_said and len(self._clashes_said) < MOST_CLASHES_SAID:
            self._clashes_said.add(clash)
            log.warning("%s; choose a path under [[inputs]]", clash)


def nothing_matched(seen: Collection[str], wanted: Collection[str]) -> TelefillError:
    def listed(names: Collection[str]) -> str:
        return ", ".join(repr(name[:60]) for name in list(names)[:8]) + ", ..." * (len(names) > 8)

    if not seen:
        return TelefillError("it holds no value")
    endings = [path.rpartition(".")[2] for path in seen]
    twice = next((name for name in wanted if endings.count(name) > 1), None)
    near = [match for each in endings[:8] for match in difflib.get_close_matches(each[:60], wanted, 1, 0.5)]
    hint = f"more than one ends in {twice!r}. " if twice else f"did you mean {near[0]!r}? " if near else ""
    held = f"it holds {listed(seen)}, but none of {listed(wanted)}"
    return TelefillError(f"{held}; {hint}Paths can be mapped under [[inputs]]")


def _without_envelope(path: str, record: Record) -> str:
    path = path.removeprefix(record.series + ".") if record.series else path
    envelope = _ENVELOPES.match(path)
    return path[envelope.end() :] if envelope else path


def _converted(value: Any, source: Source) -> Any:
    number = wire.as_number(value, otherwise=None) if isinstance(value, str) else value
    if value in source.missing or number in source.missing:
        return None
    if (source.scale, source.offset) == (1, 0) or not isinstance(number, int | float):
        return value
    if not abs(number) < LARGEST_VALUE:
        return None
    # In decimal, 16800 mV is exactly 16.8 V.
    return float(Decimal(str(+number)) * Decimal(str(source.scale)) + Decimal(str(source.offset)))
