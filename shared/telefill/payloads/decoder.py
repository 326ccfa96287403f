"""From a topic and its payload to vehicles' flat messages. It has no sockets, and is handed the time."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from telefill.channels import TIME_KEY
from telefill.config import Config
from telefill.errors import TelefillError
from telefill.payloads import naming, shapes, stamps
from telefill.payloads.inputs import ARRIVAL, Input
from telefill.sampling.frame import MAGIC
from telefill.sampling.marks import MARKS_KEY
from telefill.topics import VEHICLE, as_filter, as_level, check_name, covers

# Whole stamps of no stated unit wait for their pace to show, but no longer than this.
LONGEST_HOLD_S, MAX_HELD_VALUES = 2.5, 100_000
# A stamp this near to Unix time needs no other proof of its unit.
NEAR_UNIX_TIME_S = 2 * 86_400


class Decoded(NamedTuple):
    vehicle: str
    message: dict[str, Any] | bytes  # bytes are a sampler's frame
    arrived_s: float


@dataclass
class _Held:
    due_s: float
    # Each message's key and count, or None if it has no stamp, and the unit if that is known.
    waiting: list[tuple[Decoded, tuple[str, float, int | None] | None]] = field(default_factory=list)


class Decoder:
    """`templates` are topics that are read with no mapping, unless an input matches them too.

    `known` are the channels that are wanted, or none if all are.
    """

    def __init__(
        self, config: Config, templates: Sequence[str], known: Collection[str], unix_offset_s: float
    ) -> None:
        self.next_due_s = math.inf
        self.unix_offset_s = unix_offset_s
        self._inputs = [
            (each, each.template.split("/"), each.sources)
            for each in (*config.inputs, *(Input(topic=each) for each in templates))
        ]
        self._known, self._naming = set(known), naming.Naming([*known, *config.channels])
        self._text_channels = {name for name, each in config.channels.items() if each.kind == "discrete"}
        self._max_vehicles = config.mqtt.max_vehicles
        self._keepers: dict[str, stamps.Timekeeper] = {}
        self._held: dict[str, _Held] = {}
        self._held_values = 0

    @property
    def filters(self) -> list[str]:
        """None covers another, as a broker may then send a message twice."""
        wanted = list(dict.fromkeys(as_filter(each.template) for each, _, _ in self._inputs))
        return [each for each in wanted if not any(other != each and covers(other, each) for other in wanted)]

    def read(self, topic: str, payload: bytes, now_s: float) -> list[Decoded]:
        """Raises TelefillError if no part of the payload can be used."""
        levels, decoded, problem = topic.split("/"), [], None
        matching = [each for each in self._inputs if covers(as_filter(each[0].template), topic)]
        for source, template, sources in [each for each in matching if each[2]] or matching[:1]:
            vehicle = levels[template.index(VEHICLE)] if VEHICLE in template else source.vehicle
            if payload.startswith(MAGIC):
                return [Decoded(check_name("vehicle", vehicle or ""), payload, now_s)]
            for record in shapes.records(payload, source, _topic_path(levels, template)):
                try:
                    name = vehicle if vehicle is not None else _vehicle_in(record, source)
                    if name not in self._keepers:
                        check_name("vehicle", name)
                    fields = naming.mapped(record, sources) if sources else self._named(record, source)
                    if not fields:
                        raise naming.nothing_matched(
                            record.fields, [each.path or key for key, each in sources.items()]
                        )
                    decoded += self._timed(Decoded(name, fields, now_s), record, source)
                    problem = False
                except TelefillError as error:
                    problem = error if problem is None else problem
        if problem is not False:
            raise problem or TelefillError("it holds no rows")
        return decoded

    def pull(self, now_s: float) -> list[Decoded]:
        """The messages that have waited long enough for their unit. Call it by `next_due_s`."""
        decoded = []
        for vehicle in [name for name, held in self._held.items() if held.due_s <= now_s]:
            waiting, keeper = self._held.pop(vehicle).waiting, self._keeper(vehicle)
            self._held_values -= sum(len(each.message) for each, _ in waiting)
            arrivals: dict[str, list[tuple[float, float]]] = {}
            for each, stamp in waiting:
                if stamp and not stamp[2]:
                    arrivals.setdefault(stamp[0], []).append((stamp[1], each.arrived_s))
            units = {key: stamps.unit_by_pace(pairs) for key, pairs in arrivals.items()}
            for key, per_s in units.items():
                # One count alone settles nothing, so the next ones are held too.
                keeper.counter(key).per_s = per_s if len(arrivals[key]) > 1 else None
            decoded += [
                _stamped(each, keeper, stamp and (*stamp[:2], stamp[2] or units[stamp[0]]))
                for each, stamp in waiting
            ]
        self.next_due_s = min((held.due_s for held in self._held.values()), default=math.inf)
        return decoded

    def _named(self, record: shapes.Record, source: Input) -> dict[str, Any]:
        fields = record.fields
        if (
            not (TIME_KEY in fields and self._known.issuperset(fields.keys() - {TIME_KEY}))
            and MARKS_KEY not in fields
        ):
            taken = (source.time, source.vehicle_path)
            fields = self._naming.named(
                record._replace(fields={k: v for k, v in fields.items() if k not in taken})
            )
        if record.is_bare_text and self._text_channels.isdisjoint(fields):
            raise TelefillError(
                f"{next(iter(record.fields.values()))[:40]!r} is not JSON, line protocol or a number, "
                "nor is its topic a discrete channel's"
            )
        if self._known and self._known.isdisjoint(fields) and MARKS_KEY not in fields:
            raise naming.nothing_matched(
                [path for path in record.fields if not stamps.time_key([path])], sorted(self._known)
            )
        return fields

    def _timed(self, decoded: Decoded, record: shapes.Record, source: Input) -> list[Decoded]:
        vehicle, _, now_s = decoded
        keeper, held, stamp = self._keeper(vehicle), self._held.get(vehicle), None
        if MARKS_KEY in record.fields:
            return [decoded]
        if key := self._time_key(record, source):
            try:
                count, unit = stamps.as_count(record.fields[key])
            except TelefillError as error:
                raise TelefillError(f"its time {key[:60]!r}: {error}") from None
            stamp = (
                key,
                count,
                self._per_s(
                    keeper.counter(key), count, unit or source.time_unit or stamps.named_unit(key), now_s
                ),
            )
        if not held and (stamp is None or stamp[2]):
            return [_stamped(decoded, keeper, stamp)]

        held = self._held.setdefault(vehicle, _Held(now_s + LONGEST_HOLD_S))
        held.waiting.append((decoded, stamp))
        self._held_values += len(decoded.message)
        first, first_stamp = held.waiting[0]
        if stamp and first_stamp and stamp[0] == first_stamp[0] and stamp[1] != first_stamp[1]:
            held.due_s = min(held.due_s, first.arrived_s + stamps.SHORTEST_PACE_S)
        return self.pull(math.inf if self._held_values > MAX_HELD_VALUES else now_s)

    def _time_key(self, record: shapes.Record, source: Input) -> str | None:
        if source.time is None:
            fields = record.fields
            return (
                TIME_KEY
                if fields.get(TIME_KEY) is not None
                else stamps.time_key(
                    path for path, value in fields.items() if value is not None and path not in self._known
                )
            )
        if source.time != ARRIVAL and source.time not in record.fields:
            raise naming.nothing_matched(record.fields, [source.time])
        return None if source.time == ARRIVAL else source.time

    def _per_s(self, counter: stamps.Counter, count: float, unit: str | None, now_s: float) -> int | None:
        if unit or counter.per_s:
            return stamps.PER_S[unit] if unit else counter.per_s
        per_s = stamps.unit_by_size(count)
        is_now = abs(count / per_s - now_s - self.unix_offset_s) < NEAR_UNIX_TIME_S
        return per_s if is_now or isinstance(count, float) or count < stamps.SMALLEST_FINE_COUNT else None

    def _keeper(self, vehicle: str) -> stamps.Timekeeper:
        keeper = self._keepers.pop(vehicle, None) or stamps.Timekeeper(self.unix_offset_s)
        if len(self._keepers) >= 2 * self._max_vehicles:
            del self._keepers[next(iter(self._keepers))]  # the longest silent
        self._keepers[vehicle] = keeper
        return keeper


def _stamped(
    decoded: Decoded, keeper: stamps.Timekeeper, stamp: tuple[str, float, int | None] | None
) -> Decoded:
    _, fields, now_s = decoded
    assert isinstance(fields, dict)
    fields[TIME_KEY] = (
        keeper.stamped_s(stamp[0], stamp[1], stamp[2] or 1, now_s)
        if stamp
        else keeper.unstamped_s(fields.keys() - {TIME_KEY}, now_s)
    )
    return decoded


def _topic_path(levels: list[str], template: list[str]) -> str:
    """The levels that wildcards stand for, or else the last."""
    wild = [
        level for place, level in enumerate(levels) if template[min(place, len(template) - 1)] in ("+", "#")
    ]
    return ".".join(wild or levels[-1:])


def _vehicle_in(record: shapes.Record, source: Input) -> str:
    name = record.fields.get(str(source.vehicle_path))
    if not isinstance(name, str | int):
        raise naming.nothing_matched(record.fields, [str(source.vehicle_path)])
    return as_level(str(name))
