"""The model that ships in the package, and the guard that stands in for its validation."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import test_filler as contract
from field import MODEL, readings
from helpers import NAN, assert_rows_equal, every, read_csv, telefill_command, write_csv
from telefill import Model, Stream, Table, TelefillError, default, fill, thin
from telefill.model import Prediction

TIME_S = np.arange(601) / 10
WAVE = np.sin(TIME_S) + 0.3 * np.sin(2.3 * TIME_S)


def sparse(values, stride=3):
    return np.where(np.arange(len(values)) % stride == 0, values, NAN)


def error(values, **options):
    return np.abs(fill(TIME_S, {"x": sparse(values)}, **options).columns["x"] - values).mean()


def spoilt(change):
    """The default model, with each estimate changed."""
    model = Model("default")
    run = model.run
    model.run = lambda inputs: Prediction(change((own := run(inputs)).estimate), *own[1:])
    return model


def test_the_shipped_file_is_small_and_credits_its_data():
    manifest = Model("default").manifest
    assert default.PATH.stat().st_size < 500_000
    assert "doi:10.1184/R1/12683453" in manifest.training["credit"]
    assert {"seed", "steps"} <= manifest.training.keys()


@settings(max_examples=settings().max_examples // 4 + 1)
@given(seed=contract.SEEDS, delay_s=contract.DELAYS, rate_hz=st.sampled_from([3, 10]))
def test_it_keeps_the_fillers_promises(model, flight, seed, delay_s, rate_hz):
    contract.test_measurements_are_kept_and_fills_are_marked.hypothesis.inner_test(
        "default", flight, seed, delay_s
    )
    contract.test_nothing_past_the_delay_is_read.hypothesis.inner_test(
        "default", model, flight, seed, delay_s
    )
    contract.test_a_stream_equals_a_file.hypothesis.inner_test(
        "default", model, flight, seed, delay_s, rate_hz
    )


def test_it_bears_silence_and_absurd_values(flight):
    contract.test_a_channel_is_left_out_beyond_the_gap_limit("default", flight)
    for name, absurd in (("vx", 1e300), ("vx", 65000), ("heading", 3e9), ("qw", -1e25), ("lon", 3e9)):
        contract.test_an_absurd_value_stays_in_its_own_channel("default", flight, name, absurd)


@pytest.mark.parametrize("delay_s", [None, 0])
def test_it_beats_interpolation_on_a_flight_and_knows_its_error(flight, delay_s):
    fifth = every(flight, 5)
    ours, plain = (
        fill(fifth.time_s, fifth.columns, delay_s=delay_s, **options).columns
        for options in ({}, {"model": None})
    )
    names, hidden = ("alt", "vx", "vy", "vz", "roll", "pitch", "accel_x", "voltage"), ours["vx_filled"] == 1
    errors, plain_errors = (
        np.array([np.abs(table[name] - flight.columns[name])[hidden] for name in names])
        for table in (ours, plain)
    )
    assert np.log(errors.mean(1) / plain_errors.mean(1)).mean() < np.log(0.97)
    assert 0.85 < np.mean(errors <= 1.645 * np.array([ours[name + "_std"][hidden] for name in names])) < 0.99
    assert ours["mode"].tolist() == plain["mode"].tolist()


@pytest.mark.parametrize("delay_s", [None, 0])
@pytest.mark.parametrize(
    ("unit", "zero", "pace"), [(1e-25, 0, 1), (1e25, 0, 1), (1.8, 32, 1), (1, 0, 0.01), (1, 0, 600)]
)
def test_units_and_rate_change_nothing(unit, zero, pace, delay_s):
    wave = sparse(WAVE) - 50  # far from any limit, in each of these units
    usual = fill(TIME_S, {"x": wave}, delay_s=delay_s).columns
    other = fill(TIME_S * pace, {"x": wave * unit + zero}, delay_s=delay_s).columns
    np.testing.assert_allclose((other["x"] - zero) / unit, usual["x"], atol=1e-4)
    np.testing.assert_allclose(other["x_std"][10:] / unit, usual["x_std"][10:], rtol=1e-2, atol=1e-5)


def test_what_is_flat_straight_or_at_rest_stays_so():
    ramp, clipped = 3 * TIME_S, WAVE.clip(0, None)
    out = fill(TIME_S, {"flat": sparse(0 * ramp + 7), "ramp": sparse(ramp), "stick": sparse(clipped)}).columns
    assert set(out["flat"]) == {7}
    np.testing.assert_allclose(out["ramp"], ramp, atol=1e-9)
    resting = np.convolve(clipped, np.ones(13), "same") == 0
    assert set(out["stick"][resting]) == {0}


@pytest.mark.parametrize("values", [np.sin(TIME_S / 5), np.square(TIME_S - 30), WAVE])
def test_a_very_smooth_signal_is_filled_better_than_by_pchip(values):
    assert error(values) < 0.7 * error(values, model=None)


def test_a_long_outage_of_a_fast_sensor_does_not_run_away():
    time_s = np.arange(6000) / 1000
    values = np.sin(40 * time_s)
    for start_s in (0.5, 0.52, 0.54, 0.56):
        cut = np.where((time_s < start_s) | (time_s > 5.9), values, NAN)
        for delay_s in (0, None):
            assert np.abs(fill(time_s, {"x": cut}, delay_s=delay_s).columns["x"]).max() < 3


def test_it_fills_a_channel_that_turns_up_later():
    stream, rows = Stream(rate_hz=10), []
    for time_s, value in zip(TIME_S[::3], WAVE[::3], strict=True):
        stream.push("v", {"timestamp": time_s, "early": 1.0} | ({"x": value} if time_s > 9 else {}), time_s)
        rows += [row.fields for row in stream.pull(time_s) if row.stream == "live" and time_s > 20]
    ours = np.mean([abs(row["x"] - WAVE[round(10 * row["timestamp"])]) for row in rows])
    assert ours < error(WAVE, model=None, delay_s=0) / 2


def test_it_fills_what_a_trained_model_lacks_and_leaves_the_rest_alone():
    known = {name: sparse(np.array([readings(each)[name] for each in TIME_S])) for name in readings(0)}
    alone, both = (fill(TIME_S, each, model=MODEL).columns for each in (known, known | {"x": sparse(WAVE)}))
    np.testing.assert_allclose(both["alt"], alone["alt"], atol=1e-5)
    np.testing.assert_allclose(both["x"], fill(TIME_S, {"x": sparse(WAVE)}).columns["x"], atol=1e-5)
    assert np.abs(both["x"] - WAVE).mean() < error(WAVE, model=None)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("wild", [False, True])
def test_where_it_loses_a_stream_and_a_file_bench_it_alike_and_soon(unit, wild):
    wrong, values = spoilt(lambda estimate: -estimate), sparse(WAVE) * unit
    values[9] *= 1e9 if wild else 1
    table, options = Table(TIME_S, {"x": values}), {"rate_hz": 10, "delay_s": 1.0}
    rows = contract.streamed(table, model=wrong, **options)
    for stream, delay_s in (("dense", 1.0), ("live", 0)):
        ours, plain = (
            fill(TIME_S, table.columns, model=each, rate_hz=10, delay_s=delay_s) for each in (wrong, None)
        )
        assert (ours.columns["x"] != plain.columns["x"])[40:80].any()
        assert (ours.columns["x"] == plain.columns["x"])[500 if wild else 200 :].all()
        np.testing.assert_allclose([row["x"] for row in rows[stream]], ours.columns["x"], 1e-4, 1e-4 * unit)


def test_where_it_wins_it_stays_and_the_report_has_its_errors():
    stream, rows = Stream(rate_hz=10, delay_s=1.5), []
    for time_s, value in zip(TIME_S[::3], WAVE[::3], strict=True):
        stream.push("v", {"timestamp": time_s, "x": value}, time_s)
        rows += [row.fields for row in stream.pull(time_s) if row.stream == "dense"]
    rows += [row.fields for row in stream.flush() if row.stream == "dense"]
    assert_rows_equal(rows, fill(TIME_S, {"x": sparse(WAVE)}, rate_hz=10, delay_s=1.5))
    live = stream.watch.report()["x"]["live"]
    assert live["plain_error"] == pytest.approx(np.abs(np.diff(WAVE[::3])).mean(), rel=0.1)
    assert (live["model_in_use"], live["model_error"] < live["plain_error"] / 2) == (1, True)


@pytest.mark.parametrize("change", [lambda estimate: estimate * NAN, lambda _: 1 / 0], ids=["NaN", "raises"])
def test_interpolation_carries_on_when_it_fails(change, caplog):
    ours, plain = (fill(TIME_S, {"x": sparse(WAVE)}, model=each).columns for each in (spoilt(change), None))
    np.testing.assert_array_equal(*(table["x"] for table in (ours, plain)))
    np.testing.assert_array_equal(*(table["x_std"] for table in (ours, plain)))
    assert "the model failed on 394 rows" in caplog.text


def test_without_onnxruntime_it_interpolates_and_says_why():
    program = (
        "import sys; sys.modules['onnxruntime'] = None; import telefill\n"
        "given = range(9), {'x': [0, None, 4, None, 1, None, 9, None, 3]}\n"
        "ours, plain = (telefill.fill(*given, **each).columns['x'] for each in ({}, {'model': None}))\n"
        "assert (ours == plain).all(); print(telefill.Stream().health.error)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "pip install 'telefill[edge]'" in done.stdout
    assert done.stderr.count("\n") == done.stderr.count("the default model cannot run") == 1


def test_the_commands_use_it_unless_told_none(tmp_path, capsys):
    log, whole = (
        write_csv(tmp_path / name, Table(TIME_S, {"x": values}))
        for name, values in (("in.csv", sparse(WAVE)), ("whole.csv", WAVE))
    )
    for options, model, says in (
        ((), "default", "the default one fills the gaps"),
        (("--model", default.PATH), "default", "the default one fills the gaps"),
        (("--model", "none"), None, "gaps are interpolated"),
    ):
        assert telefill_command("fill", log, "-o", tmp_path / "out.csv", *options) == 0
        expected = fill(TIME_S, {"x": sparse(WAVE)}, model=model).columns["x"]
        np.testing.assert_allclose(read_csv(tmp_path / "out.csv").columns["x"], expected)
        assert telefill_command("evaluate", whole, *options) == 0
        assert says in capsys.readouterr().out


def test_it_has_no_texture():
    with pytest.raises(TelefillError, match="trained model"):
        Stream(realistic=True)


def test_training_it_repeats_and_gives_a_model_for_any_channels(tmp_path):
    pytest.importorskip("torch")
    from telefill_ground.training.default.recipe import train

    recorded = [(np.arange(len(WAVE), dtype=float), WAVE)]
    first, second = (train(recorded, 30, 1, tmp_path / name) for name in "ab")
    assert first.checksum == second.checksum
    assert error(WAVE, model=Model(first), delay_s=0) < error(WAVE, model=None, delay_s=0)


def test_behind_the_sampler_every_reading_stays_within_tolerance():
    rng = np.random.default_rng(0)
    columns = {"wave": WAVE, "walk": rng.normal(0, 0.05, len(WAVE)).cumsum(), "steps": WAVE.round()}
    thinned = thin(TIME_S, columns, config={"channels": {name: {"tolerance": 0.1} for name in columns}})
    ours, plain = (fill(thinned.time_s, thinned.columns, model=each).columns for each in ("default", None))
    assert (ours["wave"] != plain["wave"]).any()
    for name, values in columns.items():
        assert np.abs(ours[name] - values).max() <= 0.1


def test_it_is_not_pushed(broker, tmp_path, capsys):
    assert telefill_command("keygen", "-o", tmp_path / "key") == 0
    options = ("--broker", broker.url, "--key", tmp_path / "key", "--node", "n")
    assert telefill_command("push", default.PATH, *options) == 1
    assert "telefill rollback" in capsys.readouterr().err


@pytest.mark.parametrize("delay_s", [0, None])
def test_it_passes_no_limit_that_the_samples_keep_to(delay_s):
    throttle, speed = np.clip(50 + 90 * np.sin(TIME_S), 0, 100), np.abs(5 * np.sin(TIME_S / 1.7))
    columns = {"throttle": throttle, "share": throttle / 100, "speed": speed, "sink": -speed}
    out = fill(TIME_S, {name: sparse(each, 5) for name, each in columns.items()}, delay_s=delay_s).columns
    assert (out["throttle"].min(), out["throttle"].max(), out["share"].max()) == (0, 100, 1)
    assert out["speed"].min() >= 0 >= out["sink"].max()


def test_a_counter_never_runs_backwards_between_its_samples():
    counts = np.random.default_rng(0).poisson(3 * (np.sin(TIME_S / 3) > 0.3)).cumsum().astype(float)
    assert np.diff(fill(TIME_S, {"packets": sparse(counts, 5)}).columns["packets"]).min() >= 0


def test_a_new_channel_does_not_pardon_a_benched_one():
    stream = Stream(model=spoilt(lambda estimate: estimate + 3), rate_hz=10)
    for time_s, value in zip(TIME_S[::3], WAVE[::3], strict=True):
        stream.push("d1", {"timestamp": time_s, "x": value}, time_s)
        list(stream.pull(time_s))
    before = stream.watch.report()["x"]
    stream.push("d1", {"timestamp": 60.3, "x": 0.5, "late": 1.5}, 60.3)
    assert before["live"]["model_in_use"] == 0
    assert "late" in stream.channels.schema.names and stream.watch.report()["x"] == before
