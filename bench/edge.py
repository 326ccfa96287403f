"""Time the real `telefill run` on Mosquitto, beside a bare paho relay and SAITS behind a paho loop.

Vehicles replay matrice test flights (20 channels), sending every channel on every other tick. The
process has one core to itself; the broker and the vehicles share another. It needs Linux, and takes
about six minutes. Run `python bench accuracy` first, or give --model.
"""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from common import ROOT, TELEFILL, against, fleet_folder, markdown, parser, publish
from edge_load import STREAMS, STRIDE, Driver, Load
from peers.environment import peers_python
from telefill import Config
from telefill_edge.link import Broker
from telefill_ground.demo.broker import HOST, free_port
from telefill_ground.logs import find_logs, read_log

BENCH = ROOT / "bench"
CORES = sorted(os.sched_getaffinity(0))
DELAY_S = Config().stream_delay_s()
# By then `dense` has begun, and each vehicle holds as many samples as it ever will.
WARM_UP_S, PEER_WARM_UP_S = 10, 2
TRAINED, ADVISED, UNTRAINED, RELAY, SAITS = "`run --model`", "with advice", "no `--model`", "relay", "SAITS"
COLUMNS = {
    "row": ("CPU a row, µs", 0),
    "core": ("% of a core", 1),
    "lag": ("p99 due to sent, ms", 1),
    "trip": ("p99 tick to subscriber, ms", 1),
    "lost": ("Rows lost", 0),
    "early": ("% of samples too late for `live`", 1),
    "memory": ("Peak MB", 0),
    "ready": ("Ready, s", 2),
}


class Scenario(NamedTuple):
    load: Load
    program: str
    targets: dict
    copies: int = 1  # of each channel

    @property
    def fleet(self):
        wide = f", {20 * self.copies} channels" * (self.copies > 1)
        how = ", together" * self.load.together + ", mixed" * self.load.mixed
        how += ", off the grid" * bool(self.load.off_grid)
        return f"{self.load.vehicles} at {self.load.rate_hz} Hz{how}{wide}"


LARGE = {"row": 120, "lag": 150, "trip": 150, "lost": 0, "memory": 150}
SCENARIOS = {
    "1-slow": Scenario(Load(1, 10), TRAINED, {"core": 3, "lag": 5, "memory": 90, "ready": 1}),
    "1-advice": Scenario(Load(1, 10), ADVISED, {"core": 3, "lag": 5, "memory": 90}),
    "1-fast": Scenario(Load(1, 100), TRAINED, {"lag": 2, "memory": 90}),
    "1-mixed": Scenario(Load(1, 100, mixed=True), TRAINED, {"lag": 2, "memory": 90}),
    "1-off-grid": Scenario(Load(1, 100, mixed=True, off_grid=0.15), TRAINED, {"lag": 2, "memory": 90}),
    "100": Scenario(Load(100, 5), TRAINED, {"row": 120}),
    "100-advice": Scenario(Load(100, 5), ADVISED, {"row": 300}),
    "100-default": Scenario(Load(100, 5), UNTRAINED, {"row": 120}),
    "100-mixed": Scenario(Load(100, 5, mixed=True), TRAINED, {"row": 120}),
    "100-relay": Scenario(Load(100, 5), RELAY, {}),
    "100-saits": Scenario(Load(100, 5), SAITS, {}),
    "250": Scenario(Load(250, 5), TRAINED, {"row": 120}),
    "500": Scenario(Load(500, 5), TRAINED, LARGE),
    "500-relay": Scenario(Load(500, 5), RELAY, {}),
    "500-together": Scenario(Load(500, 5, together=True), TRAINED, LARGE),
    "500-default": Scenario(Load(500, 5, together=True), UNTRAINED, LARGE),
    "wide": Scenario(Load(20, 5), UNTRAINED, {"lost": 0}, copies=10),
}
# Of two scenarios' CPU a row: the label, the two, how many of the second's rows count, and the target.
RATIOS = [
    ("A row to the relay's, at 100 vehicles", "100", "100-relay", 1, 3),
    ("The same at 500", "500", "500-relay", 1, 3),
    ("A row to a window of SAITS", "100", "100-saits", len(STREAMS), 0.25),
    ("A row to a row of SAITS, which reads two from each window", "100", "100-saits", 1, 0.25),
    ("A row at 250 vehicles to one at 100 (1 is linear growth)", "250", "100", 1, 1.1),
    ("A row at 500 vehicles to one at 250", "500", "250", 1, 1.1),
]


@contextmanager
def started(command):
    quiet = subprocess.DEVNULL
    with subprocess.Popen([str(part) for part in command], stdout=quiet, stderr=quiet) as process:
        try:
            yield process
        finally:
            process.kill()


def mosquitto_command(folder, port):
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        raise SystemExit("this benchmark needs Mosquitto")
    settings = folder / f"mosquitto{port}.conf"
    folder.mkdir(parents=True, exist_ok=True)
    settings.write_text(f"listener {port} {HOST}\nallow_anonymous true\nset_tcp_nodelay true\n")
    return [program, "-c", settings]


@contextmanager
def mosquitto(folder):
    with started(mosquitto_command(folder, port := free_port())):
        yield Broker(HOST, port)


@contextmanager
def on_its_own_core(command):
    """The broker, which was started before, stays on the first core with this process."""
    os.sched_setaffinity(0, CORES[-1:])
    with started(command) as process:
        os.sched_setaffinity(0, CORES[:1])
        yield process


def command_for(args, scenario, broker, lags_file):
    rate_hz = scenario.load.rate_hz
    run = [sys.executable, BENCH / "edge_probe.py", lags_file, "run", "--broker", broker, "--rate", rate_hz]
    return {
        TRAINED: [*run, "--model", args.model],
        ADVISED: [*run, "--model", args.model, "--config", fleet_folder(args, "matrice") / "fleet.toml"],
        UNTRAINED: run,
        RELAY: [sys.executable, BENCH / "relay.py", broker.port, rate_hz],
        SAITS: [args.peers_python, BENCH / "edge_saits.py", broker.port, rate_hz],
    }[scenario.program]


def measure(args, scenario, samples):
    load, is_peer = scenario.load, scenario.program in (RELAY, SAITS)
    if scenario.copies > 1:
        copies = range(scenario.copies)
        samples = [{f"{key}_{n}": row[key] for n in copies for key in row} for row in samples[:5000]]
    with mosquitto(args.out) as broker, tempfile.NamedTemporaryFile(dir=args.out) as lags_file:
        driver, launched_s = Driver(broker, load, samples), time.monotonic()
        with on_its_own_core(command_for(args, scenario, broker, lags_file.name)) as process:
            driver.wait_for(process)
            ready_s = time.monotonic() - launched_s
            window = driver.fly(process, PEER_WARM_UP_S if is_peer else WARM_UP_S, args.seconds)
            driver.listen(0.5)
            process.terminate()
            driver.link.poll_until(lambda: process.poll() is not None, 30)
            driver.listen(0.3)
        driver.link.close()
        sent_s, lags_s = np.fromfile(lags_file.name).reshape(-1, 2).T

    vehicle, stream, tick, filled, received_s = driver.rows()
    timed = (received_s >= window.start_s) & (received_s < window.end_s)
    figures = {
        "row": window.cpu_s / timed.sum() * 1e6,
        "core": window.cpu_s / (window.end_s - window.start_s) * 100,
        "memory": window.peak_mb,
        "ready": ready_s,
    }
    if is_peer:
        return figures
    tick_s = driver.start_s + load.sent_s(vehicle, tick) + stream * DELAY_S
    # Every tick that fell due while samples were being sent, in each stream.
    first_tick, last_ticks = (
        math.ceil(load.off_grid),
        np.floor(driver.last_tick - np.array([0, DELAY_S]) * load.rate_hz),
    )
    owed = (tick >= first_tick) & (tick <= last_ticks[stream.astype(int)])
    delivered = len(np.unique(np.array([vehicle, stream, tick])[:, owed], axis=1).T)
    if not load.mixed:
        figures["early"] = filled[timed & (stream == 0) & (tick % STRIDE == 0)].mean() * 100
    return figures | {
        "lag": np.quantile(lags_s[(sent_s >= window.start_s) & (sent_s < window.end_s)], 0.99) * 1e3,
        "trip": np.quantile((received_s - tick_s)[timed], 0.99) * 1e3,
        "lost": load.vehicles * (last_ticks + 1 - first_tick).sum() - delivered,
    }


def sampler_table(args, samples):
    """Every message is a reading here, so 100 vehicles send 500 a second."""
    config, lines = fleet_folder(args, "matrice") / "fleet.toml", []
    for name in ("`telefill sample`", "paho, forwarding them unread"):
        with mosquitto(args.out) as broker:
            driver = Driver(broker, Load(100, 5 * STRIDE, topic="raw"), samples)
            sample = [*TELEFILL, "sample", "--broker", broker, "--config", config]
            forward = [sys.executable, BENCH / "relay.py", broker.port]
            with on_its_own_core(forward if lines else sample) as process:
                driver.wait_for(process)
                window = driver.fly(process, PEER_WARM_UP_S, args.seconds / 2)
            driver.link.close()
        lines.append([name, f"{window.cpu_s / window.messages * 1e6:.0f}"])
    return markdown(["100 vehicles at 5 Hz", "CPU a message, µs"], lines)


def cells(scenario, figures):
    yield from (scenario.fleet, scenario.program)
    for key, (_, digits) in COLUMNS.items():
        if key in scenario.targets:
            yield against(figures[key], scenario.targets[key], digits)
        else:
            yield f"{figures[key]:.{digits}f}" if key in figures else ""


def ratios_table(results):
    lines = [
        [label, against(results[one]["row"] / results[other]["row"] / scale, target, 2)]
        for label, one, other, scale, target in RATIOS
        if {one, other} <= results.keys()
    ]
    return markdown(["CPU", "Ratio"], lines)


def arguments(description):
    options = parser(description)
    options.add_argument("--model", type=Path, default=ROOT / "bench/out/test/matrice/model.tfm")
    return options


def flight_rows(args):
    tables = [read_log(path).table for path in find_logs([fleet_folder(args, "matrice") / "test"])]
    return [
        dict(zip(t.columns, row, strict=True))
        for t in tables
        for row in np.array([*t.columns.values()]).T.tolist()
    ]


def main():
    options = arguments(__doc__)
    options.add_argument("--seconds", type=float, default=10, help="timed, in each scenario")
    options.add_argument("--peers-python", type=Path, help="with PyPOTS and paho (default: made in --out)")
    options.add_argument("--only", nargs="+", choices=[*SCENARIOS, "sample"])
    args = options.parse_args()
    if not args.model.is_file():
        raise SystemExit(f"{args.model} is missing; run `python bench accuracy` first, or give --model")
    if "100-saits" in (args.only or SCENARIOS):
        args.peers_python = peers_python(args)
    os.sched_setaffinity(0, CORES[:1])
    samples, results, lines = flight_rows(args), {}, []
    for name, scenario in SCENARIOS.items():
        if name in (args.only or SCENARIOS):
            results[name] = measure(args, scenario, samples)
            lines.append([*cells(scenario, results[name])])
            print(*lines[-1], sep=" | ", file=sys.stderr)
    publish(args, "edge", markdown(["Vehicles", "", *(label for label, _ in COLUMNS.values())], lines))
    publish(args, "edge-ratios", ratios_table(results))
    if "sample" in (args.only or ["sample"]):
        publish(args, "edge-sample", sampler_table(args, samples))


if __name__ == "__main__":
    main()
