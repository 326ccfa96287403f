"""The stream's watch on its own error, swapping its model, and whose turn it is."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from field import CHANNELS, MODEL, graph_times, readings, variant
from helpers import assert_rows_equal, every, messages
from telefill import Model, Sampler, Stream, fill
from telefill_edge import backlog


def fly(stream, values_at, ticks, vehicles=("v",)):
    rows = []
    for tick in ticks:
        for vehicle in vehicles:
            stream.push(vehicle, {"timestamp": tick / 10, **values_at(vehicle, tick / 10)}, tick / 10)
        if tick % 10 == 0:
            rows += stream.pull(tick / 10)
    return rows


def smooth(_vehicle, time_s):
    return readings(time_s)


def jumpy(vehicle, time_s):
    """A wild vertical speed, which the model takes for news of the height."""
    return readings(time_s) | {
        "alt": 30.0,
        "vz": float(np.random.default_rng(round(10 * time_s)).normal(0, 20)),
    }


def filled(rows, name, stream, vehicle="v"):
    return [row.fields[name] for row in rows if row[:2] == (vehicle, stream) and row.fields[name + "_filled"]]


def test_a_good_model_stays_and_the_figures_are_those_of_its_predictions(model, flight):
    stream, sparse = Stream(model=model), every(flight, 2)
    for message in messages(sparse):
        stream.push("v", message, message["timestamp"])
        list(stream.pull(message["timestamp"]))
    report = stream.watch.report()
    assert {each["model_in_use"] for streams in report.values() for each in streams.values()} == {1}
    held = np.abs(np.diff(flight.columns["alt"][::2])).mean()
    assert report["alt"]["live"]["plain_error"] == pytest.approx(held, rel=0.3)
    assert 0 < report["alt"]["live"]["model_error"] < held / 2


def test_a_wrong_model_gives_way_to_the_plain_method(tmp_path):
    variant(tmp_path / "wrong.tfm", "wrong", graph_times(-3.0))
    stream = Stream(model=tmp_path / "wrong.tfm")
    early, late = fly(stream, smooth, range(0, 400, 2)), fly(stream, smooth, range(400, 600, 2))
    plain = fly(Stream(model=None, rate_hz=10), smooth, range(0, 600, 2))
    for name in CHANNELS:
        assert filled(early, name, "live")[20:40] != pytest.approx(
            filled(plain, name, "live")[20:40], abs=1e-3
        )
        assert filled(late, name, "live")[-50:] == filled(plain, name, "live")[-50:]
        assert filled(late, name, "dense")[-50:] == pytest.approx(
            filled(plain, name, "dense")[-50:], abs=0.01
        )
    drift = stream.watch.report()["alt"]["live"]
    assert (drift["model_in_use"], drift["model_error"] > 1.5 * drift["plain_error"]) == (0, True)


def test_only_the_vehicle_and_channel_that_drift_are_benched_and_they_come_back():
    stream, both = Stream(model=MODEL), ("v", "w")
    rows = fly(
        stream, lambda name, time_s: (jumpy if name == "v" else smooth)(name, time_s), range(0, 900, 2), both
    )
    assert set(filled(rows, "alt", "live")[-20:]) == {30.0}
    assert stream.watch.report()["alt"]["live"]["model_in_use"] == 0.5
    assert stream.watch.report()["heading"]["live"]["model_in_use"] == 1
    fly(
        stream,
        lambda _, time_s: readings(5 * time_s) | {"vz": 5 * readings(5 * time_s)["vz"]},
        range(900, 3000, 2),
        both,
    )
    assert stream.watch.report()["alt"]["live"]["model_in_use"] == 1


def test_a_wild_sample_does_not_shield_a_wrong_model(tmp_path):
    variant(tmp_path / "wrong.tfm", "wrong", graph_times(-3.0))
    stream = Stream(model=tmp_path / "wrong.tfm")
    fly(stream, lambda _, time_s: readings(time_s) | ({"alt": 1e9} if time_s == 3 else {}), range(0, 1200, 2))
    assert stream.watch.report()["alt"]["live"]["model_in_use"] == 0


def test_names_heard_once_take_no_storage_from_a_fast_vehicle():
    stream, fields = Stream(rate_hz=5), dict.fromkeys("abcdefghijklmnopqrst", 0.5)
    for number in range(999):
        stream.push(str(number), {"timestamp": 0, **fields}, 0)
    for number in range(2000):
        stream.push("v", {"timestamp": number / 500, **fields}, 0)
    assert stream.counters.over_limit == 0


@pytest.mark.parametrize("format", ["frame", "json"])
@pytest.mark.parametrize("twice", [False, True])
def test_a_samplers_very_late_messages_are_no_clock_step(format, twice):
    sampler = Sampler({"channels": {name: {"tolerance": 0.05} for name in CHANNELS}}, format=format)
    sent = [
        (t, each) for t in np.arange(0, 70, 0.2) for each in sampler.push({"timestamp": t, **readings(t)}, t)
    ]
    arrivals = [(t + 20 * (30 < t < 35), each) for t, each in sent] + [(t, each) for t, each in sent if twice]
    stream = Stream(rate_hz=5)
    for now_s, payload in sorted(arrivals, key=lambda each: each[0]):
        stream.push("v", payload, now_s)
    assert stream.counters.clock_steps == 0
    assert stream.counters.late + stream.counters.repeated > 0


def test_after_a_swap_the_rows_are_those_of_the_new_model(model, flight):
    sparse = every(flight.take(np.arange(201)), 2)
    stream, rows = Stream(rate_hz=10, delay_s=1), []
    for number, message in enumerate(messages(sparse)):
        if number == 3:
            stream.use(model)
        stream.push("v", dict(reversed(message.items())), message["timestamp"])
        rows += [row.fields for row in stream.pull(message["timestamp"]) if row.stream == "dense"]
    rows += [row.fields for row in stream.flush() if row.stream == "dense"]
    assert_rows_equal(rows, fill(sparse.time_s, sparse.columns, model=model, rate_hz=10, delay_s=1))


def test_a_backlog_of_rows_does_not_come_before_a_steady_vehicles():
    stream = Stream(model=Model(MODEL))
    fly(stream, smooth, range(0, 11, 2), ("noisy", "v"))
    for second in range(2, 2000):
        stream.push("noisy", {"timestamp": second, "alt": 1.0}, 1.1)
    for number in range(500):
        stream.push(f"new{number}", {"timestamp": 0, "alt": 1.0}, 1.1)
    list(stream.pull(1.15, briefly=True))
    stream.push("v", {"timestamp": 1.2, **readings(1.2)}, 1.2)
    rows = list(stream.pull(1.2, briefly=True))
    assert (rows[0].vehicle, len(rows) < 200) == ("v", True)


@given(
    st.lists(
        st.tuples(st.sampled_from("aaabc") | st.text("xyz", min_size=3), st.integers(0, 9000), st.booleans())
    )
)
def test_the_backlog_keeps_each_senders_order_and_accounts_for_every_message(monkeypatch, events):
    monkeypatch.setattr(backlog, "MAX_WAITING_BYTES", 30_000)
    waiting, taken = backlog.Backlog(10), []
    for number, (name, size, take) in enumerate(events):
        waiting.put(name, f"{name}/{number}", bytes(size))
        taken += [waiting.take()] if take and waiting else []
    left = list(iter(lambda: waiting.take() if waiting else None, None))
    assert sum(len(payload) for _, payload, _ in left) <= 40_000
    assert len(taken + left) + waiting.shed == len(events)
    for name, _, _ in events:
        numbers = [int(topic.split("/")[1]) for topic, _, _ in taken + left if topic.startswith(name + "/")]
        assert numbers == sorted(numbers)


@pytest.mark.parametrize("flooder", [lambda _: "noisy", str], ids=["one sender", "new names"])
def test_a_flood_neither_delays_nor_sheds_a_regulars_message(flooder):
    waiting = backlog.Backlog(10)
    for _ in range(2):
        waiting.put("v", "v", b"")
        waiting.take()
    for number in range(60_000):
        waiting.put(flooder(number), "flood", bytes(100))
        if number == 30_000:
            waiting.put("v", "v", b"")
    assert waiting.shed
    assert "v" in [waiting.take()[0] for _ in range(2)]
