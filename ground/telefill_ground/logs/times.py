"""The time column: which it is, what its unit is, and how to spell times in that unit again."""

import re
from fractions import Fraction

import numpy as np
import polars as pl

from telefill.arrays import LARGEST_TIME_S, US_PER_S, Floats, microseconds
from telefill.errors import TelefillError
from telefill_ground.logs.cells import Cells, shown
from telefill_ground.logs.dates import parse_dates
from telefill_ground.logs.values import numbers

UNIT_S = {
    "s": Fraction(1),
    "ms": Fraction(1, 10**3),
    "us": Fraction(1, 10**6),
    "ns": Fraction(1, 10**9),
    "min": Fraction(60),
    "h": Fraction(3600),
}
_UNIT_WORDS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "[u\u03bc](?:s|secs?)|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanoseconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
}
_UNIT = "|".join(_UNIT_WORDS.values())
# Best first: beside "time", a column "t" is a temperature and "date" lacks the clock.
_NAMES = [
    re.compile(f"(?:{name})(?:utc|gmt|iso)?(?:{_UNIT})?")
    for name in (
        "time|timestamp|datetime",
        "(?:unix|epoch|utc|gps|elapsed|flight|log)time(?:stamp)?|time(?:boot|unix)|elapsed|epoch|stamp|utc",
        "t|seconds|millis|milliseconds|micros|date",
    )
]
EARLIEST_EPOCH_S = 6e8  # 1989: smaller numbers count from power-on or take-off
SPREADSHEET_DAYS = (30_000, 70_000)  # 1982 to 2091
# Rows closer together or further apart than this cast doubt on seconds as the unit.
SHORTEST_STEP_S = 5e-4
LONGEST_STEP_S = 100


def time_position(names: list[str], wanted: str | None) -> int | None:
    """Where the time column is in a header, if it has one."""
    if wanted is not None:
        wanted = wanted.strip()
        alike = [place for place, name in enumerate(names) if name and name.casefold() == wanted.casefold()]
        return next((place for place in alike if names[place] == wanted), alike[0] if alike else None)
    return next(iter(_candidates(names)), None)


def note_other_times(names: list[str], notes: list[str]) -> None:
    chosen, *others = (shown(names[place]) for place in _candidates(names))
    if others:
        notes.append(f"took time from {chosen}, not {', '.join(others)}; --time-column changes that")


def parse_times(cells: Cells, unit: str | None, notes: list[str]) -> tuple[Floats, str]:
    """Seconds, and the unit that the cells were in."""
    if cells.text.has_nulls():
        line = cells.lines[cells.text.is_null().to_numpy()][0]
        raise TelefillError(
            f"line {line} has data but no time in {shown(cells.name)}; add it or delete the row"
        )
    values = numbers(cells)
    if values is None:
        time_s, unit = parse_dates(cells)
    else:
        if not np.isfinite(values).all():
            raise cells.error(~np.isfinite(values), "is not a time; correct it or delete the row")
        unit = unit or _named_unit(cells.name) or _guessed_unit(cells, values, notes)
        time_s = _seconds(cells, values, UNIT_S[unit])
    if (wrong := np.abs(time_s) > LARGEST_TIME_S).any():
        raise cells.error(wrong, f"is a time beyond {LARGEST_TIME_S:g} s; correct it, or set --time-unit")
    return time_s, unit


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


def _candidates(names: list[str]) -> list[int]:
    letters = [re.sub(r"[\W_]", "", name.casefold()) for name in names]
    return [place for pattern in _NAMES for place, name in enumerate(letters) if pattern.fullmatch(name)]


def _named_unit(name: str) -> str | None:
    """The unit that ends a name, as in time_ms, TimeUS and "Time (s)"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?i:(?<=time)(?=..)|(?<=stamp)(?=..))", " ", name)
    last = ["", *re.findall(r"[^\W_]+", spaced.casefold())][-1]
    return next((unit for unit, words in _UNIT_WORDS.items() if re.fullmatch(words, last)), None)


def _guessed_unit(cells: Cells, values: Floats, notes: list[str]) -> str:
    # The middle value, because rows before the first satellite fix often carry zero.
    middle = float(np.sort(values)[len(values) // 2])
    for unit in ("ms", "us", "ns"):
        if EARLIEST_EPOCH_S <= middle * UNIT_S[unit] <= LARGEST_TIME_S:
            notes.append(f"read {shown(cells.name)} as {unit} since 1970; --time-unit changes that")
            return unit
    steps = np.diff(np.unique(values.clip(-LARGEST_TIME_S, LARGEST_TIME_S)))
    step = float(np.median(steps)) if len(steps) else 1.0
    like_days = SPREADSHEET_DAYS[0] < middle < SPREADSHEET_DAYS[1] and step < SHORTEST_STEP_S
    if like_days or ("date" in cells.name.casefold() and middle < EARLIEST_EPOCH_S):
        problem = "may be a spreadsheet's day number; format the column as dates, or set --time-unit"
        raise cells.error(np.ones(1, bool), problem)
    if step >= LONGEST_STEP_S:
        notes.append(f"read {shown(cells.name)} as seconds, so rows are {step:g} s apart; see --time-unit")
    return "s"


def _seconds(cells: Cells, values: Floats, unit_s: Fraction) -> Floats:
    if unit_s.denominator > 1 and not (ticks := cells.text.cast(pl.Int64, strict=False)).has_nulls():
        # Nanoseconds since 1970 do not fit float64; Python's integers divide with one rounding.
        return np.array([tick / unit_s.denominator for tick in ticks.to_list()])
    with np.errstate(over="ignore"):
        return values * unit_s.numerator / unit_s.denominator
