"""Measure on flight logs what sampling saves, and whether a model beats interpolation."""

import argparse
from pathlib import Path

from telefill import cli
from telefill.errors import TelefillError
from telefill_ground.commands import inputs

EXTRA = "edge,logs"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_log_arguments(parser)
    cli.add_model_argument(parser)
    parser.add_argument(
        "--regimes",
        type=Path,
        metavar="MODEL",
        help="from `telefill regimes fit`: also give errors by regime",
    )
    cli.add_config_argument(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="REPORT.html", help="write a report, and its JSON beside it"
    )


def main(args: argparse.Namespace) -> None:
    from telefill import load_config
    from telefill.files import check_output
    from telefill.model import DEFAULT, as_models
    from telefill.regimes import RegimeModel
    from telefill_ground.commands.stated import with_stated
    from telefill_ground.evaluation import page
    from telefill_ground.evaluation.pipeline import evaluate
    from telefill_ground.evaluation.study import prepare
    from telefill_ground.evaluation.summary import summary
    from telefill_ground.logs import find_logs

    paths, config = find_logs(args.logs), load_config(args.config)
    outputs = [args.output, args.output.parent / f"{args.output.stem}.json"] if args.output else []
    for output in outputs:
        check_output(output, [*paths, args.config, args.model, args.regimes])
    if outputs and args.output.suffix.lower() not in (".html", ".htm"):
        raise TelefillError(f"-o names the page, so {args.output} must end in .html; the JSON goes beside it")
    models = as_models(args.model or DEFAULT)
    model = models.trained
    regime_model = RegimeModel(args.regimes) if args.regimes else None

    names_differ = len({path.name for path in paths}) == len(paths)
    real = inputs.real_flights([inputs.read_unbiased(path, args) for path in paths])
    flights = {_text(each.path.name if names_differ else str(each.path)): each for each in real}
    config = with_stated(config, list(flights.values()), models.channels or None, config_chooses=True)
    study = prepare({name: flight.table for name, flight in flights.items()}, config, models)
    name = _text(args.model.name) if model else ""
    evaluation = evaluate(study, config, model, name, curve=bool(outputs), regime_model=regime_model)
    if outputs:  # first, so that a pipe into `head` cannot cost the report
        page.write(evaluation, study, *outputs)
    print(summary(evaluation))
    if outputs:
        print(_text(f"\nWrote {outputs[0]} and {outputs[1]}"))


def _text(file_name: str) -> str:
    """A file's name may hold bytes that are no text, which no page or JSON can carry."""
    return file_name.encode(errors="replace").decode()
