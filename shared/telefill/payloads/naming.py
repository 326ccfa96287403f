"""Which of a record's paths are which channels."""

import logging
import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

from telefill import wire
from telefill.channels import TIME_KEY
from telefill.errors import TelefillError, suggestion
from telefill.kinds import LARGEST_VALUE
from telefill.payloads.inputs import Source
from telefill.payloads.shapes import TAGS, Record
from telefill.payloads.stamps import is_surely_time

MAX_PATH_LENGTH, MAX_PLANNED_PATHS, MOST_CLASHES_SAID = 300, 50_000, 32
# Envelopes that say nothing of what they hold.
_ENVELOPES = re.compile(r"(?:(?:data|values|fields|payload|message|msg|host)\.)+")

log = logging.getLogger(__name__)


def mapped(record: Record, sources: Mapping[str, Source]) -> dict[str, Any]:
    """A path may leave out envelopes, and in line protocol the series."""
    fields, found = record.fields, {}
    short = {_without_envelope(path, record): value for path, value in fields.items()}
    for name, source in sources.items():
        path = source.path or name
        if path not in fields and path not in short:
            continue
        value = fields[path] if path in fields else short[path]
        number = wire.as_number(value, otherwise=None) if isinstance(value, str) else value
        if value in source.missing or number in source.missing:
            value = None
        elif (source.scale, source.offset) != (1, 0) and isinstance(number, int | float):
            value = _scaled(number, source)
        found[name] = value
    return found


class Naming:
    """With no mapping, a path is the known channel that it ends in, or else a channel of its own name."""

    def __init__(self, known: Collection[str]) -> None:
        self._known = {name.casefold(): name for name in known} | {name: name for name in known}
        self._path_of: dict[tuple[str, str], str] = {}  # by vehicle and channel
        self._plans: dict[tuple[object, ...], list[tuple[str, str]]] = {}
        self._planned_paths = self._clashes_said = 0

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

    def _plan(self, vehicle: str, record: Record, taken: tuple[str | None, ...]) -> list[tuple[str, str]]:
        paths_of: dict[str, list[str]] = {}
        for path in record.fields:
            name = self._name(path, record)
            no_reading = is_surely_time(path) or (record.series and path.startswith(TAGS))
            if path not in taken and (name in self._known or not no_reading):
                paths_of.setdefault(name, []).append(path)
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

    def _claims(self, vehicle: str, name: str, path: str) -> bool:
        owner = self._path_of.setdefault((vehicle, name), path)
        if owner != path and name in self._known and self._clashes_said < MOST_CLASHES_SAID:
            self._clashes_said += 1
            log.warning("%s: %s is read from %r, so not from %r", vehicle, name, owner, path)
        return owner == path


def nothing_matched(seen: Collection[str], wanted: Collection[str]) -> TelefillError:
    def listed(names: Collection[str]) -> str:
        return ", ".join(repr(name[:60]) for name in list(names)[:8]) + ", ..." * (len(names) > 8)

    if not seen:
        return TelefillError("it holds no value")
    endings = [path.rpartition(".")[2] for path in seen]
    twice = next((name for name in wanted if endings.count(name) > 1), None)
    hint = (
        f"more than one ends in {twice!r}"
        if twice
        else f"for {next(iter(seen))[:60]!r}, {suggestion(endings[0][:60], wanted)}"
    )
    return TelefillError(
        f"it holds {listed(seen)}, but none of {listed(wanted)}; {hint} Map paths under [[inputs]]"
    )


def _without_envelope(path: str, record: Record) -> str:
    if record.series:
        return path.removeprefix(record.series + ".")
    envelope = _ENVELOPES.match(path)
    return path[envelope.end() :] if envelope else path


def _scaled(number: float, source: Source) -> float | None:
    if not abs(number) < LARGEST_VALUE:
        return None
    # In decimal, 16800 mV is exactly 16.8 V.
    return float(Decimal(str(+number)) * Decimal(str(source.scale)) + Decimal(str(source.offset)))
