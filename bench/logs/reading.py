"""Time `read_log` on every real log, beside the plain parse of the library for its format.

Figures are process CPU time, the best of several runs, with imports already done.
"""

import contextlib
import io
import json
import time

import polars as pl
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from pymavlink import DFReader, mavutil
from pyulog import ULog

from common import against, markdown, parser, publish
from telefill.errors import TelefillError
from telefill_ground.logs import read_log

TARGET = 1.5
AUTOPILOTS = ("ardupilot", "mavlink", "px4", "ros2")
# For the files whose time cannot be told from them alone.
OPTIONS = {"log.txt": {"time_unit": "ms"}, "biscayne_bay_dataset_oct_2022.csv": {"row_rate_hz": 1}}


def read(path):
    read_log(path, **OPTIONS.get(path.name, {}))


def drain(reader):
    while reader.recv_msg() is not None:
        pass
    reader.close()


def parse_bag(path):
    with path.open("rb") as file:
        for _ in make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages():
            pass


def parse_table(path):
    pl.read_csv(path, ignore_errors=True, truncate_ragged_lines=True, encoding="utf8-lossy")


def parse_json_lines(path):
    for line in path.read_text(encoding="utf-8").splitlines():
        with contextlib.suppress(ValueError):
            json.loads(line[line.index("{") :])


LIBRARIES = {
    ".ulg": ("pyulog", lambda path: ULog(str(path))),
    ".bin": ("pymavlink", lambda path: drain(DFReader.DFReader_binary(str(path)))),
    ".log": ("pymavlink", lambda path: drain(DFReader.DFReader_text(str(path)))),
    ".tlog": ("pymavlink", lambda path: drain(mavutil.mavlink_connection(str(path)))),
    ".mcap": ("mcap", parse_bag),
    ".txt": ("json", parse_json_lines),
    ".csv": ("polars", parse_table),
}


def cpu_s(action, path, repeats, refusal):
    """None if it cannot read the file."""
    times = []
    for _ in range(repeats + 1):
        start = time.process_time()
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                action(path)
        except refusal:
            return None
        times.append(time.process_time() - start)
    return min(times)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("folders", nargs="*", help="of data/logs, such as px4 (default: all)")
    arguments.add_argument("--repeats", type=int, default=5)
    args = arguments.parse_args()
    logs = args.reference / "data" / "logs"
    if not logs.is_dir():
        raise SystemExit(f"{logs} is missing; point --reference at the folder that holds data/logs")
    rows = []
    for path in sorted(logs.glob("*/*")):
        if args.folders and path.parent.name not in args.folders:
            continue
        library, parse = LIBRARIES[path.suffix.lower()]
        ours_s = cpu_s(read, path, args.repeats, TelefillError)
        theirs_s = cpu_s(parse, path, args.repeats, Exception)
        rows.append(
            [
                path.relative_to(logs),
                f"{path.stat().st_size / 1e6:.1f}",
                f"{1e3 * ours_s:.0f}" if ours_s else "fails",
                library,
                f"{1e3 * theirs_s:.0f}" if theirs_s else "fails",
                against(ours_s / theirs_s, TARGET, 2) if ours_s and theirs_s else "",
            ]
        )
    header = ["Log", "MB", "telefill, ms", "Library", "Its parse, ms", "Ratio"]
    if recorded := [row for row in rows if row[0].parent.name in AUTOPILOTS]:
        publish(args, "reading", markdown(header, recorded))
    if tables := [row for row in rows if row not in recorded]:
        print(markdown(header, tables))


if __name__ == "__main__":
    main()
