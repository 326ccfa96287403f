"""Thinning a flight, and streaming it through a real `telefill run` process."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from telefill import wire
from telefill.channels import Schema
from telefill.config import Config
from telefill.errors import TelefillError
from telefill.table import Table, has_value
from telefill.topics import NODE, VEHICLE
from telefill_edge.link import Broker, Link, Subscription
from telefill_ground.demo.broker import HOST, embedded_broker, free_port
from telefill_ground.replay import Player, messages

STRIDE = 5
STREAM_S = 8.0
NAME = "demo"
_TIMEOUT_S = 20.0


def thin(flight: Table, schema: Schema) -> Table:
    """Every fifth sample of each sensor, the sensors taking turns."""
    sensors = list(dict.fromkeys(channel.sensor for channel in schema.channels.values()))
    columns = {}
    for name, column in flight.columns.items():
        count = has_value(column).cumsum() - 1
        kept = (count % STRIDE == sensors.index(schema.channels[name].sensor) % STRIDE) | (count == 0)
        columns[name] = np.where(kept, column, np.array(None if column.dtype == object else np.nan))
    return Table(flight.time_s, columns)


def stream(sent: Table, schema: Schema, model: Path, delay_s: float) -> list[dict[str, Any]]:
    """The dense rows that the edge publishes for `sent`."""
    config, broker = Config(), Broker(HOST, free_port())
    dense_topic = config.topics.dense.replace(VEHICLE, NAME)
    status_topic = config.topics.status.replace(NODE, NAME)
    rows: list[dict[str, Any]] = []
    statuses: list[dict[str, Any]] = [{}]

    def receive(topic: str, payload: bytes) -> None:
        (rows if topic == dense_topic else statuses).append(wire.decode(payload))

    command = [sys.executable, "-m", "telefill", "run", "--broker", str(broker), "--model", str(model)]
    with embedded_broker(broker.port), tempfile.TemporaryFile("w+") as edge_log:
        link = Link(broker, config.mqtt, Subscription([dense_topic, status_topic], receive))
        link.wait_until_ready(_TIMEOUT_S)
        edge = subprocess.Popen([*command, "--node", NAME, "--delay", str(delay_s)], stderr=edge_log)

        def wait_for(what: str, happened: Callable[[], object]) -> None:
            deadline_s = time.monotonic() + _TIMEOUT_S
            while not happened():
                if time.monotonic() > deadline_s or edge.poll():
                    edge_log.seek(0)
                    raise TelefillError(f"`telefill run` did not {what}: {edge_log.read().strip()[-300:]!r}")
                link.poll(0.05)

        try:
            wait_for("start", lambda: statuses[-1].get("online"))
            speed = max(float(np.ptp(sent.time_s)) / STREAM_S, 1.0)
            player = Player(config.topics, NAME, speed=speed)
            player.play(messages(sent, schema), link)
            count = player.sent
            wait_for("take every message", lambda: statuses[-1].get("counters", {}).get("messages") == count)
            edge.terminate()
            wait_for("stop", lambda: not statuses[-1].get("online"))
        finally:
            edge.kill()
            edge.wait()
            link.close()
    return rows
