"""Thinning one vehicle's live readings. It has no sockets, and is handed the time."""

import math
import secrets
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from telefill import wire
from telefill.arrays import US_PER_S
from telefill.channels import TIME_KEY
from telefill.config import MAX_WAIT_S, ConfigSource, Format, as_config
from telefill.discovery import ChannelFinder
from telefill.errors import TelefillError
from telefill.rate_finder import RateFinder
from telefill.sampling import frame, marks
from telefill.sampling.budget import Budget, wire_bytes
from telefill.sampling.parcel import SEQUENCE_SIZE, Header, Kept, sequence_of, silence_us
from telefill.sampling.selection import Selection
from telefill.timeline import LATE_AFTER_S, Arrival, Timeline

# A frame leaves early with this many samples, so that it stays far below any payload limit.
SAMPLES_PER_FRAME = 2000
# How long after its last reading is due a frame leaves anyway.
FRAME_GRACE_S = 0.1
LAG_ALLOWED_US = 100_000
SILENCE_CHECKS = 3  # per max_silence_s


@dataclass(slots=True)
class SamplerCounters:
    messages: int = 0
    bad_payloads: int = 0
    bad_values: int = 0
    unknown_values: int = 0
    late: int = 0
    stray_stamps: int = 0
    clock_steps: int = 0
    values_in: int = 0
    values_out: int = 0
    messages_out: int = 0
    wire_bytes_out: int = 0


class Sampler:
    """Push every reading in, and publish the payloads that come out, in order, on one sensor topic.

    `now_s` is any local clock that never goes back.
    """

    def __init__(
        self, config: ConfigSource, *, format: Format | None = None, bytes_per_s: float | None = None
    ) -> None:
        self.config = config = as_config(config).with_sampler(format=format, bytes_per_s=bytes_per_s)
        config.require_tolerances()
        self.counters = SamplerCounters()
        self.next_due_s = math.inf
        self.channels = ChannelFinder(config.channels, grows=True, if_heard=config.preset_channels)
        self._framed = config.sampler.format == "frame"
        self._max_silence_us = silence_us(config)
        limit = config.sampler.bytes_per_s
        self.budget = Budget(limit, 1.5 * config.max_silence_s) if limit else None
        self._selection = self._new_selection()
        self._timeline: Timeline[list[wire.Value]] = Timeline(config.gap_limit_us(config.rate_hz))
        self._rate_hz, self._rate_finder = config.rate_hz, RateFinder()
        self._sender, self._sequence = secrets.randbelow(SEQUENCE_SIZE), 0
        self._payloads: list[bytes] = []
        self._newest_us: int | None = None
        self.heard_s = -math.inf
        self._latest: dict[int, wire.Value] = {}
        self._halfway = False
        self._frame_start_us = self._half_start_us = self._lag_us = 0
        self._seen_us: list[float] = []

    @property
    def tolerances(self) -> dict[str, float]:
        """Those in force, by channel. A channel that is sent exactly has 0."""
        return {name: each.bound.tolerance for each in self._selection.corridors for name in each.bound.names}

    def push(self, message: wire.Message, now_s: float) -> list[bytes]:
        """Take one message. A bad one is counted, and raises TelefillError with the reason."""
        counters = self.counters
        counters.messages += 1
        try:
            if isinstance(message, bytes) and message.startswith(frame.MAGIC):
                raise TelefillError("it is already thinned")
            fields = wire.as_fields(message)
            if marks.MARKS_KEY in fields:
                raise TelefillError("it is already thinned")
            stamp_us = wire.stamp_us(fields)
            self.channels.update(fields)
            if self.channels.schema is not self._selection.schema:
                self._add(self._timeline.release(), now_s)
                self._start_over(now_s)
            columns, values = self.channels.readings(fields, counters)
            if not columns:
                self.channels.require_one_of(fields)
        except TelefillError:
            counters.bad_payloads += 1
            raise
        count = len(columns)
        columns, values = self.channels.unknowns.screen(columns, values, self._latest)
        counters.unknown_values += count - len(columns)
        if columns:
            counters.values_in += len(columns)
            if not self._rate_hz and self._rate_finder.add("", stamp_us, columns, now_s):
                self._rate_hz = self._rate_finder.rate_hz()
            expected_us = (self._newest_us or 0) + (now_s - self.heard_s) * US_PER_S
            arrival = Arrival(stamp_us, columns, hash((stamp_us, *values)), values)
            starts, joined = self._timeline.place(arrival, expected_us)
            counters.stray_stamps += len(self._timeline.take_strays())
            if starts and self._newest_us is not None:
                counters.clock_steps += 1
                self._start_over(now_s)
                self._newest_us = None
            self._add(joined, now_s)
        return self.pull(now_s)

    def pull(self, now_s: float) -> list[bytes]:
        """The payloads that are due although no reading came. Call it by `next_due_s`."""
        if now_s >= self.next_due_s:
            timeline = self._timeline
            if (timeline.leap or timeline.holds_late_samples) and now_s - self.heard_s > LATE_AFTER_S:
                self._add(timeline.release(), now_s)
            if self._framed:
                self._send_all(now_s)
            else:
                self._cut_silent_channels(now_s)
        if self._selection.kept and not self._framed:
            self._send(now_s)
        payloads, self._payloads = self._payloads, []
        return payloads

    def flush(self) -> list[bytes]:
        """The payloads that cover every reading so far, without waiting."""
        self._add(self._timeline.release(), self.heard_s)
        self._send_all(self.heard_s)
        return self.pull(self.heard_s)

    def _new_selection(self) -> Selection:
        scale = self.budget.scale if self.budget else 1.0
        return Selection(self.channels.schema, self._max_silence_us, rounded=self._framed, scale=scale)

    def _start_over(self, now_s: float) -> None:
        self._send_all(now_s)
        self._selection = self._new_selection()

    def _add(self, arrivals: list[Arrival[list[wire.Value]]], now_s: float) -> None:
        for arrival in arrivals:
            time_us = arrival.time_us
            if self._framed and self._newest_us is not None and self.next_due_s < math.inf:
                self._end_frame_before(time_us, self._newest_us, now_s)
            if self.next_due_s == math.inf:
                # A reading that was held until the next confirmed its stamp has waited already.
                self._start_waiting(time_us, now_s - max(arrivals[-1].time_us - time_us, 0) / US_PER_S)
            if self._newest_us is None or time_us > self._newest_us:
                self._newest_us, self.heard_s = time_us, now_s
            elif self._framed and (lag_us := self._newest_us - time_us) > LAG_ALLOWED_US:
                behind_us = lag_us + (now_s - self.heard_s) * US_PER_S
                self._lag_us = max(self._lag_us, lag_us)
                self.next_due_s = min(self.next_due_s, now_s + self._longest_us(behind_us) / US_PER_S)
            if not self._selection.add(time_us, arrival.channels, arrival.payload):
                self.counters.late += 1

    def _longest_us(self, lag_us: float) -> float:
        """A sensor that lags has waited already, so its frame must be shorter by as much."""
        return max(2 * self._max_silence_us - lag_us + LAG_ALLOWED_US, self._max_silence_us / 2)

    def _end_frame_before(self, time_us: int, newest_us: int, now_s: float) -> None:
        """A frame has two halves. Each ends on the reading that a quiet channel has to keep anyway."""
        if self._lag_us > LAG_ALLOWED_US and time_us - self._frame_start_us > self._longest_us(self._lag_us):
            self._send_all(now_s)
        elif time_us - self._half_start_us > self._max_silence_us:
            if self._halfway or time_us - newest_us > self._max_silence_us:
                self._send_all(now_s)
            else:
                self._halfway, self._half_start_us = True, newest_us
        elif len(self._selection.kept) >= SAMPLES_PER_FRAME:
            self._send_all(now_s)

    def _start_waiting(self, time_us: int, now_s: float) -> None:
        max_silence_s = self._max_silence_us / US_PER_S
        if self.budget:
            self.budget.start(now_s)
        if not self._framed:
            self.next_due_s = now_s + max_silence_s / SILENCE_CHECKS
            return
        follows = self._newest_us is not None and 0 <= time_us - self._newest_us <= self._max_silence_us
        self._halfway, self._half_start_us = False, (self._newest_us or 0) if follows else time_us
        self._frame_start_us, self._lag_us = self._half_start_us, self._lag_us // 2
        passed_s = (time_us - self._half_start_us) / US_PER_S
        self.next_due_s = now_s + 2 * max_silence_s - passed_s + min(passed_s / 2, FRAME_GRACE_S)

    def _cut_silent_channels(self, now_s: float) -> None:
        corridors = self._selection.corridors
        for corridor, seen_us in zip(corridors, self._seen_us, strict=False):
            if corridor.newest_us == seen_us:
                corridor.cut()
        self._seen_us = [corridor.newest_us for corridor in corridors]
        waiting = any(corridor.pending for corridor in corridors)
        self.next_due_s = now_s + self._max_silence_us / US_PER_S / SILENCE_CHECKS if waiting else math.inf

    def _send_all(self, now_s: float) -> None:
        self._selection.cut()
        self.next_due_s = math.inf
        self._send(now_s)

    def _send(self, now_s: float) -> None:
        if not (kept := self._selection.take()):
            return
        payloads = self._frames(kept, now_s) if self._framed else self._messages(kept, now_s)
        self._payloads += payloads
        self.counters.values_out += sum([len(sample.values) for sample in kept])
        self.counters.messages_out += len(payloads)
        sent_bytes = wire_bytes(payloads)
        self.counters.wire_bytes_out += sent_bytes
        if self.budget and self.budget.spend(sent_bytes, now_s):
            self._selection.rescale(self.budget.scale)

    def _frames(self, kept: list[Kept], now_s: float) -> list[bytes]:
        kept.sort(key=attrgetter("time_us"))
        # Neighbours in the config share the starts of their names, and their tolerances.
        index = self._selection.schema.index
        payload = frame.encode(
            self._header(kept[-1].time_us, now_s), sorted(kept, key=lambda each: index[each.bound.names[0]])
        )
        if len(payload) > wire.MAX_PAYLOAD_BYTES and len(kept) > 1:
            return self._frames(kept[: len(kept) // 2], now_s) + self._frames(kept[len(kept) // 2 :], now_s)
        self._sequence += 1
        return [payload]

    def _messages(self, kept: list[Kept], now_s: float) -> list[bytes]:
        payloads = []
        for time_us, group in groupby(sorted(kept, key=attrgetter("time_us")), attrgetter("time_us")):
            samples, fields = list(group), dict[str, wire.Value]({TIME_KEY: time_us / US_PER_S})
            for sample in samples:
                fields.update(zip(sample.bound.names, sample.values, strict=True))
            fields[marks.MARKS_KEY] = marks.spell(self._header(time_us, now_s), samples)
            payloads.append(wire.encode(fields))
            self._sequence += 1
        return payloads

    def _header(self, last_us: int, now_s: float) -> Header:
        # A slow replay must not look like a clock that has run ahead, so local time counts only a little.
        age_us = (self._newest_us or 0) - last_us + min(now_s - self.heard_s, FRAME_GRACE_S) * US_PER_S
        return Header(
            sender=self._sender,
            sequence=sequence_of(self._sequence),
            max_silence_us=self._max_silence_us,
            rate_hz=self._rate_hz or 0.0,
            age_us=int(min(max(age_us, 0), 3 * self._max_silence_us, MAX_WAIT_S * US_PER_S) / 1000) * 1000,
            spacing_us=self._selection.spacing_us,
        )
