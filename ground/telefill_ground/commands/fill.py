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
    from telefill import Model, Table, load_config, offline

    config = load_config(args.config).overridden(rate_hz=args.rate, delay_s=args.delay)
    model = Model(args.model) if args.model else None

    def fill(table: Table) -> Table:
        return offline.fill(
            table.time_s,
            table.columns,
            model=model,
            config=config,
            rate_hz=args.rate,
            delay_s=args.delay,
            realistic=args.realistic,
            seed=args.seed,
        )

    rewriting.rewrite(
        args, fill, offline.log, other_inputs=[args.config, args.model], same_rows=args.rate is None
    )
