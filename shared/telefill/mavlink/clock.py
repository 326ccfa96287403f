"""One clock, in seconds since the autopilot's boot, for messages that stamp in many ways or not at all."""

import math

from telefill.mavlink.messages import Message

SILENT_AFTER_S = 3.5  # three heartbeats
LONGEST_REORDERING_S = 2.0
LONGEST_LAG_S = 10.0  # a stamp further behind the others is stuck, or from another clock
EARLIEST_UNIX_TIME_S = 1e9
_WRAP_TOLERANCE_S = 60.0


class BootClock:
    """`now_s` is any local clock that never goes back."""

    def __init__(self) -> None:
        self.reboots = 0
        self.unix_offset_s: float | None = None
        self.heard_s = -math.inf
        self._newest_s = self._estimate_s = -math.inf
        self._newest_at_s = 0.0
        self._newest_by_type: dict[str, float] = {}
        self._known = False

    def stamp_s(self, kind: str, message: Message, now_s: float, *, leads: bool) -> float | None:
        """A message's time, if it can be told. Only one that `leads` can overrule the others' clock."""
        if now_s - self.heard_s > SILENT_AFTER_S:
            self._known = False  # it may have rebooted meanwhile
        self.heard_s = now_s

        if "time_boot_ms" in message:
            stamp_s = self._unwrapped(message["time_boot_ms"], 1e3, now_s)
        elif not message.get("time_usec"):
            return self.estimate_s(now_s)
        elif (stamp_s := message["time_usec"] / 1e6) < EARLIEST_UNIX_TIME_S:
            # The field has 64 bits, but some firmware fills it from a counter of 32.
            stamp_s = self._unwrapped(message["time_usec"], 1e6, now_s)
        elif self.unix_offset_s is None:
            return self.estimate_s(now_s)
        else:
            return self._if_plausible(stamp_s - self.unix_offset_s, now_s)

        if leads:
            self._lead(kind, stamp_s, now_s)
        elif stamp_s and not self._newest_by_type:
            self._set(stamp_s, now_s)  # until there is a better one
        if (unix_s := message.get("time_unix_usec", 0) / 1e6) >= EARLIEST_UNIX_TIME_S:
            self.unix_offset_s = unix_s - stamp_s
        return self._if_plausible(stamp_s, now_s)

    def estimate_s(self, now_s: float) -> float | None:
        """The newest stamp, carried forward by local time."""
        if not self._known:
            return None
        estimate_s = self._newest_s + now_s - self._newest_at_s
        # Jitter on the link must not make time run backwards.
        if not 0 < self._estimate_s - estimate_s < LONGEST_REORDERING_S:
            self._estimate_s = estimate_s
        return self._estimate_s

    def _unwrapped(self, count: int, per_s: float, now_s: float) -> float:
        stamp_s, wrap_s = count / per_s, 2**32 / per_s
        expected_s = self._newest_s + now_s - self._newest_at_s
        if expected_s - stamp_s < wrap_s / 2:
            return stamp_s
        unwrapped_s = stamp_s + wrap_s * round((expected_s - stamp_s) / wrap_s)
        return unwrapped_s if abs(unwrapped_s - expected_s) < _WRAP_TOLERANCE_S else stamp_s

    def _lead(self, kind: str, stamp_s: float, now_s: float) -> None:
        # Each type is compared with itself, as one may lag far behind the others without a reboot.
        before_s = self._newest_by_type.get(kind, -math.inf if self._known else self._newest_s)
        if self._newest_by_type and stamp_s < before_s - LONGEST_REORDERING_S:
            self.reboots += 1
            self.unix_offset_s, self._estimate_s = None, -math.inf
            self._newest_by_type.clear()
        if stamp_s > self._newest_s or not self._newest_by_type:
            self._set(stamp_s, now_s)
        self._newest_by_type[kind] = stamp_s

    def _set(self, stamp_s: float, now_s: float) -> None:
        self._newest_s, self._newest_at_s, self._known = stamp_s, now_s, True

    def _if_plausible(self, stamp_s: float, now_s: float) -> float | None:
        latest_s = self._newest_s + now_s - self._newest_at_s + LONGEST_REORDERING_S
        fits = self._known and self._newest_s - LONGEST_LAG_S <= stamp_s <= latest_s
        return stamp_s if fits else self.estimate_s(now_s)
