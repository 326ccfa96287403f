"""Train a model on flight logs, and on any synthetic rows that help; validate it, and write a bundle."""

import argparse
import gc
import importlib
import sys
import time
from pathlib import Path

from telefill import cli
from telefill.errors import TelefillError
from telefill_ground.commands import inputs
from telefill_ground.models import ARCHITECTURES, DEFAULT_ARCHITECTURE

EXTRA = "ground"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_log_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL", help="the bundle to write"
    )
    cli.add_config_argument(parser)
    parser.add_argument(
        "--from",
        dest="incumbent",
        type=Path,
        metavar="MODEL",
        help="fine-tune this bundle, and write whichever of the two is better on flights set aside",
    )
    parser.add_argument("--arch", choices=ARCHITECTURES, help=f"(default: {DEFAULT_ARCHITECTURE})")
    parser.add_argument(
        "--minutes", type=cli.positive, metavar="N", help="for the whole command (default: 5)"
    )
    parser.add_argument(
        "--steps", type=cli.count, metavar="N", help="train this many steps, which makes a run repeatable"
    )
    parser.add_argument("--seed", type=cli.seed, default=0, help="(default: 0)")
    cli.add_device_argument(parser)
    parser.add_argument(
        "--no-fallback", action="store_true", help="use the network even where interpolation beats it"
    )
    parser.add_argument(
        "--realistic", action="store_true", help="spend 30%% of the time on the texture, instead of 6%%"
    )
    parser.add_argument(
        "--no-acceleration", action="store_true", help="use neither mixed precision nor CUDA graphs"
    )


def main(args: argparse.Namespace) -> None:
    started_s = time.monotonic()
    _load_torch()
    from telefill_ground.training import team

    with team.joined(args.device):
        _train(args, started_s)


def _load_torch() -> None:
    """Torch's objects never die. Searching them for garbage, as they load and at exit, takes a second."""
    if "torch" in sys.modules:
        return
    gc.disable()
    try:
        importlib.import_module("telefill_ground.training.pipeline")
        importlib.import_module("torch._dynamo")  # as the first optimizer would
    finally:
        gc.freeze()
        gc.enable()


def _train(args: argparse.Namespace, started_s: float) -> None:
    from telefill import Model, load_config
    from telefill.files import check_output
    from telefill.pushing.messages import MAX_BUNDLE_BYTES
    from telefill_ground.commands.stated import with_stated
    from telefill_ground.logs import find_logs
    from telefill_ground.logs.synthetic import only_real
    from telefill_ground.training import summary, team
    from telefill_ground.training.dataset import HandedOver
    from telefill_ground.training.excerpts import within_bounds
    from telefill_ground.training.pipeline import Options, train
    from telefill_ground.training.retraining import rejected_path, retrain

    paths, config = find_logs(args.logs), load_config(args.config)
    incumbent = Model(args.incumbent) if args.incumbent else None
    if team.leads():
        for output in (args.output, rejected_path(args.output)) if incumbent else (args.output,):
            check_output(output, [*paths, args.config, args.incumbent])
    if incumbent and args.arch not in (None, own := incumbent.manifest.architecture):
        raise TelefillError(f"--from keeps the architecture of {args.incumbent}, {own}; leave out --arch")
    options = Options(
        architecture=args.arch or DEFAULT_ARCHITECTURE,
        minutes=args.minutes,
        steps=args.steps,
        seed=args.seed,
        device=args.device,
        fallback=not args.no_fallback,
        realistic=args.realistic,
        accelerate=not args.no_acceleration,
    )
    flights = within_bounds(inputs.read_unbiased(path, args) for path in paths)
    tables = HandedOver({str(flight.path): flight.table for flight in flights})
    trained = incumbent.manifest.channels if incumbent else None
    config = with_stated(config, [only_real(flight) for flight in flights], trained, config_chooses=True)
    flights.clear()

    retrained = None
    if incumbent:
        retrained = retrain(tables, incumbent, args.output, config, options, started_s=started_s)
    bundle = (
        retrained.candidate if retrained else train(tables, args.output, config, options, started_s=started_s)
    )
    notes = bundle.manifest.training
    print(f"Mean absolute error on {notes['validated_on']} set aside:")
    print(summary.outcome_table(bundle.manifest))
    if "synthetic" in notes:
        print(f"Synthetic rows: {notes['synthetic']}")
    if retrained:
        print("\nThe incumbent (before) and the candidate (after), on fresh gaps in what was set aside:")
        print(summary.comparison_table(retrained.comparison, bundle.manifest))
        print(summary.verdict(retrained.comparison))
        if not retrained.candidate_wins:
            print(f"{args.output} is the incumbent, unchanged. The candidate is {rejected_path(args.output)}")
    size_kb, seconds = args.output.stat().st_size // 1000, time.monotonic() - started_s
    print(f"Wrote {args.output} ({size_kb} kB) in {seconds:.0f} s")
    if args.output.stat().st_size > MAX_BUNDLE_BYTES:
        print(f"That is over the {MAX_BUNDLE_BYTES >> 20} MB of a push; copy it, or train on fewer channels")
