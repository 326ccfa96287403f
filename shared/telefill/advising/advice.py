"""Rate advice on the wire, and what a publisher that obeys it must remember."""

import math
from typing import Annotated

import msgspec

from telefill.config import MAX_RATE_HZ, MAX_WAIT_S, MIN_RATE_HZ
from telefill.errors import TelefillError
from telefill.wire import check_size

ADVICE_VERSION = 1


class Advice(msgspec.Struct, frozen=True, kw_only=True):
    """A sensor that is not named runs at its usual rate."""

    version: int = ADVICE_VERSION
    timestamp: float = 0.0  # on the vehicle's clock, for plotting
    valid_s: Annotated[float, msgspec.Meta(gt=0, le=MAX_WAIT_S)]  # from its arrival
    rates_hz: dict[str, Annotated[float, msgspec.Meta(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)]]


class AdvisedRates:
    """The advice in force for one vehicle. `now_s` is any local clock that never goes back."""

    def __init__(self) -> None:
        self.expires_s = -math.inf
        self._rates_hz: dict[str, float] = {}
        self._times_s: dict[str, tuple[float, float, float]] = {}  # last asked, last read, and how late

    def receive(self, message: Advice | bytes, now_s: float) -> None:
        """Take a message from the rate topic. A bad one raises TelefillError and changes nothing."""
        advice = message if isinstance(message, Advice) else _decode(message)
        self._rates_hz, self.expires_s = advice.rates_hz, now_s + advice.valid_s

    def in_force(self, now_s: float) -> dict[str, float]:
        """Each advised sensor's rate in Hz; none once the advice has expired."""
        return self._rates_hz if now_s < self.expires_s else {}

    def is_due(self, sensor: str, now_s: float) -> bool:
        """Ask each time that the sensor would usually be read, and skip the reading if this is False."""
        rate_hz = self.in_force(now_s).get(sensor)
        asked_s, read_s, late_s = self._times_s.get(sensor, (now_s, -math.inf, 0.0))
        # Measured from the last reading, so that faster advice takes effect at once.
        overdue_s = now_s - read_s + late_s - 1 / rate_hz if rate_hz else math.inf
        half_step_s = (now_s - asked_s) / 2
        due = overdue_s >= -half_step_s
        # Carrying the remainder meets a rate that does not divide the usual one.
        carried_s = overdue_s if overdue_s <= half_step_s else 0.0
        self._times_s[sensor] = (now_s, now_s, carried_s) if due else (now_s, read_s, late_s)
        return due


def _decode(payload: bytes) -> Advice:
    check_size(payload)
    try:
        advice = msgspec.json.decode(payload, type=Advice)
    except (ValueError, RecursionError) as error:
        raise TelefillError(f"not rate advice: {error}") from error
    if advice.version != ADVICE_VERSION:
        raise TelefillError(f"this telefill reads rate advice of version {ADVICE_VERSION}; upgrade it")
    return advice
