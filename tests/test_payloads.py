"""What publishers really send, from the topic and payload to the right value at the right time."""

import json
import math
from contextlib import suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import daemon, edge, stop_edge, wait_until
from telefill import Stream, TelefillError, fill, thin
from telefill.config import as_config, parse_config
from telefill.payloads import lines
from telefill.payloads.decoder import Decoder

NOW_S = 1_798_900_000.0
TOPIC = "drone/v/sensors/all"


def decoder(known=(), **settings):
    config = as_config(settings)
    return Decoder(config, [config.topics.sensors], known, NOW_S)


def read(reader, payload, topic=TOPIC, now_s=0.0):
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return [message for _, message, _ in reader.read(topic, payload, now_s)]


def times(stamps, key="timestamp", step_s=0.1, reader=None):
    reader, messages = reader or decoder(), []
    for number, stamp in enumerate(stamps):
        messages += [each.message for each in reader.timing.pull(number * step_s)]
        messages += read(reader, {key: stamp, "x": 1}, now_s=number * step_s)
    return [each["timestamp"] for each in messages + [each.message for each in reader.timing.pull(math.inf)]]


@pytest.mark.parametrize(
    "payload",
    [
        {"timestamp": NOW_S, "alt": 5, "vx": 2},
        {"ts": 1_798_900_000_000, "values": {"alt": 5, "vx": 2}},
        {"Time": "2027-01-02T14:26:40", "GPS": {"Alt": 5}, "nav": {"vx": 2}, "other": [1, 2]},
        {"header": {"stamp": {"sec": 1_798_900_000, "nanosec": 0}}, "alt": {"value": 5}, "vx": 2},
        [{"time": "2027-01-02T15:26:40.000+01:00", "alt": 5, "vx": 2}],
        {"device": "a", "rows": [{"timestamp_ns": 1_798_900_000 * 10**9, "alt": 5, "vx": 2}]},
        {"alt": 5, "vx": 2},
        b"\xef\xbb\xbf" + b'{"timestamp": "1798900000", "alt": 5, "vx": 2}\r\n',
        b"nav,host=pi alt=5,vx=2i 1798900000000000000\n",
        b"# comment\nnav alt=5.0,vx=2u\nbroken=",
        msgspec.msgpack.encode({"time_usec": 1_798_900_000 * 10**6, "nav": {"alt": 5, "vx": 2}}),
    ],
    ids=lambda payload: str(payload)[:30],
)
def test_any_shape_gives_the_known_channels(payload):
    (message,) = read(decoder(["alt", "vx"]), payload)
    assert (message["timestamp"], message["alt"], message["vx"]) == (NOW_S, 5, 2)


def test_with_no_config_paths_name_the_channels():
    assert read(
        decoder(), {"data": {"gps": {"lat": 1}, "q": [2, 3]}, "time_boot_ms": 1500, "time_utc": 1, "t": 20}
    ) == [{"timestamp": 1.5, "gps.lat": 1, "q.0": 2, "q.1": 3, "t": 20}]
    both = read(decoder(), b"bat,id=0 volts=16\nbat,id=1 volts=12\nair value=3")
    assert [list(each)[:-1] for each in both] == [["volts"], ["bat.1.volts"], ["air"]]


def test_each_vehicle_reads_a_channel_from_one_path(caplog):
    reader = decoder(["alt"])
    assert read(reader, {"gps": {"alt": 1}})[0]["alt"] == 1
    assert read(reader, {"baro": {"alt": 2}}, "drone/other/sensors/all")[0]["alt"] == 2
    with pytest.raises(TelefillError):
        read(reader, {"baro": {"alt": 2}})
    assert "alt is read from 'gps.alt'" in caplog.text


def test_one_number_to_a_topic_shares_its_arrival_time():
    reader = decoder(["lat", "lon", "mode"], channels={"mode": {"kind": "discrete"}})
    sent = [
        ("gps/lat", b"47.4", 1),
        ("gps/lon", b" 8.5\n", 1.001),
        ("mode", b"AUTO", 1.002),
        ("gps/lat", b'{"value": 48}', 1.003),
    ]
    assert [
        read(reader, payload, f"drone/v/sensors/{level}", now_s)[0] for level, payload, now_s in sent
    ] == [
        {"timestamp": NOW_S + 1, "lat": 47.4},
        {"timestamp": NOW_S + 1, "lon": 8.5},
        {"timestamp": NOW_S + 1, "mode": "AUTO"},
        {"timestamp": NOW_S + 1.003, "lat": 48},
    ]


def test_a_mapping_takes_paths_scales_and_markers():
    channels = {
        "voltage": {"path": "battery.mv", "scale": 0.001, "missing": [65535]},
        "temp": {"offset": -273.15},
    }
    reader = decoder(
        inputs=[
            {"topic": "in/+", "vehicle_path": "id", "time": "at", "time_unit": "ms", "channels": channels}
        ]
    )
    (first,) = reader.read(
        "in/x", b'{"id": 7, "at": 1500, "battery": {"mv": 16800}, "temp": "300", "x": 1}', 0
    )
    assert first == ("7", {"timestamp": 1.5, "voltage": 16.8, "temp": 26.85}, 0)
    assert read(reader, {"id": 7, "at": 1600, "battery": {"mv": 65535}}, "in/x") == [
        {"timestamp": 1.6, "voltage": None}
    ]
    table = decoder(
        inputs=[{"topic": "b", "vehicle": "boat", "rows": "a.rows", "columns": ["time_s", "alt"]}]
    )
    assert read(table, {"a": {"rows": [[1, 5], [2, 6]]}}, "b") == [
        {"timestamp": 1, "alt": 5},
        {"timestamp": 2, "alt": 6},
    ]


def test_the_dji_preset():
    reader, topic = decoder(inputs=[{"preset": "dji-osd"}]), "thing/product/1581F/osd"
    data = {
        "latitude": 22.9,
        "vertical_speed": 1.5,
        "battery": {"batteries": [{"voltage": 15400}]},
        "gear": 1,
    }
    (decoded,) = reader.read(
        topic, json.dumps({"bid": "b", "timestamp": int(NOW_S * 1000), "data": data}).encode(), 0
    )
    assert decoded[:2] == ("1581F", {"timestamp": NOW_S, "lat": 22.9, "vz": -1.5, "voltage": 15.4})
    assert read(reader, {"timestamp": int(NOW_S * 1000), "data": {"storage": {"used": 1}}}, topic) == []


@pytest.mark.parametrize("per_s", [10**3, 10**6, 10**9])
@pytest.mark.parametrize("start_s", [0, 90, 1700, 1.6e9, NOW_S])
@pytest.mark.parametrize("step_s", [0.01, 0.1, 2])
def test_whole_stamps_show_their_unit_by_their_pace(per_s, start_s, step_s):
    expected = start_s + step_s * np.arange(40)
    stamps = [int(start_s) * per_s + round(step_s * per_s) * number for number in range(40)]
    assert times(stamps, step_s=step_s) == pytest.approx(expected, rel=0, abs=1e-6)


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([90000, 90100, 1200, 1300], [90, 90.1, 1.2, 1.3]),
        ([10, 20, 15, 30], [10, 20, 15, 30]),
        ([100, 101, 4_000_000_000, 102], [100, 101, 4e9, 102]),
        ([12.0, 12.1, 1.8e9], [12, 12.1, 1.8e9]),
    ],
)
def test_a_burst_shows_its_unit_by_its_steps(stamps, expected):
    assert times(stamps, step_s=0) == expected


@pytest.mark.parametrize(
    ("key", "per_s", "wrap"), [("time_boot_ms", 1e3, 2**32), ("time_us", 1e6, 2**32), ("millis", 1e3, 2**16)]
)
def test_a_counter_that_wraps_goes_on_and_a_reboot_does_not(key, per_s, wrap):
    counts = [wrap + round(per_s / 10) * number for number in range(-5, 5)] + [
        min(int(500 * per_s), wrap // 2)
    ]
    assert times([count % wrap for count in counts], key) == [count / per_s for count in counts]


def test_a_slow_sender_shows_its_unit_with_its_second_message():
    assert times([90_000, 95_000, 100_000], step_s=5)[1:] == [95, 100]


def test_other_clocks_and_unstamped_messages_join_the_vehicles_first_clock():
    reader = decoder()
    sent = [
        {"time_boot_ms": 5000, "a": 1},
        {"timestamp": NOW_S, "b": 1},
        {"c": 1},
        {"time_boot_ms": 4e9, "a": 1},
        {"c": 1},
    ]
    found = [read(reader, each, now_s=now_s)[0]["timestamp"] for now_s, each in enumerate(sent)]
    assert found == pytest.approx([5, 6, 7, 4e6, 9])


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        ({"nav": {"altitude": 1}}, "holds 'nav.altitude', but none of 'alt', 'vx'.*did you mean 'alt'"),
        ({"gps": {"alt": 1}, "baro": {"alt": 2}}, "more than one ends in 'alt'"),
        ({"time": "noon", "alt": 1}, "its time 'time': 'noon' is neither"),
        ([[1, 2]], "`columns`"),
        (b"hello", "not JSON, line protocol or a number"),
        (b"\x81\xa1", "not valid MessagePack"),
        (b'{"a":' * 40 + b"1" + b"}" * 40, "limit of 16"),
        (b"[]", "no rows"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_what_cannot_be_used_says_what_was_seen_and_why(payload, message):
    with pytest.raises(TelefillError, match=message):
        read(decoder(["alt", "vx"]), payload)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[inputs]]\ntopic = "drone/{vehicle}/#"', "its own output"),
        ('[[inputs]]\ntopic = "#"\nvehicle = "v"', "its own output"),
        ('[[inputs]]\ntopic = "a/+"', "must name its vehicle"),
        ('[inputs]\ntopic = "a"', "two brackets"),
        ('[[inputs]]\npreset = "dji-osd"\nchannels.a.scal = 2', "did you mean 'scale'"),
    ],
)
def test_a_wrong_input_is_refused(text, message):
    with pytest.raises(TelefillError, match=message):
        parse_config(text)


def test_overlapping_topics_are_subscribed_once():
    inputs = [
        {"topic": "drone/{vehicle}/sensors/gps"},
        {"topic": "a/{vehicle}/#"},
        {"topic": "a/{vehicle}/b"},
    ]
    assert decoder(inputs=inputs).filters == ["a/+/#", "drone/+/sensors/#"]


NAMES = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=6).filter(
    lambda name: name != "timestamp"
)


@given(
    NAMES,
    st.dictionaries(
        NAMES, st.floats(allow_nan=False, allow_infinity=False) | NAMES | st.booleans(), min_size=1
    ),
)
def test_a_row_as_line_protocol_reads_back(vehicle, fields):
    encoded = lines.encode(vehicle, {"timestamp": NOW_S + 0.2, **fields}).decode()
    assert lines.parse(encoded) == ("telefill", {"vehicle": vehicle}, fields, 1_798_900_000_200_000_000)


TREES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["timestamp", "ts", "time_ms", "alt", "value", "data", "sec", "nanosec", "telefill_bounds"]
            ),
            inner,
        )
    ),
    max_leaves=8,
)
PAYLOADS = (
    TREES.map(lambda tree: json.dumps(tree).encode())
    | TREES.map(msgspec.msgpack.encode)
    | st.text('ab=, "\\1i\n', max_size=14).map(str.encode)
    | st.binary(max_size=12)
)


@pytest.mark.parametrize(
    "settings", [{}, {"inputs": [{"topic": "drone/{vehicle}/sensors/#", "channels": {"alt": {"scale": 2}}}]}]
)
@given(payloads=st.lists(PAYLOADS, min_size=10, max_size=25))
def test_no_payload_crashes_the_decoder_or_the_stream(settings, payloads):
    reader, stream, decoded = decoder(**settings), Stream(rate_hz=0.1), []
    for now_s, payload in enumerate(payloads):
        try:
            decoded += reader.read(TOPIC, payload, now_s)
        except TelefillError as error:
            assert "\n" not in str(error)
    for each in decoded + reader.timing.pull(math.inf):
        with suppress(TelefillError):
            stream.push(*each)
    for row in stream.flush():
        assert lines.parse(lines.encode("v", row.fields).decode()).stamp is not None


@pytest.mark.parametrize(
    ("values", "channel", "expected"),
    [
        ([16800, 65535, 16790], {}, [16800, 16795, 16790]),
        ([9999.99, 2, 9999.99, 4], {}, [2, 2, 3, 4]),
        ([65533, 65534, 65535], {}, [65533, 65534, 65535]),
        ([1, 65535, 3], {"missing": []}, [1, 65535, 3]),
        ([1, -1, 3], {"missing": [-1]}, [1, 2, 3]),
    ],
)
def test_a_marker_for_unknown_is_missing_in_files_and_live(values, channel, expected):
    config, time_s = {"rate_hz": 1, "channels": {"x": channel | {"tolerance": 0.1}}}, range(len(values))
    assert fill(time_s, {"x": values}, config=config).columns["x"].tolist() == expected
    assert fill(time_s, thin(time_s, {"x": values}, config=config).columns).columns["x"].tolist() == expected
    stream = Stream(config=config)
    for second, value in enumerate(values):
        stream.push("v", {"timestamp": second, "x": value}, 0)
    assert [row.fields["x"] for row in stream.flush() if row.stream == "dense"][-3:] == expected[-3:]


def test_run_fills_dji_messages_and_publishes_line_protocol(broker, listener):
    heard = []
    listener.client.message_callback_add("drone/+/+", lambda _c, _d, message: heard.append(message))
    with edge(
        broker, listener, "--preset", "dji-osd", "--rate", 2, "--delay", 60, "--output-format", "line"
    ) as process:
        for stamp, heading in ((1_700_000_000_000, -5), (1_700_000_002_000, 3)):
            listener.client.publish(
                "thing/product/A1/osd", json.dumps({"timestamp": stamp, "data": {"attitude_head": heading}})
            )
        wait_until(lambda: listener.counter("messages") == 2)
        stop_edge(process, listener)
    points = [lines.parse(each.payload.decode()) for each in heard if each.topic == "drone/A1/dense"]
    assert [each.fields["heading"] for each in points] == pytest.approx([-5, -3, -1, 1, 3])
    assert (points[1].stamp, points[1].fields["heading_filled"]) == (1_700_000_000_500_000_000, 1)


def test_sample_reads_another_topic_and_shape(broker, listener, tmp_path):
    config, status = tmp_path / "config.toml", "telefill/test-sample/status"
    config.write_text("rate_hz = 10\nchannels.alt.tolerance = 0.5\n")
    options = ["--broker", broker.url, "--config", config, "--topic", "telegraf/#", "--vehicle", "boat"]
    with edge(broker, listener), daemon(listener, status, "sample", *options):
        batch = "\n".join(
            f"nav alt={tick / 10} {1_700_000_000 * 10**9 + tick * 10**8}" for tick in range(100)
        )
        listener.client.publish("telegraf/pi/nav", batch)
        rows = wait_until(
            lambda: listener.heard["drone/boat/dense"][:20] * (len(listener.heard["drone/boat/dense"]) >= 20)
        )
    assert [row["alt"] for row in rows] == pytest.approx(np.arange(20) / 10, abs=0.5)


def test_a_topic_on_another_clock_joins_the_first_but_a_reboot_reaches_all():
    reader, found = decoder(), []
    for tick in range(100):
        now_s, boot_s = tick / 10, 500 + tick / 10 if tick < 50 else tick / 10 - 4
        for sensor, stamp in [("imu", boot_s), ("gps", NOW_S + now_s), ("baro", boot_s)][
            :: 1 if tick < 50 else -1
        ]:
            found.append(
                (
                    sensor,
                    tick,
                    read(reader, {"timestamp": stamp, sensor: 1}, f"drone/v/sensors/{sensor}", now_s)[0][
                        "timestamp"
                    ]
                    - boot_s,
                )
            )
    assert all(abs(off_s) < 1e-6 for sensor, tick, off_s in found if sensor != "gps" or tick not in (50, 51))


def test_boot_milliseconds_are_told_in_batches_and_with_a_point():
    reader, messages = decoder(), []
    for second in range(3):
        messages += [each.message for each in reader.timing.pull(second - 0.1)]
        rows = [{"ts": 90_000 + 1000 * second + 20 * row, "alt": 1} for row in range(50)]
        messages += read(reader, rows, now_s=second)
    assert [each["timestamp"] for each in messages] == pytest.approx(90 + np.arange(150) / 50)
    assert times(90_000.5 + 100.0 * np.arange(9))[1:] == pytest.approx(90.0005 + np.arange(1, 9) / 10)
    assert times(90.0 + 10.0 * np.arange(9), step_s=0.05) == list(90 + 10 * np.arange(9))


def test_a_clock_that_is_set_may_change_its_unit():
    assert times([12_000, 12_100, 12_200, 12_300, NOW_S]) == [12, 12.1, 12.2, 12.3, NOW_S]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("accel", {"x": 1}), ("gyro", {"x": 2})),
        (("all", {"A": [{"ts": 1.0, "x": 1}]}), ("all", {"B": [{"ts": 1.0, "x": 2}]})),
        (("all", b"cpu,cpu=a x=1"), ("all", b"cpu,cpu=b x=2")),
        (("all", b"nav,host=a x=1"), ("all", b"nav,host=b x=2")),
    ],
)
def test_two_sensors_are_never_blended(first, second):
    reader = decoder()
    (one,), (other,) = (
        read(reader, payload, f"drone/v/sensors/{level}") for level, payload in (first, second)
    )
    assert (one["x"], "x" in other, 2 in other.values()) == (1, False, True)


def test_a_mapped_channel_is_read_from_one_series():
    reader = decoder(
        inputs=[{"topic": "t", "vehicle": "v", "channels": {"alt": {}, "v": {"path": "raw.vel"}}}]
    )
    found = read(reader, b"global,host=a alt=500\nraw,host=a alt=520,vel=3", "t")
    assert [(each.get("alt"), each.get("v")) for each in found] == [(500, None), (None, 3)]


def test_columns_and_values_beside_rows_are_read():
    assert read(decoder(), {"ts": [1.0, 2.0], "alt": [5, 6], "volts": 16}) == [
        {"timestamp": 1, "alt": 5},
        {"timestamp": 2, "alt": 6},
        {"timestamp": 2, "volts": 16},
    ]


@pytest.mark.parametrize("speed", [1, 40, 1000, 1e5])
def test_a_replay_keeps_its_stamps_through_holes_and_late_sensors(speed):
    reader = decoder()
    for time_s in np.r_[0:100:0.5, 230:700:0.5].tolist():
        for sensor, reports in (("gps", not 300 < time_s < 600), ("imu", True), ("sonar", time_s > 450)):
            if reports:
                (message,) = read(
                    reader, {"timestamp": time_s, sensor: 1}, f"drone/v/sensors/{sensor}", time_s / speed
                )
                assert message["timestamp"] == time_s
