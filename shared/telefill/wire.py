"""Messages on the wire: flat JSON in, flat JSON out."""

import json
import math
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import msgspec
import numpy as np

from telefill.arrays import LARGEST_TIME_S, US_PER_S
from telefill.channels import TIME_KEY
from telefill.errors import TelefillError

MAX_PAYLOAD_BYTES = 65_536
MAX_TEXT_LENGTH = 256

Value: TypeAlias = float | int | bool | str
Fields: TypeAlias = dict[str, Value]
Message: TypeAlias = Mapping[str, Any] | bytes | str
Other = TypeVar("Other")

encode = msgspec.json.Encoder().encode
_decode_json = msgspec.json.Decoder().decode


def check_size(payload: bytes | str) -> None:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise TelefillError(f"over the limit of {MAX_PAYLOAD_BYTES} bytes")


def as_fields(message: Message) -> Mapping[str, Any]:
    if isinstance(message, bytes | str):
        return decode(message)
    if not isinstance(message, Mapping):
        raise TelefillError(f"a message is a mapping or JSON, not {type(message).__name__}")
    return message


def parse_json(text: bytes | str) -> Any:
    try:
        return _decode_json(text)
    except (ValueError, RecursionError):
        pass
    try:
        # Python publishers send a bare NaN, which only the standard parser takes.
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TelefillError("not valid JSON") from error


def decode(payload: bytes | str) -> dict[str, Any]:
    check_size(payload)
    if not isinstance(message := parse_json(payload), dict):
        raise TelefillError("not a JSON object")
    return message


def stamp_us(message: Mapping[str, Any]) -> int:
    stamp = message.get(TIME_KEY)
    if isinstance(stamp, bool) or not isinstance(stamp, float | int | np.floating | np.integer):
        raise TelefillError(f"no numeric '{TIME_KEY}'")
    if not -LARGEST_TIME_S <= stamp <= LARGEST_TIME_S:
        raise TelefillError(f"'{TIME_KEY}' must be in seconds, and at most {LARGEST_TIME_S:g} in size")
    return round(float(stamp) * US_PER_S)


def as_number(text: str, *, otherwise: Other) -> float | Other:
    try:
        return float(text)
    except ValueError:
        return otherwise


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float | np.floating) and not math.isfinite(value))


def reading(value: object, *, discrete: bool) -> Value | None:
    """`value` as a channel can hold it, or None if it cannot."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool):
        return value if discrete else None
    if isinstance(value, str):
        # JSON can spell half a surrogate pair, which no encoder will write back.
        fits = (
            discrete and len(value) <= MAX_TEXT_LENGTH and not any("\ud800" <= c <= "\udfff" for c in value)
        )
        return value if fits else None
    if isinstance(value, int) and -(2**63) <= value < 2**64:
        return value if discrete else float(value)
    return value if isinstance(value, float) and math.isfinite(value) else None
