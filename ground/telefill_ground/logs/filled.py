"""What telefill filled in must never become truth."""

from dataclasses import replace

import numpy as np

from telefill.channels import FILLED_SUFFIX, STD_SUFFIX
from telefill.table import Column, Table, keep_only
from telefill_ground.logs.log import Log


def only_measured(log: Log) -> Log:
    columns = log.table.columns
    marked = [name for name in columns if _is_flag(columns.get(name + FILLED_SUFFIX))]
    if not any(name + STD_SUFFIX in columns for name in marked):  # "tank_filled" alone is the user's own
        return log
    marks = {name + ending for name in marked for ending in (FILLED_SUFFIX, STD_SUFFIX)}
    kept = {name: values for name, values in columns.items() if name not in marks}
    count = 0
    for name in kept.keys() & marked:
        filled = columns[name + FILLED_SUFFIX] == 1
        kept[name] = keep_only(kept[name], ~filled)
        count += int(filled.sum())
    return replace(
        log,
        table=Table(log.table.time_s, kept),
        time=replace(log.time, position=sum(name in kept for name in list(columns)[: log.time.position])),
        integer_columns=log.integer_columns - marks,
        notes=(
            *log.notes,
            f"read {count} filled values as missing, and dropped the _filled and _std columns",
        ),
        channels={name: channel for name, channel in log.channels.items() if name not in marks},
    )


def _is_flag(values: Column | None) -> bool:
    if values is None or values.dtype == object:
        return False
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())
