"""The bridge's CPU time per MAVLink message on the real logs, beside pymavlink parsing alone.

In memory, each is handed one frame at a time. As processes, each reads the log from loopback UDP at
--rate messages a second, and the bridge publishes to a broker.
"""

import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from common import ROOT, TELEFILL, markdown, parser

sys.path.insert(0, str(ROOT / "tests"))

from autopilot import dialect, tlog_records
from helpers import HOST, BrokerProcess
from telefill import Config
from telefill_edge.mavlink.relay import Options, Relay

BARE_LOOP = """
import os, sys
os.environ["MAVLINK20"] = "1"
from pymavlink import mavutil
connection = mavutil.mavlink_connection(sys.argv[1])
while True:
    connection.recv_match(blocking=True)
"""
START_S = 3


def parse(records):
    parser = dialect.MAVLink(None)
    parser.robust_parsing = True
    for _, frame in records:
        parser.parse_buffer(frame)


def translate(records):
    relay = Relay(Config(), Options(max_rate_hz=50, source_system=252), lambda *_: None, lambda *_: None)
    for time_s, frame in records:
        relay.receive(frame, None, time_s)


def in_memory_us(work, records):
    def once():
        started_s = time.process_time()
        work(records)
        return time.process_time() - started_s

    return min(once() for _ in range(3)) / len(records) * 1e6


def as_process_us(command, records, rate_hz):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((HOST, 0))
        address = probe.getsockname()
    with (
        subprocess.Popen([*command, f"udp:{HOST}:{address[1]}"], stderr=subprocess.DEVNULL) as process,
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        try:
            time.sleep(START_S)
            watched = psutil.Process(process.pid)
            before_s, started_s = sum(watched.cpu_times()[:2]), time.monotonic()
            for number, (_, frame) in enumerate(records):
                time.sleep(max(started_s + number / rate_hz - time.monotonic(), 0))
                sender.sendto(frame, address)
            time.sleep(0.2)
            if process.poll() is not None:
                raise SystemExit(f"{command[-1]} stopped early")
            return (sum(watched.cpu_times()[:2]) - before_s) / len(records) * 1e6
        finally:
            process.kill()


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--rate", type=float, default=1000, help="messages a second (default: 1000)")
    arguments.add_argument("--seconds", type=float, default=6, help="of each log (default: 6)")
    args = arguments.parse_args()
    folder = args.reference / "data" / "logs" / "mavlink"
    if not (logs := sorted(folder.glob("*.tlog"))):
        raise SystemExit(f"{folder} has no .tlog files; point --reference at them")

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        broker = BrokerProcess(Path(scratch))
        broker.start()
        commands = [sys.executable, "-c", BARE_LOOP], [*TELEFILL, "mavlink", "--broker", broker.url]
        try:
            for log in logs:
                records = [(time_s, bytes(message.get_msgbuf())) for time_s, message in tlog_records(log)]
                played = records[: round(args.rate * args.seconds)]
                figures = [in_memory_us(work, records) for work in (parse, translate)]
                figures += [as_process_us(command, played, args.rate) for command in commands]
                rows.append([log.name, *(f"{figure:.1f}" for figure in figures)])
        finally:
            broker.stop()
    header = [
        "µs a message",
        "pymavlink in memory",
        "bridge in memory",
        "pymavlink process",
        "bridge process",
    ]
    print(markdown(header, rows))


if __name__ == "__main__":
    main()
