"""The reader for CSV and its relatives."""

from functools import cache
from pathlib import Path

import numpy as np

from telefill.table import Column, Table
from telefill_ground.logs.layout import read_cells
from telefill_ground.logs.log import Choices, Log, TimeColumn
from telefill_ground.logs.times import note_other_times, parse_times
from telefill_ground.logs.values import channel, decimal_marks, respell


def read_delimited(path: Path, choices: Choices) -> Log:
    time_column, time_unit = choices.time_column, choices.time_unit
    notes: list[str] = []
    raw, time_name = read_cells(path, time_column, notes)
    names = [cells.name for cells in raw]
    if time_column is None:
        note_other_times(names, notes)

    @cache
    def file_marks() -> set[str]:
        if not any(cells.text.str.contains(",", literal=True).any() for cells in raw):
            return {"."}
        return set().union(*(decimal_marks(cells.text) for cells in raw))

    plain = {cells.name: respell(cells, file_marks, notes) for cells in raw}
    time_cells = plain.pop(time_name)
    time_s, unit = parse_times(time_cells, time_unit, notes)
    channels = {name: channel(cells, notes) for name, cells in plain.items()}
    columns = _measured({name: values for name, (values, _) in channels.items()}, notes)
    position = sum(name in columns for name in names[: names.index(time_name)])
    return Log(
        path,
        Table(time_s, columns),
        TimeColumn(time_name, position, time_cells.text, unit),
        integer_columns=frozenset(name for name in columns if channels[name][1]),
        notes=tuple(dict.fromkeys(notes)),
    )


def _measured(columns: dict[str, Column], notes: list[str]) -> dict[str, Column]:
    """The columns without what telefill filled in, which must never become truth."""
    marked = [name for name in columns if _is_flag(columns.get(f"{name}_filled"))]
    if not any(f"{name}_std" in columns for name in marked):  # "tank_filled" alone is the user's own
        return columns
    filled = {name: columns[f"{name}_filled"] == 1 for name in marked}
    for name, where in filled.items():
        columns[name][where] = None if columns[name].dtype == object else np.nan
    count = sum(int(where.sum()) for where in filled.values())
    notes.append(f"read {count} filled values as missing, and dropped the _filled and _std columns")
    marks = {name + ending for name in marked for ending in ("_filled", "_std")}
    return {name: values for name, values in columns.items() if name not in marks}


def _is_flag(values: Column | None) -> bool:
    if values is None or values.dtype == object:
        return False
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())
