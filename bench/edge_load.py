"""A fleet's messages, sent in real time to a running process, and what came back from it."""

import time
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from telefill import wire
from telefill.config import Mqtt
from telefill_edge.link import Link, Subscription

STRIDE = 2
STREAMS = ("live", "dense")


class Load(NamedTuple):
    """Each vehicle sends every channel on every STRIDE-th tick."""

    vehicles: int
    rate_hz: float
    together: bool = False  # else their ticks are spread evenly
    mixed: bool = False  # in place of that, half its channels on every tick, so that no row is whole
    off_grid: float = 0.0  # by how many periods its samples follow the ticks
    topic: str = "sensors"

    @property
    def stride(self):
        return 1 if self.mixed else STRIDE

    def sent_s(self, vehicle, tick):
        """When a vehicle's clock reaches a tick, from the start."""
        return (tick + (0 if self.together else self.stride * vehicle / self.vehicles)) / self.rate_hz


class Window(NamedTuple):
    start_s: float
    end_s: float
    cpu_s: float
    messages: int
    peak_mb: float


class Driver:
    def __init__(self, broker, load, samples):
        self.load, self.online, self.last_tick = load, False, -1
        half = len(samples[0]) // 2
        parts = [slice(half), slice(half, None)] if load.mixed else [slice(None)]
        self._tails = [[wire.encode(dict(list(row.items())[part]))[1:] for row in samples] for part in parts]
        self._rows = array("d")
        filters = [*(f"drone/+/{stream}" for stream in STREAMS), "telefill/#"]
        self.link = Link(broker, Mqtt(), Subscription(filters, self._receive))
        self.link.wait_until_ready()

    def wait_for(self, process):
        while not self.online:
            self.link.poll(0.1)
            if process.poll() is not None:
                raise SystemExit(f"{' '.join(process.args)} failed")

    def fly(self, process, warm_up_s, seconds):
        """Only whole rounds of messages after the warm-up are timed."""
        load, self.start_s = self.load, time.monotonic()
        first, timed = (max(round(each * load.rate_hz / load.stride), 1) for each in (warm_up_s, seconds))
        marks = []
        # One more round, so that the last timed rows are made under the same load.
        for number in range(first + timed + 1):
            tick = self.last_tick = load.stride * number
            messages = [self._message(vehicle, tick) for vehicle in range(load.vehicles)]
            for place, group in enumerate([messages] if load.together else [[each] for each in messages]):
                while (wait_s := group[0][2] - time.monotonic()) > 0:
                    self.link.poll(wait_s)
                if not place and number in (first, first + timed):
                    marks.append((time.monotonic(), _cpu_s(process.pid)))
                self.link.publish_all(group)
        (start_s, before_s), (end_s, after_s) = marks
        return Window(start_s, end_s, after_s - before_s, timed * load.vehicles, _peak_mb(process.pid))

    def listen(self, seconds):
        self.link.poll_until(lambda: False, seconds)

    def rows(self):
        """Each row's vehicle, place in STREAMS and tick, whether it has a filled value, and its receipt."""
        vehicle, stream, time_s, filled, received_s = np.array(self._rows).reshape(-1, 5).T
        return vehicle, stream, np.rint(time_s * self.load.rate_hz), filled > 0, received_s

    def _message(self, vehicle, tick):
        load, tails = self.load, self._tails[tick % len(self._tails)]
        tail = tails[(997 * vehicle + tick) % len(tails)]
        tick += load.off_grid
        payload = b'{"timestamp":%r,%b' % (tick / load.rate_hz, tail)
        return f"drone/{vehicle}/{load.topic}/all", payload, self.start_s + load.sent_s(vehicle, tick)

    def _receive(self, topic, payload):
        root, vehicle, stream = topic.split("/")
        if root == "telefill":
            self.online = bool(wire.decode(payload)["online"])
        else:
            time_s = float(payload[payload.index(b":") + 1 : payload.index(b",")])
            filled = b'_filled":1' in payload
            self._rows.extend((int(vehicle), STREAMS.index(stream), time_s, filled, self.link.arrived_s))


def _cpu_s(pid):
    """By Linux's clock for a process, as psutil counts in steps of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def _peak_mb(pid):
    with Path(f"/proc/{pid}/status").open() as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6
