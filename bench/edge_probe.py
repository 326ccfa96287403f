"""The `telefill` command, which also writes down each row's lag. Its status has only the latest ones'.

Usage: edge_probe.py FILE ARGUMENT... The file gets two doubles a row: when it was sent, and its lag.
"""

import os
import sys
import time
from array import array
from collections import deque
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as `run` does, before numpy loads

from telefill import cli
from telefill_edge.link import LAGS_KEPT, Link


class WrittenLags(deque):
    def extend(self, lags_s):
        super().extend(lags_s)
        pairs = array("d", [time.monotonic()]) * (2 * len(lags_s))
        pairs[1::2] = array("d", lags_s)
        file.write(pairs)


def probed(link, *arguments, start=Link.__init__, **options):
    start(link, *arguments, **options)
    link.lags_s = WrittenLags(maxlen=LAGS_KEPT)


Link.__init__ = probed
with Path(sys.argv[1]).open("wb") as file:
    sys.exit(cli.main(sys.argv[2:]))
