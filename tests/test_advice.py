"""Rate advice in a closed loop, on a clock that the test turns."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import messages
from telefill import AdvisedRates, Sampler, Stream, TelefillError, wire
from telefill.advising.advice import Advice
from telefill_ground.simulator import CONFIG as SIMULATED

CHANNELS = {
    "alt": {"sensor": "baro", "tolerance": 0.2},
    "vx": {"sensor": "gps", "tolerance": 0.2},
    "battery_remaining": {"sensor": "battery"},
}


def settings(**advice):
    return {"rate_hz": 10, "channels": CHANNELS, "advice": advice}


def fly(stream, signals, seconds, arrival_s=lambda time_s: time_s):
    """`signals` maps a sensor to a function of time that gives its fields. Returns the rates at each tick."""
    advised, rates = AdvisedRates(), []
    for tick in range(round(seconds * 10)):
        time_s = tick / 10
        for sensor, signal in signals.items():
            if advised.is_due(sensor, time_s):
                stream.push("v", {"timestamp": time_s, **signal(time_s)}, arrival_s(time_s))
        list(stream.pull(arrival_s(time_s) + 0.06))
        for advice in stream.take_advice().values():
            advised.receive(wire.encode(advice), time_s)
        rates.append(advised.in_force(time_s))
    return rates


def noise(size, name="alt"):
    rng = np.random.default_rng(0)
    return lambda _: {name: rng.normal(0, size)}


def test_a_manoeuvre_is_fast_at_its_first_sample_and_steady_flight_slow():
    def climb(time_s):
        return {"alt": 3 * time_s + (5 * np.sin(6 * time_s) if 20 < time_s < 25 else 0)}

    rates = fly(Stream(config=settings()), {"baro": climb, "gps": lambda _: {"vx": 1.0}}, 45)
    baro = np.array([each.get("baro", np.nan) for each in rates])
    assert set(baro[10:200]) == set(baro[400:]) == {0.5}
    (changed,) = (baro[200:] != 0.5).nonzero()
    assert (changed[0] <= 21, baro[200 + changed[0]]) == (True, 10)
    assert max(each["gps"] for each in rates[10:]) <= 2.5
    assert set(rates[-1]) == {"baro", "gps"}


def test_steady_noise_does_not_make_the_advice_oscillate():
    rates = [each["baro"] for each in fly(Stream(config=settings()), {"baro": noise(0.1)}, 120)[50:]]
    assert 0.5 < np.median(rates) < 10
    assert (np.diff(rates) != 0).sum() < 120 / 3


def test_limits_hold_for_all_sensors_and_for_each():
    config = settings(min_rate_hz=2, max_rate_hz=4, sensors={"gps": {"min_rate_hz": 1}})
    assert fly(Stream(config=config), {"baro": noise(9), "gps": noise(0, "vx")}, 10)[-1] == {
        "baro": 4,
        "gps": 2,
    }
    assert fly(Stream(config=config), {"baro": noise(0), "gps": noise(0, "vx")}, 10)[-1] == {
        "baro": 2,
        "gps": 1,
    }


@pytest.mark.parametrize(("percent", "expected_hz"), [(80, 10), (20, 6.32), (5, 4)])
def test_a_low_battery_slows_the_sensors(percent, expected_hz):
    signals = {"baro": noise(9), "battery": lambda _: {"battery_remaining": percent}}
    assert fly(Stream(config=settings()), signals, 5)[-1] == {"baro": expected_hz}


def test_a_backlog_in_either_direction_slows_the_sensors():
    stream = Stream(config=settings())
    stream.backlog_s = 2.0
    assert fly(stream, {"baro": noise(9)}, 5)[-1] == {"baro": 5}
    late = fly(
        Stream(config=settings()), {"baro": noise(9)}, 30, lambda time_s: max(time_s, 1.5 * time_s - 5)
    )
    assert late[90] == {"baro": 10}
    assert late[-1]["baro"] < 4


def test_advice_is_renewed_while_the_edge_lives_and_expires_after():
    stream, advised = Stream(config=settings(valid_s=3)), AdvisedRates()
    assert all(fly(stream, {"baro": noise(0)}, 30)[5:])
    advised.receive(Advice(valid_s=3, rates_hz={"baro": 0.5}), 0)
    due = [tick for tick in range(50) if advised.is_due("baro", tick / 10)]
    assert due == [0, 20, *range(30, 50)]


def test_there_is_no_advice_without_tolerances_or_a_rate_for_a_sampler_or_when_turned_off():
    assert not any(fly(Stream(rate_hz=10), {"baro": noise(1)}, 3))
    assert not any(fly(Stream(config={"channels": CHANNELS}), {"baro": noise(1)}, 3))
    assert not any(fly(Stream(config=settings(enabled=False)), {"baro": noise(1)}, 3))
    stream, sampler = Stream(config=settings()), Sampler(settings(), format="json")
    for tick in range(50):
        stream.push("v", {"timestamp": tick / 10, "vx": 1}, tick / 10)
        for payload in sampler.push({"timestamp": tick / 10, "alt": tick % 2}, tick / 10):
            stream.push("v", payload, tick / 10)
        list(stream.pull(tick / 10 + 0.06))
    assert set(stream.take_advice()["v"].rates_hz) == {"gps"}


def test_with_a_model_a_flight_is_read_faster_where_it_is_livelier(model, flight):
    rows = list(messages(flight))
    attitude = {name for name, channel in model.manifest.channels.items() if channel.sensor == "attitude"}
    signals = {
        "attitude": lambda time_s: {name: rows[round(time_s * 10)][name] for name in attitude},
        "others": lambda time_s: {
            k: v for k, v in rows[round(time_s * 10)].items() if k not in {"timestamp", *attitude}
        },
    }
    config = {
        "channels": {name: {"tolerance": SIMULATED.channels[name].tolerance} for name in ("roll", "pitch")}
    }
    rates = np.array([each["attitude"] for each in fly(Stream(model=model, config=config), signals, 59)[5:]])
    turning = np.hypot(flight.columns["gyro_x"], flight.columns["gyro_y"])[5:590] > 0.2
    assert rates[turning].mean() > 1.5 * rates[~turning].mean()


@pytest.mark.parametrize("rate_hz", [0.5, 1.3, 4, 9, 10, 50])
def test_an_obeyed_rate_is_met_on_average(rate_hz):
    advised = AdvisedRates()
    advised.receive(Advice(valid_s=1000, rates_hz={"s": rate_hz}), 0)
    times_s = itertools.accumulate(np.random.default_rng(0).uniform(0.09, 0.11, 1000))
    assert sum(advised.is_due("s", time_s) for time_s in times_s) == pytest.approx(
        100 * min(rate_hz, 10), rel=0.03
    )


@given(
    st.binary()
    | st.sampled_from([b'{"valid_s": 1e9, "rates_hz": {}}', b'{"valid_s": 1, "rates_hz": {"s": 0}}'])
)
def test_bad_advice_is_refused_and_changes_nothing(payload):
    advised = AdvisedRates()
    advised.receive(Advice(valid_s=5, rates_hz={"s": 1}), 0)
    with pytest.raises(TelefillError):
        advised.receive(payload, 1)
    assert advised.in_force(2) == {"s": 1}


@pytest.mark.parametrize(
    ("advice", "message"),
    [
        ({"battery": "batery_remaining"}, "did you mean 'battery_remaining'"),
        ({"sensors": {"barro": {}}}, "did you mean 'baro'"),
        ({"sensors": {"baro": {"max_hz": 1}}}, "did you mean 'max_rate_hz'"),
        ({"min_rate_hz": 5, "max_rate_hz": 1}, "min_rate_hz must be between"),
        ({"battery_low": 5}, "battery_empty must be below"),
    ],
)
def test_a_wrong_setting_is_named(advice, message):
    with pytest.raises(TelefillError, match=message):
        Stream(config=settings(**advice))


def test_a_large_fleet_is_forecast_at_each_sample_and_its_advice_is_still_renewed():
    stream, said_s, considered_us = Stream(model=None, config=settings(valid_s=1.5)), [], set()
    for tick in range(120):
        for number in range(40) if tick % 20 == 0 else ():
            stream.push(f"v{number}", {"timestamp": tick / 10, "alt": 5.0}, tick / 10)
        list(stream.pull(tick / 10 + 0.06))
        if advice := stream.take_advice().get("v0"):
            said_s.append(advice.timestamp)
        if said_s:
            considered_us.add(stream.vehicles["v0"].segments[0].course.considered_us)
    assert np.diff([*said_s, 12]).max() < 0.6
    assert len(considered_us) < 25
