"""The sampler's compact frame, which needs no other frame or setting to be read. See docs/frame.md."""

import math
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from telefill import wire
from telefill.arrays import LARGEST_TIME_S, US_PER_S
from telefill.channels import MAX_CHANNELS
from telefill.errors import TelefillError
from telefill.sampling import bits
from telefill.sampling.corridor import unit
from telefill.sampling.parcel import GEOMETRIES, PARTS, Bound, Header, Kept, Parcel, decimal

# No JSON or other UTF-8 text starts with this byte.
MAGIC = b"\xf7"
FRAME_VERSION = 1
MAX_FRAME_SAMPLES = 20_000
_FIRST_VALUE_ORDER = 6


def encode(header: Header, kept: list[Kept]) -> bytes:
    """Within one bound, `kept` must be in order of time, and each span must reach the sample before."""
    runs: dict[Bound, list[Kept]] = {}
    for sample in kept:
        runs.setdefault(sample.bound, []).append(sample)
    starts_us = {run[0].time_us - run[0].span_us for run in runs.values()}
    instants = sorted(starts_us.union([sample.time_us for sample in kept]))
    places = {time_us: place for place, time_us in enumerate(instants)}

    parts = [
        bits.fixed(header.sender, 16) + bits.fixed(header.sequence, 16),
        _decimal(header.max_silence_us) + _decimal(header.rate_hz) + bits.unsigned(header.age_us // 1000),
        _decimal(header.spacing_us),
        _instants(instants),
        bits.unsigned(len(runs), 4),
    ]
    previous = Bound(("",), "exact", 0.0)
    for bound, run in runs.items():
        parts += [_bound(bound, previous), _times(run, places), _values(bound, run)]
        previous = bound
    return MAGIC + bytes([FRAME_VERSION]) + bits.as_bytes("".join(parts))


def decode(payload: bytes) -> Parcel:
    wire.check_size(payload)
    if payload[1:2] != bytes([FRAME_VERSION]):
        raise TelefillError(f"this telefill reads frames of version {FRAME_VERSION}; upgrade it")
    try:
        return _read(bits.Reader(payload[2:]))
    except (TelefillError, ValueError, ArithmeticError, IndexError, RecursionError) as error:
        raise TelefillError(f"a damaged frame: {error}") from error


def _decimal(number: float) -> str:
    mantissa, exponent = decimal(number)
    return bits.unsigned(mantissa, 2) + bits.signed(exponent, 1)


def _instants(instants: list[int]) -> str:
    intervals = [later - earlier for earlier, later in pairwise(instants)]
    tick_us, shortest_us = math.gcd(*intervals) or 1, min(intervals, default=0)
    return (
        bits.signed(instants[0], 32)
        + bits.unsigned(len(intervals), 4)
        + bits.unsigned(tick_us, 10)
        + bits.unsigned(shortest_us // tick_us)
        + bits.series([(interval - shortest_us) // tick_us for interval in intervals])
    )


def _bound(bound: Bound, previous: Bound) -> str:
    alike = (bound.geometry, bound.tolerance) == (previous.geometry, previous.tolerance)
    description = (
        "1" if alike else "0" + bits.fixed(GEOMETRIES.index(bound.geometry), 3) + _decimal(bound.tolerance)
    )
    return description + "".join(map(bits.name, bound.names, previous.names[-1:] + bound.names))


def _times(run: list[Kept], places: dict[int, int]) -> str:
    start = places[run[0].time_us - run[0].span_us]
    strides = [
        later - earlier for earlier, later in pairwise([start] + [places[each.time_us] for each in run])
    ]
    bounded = "".join(["1" if sample.span_us else "0" for sample in run])
    return (
        bits.unsigned(len(run) - 1, 2)
        + bits.unsigned(start)
        + bits.series(strides)
        + ("0" + bounded if "0" in bounded else "1")
    )


def _values(bound: Bound, run: list[Kept]) -> str:
    if bound.geometry == "exact":
        return bits.blob(msgspec.msgpack.encode([sample.values[0] for sample in run]))
    readings: list[Any] = [sample.values for sample in run]
    step = bound.step
    columns = [
        [round(value / step) for value in column]
        for column in zip(*(map(unit, readings) if bound.geometry == "quaternion" else readings), strict=True)
    ]
    changes = [bits.zigzag(later - earlier) for column in columns for earlier, later in pairwise(column)]
    return "".join([bits.signed(column[0], _FIRST_VALUE_ORDER) for column in columns]) + bits.series(changes)


def _read(reader: bits.Reader) -> Parcel:
    header = Header(
        sender=reader.fixed(16),
        sequence=reader.fixed(16),
        max_silence_us=round(_read_decimal(reader)),
        rate_hz=_read_decimal(reader),
        age_us=reader.unsigned() * 1000,
        spacing_us=round(_read_decimal(reader)),
    )
    first_us, count, tick_us, shortest = (
        reader.signed(32),
        reader.unsigned(4),
        reader.unsigned(10),
        reader.unsigned(),
    )
    instants = list(
        accumulate([(shortest + extra) * tick_us for extra in reader.series(count)], initial=first_us)
    )
    if max(-first_us, instants[-1]) > LARGEST_TIME_S * US_PER_S:
        raise TelefillError("a time is out of range")

    kept: list[Kept] = []
    bound, runs = Bound(("",), "exact", 0.0), reader.unsigned(4)
    if not 0 < runs <= 4 * MAX_CHANNELS:
        raise TelefillError(f"it has {runs} quantities")
    for _ in range(runs):
        bound, count = _read_bound(reader, bound), reader.unsigned(2) + 1
        if len(kept) + count > MAX_FRAME_SAMPLES:
            raise TelefillError(f"over the limit of {MAX_FRAME_SAMPLES} samples")
        start = reader.unsigned()
        times_us = [instants[place] for place in accumulate(reader.series(count), initial=start)]
        bounded = [1] * count if reader.fixed(1) else [reader.fixed(1) for _ in range(count)]
        samples = zip(pairwise(times_us), _read_values(reader, bound, count), bounded, strict=True)
        kept += [Kept(bound, end, values, (end - start) * flag) for (start, end), values, flag in samples]
    if reader.left >= 8:
        raise TelefillError("it goes on after its end")
    return Parcel(header, kept, rounded=True)


def _read_decimal(reader: bits.Reader) -> float:
    return float(f"{reader.unsigned(2)}e{reader.signed(1)}")


def _read_bound(reader: bits.Reader, previous: Bound) -> Bound:
    geometry, tolerance = previous.geometry, previous.tolerance
    if not reader.fixed(1):
        geometry, tolerance = GEOMETRIES[reader.fixed(3)], _read_decimal(reader)
    names = [previous.names[-1]]
    for _ in range(PARTS[geometry]):
        names.append(reader.name(names[-1]))
    return Bound(tuple(names[1:]), geometry, tolerance)


def _read_values(reader: bits.Reader, bound: Bound, count: int) -> list[Any]:
    if bound.geometry == "exact":
        return [(value,) for value in msgspec.msgpack.decode(reader.blob(), type=list[wire.Value])]
    firsts = [reader.signed(_FIRST_VALUE_ORDER) for _ in bound.names]
    changes, step = [bits.unzigzag(change) for change in reader.series(len(firsts) * (count - 1))], bound.step
    columns = [
        [multiple * step for multiple in accumulate(changes[start : start + count - 1], initial=first)]
        for start, first in zip(range(0, len(changes) + len(firsts), count - 1 or 1), firsts, strict=False)
    ]
    readings = list(zip(*columns, strict=True))
    return list(map(unit, readings)) if bound.geometry == "quaternion" else readings
