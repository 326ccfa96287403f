"""Streaming a flight through real `telefill sample` and `telefill run` processes, once in each way."""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from telefill import wire
from telefill.channels import TIME_KEY, Schema
from telefill.config import Mqtt
from telefill.errors import TelefillError
from telefill.sampling.budget import wire_bytes
from telefill.table import Table, keep_only
from telefill.topics import NODE, VEHICLE, Topics, as_filter
from telefill_edge.link import Broker, Link, Subscription
from telefill_ground.demo.broker import HOST, embedded_broker, free_port
from telefill_ground.replay import Message, Player, messages

# Advice must come back in time, so that flight is the slower.
ADVISED_S, SAMPLED_S = 12.0, 3.0
ADVISED, SAMPLED, NAME = "advised", "sampled", "demo"
_TOPICS = Topics()
_TIMEOUT_S = 20.0


class Streamed(NamedTuple):
    read: Table  # by the vehicle that obeyed the advice
    advised_rows: list[dict[str, Any]]
    sampled_rows: list[dict[str, Any]]
    full_bytes: int  # on the wire, with a JSON message for each row
    sampled_bytes: int


class _Station:
    """Starts the processes, and hears all that they publish."""

    def __init__(self, broker: Broker, config: Path, pilot: Player) -> None:
        self.heard: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._options = ["--broker", str(broker), "--config", str(config), "--node", NAME]
        self._pilot = pilot
        filters = [as_filter(_TOPICS.dense), as_filter(_TOPICS.rate), _TOPICS.status.replace(NODE, "+")]
        self.link = Link(broker, Mqtt(), Subscription(filters, self._receive))
        self.link.wait_until_ready(_TIMEOUT_S)

    def counters(self, node: str) -> dict[str, int]:
        return dict(self._status(node).get("counters", {}))

    @contextmanager
    def running(self, node: str, *command: str) -> Iterator[Callable[[int], None]]:
        """Yields a function that waits for so many messages to be taken, and then stops the process."""
        with tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "telefill", *command, *self._options], stderr=log
            )

            def wait_for(what: str, happened: Callable[[], object]) -> None:
                deadline_s = time.monotonic() + _TIMEOUT_S
                while not happened():
                    if time.monotonic() > deadline_s or process.poll():
                        log.seek(0)
                        said = log.read().strip()[-300:]
                        raise TelefillError(f"`telefill {command[0]}` did not {what}: {said!r}")
                    self.link.poll(0.05)

            def finish(count: int) -> None:
                wait_for("take every message", lambda: self.counters(node).get("messages") == count)
                process.terminate()
                wait_for("stop", lambda: not self._status(node).get("online"))

            try:
                wait_for("start", lambda: self._status(node).get("online"))
                yield finish
            finally:
                process.kill()
                process.wait()

    def _status(self, node: str) -> dict[str, Any]:
        return (self.heard[_TOPICS.status.replace(NODE, node)] or [{}])[-1]

    def _receive(self, topic: str, payload: bytes) -> None:
        if topic == _TOPICS.rate.replace(VEHICLE, ADVISED):
            self._pilot.advise(topic, payload)
        else:
            self.heard[topic].append(wire.decode(payload))


def stream(flight: Table, schema: Schema, model: Path, config: Path) -> Streamed:
    duration_s, broker, sampler = float(np.ptp(flight.time_s)), Broker(HOST, free_port()), f"{NAME}-sample"
    advised = Player(_TOPICS, ADVISED, speed=max(duration_s / ADVISED_S, 1.0))
    sampled = Player(_TOPICS, SAMPLED, speed=max(duration_s / SAMPLED_S, 1.0), raw=True)
    script = list(messages(flight, schema))
    rows = [
        Message(elapsed_s, "all", {key: value for each in group for key, value in each.fields.items()})
        for elapsed_s, group in groupby(script, lambda message: message.elapsed_s)
    ]
    with embedded_broker(broker.port), ExitStack() as stack:
        station = _Station(broker, config, advised)
        stack.callback(station.link.close)
        finish_run = stack.enter_context(station.running(NAME, "run", "--model", str(model)))
        finish_sample = stack.enter_context(station.running(sampler, "sample"))
        read = list(advised.playing(script, station.link))
        finish_sample(len(list(sampled.playing(rows, station.link))))
        finish_run(len(read) + station.counters(sampler)["messages_out"])
    return Streamed(
        _only(flight, read),
        station.heard[_TOPICS.dense.replace(VEHICLE, ADVISED)],
        station.heard[_TOPICS.dense.replace(VEHICLE, SAMPLED)],
        wire_bytes(wire.encode(row.fields) for row in rows),
        station.counters(sampler)["wire_bytes_out"],
    )


def _only(flight: Table, sent: list[Message]) -> Table:
    columns = {}
    for name, column in flight.columns.items():
        kept = np.isin(flight.time_s, [each.fields[TIME_KEY] for each in sent if name in each.fields])
        columns[name] = keep_only(column, kept)
    return Table(flight.time_s, columns)
