"""Turning messages that come one at a time, with whichever fields, into a topic's columns."""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from telefill.table import Column
from telefill_ground.logs.recorders.recording import Topic

LONGEST_ARRAY = 36  # a pose's covariance; longer ones are images, scans and the like


def flattened(message: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """With names such as `imu.accel[0]`."""
    flat: dict[str, Any] = {}
    for name, value in message.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            flat[prefix + name] = value
        elif len(value) <= LONGEST_ARRAY:
            flat |= flattened({f"[{index}]": item for index, item in enumerate(value)}, prefix + name)
    return flat


def as_column(cells: Sequence[Any]) -> Column:
    column = np.array(cells) if not any(isinstance(cell, str) for cell in cells[:1]) else None
    if column is not None and column.dtype.kind in "fiub":
        return column
    if any(isinstance(cell, str) for cell in cells):
        return np.array([None if cell is None else str(cell) for cell in cells], object)
    return np.array([cell if _is_number(cell) else np.nan for cell in cells], np.float64)


def _is_number(cell: Any) -> bool:
    return isinstance(cell, float) or (isinstance(cell, int) and cell.bit_length() <= 64)


class Rows:
    def __init__(self) -> None:
        self._places = array("q")
        self._time_s = array("d")
        # Messages mostly repeat one set of names, so each set keeps its own rows and their cells.
        self._groups: dict[tuple[str, ...], tuple[array[int], list[Any]]] = {}

    def add(self, place: int, time_s: float, fields: Mapping[str, Any]) -> None:
        if (names := tuple(fields)) not in self._groups:
            self._groups[names] = array("q"), []
        rows, cells = self._groups[names]
        rows.append(len(self._places))
        cells += fields.values()
        self._places.append(place)
        self._time_s.append(time_s)

    def topic(self, kind: str, instance: str = "") -> Topic:
        fields: dict[str, Column] = {}
        for names, (rows, cells) in self._groups.items():
            for index, name in enumerate(names):
                part = as_column(cells[index :: len(names)])
                if len(part) == len(self._places):
                    fields[name] = part
                    continue
                if name not in fields:
                    fields[name] = np.full(len(self._places), np.nan)
                if part.dtype == object and fields[name].dtype != object:
                    fields[name] = np.where(np.isnan(fields[name]), np.array(None), fields[name])
                elif part.dtype.kind == "f" and fields[name].dtype == object:
                    part = np.where(np.isnan(part), np.array(None), part)
                fields[name][np.frombuffer(rows, np.int64)] = part
        return Topic(kind, np.array(self._places, np.int64), np.array(self._time_s), fields, instance)
