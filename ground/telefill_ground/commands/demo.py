"""Try the whole pipeline on this machine, on simulated flights or your own logs."""

import argparse
import time
from pathlib import Path

from telefill import cli
from telefill_ground.commands import inputs

EXTRA = "ground"
SIMULATED_FLIGHTS, SIMULATED_S = 16, 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_log_arguments(parser, "*")
    cli.add_config_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("telefill-demo"),
        metavar="FOLDER",
        help="(default: telefill-demo)",
    )
    parser.add_argument(
        "--minutes", type=cli.positive, default=1.0, metavar="N", help="of training (default: 1)"
    )


def main(args: argparse.Namespace) -> None:
    started_s = time.monotonic()
    from telefill import load_config
    from telefill.files import check_output
    from telefill_ground import simulator
    from telefill_ground.commands.stated import with_stated
    from telefill_ground.demo.pipeline import Files, run_demo
    from telefill_ground.logs import find_logs
    from telefill_ground.training.pipeline import Options

    files = Files(*(args.output / f"demo.{ending}" for ending in ("tfm", "toml", "png")))
    for path in files:
        check_output(path, [args.config])
    config = load_config(args.config) if args.config or args.logs else simulator.CONFIG
    if args.logs:
        logs = [inputs.read(path, args) for path in find_logs(args.logs)]
        tables = {str(log.path): log.table for log in logs}
        config = with_stated(config, logs[:-1] or logs, config_chooses=True)  # the last is not trained on
    else:
        flights = simulator.simulate(SIMULATED_FLIGHTS, SIMULATED_S)
        tables = {f"simulated flight {number}": table for number, table in enumerate(flights, 1)}
    report = run_demo(tables, config, Options(minutes=args.minutes), files, started_s=started_s)
    print(f"Errors of the filled values ({'your logs' if args.logs else 'simulated data'}):")
    print(report)
    print(f"Saved {files.plot}, the model and the config in {time.monotonic() - started_s:.0f} s")
