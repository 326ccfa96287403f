"""Fill the gaps in log files."""

import argparse

from telefill import cli
from telefill_ground.commands import rewriting

EXTRA = "edge,logs"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    rewriting.add_arguments(parser)
    cli.add_model_arguments(parser)
    cli.add_config_argument(parser)
    parser.add_argument(
        "--rate", type=float, metavar="HZ", help="write a regular grid (default: keep the rows)"
    )
    parser.add_argument(
        "--delay", type=float, metavar="SECONDS", help="look no further ahead (default: no limit)"
    )


def main(args: argparse.Namespace) -> None:
    from telefill import load_config, offline
    from telefill.model import DEFAULT, as_models
    from telefill.table import as_table
    from telefill_ground.commands.stated import with_stated
    from telefill_ground.logs import Log
    from telefill_ground.logs.output import Output, still_integers

    config = load_config(args.config).overridden(rate_hz=args.rate, delay_s=args.delay)
    models = as_models(args.model or DEFAULT)

    def fill(flight: Log) -> Output:
        filling = offline.Filling(
            as_table(flight.table.time_s, flight.table.columns),
            models,
            with_stated(config, [flight], models.channels or None),
            rate_hz=args.rate,
            delay_s=args.delay,
            texture_seed=args.seed if args.realistic else None,
        )
        integers = still_integers(flight, flight.table) - filling.blended
        return Output(flight, filling.time_s, filling.blocks(), integers, same_rows=args.rate is None)

    rewriting.rewrite(args, fill, offline.log, other_inputs=[args.config, args.model])
