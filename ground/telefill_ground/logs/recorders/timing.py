"""One clock for the records of all topics: sorted within a boot, never across one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from telefill.arrays import LARGEST_TIME_S, Bools, Floats, Ints
from telefill.mavlink.clock import LONGEST_REORDERING_S
from telefill.wraps import wrap_between
from telefill_ground.logs.recorders.recording import Topic

_COUNTER_WRAP = 2**32
_COUNTS_PER_S = (1e6, 1e3)
_RECORDS_TO_CONFIRM_RESTART = 5
# Stamps this much further apart than the records between them account for enclose a pause.
_PAUSE_FACTOR = 3


class Clock(NamedTuple):
    """Every record's time and boot, by its place in the file."""

    places: Ints
    time_s: Floats  # NaN for a record whose stamp cannot be right
    boots: Ints
    strays: int

    def rows_of(self, topic: Topic) -> Ints:
        return self.places.searchsorted(topic.places)


def settle(topics: Sequence[Topic], restarts: Sequence[int] | None) -> Clock:
    places, first = np.unique(np.concatenate([topic.places for topic in topics]), return_index=True)
    time_s = np.concatenate([topic.time_s for topic in topics])[first]
    _, numbers = np.unique([topic.name for topic in topics], return_inverse=True)
    owners = numbers.repeat([len(topic.places) for topic in topics])[first]

    unstamped = np.isnan(time_s)
    (stamped,) = (np.abs(time_s) <= LARGEST_TIME_S).nonzero()
    if restarts is None:
        time_s[stamped] = _unwrapped(time_s[stamped])
        stamped = stamped[~_strays(time_s[stamped], owners[stamped])]
    settled = np.full(len(places), np.nan)
    settled[stamped] = time_s[stamped]
    if len(stamped) and unstamped.any():
        settled[unstamped] = _between_stamps(places[unstamped], places[stamped], time_s[stamped])
    if restarts is None:
        (timed,) = np.isfinite(settled).nonzero()
        restarts = places[timed[_restarts(settled[timed], owners[timed])]].tolist()
    boots = np.searchsorted(np.array(restarts, np.int64), places, side="right")
    return Clock(places, settled, boots, len(places) - len(stamped) - int(unstamped.sum()))


def _unwrapped(time_s: Floats) -> Floats:
    """Around a wrap, a topic that lags crosses it once more each way."""
    steps = np.diff(time_s)
    added_s = np.zeros(len(time_s))
    for row in np.flatnonzero(np.abs(steps) > _COUNTER_WRAP / max(_COUNTS_PER_S) / 2):
        low_s, high_s = sorted(time_s[row : row + 2])
        for per_s in _COUNTS_PER_S:
            # A reboot takes longer than the tenth of a second taken here as the usual step.
            if wrap_between(high_s * per_s, low_s * per_s, per_s / 10) == _COUNTER_WRAP:
                added_s[row + 1] = -np.sign(steps[row]) * _COUNTER_WRAP / per_s
    return np.asarray(time_s + added_s.cumsum())


def _predecessors(owners: Ints) -> Ints:
    """For each record, the row of the one before it in its own topic; the first has its own row."""
    order = np.argsort(owners.astype(np.min_scalar_type(owners.max(initial=0))), kind="stable")
    follows = owners[order[1:]] == owners[order[:-1]]
    before = np.arange(len(owners))
    before[order[1:][follows]] = order[:-1][follows]
    return before


def _strays(time_s: Floats, owners: Ints) -> Bools:
    """Stamps far from both neighbours in the file, that their own topic does not bear out."""
    far = np.abs(np.diff(time_s)) > LONGEST_REORDERING_S
    strays = np.zeros(len(time_s), bool)
    if len(time_s) < 3 or not far.any():
        return strays
    strays[1:-1] = far[:-1] & far[1:] & (np.abs(time_s[2:] - time_s[:-2]) <= LONGEST_REORDERING_S)
    rows = np.arange(len(time_s))
    before, after = _predecessors(owners), rows[-1] - _predecessors(owners[::-1])[::-1]
    in_order = (time_s[before] <= time_s) & (time_s <= time_s[after]) & (before != rows) & (after != rows)
    strays[in_order] = False
    for own in (before, after):
        strays[(own != rows) & (np.abs(time_s[own] - time_s) <= LONGEST_REORDERING_S)] = False
    return strays


def _between_stamps(places: Ints, stamp_places: Ints, stamps_s: Floats) -> Floats:
    """Times by place in the file. Across a pause or a reboot, a record stays with the nearer stamp."""
    steps_s, lengths = np.diff(stamps_s), np.diff(stamp_places)
    steady = np.abs(steps_s) <= LONGEST_REORDERING_S
    pace_s = max(steps_s[steady].sum(), 0) / max(lengths[steady].sum(), 1)

    following = stamp_places.searchsorted(places)
    before, after = (following - 1).clip(0), following.clip(max=len(stamp_places) - 1)
    nearer = np.where(places - stamp_places[before] <= stamp_places[after] - places, before, after)
    step_s = stamps_s[after] - stamps_s[before]
    longest_s = LONGEST_REORDERING_S + _PAUSE_FACTOR * pace_s * (stamp_places[after] - stamp_places[before])
    return np.where(
        (before != after) & (step_s >= -LONGEST_REORDERING_S) & (step_s <= longest_s),
        np.interp(places, stamp_places, stamps_s),
        stamps_s[nearer] + pace_s * (places - stamp_places[nearer]),
    )


def _restarts(time_s: Floats, owners: Ints) -> list[int]:
    """Rows where a topic goes back on itself and the records around it do too.

    Topics are not compared with each other, as one may lag far behind or be written after another.
    """
    steps = np.diff(time_s)
    found: list[int] = []
    if not (steps < -LONGEST_REORDERING_S).any():
        return found
    before = _predecessors(owners)
    for row in np.flatnonzero(time_s[before] - time_s > LONGEST_REORDERING_S):
        if found and found[-1] > before[row]:
            continue
        drop = int(before[row] + 1 + steps[before[row] : row].argmin())
        earlier = time_s[max(drop - _RECORDS_TO_CONFIRM_RESTART, found[-1] if found else 0) : drop]
        later = time_s[drop : drop + _RECORDS_TO_CONFIRM_RESTART]
        if np.median(earlier) - np.median(later) > LONGEST_REORDERING_S / 2:
            found.append(drop)
    return found
