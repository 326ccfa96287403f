"""`telefill init` drafts a config that the other commands take as it stands."""

import json
import threading
import time

import numpy as np
import pytest

from helpers import edge, telefill_command, wait_until, write_csv
from telefill import Table, load_config


def test_logs_give_kinds_sensors_a_rate_and_tolerances_that_thin_takes(logs, tmp_path):
    path = tmp_path / "config.toml"
    assert telefill_command("init", logs, "-o", path) == 0
    config = load_config(path)
    kinds = {name: config.channels[name].kind for name in ("lat", "heading", "qw", "mode", "alt")}
    assert list(kinds.values()) == ["latitude", "angle", "quaternion", "discrete", "linear"]
    assert (config.rate_hz, config.channels["gyro_x"].sensor, config.channels["mode"].tolerance) == (
        10,
        "imu",
        None,
    )
    assert telefill_command("thin", logs, "-o", tmp_path / "thinned", "--config", path) == 0


def test_tolerances_follow_the_noise_and_any_name_stays_text(tmp_path):
    rng, time_s, odd = np.random.default_rng(0), np.arange(2000) / 10, 'a "b".c = #ü'
    columns = {
        "quiet": np.sin(time_s / 9) + rng.normal(0, 0.01, 2000),
        odd: rng.normal(0, 3, 2000),
        "ramp": time_s,
    }
    assert (
        telefill_command(
            "init", write_csv(tmp_path / "log.csv", Table(time_s, columns)), "-o", tmp_path / "c.toml"
        )
        == 0
    )
    tolerances = {name: each.tolerance for name, each in load_config(tmp_path / "c.toml").channels.items()}
    assert tolerances == {
        "quiet": pytest.approx(0.04, rel=0.15),
        odd: pytest.approx(12, rel=0.15),
        "ramp": None,
    }


def test_an_edited_config_is_not_replaced_unasked(logs, tmp_path):
    path = tmp_path / "config.toml"
    path.write_text("rate_hz = 3\n")
    assert (telefill_command("init", logs, "-o", path), path.read_text()) == (1, "rate_hz = 3\n")
    assert (telefill_command("init", logs, "-o", path, "--force"), load_config(path).rate_hz) == (0, 10)


def test_listening_gives_a_config_that_run_fills_from(broker, listener, tmp_path, caplog):
    path, done = tmp_path / "config.toml", threading.Event()

    def publish():
        rng = np.random.default_rng(0)
        while not done.wait(0.1):
            nested = {
                "ts": round(time.time() * 1000),
                "gps": {"lat": 47.4, "lon": 8.5, "alt": rng.normal(30, 0.1)},
            }
            listener.client.publish("fleet/uav7/nav", json.dumps(nested))
            listener.client.publish("drone/uav7/battery/voltage", str(rng.normal(16, 0.01)))
            listener.client.publish("camera/frame", b"\xff\xd8\xff")

    threading.Thread(target=publish).start()
    try:
        assert telefill_command("init", "--broker", broker.url, "--seconds", 1.5, "-o", path) == 0
        with edge(broker, listener, "--config", path):
            row = wait_until(lambda: [each for each in listener.heard["drone/uav7/live"] if len(each) == 13])[
                0
            ]
    finally:
        done.set()
    config = load_config(path)
    assert {each.topic for each in config.inputs} == {"fleet/{vehicle}/#", "drone/{vehicle}/battery/#"}
    assert (config.channels["gps.lat"].kind, row["gps.lat"], round(row["voltage"])) == ("latitude", 47.4, 16)
    assert "'camera/frame'" in caplog.text


def test_a_silent_broker_is_an_error(broker, tmp_path, capsys):
    assert telefill_command("init", "--broker", broker.url, "--seconds", 0.1, "-o", tmp_path / "c.toml") == 1
    assert "no sensor message" in capsys.readouterr().err
