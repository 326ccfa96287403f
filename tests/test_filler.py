"""The contract that every filler keeps, with any architecture's model and without."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from architectures import each_other, trained
from helpers import NAN, assert_rows_equal, every, hide, messages, scattered
from telefill import Config, Model, Stream, TelefillError, fill
from telefill.channels import Schema
from telefill.table import has_value

SEEDS = st.integers(0, 2**16)
DELAYS = st.sampled_from([0, 0.05, 0.3, 1, 4.5])


def streamed(table, **options):
    """Each message arrives at its own time, and rows are pulled between messages too."""
    stream, rows, pulled_s = Stream(**options), [], table.time_s[0]
    for message in messages(table):
        rows += stream.pull((pulled_s + message["timestamp"]) / 2)
        pulled_s = message["timestamp"]
        stream.push("v", message, pulled_s)
        rows += stream.pull(pulled_s)
    rows += stream.flush()
    return {name: [row.fields for row in rows if row.stream == name] for name in ("live", "dense")}


@given(seed=SEEDS, delay_s=DELAYS | st.none())
def test_measurements_are_kept_and_fills_are_marked(any_model, flight, seed, delay_s):
    sparse = scattered(flight, seed)
    out = fill(sparse.time_s, sparse.columns, model=any_model, delay_s=delay_s).columns
    for name, cells in sparse.columns.items():
        measured, known = has_value(cells), has_value(out[name])
        assert out[name][measured].tolist() == cells[measured].tolist()
        assert out[name + "_filled"].tolist() == np.where(known, ~measured, -1).tolist()
        assert (out[name + "_std"][measured] == 0).all()
        assert (out[name + "_std"][known] >= 0).all()


@given(seed=SEEDS, delay_s=DELAYS)
def test_nothing_past_the_delay_is_read(any_model, model, flight, seed, delay_s):
    sparse = scattered(flight, seed)
    cut_s = sparse.time_s[100]
    truncated = hide(sparse, lambda _: sparse.time_s <= cut_s)
    options = {
        "model": any_model,
        "config": Config(channels=model.manifest.channels, rate_hz=10),
        "delay_s": delay_s,
    }
    whole, part = (fill(table.time_s, table.columns, **options).columns for table in (sparse, truncated))
    early = sparse.time_s + delay_s <= cut_s
    for name in whole.keys() - {"mode"}:
        np.testing.assert_allclose(part[name][early], whole[name][early], rtol=1e-4, atol=1e-5, err_msg=name)


@given(seed=SEEDS, delay_s=DELAYS, rate_hz=st.sampled_from([3, 10, 25]))
def test_a_stream_equals_a_file(any_model, model, flight, seed, delay_s, rate_hz):
    sparse = scattered(flight, seed)
    options = {"model": any_model, "config": Config(channels=model.manifest.channels), "rate_hz": rate_hz}
    rows = streamed(sparse, delay_s=delay_s, **options)
    assert_rows_equal(rows["dense"], fill(sparse.time_s, sparse.columns, delay_s=delay_s, **options))
    assert_rows_equal(rows["live"], fill(sparse.time_s, sparse.columns, delay_s=0, **options))


def test_a_channel_silent_apart_from_its_sensor_is_not_thrown_off_by_the_rest(model, flight):
    """Training all but never hides a Euler angle for long while the quaternion beside it reports."""
    sparse = hide(flight, lambda name: (np.arange(600) % 34 < 4) | (name not in ("roll", "pitch")))
    ours, held = (
        fill(sparse.time_s, sparse.columns, model=each, delay_s=0).columns for each in (model, None)
    )
    for name in ("roll", "pitch"):
        errors = [np.abs(each[name] - flight.columns[name]).mean() for each in (ours, held)]
        assert errors[0] < 1.3 * errors[1]


@each_other
@settings(max_examples=settings().max_examples // 8 + 1)
@given(seed=SEEDS, delay_s=DELAYS, rate_hz=st.sampled_from([3, 10]))
def test_every_architecture_keeps_those_promises(architecture, logs, flight, seed, delay_s, rate_hz):
    model = trained(architecture, logs)
    test_measurements_are_kept_and_fills_are_marked.hypothesis.inner_test(model, flight, seed, delay_s)
    test_nothing_past_the_delay_is_read.hypothesis.inner_test(model, model, flight, seed, delay_s)
    test_a_stream_equals_a_file.hypothesis.inner_test(model, model, flight, seed, delay_s, rate_hz)


@each_other
def test_every_architecture_bears_silence_and_absurd_values(architecture, logs, flight):
    model = trained(architecture, logs)
    test_a_channel_is_left_out_beyond_the_gap_limit(model, flight)
    for name, absurd in (("vx", 1e300), ("vx", 65000), ("heading", 3e9), ("qw", -1e25), ("lon", 3e9)):
        test_an_absurd_value_stays_in_its_own_channel(model, flight, name, absurd)


@each_other
def test_every_architecture_runs_in_a_stream_with_a_seeded_texture(architecture, logs, flight):
    sparse = every(flight.take(np.arange(101)), 5)
    options = {"model": trained(architecture, logs), "rate_hz": 10, "delay_s": 2}
    plain, best, textured, other = (
        fill(sparse.time_s, sparse.columns, **options | each)
        for each in ({"model": None}, {}, {"realistic": True}, {"realistic": True, "seed": 1})
    )
    assert_rows_equal(streamed(sparse, realistic=True, **options)["dense"], textured)
    for one, another in ((plain, best), (best, textured), (textured, other)):
        assert not np.allclose(one.columns["accel_x"], another.columns["accel_x"])


def test_the_texture_is_seeded_and_the_same_in_a_stream(model, flight):
    sparse, options = every(flight, 5), {"model": model, "rate_hz": 10, "delay_s": 2}
    best, textured, other = (
        fill(sparse.time_s, sparse.columns, **options, **texture)
        for texture in ({}, {"realistic": True}, {"realistic": True, "seed": 1})
    )
    assert_rows_equal(streamed(sparse, realistic=True, **options)["dense"], textured)
    assert not np.allclose(textured.columns["accel_x"], other.columns["accel_x"])
    assert textured.columns["accel_x"][::5].tolist() == flight.columns["accel_x"][::5].tolist()

    truth, smooth, rough = (
        np.abs(np.diff(table.columns["accel_x"])).mean() for table in (flight, best, textured)
    )
    assert abs(rough - truth) < abs(smooth - truth) / 2


def test_a_texture_needs_a_model():
    with pytest.raises(TelefillError, match="--model"):
        fill([0, 1], {"x": [1, 2]}, realistic=True)


@pytest.mark.parametrize("delay_s", [None, 0.5, 0])
def test_the_model_beats_interpolation_and_knows_its_error(model, flight, delay_s):
    schema, sparse = Schema(model.manifest.channels), every(flight, 5)
    ours, plain = (fill(sparse.time_s, sparse.columns, model=each, delay_s=delay_s) for each in (model, None))
    hidden = ours.columns["vx_filled"] == 1

    def matrix(table, end=""):
        return np.stack(
            [table.columns[name + end] if name != "mode" else table.time_s for name in schema.names], 1
        )[hidden]

    error, plain_error = (
        schema.error(matrix(table), matrix(flight))[:, ~schema.discrete] for table in (ours, plain)
    )
    assert np.exp(np.log(error.mean(0) / plain_error.mean(0)).mean()) < 0.92
    assert 0.8 < (error <= 1.645 * matrix(ours, "_std")[:, ~schema.discrete]).mean() < 0.98


def test_a_channel_is_left_out_beyond_the_gap_limit(any_model, flight):
    silent = (flight.time_s > 20) & (flight.time_s < 40)
    sparse = hide(flight, lambda name: ~silent | (name != "alt"))
    alt = fill(sparse.time_s, sparse.columns, model=any_model).columns["alt"]
    assert flight.time_s[np.isnan(alt)].tolist() == flight.time_s[261:340].tolist()


def test_a_slow_channel_reaches_further_unless_a_limit_is_set():
    time_s = np.arange(0, 1001) / 10
    columns = {"fast": time_s, "slow": np.where(time_s % 20 == 0, time_s, NAN)}
    np.testing.assert_allclose(fill(time_s, columns).columns["slow"], time_s)
    limited = fill(time_s, columns, config=Config(max_gap_s=1)).columns["slow"]
    assert (~np.isnan(limited)).sum() == 4 * 21 + 2 * 11


def test_a_sample_within_a_tenth_of_a_period_stands_for_its_tick():
    out = fill([0.0, 1.09, 2.11, 2.95], {"x": [0, 7, 9, 3]}, rate_hz=1)
    assert out.time_s.tolist() == [0, 1, 2, 3]
    assert out.columns["x_filled"].tolist() == [0, 0, 1, 0]
    assert out.columns["x"][[0, 1, 3]].tolist() == [0, 7, 3]


@pytest.mark.parametrize("absurd", [1e300, -1e25, 3e9, 65000])
@pytest.mark.parametrize("name", ["vx", "heading", "qw", "lon"])
def test_an_absurd_value_stays_in_its_own_channel(any_model, flight, name, absurd):
    sparse = every(flight, 3)
    clean = fill(sparse.time_s, sparse.columns, model=any_model).columns
    sparse.columns[name][300] = absurd
    out = fill(sparse.time_s, sparse.columns, model=any_model).columns
    assert out[name][300] == absurd
    assert all(has_value(cells).all() for cells in out.values() if cells.dtype != np.int8)
    for other in ("alt", "roll", "voltage"):
        assert np.abs(out[other] - clean[other]).max() < 0.25 * np.ptp(clean[other])


@pytest.mark.parametrize("failure", ["raises", "returns NaN"])
def test_interpolation_carries_on_when_the_model_fails(model_path, flight, failure):
    broken, sparse = Model(model_path), every(flight, 5)
    broken.run = lambda inputs: 1 / 0 if failure == "raises" else np.full((3, *inputs["anchor"].shape), NAN)
    stream = Stream(model=broken)
    for message in messages(sparse):
        stream.push("v", message, 0)
    rows = [row.fields for row in stream.flush() if row.stream == "dense"]
    assert stream.health.error
    assert stream.health.failed_rows == 2 * sum(row["alt_filled"] for row in rows)
    linear = np.interp([row["timestamp"] for row in rows], flight.time_s[::5], flight.columns["alt"][::5])
    np.testing.assert_allclose([row["alt"] for row in rows], linear, atol=0.2)
    assert all(row["alt_std"] > 0 for row in rows if row["alt_filled"])


def test_missing_and_extra_columns_and_other_case_are_handled(model, flight):
    sparse = every(flight, 4)
    columns = {"ALT": sparse.columns["alt"], "vz": sparse.columns["vz"], "depth": sparse.columns["alt"]}
    out = fill(sparse.time_s, columns, model=model).columns
    assert list(out)[::3] == ["ALT", "vz", "depth"]
    assert not np.allclose(out["ALT"], out["depth"])
    np.testing.assert_allclose(out["ALT"], flight.columns["alt"], atol=0.5)


@pytest.mark.parametrize(
    ("time_s", "columns", "complaint"),
    [
        ([0, 1], {"x": [1]}, "2 times"),
        ([0, NAN], {"x": [1, 2]}, "seconds"),
        ([0, 1], {"x": [NAN, None]}, "no samples"),
        ([0, 1], {"x": [1, 2], "x_std": [1, 2]}, "rename"),
        ([0, 100, 200], {"x": [1, 2, 3]} | {f"c{n}": [1, 2, 3] for n in range(600)}, "limit"),
    ],
)
def test_bad_arguments_are_named(time_s, columns, complaint):
    with pytest.raises(TelefillError, match=complaint):
        fill(time_s, columns)
