"""Recognising the flights that a model has seen, without keeping their data.

A fingerprint is a few hashes, each of the rough shape of 32 successive changes in one channel. No time,
name or level enters a hash, so it survives a new name, format, clock or trim, and tells of no reading.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from telefill.arrays import Bools, Ints
from telefill.bundle import Fingerprint, Use
from telefill.channels import Schema
from telefill.kinds import LARGEST_VALUE
from telefill.samples import Track

Hashes: TypeAlias = NDArray[np.uint64]

CHANGES_IN_A_PART, PARTS = 4, 8
# Sizes count to within 8%, which other digits rarely upset. The edges lie away from round numbers.
SIZE_STEP, SIZE_EDGE = 0.08, 0.371
# A counter, a steady ramp or a flickering last digit looks the same in every flight.
FEWEST_DISTINCT_SIZES = 6
# So does a manoeuvre that an autopilot repeats, so noise that turns this often is preferred.
FEWEST_TURNS = 6
HASH_BYTES = 6
MOST_HASHES, FEWEST_HASHES, HASHES_IN_A_BUNDLE = 128, 16, 6000
# Vehicles may share one sensor, such as a wind mast. Its matches count only if they are this share of
# all that a copy would have.
FEWEST_MATCHES, SHARE_FOR_ONE_SENSOR = 2, 0.25
_MULTIPLIER, _NOTHING = np.uint64(0x9E3779B97F4A7C15), np.iinfo(np.uint64).max


class _Runs(NamedTuple):
    """Every run of successive changes in one channel."""

    sensor: str | None
    first_rows: Ints
    hashes: Hashes
    sizes: list[Ints]  # of each part
    rising: Bools  # of each change


def fingerprint(schema: Schema, tracks: Sequence[Track], use: Use, flights: int) -> Fingerprint:
    """Of one of so many `flights`. Its hashes are spread along it, so that any part has some."""
    count = int(np.clip(HASHES_IN_A_BUNDLE // flights, FEWEST_HASHES, MOST_HASHES))
    rows = _rows(tracks)
    varied, noisy = np.full((2, count), _NOTHING, np.uint64)
    for runs in _runs(schema, tracks):
        distinct = 1 + (np.diff(np.sort(runs.sizes, axis=0), axis=0) > 0).sum(0)
        turns = np.convolve(np.diff(runs.rising), np.ones(CHANGES_IN_A_PART * PARTS - 1), "valid")
        telling = distinct >= FEWEST_DISTINCT_SIZES
        for lowest, fit in ((varied, telling), (noisy, telling & (turns >= FEWEST_TURNS))):
            np.minimum.at(lowest, runs.first_rows[fit] * count // rows, runs.hashes[fit])
    lowest = noisy if (noisy != _NOTHING).sum() >= (varied != _NOTHING).sum() / 2 else varied
    # The lowest hashes share their high bytes, so the low ones are kept. Sorting hides their order.
    kept = np.unique(_shortened(lowest[lowest != _NOTHING]))
    packed = b"".join(each.to_bytes(HASH_BYTES, "big") for each in kept.tolist())
    return Fingerprint(use=use, rows=rows, hashes=packed)


def is_recognisable(flight: Fingerprint) -> bool:
    return len(flight.hashes) >= FEWEST_MATCHES * HASH_BYTES


class Memory:
    """The flights of one bundle."""

    def __init__(self, flights: Sequence[Fingerprint]) -> None:
        self._flights = flights
        self._owners: dict[int, list[int]] = defaultdict(list)
        for number, flight in enumerate(flights):
            for start in range(0, len(flight.hashes), HASH_BYTES):
                self._owners[int.from_bytes(flight.hashes[start : start + HASH_BYTES], "big")].append(number)
        self._sorted = np.array(sorted(self._owners), np.uint64)

    def use_of(self, schema: Schema, tracks: Sequence[Track]) -> Use | None:
        """What the model used any part of this flight for."""
        if not self._owners:
            return None
        matches: dict[int, dict[int, str | None]] = defaultdict(dict)  # each hash's sensor, by flight
        for runs in _runs(schema, tracks):
            short = _shortened(runs.hashes)
            for each in short[
                self._sorted.take(self._sorted.searchsorted(short), mode="clip") == short
            ].tolist():
                for owner in self._owners[each]:
                    matches[owner][each] = runs.sensor
        uses = set()
        for owner, sensors in matches.items():
            flight = self._flights[owner]
            in_a_copy = len(flight.hashes) / HASH_BYTES * min(_rows(tracks) / flight.rows, 1)
            many = len(sensors) >= max(SHARE_FOR_ONE_SENSOR * in_a_copy, FEWEST_MATCHES)
            if many or len(set(sensors.values())) > 1:
                uses.add(flight.use)
        return "training" if "training" in uses else "validation" if uses else None


def _runs(schema: Schema, tracks: Sequence[Track]) -> Iterator[_Runs]:
    for column in np.flatnonzero(~schema.discrete).tolist():
        values = np.concatenate([track.values[:, column] for track in tracks])
        rows = np.flatnonzero(np.abs(values) < LARGEST_VALUE)
        changes = np.diff(values[rows])
        # Repeats are dropped, as one format holds a slow sensor's value where another leaves a blank.
        rows, changes = rows[:-1][changes != 0], changes[changes != 0]
        count = len(changes) - CHANGES_IN_A_PART * PARTS + 1
        if count <= 0:
            continue
        moved = np.convolve(np.abs(changes), np.ones(CHANGES_IN_A_PART), "valid")
        sizes = np.floor(np.log(moved) / SIZE_STEP + SIZE_EDGE).astype(np.int64)
        directions = np.convolve(changes > 0, 2 ** np.arange(CHANGES_IN_A_PART), "valid")
        symbols = (sizes * 2**CHANGES_IN_A_PART + directions).astype(np.uint64)
        parts = [slice(part * CHANGES_IN_A_PART, part * CHANGES_IN_A_PART + count) for part in range(PARTS)]
        hashes = np.zeros(count, np.uint64)
        for part in parts:
            hashes = (hashes + symbols[part]) * _MULTIPLIER
            hashes ^= hashes >> np.uint64(29)
        sensor = schema.channels[schema.names[column]].sensor
        yield _Runs(sensor, rows[:count], hashes, [sizes[part] for part in parts], changes > 0)


def _rows(tracks: Sequence[Track]) -> int:
    return sum(len(track.time_us) for track in tracks)


def _shortened(hashes: Hashes) -> Hashes:
    return hashes & np.uint64(256**HASH_BYTES - 1)
