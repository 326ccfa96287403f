"""From a table to the cases that are learned from: which columns, which rows, and what stays together."""

import logging
from collections.abc import Sequence

import numpy as np

from telefill import Config, fill, guess, kinds
from telefill.arrays import Floats, Ints
from telefill.channels import FILLED_SUFFIX, MAX_CHANNELS, STD_SUFFIX, Channel, Schema, clashes_with_a_mark
from telefill.errors import TelefillError
from telefill.table import Column, has_value
from telefill.unknowns import Unknowns
from telefill.virtual import spelled_label
from telefill_ground.balance.cases import Cases
from telefill_ground.balance.tables import Source
from telefill_ground.commands.stated import with_stated
from telefill_ground.logs.cells import listed, shown

LEAST_ROWS, MOST_ROWS = 50, 2_000_000
MOST_SLOTS, MOST_LABELS, MOST_CELLS = 200, 32, 40_000_000  # a number takes one slot, and so does each label
LEAST_TARGET_VALUES = 4
LEAST_COUNTING_SHARE = 0.8  # of a row number's steps are 1; it skips where rows were deleted
LEAST_FLIGHTS, STRETCHES = 5, 20  # fewer flights than the first are split into stretches instead

log = logging.getLogger(__name__)


def choose_cases(
    source: Source, target: str, inputs: Sequence[str] = (), config: Config | None = None
) -> Cases:
    target = source.column_name(target, "--target")
    asked = list(dict.fromkeys(source.column_name(name, "--inputs") for name in inputs))
    if source.columns[target].dtype == object:
        raise TelefillError(f"--target {shown(target)} holds text; choose a column of numbers")
    if target in asked:
        raise TelefillError(f"--inputs holds the target, {shown(target)}; leave it out")
    names = asked or [name for name in source.columns if name not in (target, source.origin)]
    if marks := [
        name
        for name in names
        if name.endswith((FILLED_SUFFIX, STD_SUFFIX)) and clashes_with_a_mark(name, names)
    ]:
        log.info("not an input (named like a mark on another column): %s", listed(marks))
        names = [name for name in names if name not in marks]
    _check_size(len(source.columns[target]), len(names), MAX_CHANNELS)
    stated = with_stated(config or Config(), source.logs).channels
    stated = {name.casefold(): channel for name, channel in stated.items()}
    channels = guess.complete(
        {name: stated.get(name.casefold(), Channel()) for name in names}, source.columns
    ).channels
    targets = _screened(source.columns[target], stated.get(target.casefold(), Channel()))
    if not source.timed and targets[-1] and np.isclose(targets[-1], np.nansum(targets[:-1]), 1e-3, 0):
        log.info("the last row is a total; it is kept, but not learned from")
        targets[-1] = np.nan
    (rows,) = np.isfinite(targets).nonzero()
    columns = {name: column[rows] for name, column in _aligned(source, channels, rows).items()}
    _check_enough(target, targets[rows])
    channels = _useful(source, channels, columns, chosen=bool(asked))

    labels: dict[str, list[str]] = {}
    values = np.stack(
        [*(_numbers(name, columns[name], channels[name], labels) for name in channels), targets[rows]], 1
    )
    values[:, :-1] = Schema(channels).usable(values[:, :-1])
    complete = np.isfinite(values).all(1)
    if skipped := len(targets) - int(complete.sum()):
        log.info("%d rows lack the target or an input; they are kept, but not learned from", skipped)
    values, rows = values[complete], rows[complete]
    _check_enough(target, values[:, -1])
    _check_size(len(rows), len(channels) + sum(len(each) - 1 for each in labels.values()), MOST_SLOTS)
    unit = stated.get(target.casefold(), Channel()).unit
    return Cases(target, channels, values, rows, _groups(source, values, rows), labels, unit)


def _check_size(rows: int, inputs: int, most_inputs: int) -> None:
    if inputs > most_inputs:
        raise TelefillError(
            f"{inputs} inputs and labels are over the limit of {MOST_SLOTS}; choose some with --inputs"
        )
    if rows > MOST_ROWS or rows * inputs > MOST_CELLS:
        raise TelefillError(
            f"{rows:,} rows of {inputs} inputs are over the limit of {MOST_ROWS:,} rows or {MOST_CELLS:,} "
            "cells; give fewer logs, or choose columns with --inputs"
        )


def _check_enough(target: str, targets: Floats) -> None:
    if len(targets) < LEAST_ROWS:
        raise TelefillError(
            f"only {len(targets)} rows have {shown(target)} and every input, and {LEAST_ROWS} are needed; "
            "give more rows, or choose fuller columns with --inputs"
        )
    if (count := len(np.unique(targets))) < LEAST_TARGET_VALUES:
        raise TelefillError(f"--target {shown(target)} has only {count} distinct values; choose a quantity")


def _screened(column: Column, channel: Channel) -> Column:
    """Without the numbers that stand for no reading."""
    if column.dtype == object:
        return column
    markers = Unknowns(Schema({"": Channel(missing=channel.missing)})).among(0, column)
    return np.where(markers | ~(np.abs(column) < kinds.LARGEST_VALUE), np.nan, column)


def _aligned(source: Source, channels: dict[str, Channel], rows: Ints) -> dict[str, Column]:
    """Sensors of a flight have their own times, so each is filled in at the target's, as `run` would."""
    columns = {name: _screened(source.columns[name], channel) for name, channel in channels.items()}
    if not source.timed or all(has_value(column[rows]).all() for column in columns.values()):
        return columns
    columns, start = {name: column.copy() for name, column in columns.items()}, 0
    for flight in source.logs:
        own = slice(start, start := start + len(flight.table.time_s))
        if parts := {name: column[own] for name, column in columns.items() if has_value(column[own]).any()}:
            config = Config(channels={name: channels[name] for name in parts})
            filled = fill(flight.table.time_s, parts, model=None, config=config).columns
            for name, part in parts.items():
                part[:] = filled[name]
    return columns


def _useful(
    source: Source, channels: dict[str, Channel], columns: dict[str, Column], *, chosen: bool
) -> dict[str, Channel]:
    faults = {}
    for name, channel in channels.items():
        cells = columns[name][has_value(columns[name])]
        distinct = len(set(cells.tolist())) if cells.dtype == object else len(np.unique(cells))
        if len(cells) < (1 if chosen else len(columns[name]) / 2):
            faults[name] = "mostly empty"
        elif distinct < 2 and channel.kind != "quaternion":
            faults[name] = "constant"
        elif cells.dtype == object and distinct > MOST_LABELS:
            faults[name] = f"text with more than {MOST_LABELS} labels"
        elif not chosen and source.timed and channel.kind in ("latitude", "longitude"):
            faults[name] = "a position, which says nothing of flights elsewhere"
        elif not chosen and cells.dtype != object and _counts_rows(source, name):
            faults[name] = "a row number"
    if chosen and faults:
        name, fault = next(iter(faults.items()))
        raise TelefillError(f"--inputs {shown(name)} is {fault}; leave it out")
    for fault in dict.fromkeys(faults.values()):
        log.info("not an input (%s): %s", fault, listed(name for name in faults if faults[name] == fault))
    if len(faults) == len(channels):
        raise TelefillError("no column is left to predict the target from; a table needs one that varies")
    return {name: channel for name, channel in channels.items() if name not in faults}


def _counts_rows(source: Source, name: str) -> bool:
    """Judged on each file's whole column, whichever of its rows are learned from."""
    parts = [each.table.columns[name] for each in source.logs if name in each.table.columns]
    steps = np.concatenate([np.diff(part[has_value(part)]) for part in parts])
    return bool((steps >= 1).all() and (steps == 1).sum() > LEAST_COUNTING_SHARE * len(steps))


def _numbers(name: str, column: Column, channel: Channel, labels: dict[str, list[str]]) -> Floats:
    """A column of labels becomes their positions, and adds itself to `labels`."""
    if column.dtype != object and channel.kind != "discrete":
        return column
    present = has_value(column)
    spelled = {cell: spelled_label(cell) for cell in set(column[present].tolist())}
    if len(spelled) > MOST_LABELS:
        return column  # a count
    labels[name] = sorted(set(spelled.values()))
    codes = {cell: labels[name].index(label) for cell, label in spelled.items()}
    return np.array([codes.get(cell, np.nan) for cell in column.tolist()], np.float64)


def _groups(source: Source, values: Floats, rows: Ints) -> Ints:
    """Neighbouring rows of a flight are all but copies, and would flatter any check that split them."""
    if not source.timed:
        return np.unique(values[:, :-1], axis=0, return_inverse=True)[1].ravel()
    flights = np.cumsum([len(flight.table.time_s) for flight in source.logs]).searchsorted(rows, "right")
    return (
        flights if len(np.unique(flights)) >= LEAST_FLIGHTS else np.arange(len(rows)) * STRETCHES // len(rows)
    )
