"""Rate advice on the wire, and what a publisher that obeys it must remember."""

import math
from typing import Annotated

import msgspec

from telefill.config import MAX_RATE_HZ, MAX_WAIT_S, MIN_RATE_HZ
from telefill.errors import TelefillError
from telefill.wire import MAX_PAYLOAD_BYTES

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

    def receive(self, message: Advice | bytes, now_s: float) -> None:
        """Take a message from the rate topic. A bad one raises TelefillError and changes nothing."""
        advice = message if isinstance(message, Advice) else _decode(message)
        self._rates_hz, self.expires_s = advice.rates_hz, now_s + advice.valid_s

    def in_force(self, now_s: float) -> dict[str, float]:
        """Each advised sensor's rate in Hz; none once the advice has expired."""
        return self._rates_hz if now_s < self.expires_s else {}


def _decode(payload: bytes) -> Advice:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise TelefillError(f"over the limit of {MAX_PAYLOAD_BYTES} bytes")
    try:
        advice = msgspec.json.decode(payload, type=Advice)
    except (ValueError, RecursionError) as error:
        raise TelefillError(f"not rate advice: {error}") from error
    if advice.version != ADVICE_VERSION:
        raise TelefillError(f"this telefill reads rate advice of version {ADVICE_VERSION}; upgrade it")
    return advice
