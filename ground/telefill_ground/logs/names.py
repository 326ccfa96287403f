"""What a column's name says: whether it may hold the time, and in which unit its values are."""

import re
from functools import lru_cache

TIME_UNIT_WORDS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "[u\u03bc](?:s|secs?)|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanosecs?|nanoseconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
}
_OTHER_UNIT_WORDS = {
    "deg": "°|º|degs?|degrees?",
    "rad": "rads?|radians?",
    "deg/s": "(?:°|deg|degrees)/s(?:ec)?|dps",
    "degC": "(?:°|º|deg ?|degrees )?c|celsius",
    "degF": "(?:°|º|deg ?|degrees )?f|fahrenheit",
    "m": "m|meters?|metres?",
    "ft": "ft|feet|foot",
    "m/s": "m/s(?:ec)?|mps",
    "m/s^2": r"m/s(?:\^?2|²|/s)",
    "km/h": "km/?h|kph",
    "kn": "kn|kts?|knots?",
    "%": "%|pct|percent",
    "V": "v|volts?|vdc",
    "A": "a|amps?|amperes?",
    "W": "w|watts?",
    "uT": "[u\u03bc]t",
    "uS/cm": "[u\u03bc]s/cm",
    "ug/L": "[u\u03bc]g/l",
}
_PLAIN_UNITS = (
    "mm cm km mi in mph ft/s cm/s rad/s g kg K mV mA mW kW mAh Ah Wh dB dBm Hz rpm Pa hPa kPa bar mbar psi "
    "gauss ppm ppb ppt psu NTU mg/L mS/cm mmhos/cm cells/mL lux"
)
_UNITS = TIME_UNIT_WORDS | _OTHER_UNIT_WORDS | {unit: unit.casefold() for unit in _PLAIN_UNITS.split()}
_ANY_UNIT = re.compile("|".join(f"({words})" for words in _UNITS.values()))
_BRACKETED = re.compile(r"[(\[{]\s*([^()\[\]{}]*?)\s*[)\]}]\s*$")

_TIME_ENDING = f"(?:utc|gmt|iso|local)?(?:{'|'.join(TIME_UNIT_WORDS.values())})?"
# Best first: beside "time", a column "t" is a temperature and "date" lacks the clock.
_TIME_NAMES = [
    re.compile(f"(?:{name}){_TIME_ENDING}")
    for name in (
        "time|timestamp|date(?:and)?time",
        "(?:unix|epoch|utc|gps|elapsed|flight|log|prefix)time(?:stamp)?|time(?:boot|unix)"
        "|elapsed|epoch|(?:header)?stamp|utc|ts",
        "t|secs?|seconds|millis|milliseconds|micros|date",
    )
]
SURE_TIME_RANKS = len(_TIME_NAMES)
_TIME_WORDS = {"time", "timestamp", "datetime", "stamp", "elapsed", "uptime", "zeit", "temps", "tiempo"}
_SPAN_WORDS = {"remaining", "left", "to", "zone", "delta", "filled", "std", "exposure", "response"}


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?i:(?<=time)(?=[mun]s)|(?<=stamp)(?=..))", " ", name)
    return re.findall(r"[^\W_]+", spaced.casefold())


@lru_cache(maxsize=4096)
def time_rank(name: str) -> int | None:
    """Lower for a likelier time column. At SURE_TIME_RANKS the name only mentions time."""
    letters = re.sub(r"[\W_]", "", name.casefold())
    for rank, pattern in enumerate(_TIME_NAMES):
        if pattern.fullmatch(letters) and words(name) != ["thr"]:  # a throttle, not t in hours
            return rank
    own = set(words(name))
    return SURE_TIME_RANKS if own & _TIME_WORDS and not own & _SPAN_WORDS else None


def names_time(name: str) -> bool:
    return time_rank(name) not in (None, SURE_TIME_RANKS)


def time_unit(name: str) -> str | None:
    """The unit that ends a name, as in time_ms, TimeUS and "Time (s)"."""
    unit = None if ":" in name.rpartition(" ")[2][-4:] else known_unit(["", *words(name)][-1])
    return unit if unit in TIME_UNIT_WORDS else None


def known_unit(text: str) -> str | None:
    """One spelling for each unit, so that logs from different tools agree."""
    match = _ANY_UNIT.fullmatch(text.strip("()[]{} ").casefold())
    return list(_UNITS)[match.lastindex - 1] if match and match.lastindex else None


@lru_cache(maxsize=4096)
def header_unit(name: str) -> str | None:
    """The unit of "Alt (m)", "alt_m" or "Temp C"."""
    if bracketed := _BRACKETED.search(name):
        return known_unit(bracketed[1])
    *before, last = re.split(r"[ _]", name)
    unit = known_unit(last) if before else None
    if unit in ("degC", "degF") and "temp" in name.casefold():
        return unit
    # Without brackets, "Sensor A" and "alt_min" name no unit, and "speed_ms" is no time.
    doubtful = unit in (*TIME_UNIT_WORDS, "in") or (len(last) == 1 and last not in "m%°")
    return None if doubtful else unit
