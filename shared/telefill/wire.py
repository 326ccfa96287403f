"""Messages on the wire: flat JSON in, flat JSON out."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import msgspec
import numpy as np

from telefill.arrays import LARGEST_TIME_S, US_PER_S, Floats
from telefill.channels import FILLED_SUFFIX, STD_SUFFIX, TIME_KEY, Schema
from telefill.errors import TelefillError
from telefill.filler import Rows

MAX_PAYLOAD_BYTES = 65_536
MAX_TEXT_LENGTH = 256

Value: TypeAlias = float | int | bool | str
Fields: TypeAlias = dict[str, Value]

encode = msgspec.json.Encoder().encode


def decode(payload: bytes) -> dict[str, Any]:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise TelefillError(f"over the limit of {MAX_PAYLOAD_BYTES} bytes")
    try:
        # Python publishers send a bare NaN, which only the standard parser takes.
        message = json.loads(payload)
    except (ValueError, RecursionError) as error:
        raise TelefillError("not valid JSON") from error
    if not isinstance(message, dict):
        raise TelefillError("not a JSON object")
    return message


def stamp_us(message: Mapping[str, Any]) -> int:
    stamp = message.get(TIME_KEY)
    if isinstance(stamp, bool) or not isinstance(stamp, float | int | np.floating | np.integer):
        raise TelefillError(f"no numeric '{TIME_KEY}'")
    if not -LARGEST_TIME_S <= stamp <= LARGEST_TIME_S:
        raise TelefillError(f"'{TIME_KEY}' must be in seconds, and at most {LARGEST_TIME_S:g} in size")
    return round(float(stamp) * US_PER_S)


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


class RowLayout:
    """Turns filled rows into messages: the time, then each channel's value, mark and deviation."""

    def __init__(self, schema: Schema) -> None:
        self._keys = [TIME_KEY] + [
            name + end for name in schema.names for end in ("", FILLED_SUFFIX, STD_SUFFIX)
        ]

    def fields(self, times_s: Floats, rows: Rows) -> Iterator[Fields]:
        """A channel that is left out has no keys, so a row with nothing in it has only its time."""
        keys = self._keys
        cells: list[Value] = [0] * len(keys)
        left_out = np.isnan(rows.values)
        parts = (times_s, rows.values, rows.filled.astype(np.int8), rows.std, left_out.any(1))
        for row, (time_s, values, filled, std, gappy) in enumerate(
            zip(*(part.tolist() for part in parts), strict=True)
        ):
            cells[0], cells[1::3], cells[2::3], cells[3::3] = time_s, values, filled, std
            fields = dict(zip(keys, cells, strict=True))
            for column in left_out[row].nonzero()[0].tolist() if gappy else ():
                del fields[keys[3 * column + 1]], fields[keys[3 * column + 2]], fields[keys[3 * column + 3]]
            yield fields
