"""Dates and clock times as seconds."""

import re
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from telefill.arrays import US_PER_S, Floats
from telefill_ground.logs.cells import Cells

DATE_ORDERS = ("dmy", "mdy", "ymd")
HOUR_S, DAY_S = 3600, 86_400

_COMPACT = r"^(\d{4})(\d\d)(\d\d)[T_ ](\d\d)(\d\d)(\d\d)"
_PARTS = (
    r"(?i)^(?:(?P<date>.*?[0-9])[T_,\s]+)?"
    r"(?P<first>[0-9]{1,3}):(?P<middle>[0-5][0-9])(?::(?P<last>[0-5][0-9]))?(?:[.,:](?P<fraction>[0-9]+))?"
    r"\s*(?P<half>[AP]M)?\s*(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_h>[01][0-9]):?(?P<zone_m>[0-5][0-9])?)?$"
)
_USUAL_FORMATS = {
    re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?"): "%Y-%m-%dT%H:%M:%S%.f",
    re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z"): "%Y-%m-%dT%H:%M:%S%.fZ",
    re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?"): "%Y-%m-%d %H:%M:%S%.f",
    re.compile(r"\d\d:\d\d:\d\d(\.\d+)?"): "%H:%M:%S%.f",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_DAY = re.compile(r"(\d{1,4}|[a-z]{3,9})[-/. ]+(\d\d?|[a-z]{3,9})[-/., ]+(\d{1,4})|(\d{4})(\d\d)(\d\d)", re.A)
_HAS_CLOCK = re.compile(rf"(?:^|[\sT_,])\d{{1,3}}:[0-5]\d|{_COMPACT}")
_STATED_ORDER = re.compile(r"([dmy])\1*[-/.]([dmy])\2*[-/.]([dmy])")
_YEAR_LAST = r"^(.*[0-9]) ([0-9]+:[0-9:.]+(?: UTC| GMT)?) ([0-9]{4})$"  # as C's ctime writes it
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Stamps:
    time_s: Floats  # NaN where a cell is no time
    unit: str  # to write times back in
    period_s: int | None = None  # after which a clock without a date starts again


def has_clock(cell: str) -> bool:
    return _HAS_CLOCK.search(cell) is not None


def is_day(cell: str) -> bool:
    return not cell.isdigit() and any(_midnight_s(cell, order) is not None for order in DATE_ORDERS)


def parse_dates(cells: Cells, date_order: str | None, pair_unit: str | None) -> Stamps:
    """Seconds since 1970, or since midnight or the hour. `pair_unit` is that of the 30 in 12:30."""
    text = cells.series
    if usual := _parse_usual(text):
        return usual
    text = text.str.replace(_COMPACT, "${1}-${2}-${3}T${4}:${5}:${6}").str.replace(
        _YEAR_LAST, "${1} ${3} ${2}"
    )
    if not text.str.contains(":", literal=True).any():
        return Stamps(midnights_s(cells, date_order), "local")
    # Spreadsheets leave the clock off at midnight, but a stamp cut short looks alike; it is left out.
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    read = parts["first"].count()
    dated, hours = 2 * parts["date"].count() > read, 2 * parts["last"].count() > read
    minutes = not (dated or hours or parts["half"].count())
    if read and minutes and not parts["fraction"].count():
        if pair_unit not in ("s", "min"):
            problem = "may be minutes and seconds (--time-unit s) or hours and minutes (--time-unit min)"
            raise cells.error(parts["first"].is_not_null().to_numpy(), problem)
        minutes = pair_unit == "s"
    time_us = np.rint(parts.select(_clock_s(minutes=minutes)).to_series().to_numpy() * US_PER_S)
    if not dated:
        odd = parts["date"].is_not_null() | (parts["last"].is_not_null() != hours)
        return Stamps(np.where(odd, np.nan, time_us / US_PER_S), "s", HOUR_S if minutes else DAY_S)
    zoned = (parts["utc"].is_not_null() | parts["sign"].is_not_null()).to_numpy()
    in_utc = 2 * zoned.sum() >= read
    time_us += midnights_s(Cells(cells.name, parts["date"], cells.lines), date_order) * US_PER_S
    return Stamps(np.where(zoned == in_utc, time_us / US_PER_S, np.nan), "utc" if in_utc else "local")


def midnights_s(cells: Cells, date_order: str | None) -> Floats:
    """Each date under the one order of day, month and year that fits most of the column."""
    text = cells.series
    if date_order is None and (stated := _STATED_ORDER.search(cells.name.casefold())):
        date_order = next((order for order in DATE_ORDERS if order == "".join(stated.groups())), None)
    days = text.unique().drop_nulls().to_list()
    readings = {
        tuple(_midnight_s(day, order, told=date_order is not None) for day in days)
        for order in ([date_order] if date_order else DATE_ORDERS)
    }
    fewest = min(reading.count(None) for reading in readings)
    if fewest == len(days):
        return np.full(len(text), np.nan)
    first, *others = (
        text.replace_strict(days, reading, default=None, return_dtype=pl.Float64).to_numpy()
        for reading in readings
        if reading.count(None) == fewest
    )
    for other in others:
        unclear = (first != other) & ~(np.isnan(first) & np.isnan(other))
        raise cells.error(unclear, "could be day first or month first; set --date-order dmy, mdy or ymd")
    return first


def _parse_usual(text: pl.Series) -> Stamps | None:
    """Several times faster than the general way, for a column that is all in one common format."""
    middle = text[len(text) // 2] or ""
    spelling = next((spelling for form, spelling in _USUAL_FORMATS.items() if form.fullmatch(middle)), None)
    if spelling is None:
        return None
    parsed = (
        text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        if "Y" in spelling
        else text.str.to_time(spelling, strict=False, cache=False)
    )
    if parsed.null_count() > text.null_count():
        return None
    ticks = parsed.to_physical().to_numpy()
    if "Y" in spelling:
        return Stamps(ticks / US_PER_S, "utc" if spelling.endswith("Z") else "local")
    return Stamps(ticks / 1e9, "s", DAY_S)


def _clock_s(*, minutes: bool) -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    first, fraction = (
        pl.col("first").cast(pl.Float64),
        ("0." + pl.col("fraction")).cast(pl.Float64).fill_null(0),
    )
    if minutes:
        return first * 60 + number("middle") + fraction
    half = pl.col("half").str.to_uppercase()
    hour = pl.when(half.is_null()).then(first).otherwise(first % 12 + 12 * (half == "PM"))
    zone_m = (number("zone_h") * 60 + number("zone_m")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return (hour * 60 + number("middle") - zone_m) * 60 + number("last") + fraction


def _midnight_s(day: str, order: str, *, told: bool = False) -> float | None:
    if not (match := _DAY.fullmatch(_WEEKDAY.sub("", day.casefold()))):
        return None
    parts = [part for part in match.groups() if part]
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif parts[0].isalpha():
        order = "mdy"
    elif not told and (parts[1].isalpha() or "." in day):
        order = "dmy"
    year, month, number = (parts[order.index(letter)] for letter in "ymd")
    try:
        century = {2: 2000 if int(year) < 69 else 1900, 4: 0}[len(year)]
        month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        return float((date(century + int(year), month_number, int(number)) - _EPOCH).days * DAY_S)
    except (KeyError, ValueError):
        return None
