"""Filling many vehicles' samples as they arrive. It has no sockets, and is handed the time."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from telefill import guess, wire
from telefill.arrays import US_PER_S
from telefill.channels import TIME_KEY
from telefill.config import Config, as_config
from telefill.discovery import ChannelFinder, RateFinder
from telefill.errors import TelefillError
from telefill.filler import Filler, ModelHealth
from telefill.model import Model, as_model
from telefill.pacing import Cursor, LiveSegment, StreamName
from telefill.samples import Queries, Samples
from telefill.vehicle import Counters, Fleet, Vehicle

# Stored cells of 8 bytes. A vehicle gets its share of the first, up to the second.
MAX_FLEET_CELLS, MAX_VEHICLE_CELLS = 16_000_000, 1_000_000
ROWS_PER_BATCH = 128
STORED_CELLS_PER_BATCH = 200_000
FORGET_AFTER_S = 600.0


class Row(NamedTuple):
    vehicle: str
    stream: StreamName
    fields: wire.Fields
    due_s: float


class _Job(NamedTuple):
    vehicle: Vehicle
    segment: LiveSegment
    ticks: list[tuple[Cursor, int]]


class Stream:
    """Push messages in and pull rows out. `now_s` is any local clock that never goes back."""

    def __init__(
        self,
        *,
        model: Model | str | Path | None = None,
        config: Config | str | Path | None = None,
        rate_hz: float | None = None,
        delay_s: float | None = None,
        realistic: bool = False,
        seed: int = 0,
    ) -> None:
        self.model = as_model(model)
        self.config = as_config(config).overridden(rate_hz=rate_hz, delay_s=delay_s)
        self.rate_hz = self.config.rate_hz or (self.model.manifest.rate_hz if self.model else None)
        self.counters = Counters()
        self.health = ModelHealth()
        self.vehicles: dict[str, Vehicle] = {}
        self.next_due_s = math.inf
        trained = self.model.manifest.channels if self.model else {}
        self.channels = ChannelFinder(guess.merge_channels(trained, self.config.channels))
        if TIME_KEY in self.channels.schema.index:
            raise TelefillError(f"a channel cannot be named '{TIME_KEY}': that key carries the time")
        self._rate_finder = RateFinder()
        self._texture_seed = seed if realistic else None
        delay_us = round(self.config.stream_delay_s * US_PER_S)
        self._fleet = Fleet(self._filler(), delay_us, self.counters, discrete=(), max_rows=0)
        self._reconfigure()

    def push(self, vehicle: str, message: Mapping[str, Any] | bytes, now_s: float) -> None:
        """Take one message. A bad one is counted, and raises TelefillError with the reason."""
        self.counters.messages += 1
        try:
            fields = wire.decode(message) if isinstance(message, bytes) else message
            stamp_us = wire.stamp_us(fields)
            if self.channels.update(fields):
                self._reconfigure()
            columns, values = self._readings(fields)
        except TelefillError:
            self.counters.bad_payloads += 1
            raise
        if columns and self.rate_hz:
            self._add(vehicle, stamp_us, columns, values, now_s)
        elif columns and (rate_hz := self._rate_finder.add(vehicle, stamp_us, columns, values, now_s)):
            self._start_at(rate_hz)

    def pull(self, now_s: float) -> Iterator[Row]:
        """Every row that is due, in order within each vehicle's stream. Rows are made as they are taken."""
        while due := [vehicle for vehicle in self.vehicles.values() if vehicle.due_s <= now_s]:
            for jobs in self._batches(due, now_s):
                yield from self._fill(jobs)
        self.next_due_s = math.inf
        for name, vehicle in list(self.vehicles.items()):
            self.next_due_s = min(self.next_due_s, vehicle.due_s)
            if vehicle.due_s == math.inf and now_s - vehicle.heard_s > FORGET_AFTER_S:
                del self.vehicles[name]

    def flush(self) -> list[Row]:
        """The rows up to each vehicle's last sample, without waiting. The vehicles are then forgotten."""
        if not self.rate_hz and self._rate_finder.waiting:
            self._start_at(self._rate_finder.rate_hz())
        for vehicle in self.vehicles.values():
            vehicle.close()
        return list(self.pull(max((vehicle.heard_s for vehicle in self.vehicles.values()), default=0.0)))

    def _filler(self) -> Filler:
        schema, rate_hz = self.channels.schema, self.rate_hz or 1.0
        filler = Filler(schema, self.config, rate_hz, self.model, texture_seed=self._texture_seed)
        filler.health = self.health
        return filler

    def _reconfigure(self) -> None:
        schema = self.channels.schema
        self._layout = wire.RowLayout(schema)
        self._fleet.filler = self._filler()
        self._fleet.discrete = frozenset(schema.discrete.nonzero()[0].tolist())
        self._share_memory()
        for vehicle in self.vehicles.values():
            for segment in vehicle.segments:
                segment.buffer.widen(len(schema))

    def _share_memory(self) -> None:
        cells = min(MAX_VEHICLE_CELLS, MAX_FLEET_CELLS // max(len(self.vehicles), 1))
        self._fleet.max_rows = max(cells // max(len(self.channels.schema), 1), 16)

    def _start_at(self, rate_hz: float) -> None:
        self.rate_hz = rate_hz
        self._reconfigure()
        for waiting in self._rate_finder.waiting:
            self._add(*waiting)
        self._rate_finder = RateFinder()

    def _readings(self, fields: Mapping[str, Any]) -> tuple[list[int], list[wire.Value]]:
        index, discrete = self.channels.schema.index, self._fleet.discrete
        columns, values, recognised = [], [], False
        for name, value in fields.items():
            column = index.get(name)
            if column is None:
                continue
            recognised = True
            if type(value) is not float or value - value != 0:
                if wire.is_missing(value):
                    continue
                if (value := wire.reading(value, discrete=column in discrete)) is None:
                    self.counters.bad_values += 1
                    continue
            columns.append(column)
            values.append(value)
        if not recognised:
            raise TelefillError(f"none of its keys is a channel ({', '.join(list(index)[:4])}, ...)")
        return columns, values

    def _add(
        self, name: str, stamp_us: int, columns: list[int], values: list[wire.Value], now_s: float
    ) -> None:
        vehicle = self.vehicles.get(name)
        if vehicle is None:
            if len(self.vehicles) >= self.config.mqtt.max_vehicles:
                silent = next((each for each in self.vehicles.values() if each.due_s == math.inf), None)
                if silent is None:
                    self.counters.over_limit += 1
                    return
                del self.vehicles[silent.name]
            vehicle = self.vehicles[name] = Vehicle(name, self._fleet)
            self._share_memory()
        vehicle.add(stamp_us, columns, values, now_s)
        self.next_due_s = min(self.next_due_s, vehicle.due_s)

    def _batches(self, due: list[Vehicle], now_s: float) -> Iterator[list[_Job]]:
        jobs: list[_Job] = []
        rows = cells = 0
        for vehicle in due:
            vehicle.release_late_samples(now_s)
            segment = vehicle.segments[0]
            ticks = [
                (cursor, tick)
                for cursor in (segment.live, segment.dense)
                for tick in segment.due_ticks(cursor, now_s)[:ROWS_PER_BATCH]
            ]
            if ticks:
                jobs.append(_Job(vehicle, segment, ticks))
                rows, cells = rows + len(ticks), cells + len(segment.buffer) * segment.buffer.width
            else:
                vehicle.drop_finished_segment()
                if not vehicle.segments:
                    del self.vehicles[vehicle.name]
            if rows >= ROWS_PER_BATCH or cells >= STORED_CELLS_PER_BATCH:
                yield jobs
                jobs, rows, cells = [], 0, 0
        if jobs:
            yield jobs

    def _fill(self, jobs: list[_Job]) -> list[Row]:
        filler = self._fleet.filler
        wanted = [
            (number, tick, cursor.delay_us) for number, job in enumerate(jobs) for cursor, tick in job.ticks
        ]
        track, ticks, delays_us = np.array(wanted).T
        times_us = filler.grid.times_us(ticks)
        samples = Samples(filler.schema, [job.segment.buffer.track() for job in jobs])
        filled = filler.fill(samples, Queries(track, times_us, times_us + delays_us))
        messages = self._layout.fields(filler.grid.times_s(ticks), filled)

        rows = []
        labelled = [filler.schema.names[column] for column in self._fleet.discrete]
        history_us = -int(filler.context_us.min(initial=0)) + 1
        for vehicle, segment, due_ticks in jobs:
            for (cursor, tick), fields in zip(due_ticks, messages, strict=False):
                segment.advance(cursor, tick, empty=len(fields) == 1)
                if len(fields) > 1 and not cursor.parked:
                    for name in fields.keys() & labelled if labelled else ():
                        fields[name] = segment.buffer.labels[float(fields[name])]
                    rows.append(Row(vehicle.name, cursor.stream, fields, segment.due_s(cursor, tick)))
            if segment.buffer.has_grown() or len(segment.buffer) >= self._fleet.max_rows:
                oldest_tick = min(segment.live.tick, segment.dense.tick)
                segment.buffer.trim(filler.grid.time_us(oldest_tick) - history_us, filler.schema)
            vehicle.reschedule()
        live = sum(row.stream == "live" for row in rows)
        self.counters.live_rows += live
        self.counters.dense_rows += len(rows) - live
        return rows
