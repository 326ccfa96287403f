"""One clock in seconds for a vehicle whose messages stamp in any unit, in several ways, or not at all."""

import math
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import lru_cache
from itertools import pairwise

import msgspec

from telefill.arrays import EARLIEST_EPOCH_S, LARGEST_TIME_S
from telefill.channels import TIME_KEY
from telefill.errors import TelefillError
from telefill.wraps import wrap_between

PER_S = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
MAX_COUNTERS = 64
# No clock in ms or finer is seen this early, and few step by less than this.
SMALLEST_FINE_COUNT, SMALLEST_FINE_STEP = 5, 50
SHORTEST_PACE_S = 0.25
ANOTHER_CLOCK_S = 60.0
# A reboot reaches every topic within the first of these. After the second, another clock leads.
DISAGREEMENT_S, LEADER_SILENT_S = 3.0, 10.0
# Values that are published one to a topic arrive this close together, and share a stamp.
TOGETHER_S = 0.005

_UNIT_WORDS = {
    **dict.fromkeys(["s", "sec", "secs", "seconds"], "s"),
    **dict.fromkeys(["ms", "msec", "millis"], "ms"),
    **dict.fromkeys(["us", "usec", "micros"], "us"),
    **dict.fromkeys(["ns", "nsec", "nanos"], "ns"),
}
_STEMS = ["timestamp", "time", "ts", "stamp", "datetime", "epoch", "unixtime", "utc", "t", "uptime", ""]
_TIME_NAME = re.compile(f"({'|'.join(_STEMS)})(?:boot|unix|utc|epoch)?({'|'.join(_UNIT_WORDS)})?")


def time_key(paths: Iterable[object]) -> str | None:
    """The path most likely to hold the time: the shallowest, and then the best named."""
    ranked = [(rank, path) for path in paths if isinstance(path, str) and (rank := _rank(path[:300]))]
    return min(ranked)[1] if ranked else None


def is_surely_time(path: str) -> bool:
    """Beside a stamp, `t` may be a temperature and `uptime` a reading."""
    return bool(time_key([path])) and _letters(path) not in ("t", "uptime")


@lru_cache(maxsize=4096)
def _rank(path: str) -> tuple[int, int] | None:
    match = _TIME_NAME.fullmatch(_letters(path))
    if not match or not (match[1] or match[2] in ("millis", "micros")):
        return None
    return path.count("."), _STEMS.index(match[1])


def named_unit(path: str) -> str | None:
    if path == TIME_KEY:
        return None
    match = _TIME_NAME.fullmatch(_letters(path))
    return _UNIT_WORDS.get(match[2]) if match else None


def _letters(path: str) -> str:
    return re.sub(r"[\W_]", "", path.rpartition(".")[2].lower())


def as_count(stamp: object) -> tuple[float, str | None]:
    """A stamp as a number, and its unit if it was a date. A date with no zone is taken as UTC."""
    try:
        if isinstance(stamp, str):
            stamp = msgspec.convert(stamp.strip(), datetime if ":" in stamp else int | float, strict=False)
        if isinstance(stamp, datetime):
            return (stamp if stamp.tzinfo else stamp.replace(tzinfo=timezone.utc)).timestamp(), "s"
    except (ValueError, OverflowError):
        pass
    if (
        isinstance(stamp, bool)
        or not isinstance(stamp, int | float)
        or not abs(stamp) <= LARGEST_TIME_S * 1e9
    ):
        raise TelefillError(f"{str(stamp)[:40]!r} is neither a number nor an ISO 8601 time")
    return stamp, None


def unit_by_size(count: float) -> int:
    """Counts a second, if this is a time since 1970."""
    return next((per_s for per_s in PER_S.values() if EARLIEST_EPOCH_S <= count / per_s <= LARGEST_TIME_S), 1)


def unit_by_pace(arrivals: Sequence[tuple[float, float]]) -> int:
    """Counts a second, from a clock's first counts and the local times at which they came."""
    steps = [(later[0] - count, later[1] - now_s) for (count, now_s), later in pairwise(arrivals)]
    by_size = unit_by_size(statistics.median_low(count for count, _ in arrivals))
    if not (forward := [step for step, _ in steps if step > 0]):
        return by_size
    usual = statistics.median_low(forward)
    counted = sum(step for step, _ in steps if abs(step) <= 10 * usual)
    elapsed_s = sum(elapsed_s for step, elapsed_s in steps if abs(step) <= 10 * usual)
    # Stamps with a point are most likely seconds, in a fast replay, unless they keep pace closely.
    whole = isinstance(usual, int)
    for per_s in PER_S.values() if elapsed_s >= SHORTEST_PACE_S / 2 else ():
        if 1 / (slack := 3 if whole else 1.4) <= counted / per_s / elapsed_s <= slack:
            return per_s
    # A burst shows no pace, so only the size of its steps can tell.
    if by_size > 1 or not whole or usual < SMALLEST_FINE_STEP:
        return by_size
    return next((per_s for per_s in PER_S.values() if usual / per_s < 5), PER_S["ns"])


@dataclass(slots=True)
class Counter:
    """The stamps under one key of one topic."""

    per_s: int | None = None  # once its pace has shown it
    shift_s: float = 0.0  # onto the vehicle's first clock
    agreed_s: float = -math.inf  # when it last agreed with that
    last: float = -math.inf
    heard_s: float = -math.inf
    _wrap: int = 0
    _lone: Sequence[tuple[float, float]] = ()

    def settle(self, arrivals: Sequence[tuple[float, float]]) -> int:
        """The unit of these first counts. One count alone shows no pace, so it is kept for the next."""
        arrivals = [*self._lone, *arrivals]
        per_s = unit_by_pace(arrivals)
        if len({count for count, _ in arrivals}) > 1:
            self.per_s = per_s
        self._lone = arrivals[:1]
        return per_s

    def unwrapped(self, count: float, per_s: int) -> float:
        if -(2**31) <= count < 0 < self.last and per_s > 1:
            count += 2**32  # a signed counter
        if count < self.last and not self._wrap and per_s > 1:
            self._wrap = wrap_between(self.last, count, per_s / 2)
        if self._wrap:
            nearest = count + self._wrap * round((self.last - count) / self._wrap)
            if abs(nearest - self.last) <= min(ANOTHER_CLOCK_S * per_s, self._wrap / 8):
                count = nearest
            else:
                self._wrap = 0  # a reboot
        self.last = count
        return count


@dataclass(slots=True)
class Timekeeper:
    offset_s: float  # from the local clock to the vehicle's; until it stamps, to Unix time
    counters: dict[str, Counter] = field(default_factory=dict)
    _leader: str | None = None
    _leader_is_sure: bool = False
    _led_s: float = -math.inf
    _doubted_offset_s: float = math.nan
    _unstamped_s: float = -math.inf
    _unstamped_paths: set[str] = field(default_factory=set)

    def counter(self, key: str) -> Counter:
        if key not in self.counters and len(self.counters) >= MAX_COUNTERS:
            del self.counters[next(iter(self.counters))]
        return self.counters.get(key) or self.counters.setdefault(key, Counter())

    @property
    def has_clock(self) -> bool:
        return self._leader is not None

    def stamped_s(self, key: str, count: float, per_s: int, now_s: float) -> float:
        counter = self.counter(key)
        own_s, counter.heard_s = counter.unwrapped(count, per_s) / per_s, now_s
        offset_s = own_s + counter.shift_s - now_s
        agrees = abs(offset_s - self.offset_s) <= ANOTHER_CLOCK_S
        if key == self._leader or now_s - self._led_s > LEADER_SILENT_S:
            # One absurd stamp must not carry the other messages along with it.
            confirmed = abs(offset_s - self._doubted_offset_s) <= ANOTHER_CLOCK_S
            self._leader_is_sure = agrees or confirmed or key != self._leader
            if self._leader_is_sure:
                self.offset_s = offset_s
            self._leader, self._led_s, self._doubted_offset_s = key, now_s, offset_s
        elif agrees:
            self.offset_s = self.offset_s if counter.shift_s else offset_s  # a fast replay moves it
        elif counter.shift_s or (self._led_s - counter.agreed_s > DISAGREEMENT_S and self._leader_is_sure):
            apart_s = now_s + self.offset_s - own_s
            counter.shift_s = apart_s if abs(apart_s) > ANOTHER_CLOCK_S else 0.0
        if agrees or key == self._leader:
            counter.agreed_s = now_s
        return own_s + counter.shift_s

    def unstamped_s(self, paths: Iterable[str], now_s: float) -> float:
        time_s = now_s + self.offset_s
        if abs(time_s - self._unstamped_s) > TOGETHER_S or not self._unstamped_paths.isdisjoint(paths):
            self._unstamped_s, self._unstamped_paths = time_s, set()
        self._unstamped_paths.update(paths)
        return self._unstamped_s
