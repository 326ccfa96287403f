"""Watching a model's error on live samples, and benching it on channels where a plain method beats it."""

import logging
import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from telefill.arrays import Bools, Floats, Ints
from telefill.filler import MODEL, Filler
from telefill.samples import LAST, Queries, Samples, Track
from telefill.tally import STRETCH_US, Tally, judged_rows, stretch_bounds
from telefill.trials import default_scores
from telefill.turns import Job
from telefill.vehicle import Vehicle

STREAMS = ("live", "dense")
# What bounds the cost: a larger fleet has only a share of its stretches judged.
FULLY_WATCHED_VEHICLES = 8
# There, they are left until two have passed, as judging two costs little more than judging one.
STRETCHES_IN_A_FLEET_US = 2.5 * STRETCH_US
# The model's runtime keeps the memory of its largest batch.
PROBES_AT_ONCE = 20
# Filling between samples is judged by withholding one in this many.
WITHHELD_ONE_IN = 3
# A vehicle is judged by the fleet's figures until it has this many stretches of its own.
OWN_STRETCHES = 20

log = logging.getLogger(__name__)


@dataclass
class _Record:
    tally: Tally
    passed_over: int


class Watch:
    """Predicts each sample from the others, with the model and with its fallback, after it has arrived."""

    def __init__(self, filler: Filler) -> None:
        self._filler = filler
        self._fleet = Tally(filler)
        self._records: WeakKeyDictionary[Vehicle, _Record] = WeakKeyDictionary()
        self._has_benched = False
        self._active = bool(filler.uses_model.any())
        self._uses_trained = filler.uses_model & ~filler.by_default

    def continue_from(self, earlier: "Watch") -> None:
        """A new channel changes nothing that is known of the others. A new model has a clean record."""
        was, now = earlier._filler, self._filler
        if was.model is not now.model or was.default is not now.default:
            return
        names = [name for name in was.schema.names if name in now.schema.index]
        columns = [was.schema.index[name] for name in names], [now.schema.index[name] for name in names]
        self._has_benched = earlier._has_benched
        self._fleet.take_over(earlier._fleet, *columns)
        for vehicle, record in earlier._records.items():
            self._records[vehicle] = _Record(Tally(now), record.passed_over)
            self._records[vehicle].tally.take_over(record.tally, *columns)

    def benched(self, jobs: Sequence[Job]) -> Bools | None:
        """[jobs, live or bridged, channels] where the model is not to be used."""
        return np.array([self._verdict(job.vehicle) for job in jobs]) if self._has_benched else None

    def report(self) -> dict[str, dict[str, dict[str, float]]]:
        """By channel and stream: recent mean absolute errors, and the share of vehicles on the model."""
        fleet, names = self._fleet, self._filler.schema.names
        verdicts = [self._verdict(vehicle) for vehicle in self._records] if self._has_benched else []
        in_use = 1 - np.mean(verdicts or [fleet.losing], axis=0)
        report: dict[str, dict[str, dict[str, float]]] = {}
        for mode, column in np.argwhere(fleet.samples > 0).tolist():
            cell = mode, column
            figures = {
                "model_error": fleet.model[cell] / fleet.samples[cell],
                "plain_error": fleet.plain[cell] / fleet.samples[cell],
                "model_in_use": in_use[cell],
            }
            rounded = {key: float(f"{figure:.3g}") for key, figure in figures.items()}
            report.setdefault(names[column], {})[STREAMS[mode]] = rounded
        return report

    def look(self, jobs: Sequence[Job], vehicles: int) -> None:
        """Judge the stretches that these jobs' live streams have passed."""
        least_us = STRETCH_US if vehicles <= FULLY_WATCHED_VEHICLES else STRETCHES_IN_A_FLEET_US
        for job in jobs:
            if job.segment.grid.time_us(job.segment.live.tick) - job.segment.watched_us < least_us:
                continue
            bounds = _new_stretches(job)
            if len(bounds) < 2 or not self._active or self._filler.health.error:
                continue
            record = self._records.get(job.vehicle)
            if record is None:
                record = self._records[job.vehicle] = _Record(Tally(self._filler), len(self._records))
            record.passed_over += 1
            if record.passed_over % math.ceil(vehicles / FULLY_WATCHED_VEHICLES) == 0:
                self._judge(job, bounds, record.tally)

    def _verdict(self, vehicle: Vehicle) -> Bools:
        if (record := self._records.get(vehicle)) is None:
            return self._fleet.losing
        own = record.tally
        verdict: Bools = own.losing | (self._fleet.losing & (own.stretches < OWN_STRETCHES))
        return verdict

    def _judge(self, job: Job, bounds: list[int], tally: Tally) -> None:
        rows, track, filler = judged_rows(bounds), job.segment.buffer.track(), self._filler
        parts = [self._scores(track, rows, job.segment.dense.delay_us)] if self._uses_trained.any() else []
        if filler.default:
            samples = Samples(filler.schema, [Track(track.time_us, track.values)])
            parts.append((rows, default_scores(filler, samples, 0 * rows, track.time_us[rows])))
        before = tally.losing
        for start, end in pairwise(bounds):
            sums = np.sum(
                [scores[:, (probed >= start) & (probed < end)].sum(1) for probed, scores in parts], 0
            )
            tally.add(*sums)
            self._fleet.add(*sums)
        self._has_benched |= bool(tally.losing.any() or self._fleet.losing.any())
        for mode, column in np.argwhere(tally.losing != before).tolist():
            # The default model is expected to lose here and there.
            log.log(
                logging.DEBUG if filler.by_default[column] else logging.WARNING,
                "%s: the model %s on %s (%s), at %.3g times the plain method's error",
                job.vehicle.name,
                "is benched" if tally.losing[mode, column] else "is back",
                *(self._filler.schema.names[column], STREAMS[mode]),
                tally.model[mode, column] / max(tally.plain[mode, column], 1e-30),
            )

    def _scores(self, track: Track, rows: Ints, delay_us: int) -> tuple[Ints, Floats]:
        """Each probe's row, and [count, model's error, plain error; probes, live or bridged, channels]."""
        schema = self._filler.schema
        values = schema.usable(track.values)
        sampled = ~np.isnan(values)
        withheld = sampled & (sampled.cumsum(0) % WITHHELD_ONE_IN == 0)
        tracks = [Track(track.time_us, values), Track(track.time_us, np.where(withheld, np.nan, values))]

        between = rows[withheld[rows].any(1)]
        probed, mode = np.append(rows, between), np.repeat([0, 1], [len(rows), len(between)])
        time_us = track.time_us[probed] - 1  # so that the sample itself lies ahead
        queries = Queries(mode, time_us, time_us + mode * delay_us)
        samples, judged = Samples(schema, tracks), np.concatenate([sampled[rows], withheld[between]])
        truth = np.where(judged, values[probed], np.nan)
        parts = (slice(start, start + PROBES_AT_ONCE) for start in range(0, len(probed), PROBES_AT_ONCE))
        scores = [self._probe(samples, queries.take(part), truth[part]) for part in parts]
        return probed, np.concatenate(scores, axis=1)

    def _probe(self, samples: Samples, queries: Queries, values: Floats) -> Floats:
        """A query's track is its mode. `values` are the true ones, and NaN where none is to be judged."""
        filler, schema, mode = self._filler, self._filler.schema, queries.track
        near = samples.around(queries, filler.context_us, filler.trained)
        candidates, prediction = filler.candidates(near, queries.time_us, self._uses_trained[mode])

        counted = ~np.isnan(values) & (near.bridged == mode[:, None])
        counted &= self._uses_trained[mode] & ~np.isnan(prediction.std)
        counted &= -near.offset_s[LAST] <= 2 * filler.max_gap_s
        truth = schema.offset_of(np.where(counted, values, near.origin), near.origin)
        errors = schema.length(candidates - truth)
        plain = np.take_along_axis(errors, filler.fallback[mode][None], axis=0)[0]
        scores = np.zeros((3, len(mode), 2, len(schema)))
        scores[:, np.arange(len(mode)), mode] = np.where(counted, (counted, errors[MODEL], plain), 0.0)
        return scores


def _new_stretches(job: Job) -> list[int]:
    """The buffer's rows at which whole stretches start and end. They then count as watched."""
    segment = job.segment
    live_us, times_us = segment.grid.time_us(segment.live.tick), segment.buffer.times_us
    # The newest row may still lack some of its sensors.
    passed = min(bisect_left(times_us, live_us), len(times_us) - 1)
    bounds = stretch_bounds(times_us, segment.watched_us, passed)
    if len(bounds) > 1:
        segment.watched_us = times_us[bounds[-1] - 1]
    return bounds
