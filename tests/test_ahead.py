"""Rows that are made before they are due, or copied whole, are those that the filler would give."""

import math

import numpy as np
import pytest

from helpers import assert_rows_equal, messages
from telefill import Stream, Table, fill, making
from telefill import stream as stream_module

RATE_HZ = 10


def flown(stream, sent, *, prepare):
    """Each row, and when it came. `sent` are messages by their tick."""
    rows, prepared = [], 0
    for step in range(4 * (max(sent) + 3)):
        now_s = step / 4 / RATE_HZ
        for message in sent.get(step / 4, ()):
            stream.push("v", message, now_s)
        rows += [(now_s, row.stream, row.fields) for row in stream.pull(now_s)]
        while prepare and stream.prepare(math.inf):
            prepared += 1
    return rows + [(math.inf, row.stream, row.fields) for row in stream.flush()], prepared


@pytest.mark.parametrize("stride", [2, 5])
@pytest.mark.parametrize("delay_s", [0, 0.25, 1])
def test_preparing_changes_no_row_even_when_a_sample_comes_unexpectedly(model, flight, stride, delay_s):
    rng, every = np.random.default_rng(stride), list(messages(flight))
    ticks = [*range(0, 20 * stride, stride), *rng.integers(20 * stride, 32 * stride, 8).tolist()]
    sent = {}
    for tick in sorted(set(ticks)):
        fields = {name: value for name, value in every[tick].items() if tick < 2 or rng.random() < 0.97}
        sent[tick] = [fields | {"timestamp": tick / RATE_HZ}]
    (plain, _), (ahead, prepared) = (
        flown(Stream(model=model, rate_hz=RATE_HZ, delay_s=delay_s), sent, prepare=each)
        for each in (False, True)
    )
    assert prepared
    assert [row[:2] for row in ahead] == [row[:2] for row in plain]
    for (*_, ours), (*_, theirs) in zip(ahead, plain, strict=True):
        assert ours.pop("mode", None) == theirs.pop("mode", None)
        assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-4)


def steady(stream, names=("v",), until=100):
    for tick in range(0, until + 1, 5):
        for name in names:
            stream.push(name, {"timestamp": tick / RATE_HZ, "x": math.sin(tick / 9)}, tick / RATE_HZ)
        list(stream.pull(tick / RATE_HZ + 0.01))


def test_a_prepared_row_needs_no_filling_when_it_is_due(monkeypatch):
    stream = Stream(model=None, rate_hz=RATE_HZ)
    steady(stream)
    assert stream.prepare(math.inf)
    monkeypatch.setattr(making.Maker, "_fill", None)
    live = [row.fields["timestamp"] for row in stream.pull(10.46) if row.stream == "live"]
    assert live == [10.1, 10.2, 10.3, 10.4]


def test_another_model_makes_the_prepared_rows_again():
    rows = []
    for prepare in (False, True):
        stream = Stream(rate_hz=RATE_HZ)
        steady(stream)
        assert not prepare or stream.prepare(math.inf)
        stream.use(None)
        rows.append([row.fields for row in stream.pull(10.46)])
    assert rows[0] == rows[1] != []


def test_a_fleet_prepares_no_more_than_its_share(monkeypatch):
    monkeypatch.setattr(stream_module, "MAX_CELLS_AHEAD", 20)
    stream = Stream(model=None, rate_hz=RATE_HZ)
    steady(stream, "abcde")
    while stream.prepare(math.inf):
        pass
    segments = [vehicle.segments[0] for vehicle in stream.vehicles.values()]
    assert sum(len(each.live.made) + len(each.dense.made) for each in segments) == 20


def test_a_whole_row_with_no_fix_is_not_passed_on():
    columns = {"lat": [47.4, 0.0, 47.5], "lon": [8.5, 0.0, 8.6]}
    stream = Stream(model=None, rate_hz=1)
    for time_s, (lat, lon) in enumerate(zip(*columns.values(), strict=True)):
        stream.push("v", {"timestamp": time_s, "lat": lat, "lon": lon}, time_s)
    dense = [row.fields for row in stream.flush() if row.stream == "dense"]
    assert dense[1]["lat_filled"] == 1
    assert_rows_equal(dense, fill([0, 1, 2], columns, model=None, rate_hz=1))


def test_a_fleets_rows_equal_a_files_although_some_are_made_ahead(model, flight):
    stream, rows, ahead = Stream(model=model, rate_hz=RATE_HZ, delay_s=0.25), [], 0
    sparse = {name: column[:120].copy() for name, column in flight.columns.items() if name != "mode"}
    for place, column in enumerate(sparse.values()):
        column[np.arange(120) % 6 != 3 * (place >= len(sparse) - 2)] = np.nan
    table = Table(np.arange(120) / RATE_HZ, sparse)
    for message in messages(table):
        rows += stream.pull(message["timestamp"] - 0.01)
        for name in "ab":
            stream.push(name, message, message["timestamp"])
        rows += stream.pull(message["timestamp"] + 0.06)
        ahead += len(stream.vehicles["b"].segments[0].live.made)
    dense = [row.fields for row in rows + stream.flush() if (row.vehicle, row.stream) == ("b", "dense")]
    assert ahead
    assert_rows_equal(dense, fill(table.time_s, sparse, model=model, rate_hz=RATE_HZ, delay_s=0.25))
