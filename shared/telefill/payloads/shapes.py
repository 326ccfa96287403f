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
_INSTANCE_TAG = re.compile(
    r"(?:.*_)?(?:id|instance|index|name|sensor|host|device|vehicle|drone|uav|source|port)"
)


class Record(NamedTuple):
    fields: dict[str, Any]
    series: str = ""  # a batch's key, or line protocol's series: the start of its fields' paths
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
                if (_INSTANCE_TAG.fullmatch(key) or key == point.measurement)
                and TAGS + key != source.vehicle_path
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
    batches, beside = _batches(tree, source)
    found, count = [], 0
    shared = {path: beside[path] for path in beside.keys() & {source.vehicle_path}}
    for series, rows in batches.items():
        for row in rows:
            if isinstance(row, list) and not source.columns:
                raise TelefillError("its rows are arrays; name their cells with `columns` under [[inputs]]")
            fields = dict(shared)
            _flatten(
                dict(zip(source.columns, row, strict=False)) if isinstance(row, list) else row, series, fields
            )
            if (count := count + len(fields)) > MAX_VALUES:
                raise TelefillError(f"over the limit of {MAX_VALUES} values")
            found.append(Record(fields, series))
    if not batches and not isinstance(tree, dict):
        _flatten(tree, topic_path, beside)
    if "value" in beside and all(path in ("value", "unit") or time_key([path]) for path in beside):
        beside[topic_path] = beside.pop("value")
        beside.pop("unit", None)
    return [*found, Record(beside)] if len(beside) > len(shared) or not batches else found


def _batches(tree: Any, source: Input) -> tuple[dict[str, list[Any]], dict[str, Any]]:
    """The arrays of rows by their series, and the values beside them."""
    if isinstance(tree, list):
        return ({"": tree} if all(isinstance(row, dict | list) for row in tree) else {}), {}
    if not isinstance(tree, dict):
        return {}, {}
    batches: dict[str, list[Any]] = {}
    if source.rows:
        *parents, last = source.rows.split(".")
        parent: Any = tree
        for level in parents:
            parent = parent.get(level) if isinstance(parent, dict) else None
        rows = parent.pop(last, None) if isinstance(parent, dict) else None
        if not isinstance(rows, list) or not all(isinstance(row, dict | list) for row in rows):
            raise TelefillError(f"it has no rows at {source.rows!r}, where the input expects them")
        batches[""] = rows
    elif (key := source.time or time_key(tree)) and isinstance(times := tree.get(key), list):
        names = [name for name, cells in tree.items() if isinstance(cells, list) and len(cells) == len(times)]
        batches[""] = [dict(zip(names, row, strict=True)) for row in zip(*map(tree.pop, names), strict=True)]
    else:
        for name in [name for name, value in tree.items() if _is_batch(value)]:
            # A named stamp is a path within each row.
            batches["" if source.time else str(name)] = tree.pop(name)
    beside: dict[str, Any] = {}
    _flatten(tree, "", beside)
    return batches, beside


def _is_batch(value: Any) -> bool:
    are_rows = isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)
    return are_rows and bool(time_key(value[0]))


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
