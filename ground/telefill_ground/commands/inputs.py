"""The options and the reading that every command which takes logs shares."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from telefill_ground.logs import Log

log = logging.getLogger(__name__)


def add_log_arguments(parser: argparse.ArgumentParser, count: str | int = "+") -> None:
    parser.add_argument("logs", type=Path, nargs=count, metavar="LOG", help="a CSV file, or a folder of them")
    parser.add_argument("--time-column", metavar="NAME", help="(default: found by its name)")
    parser.add_argument("--time-unit", choices=["s", "ms", "us", "ns"], help="(default: by its name or size)")
    parser.add_argument(
        "--field",
        action="append",
        default=[],
        metavar="NAME",
        help="also read this field of an autopilot's log, such as GPS.HDop or 'vehicle_status.*'",
    )


def read(path: Path, args: argparse.Namespace) -> "Log":
    from telefill_ground.logs import read_log

    flight = read_log(path, time_column=args.time_column, time_unit=args.time_unit, fields=tuple(args.field))
    for note in flight.notes:
        log.info("%s: %s", path, note)
    return flight
