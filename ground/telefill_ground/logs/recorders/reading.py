"""From a recorder's file to one table, in which a row holds whatever was sampled at its time."""

import importlib
import mmap
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from telefill.arrays import US_PER_S, Ints, microseconds
from telefill.channels import Channel
from telefill.errors import TelefillError
from telefill.mavlink.channels import CHANNELS, sensor_of
from telefill.table import Column, Table, has_value
from telefill_ground.logs.log import Choices, Log, TimeColumn
from telefill_ground.logs.recorders import selection, timing
from telefill_ground.logs.recorders.recording import Bytes, Recording, Topic, Wanted

MAX_FILE_BYTES = 2 * 2**30
MAX_CELLS = 200_000_000


def read(format_name: str, path: Path, choices: Choices) -> Log:
    # Each format's library takes a good part of a second to import.
    load: Callable[[Bytes, Wanted], Recording] = importlib.import_module(f"{__package__}.{format_name}").load
    # A bag is mostly images and point clouds, which are passed over.
    data = _contents(path, limited=format_name != "bag")
    asked = selection.Selection(choices.fields)
    # Damage can hold any bits, and the NaN that they lead to is a missing value.
    with np.errstate(all="ignore"):
        recording = load(data, asked.wants)
        if unmatched := asked.unmatched(recording.topics):
            raise selection.unknown_field(unmatched[0], load(data, lambda _: True).topics)
        defaults = _preferred(recording.defaults)
        chosen = [topic for topic in map(asked.chosen, recording.topics) if topic.fields]
        notes = [*(selection.listing(recording.topics) if asked.lists else ()), *recording.notes]
        unlabelled = _preferred(recording.unlabelled)
        if not (used := [*defaults, *unlabelled, *chosen]):
            raise _nothing_usual(load(data, lambda _: True), notes)
        clock = timing.settle([*recording.topics, *defaults], recording.restarts)
        table = _table(used, clock)

    if choices.time_column or choices.time_unit or choices.row_rate_hz:
        notes.append("the options for a table's time do not apply; this log's own stamps are used")
    if recording.skipped_bytes:
        notes.append(f"skipped {recording.skipped_bytes:,} bytes that are damaged or cut short")
    if clock.strays:
        notes.append(f"skipped {clock.strays:,} records whose time fits neither neighbour")
    channels = _channels(defaults, chosen)
    integers = {name for topic in used for name in topic.fields if topic.has_integers(name)}
    integers |= {name for name in CHANNELS.keys() & channels.keys() if CHANNELS[name].kind == "discrete"}
    time = TimeColumn("time", 0, pl.Series("time", table.time_s), "s")
    return Log(path, table, time, frozenset(integers), tuple(notes), channels)


def _contents(path: Path, *, limited: bool) -> Bytes:
    size = path.stat().st_size
    if not size:
        raise TelefillError("is empty; copy the log from the vehicle again")
    if limited and size > MAX_FILE_BYTES:
        raise TelefillError(
            f"is {size / 2**30:.1f} GiB, over the limit of {MAX_FILE_BYTES / 2**30:g} GiB; "
            "cut it down with the autopilot's log tools"
        )
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _nothing_usual(everything: Recording, notes: Sequence[str]) -> TelefillError:
    kinds = sorted({" ".join(topic.name.split()) for topic in everything.topics})
    if not kinds:
        why = "".join(f" ({note})" for note in notes[:1])
        return TelefillError(f"holds no readable records{why}; check that it is a whole, unencrypted log")
    return TelefillError(f"has none of the default channels; choose with --field among {', '.join(kinds)}")


def _preferred(sources: Sequence[Topic]) -> list[Topic]:
    """Each channel from one source only: two sensors never quite agree, and their mix is a sawtooth."""
    source_of: dict[str, str] = {}
    kept = []
    for source in sources:
        fields = {
            name: column
            for name, column in source.fields.items()
            if source_of.get(name, source.name) == source.name and _known(column).any()
        }
        source_of |= dict.fromkeys(fields, source.name)
        if fields:
            kept.append(source.holding(fields))
    return kept


def _known(column: Column) -> Column:
    return np.ones(len(column), bool) if column.dtype.kind in "iub" else has_value(column)


def _table(topics: Sequence[Topic], clock: timing.Clock) -> Table:
    records = [clock.rows_of(topic) for topic in topics]
    used = np.zeros(len(clock.places), bool)
    for topic, own in zip(topics, records, strict=True):
        used[own] |= np.logical_or.reduce([_known(column) for column in topic.fields.values()])
    used &= np.isfinite(clock.time_s)
    if not used.any():
        raise TelefillError("has no record with both a time and a value; choose other fields with --field")
    time_us, row_of_record = _rows(clock, used)

    usual = [name for name in CHANNELS if any(name in topic.fields for topic in topics)]
    names = dict.fromkeys([*usual, *(name for topic in topics for name in topic.fields)])
    if len(time_us) * len(names) > MAX_CELLS:
        raise TelefillError(
            f"{len(time_us):,} times of {len(names)} channels are over the limit of {MAX_CELLS:,} cells; "
            "choose fewer fields, or split the log"
        )
    texts = {name for topic in topics for name, column in topic.fields.items() if column.dtype == object}
    columns = {name: np.full(len(time_us), None if name in texts else np.nan) for name in names}
    # Backwards, so that of two samples of one time the first stays, as it does in a stream.
    for topic, own in reversed(list(zip(topics, records, strict=True))):
        rows, timed = row_of_record[own], used[own]
        for name, column in topic.fields.items():
            kept = timed & _known(column)
            rows_kept, values = (rows, column) if kept.all() else (rows[kept], column[kept])
            columns[name][rows_kept[::-1]] = values[::-1]
    return Table(time_us / US_PER_S, columns)


def _rows(clock: timing.Clock, used: Column) -> tuple[Ints, Ints]:
    """The distinct times of each boot in turn, and each record's row among them."""
    (records,) = used.nonzero()
    time_us, boots = microseconds(clock.time_s[records]), clock.boots[records]
    order = np.lexsort((time_us, boots))
    is_new = np.append(True, (np.diff(time_us[order]) != 0) | (np.diff(boots[order]) != 0))
    row_of_record = np.zeros(len(used), np.intp)
    row_of_record[records[order]] = is_new.cumsum() - 1
    return time_us[order][is_new], row_of_record


def _channels(defaults: Sequence[Topic], chosen: Sequence[Topic]) -> dict[str, Channel]:
    """Of any other field, the log tells only which message it came in."""
    channels = {name: Channel(sensor=topic.name) for topic in chosen for name in topic.fields}
    for name in (name for topic in defaults for name in topic.fields):
        channels[name] = CHANNELS.get(name) or Channel(sensor=sensor_of(name, {}))
    return channels
