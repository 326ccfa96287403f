"""Filling many vehicles' samples as they arrive. It has no sockets, and is handed the time."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from telefill import guess, intake, turns, wire
from telefill.advising.advice import Advice
from telefill.advising.adviser import Adviser
from telefill.channels import Channel
from telefill.config import ConfigSource, as_config
from telefill.derived import Derivation, Subject
from telefill.discovery import ChannelFinder
from telefill.drift import Watch
from telefill.errors import TelefillError
from telefill.filler import Filler, ModelHealth
from telefill.making import Maker
from telefill.model import DEFAULT, Model, ModelSource, as_models
from telefill.pacing import Cursor, LiveSegment, StreamName
from telefill.rate_finder import MAX_SAMPLES_FOR_RATE, RateFinder
from telefill.regimes import REGIME_KEY
from telefill.samples import Samples, Track
from telefill.turns import Job
from telefill.vehicle import Counters, Fleet, Vehicle

# Stored cells of 8 bytes. A vehicle gets its share of the first, up to the second.
MAX_FLEET_CELLS, MAX_VEHICLE_CELLS = 16_000_000, 1_000_000
FEWEST_STORED_ROWS = 16
# Of rows that are made before they are due: one stream's, and the whole fleet's in channels.
MOST_TICKS_AHEAD, MAX_CELLS_AHEAD = 8, 100_000
EXPLAIN_ABSENCE_AFTER_BATCHES = 50
FORGET_AFTER_S = 600.0

log = logging.getLogger(__name__)


class Row(NamedTuple):
    vehicle: str
    stream: StreamName
    fields: wire.Fields
    due_s: float


class Stream:
    """Push messages in and pull rows out. `now_s` is any local clock that never goes back."""

    def __init__(
        self,
        *,
        model: ModelSource = DEFAULT,
        config: ConfigSource = None,
        rate_hz: float | None = None,
        delay_s: float | None = None,
        realistic: bool = False,
        seed: int = 0,
        derivations: Sequence[Derivation] = (),
    ) -> None:
        self.models = as_models(model)
        self.config = as_config(config).overridden(rate_hz=rate_hz, delay_s=delay_s)
        self.rate_hz = self.config.rate_hz or (self.model.manifest.rate_hz if self.model else None)
        self.counters = Counters()
        self.health = ModelHealth(error=self.models.problem)
        self.vehicles: dict[str, Vehicle] = {}
        self.next_due_s = math.inf
        self.prepare_from_s = -math.inf  # before then, what `prepare` makes would probably be wasted
        self.backlog_s = 0.0  # how far behind whatever takes the rows is, which slows the advice
        trained = self.models.channels
        described = guess.merge_channels(trained, self.config.channels)
        grows = not described
        for derivation in derivations:
            merged = guess.merge_channels(derivation.channels, self.config.channels)
            described |= {name: channel for name, channel in merged.items() if name not in trained}
        self.channels = ChannelFinder(described, grows=grows, if_heard=self.config.preset_channels)
        self._all_derivations = derivations
        self._batches_without: Counter[Derivation] = Counter()
        for name in {name for each in derivations for name in each.outputs} & described.keys():
            raise TelefillError(f"{name} is a measured channel, so no model can publish under that name")
        if not grows:
            self.config.advice.check_names(self.channels.schema.channels)
        self._rate_finder = RateFinder()
        self._waiting: list[tuple[str, intake.Delivery, float]] = []  # until there is a rate
        self._to_prepare: dict[str, Vehicle] = {}
        self._texture_seed = seed if realistic else None
        self._fleet = Fleet(self._filler(), self.config, self.counters, self.channels, max_rows=0)
        self.watch = Watch(self._fleet.filler)
        self._reconfigure()

    @property
    def model(self) -> Model | None:
        """The trained one."""
        return self.models.trained

    def push(self, vehicle: str, message: wire.Message, now_s: float) -> None:
        """Take one message. A bad one is counted, and raises TelefillError with the reason."""
        self.counters.messages += 1
        try:
            delivery = intake.read(message, self.channels, self.counters)
        except TelefillError:
            self.counters.bad_payloads += 1
            raise
        finally:
            if self.channels.schema is not self._fleet.filler.schema:
                self._reconfigure()
        if self.rate_hz:
            self._add(vehicle, delivery, now_s)
        elif delivery.samples:
            self._wait_for_rate(vehicle, delivery, now_s)

    def pull(self, now_s: float, *, briefly: bool = False) -> Iterator[Row]:
        """Every row that is due, in order within each vehicle's stream. Rows are made as they are taken.

        `briefly` stops after a batch or two, for a caller that has messages to read between them.
        """
        return chain.from_iterable(self.pull_batches(now_s, briefly=briefly))

    def pull_batches(self, now_s: float, *, briefly: bool = False) -> Iterator[list[Row]]:
        """As `pull`. Whatever a batch's rows need not wait for is done after they are taken."""
        alone = len(self.vehicles) == 1
        while due := [vehicle for vehicle in self.vehicles.values() if vehicle.due_s <= now_s]:
            for queue in turns.queues(due):
                for jobs in islice(turns.batches(queue, now_s, alone=alone), briefly or None):
                    self._maker.make(jobs, 0 if alone else self._ticks_ahead())
                    yield self._take_rows(jobs)
                    self._advise(jobs)
                    self.watch.look(jobs, len(self.vehicles))
                    self._tidy(jobs)
            if briefly:
                break
        self.next_due_s = math.inf
        for name, vehicle in (before := list(self.vehicles.items())):
            self.next_due_s = min(self.next_due_s, vehicle.due_s)
            if vehicle.due_s == math.inf and (
                not vehicle.segments or now_s - vehicle.heard_s > FORGET_AFTER_S
            ):
                self._forget(name)
        if len(self.vehicles) < len(before):
            self._share_memory()

    def prepare(self, until_s: float) -> bool:
        """For idle time: make a batch of rows that no sample is expected to change, if one is due by then.

        `pull` yields the same rows either way, but sooner and for less. False if there was nothing to do.
        """
        waiting = self._to_prepare
        soon = (vehicle.segments[0] for vehicle in waiting.values() if vehicle.due_s <= until_s)
        # The later it is done, the more vehicles share its inference.
        if not any(segment.needs_filling_by(until_s) for segment in soon):
            return False
        soonest = sorted(waiting.values(), key=lambda vehicle: vehicle.due_s)
        self._maker.make(turns.ahead((waiting.pop(each.name) for each in soonest), self._ticks_ahead()))
        return True

    def use(self, model: ModelSource) -> None:
        """Fill the next rows with this model. The rate stays; the default fills channels that it lacks."""
        models = as_models(model)
        if models.trained:
            self.channels.describe(self.described_by(models.trained))
        self.models, self.health = models, ModelHealth(self.health.failed_rows, models.problem)
        if self.model and not self.rate_hz:
            self._start_at(self.model.manifest.rate_hz)
        else:
            self._reconfigure()

    def described_by(self, model: Model) -> dict[str, Channel]:
        """The model's channels, with the config's details. It raises if the two disagree."""
        trained = model.manifest.channels
        merged = guess.merge_channels(trained, self.config.channels)
        return guess.complete({name: merged[name] for name in trained}, {}).channels

    def take_advice(self) -> dict[str, Advice]:
        """By vehicle, the rate advice that `pull` has changed or renewed since this was last called."""
        advice = {}
        for name, vehicle in self.vehicles.items() if self._adviser.sensors else ():
            course = vehicle.segments[-1].course
            if course.unsent:
                advice[name], course.unsent = course.unsent, None
        return advice

    def flush(self) -> list[Row]:
        """The rows up to each vehicle's last sample, without waiting. The vehicles are then forgotten."""
        if not self.rate_hz and self._waiting:
            self._start_at(self._rate_finder.rate_hz())
        for vehicle in self.vehicles.values():
            vehicle.close()
        return list(self.pull(max((vehicle.heard_s for vehicle in self.vehicles.values()), default=0.0)))

    def _ticks_ahead(self) -> int:
        """None while the model fails, as a row that is made twice would count twice as failed."""
        cells = 2 * len(self.vehicles) * len(self.channels.schema)
        return 0 if self.health.error else min(MAX_CELLS_AHEAD // cells, MOST_TICKS_AHEAD)

    def _filler(self) -> Filler:
        schema, rate_hz = self.channels.schema, self.rate_hz or 1.0
        filler = Filler(
            schema,
            self.config,
            rate_hz,
            self.model,
            default=self.models.default,
            texture_seed=self._texture_seed,
        )
        filler.health = self.health
        return filler

    def _reconfigure(self) -> None:
        before, schema = self._fleet.filler.schema, self.channels.schema
        self._fleet.filler = self._filler()
        self._adviser = Adviser(self._fleet.filler, self.config)
        earlier, self.watch = self.watch, Watch(self._fleet.filler)
        self.watch.continue_from(earlier)
        self._maker = Maker(self._fleet.filler, self.watch)
        # Where channels are learnt from messages, a measurement can turn up under a derived name.
        self._derivations = [
            each for each in self._all_derivations if schema.index.keys().isdisjoint(each.outputs)
        ]
        self._share_memory()
        for vehicle in self.vehicles.values():
            for segment in vehicle.segments:
                segment.buffer.adapt(before, schema)
                segment.forget_rows()

    def _share_memory(self) -> None:
        """Names that were heard once or twice take no share from vehicles that need one."""
        storing = sum(vehicle.samples >= FEWEST_STORED_ROWS for vehicle in self.vehicles.values())
        cells = min(MAX_VEHICLE_CELLS, MAX_FLEET_CELLS // (storing + 1))
        self._fleet.max_rows = max(cells // max(len(self.channels.schema), 1), FEWEST_STORED_ROWS)

    def _wait_for_rate(self, vehicle: str, delivery: intake.Delivery, now_s: float) -> None:
        self._waiting.append((vehicle, delivery, now_s))
        finder, header = self._rate_finder, delivery.header
        shown = [finder.add(vehicle, each.time_us, each.columns, now_s) for each in delivery.samples]
        if header and header.rate_hz:
            self._start_at(header.rate_hz)
        # Thinned stamps do not show the readings' rate, and their sampler will soon say it.
        elif (any(shown) and not header) or finder.count >= MAX_SAMPLES_FOR_RATE:
            self._start_at(finder.rate_hz())

    def _start_at(self, rate_hz: float) -> None:
        if not self.model:
            log.info("guessed rate: %g Hz (set another with --rate)", rate_hz)
        self.rate_hz = rate_hz
        self._reconfigure()
        for waiting in self._waiting:
            self._add(*waiting)
        self._rate_finder, self._waiting = RateFinder(), []

    def _add(self, name: str, delivery: intake.Delivery, now_s: float) -> None:
        vehicle = self.vehicles.get(name)
        if vehicle is None:
            if not delivery.samples:
                return
            if len(self.vehicles) >= self.config.mqtt.max_vehicles:
                silent = next((each for each in self.vehicles.values() if each.due_s == math.inf), None)
                if silent is None:
                    self.counters.over_limit += 1
                    return
                self._forget(silent.name)
            vehicle = self.vehicles[name] = Vehicle(name, self._fleet)
        was_new = vehicle.samples < FEWEST_STORED_ROWS
        vehicle.add(delivery.header, delivery.samples, now_s)
        if was_new and vehicle.samples >= FEWEST_STORED_ROWS:
            self._share_memory()
        self.next_due_s = min(self.next_due_s, vehicle.due_s)
        if not vehicle.segments:
            self._forget(name)
        elif len(self.vehicles) == 1 and vehicle.segments[0].can_foresee():
            # With no batch to wait for, a row can be made while it waits for its last samples.
            self._to_prepare[name], self.prepare_from_s = vehicle, vehicle.segments[0].clock.settled_s

    def _forget(self, name: str) -> None:
        del self.vehicles[name]
        self._to_prepare.pop(name, None)

    def _take_rows(self, jobs: list[Job]) -> list[Row]:
        rows, subjects, live = [], [], 0
        for vehicle, segment, ticks in jobs:
            for cursor, tick in ticks:
                fields = cursor.made.pop(tick)
                due_s = cursor.due_s if tick == cursor.due_tick else segment.due_s(cursor, tick)
                segment.advance(cursor, tick, empty=len(fields) == 1)
                if len(fields) > 1 and not cursor.parked:
                    rows.append(Row(vehicle.name, cursor.stream, fields, due_s))
                    live += cursor is segment.live
                    if self._derivations:
                        subjects.append((segment, cursor, fields))
            vehicle.reschedule()
        if subjects:
            self._derive(subjects)
        self.counters.live_rows += live
        self.counters.dense_rows += len(rows) - live
        return rows

    def _advise(self, jobs: list[Job]) -> None:
        due, tracks = [], list[Track]()
        for vehicle, segment, _ in jobs if self._adviser.sensors else ():
            time_us = max(segment.grid.time_us(segment.live.tick - 1), segment.clock.newest_us)
            if (
                vehicle.sends_unsampled
                and not segment.closed
                and self._adviser.is_due(segment.course, time_us, segment.clock, len(self.vehicles))
            ):
                due.append((len(tracks), time_us, segment.course, segment.clock))
                tracks.append(segment.buffer.track())
        if due:
            self._adviser.consider(Samples(self.channels.schema, tracks), due, self.backlog_s)

    def _tidy(self, jobs: list[Job]) -> None:
        filler = self._fleet.filler
        for vehicle, segment, _ in jobs:
            if segment.buffer.has_grown() or len(segment.buffer) >= self._fleet.max_rows:
                oldest_us = filler.grid.time_us(min(segment.live.tick, segment.dense.tick))
                history_us = -int(filler.context_us.min(initial=0)) + 1
                segment.buffer.trim(min(oldest_us, segment.watched_us) - history_us, filler.schema)
            if segment.can_foresee():
                self._to_prepare[vehicle.name] = vehicle

    def _derive(self, rows: list[tuple[LiveSegment, Cursor, wire.Fields]]) -> None:
        subjects = [Subject(fields, cursor.memory) for _, cursor, fields in rows]
        for derivation in self._derivations:
            derivation.add_to(subjects, self._fleet.filler.grid.rate_hz)
            self._explain_absence(derivation, rows[-1][2])
        for segment, cursor, fields in rows:
            if cursor is segment.live:
                segment.course.regime = str(fields[REGIME_KEY]) if REGIME_KEY in fields else None

    def _explain_absence(self, derivation: Derivation, fields: wire.Fields) -> None:
        if absent := [name for name in derivation.channels if name not in fields]:
            self._batches_without[derivation] += 1
            if self._batches_without[derivation] == EXPLAIN_ABSENCE_AFTER_BATCHES:
                log.warning("rows get no %s while they lack %s", derivation.outputs[0], ", ".join(absent[:8]))
