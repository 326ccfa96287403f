"""Any payload as records: flat mappings from a dotted path to a value."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from telefill import wire
from telefill.errors import TelefillError
from telefill.payloads import lines
from telefill.payloads.inputs import Input
from telefill.payloads.stamps import time_key

MAX_DEPTH, MAX_VALUES = 16, 20_000
TAGS, LINE_TIME = "tags.", "time"
_STARTS_MESSAGEPACK = {*range(0x80, 0xA0), 0xCA, 0xCB, *range(0xDC, 0xE0)}
_SCALARS, _TEXT = {float, int, str, bool, type(None)}, {str}
# Tags that tell one instance of a sensor from another.
_INSTANCE_TAG = re.compile(r"(?:.*_)?(?:id|instance|index|name|sensor)")


class Record(NamedTuple):
    fields: dict[str, Any]
    series: str = ""  # of line protocol, and the start of each of its fields' paths
    is_bare_text: bool = False


def records(payload: bytes, source: Input, topic_path: str) -> list[Record]:
    """A lone value takes `topic_path` as its path."""
    wire.check_size(payload)
    if payload[:1] and payload[0] in _STARTS_MESSAGEPACK:
        try:
            return _from_tree(msgspec.msgpack.decode(payload), source, topic_path)
        except (ValueError, RecursionError) as error:
            raise TelefillError("not valid MessagePack") from error
    try:
        text = payload.decode("utf-8-sig").strip().rstrip("\0")
    except UnicodeDecodeError:
        raise TelefillError("not JSON, MessagePack, line protocol or a number") from None
    if text.startswith(("{", "[", '"')) or text in ("true", "false", "null"):
        return _from_tree(wire.parse_json(text), source, topic_path)
    if (number := wire.as_number(text, otherwise=None)) is not None:
        return [Record({topic_path: number})]
    if "=" in text:
        return _from_lines(text, source)
    return [Record({topic_path: text}, is_bare_text=True)]


def _from_lines(text: str, source: Input) -> list[Record]:
    found, problem = [], TelefillError("not line protocol")
    for line in text.split("\n"):
        try:
            point = None if line.lstrip().startswith("#") or not line.strip() else lines.parse(line)
        except TelefillError as error:
            problem = error  # a batch's other lines are still good
            continue
        if point:
            tags = {TAGS + key: value for key, value in point.tags.items()}
            instance = [
                value
                for key, value in point.tags.items()
                if _INSTANCE_TAG.fullmatch(key) and TAGS + key != source.vehicle_path
            ]
            series = ".".join([point.measurement, *instance])
            fields: dict[str, Any] = {f"{series}.{key}": value for key, value in point.fields.items()}
            found.append(
                Record(fields | tags | ({} if point.stamp is None else {LINE_TIME: point.stamp}), series)
            )
    if not found:
        raise problem
    return found


def _from_tree(tree: Any, source: Input, topic_path: str) -> list[Record]:
    if (
        type(tree) is dict
        and _SCALARS.issuperset(map(type, tree.values()))
        and "value" not in tree
        and not source.rows
        and _TEXT.issuperset(map(type, tree))
    ):
        return [Record(tree)]  # the usual message, which needs none of the work below
    rows, shared = _rows(tree, source)
    found, count = [], 0
    for row in rows:
        if isinstance(row, list) and source.columns:
            row = dict(zip(source.columns, row, strict=False))
        elif isinstance(row, list):
            raise TelefillError("its rows are arrays; name their cells with `columns` under [[inputs]]")
        fields = dict(shared)
        _flatten(row, "" if isinstance(row, dict) else topic_path, fields)
        if (count := count + len(fields)) > MAX_VALUES:
            raise TelefillError(f"over the limit of {MAX_VALUES} values")
        if "value" in fields and all(
            path == "value" or path == "unit" or time_key([path]) for path in fields
        ):
            fields[topic_path] = fields.pop("value")
            fields.pop("unit", None)
        found.append(Record(fields))
    return found


def _rows(tree: Any, source: Input) -> tuple[list[Any], dict[str, Any]]:
    """The rows of a batch, and what stands beside them that names their vehicle."""
    rows = tree
    if source.rows:
        for key in source.rows.split("."):
            rows = rows.get(key) if isinstance(rows, dict) else None
        if not isinstance(rows, list):
            raise TelefillError(f"it has no array at {source.rows!r}, which the input names as its rows")
    elif isinstance(tree, dict):
        batches = [each for each in tree.values() if _is_batch(each)]
        rows = batches[0] if len(batches) == 1 else tree
    if not isinstance(rows, list) or not all(isinstance(row, dict | list) for row in rows):
        return [tree], {}
    beside: dict[str, Any] = {}
    if source.vehicle_path and isinstance(tree, dict):
        _flatten({key: value for key, value in tree.items() if value is not rows}, "", beside)
    return rows, {path: value for path, value in beside.items() if path == source.vehicle_path}


def _is_batch(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict) and bool(time_key(value[0]))


def _flatten(value: Any, path: str, into: dict[str, Any], depth: int = 0) -> None:
    if not isinstance(value, dict | list):
        into[path] = value
        return
    if depth == MAX_DEPTH or len(path) > 256:
        raise TelefillError(f"nested deeper than the limit of {MAX_DEPTH} levels and 256 characters")
    if isinstance(value, dict) and (seconds := _ros_time(value)) is not None and path:
        into[path] = seconds
        return
    prefix = path and path + "."
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(part, dict | list):
            _flatten(part, f"{prefix}{key}", into, depth + 1)
        else:
            into[f"{prefix}{key}"] = part


def _ros_time(value: Mapping[Any, Any]) -> float | None:
    for whole, part in (("sec", "nanosec"), ("secs", "nsecs"), ("sec", "nsec")) if len(value) == 2 else ():
        if all(isinstance(value.get(key), int) and abs(value[key]) < 2**63 for key in (whole, part)):
            return float(value[whole] + value[part] / 1e9)
    return None
