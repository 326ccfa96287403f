"""Holding a byte budget by widening the tolerances."""

import math
from collections.abc import Iterable

# What TCP, IP and MQTT add to a payload, roughly.
OVERHEAD_BYTES = 64
LARGEST_SCALE = 64.0
# How far the logarithm of the scale moves for an excess of the whole budget.
FIRST_GAIN, LASTING_GAIN, GAIN_KEPT = 2.0, 0.4, 0.8
LARGEST_EXCESS = 1.0
AIM = 0.97
PERIODS_TO_REPAY = 20
SCALES_PER_DOUBLING = 4


def wire_bytes(payloads: Iterable[bytes]) -> int:
    return sum(len(payload) + OVERHEAD_BYTES for payload in payloads)


class Budget:
    """Feedback on the bytes spent. An excess is repaid, so the average holds over a minute or so."""

    def __init__(self, bytes_per_s: float, period_s: float) -> None:
        self.bytes_per_s = bytes_per_s
        self.scale = 1.0
        self.held = True  # False while even the widest tolerances send too much
        self._period_s = period_s
        self._log_scale = self._debt = self._spent = 0.0
        self._gain = FIRST_GAIN
        self._since_s: float | None = None

    def start(self, now_s: float) -> None:
        if self._since_s is None:
            self._since_s = now_s

    def spend(self, sent_bytes: int, now_s: float) -> bool:
        """True if the scale changed."""
        assert self._since_s is not None
        self._spent += sent_bytes
        if (elapsed_s := now_s - self._since_s) < self._period_s:
            return False
        allowed, rate = AIM * self.bytes_per_s, self._spent / elapsed_s
        repay_s = PERIODS_TO_REPAY * self._period_s
        debt = self._debt + self._spent - allowed * elapsed_s
        self._debt = min(max(debt, -allowed * repay_s / 4), allowed * repay_s)
        self._spent, self._since_s = 0.0, now_s

        # Quick to find the level at the start, and slow to chase bursts after that.
        self._gain = max(self._gain * GAIN_KEPT, LASTING_GAIN)
        change = self._gain * min((rate + self._debt / repay_s) / allowed - 1, LARGEST_EXCESS)
        self._log_scale = min(max(self._log_scale + change, 0), math.log(LARGEST_SCALE))
        self.held = self.scale < LARGEST_SCALE or rate <= self.bytes_per_s
        rung = round(self._log_scale / math.log(2) * SCALES_PER_DOUBLING)
        before, self.scale = self.scale, 2 ** (rung / SCALES_PER_DOUBLING)
        return self.scale != before
