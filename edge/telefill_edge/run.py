"""Fill live MQTT sensor streams and publish dense ones."""

import argparse
import logging
import os

from telefill import cli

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
    cli.add_node_argument(parser)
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
    from telefill_edge.link import Broker
    from telefill_edge.runtime import Runtime

    broker = Broker.from_url(args.broker)
    config = load_config(args.config).with_mqtt(version=args.mqtt_version, qos=args.qos, node=args.node)
    config = config.with_input(args.topic, args.preset, args.vehicle).overridden(
        output_format=args.output_format
    )
    model = Model(args.model, provider=args.provider, threads=args.threads) if args.model else None
    stream = Stream(
        model=model,
        config=config,
        rate_hz=args.rate,
        delay_s=args.delay,
        realistic=args.realistic,
        seed=args.seed,
    )
    runtime = Runtime(stream, broker)

    if model is None:
        log.info("no --model: filling by interpolation")
        if not stream.rate_hz and any(each.tolerance is not None for each in config.channels.values()):
            log.info("no rate advice: it needs --rate, or rate_hz in the config")
    elif model.provider_is_as_asked:
        log.info("model %s on %s", model.bundle.checksum, model.provider)
    else:
        log.warning(
            "%s is not usable here (it needs the edge-gpu extra and a driver): the model runs on %s",
            args.provider,
            model.provider,
        )
    runtime.run()
