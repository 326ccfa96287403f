"""Which interval to ask of an autopilot next. A rate is a request: what arrives decides."""

import logging
import math
import statistics
from collections import deque
from collections.abc import Mapping

from telefill.mavlink.translator import ABSENT_AFTER_S

# Any slower, and a message would count as absent and hand its channels to another.
LONGEST_INTERVAL_S = ABSENT_AFTER_S / 3
COMMAND_SPACING_S = 0.2
ACK_TIMEOUT_S = 0.5
SHORTEST_REPEAT_S, LONGEST_REPEAT_S = 1.0, 30.0
TRIES_ON_EXIT = 3
STEPS_NEEDED, STEPS_KEPT = 4, 9
WORTH_ASKING, OFF_RATE = 0.1, 0.25  # as shares of an interval
ACCEPTED, TEMPORARILY_REJECTED, IN_PROGRESS = 0, 1, 5

log = logging.getLogger(__name__)


class Pace:
    """One type of message: how often it comes, and what has been asked of it."""

    def __init__(self) -> None:
        self.usual_s: float | None = None
        self.asked_s: float | None = None  # None while the usual interval is in force
        self.asked_at_s = self.arrived_at_s = self.denied_until_s = -math.inf
        self.accepted = False
        self.tries = 0
        self.undenied = 0  # commands that may have taken effect
        self._steps_s: deque[float] = deque(maxlen=STEPS_KEPT)
        self._sent_s = math.inf
        self._undisturbed_s: float | None = None

    def observe(self, sent_s: float, now_s: float) -> None:
        if sent_s > self._sent_s:
            self._steps_s.append(sent_s - self._sent_s)
        self._sent_s, self.arrived_at_s = sent_s, now_s

    def measure_anew(self) -> None:
        self._steps_s.clear()
        self._sent_s = math.inf

    def measured_s(self) -> float | None:
        """The mean step, leaving out those that span a lost message."""
        if len(self._steps_s) < STEPS_NEEDED:
            return None
        median_s = statistics.median_low(self._steps_s)
        return statistics.fmean(step for step in self._steps_s if 0.5 < step / median_s < 1.5)

    def release(self) -> None:
        self.asked_s, self._undisturbed_s, self.undenied = None, None, 0

    def follow_up(self) -> None:
        """Draw conclusions from what has arrived."""
        measured_s = self.measured_s()
        if measured_s is None:
            return
        if self.asked_s is None:
            # A link may deliver less than it was set to. Taking that as usual after each restoring
            # would ratchet the rate down, so from then on only a change counts.
            self._undisturbed_s = self._undisturbed_s or measured_s
            if self.asked_at_s == -math.inf or not _near(measured_s, self._undisturbed_s, OFF_RATE):
                self.usual_s, self._undisturbed_s = _rounded(measured_s), measured_s
        elif _near(measured_s, self.asked_s, WORTH_ASKING / 2):
            self.accepted, self.tries = True, 0
            if self.asked_s == self.usual_s:
                self.release()

    def in_doubt(self, now_s: float) -> bool:
        """Whether the last command is unanswered, or what arrives is not what it asked for."""
        assert self.asked_s is not None
        stopped = now_s - max(self.arrived_at_s, self.asked_at_s) > 3 * self.asked_s + SHORTEST_REPEAT_S
        return (
            not self.accepted
            or stopped
            or not _near(self.measured_s() or self.asked_s, self.asked_s, OFF_RATE)
        )


class Rates:
    """An acknowledgement does not name the message, so only one command is out at a time."""

    def __init__(self, vehicle: str, max_rate_hz: float) -> None:
        self.paces: dict[str, Pace] = {}
        self.commands = self.denied = self.unanswered = 0
        self._vehicle = vehicle
        self._shortest_s = 1 / max_rate_hz
        self._awaited: str | None = None
        self._commanded_s = -math.inf
        self._leaving = False

    @property
    def altered(self) -> list[str]:
        return [kind for kind, pace in self.paces.items() if pace.asked_s is not None]

    @property
    def has_left(self) -> bool:
        """After `leave`: whether all is restored, or has been tried often enough."""
        return self._awaited is None and all(self.paces[kind].tries >= TRIES_ON_EXIT for kind in self.altered)

    def observe(self, kind: str, sent_s: float, now_s: float) -> None:
        if kind not in self.paces:
            self.paces[kind] = Pace()
        self.paces[kind].observe(sent_s, now_s)

    def start_over(self) -> None:
        """Doubt everything that was asked, as after a reboot."""
        for pace in self.paces.values():
            pace.accepted, pace.tries, pace.denied_until_s = False, 0, -math.inf
            pace.measure_anew()

    def leave(self) -> None:
        """From now on only restore, without the pauses between tries."""
        self._leaving = True
        self.start_over()

    def acknowledge(self, result: int, now_s: float) -> None:
        if self._awaited is None or result in (TEMPORARILY_REJECTED, IN_PROGRESS):
            return
        kind, pace, self._awaited = self._awaited, self.paces[self._awaited], None
        if pace.asked_s is None:
            return
        if result == ACCEPTED:
            pace.accepted = True
            pace.measure_anew()
            if pace.asked_s == pace.usual_s:
                pace.release()
            return
        if pace.denied_until_s == -math.inf:
            log.warning("%s refused %s at %.3g Hz (result %d)", self._vehicle, kind, 1 / pace.asked_s, result)
        self.denied += 1
        pace.undenied -= 1
        pace.denied_until_s = now_s + LONGEST_REPEAT_S
        if not pace.undenied:
            pace.release()

    def next_command(self, wanted_hz: Mapping[str, float], now_s: float) -> tuple[str, float] | None:
        """A message's type and its interval in seconds, which the caller must now send."""
        if now_s - self._commanded_s < (ACK_TIMEOUT_S if self._awaited else COMMAND_SPACING_S):
            return None
        self.unanswered += self._awaited is not None
        self._awaited = None
        for kind, pace in sorted(self.paces.items(), key=lambda each: each[1].asked_at_s):
            pace.follow_up()
            if interval_s := self._due_s(pace, wanted_hz.get(kind), now_s):
                pace.tries = pace.tries + 1 if interval_s == pace.asked_s else 1
                pace.asked_s, pace.asked_at_s, pace.accepted = interval_s, now_s, False
                pace.undenied += 1
                pace.measure_anew()
                self._awaited, self._commanded_s = kind, now_s
                self.commands += 1
                return kind, interval_s
        return None

    def _due_s(self, pace: Pace, wanted_hz: float | None, now_s: float) -> float | None:
        # Nothing is changed until it is known what to go back to. Asking for the default instead
        # would lose a ground station's setting, and stops the stream on old PX4.
        if pace.usual_s is None:
            return None
        if self._leaving:
            return pace.usual_s if pace.asked_s and pace.tries < TRIES_ON_EXIT else None
        interval_s = pace.usual_s
        if wanted_hz and now_s >= pace.denied_until_s:
            advised_s = min(max(1 / wanted_hz, min(self._shortest_s, pace.usual_s)), LONGEST_INTERVAL_S)
            # A small change is not worth a command.
            choices = (pace.usual_s, pace.asked_s or pace.usual_s)
            interval_s = next((each for each in choices if _near(each, advised_s, WORTH_ASKING)), advised_s)
        waited_s = now_s - pace.asked_at_s
        if interval_s != (pace.asked_s or pace.usual_s):
            return interval_s if waited_s >= SHORTEST_REPEAT_S else None
        pause_s = min(SHORTEST_REPEAT_S * 2 ** min(max(pace.tries - 1, 0), 10), LONGEST_REPEAT_S)
        return interval_s if pace.asked_s and waited_s >= pause_s and pace.in_doubt(now_s) else None


def _near(interval_s: float, other_s: float, share: float) -> bool:
    return abs(interval_s - other_s) <= share * other_s


def _rounded(interval_s: float) -> float:
    """Rates are nearly always set in whole hertz."""
    whole_s = 1 / max(round(1 / interval_s), 1)
    return whole_s if _near(interval_s, whole_s, WORTH_ASKING) else interval_s
