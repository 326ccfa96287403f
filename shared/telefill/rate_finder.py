"""Learning a rate from live messages, where no config or model gives it."""

from collections.abc import Sequence

from telefill import guess
from telefill.table import as_table

# The rate is guessed once one channel has sent this many samples, or three and this long has passed.
SAMPLES_FOR_RATE, SECONDS_FOR_RATE = 12, 2.0
MAX_SAMPLES_FOR_RATE = 2000


class RateFinder:
    """Watches the first samples until their stamps show a rate."""

    def __init__(self) -> None:
        self.count = 0
        self._first_s: float | None = None
        self._stamps_us: dict[tuple[str, int], set[int]] = {}

    def add(self, vehicle: str, stamp_us: int, columns: Sequence[int], now_s: float) -> bool:
        """Whether there is now enough to go on."""
        self.count += 1
        self._first_s = now_s if self._first_s is None else self._first_s
        for column in columns:
            self._stamps_us.setdefault((vehicle, column), set()).add(stamp_us)
        enough = 3 if now_s - self._first_s >= SECONDS_FOR_RATE else SAMPLES_FOR_RATE
        most = max(len(self._stamps_us[vehicle, column]) for column in columns)
        return most >= enough or self.count >= MAX_SAMPLES_FOR_RATE

    def rate_hz(self) -> float:
        times_s = [(column, [us / 1e6 for us in stamps]) for (_, column), stamps in self._stamps_us.items()]
        return guess.rate_hz([as_table(times, {str(column): times}) for column, times in times_s])
