"""From logs, a config and a model to what is measured: channels, tolerances and unseen flights."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from telefill import guess
from telefill.arrays import US_PER_S
from telefill.channels import TIME_KEY, Channel, Schema
from telefill.config import Config, Sampling
from telefill.errors import TelefillError
from telefill.filler import Filler
from telefill.kinds import Quantity
from telefill.model import Model, ModelSource, as_models
from telefill.samples import Track
from telefill.sampling import marks
from telefill.sampling.parcel import bound_of
from telefill.segments import split
from telefill.table import Table, has_value
from telefill_ground import tolerances
from telefill_ground.evaluation import excerpts
from telefill_ground.evaluation.excerpts import Stretch
from telefill_ground.evaluation.fingerprints import Memory
from telefill_ground.evaluation.results import FlightResult
from telefill_ground.evaluation.wording import listed

FEWEST_ROWS = 10


class Subject(NamedTuple):
    """A quantity that the logs hold, and the column that its figures are read from."""

    quantity: Quantity
    column: int
    kind: str
    unit: str
    tolerance: float
    interval_s: float


@dataclass(frozen=True)
class Study:
    schema: Schema
    config: Config  # complete: with every channel, its tolerance, and the rate
    filler: Filler  # without the trained model, if that has seen every flight
    subjects: list[Subject]
    flights: list[FlightResult]
    stretches: list[Stretch]  # those to measure
    longest: Stretch  # whole, even if only excerpts are measured
    tolerances_suggested: bool
    notes: list[str]

    @property
    def duration_s(self) -> float:
        return sum(stretch.duration_s for stretch in self.stretches)


def prepare(tables: Mapping[str, Table], config: Config, source: ModelSource) -> Study:
    """`tables` are whole flights by name."""
    notes: list[str] = []
    model, default, _ = as_models(source)
    for name, table in tables.items():
        with _naming(name):
            marks.refuse_thinned(table.columns)
    described = guess.merge_channels(model.manifest.channels if model else {}, config.channels)
    described.pop(TIME_KEY, None)
    names, tables = _spelled_alike(tables, list(described))
    if TIME_KEY in names:
        names.remove(TIME_KEY)
        notes.append(f"Not counted, as messages carry their time under that name: {TIME_KEY}.")
    schema = _schema(list(tables.values()), names, described, bool(config.channels), notes)
    rate_hz = config.rate_hz or (model.manifest.rate_hz if model else guess.rate_hz(list(tables.values())))

    by_flight = {}
    for name, table in tables.items():
        with _naming(name):
            by_flight[name] = _stretches(name, table, schema, config.gap_limit_s(rate_hz))
    if not any(by_flight.values()):
        raise TelefillError(f"no log has {FEWEST_ROWS} rows of unbroken samples; give it longer ones")
    if short := [name for name, stretches in by_flight.items() if not stretches]:
        notes.append(f"Skipped, with under {FEWEST_ROWS} unbroken rows of these channels: {listed(short)}.")
    flights = _recognised({name: each for name, each in by_flight.items() if each}, schema, model)
    if all(flight.used_for for flight in flights):
        model = None
    counted = [stretch for flight in flights if flight.counted for stretch in by_flight[flight.name]]

    suggested = all(channel.tolerance is None for channel in config.channels.values())
    max_silence_s = tolerances.max_silence_s(config, rate_hz) if suggested else config.max_silence_s
    stretches = excerpts.choose(counted, max_silence_s)
    if suggested:
        found = tolerances.suggest(schema, excerpts.joined(stretches))
        schema = Schema(
            {
                name: msgspec.structs.replace(channel, tolerance=found.get(name, 0.0))
                for name, channel in schema.channels.items()
            }
        )
    subjects = _subjects(schema, stretches)
    if not subjects:
        raise TelefillError("no channel has two usable readings; give it logs with more in them")
    complete = Config(
        rate_hz=rate_hz,
        max_silence_s=max_silence_s,
        max_gap_s=config.max_gap_s,
        delay_s=config.delay_s,
        channels=schema.channels,
        sampler=Sampling(format=config.sampler.format),
    )
    filler = Filler(schema, complete, rate_hz, model, default=default)
    longest = max(counted, key=lambda stretch: stretch.duration_s)
    return Study(schema, complete, filler, subjects, flights, stretches, longest, suggested, notes)


@contextmanager
def _naming(flight: str) -> Iterator[None]:
    try:
        yield
    except TelefillError as error:
        raise TelefillError(f"{flight}: {error}") from error


def _spelled_alike(tables: Mapping[str, Table], described: list[str]) -> tuple[list[str], dict[str, Table]]:
    """The columns that have a value, and the tables with one spelling for each."""
    names: dict[str, None] = {}
    spelled = {}
    for flight, table in tables.items():
        spelled[flight] = table = table.spelled_as([*described, *names])
        names |= {name: None for name, column in table.columns.items() if has_value(column).any()}
    return list(names), spelled


def _schema(
    tables: Sequence[Table],
    names: list[str],
    described: Mapping[str, Channel],
    config_chooses: bool,
    notes: list[str],
) -> Schema:
    missing = [name for name in described if name not in names]
    if described and len(missing) == len(described):
        raise TelefillError(
            f"none of the expected channels ({listed(missing)}) is among the columns ({listed(names)}); "
            "check the model and the config"
        )
    if missing:
        notes.append(f"The logs have no value for {listed(missing)}.")
    others = [name for name in names if name not in described]
    if others and config_chooses:
        notes.append(f"Not in the config, so not counted: {listed(others)}.")
    channels = {**described, **dict.fromkeys([] if config_chooses else others, Channel())}
    data = {
        name: np.concatenate([table.columns[name] for table in tables if name in table.columns])
        for name, channel in channels.items()
        if name in names and channel.kind in (None, "angle")
    }
    return guess.complete(channels, data)


def _stretches(name: str, table: Table, schema: Schema, max_gap_s: float) -> list[Stretch]:
    stretches = []
    for time_us, values, _ in split(table, schema, max_gap_s).tracks:
        sampled = ~np.isnan(values).all(1)
        if sampled.sum() < FEWEST_ROWS:
            continue
        if not sampled.all():
            time_us, values = time_us[sampled], values[sampled]
        labels = {}
        for column in np.flatnonzero(schema.discrete & ~np.isnan(values).all(0)).tolist():
            rows = np.flatnonzero(~np.isnan(values[:, column]))
            cells = table.columns[schema.names[column]][values[rows, column].astype(np.intp)].tolist()
            places: dict[object, int] = {}
            values[rows, column] = [places.setdefault(cell, len(places)) for cell in cells]
            labels[column] = list(places)
        stretches.append(Stretch(name, Track(time_us, values), labels))
    return stretches


def _recognised(
    by_flight: Mapping[str, list[Stretch]], schema: Schema, model: Model | None
) -> list[FlightResult]:
    """Seen flights count only when there is no other, and then the model takes no part."""
    memory = Memory((model.manifest.fingerprints or []) if model else [])
    uses = {name: memory.use_of(schema, [each.track for each in parts]) for name, parts in by_flight.items()}
    return [
        FlightResult(
            name=name,
            duration_s=sum(each.duration_s for each in parts),
            readings=sum(each.readings for each in parts),
            used_for=uses[name],
            counted=not uses[name] or all(uses.values()),
        )
        for name, parts in by_flight.items()
    ]


def _subjects(schema: Schema, stretches: Sequence[Stretch]) -> list[Subject]:
    sampled = [~np.isnan(schema.usable(stretch.track.values)) for stretch in stretches]
    counts = np.sum([each.sum(0) for each in sampled], axis=0)
    subjects = []
    for quantity in schema.quantities:
        column = quantity.columns[int(counts[quantity.columns].argmax())]
        interval_s = guess.usual_interval_s(
            stretch.track.time_us[each[:, column]] / US_PER_S
            for stretch, each in zip(stretches, sampled, strict=True)
        )
        if interval_s:
            channel = schema.channels[schema.names[column]]
            tolerance = bound_of(quantity, schema).tolerance
            kind = "position" if channel.kind in ("latitude", "longitude") else str(channel.kind)
            unit = quantity.error_unit or channel.unit or ""
            subjects.append(Subject(quantity, column, kind, unit, tolerance, interval_s))
    return subjects
