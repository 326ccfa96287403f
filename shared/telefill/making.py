"""Making the rows of live segments, when they are due or before."""

from collections.abc import Iterable, Sequence

import numpy as np

from telefill.drift import Watch
from telefill.filler import Filler, Rows
from telefill.layout import RowLayout
from telefill.pacing import Cursor, LiveSegment
from telefill.samples import Queries, Samples
from telefill.turns import Job, topped_up


class Maker:
    """Rows are left with their cursors, where they hold until a sample comes that they could use."""

    def __init__(self, filler: Filler, watch: Watch) -> None:
        self._filler, self._watch = filler, watch
        self._layout = RowLayout(filler.schema)
        self._labelled = [filler.schema.names[column] for column in np.flatnonzero(filler.schema.discrete)]

    def make(self, jobs: Sequence[Job], ticks_ahead: int = 0) -> None:
        """A segment that needs the filler gets up to `ticks_ahead` of its next rows too."""
        if jobs := _unmade(jobs):
            self._copy_measured(jobs)
        if jobs := _unmade(jobs):
            self._fill(topped_up(jobs, ticks_ahead) if ticks_ahead else jobs)

    def _copy_measured(self, jobs: Sequence[Job]) -> None:
        """Where every channel was sampled at the very tick, the filler would only hand those back."""
        time_us = self._filler.grid.time_us
        places, cells = [], []
        for _, segment, ticks in jobs:
            for cursor, tick in ticks:
                if row := segment.buffer.whole_row_at(time_us(tick)):
                    places.append((segment, cursor, tick))
                    cells.append(row)
        if places:
            values = np.frombuffer(b"".join(cells)).reshape(len(places), -1)
            usable = self._filler.schema.sampled(values).all(0)
            if not usable.all():
                values, places = values[usable], [places[row] for row in np.flatnonzero(usable)]
            self._leave(places, Rows(values, np.zeros(values.shape, bool), np.zeros(values.shape)))

    def _fill(self, jobs: Sequence[Job]) -> None:
        filler, time_us = self._filler, self._filler.grid.time_us
        wanted = [
            (number, at_us := time_us(tick), at_us + cursor.delay_us)
            for number, job in enumerate(jobs)
            for cursor, tick in job.ticks
        ]
        queries, benched = Queries(*np.array(wanted).T), self._watch.benched(jobs)
        samples = Samples(filler.schema, [job.segment.buffer.track() for job in jobs])
        rows = filler.fill(samples, queries, benched=None if benched is None else benched[queries.track])
        self._leave([(job.segment, cursor, tick) for job in jobs for cursor, tick in job.ticks], rows)

    def _leave(self, places: Sequence[tuple[LiveSegment, Cursor, int]], rows: Rows) -> None:
        rate_hz = self._filler.grid.rate_hz
        messages = self._layout.fields([tick / rate_hz for _, _, tick in places], rows)
        for (segment, cursor, tick), fields in zip(places, messages, strict=True):
            for name in self._labelled:
                if name in fields:
                    fields[name] = segment.buffer.labels[float(fields[name])]
            cursor.made[tick] = fields


def _unmade(jobs: Iterable[Job]) -> list[Job]:
    return [
        Job(vehicle, segment, unmade)
        for vehicle, segment, ticks in jobs
        if (unmade := [each for each in ticks if each[1] not in each[0].made])
    ]
