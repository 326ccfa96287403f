"""Which of a table's columns tell the time at which it was measured."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from telefill.arrays import Floats
from telefill.errors import TelefillError, suggestion
from telefill_ground.logs.cells import Cells, listed, shown
from telefill_ground.logs.dates import DATE_ORDERS, Stamps, has_clock, is_day
from telefill_ground.logs.log import Choices
from telefill_ground.logs.names import SURE_TIME_RANKS, time_rank, words
from telefill_ground.logs.times import (
    ROWS_THAT_SHOW_A_STEP,
    UNIT_S,
    Clock,
    counts,
    example,
    read_clock,
    stated_unit,
)
from telefill_ground.logs.values import Spelling

TRIAL_ROWS = 1000
MAX_TRIALS = 12
SAME_PACE = 1.5  # two clocks that time the same rows differ by less than this factor
DOWNLOAD_SPEEDUP = 3


@dataclass(frozen=True)
class _Trial:
    """How a clock behaves over some rows from the middle of the table."""

    clock: Clock
    stamped: float  # the share of rows that have a time
    moving: float  # the share of steps in which it changes
    forward: bool
    wandering: bool  # back and forth over the same few values
    pace_s: float  # a row
    dated: bool
    unit_known: bool


def find_time(
    columns: list[Cells], choices: Choices, spelling: Spelling, notes: list[str]
) -> tuple[Clock, Stamps]:
    if choices.time_column is not None:
        clock = _with_partners(_named(columns, choices.time_column), columns)
        return clock, read_clock(clock, choices, spelling, notes)
    sure, possible = _candidates(columns)
    clocks = [_with_partners(cells, columns) for cells in (sure + possible)[:MAX_TRIALS]]
    clocks = [clock for clock in clocks if not any(other.day is clock.cells for other in clocks)]
    # A lone T may be a temperature.
    clocks = [
        clock for clock in clocks if clock.cells.name.casefold() != "t" or not _try(clock, spelling).wandering
    ]
    if len(clocks) == 1 and any(clocks[0].cells is cells for cells in sure):
        return clocks[0], read_clock(clocks[0], choices, spelling, notes)
    sure_names = {cells.name for cells in sure}
    trials = [_try(clock, spelling) for clock in clocks]
    trials = [trial for trial in trials if trial.forward or trial.clock.cells.name in sure_names]
    if not trials:
        raise TelefillError(
            f"no time column among {listed(cells.name for cells in columns)}; name it with --time-column, "
            "or give the rows per second with --row-rate"
        )
    best, reason = trials[0], ""
    for rival in trials[1:]:
        if fault := _fault(best, rival):
            best, reason = rival, f", since {best.clock} {fault}"
    others = [trial.clock.cells.name for trial in trials if trial is not best]
    if others or best.clock.cells.name not in sure_names:
        instead = reason or (f", not {listed(others, 3)}" if others else "")
        notes.append(f"took time from {best.clock}{instead}; --time-column changes that")
    if (
        not (best.unit_known or choices.time_unit)
        and (unit := next(_units_by_pace(best, trials), "s")) != "s"
    ):
        notes.append(f"read {best.clock} as {unit}, which matches the table's other clock")
        choices = replace(choices, time_unit=unit)
    return best.clock, read_clock(best.clock, choices, spelling, notes)


def _named(columns: list[Cells], wanted: str) -> Cells:
    alike = [cells for cells in columns if cells.name.casefold() == wanted.strip().casefold()]
    if not alike:
        hint = suggestion(wanted, (cells.name for cells in columns if cells.name.isprintable()))
        raise TelefillError(f"--time-column {shown(wanted)} is not in the header; {hint}")
    return next((cells for cells in alike if cells.name == wanted.strip()), alike[0])


def _candidates(columns: list[Cells]) -> tuple[list[Cells], list[Cells]]:
    """Columns named for time, best first; then those that hold clock times, or mention time."""
    # Beside a column of minutes, one of seconds is only a clock's last hand.
    hands = any(cells.name.casefold() in ("min", "minute", "minutes") for cells in columns)
    ranks = {
        cells.name: rank
        for cells in columns
        if (rank := time_rank(cells.name)) is not None
        and not (hands and cells.name.lower().startswith("sec"))
    }
    sure = [cells for cells in columns if ranks.get(cells.name, SURE_TIME_RANKS) < SURE_TIME_RANKS]
    rest = [cells for cells in columns if ranks.get(cells.name, SURE_TIME_RANKS) == SURE_TIME_RANKS]
    possible = [cells for cells in rest if _holds_clock(cells)]
    possible += [cells for cells in rest if cells.name in ranks and not _holds_clock(cells)]
    return sorted(sure, key=lambda cells: ranks[cells.name]), possible


def _holds_clock(cells: Cells) -> bool:
    if cells.is_text:
        return has_clock(example(cells))
    return isinstance(cells.content, pl.Series) and cells.content.dtype == pl.Datetime


def _with_partners(cells: Cells, columns: list[Cells]) -> Clock:
    if re.search(r"secs?$", cells.name):
        names = {re.sub(r"sec(s?)$", rf"{small}sec\1", cells.name) for small in ("n", "nano")}
        return Clock(cells, nanoseconds=next((other for other in columns if other.name in names), None))
    if not cells.is_text or not re.match(r"\d\d?:\d\d(?![.,\d])", example(cells)):
        return Clock(cells)
    place = next(place for place, other in enumerate(columns) if other is cells)
    days = [
        (-len(set(words(cells.name)) & set(words(other.name))), abs(at - place), at)
        for at, other in enumerate(columns)
        if other.is_text and (abs(at - place) == 1 or "date" in words(other.name)) and is_day(example(other))
    ]
    return Clock(cells, day=columns[min(days)[-1]] if days else None)


def _try(clock: Clock, spelling: Spelling) -> _Trial:
    start = max(0, (len(clock.cells.lines) - TRIAL_ROWS) // 2)
    some = clock.take(slice(start, start + TRIAL_ROWS))
    counter = counts(clock.cells)
    known = not counter or stated_unit(clock.cells) is not None
    # What is ambiguous matters only in the clock that wins; here any reading will do.
    attempts = [Choices(date_order=order) for order in (None, *DATE_ORDERS)]
    time_s: Floats = np.empty(0)
    dated = False
    for choices in attempts if known else [Choices(time_unit="ns")]:
        try:
            stamps = read_clock(some, choices, spelling, [])
        except TelefillError:
            continue
        if not np.isnan(stamps.time_s).all() or choices.date_order is None:
            time_s, dated = stamps.time_s * (1 if known else 1e9), not counter
            break
    (rows,) = (~np.isnan(time_s)).nonzero()
    (changes,) = np.diff(time_s[rows]).nonzero()
    ticks = rows[changes + 1] if len(changes) > 1 else rows[[0, -1]] if len(changes) else rows[:0]
    paces = np.diff(time_s[ticks]) / np.diff(ticks)
    # The mean of the usual steps: a median would misjudge stamps that come in bursts.
    usual = np.sort(np.abs(paces))[: len(paces) - len(paces) // 20]
    return _Trial(
        clock,
        stamped=len(rows) / len(some.cells.lines),
        moving=len(changes) / max(len(rows) - 1, 1),
        forward=len(paces) > 0 and float(np.mean(paces > 0)) > 0.9,
        wandering=len(rows) >= ROWS_THAT_SHOW_A_STEP
        and 3 * int(np.sum(paces < 0)) > len(paces)
        and 2 * len(np.unique(time_s)) < len(rows),
        pace_s=float(usual.mean()) if len(usual) else 0.0,
        dated=dated,
        unit_known=known,
    )


def _fault(best: _Trial, rival: _Trial) -> str | None:
    """What makes the better-named clock worse than its rival, if anything does."""
    if rival.stamped > 2 * best.stamped and (rival.forward or not best.stamped):
        return "has no time in most rows"
    if not rival.forward or rival.stamped < 0.9 * best.stamped:
        return None
    if not best.moving:
        return "stands still"
    if rival.dated and not best.dated and not best.forward:
        return "does not run forward"
    if rival.moving > SAME_PACE * best.moving and any(_matching_units(rival, best)):
        return "repeats its stamps"
    if (
        best.unit_known
        and rival.dated
        and rival.moving > 0.9
        and rival.pace_s > DOWNLOAD_SPEEDUP * best.pace_s
    ):
        return "runs too slowly and seems to time the download"
    return None


def _matching_units(trial: _Trial, other: _Trial) -> Iterator[str]:
    """The units in which one clock keeps pace with another."""
    for unit in ["s"] if trial.unit_known else ["s", "ms", "us", "ns"]:
        if other.pace_s / SAME_PACE < trial.pace_s * UNIT_S[unit] < other.pace_s * SAME_PACE:
            yield unit


def _units_by_pace(best: _Trial, trials: list[_Trial]) -> Iterator[str]:
    for other in trials:
        if other.dated and other.forward:
            yield from _matching_units(best, other)
