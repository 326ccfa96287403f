"""Empty the cells of log files that `fill` can restore to within a tolerance."""

import argparse
import logging

from telefill import cli
from telefill_ground.commands import rewriting

EXTRA = "logs"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    rewriting.add_arguments(parser)
    cli.add_tolerances_argument(parser)


def main(args: argparse.Namespace) -> None:
    from telefill import load_config
    from telefill.sampling import thinning
    from telefill.table import count_values
    from telefill_ground.commands.stated import with_stated
    from telefill_ground.logs import Log
    from telefill_ground.logs.output import Output

    config = load_config(args.config)
    config.require_tolerances()
    if config.sampler.bytes_per_s:
        log.info("sampler.bytes_per_s is for live links; files are thinned to the tolerances as they stand")
    read = kept = 0

    def thin(flight: Log) -> Output:
        nonlocal read, kept
        table = flight.table
        thinned = thinning.thin(table.time_s, table.columns, config=with_stated(config, [flight]))
        read += count_values(table.columns.values())
        kept += count_values(thinned.columns[name] for name in table.columns)
        return Output.of_table(thinned, flight)

    rewriting.rewrite(args, thin, thinning.log, other_inputs=[args.config])
    print(f"Kept {kept:,} of {read:,} values ({kept / read:.1%})")
