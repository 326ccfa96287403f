"""Sign a model and send it to running nodes, which try it and swap it in."""

import argparse
from pathlib import Path

from telefill.errors import TelefillError
from telefill_ground.commands import ordering

EXTRA = "edge"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a bundle from `telefill train`")
    ordering.add_arguments(parser)


def main(args: argparse.Namespace) -> None:
    from telefill.archive import Received
    from telefill.bundle import load_bundle
    from telefill.pushing.messages import MAX_BUNDLE_BYTES, MAX_UNPACKED_BYTES
    from telefill_ground.delivery import Cargo

    with args.model.open("rb") as file:
        content = file.read(MAX_BUNDLE_BYTES + 1)
    if len(content) > MAX_BUNDLE_BYTES:
        raise TelefillError(f"{args.model} is over the limit of {MAX_BUNDLE_BYTES >> 20} MB for a push")
    bundle = load_bundle(Received(str(args.model), content), max_bytes=MAX_UNPACKED_BYTES)
    if not bundle.manifest.channels:
        raise TelefillError(
            f"{args.model} is a default model, which nodes have; return to it with `telefill rollback`"
        )
    ordering.order(args, Cargo(bundle.checksum, content))
