"""The root of the `telefill` command.

A subcommand is a module named by an entry point. Its docstring is its help, and it has `EXTRA`,
`add_arguments(parser)` and `main(args)`. It imports anything heavy inside `main`.
"""

import argparse
import logging
import re
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NoReturn

from telefill.errors import TelefillError

INTERRUPTED = 130
LOOPBACK, METRICS_PORT = "127.0.0.1", 9464


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {_without_logins(message)}; see `{self.prog} --help`\n")


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="TOML settings; guessed without one")


def add_tolerances_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, required=True, metavar="FILE", help="TOML settings, with tolerances"
    )


def add_broker_arguments(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "--broker", required=required, metavar="URL", help="mqtt://[USER@]HOST[:PORT], or mqtts:// for TLS"
    )
    add_login_arguments(parser, "broker")
    parser.add_argument("--mqtt-version", choices=["3.1.1", "5"], help="(default: 3.1.1)")
    parser.add_argument("--qos", type=int, choices=[0, 1], help="(default: 0)")


def add_login_arguments(parser: argparse.ArgumentParser, name: str) -> None:
    group, prefix = (
        parser.add_argument_group(f"logging in to --{name}"),
        "" if name == "broker" else f"{name}-",
    )
    for flag, purpose in {
        "ca-file": "the authority that signed its certificate (default: the system's)",
        "cert-file": "this client's certificate",
        "key-file": "that certificate's key",
        "password-file": f"(default: the password in TELEFILL_{name.upper()}_PASSWORD)",
    }.items():
        group.add_argument(f"--{prefix}{flag}", type=Path, metavar="FILE", help=purpose)
    # Else it would pass for the start of the flag above, and be repeated as a file that is missing.
    group.add_argument(f"--{prefix}password", type=_refuse_password, help=argparse.SUPPRESS)


def _refuse_password(_text: str) -> NoReturn:
    raise argparse.ArgumentTypeError(
        "others can read a command line; give a file, or the environment variable"
    )


def _without_logins(message: str) -> str:
    """A misplaced URL may hold a password."""
    return re.sub(r"(?<!\S)[^\s:]*:\S*@", "...@", message)


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--topic", metavar="PATTERN", help="also read this, such as 'fleet/{vehicle}/#'")
    parser.add_argument("--vehicle", metavar="ID", help="the vehicle of a --topic that has no {vehicle}")
    parser.add_argument("--preset", choices=["dji-osd"], help="read DJI's Cloud API")


def add_daemon_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--node", help="this machine's name in the status topic (default: the host's)")
    parser.add_argument(
        "--metrics",
        type=_address,
        nargs="?",
        const=str(METRICS_PORT),
        metavar="[HOST:]PORT",
        help=f"serve Prometheus metrics (default: {LOOPBACK}:{METRICS_PORT})",
    )


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise argparse.ArgumentTypeError("must be PORT or HOST:PORT")
    return host.strip("[]") or LOOPBACK, int(port)


def add_raw_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--raw",
        action="store_true",
        help="publish to the raw topics, for `telefill sample` on the same broker",
    )


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=["auto", "cpu", "cuda"], default="auto", help="(default: CUDA when present)"
    )


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        type=lambda text: text if text in ("default", "none") else Path(text),
        help="a bundle from `telefill train`; without one, the default model; `none` to interpolate",
    )


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """With those of its texture."""
    add_model_argument(parser)
    parser.add_argument(
        "--realistic",
        action="store_true",
        help="add the model's texture to filled values: more like a sensor, further from the truth",
    )
    parser.add_argument("--seed", type=seed, default=0, help="of the texture (default: 0)")


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise argparse.ArgumentTypeError(f"must be between 0 and {2**32 - 1}")
    return int(text)


def count(text: str) -> int:
    positive(text)
    return int(text)


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def main(argv: Sequence[str] | None = None) -> int:
    distribution = metadata.distribution("telefill")
    parser = _Parser(prog="telefill", description="Dense telemetry from sparsely sampled vehicles.")
    parser.add_argument("--version", action="version", version=f"telefill {distribution.version}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    entries = distribution.entry_points.select(group="telefill.commands")
    words = sys.argv[1:] if argv is None else argv
    for entry in entries.select(name=words[0] if words else "") or entries:
        module = entry.load()
        command = commands.add_parser(entry.name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(module=module, name=entry.name)
        module.add_arguments(command)
    args = parser.parse_args(argv)

    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    for package in ("telefill", "telefill_edge", "telefill_ground"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        args.module.main(args)
    except TelefillError as error:
        problem = str(error)
    except ModuleNotFoundError as error:
        problem = f"needs {error.name}; install it with: pip install 'telefill[{args.module.EXTRA}]'"
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        return INTERRUPTED
    else:
        return 0
    print(f"telefill {args.name}: {_without_logins(problem)}", file=sys.stderr)
    return 1
