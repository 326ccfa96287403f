"""`telefill sample`, `thin` and `replay --obey` as real commands, on real brokers."""

from contextlib import contextmanager

import numpy as np
import pytest

from helpers import (
    BrokerProcess,
    Listener,
    assert_rows_equal,
    daemon,
    edge,
    read_csv,
    stop_edge,
    telefill_command,
    wait_until,
    write_csv,
)
from telefill import Table, fill, load_config, thin
from telefill.channels import Schema

STATUS = "telefill/test-sample/status"


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(
        "rate_hz = 10\n[channels]\nalt.tolerance = 0.3\nvx.tolerance = 0.2\nheading.tolerance = 2\n"
    )
    return path


@pytest.fixture
def log(flight, tmp_path):
    columns = {name: flight.columns[name][:300] for name in ("alt", "vx", "heading")}
    return write_csv(tmp_path / "log.csv", Table(flight.time_s[:300], columns))


@contextmanager
def second_broker(tmp_path):
    (tmp_path / "second").mkdir()
    broker = BrokerProcess(tmp_path / "second")
    broker.start()
    listener = Listener(broker.port)
    try:
        yield broker, listener
    finally:
        listener.close()
        broker.stop()


def assert_within_tolerance(rows, log):
    truth = read_csv(log)
    assert [row["timestamp"] for row in rows[:300]] == pytest.approx(truth.time_s)
    for name, tolerance in (("alt", 0.3), ("vx", 0.2), ("heading", 2)):
        errors = (np.array([row[name] for row in rows[:300]]) - truth.columns[name] + 180) % 360 - 180
        assert np.abs(errors).max() <= tolerance, name


def through_sample(
    source, on_source, destination, on_destination, log, sample_options, replay_options, *run_options
):
    with (
        edge(destination, on_destination, *run_options) as run,
        daemon(on_source, STATUS, "sample", "--broker", source.url, *sample_options) as sample,
    ):
        replay = ["replay", log, "--broker", source.url, "--vehicle", "v", "--speed", 30, *replay_options]
        assert telefill_command(*replay) == 0
        wait_until(lambda: on_source.heard[STATUS][-1]["counters"]["values_in"] == 900)
        sample.terminate()
        assert sample.wait(20) == 0
        wait_until(lambda: not on_source.heard[STATUS][-1]["online"])
        status = on_source.heard[STATUS][-1]
        wait_until(lambda: on_destination.counter("messages") == status["counters"]["messages_out"])
        stop_edge(run, on_destination)
    assert_within_tolerance(on_destination.heard["drone/v/dense"], log)
    assert on_destination.counter("lost") == 0
    return status


@pytest.mark.parametrize("format", ["frame", "json"])
def test_on_one_broker_run_needs_no_setting(broker, listener, log, config, format):
    status = through_sample(
        broker, listener, broker, listener, log, ["--config", config, "--format", format], ["--raw"]
    )
    assert status["tolerances"] == {"v": {"alt": 0.3, "vx": 0.2, "heading": 2}}
    assert status["counters"]["values_out"] < 900 / 5


def test_between_two_brokers_with_a_model(broker, listener, log, config, model_path, tmp_path):
    with second_broker(tmp_path) as (ground, on_ground):
        options = ["--config", config, "--to", ground.url]
        status = through_sample(broker, listener, ground, on_ground, log, options, [], "--model", model_path)
    assert status["counters"]["messages_out"] == 8


def test_a_thinned_file_fills_within_tolerance_and_replays_alike(
    broker, listener, log, config, model_path, tmp_path
):
    thinned, filled = tmp_path / "thinned.csv", tmp_path / "filled.csv"
    assert telefill_command("thin", log, "-o", thinned, "--config", config) == 0
    assert (
        telefill_command("fill", thinned, "-o", filled, "--model", model_path, "--rate", 10, "--delay", 4.5)
        == 0
    )
    with edge(broker, listener, "--model", model_path) as run:
        assert (
            telefill_command("replay", thinned, "--broker", broker.url, "--vehicle", "v", "--speed", 30) == 0
        )
        wait_until(lambda: len(listener.heard["drone/v/live"]) >= 300)
        stop_edge(run, listener)
    assert_within_tolerance(listener.heard["drone/v/dense"], log)
    assert_rows_equal(listener.heard["drone/v/dense"], read_csv(filled))


def test_replay_obeys_the_advice_of_run(broker, listener, log, config, capsys):
    listener.client.subscribe("drone/+/rate")
    with edge(broker, listener, "--config", config):
        replay = ["replay", log, "--broker", broker.url, "--vehicle", "v", "--config", config, "--speed", 10]
        assert telefill_command(*replay, "--obey") == 0
    assert int(capsys.readouterr().out.split()[1]) < 900 / 2
    assert set(listener.heard["drone/v/rate"][-1]["rates_hz"]) == {"position", "velocity", "attitude"}


def test_mistakes_are_one_line(log, config, tmp_path, capsys):
    thinned, looping = tmp_path / "thinned.csv", tmp_path / "looping.toml"
    looping.write_text(config.read_text() + '[topics]\nraw = "drone/{vehicle}/#"\n')
    (tmp_path / "empty.toml").touch()
    assert telefill_command("thin", log, "-o", thinned, "--config", config) == 0
    for command, message in [
        (["thin", thinned, "-o", tmp_path / "twice.csv", "--config", config], "already thinned"),
        (["train", thinned, "-o", tmp_path / "model.tfm"], "already thinned"),
        (["thin", log, "-o", log, "--config", config], "input"),
        (["sample", "--broker", "127.0.0.1", "--config", tmp_path / "empty.toml"], "tolerances"),
        (["sample", "--broker", "127.0.0.1", "--config", looping], "would hear itself"),
        (["sample", "--broker", "127.0.0.1", "--to", "http://127.0.0.1", "--config", config], "--to must"),
    ]:
        capsys.readouterr()
        assert telefill_command(*command) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line


def test_a_real_flight_keeps_its_tolerances(matrice):
    config, truth = load_config(matrice / "fleet.toml"), read_csv(min((matrice / "test").iterdir()))
    thinned, schema = thin(truth.time_s, truth.columns, config=config), Schema(config.channels)
    sent, filled, real = (
        np.stack([table.columns[name] for name in schema.names], 1)
        for table in (thinned, fill(thinned.time_s, thinned.columns), truth)
    )
    assert (schema.error(filled, real) <= [channel.tolerance for channel in config.channels.values()]).all()
    assert np.isfinite(sent).mean() < 0.25
