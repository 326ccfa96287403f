"""A time column as seconds, and seconds spelled in its unit again."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from telefill.arrays import EARLIEST_EPOCH_S, LARGEST_TIME_S, US_PER_S, Floats, microseconds
from telefill.errors import TelefillError
from telefill.wraps import WRAPS, wrap_between
from telefill_ground.logs import names
from telefill_ground.logs.cells import Cells, shown
from telefill_ground.logs.dates import DAY_S, HOUR_S, Stamps, has_clock, is_day, midnights_s, parse_dates
from telefill_ground.logs.log import Choices
from telefill_ground.logs.values import Spelling

UNIT_S = {
    "s": Fraction(1),
    "ms": Fraction(1, 10**3),
    "us": Fraction(1, 10**6),
    "ns": Fraction(1, 10**9),
    "min": Fraction(60),
    "h": Fraction(3600),
}
TIME_UNITS = (*UNIT_S, "days")
SPREADSHEET_DAYS = (30_000, 70_000)  # 1982 to 2091
SPREADSHEET_DAY_OF_1970 = 25_569
# Rows closer together or further apart than this cast doubt on seconds as the unit.
SHORTEST_STEP_S = 5e-4
NOTED_STEP_S, LONGEST_STEP_S = 4, 10
ROWS_THAT_SHOW_A_STEP = 20


@dataclass(frozen=True)
class Clock:
    """The columns that tell one time together."""

    cells: Cells
    day: Cells | None = None
    nanoseconds: Cells | None = None  # as ROS splits its stamps

    def __str__(self) -> str:
        return " and ".join(shown(part.name) for part in (self.day, self.cells, self.nanoseconds) if part)

    def take(self, rows: slice) -> "Clock":
        day, nanoseconds = (part and part.take(rows) for part in (self.day, self.nanoseconds))
        return Clock(self.cells.take(rows), day, nanoseconds)


def example(cells: Cells) -> str:
    """A text cell from the middle, where a clock has been set and a file is not yet damaged."""
    text = cells.series
    cell = text[len(text) // 2]
    if cell is None and len(text := text.drop_nulls()):
        cell = text[len(text) // 2]
    return str(cell or "")


def counts(cells: Cells) -> bool:
    """Whether a time column holds plain numbers."""
    if cells.is_text:
        return not (has_clock(cell := example(cells)) or is_day(cell))
    return not cells.series.dtype.is_temporal()


def stated_unit(cells: Cells) -> str | None:
    return cells.unit if cells.unit in UNIT_S else names.time_unit(cells.name)


def read_clock(clock: Clock, choices: Choices, spelling: Spelling, notes: list[str]) -> Stamps:
    """NaN stands for a stamp that is blank or absurd."""
    cells, series = clock.cells, clock.cells.series
    if isinstance(series.dtype, pl.Datetime):
        time_us = series.dt.epoch("us").to_numpy()
        stamps = Stamps(time_us / US_PER_S, "utc" if series.dtype.time_zone else "local")
    elif counts(cells):
        stamps = _read_counter(cells, choices.time_unit, spelling, notes)
    else:
        stamps = parse_dates(cells, choices.date_order, choices.time_unit or ("min" if clock.day else None))
    time_s, unit = stamps.time_s, stamps.unit
    if clock.nanoseconds:
        time_s = time_s + spelling.numbers(clock.nanoseconds) / 1e9
    if period_s := stamps.period_s:
        shown_s = time_s
        time_s = _unwrapped(shown_s, period_s / 2, lambda before, _: period_s * (before < period_s))
        if clock.day and period_s == DAY_S:
            time_s, unit = _dated(shown_s, time_s, clock.day, choices.date_order), "local"
            notes.append(f"took time from {clock} together")
        elif period_s == HOUR_S:
            notes.append(f"read {shown(cells.name)} as minutes and seconds, running on past each hour")
        elif time_s is not shown_s:
            notes.append(f"{shown(cells.name)} passes midnight; counted on from there")
    return Stamps(np.where(np.abs(time_s) <= LARGEST_TIME_S, time_s, np.nan), unit)


def spell_times(time_s: Floats, unit: str) -> pl.Series:
    if unit == "s":
        return pl.Series(time_s)
    time_us = microseconds(time_s)
    if unit not in UNIT_S:
        fraction = "%.6f" if (time_us % 1000).any() else "%.3f"
        zone = "Z" if unit == "utc" else ""
        return pl.Series(time_us).cast(pl.Datetime("us")).dt.to_string(f"%Y-%m-%dT%H:%M:%S{fraction}{zone}")
    unit_us = UNIT_S[unit] * US_PER_S
    if (time_us % unit_us.numerator).any():
        return pl.Series(time_us / unit_us.numerator)
    return pl.Series(time_us // unit_us.numerator * unit_us.denominator)


def _dated(shown_s: Floats, running_s: Floats, day: Cells, date_order: str | None) -> Floats:
    """A row whose date is blank counts on from the last that has one."""
    start_s = midnights_s(day, date_order) + np.rint(shown_s - running_s)
    if np.isnan(start_s).all():
        raise day.error(day.present(), "is not a date; write it like 2024-05-31, or check --date-order")
    if np.isnan(start_s).any():
        starts = pl.Series(start_s, nan_to_null=True)
        start_s = starts.fill_null(strategy="forward").fill_null(strategy="backward").to_numpy()
    return start_s + running_s


def _read_counter(cells: Cells, unit: str | None, spelling: Spelling, notes: list[str]) -> Stamps:
    values = spelling.numbers(cells)
    missing = np.isnan(values)
    known = values[~missing] if missing.any() else values
    if not len(known):
        return Stamps(values, "s")
    (changes,) = (known[1:] != known[:-1]).nonzero()
    changes = _spread(changes)
    with np.errstate(over="ignore"):
        steps = np.sort(np.abs(known[changes + 1] - known[changes]))
    step = float(steps[(len(steps) - 1) // 2]) if len(steps) else 1.0
    unit = unit or stated_unit(cells)
    if unit is None and _is_packed_clock(known, step):
        notes.append(f"read {shown(cells.name)} as hhmmss; --time-unit changes that")
        return Stamps(values // 10_000 * HOUR_S + values // 100 % 100 * 60 + values % 100, "s", DAY_S)
    unit = unit or _guessed_unit(cells, known, step, notes)
    if unit == "days":  # a spreadsheet keeps times to the millisecond
        return Stamps(np.round((values.clip(-1e9, 1e9) - SPREADSHEET_DAY_OF_1970) * DAY_S, 3), "local")

    def lost(before: float, after: float) -> int:
        sign_bit = 2**31 * (after < 0)
        whole = before % 1 == after % 1 == 0
        return wrap_between(before + sign_bit, after + sign_bit, step) if whole else 0

    counted = _unwrapped(values, min(WRAPS) / 2, lost)
    if counted is not values:
        notes.append(f"{shown(cells.name)} is a counter that wraps; counted on from there")
    unit_s = UNIT_S[unit]
    if unit == "ns" and not (ticks := cells.series.cast(pl.Int64, strict=False)).has_nulls():
        # Nanoseconds since 1970 do not fit float64.
        whole_s, rest_ns = np.divmod(ticks.to_numpy(), unit_s.denominator)
        return Stamps(whole_s + (rest_ns + (counted - values)) / unit_s.denominator, unit)
    with np.errstate(over="ignore"):
        return Stamps(counted if unit == "s" else counted * unit_s.numerator / unit_s.denominator, unit)


def _is_packed_clock(values: Floats, step: float) -> bool:
    """NMEA writes 12:30:59 as 123059, which shows when the next second is 41 later."""
    if not (values.min() >= 0 and 10_000 <= values.max() < 240_000 and step < LONGEST_STEP_S):
        return False
    if (values % 100 >= 60).any() or (values % 10_000 >= 6000).any():
        return False
    steps = np.diff(values)
    return bool(((steps > 40) & (steps <= 40 + 2 * step)).any())


def _guessed_unit(cells: Cells, values: Floats, step: float, notes: list[str]) -> str:
    name = shown(cells.name)
    # The middle value, because rows before the first satellite fix often carry zero.
    middle = float((some := np.sort(_spread(values)))[len(some) // 2])
    enough = len(values) >= ROWS_THAT_SHOW_A_STEP
    for unit in ("s", "ms", "us", "ns"):
        # Microseconds since power-on can be as large as seconds since 1970, but step far more.
        steady = not enough or step * UNIT_S[unit] <= HOUR_S / 4
        if EARLIEST_EPOCH_S <= middle * UNIT_S[unit] <= LARGEST_TIME_S and steady:
            if unit != "s":
                notes.append(f"read {name} as {unit} since 1970; --time-unit changes that")
            return unit
    like_days = SPREADSHEET_DAYS[0] < middle < SPREADSHEET_DAYS[1] and step < SHORTEST_STEP_S
    if like_days or ("date" in names.words(cells.name.replace("time", " ")) and middle < EARLIEST_EPOCH_S):
        raise cells.error(cells.present(), "may be a spreadsheet's day number; if so, set --time-unit days")
    if step >= NOTED_STEP_S:
        if enough and step >= LONGEST_STEP_S:
            raise TelefillError(
                f"{name} steps by {step:g} and names no unit; set --time-unit to s, ms, us or ns"
            )
        notes.append(f"read {name} as seconds, so rows are {step:g} s apart; see --time-unit")
    return "s"


def _spread(values: NDArray[Any]) -> NDArray[Any]:
    """A few thousand of the values from end to end."""
    return values[:: len(values) // 2000 | 1]


def _unwrapped(values: Floats, least_jump: float, lost: Callable[[float, float], int]) -> Floats:
    """The values counted on past each wrap; the very same array if there is none."""
    if (values[1:] >= values[:-1]).all():
        return values
    (rows,) = (~np.isnan(values)).nonzero()
    known = values[rows].clip(-1e30, 1e30)
    gains, total = np.zeros(len(values)), 0
    for at in np.flatnonzero(np.abs(np.diff(known)) > least_jump):
        before, after = float(known[at]), float(known[at + 1])
        # A jump forward undoes a wrap: it follows a late row, or one absurd stamp.
        gain = lost(before, after) if after < before else -min(lost(after, before), total)
        gains[rows[at + 1]], total = gain, total + gain
    return values + np.cumsum(gains) if gains.any() else values
