"""Dates and clock times as seconds."""

from datetime import datetime

import numpy as np
import polars as pl

from telefill.arrays import US_PER_S, Floats
from telefill_ground.logs.cells import Cells

_COMPACT = r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)"
_WEEKDAY = r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_PARTS = (
    r"(?i)^(?:(?P<date>.*?[0-9])[T_,\s]+)?"
    r"(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:[.,][0-9]+)?))?"
    r"\s*(?P<half>[AP]M)?\s*(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_h>[01][0-9]):?(?P<zone_m>[0-5][0-9])?)?$"
)
_DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_EPOCH = datetime(1970, 1, 1)
_NOT_A_TIME = "is not a time; write seconds, or a date like 2024-05-31 14:30:00.25"


def parse_dates(cells: Cells) -> tuple[Floats, str]:
    """Seconds since 1970 (since midnight for clock times alone), and the unit to write them back in."""
    text = cells.text.str.replace(_COMPACT, "${1}-${2}-${3}T${4}:${5}:${6}").str.replace(_WEEKDAY, "")
    text = text.str.replace(r"^([^:]+)$", "${1} 00:00")
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    dated = parts["date"].count() > 0
    # Without a date, 12:30 could as well be minutes and seconds.
    if (wrong := parts["date" if dated else "second"].is_null().to_numpy()).any():
        raise cells.error(wrong, _NOT_A_TIME)

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_uppercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "PM"))
    zone_m = (number("zone_h") * 60 + number("zone_m")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    clock_s = (hour * 60 + number("minute") - zone_m) * 60 + number("second")
    time_us = np.rint(parts.select(clock_s).to_series().to_numpy() * US_PER_S)
    if not dated:
        return time_us / US_PER_S, "s"
    zoned = (parts["utc"].is_not_null() | parts["sign"].is_not_null()).to_numpy()
    if zoned.any() and not zoned.all():
        raise cells.error(~zoned, "has no time zone though other rows do; give it one")
    time_us += _midnights_s(parts["date"], cells) * US_PER_S
    return time_us / US_PER_S, "utc" if zoned.any() else "local"


def _midnights_s(dates: pl.Series, cells: Cells) -> Floats:
    """Each date under the one reading that fits the whole column."""
    readings: dict[str, list[float]] = {spelling: [] for spelling in _DAY_FORMATS}
    days = dates.unique(maintain_order=True)
    for day in days:
        for spelling in list(readings):
            try:
                readings[spelling].append((datetime.strptime(day, spelling) - _EPOCH).total_seconds())
            except ValueError:
                del readings[spelling]
        if not readings:
            raise cells.error((dates == day).to_numpy(), _NOT_A_TIME)
    first, *others = (dates.replace_strict(days, seconds).to_numpy() for seconds in readings.values())
    for other in others:
        if (first != other).any():
            raise cells.error(first != other, "could be day first or month first; write dates as YYYY-MM-DD")
    return first
