"""Time the real `telefill run` through faults on Mosquitto, or soak it with 100 vehicles.

Vehicles replay matrice test flights (20 channels) at 5 Hz, sending every other tick. Run
`accuracy` first, or give --model. tests/test_faults.py checks the rows' contents.
"""

import itertools
import json
import multiprocessing
import signal
import subprocess
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager

import numpy as np
import psutil

from common import TELEFILL, against, fleet_folder, markdown, publish, run
from edge import STRIDE, arguments, flight_rows, mosquitto_command, started
from telefill import wire
from telefill.config import Mqtt
from telefill_edge.link import Broker, Link, Subscription
from telefill_ground.demo.broker import HOST, free_port

RATE_HZ, QUIET_VEHICLES = 5, 10


class Field:
    """A broker, its edges, and vehicles whose rows are checked off as they come back."""

    def __init__(self, args, stack, vehicles, *edges):
        self.args, self.stack, self.rows = args, stack, flight_rows(args)
        self.broker, self.vehicles = Broker(HOST, free_port()), vehicles
        self.start_broker()
        self.statuses, self.last_tick, self.steps = {}, {}, Counter()
        self.lateness_s, self.measured_s = defaultdict(list), 0.0
        filters = [f"drone/d{number}/{stream}" for number in range(vehicles) for stream in ("live", "dense")]
        self.link = Link(self.broker, Mqtt(), Subscription([*filters, "telefill/+/status"], self._receive))
        self.link.wait_until_ready()
        command = [*TELEFILL, "run", "--broker", self.broker, "--model", args.model, "--node", "bench"]
        self.edges = [psutil.Process(stack.enter_context(started([*command, *each])).pid) for each in edges]
        self.link.poll_until(lambda: len(self.statuses) == len(edges), 30)
        self.number, self.started_s = 0, time.monotonic()

    def start_broker(self):
        self.mosquitto = self.stack.enter_context(started(mosquitto_command(self.args.out, self.broker.port)))

    def fly(self, seconds, until=lambda: False):
        """How late the live rows of that time came, in ms."""
        self.lateness_s.clear()
        end_s = time.monotonic() + seconds
        while time.monotonic() < end_s and not until():
            tick, vehicle = STRIDE * (self.number // self.vehicles), self.number % self.vehicles
            if (wait_s := self._due_s(vehicle, tick) - time.monotonic()) > 0:
                self.link.poll(wait_s)
                continue
            fields = self.rows[(997 * vehicle + tick) % len(self.rows)]
            if self.link.ready:
                self.link.publish(
                    f"drone/d{vehicle}/sensors/all", wire.encode({"timestamp": tick / RATE_HZ, **fields})
                )
            else:
                self.link.poll(0)
            self.number += 1
        return 1e3 * np.array(self.lateness_s["live"])

    @property
    def wrong_ticks(self):
        missing = sum((step - 1) * count for step, count in self.steps.items() if step > 1)
        return missing, sum(count for step, count in self.steps.items() if step < 1)

    def _due_s(self, vehicle, tick):
        return self.started_s + (tick + STRIDE * vehicle / self.vehicles) / RATE_HZ

    def _receive(self, topic, payload):
        fields = json.loads(payload)
        if topic.startswith("telefill/"):
            self.statuses[topic] = fields
            return
        _, vehicle, stream = topic.split("/")
        tick = round(fields["timestamp"] * RATE_HZ)
        self.steps[tick - self.last_tick.get(topic, -1)] += 1
        self.last_tick[topic] = tick
        self.lateness_s[stream].append(time.monotonic() - self._due_s(int(vehicle[1:]), tick))
        if stream == "live" and not fields["alt_filled"]:
            self.measured_s = time.monotonic()


def noise(port, kind, rows):
    link = Link(Broker(HOST, port), Mqtt())
    link.wait_until_ready()
    per_s, started_s = (100 * RATE_HZ / STRIDE if "100" in kind else 5000), time.monotonic()
    for number in itertools.count():
        while (wait_s := started_s + number / per_s - time.monotonic()) > 0:
            link.poll(wait_s)
        time_s = number / per_s * (100 if "clock" in kind else 1)
        payload = wire.encode({"timestamp": time_s, **rows[number % len(rows)]})
        if "malformed" in kind:
            payload = b"[" * 60_000 if number % 500 == 0 else payload[:-9]
        link.publish(f"drone/{number if 'names' in kind else 'noisy'}/sensors/all", payload)


@contextmanager
def field(args, vehicles, *edges):
    with ExitStack() as stack:
        (made := Field(args, stack, vehicles, *(edges or [[]]))).fly(8)
        yield made


def floods(args):
    kinds = (
        "none",
        "100 times the samples",
        "a clock 100 times too fast",
        "5,000 malformed a second",
        "5,000 new names a second",
    )
    for kind in kinds:
        with field(args, QUIET_VEHICLES) as f:
            sender = multiprocessing.Process(target=noise, args=(f.broker.port, kind, f.rows), daemon=True)
            if kind != "none":
                sender.start()
                f.stack.callback(sender.kill)
            yield f"Noise: {kind}", f.fly(20), f


def swap(args):
    key = args.out / "bench.key"
    if not key.exists():
        run(*TELEFILL, "keygen", "-o", key)
    other = args.out / "bench.tfm"
    run(
        *TELEFILL,
        "train",
        fleet_folder(args, "matrice") / "train",
        "-o",
        other,
        "--steps",
        20,
        "--seed",
        int(time.time()),
    )
    with field(args, QUIET_VEHICLES, ["--trust", f"{key}.pub", "--state-dir", args.out / "state"]) as f:
        started_s = time.monotonic()
        command = [*TELEFILL, "push", other, "--broker", f.broker, "--key", key, "--node", "bench"]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as push:
            late_ms = f.fly(30, lambda: push.poll() is not None)
        assert push.returncode == 0
        yield f"A push, which took {time.monotonic() - started_s:.1f} s", np.append(late_ms, f.fly(1)), f


def shards(args):
    with field(args, 100, ["--shard", "1/2"], ["--shard", "2/2"]) as f:
        late_ms = f.fly(20)
        yield (
            f"Two shards, of {' and '.join(str(each['vehicles']) for each in f.statuses.values())} vehicles",
            late_ms,
            f,
        )


def outages(args):
    for kind, seconds in itertools.product(("killed", "frozen"), (2.3, 7.9, 30.6)):
        with field(args, QUIET_VEHICLES) as f:
            f.mosquitto.send_signal(signal.SIGKILL if kind == "killed" else signal.SIGSTOP)
            f.fly(seconds)
            f.start_broker() if kind == "killed" else f.mosquitto.send_signal(signal.SIGCONT)
            back_s = time.monotonic()
            f.fly(20, lambda f=f, back_s=back_s: f.measured_s > back_s)
            resumed_s = time.monotonic() - back_s
            f.fly(6)
            yield [f"{kind} for {seconds:.0f} s", against(resumed_s, 3, 2), f.wrong_ticks[1]]


def soak(args):
    config = fleet_folder(args, "matrice") / "fleet.toml"
    with field(args, 100, ["--config", config, "--metrics", free_port()]) as f:
        f.fly(52)
        memory_mb = [f.edges[0].memory_info().rss / 1e6]
        for _ in range(round(6 * args.soak)):
            f.fly(10)
            memory_mb.append(f.edges[0].memory_info().rss / 1e6)
        print("MB, each minute after the first:", *(f"{each:.1f}" for each in memory_mb[::6]))
        print("Spread, %:", against(100 * (max(memory_mb) / min(memory_mb) - 1), 5, 2))
        print(f"{f.steps.total():,} rows; missing and repeated:", *f.wrong_ticks)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--soak", type=float, nargs="?", const=20, metavar="MINUTES")
    args = parser.parse_args()
    if args.soak:
        soak(args)
        return
    lines = []
    for name, late_ms, f in itertools.chain(floods(args), swap(args), shards(args)):
        memory_mb = max(each.memory_info().rss for each in f.edges) / 1e6
        lines.append(
            [
                name,
                *(f"{each:.0f}" for each in (*np.quantile(late_ms, [0.5, 0.99, 1]), memory_mb)),
                *f.wrong_ticks,
            ]
        )
    header = ["", "Live row late by, ms: p50", "p99", "most", "MB", "Rows missing", "Repeated"]
    publish(args, "faults", markdown(header, lines))
    publish(
        args,
        "faults-broker",
        markdown(["Broker", "Measured rows resume after, s", "Rows repeated"], list(outages(args))),
    )


if __name__ == "__main__":
    main()
