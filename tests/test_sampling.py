"""The sampler's promise, through files, JSON and frames, on a clock that the test turns."""

import json
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import NAN, assert_rows_equal, messages, read_csv
from telefill import Channel, Config, Sampler, Stream, Table, TelefillError, fill, thin
from telefill.graph import BAND_STDS
from telefill.sampling import frame, marks
from telefill.table import has_value

QUATERNION = ("qw", "qx", "qy", "qz")
TOLERANCES = {"lat": 0.5, "lon": 0.5, "alt": 0.3, "vx": 0.2, "heading": 2.0} | dict.fromkeys(QUATERNION, 3.0)
CHANNELS = {name: Channel(tolerance=tolerance) for name, tolerance in TOLERANCES.items()}
CONFIG = Config(rate_hz=10, channels=CHANNELS)
ALT = Config(rate_hz=10, channels={"alt": Channel(tolerance=0.5)})
FORMATS = pytest.mark.parametrize("format", ["frame", "json"])
STORED = Path(__file__).parent / "stored"


def wild_flight(seed, rows=150, rate_hz=10):
    """Drifts, steps, spikes, wraps and sign flips, at the antimeridian or near a pole."""
    rng = np.random.default_rng(seed)

    def signal(size):
        drift = (rng.normal(size=rows).cumsum() * rng.choice([0, 0.02, 0.3])).cumsum()
        steps, spikes = (rng.normal(size=rows) * 20 * (rng.random(rows) < 0.03) for _ in range(2))
        return size * (drift + steps.cumsum() + spikes + rng.normal(size=rows) * rng.choice([0, 0.3, 1]))

    quaternions = np.stack([signal(0.02) + start for start in rng.normal(size=4)])
    quaternions *= rng.choice([-1, 1, 1.05], rows) / np.linalg.norm(quaternions, axis=0)
    start = rng.choice([0, -180])
    columns = {
        "lat": rng.choice([0.5, -47, 89.9]) + signal(4e-6),
        "lon": (rng.choice([8, 180]) + signal(4e-6) + 180) % 360 - 180,
        "alt": signal(0.3) + rng.choice([0, 1e6]),
        "vx": signal(0.2),
        "heading": (signal(rng.choice([2, 30])) - start) % 360 + start,
        **dict(zip(QUATERNION, quaternions, strict=True)),
        "vy": np.round(signal(0.2)),
        "mode": np.array(["AUTO", "RTL", "LAND"], object)[(rng.random(rows) < 0.05).cumsum() % 3],
    }
    return Table(rng.choice([0, 1.8e9]) + np.arange(rows) / rate_hz, columns)


def errors_in_tolerances(truth, filled):
    """Measured without the product's own geometry."""
    real = truth.columns
    east = ((filled["lon"] - real["lon"] + 180) % 360 - 180) * np.cos(np.radians(real["lat"]))
    ours, theirs = (np.stack([each[name] for name in QUATERNION]) for each in (filled, real))
    cosine = np.abs((ours * theirs).sum(0)) / np.linalg.norm(ours, axis=0) / np.linalg.norm(theirs, axis=0)
    errors = {
        "lat": np.hypot(filled["lat"] - real["lat"], east) * 111_700,
        "alt": np.abs(filled["alt"] - real["alt"]),
        "vx": np.abs(filled["vx"] - real["vx"]),
        "heading": np.abs((filled["heading"] - real["heading"] + 180) % 360 - 180),
        "qw": np.degrees(2 * np.arccos(cosine.clip(0, 1))),
    }
    return {name: error / TOLERANCES[name] for name, error in errors.items()}


def assert_promise_kept(truth, filled):
    for name, error in errors_in_tolerances(truth, filled).items():
        assert error.max() <= 1, name
    for name in ("vy", "mode"):
        assert filled[name].tolist() == truth.columns[name].tolist(), name


def sample(table, sampler, clock_s=None):
    clock_s = table.time_s - table.time_s[0] if clock_s is None else clock_s
    return feed(sampler, zip(clock_s, messages(table), strict=True))


def feed(sampler, arrivals):
    """Each payload, with the local time at which it left."""
    sent = []
    for now_s, message in arrivals:
        while (due_s := sampler.next_due_s) < now_s:
            sent += [(due_s, payload) for payload in sampler.pull(due_s)]
        sent += [(now_s, payload) for payload in sampler.push(message, now_s)]
    return sent + [(now_s, payload) for payload in sampler.flush()]


def receive(sent, stream):
    """The dense rows, made as they fall due."""
    rows = []
    for now_s, payload in sent:
        rows += stream.pull(now_s)
        stream.push("v", payload, now_s)
    return [row.fields for row in rows + stream.flush() if row.stream == "dense"]


def as_columns(rows):
    return {
        name: np.array([row[name] for row in rows], object if name == "mode" else float) for name in rows[0]
    }


def wave(rows=400):
    time_s = np.arange(rows) / 10
    return Table(time_s, {"alt": 5 * np.sin(time_s) + np.random.default_rng(0).normal(0, 0.1, rows)})


@given(seed=st.integers(0, 10**6), realistic=st.booleans())
def test_a_thinned_table_is_filled_within_tolerance(any_model, seed, realistic):
    truth = wild_flight(seed)
    thinned = thin(truth.time_s, truth.columns, config=CONFIG)
    options = {"model": any_model, "realistic": realistic and bool(any_model)}
    assert_promise_kept(truth, fill(thinned.time_s, thinned.columns, **options).columns)


@FORMATS
@given(seed=st.integers(0, 10**6))
def test_a_sampled_stream_is_filled_within_tolerance(any_model, format, seed):
    truth, stream = wild_flight(seed), Stream(model=any_model)
    config = CONFIG.overridden(max_silence_s=[0.5, 2, 5][seed % 3])
    if any_model:  # it takes only its own channels
        stream = Stream(model=any_model, config={"channels": {"mode": {}}})
    filled = as_columns(receive(sample(truth, Sampler(config, format=format)), stream))
    assert filled["timestamp"] == pytest.approx(truth.time_s, abs=1e-6, rel=0)
    assert_promise_kept(truth, filled)
    assert (stream.counters.lost, stream.counters.late, stream.counters.clock_steps) == (0, 0, 0)


@given(seed=st.integers(0, 10**6))
def test_a_slow_grid_is_within_tolerance_of_fast_readings(seed):
    truth = wild_flight(seed, 300, rate_hz=100)
    thinned = thin(truth.time_s, truth.columns, config=CONFIG)
    filled = fill(thinned.time_s, thinned.columns, rate_hz=5).columns
    assert_promise_kept(
        truth.take(np.arange(0, 300, 20)), {name: cells[:15] for name, cells in filled.items()}
    )


def test_a_smooth_flight_needs_few_values_and_no_channel_is_silent_too_long(flight):
    thinned = thin(flight.time_s, {name: flight.columns[name] for name in CHANNELS}, config=CONFIG)
    kept = [has_value(thinned.columns[name]) for name in CHANNELS]
    assert np.mean(kept) < 0.15
    assert max(np.diff(flight.time_s[rows]).max() for rows in kept) <= 2 + 1e-6


def test_files_and_json_keep_the_same_samples_and_fill_alike(model, flight):
    table = Table(flight.time_s, {name: flight.columns[name] for name in CHANNELS})
    thinned = thin(table.time_s, table.columns, config=CONFIG)
    rows = receive(sample(table, Sampler(CONFIG, format="json")), Stream(model=model, delay_s=12))
    assert_rows_equal(rows, fill(thinned.time_s, thinned.columns, model=model, rate_hz=10, delay_s=12))


@FORMATS
def test_no_reading_waits_longer_than_two_silences(format):
    table, covered_s = wave(), -0.1
    for now_s, payload in sample(table, Sampler(ALT, format=format)):
        newest_s = (
            frame.decode(payload).kept[-1].time_us / 1e6
            if format == "frame"
            else json.loads(payload)["timestamp"]
        )
        assert now_s - (covered_s + 0.1) <= 4 + 1e-6
        covered_s = newest_s
    assert covered_s == table.time_s[-1]


@FORMATS
def test_what_is_held_leaves_when_the_sensor_falls_silent(format):
    sampler = Sampler(ALT, format=format)
    sent = [each for tick in range(5) for each in sampler.push({"timestamp": tick / 10, "alt": 1}, tick / 10)]
    while (due_s := sampler.next_due_s) < math.inf:
        assert due_s <= 4.1
        sent += sampler.pull(due_s)
    assert sampler.flush() == []
    assert len(receive([(0, payload) for payload in sent], Stream())) == 5


@FORMATS
def test_a_loss_is_counted_shows_in_the_uncertainty_and_costs_only_its_gap(format):
    table, stream = wave(), Stream()
    sent = sample(table, Sampler(ALT, format=format))
    whole = as_columns(receive(sent, Stream()))
    lossy = as_columns(receive(sent[:4] + sent[5:], stream))
    assert stream.counters.lost == 1
    assert BAND_STDS * whole["alt_std"].max() < 0.5
    (uncovered,) = (BAND_STDS * lossy["alt_std"] >= 0.5 - 1e-9).nonzero()
    assert 0 < len(uncovered) <= np.ptp(uncovered) + 1 <= 60
    assert np.delete(np.abs(lossy["alt"] - table.columns["alt"]), uncovered).max() <= 0.5


def test_repeated_and_overtaken_messages_are_no_loss():
    table, stream = wave(), Stream()
    sent = sample(table, Sampler(ALT, format="json"))
    sent[5:7] = [sent[6], (sent[6][0], sent[5][1]), sent[6]]
    assert np.abs(as_columns(receive(sent, stream))["alt"] - table.columns["alt"]).max() <= 0.5
    assert (stream.counters.lost, stream.counters.repeated, stream.counters.clock_steps) == (0, 1, 0)


def test_sequence_numbers_wrap():
    sampler, stream = Sampler(ALT, format="json"), Stream()
    sampler._sequence = 2**16 - 5
    sent = sample(wave(), sampler)
    receive(sent[:5] + sent[7:], stream)
    assert stream.counters.lost == 2


def test_a_real_hole_is_not_bounded():
    table = wave(100)
    table.columns["alt"][40:55] = NAN
    thinned = thin(table.time_s, table.columns, config=ALT)
    band = BAND_STDS * fill(thinned.time_s, thinned.columns).columns["alt_std"]
    assert (band >= 0.4999).nonzero()[0].tolist() == list(range(40, 55))


def test_a_frame_shows_its_rounding_and_json_has_none():
    table = wave()
    for format, rounds in (("frame", True), ("json", False)):
        out = as_columns(receive(sample(table, Sampler(ALT, format=format)), Stream()))
        measured = out["alt_filled"] == 0
        error, std = np.abs(out["alt"] - table.columns["alt"])[measured], out["alt_std"][measured]
        assert error.max() <= 0.125 * 0.5 * rounds
        assert std == pytest.approx(0.25 * 0.5 / 12**0.5 * rounds)


@FORMATS
@pytest.mark.parametrize("restart_s", [0.0, 108.5, 5000.0], ids=["reboot", "small step back", "step ahead"])
def test_the_promise_holds_on_both_sides_of_a_clock_step(format, restart_s):
    time_s = np.r_[100 + np.arange(100) / 10, restart_s + np.arange(100) / 10]
    table, stream = Table(time_s, {"alt": np.r_[wave(100).columns["alt"], np.full(100, 50.0)]}), Stream()
    out = as_columns(receive(sample(table, Sampler(ALT, format=format), np.arange(200) / 10), stream))
    expected = {
        (round(t, 1), value > 25): value for t, value in zip(time_s, table.columns["alt"], strict=True)
    }
    got = {(round(t, 1), value > 25): value for t, value in zip(out["timestamp"], out["alt"], strict=True)}
    assert all(abs(got[key] - value) <= 0.5 for key, value in expected.items())
    assert stream.counters.clock_steps == 1

    thinned = thin(time_s, table.columns, config=ALT)
    assert np.abs(fill(time_s, thinned.columns).columns["alt"] - table.columns["alt"]).max() <= 0.5


@given(seed=st.integers(0, 10**6))
def test_a_table_with_holes_repeats_and_disorder_keeps_the_promise(seed):
    rng = np.random.default_rng(seed)
    time_s = np.round(np.arange(120) / 10 + rng.choice([0] * 8 + [-0.1, 0.15, 3], 120), 2)
    alt = np.where(rng.random(120) < 0.2, NAN, wave(120).columns["alt"] + rng.choice([0] * 30 + [1e35], 120))
    thinned = thin(time_s, {"alt": alt}, config=ALT)
    filled = fill(time_s, thinned.columns).columns["alt"]
    assert (np.abs(filled - alt)[~np.isnan(alt)] <= 0.5).all()


def test_a_quaternion_with_no_tolerance_stays_whole():
    yaw = np.repeat([0.0, 0.5, 1.0], 10)
    columns = {"alt": yaw, "qw": np.cos(yaw), "qx": 0 * yaw, "qy": 0 * yaw, "qz": np.sin(yaw)}
    thinned = thin(np.arange(30) / 10, columns, config=ALT)
    assert has_value(thinned.columns["qx"]).sum() == 6
    assert fill(thinned.time_s, thinned.columns).columns["qz"] == pytest.approx(columns["qz"], abs=1e-12)


def test_two_samplers_serve_one_vehicle():
    table, stream = wave(), Stream()
    other = Config(rate_hz=10, max_silence_s=1, channels={"vx": Channel(tolerance=0.2)})
    sent = sample(table, Sampler(ALT)) + sample(
        Table(table.time_s, {"vx": table.columns["alt"]}), Sampler(other)
    )
    out = as_columns(receive(sorted(sent), stream))
    assert np.abs(out["alt"] - table.columns["alt"]).max() <= 0.5
    assert np.abs(out["vx"] - table.columns["alt"]).max() <= 0.2
    assert (stream.counters.lost, stream.counters.clock_steps) == (0, 0)


def test_a_kind_that_disagrees_is_not_called_bounded(caplog):
    as_angle, table = Config(rate_hz=10, channels={"alt": Channel(kind="angle", unit="deg")}), wave()
    out = as_columns(receive(sample(table, Sampler(ALT)), Stream(config=as_angle)))
    assert (BAND_STDS * out["alt_std"][out["alt_filled"] == 1] >= 0.4999).all()
    assert "no tolerance holds" in caplog.text
    thinned = thin(table.time_s, table.columns, config=ALT)
    with pytest.raises(TelefillError, match="alt was thinned as 'linear'"):
        fill(thinned.time_s, thinned.columns, config=as_angle)


@pytest.mark.parametrize(("format", "bytes_per_s"), [("frame", 75), ("json", 400)])
def test_a_budget_is_held_and_the_tolerances_in_force_are_kept(format, bytes_per_s):
    rng, names = np.random.default_rng(0), [f"c{number}" for number in range(6)]
    table = Table(np.arange(3000) / 10, {name: rng.normal(size=3000).cumsum() for name in names})
    config = Config(
        rate_hz=10, channels=dict.fromkeys(names[: 6 if format == "frame" else 2], Channel(tolerance=0.3))
    )
    table = Table(table.time_s, {name: table.columns[name] for name in config.channels})
    sampler = Sampler(config, format=format, bytes_per_s=bytes_per_s)
    sent = sample(table, sampler)
    assert 0.85 * bytes_per_s < sum(len(payload) + 64 for _, payload in sent) / 300 <= 1.02 * bytes_per_s
    assert sampler.tolerances["c0"] > 0.3

    out, stated = as_columns(receive(sent, Stream())), defaultdict(lambda: np.zeros(3000))
    for _, payload in sent:
        fields = {} if format == "frame" else json.loads(payload)
        parcel = (
            marks.parse(fields[marks.MARKS_KEY], round(fields["timestamp"] * 1e6), fields)
            if fields
            else frame.decode(payload)
        )
        for kept in parcel.kept:
            stated[kept.bound.names[0]][
                (kept.time_us - kept.span_us) // 10**5 + bool(kept.span_us) : kept.time_us // 10**5 + 1
            ] = kept.bound.tolerance
    for name in config.channels:
        assert (np.abs(out[name] - table.columns[name]) <= stated[name]).all()


def test_a_budget_that_cannot_be_held_says_so():
    sampler = Sampler(ALT, bytes_per_s=1)
    sample(wave(), sampler)
    assert (sampler.budget.held, sampler.tolerances) == (False, {"alt": 32})


@pytest.mark.parametrize("name", ["Höhe über Grund", "a b:c+d%", "=SUM(A1)"])
@FORMATS
def test_any_name_survives(format, name):
    sampler = Sampler({"rate_hz": 10, "channels": {name: {"tolerance": 0.5}}}, format=format)
    table = Table(wave().time_s, {name: wave().columns["alt"]})
    assert (
        np.abs(as_columns(receive(sample(table, sampler), Stream()))[name] - table.columns[name]).max() <= 0.5
    )


def test_a_fast_wide_sensor_stays_below_the_payload_limit():
    rng, names = np.random.default_rng(0), [f"channel_{number}" for number in range(300)]
    table = Table(np.arange(40) / 100, {name: rng.normal(size=40) * 1e9 for name in names})
    sent = sample(table, Sampler({"rate_hz": 100, "channels": {names[0]: {"tolerance": 1e-6}}}))
    assert as_columns(receive(sent, Stream()))[names[-1]].tolist() == table.columns[names[-1]].tolist()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Sampler(Config()), "needs a config with tolerances"),
        (lambda: Sampler(ALT, format="xml"), "'frame' or 'json'"),
        (
            lambda: Sampler(ALT).push(Sampler(ALT, format="json").push({"timestamp": 0, "alt": 1}, 0)[0], 0),
            "thinned",
        ),
        (lambda: thin([0], thin([0], {"alt": [1]}, config=ALT).columns, config=ALT), "already thinned"),
        (lambda: thin([0], {"height": [1]}, config=ALT), "no column has a tolerance"),
        (lambda: fill([0], {"alt": [1], marks.MARKS_KEY: ["v1:0:0"]}), "row 1: telefill_bounds is damaged"),
        (lambda: fill([0], {"alt": [1], marks.MARKS_KEY: ["v2:0"]}), "newer telefill"),
        (lambda: Stream().push("v", frame.MAGIC + b"\x02", 0), "upgrade"),
    ],
)
def test_a_mistake_is_named(action, message):
    with pytest.raises(TelefillError, match=message):
        action()


@FORMATS
@given(data=st.data())
def test_no_damage_to_a_payload_crashes_the_stream(format, data):
    stream, sent = Stream(), sample(wild_flight(1, 50), Sampler(CONFIG, format=format))
    for number, (now_s, payload) in enumerate(sent[:12]):
        place = data.draw(st.integers(0, 999)) % len(payload)
        patch = data.draw(st.binary(max_size=3) | st.sampled_from([b"9", b"-", b"e99", b":", b" ", b"nan"]))
        try:
            stream.push("v", payload[:place] + patch + payload[place + 1 :], now_s)
        except TelefillError as error:
            assert "\n" not in str(error)
        assert stream.counters.messages == number + 1
    for row in stream.flush()[:2000]:
        assert all(isinstance(value, str) or math.isfinite(value) for value in row.fields.values())


READINGS = st.none() | st.floats() | st.floats(-3, 3) | st.integers() | st.booleans() | st.text(max_size=2)


@FORMATS
@given(
    rows=st.lists(
        st.tuples(
            st.floats(0, 20) | st.floats(-1e10, 1e10),
            st.dictionaries(st.sampled_from([*CHANNELS, "mode", "x"]), READINGS),
        ),
        max_size=30,
    )
)
def test_whatever_a_sampler_is_given_a_stream_can_read_what_it_sends(format, rows):
    sampler, stream, sent = Sampler(CONFIG, format=format), Stream(rate_hz=0.1), []
    for number, (time_s, fields) in enumerate(rows):
        try:
            sent += sampler.push({"timestamp": time_s, **fields}, number)
        except TelefillError:
            assert sampler.counters.bad_payloads
    receive([(0, payload) for payload in sent + sampler.flush()], stream)
    assert (stream.counters.lost, stream.counters.messages) == (0, sampler.counters.messages_out)


def test_a_stored_frame_and_a_stored_thinned_log_still_open():
    truth, thinned = read_csv(STORED / "readings.csv"), read_csv(STORED / "marks1.csv")
    assert_promise_kept(truth, fill(thinned.time_s, thinned.columns).columns)
    assert_promise_kept(truth, as_columns(receive([(0, (STORED / "frame1.bin").read_bytes())], Stream())))


@pytest.mark.parametrize("lag_s", [0.3, 0.8, 2.0])
def test_a_sensor_that_lags_is_within_tolerance_too(lag_s):
    sampler, table = Sampler(CONFIG), wave()
    arrivals = [(each["timestamp"], each | {"alt": 0.0}) for each in messages(table)]
    arrivals += [
        (t + lag_s, {"timestamp": t, "vx": alt})
        for t, alt in zip(table.time_s, table.columns["alt"], strict=True)
    ]
    arrivals.sort(key=lambda each: each[0])
    rows = receive(feed(sampler, arrivals), Stream())[:400]
    assert np.abs(as_columns(rows)["vx"] - table.columns["alt"]).max() <= 0.2


def test_an_old_frame_sent_again_is_no_reboot():
    sent, stream = sample(wave(), Sampler(ALT)), Stream()
    assert len(receive([*sent[:7], (sent[6][0], sent[0][1]), *sent[7:]], stream)) == 400
    assert (stream.counters.repeated, stream.counters.lost, stream.counters.clock_steps) == (1, 0, 0)


def test_the_promise_survives_a_spreadsheets_fifteen_digits():
    alt, time_s = wave().columns["alt"], 1.8e9 + wave().time_s + np.random.default_rng(0).random(400) / 1000
    thinned = thin(time_s, {"alt": alt}, config=ALT)
    out = fill([float(f"{each:.15g}") for each in time_s], thinned.columns).columns
    assert np.abs(out["alt"] - alt).max() <= 0.5
    assert BAND_STDS * out["alt_std"].max() < 0.5
