"""Configs are checked, and what they leave out is guessed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from telefill import Channel, Config, Stream, Table, TelefillError, guess, load_config
from telefill.config import parse_config
from telefill.table import as_table
from telefill_edge.link import Broker

EXAMPLE = """
rate_hz = 5
max_silence_s = 2

[channels]
lat = { sensor = "position", kind = "latitude", unit = "deg", tolerance = 0.5 }
heading = { sensor = "attitude", kind = "angle", unit = "deg", tolerance = 2.0 }
"""


def test_a_config_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "fleet.toml"
    path.write_bytes(EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig"))
    config = load_config(path)
    assert config.channels["heading"] == Channel(sensor="attitude", kind="angle", unit="deg", tolerance=2)
    assert (config.rate_hz, config.stream_delay_s(), config.gap_limit_s(5), config.gap_limit_s(1)) == (
        5,
        4.5,
        6,
        30,
    )


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("rate = 5", "unknown key 'rate'; did you mean 'rate_hz'"),
        ("[channels]\nx = { tolerence = 1 }", "'channels.x.tolerence'; did you mean 'tolerance'"),
        ("[channels]\nx = { kind = 'Angel' }", "did you mean 'angle'"),
        ("[channels]\nx = { tolerance = 'a' }", "channels.x.tolerance: Expected"),
        ("[mqtt]\nqos = 2", "mqtt.qos"),
        ("rate_hz = 0", "rate_hz .* between"),
        ("delay_s = nan", "delay_s .* between"),
        ("version = 2", "upgrade"),
        ("rate_hz = ", "not valid TOML"),
        ("[topics]\nsensors = 'drone/{vehicle}/#'", "its own output"),
        ("[topics]\nlive = 'live'", "needs {vehicle}"),
        ("[topics]\ndense = 'a/{vehicle}/+'", "published to"),
    ],
)
def test_a_mistake_is_named(text, complaint):
    with pytest.raises(TelefillError, match=complaint):
        parse_config(text)


KEYS = st.sampled_from(
    [
        "version",
        "rate_hz",
        "delay_s",
        "channels",
        "channels.x",
        "channels.x.kind",
        "channels.x.tolerance",
        "topics",
        "topics.sensors",
        "mqtt.qos",
        "mqtt",
    ]
)
VALUES = st.sampled_from(
    ["1", "-1", "inf", "9" * 400, "true", "'a'", "'{vehicle}'", "[]", "{}", "{a=1}", "2020-01-01"]
)


@given(
    st.dictionaries(KEYS, VALUES, max_size=2).map(
        lambda pairs: "\n".join(f"{k} = {v}" for k, v in pairs.items())
    )
    | st.text()
)
def test_any_text_gives_a_config_or_one_line(text):
    try:
        assert isinstance(parse_config(text), Config)
    except TelefillError as error:
        assert str(error)


def test_flags_beat_the_file_and_the_file_beats_the_model(model):
    assert Stream(model=model).rate_hz == 10
    assert Stream(model=model, config=Config(rate_hz=4)).rate_hz == 4
    assert Stream(model=model, config=Config(rate_hz=4), rate_hz=2).rate_hz == 2


@pytest.mark.parametrize("channel", [Channel(kind="linear"), Channel(unit="rad")])
def test_a_config_that_disagrees_with_the_model_is_refused(model, channel):
    with pytest.raises(TelefillError, match=r"channels\.heading\..* in the config but .* in the model"):
        Stream(model=model, config=Config(channels={"heading": channel}))


@pytest.mark.parametrize(
    ("name", "values", "kind", "sensor"),
    [
        ("Latitude", [47.1], "latitude", "position"),
        ("lat", [471234567], "linear", "position"),
        ("latency", [3], "linear", "latency"),
        ("wind_angle", [200], "angle", "wind"),
        ("yaw_rate", [0.1], "linear", "attitude"),
        ("roll", [-3, 4], "linear", "attitude"),
        ("roll", [178, -179], "angle", "attitude"),
        ("vx", [1], "linear", "velocity"),
        ("gyro_x", [1], "linear", "imu"),
        ("flightMode", [3, 5], "discrete", "flight"),
        ("state_of_charge", [91.5], "linear", "state"),
    ],
)
def test_kinds_and_sensors_are_guessed(name, values, kind, sensor):
    channel = guess.complete({name: Channel()}, {name: np.array(values, float)}).channels[name]
    assert (channel.kind, channel.sensor) == (kind, sensor)


def test_the_rate_is_the_fastest_channels_despite_jitter_and_holes():
    time_s = np.cumsum([0.19, 0.21] * 50 + [100])
    assert (
        guess.rate_hz([Table(time_s, {"fast": time_s, "slow": np.where(np.arange(101) % 9, np.nan, 1)})]) == 5
    )


def test_a_broker_url_keeps_its_password_to_itself():
    broker = Broker.from_url("mqtt://pilot:p%40ss@[::1]:1884")
    assert (broker.username, broker.password, str(broker)) == ("pilot", "p@ss", "mqtt://[::1]:1884")
    assert "p@ss" not in repr(broker)


@given(st.text("mqt:/@[]%.1 \n", max_size=12))
def test_any_url_gives_a_broker_or_an_error_without_the_password(rest):
    try:
        assert Broker.from_url(f"mqtt://user:hunter2@{rest}").host
    except TelefillError as error:
        assert "hunter2" not in str(error)


@pytest.mark.parametrize(
    ("rates_hz", "guessed_hz"), [([200, 10, 1], 50), ([200, 200, 1], 200), ([20, 1, 1], 20)]
)
def test_one_very_fast_sensor_does_not_set_the_rate(rates_hz, guessed_hz):
    tables = [
        as_table(np.arange(9) / rate_hz, {str(place): np.ones(9)}) for place, rate_hz in enumerate(rates_hz)
    ]
    assert guess.rate_hz(tables) == guessed_hz
