"""Whose rows are made next, so that no vehicle's backlog holds up another's rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from telefill.pacing import Cursor, LiveSegment
from telefill.vehicle import Vehicle

ROWS_PER_BATCH = 128
STORED_CELLS_PER_BATCH = 200_000
# Of one stream of one vehicle, when others are waiting too.
TICKS_PER_TURN = 24


class Job(NamedTuple):
    vehicle: Vehicle
    segment: LiveSegment
    ticks: list[tuple[Cursor, int]]


def queues(due: list[Vehicle]) -> tuple[list[Vehicle], list[Vehicle]]:
    """Steady vehicles, then those that are behind or barely heard of. The longest unserved lead each."""
    steady: list[Vehicle] = []
    others: list[Vehicle] = []
    for vehicle in sorted(due, key=lambda vehicle: vehicle.served_s):
        (others if vehicle.behind or not vehicle.is_known else steady).append(vehicle)
    return steady, others


def batches(queue: list[Vehicle], now_s: float, *, alone: bool) -> Iterator[list[Job]]:
    """A turn for each vehicle. One that has finished its last segment is left with none."""
    return _batched(_turns(queue, now_s, ROWS_PER_BATCH if alone else TICKS_PER_TURN))


def ahead(queue: Iterable[Vehicle], most_ticks: int) -> list[Job]:
    """One batch of ticks that are not due yet. It takes no more of `queue` than that needs."""
    jobs = (Job(each, each.segments[0], _foreseeable(each.segments[0], most_ticks)) for each in queue)
    return next(_batched(job for job in jobs if job.ticks), [])


def topped_up(jobs: list[Job], most_ticks: int) -> list[Job]:
    """With ticks that are not due yet, while the batch has room: they share its gathering and inference."""
    room, fuller = ROWS_PER_BATCH - sum(len(job.ticks) for job in jobs), []
    for vehicle, segment, ticks in jobs:
        more = [each for each in _foreseeable(segment, most_ticks) if each not in ticks][: max(room, 0)]
        room -= len(more)
        fuller.append(Job(vehicle, segment, ticks + more))
    return fuller


def _foreseeable(segment: LiveSegment, most_ticks: int) -> list[tuple[Cursor, int]]:
    return [
        (cursor, tick)
        for cursor in (segment.live, segment.dense)
        for tick in segment.foreseeable(cursor)[:most_ticks]
        if tick not in cursor.made
    ]


def _turns(queue: list[Vehicle], now_s: float, most_ticks: int) -> Iterator[Job]:
    for vehicle in queue:
        vehicle.release_late_samples(now_s)
        segment, ticks = vehicle.segments[0], []
        vehicle.served_s, vehicle.behind = now_s, False
        for cursor in (segment.live, segment.dense):
            if due := segment.due_ticks(cursor, now_s):
                vehicle.behind |= len(due) > most_ticks
                ticks += [(cursor, tick) for tick in due[:most_ticks]]
        if ticks:
            yield Job(vehicle, segment, ticks)
        else:
            vehicle.drop_finished_segment()


def _batched(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    batch: list[Job] = []
    rows = cells = 0
    for job in jobs:
        batch.append(job)
        rows += len(job.ticks)
        cells += len(job.segment.buffer.times_us) * job.segment.buffer.width
        if rows >= ROWS_PER_BATCH or cells >= STORED_CELLS_PER_BATCH:
            yield batch
            batch, rows, cells = [], 0, 0
    if batch:
        yield batch
