"""Publishing a table as a vehicle's sensors would."""

import time
from collections.abc import Iterator

from telefill import wire
from telefill.channels import TIME_KEY, Schema
from telefill.errors import TelefillError
from telefill.table import Table, has_value
from telefill.topics import Topics, as_level
from telefill_edge.link import Link

# A stamp further from the newest than these is a clock step, which takes no time to happen.
LONGEST_PAUSE_S, LONGEST_DISORDER_S = 300.0, 10.0
CONNECT_TIMEOUT_S, STALL_TIMEOUT_S = 5.0, 30.0


def messages(table: Table, schema: Schema) -> Iterator[tuple[float, str, wire.Fields]]:
    """Each row as one message per sensor, with the seconds from the start at which it is sent."""
    if TIME_KEY in table.columns:
        raise TelefillError(f"a channel cannot be named '{TIME_KEY}': that key carries the time")
    sensors = [as_level(str(schema.channels[name].sensor)) for name in table.columns]
    elapsed_s, newest_s = 0.0, float(table.time_s[0])
    for start in range(0, len(table.time_s), 1024):
        block = slice(start, start + 1024)
        cells = [
            zip(column[block].tolist(), has_value(column[block]).tolist(), strict=True)
            for column in table.columns.values()
        ]
        for time_s, *row in zip(table.time_s[block].tolist(), *cells, strict=True):
            if not -LONGEST_DISORDER_S <= time_s - newest_s <= LONGEST_PAUSE_S:
                newest_s = time_s
            elapsed_s, newest_s = elapsed_s + max(time_s - newest_s, 0), max(time_s, newest_s)
            by_sensor: dict[str, wire.Fields] = {}
            for name, sensor, (value, present) in zip(table.columns, sensors, row, strict=True):
                if present:
                    by_sensor.setdefault(sensor, {TIME_KEY: time_s})[name] = value
            for sensor, fields in by_sensor.items():
                yield elapsed_s, sensor, fields


def replay(table: Table, schema: Schema, link: Link, topics: Topics, vehicle: str, speed: float) -> int:
    """Send the table at `speed` times real time, and return how many messages that took."""
    link.wait_until_ready(CONNECT_TIMEOUT_S)
    started_s, count = time.monotonic(), 0
    for elapsed_s, sensor, fields in messages(table, schema):
        while (wait_s := started_s + elapsed_s / speed - time.monotonic()) > 0:
            link.poll(min(wait_s, 1.0))
        link.publish(topics.sensor_topic(vehicle, sensor), wire.encode(fields))
        count += 1
        if link.backlog:  # a log can wait for the broker, so nothing need be dropped
            _drain(link)
    _drain(link)
    return count


def _drain(link: Link) -> None:
    if not link.drain(STALL_TIMEOUT_S):
        raise TelefillError(
            f"{link.broker} took no message for {STALL_TIMEOUT_S:g} s; is the broker running?"
        )
