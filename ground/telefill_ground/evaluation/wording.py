"""Numbers and names as the table, the page and the verdict spell them."""

from collections.abc import Sequence

import numpy as np

MOST_LISTED = 6
_METHOD_NAMES = {"pchip": "PCHIP"}


def number(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "-"
    if value and not 1e-4 <= abs(value) < 1e7:
        return f"{value:.{digits - 1}g}"
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}" if 0 < share < 0.01 else f"{share:.0%}"


def duration(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{number(seconds / size, 2 if seconds / size < 100 else 3)} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(names: Sequence[str]) -> str:
    more = len(names) - MOST_LISTED
    return ", ".join(names[:MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def method_name(method: str) -> str:
    return _METHOD_NAMES.get(method, method)


def with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name
