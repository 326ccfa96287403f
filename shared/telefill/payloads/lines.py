"""InfluxDB's line protocol, in and out."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from telefill.arrays import US_PER_S
from telefill.channels import FILLED_SUFFIX, TIME_KEY
from telefill.errors import TelefillError
from telefill.wire import Value

MEASUREMENT = "telefill"

_WORD = r"(?:[^\\,= \n]|\\.)+"
_VALUE = r'"(?:[^"\\]|\\.)*"|[^", \n]+'
_PAIR = re.compile(f"({_WORD})=({_VALUE})")
_TAG = re.compile(f",({_WORD})=({_WORD})")
_LINE = re.compile(
    rf"((?:[^\\, \n]|\\.)+)((?:,{_WORD}={_WORD})*) +({_WORD}=(?:{_VALUE})(?:,{_WORD}=(?:{_VALUE}))*)"
    r"(?: +(-?\d{1,19}))?"
)
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}
_IN_NAMES = str.maketrans({"\n": r"\n"} | {each: "\\" + each for each in "\\,= "})
_IN_TEXT = str.maketrans({"\n": r"\n", "\r": r"\r", "\\": "\\\\", '"': r"\""})


class Point(NamedTuple):
    measurement: str
    tags: dict[str, str]
    fields: dict[str, Value]
    stamp: int | None


def parse(line: str) -> Point:
    if not (match := _LINE.fullmatch(line.strip())):
        raise TelefillError("not line protocol")
    return Point(
        _unescaped(match[1]),
        {_unescaped(key): _unescaped(value) for key, value in _TAG.findall(match[2])},
        {_unescaped(key): _value(value) for key, value in _PAIR.findall(match[3])},
        int(match[4]) if match[4] else None,
    )


def encode(vehicle: str, row: Mapping[str, Value]) -> bytes:
    """Both streams share the series, so that in InfluxDB a dense row replaces the live one."""
    fields = ",".join(
        [
            f"{key.translate(_IN_NAMES)}={_spelled(key, value)}"
            for key, value in row.items()
            if key != TIME_KEY
        ]
    )
    time_ns = round(float(row[TIME_KEY]) * US_PER_S) * 1000
    return f"{MEASUREMENT},vehicle={vehicle.translate(_IN_NAMES)} {fields} {time_ns}\n".encode()


def _unescaped(text: str) -> str:
    return re.sub(r'\\([\\,= "])', r"\1", text) if "\\" in text else text


def _value(text: str) -> Value:
    if text.startswith('"'):
        return re.sub(r'\\([\\"])', r"\1", text[1:-1])
    if (flag := _BOOLEANS.get(text.lower())) is not None:
        return flag
    try:
        return int(text[:-1]) if text.endswith(("i", "u")) else float(text)
    except ValueError:
        raise TelefillError(f"{text[:40]!r} is no value in line protocol") from None


def _spelled(key: str, value: Value) -> str:
    if isinstance(value, str):
        return f'"{value.translate(_IN_TEXT)}"'
    # A field must keep its type, so only the marks are integers.
    return f"{value}i" if type(value) is int and key.endswith(FILLED_SUFFIX) else str(value).lower()
