"""Fill live MQTT sensor streams and publish dense ones."""

import argparse
import logging
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from telefill import cli
from telefill.errors import TelefillError, suggestion
from telefill_edge.shard import Shard

if TYPE_CHECKING:
    from telefill.config import Config
    from telefill.derived import Derivation

EXTRA = "edge"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cli.add_broker_arguments(parser)
    cli.add_model_arguments(parser)
    cli.add_config_argument(parser)
    parser.add_argument(
        "--rate", type=float, metavar="HZ", help="of the output (default: the config's or the model's)"
    )
    parser.add_argument(
        "--delay",
        type=float,
        metavar="SECONDS",
        help="of the dense stream (default: 2 x max_silence_s + 0.5)",
    )
    cli.add_input_arguments(parser)
    parser.add_argument(
        "--output-format", choices=["json", "line"], help="JSON (default) or Influx line protocol"
    )
    parser.add_argument(
        "--regimes", type=Path, metavar="MODEL", help="add each row's regime; from `telefill regimes fit`"
    )
    parser.add_argument(
        "--virtual",
        type=Path,
        action="append",
        default=[],
        metavar="MODEL",
        help="add a virtual sensor's channel; from `telefill balance`; repeatable",
    )
    cli.add_daemon_arguments(parser)
    parser.add_argument(
        "--shard", type=Shard.parse, metavar="I/N", help="fill only this share of the vehicles"
    )
    parser.add_argument(
        "--trust",
        type=Path,
        action="append",
        metavar="KEY.pub",
        help="take pushes signed by this key; repeatable",
    )
    parser.add_argument(
        "--state-dir", type=Path, metavar="DIR", help="for pushed models (default: ~/.local/state/telefill)"
    )
    parser.add_argument(
        "--provider",
        choices=["cpu", "cuda", "tensorrt"],
        default="cpu",
        help="a GPU needs the edge-gpu extra",
    )
    parser.add_argument(
        "--threads", type=int, choices=range(1, 65), default=1, metavar="N", help="for the model (default: 1)"
    )


def main(args: argparse.Namespace) -> None:
    # numpy's products here are tiny, and its thread pool would only cost memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from telefill import Model, Stream, load_config
    from telefill.model import DEFAULT, NONE
    from telefill_edge.daemon import node_name
    from telefill_edge.link import Broker
    from telefill_edge.runtime import Runtime

    broker = Broker.from_args(args)
    config = load_config(args.config).with_mqtt(version=args.mqtt_version, qos=args.qos, node=args.node)
    config = config.with_input(args.topic, args.preset, args.vehicle).overridden(
        output_format=args.output_format
    )
    node = node_name(config, f"-{args.shard}" if args.shard else "")
    config = config.with_mqtt(node=node)
    load = partial(Model, provider=args.provider, threads=args.threads)
    source = args.model or DEFAULT
    # The default model may be missing its runtime, unless it is told how to run.
    is_loaded_as_told = source != NONE and (args.model or args.provider != "cpu" or args.threads > 1)
    stream = Stream(
        model=load(source) if is_loaded_as_told else source,
        config=config,
        rate_hz=args.rate,
        delay_s=args.delay,
        realistic=args.realistic,
        seed=args.seed,
        derivations=_derivations(args, config),
    )
    inbox = None
    if args.trust:
        from telefill.pushing import keys
        from telefill_edge.updates.inbox import Inbox
        from telefill_edge.updates.installer import Installer
        from telefill_edge.updates.store import Store, node_folder

        trusted = [keys.load_public(path) for path in args.trust]
        store = Store(node_folder(args.state_dir, node), stream.model.bundle if stream.model else None)
        inbox = Inbox(node, trusted, Installer(stream, store, load))
    runtime = Runtime(stream, broker, args.shard, inbox)

    if not stream.rate_hz and any(each.tolerance is not None for each in config.channels.values()):
        log.info("no rate advice: it needs --rate, or rate_hz in the config")
    if (model := stream.model or stream.models.default) is None:
        log.info("filling by interpolation")
    elif model.provider_is_as_asked:
        log.info(
            "%s %s on %s",
            "model" if stream.model else "the default model",
            model.bundle.checksum,
            model.provider,
        )
    else:
        log.warning(
            "%s is not usable here (it needs the edge-gpu extra and a driver): the model runs on %s",
            args.provider,
            model.provider,
        )
    runtime.run(args.metrics)


def _derivations(args: argparse.Namespace, config: "Config") -> "list[Derivation]":
    from telefill.regimes import RegimeModel
    from telefill.virtual import VirtualSensor

    derivations: list[Derivation] = [VirtualSensor(path) for path in args.virtual]
    if args.regimes:
        derivations.append(regimes := RegimeModel(args.regimes))
        regimes.require_rate()
        for name in config.advice.regimes.keys() - regimes.labels:
            raise TelefillError(f"advice.regimes: no regime '{name}'; {suggestion(name, regimes.labels)}")
    elif config.advice.regimes:
        log.warning("the limits under [advice.regimes] apply only with --regimes")
    return derivations
