"""Following a vehicle's clock from the local one."""

from collections import deque

from telefill.arrays import US_PER_S

SHORTEST_GRACE_S, LONGEST_GRACE_S = 0.002, 0.05
_GRACE_KEPT_PER_SAMPLE = 0.995
# A clock runs slow, as in a slow replay, once this many intervals in a row take this much longer.
SLOW_INTERVALS, LEAST_SLOWNESS, MOST_SLOWNESS = 5, 1.15, 100.0
INTERVALS_TO_TRUST = 16


class VehicleClock:
    """The newest stamp, carried forward by local time. Any newer stamp resets it, so it follows
    drift, link delay and replays at any speed."""

    def __init__(self, stamp_us: int, now_s: float, period_s: float) -> None:
        self.newest_us = stamp_us
        self.heard_s = now_s
        self._local_s_per_us = 1 / US_PER_S
        self._slowness: deque[float] = deque([1.0], maxlen=SLOW_INTERVALS)
        self._intervals_us: deque[int] = deque([0], maxlen=INTERVALS_TO_TRUST)
        self.shortest_interval_us = 0
        self._straggling_s = 0.0  # how long after the first of a stamp the others have lately come
        self.longest_grace_s = max(min(LONGEST_GRACE_S, period_s / 2), SHORTEST_GRACE_S)
        # How long to wait for a tick's own samples: a little more than they have lately been late by.
        self.grace_s = self.longest_grace_s / 2

    def observe(self, stamp_us: int, now_s: float) -> None:
        late_s = now_s - self.local_s(stamp_us)
        wanted_s = 1.5 * late_s if late_s < self.longest_grace_s else 0.0
        grace_s = max(self.grace_s * _GRACE_KEPT_PER_SAMPLE, wanted_s, SHORTEST_GRACE_S)
        self.grace_s = min(grace_s, self.longest_grace_s)
        self._straggling_s *= _GRACE_KEPT_PER_SAMPLE
        if stamp_us == self.newest_us:
            self._straggling_s = max(self._straggling_s, wanted_s)
        if stamp_us > self.newest_us:
            self._intervals_us.append(stamp_us - self.newest_us)
            self.shortest_interval_us = min(self._intervals_us)
            self._slowness.append((now_s - self.heard_s) * US_PER_S / (stamp_us - self.newest_us))
            slowness = min(*self._slowness, MOST_SLOWNESS)
            self._local_s_per_us = (slowness if slowness > LEAST_SLOWNESS else 1) / US_PER_S
            self.newest_us, self.heard_s = stamp_us, now_s

    @property
    def settled_s(self) -> float:
        """When the newest stamp has probably had all its samples."""
        return self.heard_s + self._straggling_s

    def may_bring(self, stamp_us: int) -> bool:
        """Whether, at the sender's recent pace, a sample up to `stamp_us` could be on its way."""
        ahead_us = stamp_us - self.newest_us
        return ahead_us <= 0 or ahead_us >= 0.7 * self.shortest_interval_us

    def local_s(self, stamp_us: int) -> float:
        """When the vehicle's clock reads `stamp_us`."""
        return self.heard_s + (stamp_us - self.newest_us) * self._local_s_per_us

    def stamp_us(self, now_s: float) -> float:
        return self.newest_us + (now_s - self.heard_s) / self._local_s_per_us
