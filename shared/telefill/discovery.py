"""Learning channels and a rate from live messages, where no config or model gives them."""

import logging
from collections.abc import Mapping
from typing import Any

import msgspec

from telefill import guess, wire
from telefill.channels import TIME_KEY, Channel, Schema
from telefill.errors import TelefillError
from telefill.table import as_table

MAX_KEY_LENGTH = 128
MAX_IGNORED_KEYS = 32
# The rate is guessed once one channel has sent this many samples, or three and this long has passed.
SAMPLES_FOR_RATE, SECONDS_FOR_RATE = 12, 2.0
MAX_WAITING_MESSAGES = 2000

log = logging.getLogger(__name__)


class ChannelFinder:
    """Keeps the schema. It grows with the messages only if nobody said what the channels are."""

    def __init__(self, described: Mapping[str, Channel]) -> None:
        self.schema = guess.complete(described, {})
        self.ignored_keys: set[str] = set()
        self._grows = not described
        self._radians_until_refuted = self._in_radians(
            [name for name in described if not described[name].unit]
        )

    def update(self, message: Mapping[str, Any]) -> bool:
        """Take note of `message`. True if that changed the schema."""
        before = self.schema
        for name in self._radians_until_refuted:
            value = wire.reading(message.get(name), discrete=False)
            if isinstance(value, float) and abs(value) > guess.LARGEST_RADIANS:
                in_degrees = msgspec.structs.replace(self.schema.channels[name], unit="deg")
                self.schema = Schema(self.schema.channels | {name: in_degrees})
                self._radians_until_refuted = self._in_radians(self._radians_until_refuted)
                log.info("%s is in degrees", name)
        unknown = message.keys() - self.schema.index.keys() - self.ignored_keys - {TIME_KEY}
        if unknown and not (
            self._grows and self._add({key: message[key] for key in message if key in unknown})
        ):
            self._ignore(sorted(str(key) for key in unknown if not wire.is_missing(message[key])))
        return self.schema is not before

    def _add(self, fields: Mapping[str, Any]) -> bool:
        readings = {
            name: [value]
            for name, field in fields.items()
            if _is_name(name) and (value := wire.reading(field, discrete=True)) is not None
        }
        try:
            added = guess.complete(dict.fromkeys(readings, Channel()), as_table([0], readings).columns)
            self.schema = Schema(self.schema.channels | added.channels)
        except TelefillError:
            return False
        self._radians_until_refuted += self._in_radians(added.names)
        log.info("guessed channels: %s", guess.summary(added, added.names))
        return True

    def _ignore(self, keys: list[str]) -> None:
        for key in keys:
            if len(self.ignored_keys) < MAX_IGNORED_KEYS and _is_name(key):
                self.ignored_keys.add(key)
                log.info("ignoring the key %r: it is not a channel", key)

    def _in_radians(self, names: list[str]) -> list[str]:
        channels = self.schema.channels
        return [name for name in names if (channels[name].kind, channels[name].unit) == ("angle", "rad")]


class RateFinder:
    """Holds the first messages back until their stamps show a rate."""

    def __init__(self) -> None:
        self.waiting: list[tuple[str, int, list[int], list[wire.Value], float]] = []
        self._stamps_us: dict[tuple[str, int], set[int]] = {}

    def add(
        self, vehicle: str, stamp_us: int, columns: list[int], values: list[wire.Value], now_s: float
    ) -> float | None:
        """The rate, once there is enough to go on."""
        self.waiting.append((vehicle, stamp_us, columns, values, now_s))
        for column in columns:
            self._stamps_us.setdefault((vehicle, column), set()).add(stamp_us)
        enough = 3 if now_s - self.waiting[0][-1] >= SECONDS_FOR_RATE else SAMPLES_FOR_RATE
        most = max(len(self._stamps_us[vehicle, column]) for column in columns)
        return self.rate_hz() if most >= enough or len(self.waiting) >= MAX_WAITING_MESSAGES else None

    def rate_hz(self) -> float:
        times_s = [(column, [us / 1e6 for us in stamps]) for (_, column), stamps in self._stamps_us.items()]
        rate_hz = guess.rate_hz([as_table(times, {str(column): times}) for column, times in times_s])
        log.info("guessed rate: %g Hz (set another with --rate)", rate_hz)
        return rate_hz


def _is_name(key: object) -> bool:
    return isinstance(key, str) and 0 < len(key) <= MAX_KEY_LENGTH and key.isprintable()
