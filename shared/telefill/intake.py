"""From any message that `run` reads to samples in the schema's columns."""

from collections import defaultdict
from typing import Any, NamedTuple

from telefill import wire
from telefill.discovery import ChannelFinder
from telefill.sampling import frame, marks
from telefill.sampling.bounded import NO_MARK, Mark, mark_of
from telefill.sampling.parcel import Header, Parcel
from telefill.vehicle import Counters, Sample


class Delivery(NamedTuple):
    header: Header | None  # if a sampler sent it
    samples: list[Sample]  # in order of time


def read(message: wire.Message, channels: ChannelFinder, counters: Counters) -> Delivery:
    if isinstance(message, bytes) and message.startswith(frame.MAGIC):
        return _from_parcel(frame.decode(message), {}, channels, counters)
    fields = wire.as_fields(message)
    stamp_us = wire.stamp_us(fields)
    if fields.get(marks.MARKS_KEY) is not None:
        plain = dict(fields)
        parcel = marks.parse(plain.pop(marks.MARKS_KEY), stamp_us, plain)
        return _from_parcel(parcel, {stamp_us: plain}, channels, counters)
    channels.update(fields)
    columns, values = channels.readings(fields, counters)
    if not columns:
        channels.require_one_of(fields)
    return Delivery(None, [Sample(stamp_us, columns, values, None)] if columns else [])


def _from_parcel(
    parcel: Parcel, rows: dict[int, dict[str, Any]], channels: ChannelFinder, counters: Counters
) -> Delivery:
    marks_at: dict[int, dict[str, Mark]] = defaultdict(dict)
    for kept in parcel.kept:
        mark = mark_of(kept, parcel, understood=channels.adopt(kept.bound))
        rows.setdefault(kept.time_us, {}).update(zip(kept.bound.names, kept.values, strict=True))
        marks_at[kept.time_us].update(dict.fromkeys(kept.bound.names, mark))
    for fields in rows.values():
        channels.update(fields)

    samples, names = [], channels.schema.names
    for time_us in sorted(rows):
        columns, values = channels.readings(rows[time_us], counters)
        if columns:
            row_marks = [marks_at[time_us].get(names[column], NO_MARK) for column in columns]
            samples.append(Sample(time_us, columns, values, row_marks))
    # A message of unwanted channels is still one of its sender's sequence, so only a frame is refused.
    if not samples and parcel.rounded:
        channels.require_one_of({name: None for fields in rows.values() for name in fields})
    return Delivery(parcel.header, samples)
