"""Settings: the TOML file, its checks, and the defaults that follow from it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
import tomli

from telefill.channels import Channel, KindName
from telefill.errors import TelefillError, suggestion
from telefill.topics import Topics

CONFIG_VERSION = 1
MAX_CONFIG_BYTES = 1_000_000
MIN_RATE_HZ, MAX_RATE_HZ = 0.001, 1000.0
MAX_WAIT_S = 3600.0
LINK_MARGIN_S = 0.5
MAX_GAP_TICKS = 30


class Mqtt(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal["3.1.1", "5"] = "3.1.1"
    qos: Literal[0, 1] = 0
    node: str | None = None
    max_vehicles: Annotated[int, msgspec.Meta(ge=1)] = 1000


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """What a user may set. `rate_hz` and `channels` come from the model or the data when left out."""

    version: int = CONFIG_VERSION
    rate_hz: float | None = None
    max_silence_s: float = 2.0
    max_gap_s: float | None = None
    delay_s: float | None = None
    channels: dict[str, Channel] = msgspec.field(default_factory=dict)
    topics: Topics = Topics()
    mqtt: Mqtt = Mqtt()

    def __post_init__(self) -> None:
        _check_range("rate_hz (--rate)", self.rate_hz, MIN_RATE_HZ, MAX_RATE_HZ)
        _check_range("max_silence_s", self.max_silence_s, 0.001, MAX_WAIT_S)
        _check_range("max_gap_s", self.max_gap_s, 0.001, 24 * MAX_WAIT_S)
        _check_range("delay_s (--delay)", self.delay_s, 0, MAX_WAIT_S)
        for name, channel in self.channels.items():
            _check_range(f"channels.{name}.tolerance", channel.tolerance, 0, math.inf)

    def overridden(self, **flags: Any) -> "Config":
        """This config with each flag that was given in place of its own setting."""
        return Config(**_with_flags(self, flags))

    def with_mqtt(self, **flags: Any) -> "Config":
        return self.overridden(mqtt=Mqtt(**_with_flags(self.mqtt, flags)))

    @property
    def stream_delay_s(self) -> float:
        return 2 * self.max_silence_s + LINK_MARGIN_S if self.delay_s is None else self.delay_s

    def gap_limit_s(self, rate_hz: float) -> float:
        """How far from a sample values are filled. By default a slow channel reaches further still."""
        return self.max_gap_s or max(MAX_GAP_TICKS / rate_hz, 3 * self.max_silence_s)


def load_config(path: str | Path | None) -> Config:
    """Read a TOML config; no path gives the defaults."""
    if path is None:
        return Config()
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise TelefillError(f"a config may hold at most {MAX_CONFIG_BYTES:,} bytes")
        return parse_config(content.decode("utf-8-sig"))
    except OSError as error:
        raise TelefillError(f"cannot read config {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise TelefillError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except TelefillError as error:
        raise TelefillError(f"{path}: {error}") from error


def as_config(config: Config | str | Path | None) -> Config:
    return config if isinstance(config, Config) else load_config(config)


def parse_config(text: str) -> Config:
    try:
        settings = tomli.loads(text)
    except (ValueError, RecursionError) as error:
        raise TelefillError(f"not valid TOML: {error}") from error
    if settings.get("version", CONFIG_VERSION) != CONFIG_VERSION:
        raise TelefillError(f"this telefill reads config version {CONFIG_VERSION}; upgrade it")
    _check_keys(settings, Config, "")
    _check_keys(settings.get("topics"), Topics, "topics.")
    _check_keys(settings.get("mqtt"), Mqtt, "mqtt.")
    channels = settings.get("channels")
    for name, channel in channels.items() if isinstance(channels, dict) else ():
        _check_keys(channel, Channel, f"channels.{name}.")
        kind = channel.get("kind") if isinstance(channel, dict) else None
        if isinstance(kind, str) and kind not in get_args(KindName):
            raise TelefillError(f"channels.{name}: no kind '{kind}'; {suggestion(kind, get_args(KindName))}")
        _convert(channel, Channel, f"channels.{name}")
    config: Config = _convert(settings, Config, "")
    return config


def _with_flags(settings: msgspec.Struct, flags: Mapping[str, Any]) -> dict[str, Any]:
    return msgspec.structs.asdict(settings) | {name: flag for name, flag in flags.items() if flag is not None}


def _convert(settings: object, shape: type, where: str) -> Any:
    try:
        return msgspec.convert(settings, shape)
    except (msgspec.ValidationError, OverflowError) as error:
        problem, _, path = str(error).partition(" - at `$")
        raise TelefillError(f"{(where + path).strip('.`')}: {problem}") from error


def _check_keys(table: object, shape: type[msgspec.Struct], where: str) -> None:
    for key in table if isinstance(table, Mapping) else ():
        if key not in shape.__struct_fields__:
            raise TelefillError(f"unknown key '{where}{key}'; {suggestion(key, shape.__struct_fields__)}")


def _check_range(name: str, value: float | None, lowest: float, highest: float) -> None:
    if value is not None and not lowest <= value <= highest:
        raise TelefillError(f"{name} must be between {lowest:g} and {highest:g}, not {value:g}")
